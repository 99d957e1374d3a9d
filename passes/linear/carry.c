// The scan that carries the states from chunk to chunk.
//
// A lane takes a chunk's map only if that is sure to be as accurate as the steps. Otherwise it
// takes the chunk's steps in order, in an inner scan. So the order is kept where:
//
//   - the gain exceeds 1, which would magnify the least difference from the steps;
//   - the state or the map is not finite, or a state within the chunk might not be;
//   - the map's terms cancel, so that even f64 has too few digits left.
//
// Every test is one that NaN fails.
#include "passes/graph/conditions.h"
#include "passes/linear/chunks.h"

// The terms may be so many times their sum. That still leaves 33 of f64's bits for f32's 24.
static const double MOST_CANCELLATION = 0x1p20;

// The square of a size that no f32 state is near overflowing at.
static const double MOST_SQUARE = 0x1p250;

// Within the body.
typedef struct {
    const Chunks *chunks;
    Graph *graph;
    const LinearRecurrence *linear;
    Nodes operands;
    Node **states;  // by linear state
    ChunkMap *maps; // likewise, of the chunk at hand
    Nodes steps;    // the chunk's part of each sequence
} Carrying;

static Node *add_sequence(Carrying *carrying, Node *whole) {
    if (!whole)
        return NULL;
    VEC_PUSH(carrying->graph->job, carrying->operands, whole);
    return graph_add_region_param(carrying->graph, whole->dtype, shape_remove(whole->shape, 0));
}

static void add_params(Carrying *carrying, const ChunkMap *maps) {
    Graph *graph = carrying->graph;
    const LinearRecurrence *linear = carrying->linear;
    for (int s = 0; s < linear->states.count; s++) {
        int index = linear->states.items[s].index;
        Rewriter *rewriter = carrying->chunks->rewriter;
        VEC_PUSH(graph->job, carrying->operands, rewritten(rewriter, linear->scan->in[index]));
        carrying->states[s] = rewrite_param(rewriter, linear->scan->body->params.items[index]);
    }
    for (int s = 0; s < linear->states.count; s++) {
        carrying->maps[s].offset = add_sequence(carrying, maps[s].offset);
        for (int c = 0; c < linear->components.count; c++)
            carrying->maps[s].gains[c] = add_sequence(carrying, maps[s].gains[c]);
        carrying->maps[s].energy = add_sequence(carrying, maps[s].energy);
    }
    FOR_EACH (sequence, carrying->chunks->sequences)
        VEC_PUSH(graph->job, carrying->steps, add_sequence(carrying, sequence));
}

// Arithmetic on values that have the lanes' shape. NULL stands for zero.

static Node *plus(Graph *graph, Node *a, Node *b) {
    return a && b ? build_binary(graph, OP_ADD, a, b) : a ? a : b;
}

static Node *times(Graph *graph, Node *a, Node *b) {
    return a && b ? build_binary(graph, OP_MUL, a, b) : NULL;
}

static Node *is_within(Graph *graph, Node *x, double bound) {
    return build_binary(graph, OP_LE, build_unary(graph, OP_ABS, x), build_like(graph, x, bound));
}

// Of a value with the shape of the component's state.
static Node *component_of(const Carrying *carrying, Node *x, int component) {
    if (!x)
        return NULL;
    Graph *graph = carrying->graph;
    Component part = carrying->linear->components.items[component];
    int dim = carrying->linear->states.items[part.state].vector_dim;
    if (dim >= 0)
        x = build_slice(graph, x, dim, size_constant(graph->sizes, part.position),
                        size_constant(graph->sizes, 1), 1);
    return build_reshape(graph, x, carrying->linear->lanes);
}

static const ChunkMap *map_of(const Carrying *carrying, int component) {
    return &carrying->maps[carrying->linear->components.items[component].state];
}

static Node *gain(const Carrying *carrying, int row, int column) {
    return component_of(carrying, map_of(carrying, row)->gains[column], row);
}

// In the type of the maps.
static Node *state_component(const Carrying *carrying, int component) {
    Node *state = carrying->states[carrying->linear->components.items[component].state];
    return build_cast(carrying->graph, component_of(carrying, state, component),
                      map_of(carrying, component)->offset->dtype);
}

