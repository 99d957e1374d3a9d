// One chunk of steps as matrix products. With decay(s, t) for the product of the gates after step s
// and up to step t, and S for the state that the chunk starts from:
//
//   score(t, s) = sum(query(t) * decay(s, t) * key(s)), for s <= t
//   output(t)   = (query(t) * decay(start, t)) @ S + the sum over s of score(t, s) * value(s)
//   last state  = decay(start, end) * S + the sum over s of outer(decay(s, end) * key(s), value(s))
//
// A short scan multiplies the gates up. Nothing is divided by them, so a gate may be 0.
//
// Every value here is [..., t, s, K, V], with a size of 1 for each dimension that it lacks.
#include "passes/attention/chunks.h"

enum { DIM_V = 1, DIM_K, DIM_S, DIM_T }; // counted from the end

static int dim_of(const Node *x, int from_end) {
    return x->shape.rank - from_end;
}

static Node *with_two_steps(Graph *graph, Node *x) {
    x = build_unsqueeze(graph, x, dim_of(x, DIM_K));
    return build_unsqueeze(graph, x, dim_of(x, DIM_K));
}

static Node *without_two_steps(Graph *graph, Node *x, int first) {
    return build_squeeze(graph, build_squeeze(graph, x, first), first);
}

// Moves a sequence's steps from in front to `dim`, where it has a size of 1.
static Node *along(Graph *graph, Node *sequence, int dim) {
    return build_squeeze(graph, build_swap(graph, sequence, 0, dim_of(sequence, dim)), 0);
}

static Node *times(Graph *graph, Node *a, Node *b) {
    Shape shape = dot_domain(a, b);
    a = build_broadcast(graph, a, shape);
    return build_binary(graph, OP_MUL, a, build_broadcast(graph, b, shape));
}

static Node *product(Graph *graph, Node *a, Node *b, int dim) {
    return build_dot(graph, a, b, 1U << dim_of(a, dim));
}

static Node *positions(Graph *graph, Shape shape, int dim) {
    return build_cast(graph, build_iota(graph, shape, shape.rank - dim), DTYPE_I32);
}

// Zero where s > t.
static Node *causal(Graph *graph, Node *x) {
    const Size *steps = x->shape.dims[dim_of(x, DIM_S)], *one = size_constant(graph->sizes, 1);
    Shape pairs = {DIM_T, {steps, steps, one, one}};
    Node *s = positions(graph, pairs, DIM_S);
    Node *is_past = build_binary(graph, OP_LE, s, positions(graph, pairs, DIM_T));
    return build_ternary(graph, OP_SELECT, build_broadcast(graph, is_past, x->shape), x,
                         build_like(graph, x, 0));
}

// The decays.

// Where one gate serves all of K, it is only the decays that the scan carries, and products give
// the rest. Otherwise it carries the decayed keys, and takes the scores itself.
static bool has_one_gate(const Attention *chunk) {
    const Node *gates = chunk->inputs[GATE];
    return size_is(gates->shape.dims[dim_of(gates, DIM_K)], 1);
}

typedef struct {
    Node *whole;   // decay(start, end), in f64: a constant gate would round it alike in every chunk
    Node *keys;    // decay(s, end) * key(s)
    Node *queries; // query(t) * decay(start, t)
    Node *scores;
} Decayed;

enum { WHOLE, KEYS, SO_FAR, SCORES }; // the results of the scan, which has two states

static Node *item_of(Graph *graph, Nodes *operands, Node *sequence) {
    VEC_PUSH(graph->job, *operands, sequence);
    return graph_add_region_param(graph, sequence->dtype, shape_remove(sequence->shape, 0));
}

static void decay_step(Graph *graph, const Attention *chunk, Nodes *operands, Node *numbers) {
    Node *whole = graph->current->params.items[WHOLE], *keys = graph->current->params.items[KEYS];
    Node *gate = item_of(graph, operands, chunk->inputs[GATE]);
    Node *key =
        has_one_gate(chunk)
            ? build_like(graph, keys, 1)
            : build_broadcast(graph, item_of(graph, operands, chunk->inputs[KEY]), keys->shape);
    Node *t = build_broadcast(graph, item_of(graph, operands, numbers), keys->shape);
    Node *is_new = build_binary(graph, OP_EQ, t, positions(graph, keys->shape, DIM_S));

    Node *outputs[SCORES + 1];
    outputs[WHOLE] = times(graph, whole, build_cast(graph, gate, DTYPE_F64));
    outputs[SO_FAR] = build_cast(graph, outputs[WHOLE], gate->dtype);
    outputs[KEYS] = build_ternary(graph, OP_SELECT, is_new, key, times(graph, keys, gate));
    outputs[SCORES] = outputs[KEYS];
    if (!has_one_gate(chunk)) {
        Node *terms = times(graph, outputs[KEYS], item_of(graph, operands, chunk->inputs[QUERY]));
        outputs[SCORES] = build_reduce(graph, OP_SUM, terms, 1U << dim_of(terms, DIM_K));
    }
    for (int i = 0; i < COUNT_OF(outputs); i++)
        VEC_PUSH(graph->job, graph->current->outputs, outputs[i]);
}

