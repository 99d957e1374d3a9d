// Chooses the scans to run in chunks, cuts their steps, and puts their results together again.
#include "passes/linear/linear.h"

#include "passes/graph/flushing.h"
#include "passes/graph/products.h"
#include "passes/linear/chunks.h"
#include "passes/policy.h"

// Each step runs twice, and with fewer chunks than this that gains nothing.
enum { LEAST_CHUNKS = 4 };

// One thread may take a whole reduction, so a step that has one gets this many times the chunks.
enum { MORE_FOR_REDUCTIONS = 4 };

enum { LINE_STEPS = 16 }; // of one lane of f32

// Dimensions that a value of the step gains: the chunks, and the steps of one.
enum { ADDED_DIMS = 2 };

// Choosing.

// The elements of the step's largest value. No more threads than that can share a step.
static const Size *step_width(const Node *scan) {
    SizePool *pool = scan->attr.size->pool;
    const Size *width = size_constant(pool, 1);
    FOR_EACH (node, scan->body->nodes) {
        Shape shape = node->op == OP_DOT ? dot_domain(node->in[0], node->in[1]) : node->shape;
        width = size_max(width, size_ceiling(shape_elements(pool, &shape)));
    }
    return width;
}

static bool read_one(const Atom *symbol, const void *data, int64_t *value) {
    (void)symbol, (void)data;
    *value = 1;
    return true;
}

// If each size that only a call knows is 1.
static int64_t least_width(const Node *scan) {
    int64_t width = 0;
    return size_evaluate_with(step_width(scan), read_one, NULL, &width) ? width : INT64_MAX;
}

static bool has_bound_parameter(const Graph *graph) {
    for (int i = 0; i < graph->parameters.count; i++)
        if (graph->parameters.items[i].bound)
            return true;
    return false;
}

// Products are spelled out as sums, which would be slow for a large one.
static bool has_unknown_product(const Node *scan) {
    FOR_EACH (node, scan->body->nodes)
        if (node->op == OP_DOT && !size_is_constant(dot_depth(node, scan->attr.size->pool)))
            return true;
    return false;
}

static ChunkLimits limits_for(const Target *target, const LinearRecurrence *linear) {
    const Size *width = step_width(linear->scan);
    return target->policy->chunk_limits(target, size_is_constant(width) ? width->constant : 0,
                                        linear->components.count);
}

static const char *why_not_composed(const Graph *graph, const Target *target,
                                    const LinearRecurrence *linear) {
    if (linear->why_not)
        return linear->why_not;
    if (target->keeps_order || has_bound_parameter(graph))
        return "built code and calls with bound weights keep the order of the steps";
    if (linear->widest == DTYPE_F64 && !linear->only_adds)
        return "there is no type wider than f64 to compose its steps in";
    if (has_unknown_product(linear->scan))
        return "the size of a product in its step is known only at run time";
    return has_room_for_dims(linear->scan, ADDED_DIMS) ? NULL
                                                       : "its values have too many dimensions";
}

static const char *why_no_gain(const Node *scan, ChunkLimits limits) {
    if (size_at_most(scan->attr.size, size_constant(scan->attr.size->pool, limits.few_steps)))
        return "it has too few steps";
    return least_width(scan) <= limits.lanes / LEAST_CHUNKS ? NULL : "it has enough lanes as it is";
}

// Whether a sequence or a result has the lanes of a step apart in memory.
static bool is_turned(const Graph *graph, const Node *scan) {
    for (int i = scan->attr.states; i < scan->in_count; i++) {
        int last = shape_last_dim(&scan->in[i]->shape);
        if (last > 0 && !is_contiguous(graph, scan->in[i], last))
            return true;
    }
    FOR_EACH (node, scan->region->nodes) {
        const Node *source = node->op == OP_PERMUTE ? behind_views(node) : node;
        if (source != node && source->op == OP_RESULT && source->in[0] == scan &&
            source->attr.index >= scan->attr.states && shape_last_dim(&source->shape) > 0)
            return true;
    }
    return false;
}

static bool yields_f64(const Node *scan) {
    FOR_EACH (output, scan->body->outputs)
        if (output_index >= scan->attr.states && output->dtype == DTYPE_F64)
            return true;
    return false;
}

// A few chunks gain little, so they must cost little too. The last answer takes a guard.
static const char *why_not_few_chunks(Graph *graph, const Node *scan, ChunkLimits limits) {
    if (is_turned(graph, scan))
        return "the lanes of a step lie apart in memory";
    if (yields_f64(scan))
        return "in f64, a running sum of positive numbers could fall from one chunk to the next";
    const Size *enough = size_constant(graph->sizes, limits.few_steps + 1);
    return graph_is_at_most(graph, enough, scan->attr.size) ? NULL : "it has too few steps";
}

typedef struct {
    Graph *graph;
    const Target *target;
    const LinearRecurrence *const *found;
    bool *chosen; // by id
    bool takes_notes, has_any;
} Choice;

static void choose(Node *node, void *data) {
    Choice *choice = data;
    const LinearRecurrence *linear = choice->found[node->id];
    ChunkLimits limits = linear ? limits_for(choice->target, linear) : (ChunkLimits){0};
    if (!limits.lanes && !limits.count)
        return;
    const char *reason = why_not_composed(choice->graph, choice->target, linear);
    if (!reason)
        reason = limits.count ? why_not_few_chunks(choice->graph, node, limits)
                              : why_no_gain(node, limits);
    choice->chosen[node->id] = !reason;
    choice->has_any |= !reason;
    if (choice->takes_notes && reason)
        graph_note(choice->graph, "in order", node, "%s", reason);
    else if (choice->takes_notes)
        graph_note(choice->graph, "composed", node,
                   "this scan is linear, so with over %d steps and few lanes it runs in chunks",
                   limits.few_steps);
}

static Choice choose_scans(Graph *graph, const Target *target, bool takes_notes) {
    Choice choice = {.graph = graph,
                     .target = target,
                     .found = find_linear_recurrences(graph),
                     .chosen = NEW_ARRAY(graph->job, bool, graph->node_count),
                     .takes_notes = takes_notes};
    region_walk(graph->body, choose, &choice);
    return choice;
}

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
    parts[old->attr.reverse] = build_reshape(graph, swap_chunks_and_steps(graph, each),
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
