// Cuts the steps of the chosen scans into chunks, and puts their results together again.
#include "passes/linear/linear.h"

#include "passes/graph/flushing.h"
#include "passes/linear/choice.h"
#include "passes/linear/chunks.h"

// One thread may take a whole reduction, so a step that has one gets this many times the chunks.
enum { MORE_FOR_REDUCTIONS = 4 };

enum { LINE_STEPS = 16 }; // of one lane of f32

// Cutting.

// 1 if a >= b, and else 0, for a that is not negative.
static const Size *is_at_least(const Size *a, int64_t b) {
    return size_min(size_constant(a->pool, 1), size_div(a, size_constant(a->pool, b)));
}

static bool step_reduces(const Node *scan) {
    FOR_EACH (node, scan->body->nodes)
        if (op_info(node->op)->class == CLASS_REDUCE)
            return true;
    return false;
}

// The scans take about twice the length plus the count, one after another, so more chunks than the
// root of the steps would not pay. The length is even, so that a state has the same place in memory
// whether a scan over a chunk runs or is skipped.
static void cut_by_root(Chunks *chunks, ChunkLimits limits) {
    const Node *scan = chunks->linear->scan;
    SizePool *pool = chunks->graph->sizes;
    const Size *one = size_constant(pool, 1);
    const Size *steps = size_plus(size_max(one, scan->attr.size), -1);
    const Size *room = size_div(size_constant(pool, limits.lanes), step_width(scan));
    const Size *most = size_times(room, step_reduces(scan) ? MORE_FOR_REDUCTIONS : 1);
    const Size *wanted = size_max(one, size_min(most, size_sqrt(steps)));
    const Size *pays =
        size_mul(is_at_least(steps, limits.few_steps), is_at_least(room, LEAST_CHUNKS));
    chunks->length = size_times(size_max(one, size_div(steps, size_times(wanted, 2))), 2);
    chunks->count = size_min(size_div(steps, chunks->length), size_mul(pays, steps));
}

// The length is an odd number of cache lines, so that the chunks do not crowd into one cache set.
static void cut_in_fixed_number(Chunks *chunks, ChunkLimits limits) {
    const Node *scan = chunks->linear->scan;
    SizePool *pool = chunks->graph->sizes;
    int64_t count = limits.count;
    const Size *pairs = size_div(size_plus(scan->attr.size, -1 - count * LINE_STEPS),
                                 size_constant(pool, 2 * count * LINE_STEPS));
    chunks->count = size_constant(pool, count);
    chunks->length = size_times(
        size_plus(size_times(size_max(size_constant(pool, 0), pairs), 2), 1), LINE_STEPS);
}

static const Size *steps_in_chunks(const Chunks *chunks) {
    return size_mul(chunks->count, chunks->length);
}

static const Size *steps_left(const Chunks *chunks) {
    return size_sub(chunks->linear->scan->attr.size, steps_in_chunks(chunks));
}

// The steps that are left come last in the scan's own direction.
static Node *part_of(const Chunks *chunks, const Node *old_sequence, bool is_left) {
    const Size *parts[] = {steps_in_chunks(chunks), steps_left(chunks)};
    bool is_first = is_left == chunks->linear->scan->attr.reverse;
    return build_slice(chunks->graph, rewritten(chunks->rewriter, old_sequence), 0,
                       is_first ? size_constant(chunks->graph->sizes, 0) : parts[!is_left],
                       parts[is_left], 1);
}

static void cut_sequences(Chunks *chunks) {
    const Node *scan = chunks->linear->scan;
    for (int i = scan->attr.states; i < scan->in_count; i++) {
        Node *part = part_of(chunks, scan->in[i], false);
        Shape shape = shape_insert(shape_with(part->shape, 0, chunks->length), 0, chunks->count);
        VEC_PUSH(chunks->graph->job, chunks->sequences, build_reshape(chunks->graph, part, shape));
    }
}

// The last two scans.