static Node *decay_scan(Graph *graph, const Attention *chunk) {
    const Node *gates = chunk->inputs[GATE];
    const Size *steps = gates->shape.dims[0];
    Shape one = shape_remove(gates->shape, 0), each = shape_with(one, one.rank - DIM_S, steps);
    Nodes operands = {0};
    VEC_PUSH(graph->job, operands, build_const(graph, DTYPE_F64, one, (Scalar){.real = 1}));
    VEC_PUSH(graph->job, operands, build_const(graph, gates->dtype, each, (Scalar){0}));
    Node *numbers = positions(graph, (Shape){1, {steps}}, 1);

    Region *body = graph_open_region(graph);
    FOR_EACH (first, operands)
        graph_add_region_param(graph, first->dtype, first->shape);
    decay_step(graph, chunk, &operands, numbers);
    graph_close_region(graph);
    Attributes attr = {.size = steps, .states = SO_FAR, .gradual = chunk->gradual};
    return build_scan(graph, attr, operands, body);
}

static Decayed decay(Graph *graph, const Attention *chunk) {
    Node *scan = decay_scan(graph, chunk);
    Decayed decayed = {.whole = build_result(graph, scan, WHOLE)};
    decayed.keys = build_result(graph, scan, KEYS);
    Node *queries = along(graph, chunk->inputs[QUERY], DIM_T);
    decayed.queries = times(graph, queries, along(graph, build_result(graph, scan, SO_FAR), DIM_T));
    decayed.scores = along(graph, build_result(graph, scan, SCORES), DIM_T);
    if (has_one_gate(chunk)) {
        Node *keys = along(graph, chunk->inputs[KEY], DIM_S);
        decayed.scores = times(graph, decayed.scores, product(graph, queries, keys, DIM_K));
        decayed.keys = times(graph, decayed.keys, keys);
    }
    decayed.scores = causal(graph, decayed.scores);
    return decayed;
}

// The products.

// The values are finite, but the incoming gradient need not be. A product with the scores' zeros
// would spread its NaN to later steps, so the values' gradient selects its terms.
static Node *weigh_values(Graph *graph, Node *scores, Node *values) {
    Nodes operands = {0};
    Node *sums = product(graph, scores, values, DIM_S), *in[] = {sums, scores, values};
    for (int i = 0; i < COUNT_OF(in); i++)
        VEC_PUSH(graph->job, operands, in[i]);
    Region *body = graph_open_region(graph);
    graph_add_region_param(graph, sums->dtype, sums->shape);
    Node *incoming = graph_add_region_param(graph, sums->dtype, sums->shape);
    VEC_PUSH(graph->job, body->outputs, product(graph, incoming, values, DIM_V));
    Node *terms = build_broadcast(graph, incoming, dot_domain(scores, incoming));
    terms = times(graph, scores, causal(graph, terms));
    VEC_PUSH(graph->job, body->outputs,
             build_reduce(graph, OP_SUM, terms, 1U << dim_of(terms, DIM_T)));
    graph_close_region(graph);
    return build_result(graph, build_custom_grad(graph, 1, operands, body), 0);
}

// state * whole + added, with `whole` in two parts of the state's type.
static Node *next_state(Graph *graph, Node *state, Node *whole, Node *added) {
    Node *high = build_cast(graph, whole, state->dtype);
    Node *lost = build_binary(graph, OP_SUB, whole, build_cast(graph, high, DTYPE_F64));
    Node *low = build_unary(graph, OP_DETACH, build_cast(graph, lost, state->dtype));
    added = build_binary(graph, OP_ADD, times(graph, low, state), added);
    return build_binary(graph, OP_ADD, times(graph, high, state), added);
}

Attended attend_by_products(Graph *graph, Attention chunk) {
    Node *state = with_two_steps(graph, chunk.state);
    for (int i = 0; i < INPUT_COUNT; i++)
        chunk.inputs[i] = with_two_steps(graph, chunk.inputs[i]);
    Decayed decayed = decay(graph, &chunk);
    Node *values = along(graph, chunk.inputs[VALUE], DIM_S);

    Node *from_state = product(graph, decayed.queries, state, DIM_K);
    Node *outputs =
        build_binary(graph, OP_ADD, from_state, weigh_values(graph, decayed.scores, values));
    outputs = build_unsqueeze(graph, outputs, 0);
    outputs = build_swap(graph, outputs, 0, dim_of(outputs, DIM_T));
    outputs = without_two_steps(graph, outputs, dim_of(outputs, DIM_T));
    state = next_state(graph, state, decayed.whole, product(graph, decayed.keys, values, DIM_S));
    return (Attended){without_two_steps(graph, state, dim_of(state, DIM_T)), outputs};
}
