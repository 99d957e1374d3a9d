// A long reduction with too few results to share among the threads is done in parts, which a
// second reduction joins. The parts do not depend on how many threads turn up, so neither does
// the result.
#include "passes/passes.h"

enum { LONG_REDUCTION = 1 << 15, PARTS_A_THREAD = 4, RESULTS_A_THREAD = 32 };

static bool is_worth_splitting(const Node *node, const Target *target) {
    if (op_info(node->op)->class != CLASS_REDUCE || node->attr.size || target->threads == 1)
        return false;
    const Shape *shape = &node->in[0]->shape;
    // Rows are shared one by one, but columns only a few vectors at a time.
    bool keeps_columns = !(node->attr.axes >> (shape->rank - 1) & 1);
    double shares = shape_estimate(&node->shape) / (keeps_columns ? RESULTS_A_THREAD : 1);
    bool is_long = shape_estimate(shape) >= LONG_REDUCTION ||
                   !size_is_constant(size_ceiling(shape_elements(shape->dims[0]->pool, shape)));
    return shares < target->threads && is_long &&
           size_estimate(shape->dims[__builtin_ctz(node->attr.axes)]) >= target->threads;
}

// The first of the axes is the one that is cut, so it must not be one of size 1.
static unsigned real_axes(const Node *node) {
    unsigned axes = node->attr.axes;
    for (int d = 0; d < node->shape.rank; d++)
        if (size_is(node->in[0]->shape.dims[d], 1))
            axes &= ~(1U << d);
    return axes;
}

static Node *visit(Rewriter *rewriter, const Node *old) {
    const Target *target = rewriter->data;
    Graph *graph = rewriter->graph;
    Node model = *old;
    model.attr.axes = op_info(old->op)->class == CLASS_REDUCE ? real_axes(old) : 0;
    if (!model.attr.axes || !is_worth_splitting(&model, target))
        return rewrite_copy(rewriter, old);
    Node *x = rewritten(rewriter, old->in[0]);
    int dim = __builtin_ctz(model.attr.axes);
    const Size *parts = size_constant(graph->sizes, (int64_t)PARTS_A_THREAD * target->threads);
    model.attr.size = size_ceil_div(x->shape.dims[dim], parts);
    Node *partial = graph_append_like(graph, &model, &x, shape_with(old->shape, dim, parts));
    return build_reduce(graph, old->op, partial, 1U << dim);
}

void pass_split(Graph *graph, const Target *target) {
    rewrite_graph(graph, visit, (void *)target);
}
