// Cuts the steps into chunks, and has the data choose how those run.
//
// Products regroup the factors and multiply masked terms by zero. That is as accurate as the steps
// only if no gate exceeds 1 and nothing is near overflowing. Any other call takes its steps in
// order, as the steps that fill no chunk always do. See passes/graph/conditions.h for the branch.
#include "passes/attention/chunks.h"

#include "passes/graph/conditions.h"

// A query times a key times a value, or times the state, is then far from overflowing.
static const double MOST_INPUT = 0x1p30, MOST_STATE = 0x1p80;

static Node *step_param(Graph *graph, const Node *sequence) {
    return graph_add_region_param(graph, sequence->dtype, shape_remove(sequence->shape, 0));
}

// Opens a body that has the state and one item of each input.
static Attention open_scan(Graph *graph, Attention whole) {
    graph_open_region(graph);
    Attention item = whole;
    item.state = graph_add_region_param(graph, whole.state->dtype, whole.state->shape);
    for (int i = 0; i < INPUT_COUNT; i++)
        item.inputs[i] = step_param(graph, whole.inputs[i]);
    return item;
}

static Attended close_scan(Graph *graph, Attention whole, Attended item) {
    Region *body = graph->current;
    VEC_PUSH(graph->job, body->outputs, item.state);
    VEC_PUSH(graph->job, body->outputs, item.outputs);
    graph_close_region(graph);
    Nodes operands = {0};
    VEC_PUSH(graph->job, operands, whole.state);
    for (int i = 0; i < INPUT_COUNT; i++)
        VEC_PUSH(graph->job, operands, whole.inputs[i]);
    Attributes attr = {
        .size = whole.inputs[KEY]->shape.dims[0], .states = 1, .gradual = whole.gradual};
    Node *scan = build_scan(graph, attr, operands, body);
    Node *state = build_result(graph, scan, 0);
    return (Attended){state, build_result(graph, scan, 1)};
}

static Attended attend_in_order(Graph *graph, Attention whole) {
    Attention step = open_scan(graph, whole);
    Node *in[INPUT_COUNT];
    for (int i = 0; i < INPUT_COUNT; i++)
        in[i] = build_broadcast(graph, step.inputs[i], step.state->shape);
    Node *kept = build_binary(graph, OP_MUL, in[GATE], step.state);
    Node *next = build_binary(graph, OP_ADD, kept, build_binary(graph, OP_MUL, in[KEY], in[VALUE]));
    Node *output = build_reduce(graph, OP_SUM, build_binary(graph, OP_MUL, in[QUERY], next),
                                1U << (next->shape.rank - 2));
    return close_scan(graph, whole, (Attended){next, output});
}

// The branch.

// NaN is not.
static Node *is_all_within(Graph *graph, Node *x, double bound) {
    Node *most =
        build_reduce(graph, OP_AMAX, build_unary(graph, OP_ABS, x), (1U << x->shape.rank) - 1);
    most = build_reshape(graph, most, (Shape){1, {size_constant(graph->sizes, 1)}});
    return build_binary(graph, OP_LE, most, build_like(graph, most, bound));
}

static Node *is_moderate(Graph *graph, Attention whole) {
    Node *tests[INPUT_COUNT + 1] = {[INPUT_COUNT] = is_all_within(graph, whole.state, MOST_STATE)};
    for (int i = 0; i < INPUT_COUNT; i++)
        tests[i] = is_all_within(graph, whole.inputs[i], i == GATE ? 1 : MOST_INPUT);
    return build_flag(graph, build_concat(graph, tests, COUNT_OF(tests), 0));
}

// This changes no value. It keeps the way that is not taken from adding to any gradient, as zero
// times NaN would.
static Node *counted_if(Graph *graph, Node *flag, bool value, Node *x) {
    Node *detached = build_unary(graph, OP_DETACH, x);
    return value ? build_either(graph, flag, x, detached) : build_either(graph, flag, detached, x);
}

static Attention only_if(Graph *graph, Node *flag, bool value, Attention chunk) {
    chunk.state = counted_if(graph, flag, value, chunk.state);
    for (int i = 0; i < INPUT_COUNT; i++)
        chunk.inputs[i] = counted_if(graph, flag, value, chunk.inputs[i]);
    return chunk;
}

static Attended attend_in_chunks(Graph *graph, Attention chunks, Node *moderate) {
    Attention chunk = open_scan(graph, chunks);
    Attended steps = attend_in_order(graph, only_if(graph, moderate, false, chunk));
    Attended products = attend_by_products(graph, only_if(graph, moderate, true, chunk));
    Node *outputs = build_either(graph, moderate, products.outputs, steps.outputs);
    return close_scan(
        graph, chunks,
        (Attended){build_either(graph, moderate, products.state, steps.state), outputs});
}

// Cutting.

static Attention some_steps(Graph *graph, Attention whole, const Size *start, const Size *count) {
    for (int i = 0; i < INPUT_COUNT; i++)
        whole.inputs[i] = build_slice(graph, whole.inputs[i], 0, start, count, 1);
    return whole;
}

Attended attend(Graph *graph, Attention attention) {
    const Size *steps = attention.inputs[KEY]->shape.dims[0],
               *length = size_constant(graph->sizes, CHUNK_STEPS);
    const Size *count = size_div(steps, length), *covered = size_mul(count, length);
    Attention chunks = some_steps(graph, attention, size_constant(graph->sizes, 0), covered);
    for (int i = 0; i < INPUT_COUNT; i++) {
        Shape shape = shape_insert(shape_with(chunks.inputs[i]->shape, 0, length), 0, count);
        chunks.inputs[i] = build_reshape(graph, chunks.inputs[i], shape);
    }
    Attended first = attend_in_chunks(graph, chunks, is_moderate(graph, attention));

    Attention rest = some_steps(graph, attention, covered, size_sub(steps, covered));
    rest.state = first.state;
    Attended last = attend_in_order(graph, rest);
    Node *parts[] = {
        build_reshape(graph, first.outputs, shape_with(last.outputs->shape, 0, covered)),
        last.outputs};
    return (Attended){last.state, build_concat(graph, parts, COUNT_OF(parts), 0)};
}