static Node *apply_map(const Carrying *carrying, int row) {
    Node *sum = component_of(carrying, map_of(carrying, row)->offset, row);
    for (int c = 0; c < carrying->linear->components.count; c++)
        sum = plus(carrying->graph, sum,
                   times(carrying->graph, gain(carrying, row, c), state_component(carrying, c)));
    return sum;
}

// The tests.

static bool feed_each_other(const Carrying *carrying, int a, int b) {
    return map_of(carrying, a)->gains[b] && map_of(carrying, b)->gains[a];
}

// The entries of a stable filter's gain can be far above 1, so it is the eigenvalues that count.
// If n of them are within 1, their sum and the sum of their squares are within n, and those sums
// are the traces of G and of G G. For one component this is |G| <= 1.
static Node *does_not_grow(const Carrying *carrying, int component) {
    Graph *graph = carrying->graph;
    int count = carrying->linear->components.count, order = 0;
    Node *trace = NULL, *square_trace = NULL;
    for (int i = 0; i < count; i++) {
        if (!feed_each_other(carrying, component, i))
            continue;
        order++;
        trace = plus(graph, trace, gain(carrying, i, i));
        for (int j = 0; j < count; j++)
            square_trace =
                plus(graph, square_trace, times(graph, gain(carrying, i, j), gain(carrying, j, i)));
    }
    Node *holds = is_within(graph, trace, order);
    return order == 1 ? holds
                      : build_binary(graph, OP_AND, holds, is_within(graph, square_trace, order));
}

// By Cauchy and Schwarz, the square of G h + b is at most (|G|^2 + b^2) (|h|^2 + 1) in every step.
static Node *stays_finite(const Carrying *carrying, int row) {
    Graph *graph = carrying->graph;
    Node *energy = component_of(carrying, map_of(carrying, row)->energy, row);
    Node *norm = build_like(graph, energy, 1);
    for (int c = 0; c < carrying->linear->components.count; c++) {
        Node *h = map_of(carrying, row)->gains[c] ? state_component(carrying, c) : NULL;
        norm = plus(graph, norm, times(graph, h, h));
    }
    return is_within(graph, times(graph, energy, norm), MOST_SQUARE);
}

static Node *keeps_digits(const Carrying *carrying, int row, Node *sum) {
    Graph *graph = carrying->graph;
    Node *terms = NULL;
    for (int c = 0; c < carrying->linear->components.count; c++) {
        Node *term = times(graph, gain(carrying, row, c), state_component(carrying, c));
        terms = plus(graph, terms, term ? build_unary(graph, OP_ABS, term) : NULL);
    }
    Node *most =
        times(graph, build_unary(graph, OP_ABS, sum), build_like(graph, sum, MOST_CANCELLATION));
    return build_binary(graph, OP_LE, terms, most);
}

static Node *is_trusted(const Carrying *carrying, Nodes sums) {
    Graph *graph = carrying->graph;
    Node *all = NULL;
    FOR_EACH (sum, sums) {
        Node *tests[] = {does_not_grow(carrying, sum_index), stays_finite(carrying, sum_index),
                         keeps_digits(carrying, sum_index, sum)};
        for (int i = 0; i < COUNT_OF(tests); i++)
            all = all ? build_binary(graph, OP_AND, all, tests[i]) : tests[i];
    }
    return all;
}

// The next states.

// A value of the lanes, the same for each of the state's components.
static Node *spread(const Carrying *carrying, Node *x, int state) {
    Graph *graph = carrying->graph;
    Shape shape = carrying->states[state]->shape;
    int dim = carrying->linear->states.items[state].vector_dim;
    x = build_reshape(graph, x,
                      dim < 0 ? shape : shape_with(shape, dim, size_constant(graph->sizes, 1)));
    return build_broadcast(graph, x, shape);
}

// Rounding to the state's own type makes it exact wherever the steps are.
static Node *join_components(const Carrying *carrying, Nodes sums, int state) {
    Graph *graph = carrying->graph;
    const Node *like = carrying->states[state];
    int dim = carrying->linear->states.items[state].vector_dim;
    Nodes parts = {0};
    Shape shape =
        dim < 0 ? like->shape : shape_with(like->shape, dim, size_constant(graph->sizes, 1));
    FOR_EACH (sum, sums)
        if (carrying->linear->components.items[sum_index].state == state)
            VEC_PUSH(graph->job, parts,
                     build_reshape(graph, build_cast(graph, sum, like->dtype), shape));
    return build_concat(graph, parts.items, parts.count, dim);
}

