// Turns a product round if it has few rows and large weights that it uses only once, as a cell does
// when it is called for each step. The rows are then what is packed, and the weights are read where
// they lie. Each sum keeps its order.
#include "passes/graph/products.h"
#include "passes/policy.h"
#include "passes/products/passes.h"

#include <math.h>

// Moving one element to a transposed place takes as long as this many vector multiply-adds.
enum { TRANSPOSING_COST = 4 };

// The result no longer joins its epilogue, so a small gain is none.
static const double LEAST_GAIN = 1.1, MOST_LOSS = 0.1;

// The dimension that the vectors would run along instead, or -1.
static int last_row_dim(const Node *dot) {
    const Shape *weights = &dot->in[dot_panel(dot)]->shape;
    Shape others = shape_remove(dot->shape, dot_lane_dim(dot));
    int dim = shape_last_dim(&others);
    return dim >= 0 && size_is(weights->dims[dim], 1) ? dim : -1;
}

// Costs are in vector multiply-adds for each weight.
static bool is_faster_transposed(const Graph *graph, const Target *target, const Node *dot) {
    const Node *weights = dot->in[dot_panel(dot)];
    int row_dim = last_row_dim(dot), depth_dim = 31 - __builtin_clz(dot->attr.axes | 1);
    if (row_dim < 0 || is_bound(graph, weights) || !is_callers(behind_views(weights)) ||
        !is_contiguous(graph, weights, depth_dim))
        return false;
    double lanes = target_lanes(target, dot->dtype),
           length = size_estimate(dot->shape.dims[row_dim]);
    double rows = size_estimate(dot_rows(dot, graph->sizes));
    double columns = size_estimate(dot->shape.dims[dot_lane_dim(dot)]);
    double moved = rows / size_estimate(dot_depth(dot, graph->sizes)) + rows / columns;
    // The rows may turn out to be few, so it is enough that many would lose little.
    if (!size_is_constant(dot->shape.dims[row_dim]) &&
        TRANSPOSING_COST * moved < MOST_LOSS * rows / lanes)
        return true;
    double transposed = rows / length * ceil(length / lanes) + TRANSPOSING_COST * moved;
    return LEAST_GAIN * transposed < rows / lanes + TRANSPOSING_COST;
}

static Node *transposed(Rewriter *rewriter, const Node *old) {
    Graph *graph = rewriter->graph;
    int columns = dot_lane_dim(old), rows = last_row_dim(old);
    Node *a = build_swap(graph, rewritten(rewriter, old->in[0]), columns, rows);
    Node *b = build_swap(graph, rewritten(rewriter, old->in[1]), columns, rows);
    graph_note(graph, "transposed", old,
               "this product has few rows, so they are packed in place of its weights");
    return build_swap(graph, build_dot_like(graph, old, a, b, old->attr.axes), columns, rows);
}

// A scan's steps share weights that are packed before it.
static Node *visit(Rewriter *rewriter, const Node *old) {
    bool is_used_once = old->op == OP_DOT && old->in[dot_panel(old)]->region == old->region;
    return is_used_once && is_faster_transposed(rewriter->graph, rewriter->data, old)
               ? transposed(rewriter, old)
               : rewrite_copy(rewriter, old);
}

void pass_transpose(Graph *graph, const Target *target) {
    if (target->policy->has_register_tiles)
        rewrite_graph(graph, visit, (void *)target);
}
