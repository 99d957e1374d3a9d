// Cuts a scan into blocks of steps when work is to be hoisted or sunk from it. That work then
// stays in cache, and the memory for it does not grow with the number of steps.
//
// A very deep product is cut likewise, into a scan that adds up shallower ones.
#include "passes/graph/time_blocks.h"

#include "passes/graph/products.h"
#include "passes/graph/step_dependence.h"
#include "passes/graph/totals.h"
#include "passes/policy.h"

// How many rows a moved product gets: enough to pay for reading its weights, or for adding to its
// total.
enum { LEAST_ROWS = 48, MOST_ROWS = 256, SUMMED_ROWS = 512 };

// Elementwise work gets just enough steps for a few vectors. The core can then do one block's while
// it waits for the steps of the block before.
enum { STEPS_FOR_LANES = 16 };

// An L2 cache smaller than this does not hold the operands of SUMMED_ROWS rows.
enum { ROOMY_CACHE = 1 << 20 };

// Beyond this depth a product's panel leaves the cache, and its error grows.
enum { DEEPEST_PRODUCT = 2048 };

typedef struct {
    const StepFacts *facts;
    const int *uses;
    const Target *target;
} Blocking;

Attributes in_blocks(Graph *graph, Attributes attr, const Size *steps) {
    attr.block = steps;
    const char *name = job_format(graph->job, "block%d", graph->current->depth);
    attr.counter = size_new_variable(graph->sizes, name, size_ceil_div(attr.size, steps));
    return attr;
}

static Shape block_shape(const Attributes *attr, const Node *whole) {
    return shape_with(whole->shape, 0, scan_block_steps(&(Node){.attr = *attr}));
}

// The scan on one block, within the body of the scan over the blocks.
static Node *scan_one_block(Rewriter *rewriter, const Node *old, Attributes attr, const int *uses) {
    Graph *graph = rewriter->graph;
    Nodes in = {0};
    for (int i = 0; i < old->in_count; i++) {
        const Node *operand = old->in[i];
        graph_add_region_param(graph, operand->dtype,
                               i < attr.states ? operand->shape : block_shape(&attr, operand));
    }
    FOR_EACH (param, graph->current->params) {
        bool restarts = param_index < attr.states && is_total(old, param_index, uses);
        VEC_PUSH(graph->job, in, restarts ? build_like(graph, param, -0.0) : param);
    }
    Node *inner = rewrite_copy(rewriter, old);
    inner->in = in.items;
    inner->attr.size = scan_block_steps(&(Node){.attr = attr});
    return inner;
}

// With `sums_after`, each block yields its part of a total, and the parts are summed afterwards.
static void cut_scan(Rewriter *rewriter, const Node *old, const Size *steps, const int *uses,
                     bool sums_after) {
    Graph *graph = rewriter->graph;
    Attributes attr = in_blocks(graph, old->attr, steps);
    int count = old->body->outputs.count;
    Region *body = graph_open_region(graph);
    Node *inner = scan_one_block(rewriter, old, attr, uses);
    for (int i = 0; i < count; i++) {
        Node *result = build_result(graph, inner, i);
        if (i < attr.states && is_total(old, i, uses))
            result = build_binary(graph, OP_ADD, body->params.items[i], result);
        VEC_PUSH(graph->job, body->outputs, result);
    }
    for (int i = 0; i < attr.states && sums_after; i++)
        if (is_total(old, i, uses))
            VEC_PUSH(graph->job, body->outputs, build_result(graph, inner, i));
    graph_close_region(graph);

    Node *outer = build_scan(graph, attr, rewritten_all(rewriter, old->in, old->in_count), body);
    Node **results = rewrite_results(rewriter, old);
    for (int i = 0, part = count; i < count; i++) {
        if (i < attr.states && sums_after && is_total(old, i, uses))
            results[i] = build_squeeze(
                graph, build_reduce(graph, OP_SUM, build_result(graph, outer, part++), 1), 0);
        else
            results[i] = (i < attr.states ? build_result : build_joined_result)(graph, outer, i);
    }
}

void rewrite_in_blocks(Rewriter *rewriter, const Node *old, const Size *steps, const int *uses) {
    cut_scan(rewriter, old, steps, uses, false);
}

static const Size *steps_for_rows(int64_t rows, const Size *rows_a_step) {
    const Size *one = size_constant(rows_a_step->pool, 1);
    const Size *steps =
        size_ceil_div(size_constant(one->pool, rows), size_max(one, size_ceiling(rows_a_step)));
    return size_max(one, steps);
}