// A trusted lane keeps its state in every step, so a target can skip the scan where all lanes are.
static Region *body_in_order(const Carrying *carrying, Nodes trusted) {
    Graph *graph = carrying->graph;
    Rewriter *rewriter = carrying->chunks->rewriter;
    const LinearRecurrence *linear = carrying->linear;
    const Region *old = linear->scan->body;
    Region *body = graph_open_region(graph);
    FOR_EACH (param, old->params)
        if (param_index >= linear->scan->attr.states || !linear->is_total[param_index])
            rewrite_param(rewriter, param);
    FOR_EACH (node, old->nodes)
        if (linear->facts[node->id].feeds_state && node->op != OP_PARAM)
            rewriter->map[node->id] = rewrite_copy(rewriter, node);
    FOR_EACH (keeps, trusted) {
        Node *next =
            rewritten(rewriter, old->outputs.items[linear->states.items[keeps_index].index]);
        VEC_PUSH(graph->job, body->outputs,
                 build_ternary(graph, OP_SELECT, keeps, body->params.items[keeps_index], next));
    }
    graph_close_region(graph);
    return body;
}

static Nodes mapped_or_in_order(const Carrying *carrying, Nodes mapped, Node *is_lane_trusted) {
    Graph *graph = carrying->graph;
    Nodes trusted = {0}, operands = {0}, next = {0};
    Node *all = carrying->chunks->skips_scans ? build_flag(graph, is_lane_trusted) : NULL;
    FOR_EACH (value, mapped) {
        VEC_PUSH(graph->job, trusted, spread(carrying, is_lane_trusted, value_index));
        VEC_PUSH(graph->job, operands,
                 build_ternary(graph, OP_SELECT, VEC_LAST(trusted), value,
                               carrying->states[value_index]));
    }
    FOR_EACH (steps, carrying->steps)
        VEC_PUSH(graph->job, operands, steps);
    Attributes attr = {.size = carrying->chunks->length,
                       .states = mapped.count,
                       .reverse = carrying->linear->scan->attr.reverse,
                       .gradual = carrying->chunks->gradual};
    Node *scan = build_scan(graph, attr, operands, body_in_order(carrying, trusted));
    FOR_EACH (value, mapped) {
        Node *result = build_result(graph, scan, value_index);
        VEC_PUSH(graph->job, next, all ? build_either(graph, all, value, result) : result);
    }
    return next;
}

// Integers wrap, so their maps are exact.
static Nodes next_states(const Carrying *carrying) {
    Job *job = carrying->graph->job;
    Nodes sums = {0}, mapped = {0};
    for (int c = 0; c < carrying->linear->components.count; c++)
        VEC_PUSH(job, sums, apply_map(carrying, c));
    for (int s = 0; s < carrying->linear->states.count; s++)
        VEC_PUSH(job, mapped, join_components(carrying, sums, s));
    return dtype_is_float(carrying->linear->widest)
               ? mapped_or_in_order(carrying, mapped, is_trusted(carrying, sums))
               : mapped;
}

Node *carry_states(const Chunks *chunks, const ChunkMap *maps) {
    Graph *graph = chunks->graph;
    const LinearRecurrence *linear = chunks->linear;
    Carrying carrying = {.chunks = chunks,
                         .graph = graph,
                         .linear = linear,
                         .states = NEW_ARRAY(graph->job, Node *, linear->states.count),
                         .maps = NEW_ARRAY(graph->job, ChunkMap, linear->states.count)};
    Region *body = graph_open_region(graph);
    add_params(&carrying, maps);
    body->outputs = next_states(&carrying);
    for (int s = 0; s < linear->states.count; s++)
        VEC_PUSH(graph->job, body->outputs, carrying.states[s]);
    graph_close_region(graph);
    Attributes attr = {.size = chunks->count,
                       .states = linear->states.count,
                       .reverse = linear->scan->attr.reverse,
                       .gradual = chunks->gradual};
    Node *scan = build_scan(graph, attr, carrying.operands, body);
    VEC_PUSH(graph->job, *chunks->to_spread, scan);
    return scan;
}