// `carry` is NULL if all states are totals. Each chunk starts its own totals from zero.
static Node *rerun_chunks(const Chunks *chunks, Node *carry) {
    Graph *graph = chunks->graph;
    const Node *old = chunks->linear->scan;
    Nodes firsts = {0}, states = {0};
    for (int i = 0, output = chunks->linear->states.count; i < old->attr.states; i++) {
        Shape shape = shape_insert(old->in[i]->shape, 0, chunks->count);
        VEC_PUSH(graph->job, firsts,
                 chunks->linear->is_total[i]
                     ? build_const(graph, old->in[i]->dtype, shape, (Scalar){.real = -0.0})
                     : build_result(graph, carry, output++));
    }
    Region *body = graph_open_region(graph);
    FOR_EACH (first, firsts)
        VEC_PUSH(graph->job, states, graph_add_region_param(graph, first->dtype, first->shape));
    Lifter step = lift_step(chunks, states.items, true);
    FOR_EACH (output, old->body->outputs)
        VEC_PUSH(graph->job, body->outputs, lifted(&step, output));
    return scan_all_chunks(chunks, firsts);
}

static Node *run_the_rest(const Chunks *chunks, Node *carry) {
    Graph *graph = chunks->graph;
    const Node *old = chunks->linear->scan;
    Nodes operands = {0};
    for (int i = 0, output = 0; i < old->in_count; i++)
        VEC_PUSH(graph->job, operands,
                 i >= old->attr.states         ? part_of(chunks, old->in[i], true)
                 : chunks->linear->is_total[i] ? rewritten(chunks->rewriter, old->in[i])
                                               : build_result(graph, carry, output++));
    Node *rest = rewrite_copy(chunks->rewriter, old);
    rest->in = operands.items;
    rest->attr.size = steps_left(chunks);
    return rest;
}

static Node *join_results(const Chunks *chunks, Node *rerun, Node *rest, int index) {
    Graph *graph = chunks->graph;
    const Node *old = chunks->linear->scan;
    Node *last = build_result(graph, rest, index), *each = build_result(graph, rerun, index);
    if (index < old->attr.states && !chunks->linear->is_total[index])
        return last;
    if (index < old->attr.states)
        return build_binary(graph, OP_ADD, last,
                            build_squeeze(graph, build_reduce(graph, OP_SUM, each, 1), 0));
    Node *parts[2];
    parts[old->attr.reverse] = build_reshape(graph, build_swap(graph, each, 0, 1),
                                             shape_with(last->shape, 0, steps_in_chunks(chunks)));
    parts[!old->attr.reverse] = last;
    return build_concat(graph, parts, 2, 0);
}

typedef struct {
    const Choice *choice;
    Node **lifted;
    bool *wanted;
    Nodes to_spread;
} Rewriting;

static Node *visit(Rewriter *rewriter, const Node *old) {
    Rewriting *rewriting = rewriter->data;
    if (!rewriting->choice->chosen[old->id])
        return rewrite_copy(rewriter, old);
    Chunks chunks = {.rewriter = rewriter,
                     .graph = rewriter->graph,
                     .linear = rewriting->choice->found[old->id],
                     .gradual = !scan_can_decay(old),
                     .skips_scans = rewriting->choice->target->policy->skips_scans,
                     .lifted = rewriting->lifted,
                     .wanted = rewriting->wanted,
                     .to_spread = &rewriting->to_spread};
    ChunkLimits limits = limits_for(rewriting->choice->target, chunks.linear);
    (limits.count ? cut_in_fixed_number : cut_by_root)(&chunks, limits);
    cut_sequences(&chunks);
    Node *carry =
        chunks.linear->states.count ? carry_states(&chunks, compose_chunks(&chunks)) : NULL;
    Node *rerun = rerun_chunks(&chunks, carry), *rest = run_the_rest(&chunks, carry);
    Node **results = rewrite_results(rewriter, old);
    for (int i = 0; i < old->body->outputs.count; i++)
        results[i] = join_results(&chunks, rerun, rest, i);
    return NULL;
}

void pass_linear(Graph *graph, const Target *target) {
    Choice choice = choose_scans(graph, target, true);
    if (!choice.has_any)
        return;
    prepare_steps(graph, choice.chosen, !target->policy->flushes_subnormals);
    choice = choose_scans(graph, target, false);
    Rewriting rewriting = {.choice = &choice,
                           .lifted = NEW_ARRAY(graph->job, Node *, graph->node_count),
                           .wanted = NEW_ARRAY(graph->job, bool, graph->node_count)};
    rewrite_graph(graph, visit, &rewriting);
    spread_steps(graph, rewriting.to_spread);
    // Simplifying would undo the spreading.
    pass_cse(graph, target);
    pass_dce(graph, target);
    pass_invariants(graph, target);
}