// How many steps this product would like in a block.
static const Size *steps_for(const Blocking *blocking, SizePool *pool, const Node *dot) {
    bool has_room = blocking->target->l2_bytes >= ROOMY_CACHE;
    if (dot_weights(dot) < 0)
        return steps_for_rows(has_room ? SUMMED_ROWS : MOST_ROWS, dot_depth(dot, pool));
    const Size *rows = dot_rows(dot, pool);
    double row_bytes = shape_estimate(&dot->shape) / size_estimate(rows) * dtype_bytes(dot->dtype);
    double fit = (double)blocking->target->l2_bytes / 4 / row_bytes;
    return steps_for_rows(fit > MOST_ROWS    ? MOST_ROWS
                          : fit > LEAST_ROWS ? (int64_t)fit
                                             : LEAST_ROWS,
                          rows);
}

static const Size *choose_steps(const Blocking *blocking, SizePool *pool, const Node *scan) {
    const Size *steps = NULL;
    FOR_EACH (node, scan->body->nodes) {
        const StepFacts *facts = &blocking->facts[node->id];
        const Size *wanted = NULL;
        if (node->op == OP_DOT && (facts->hoists || facts->sinks))
            wanted = steps_for(blocking, pool, node);
        else if (facts->hoists)
            wanted = size_constant(pool, STEPS_FOR_LANES);
        steps = steps && wanted ? size_max(steps, wanted) : steps ? steps : wanted;
    }
    return steps && !size_at_most(scan->attr.size, steps) ? steps : NULL;
}

static Node *block_product(Rewriter *rewriter, const Node *old) {
    Graph *graph = rewriter->graph;
    int dim = __builtin_ctz(old->attr.axes);
    while (size_is(old->in[0]->shape.dims[dim], 1) || !(old->attr.axes >> dim & 1))
        dim++;
    const Size *length = old->in[0]->shape.dims[dim];
    const Size *steps = steps_for_rows(SUMMED_ROWS, size_div(dot_depth(old, graph->sizes), length));
    Attributes attr = in_blocks(graph, (Attributes){.size = length, .states = 1}, steps);
    Nodes zeros = {0};
    VEC_PUSH(graph->job, zeros, build_like(graph, old, 0));

    Region *body = graph_open_region(graph);
    Node *total = graph_add_region_param(graph, old->dtype, old->shape), *in[2];
    for (int i = 0; i < 2; i++)
        in[i] = build_slice(graph, rewritten(rewriter, old->in[i]), dim,
                            size_mul(attr.counter->size, steps),
                            scan_block_steps(&(Node){.attr = attr}), 1);
    VEC_PUSH(graph->job, body->outputs,
             build_binary(graph, OP_ADD, total,
                          build_dot_like(graph, old, in[0], in[1], old->attr.axes)));
    graph_close_region(graph);
    return build_result(graph, build_scan(graph, attr, zeros, body), 0);
}

// Weights that a scan reuses, or that are bound, are packed once and whole, so their product is not
// cut.
static bool is_too_deep(const Graph *graph, const Node *node) {
    if (node->op != OP_DOT || dot_panel(node) < 0)
        return false;
    bool is_of_block = false;
    for (int d = 0; d < node->shape.rank; d++)
        is_of_block |= node->shape.dims[d]->has_variables;
    if (node->region->depth > 0 && !is_of_block)
        return false;
    return size_estimate(dot_depth(node, graph->sizes)) > DEEPEST_PRODUCT &&
           !is_bound(graph, node->in[dot_panel(node)]);
}

static Node *cut_into_blocks(Rewriter *rewriter, const Node *old) {
    Graph *graph = rewriter->graph;
    if (is_too_deep(graph, old))
        return block_product(rewriter, old);
    const Blocking *blocking = rewriter->data;
    const Size *steps = old->op == OP_SCAN ? choose_steps(blocking, graph->sizes, old) : NULL;
    if (!steps)
        return rewrite_copy(rewriter, old);
    rewrite_in_blocks(rewriter, old, steps, blocking->uses);
    return NULL;
}

// Each block adds one term to a weight's gradient. Adding those without loss
// (passes/graph/totals.c) would double the memory that a block goes through. So runs of many blocks
// are added up plainly, and their sums in one long sum.
static Node *cut_into_runs(Rewriter *rewriter, const Node *old) {
    const Blocking *blocking = rewriter->data;
    const Size *steps = has_long_total(old, blocking->uses)
                            ? choose_steps(blocking, rewriter->graph->sizes, old)
                            : NULL;
    if (!steps || size_at_most(old->attr.size, size_times(steps, TERMS_A_BLOCK)))
        return rewrite_copy(rewriter, old);
    cut_scan(rewriter, old, size_times(steps, TERMS_A_BLOCK), blocking->uses, true);
    return NULL;
}

static void cut(Graph *graph, const Target *target, Visit *how) {
    Blocking blocking = {analyze_steps(graph, target), graph_count_uses(graph), target};
    rewrite_graph(graph, how, &blocking);
}

void pass_block(Graph *graph, const Target *target) {
    if (!target->policy->blocks_steps)
        return;
    cut(graph, target, cut_into_runs);
    pass_dce(graph, target);
    cut(graph, target, cut_into_blocks);
}
