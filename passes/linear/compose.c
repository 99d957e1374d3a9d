// The scan that composes the steps of each chunk.
//
// It runs the step from zero states, which gives the offset. For each component it also runs the
// step's linear part from a unit of that component, which gives a column of the gain. A select
// stays a select in both, so a state that is reset forgets a NaN, as it does step by step.
//
// Floats are composed in f64. In f32 the gain of a narrow filter would lose most of its digits.
#include "passes/linear/chunks.h"
#include "passes/linear/node_map.h"

typedef struct {
    const Chunks *chunks;
    Graph *graph;
    const LinearRecurrence *linear;
    Lifter step; // it has the coefficients, and a model of each op that carries a state
    Nodes firsts;
} Composing;

static DType wide_type(DType dtype) {
    return dtype_is_float(dtype) ? DTYPE_F64 : dtype;
}

static Node *widened(Graph *graph, Node *x) {
    return build_cast(graph, x, wide_type(x->dtype));
}

static Node *wide_constant(Graph *graph, const Node *like, double value) {
    return build_like(graph, &(Node){.dtype = wide_type(like->dtype), .shape = like->shape}, value);
}

// The states of this scan.

static Node *add_state(Composing *composing, Node *first) {
    VEC_PUSH(composing->graph->job, composing->firsts, first);
    return graph_add_region_param(composing->graph, first->dtype, first->shape);
}

// A column of the identity, or with no component `others` alone; built outside the open body.
static Node *first_value(const Composing *composing, int state, const Component *unit,
                         double others) {
    Graph *graph = composing->graph;
    const LinearState *own = &composing->linear->states.items[state];
    Node like = *composing->linear->scan->in[own->index];
    like.shape = shape_insert(like.shape, 0, composing->chunks->count);
    Region *body = graph->current;
    graph->current = body->parent;
    bool is_own = unit && unit->state == state;
    Node *value = wide_constant(graph, &like, is_own ? 1 : others);
    if (is_own && own->vector_dim >= 0) {
        Node *position = build_iota(graph, like.shape, own->vector_dim + 1);
        Node *wanted = build_like(graph, position, (double)unit->position);
        value = build_cast(graph, build_binary(graph, OP_EQ, position, wanted), value->dtype);
    }
    graph->current = body;
    return value;
}

static ChunkMap add_map(Composing *composing, int state) {
    const LinearRecurrence *linear = composing->linear;
    ChunkMap map = {.offset = add_state(composing, first_value(composing, state, NULL, -0.0))};
    for (int c = 0; c < linear->components.count; c++) {
        const Component *unit = &linear->components.items[c];
        if (linear->states.items[state].inputs >> unit->state & 1)
            map.gains[c] = add_state(composing, first_value(composing, state, unit, 0));
    }
    // It is only a bound. Starting from 0 would make it a total, and those are summed with care.
    if (dtype_is_float(map.offset->dtype))
        map.energy = add_state(composing, first_value(composing, state, NULL, 1));
    return map;
}

// The step.

// One run of the ops that carry a state. NULL stands for zero, and is never multiplied.
typedef struct {
    const Composing *composing;
    bool is_linear_part; // terms that depend on no state are left out
    NodeMap values;
} Run;

static void set_value(Run *run, const Node *old, Node *value) {
    node_map_add(run->composing->graph->job, &run->values, old, value);
}

// What comes from outside the body is widened before it is broadcast over the chunks.
static Node *coefficient(const Composing *composing, const Node *old) {
    Graph *graph = composing->graph;
    if (old->region == composing->linear->scan->body)
        return widened(graph, lifted(&composing->step, old));
    return build_broadcast(graph, widened(graph, rewritten(composing->chunks->rewriter, old)),
                           shape_insert(old->shape, 0, composing->chunks->count));
}

static Node *value_of(const Run *run, const Node *old, bool as_term) {
    Node **found = node_map_find(&run->values, old);
    if (found)
        return *found;
    return as_term && run->is_linear_part ? NULL : coefficient(run->composing, old);
}

static Node *run_product(const Run *run, const Node *old) {
    Graph *graph = run->composing->graph;
    Node *a = value_of(run, old->in[0], false), *b = value_of(run, old->in[1], false);
    Node *addend = old->op == OP_FMA ? value_of(run, old->in[2], true) : NULL;
    bool has_state =
        node_map_find(&run->values, old->in[0]) || node_map_find(&run->values, old->in[1]);
    if (!a || !b || (run->is_linear_part && !has_state))
        return addend;
    return addend ? build_ternary(graph, OP_FMA, a, b, addend) : build_binary(graph, OP_MUL, a, b);
}

static Node *run_op(const Run *run, const Node *old) {
    if (old->op == OP_MUL || old->op == OP_FMA)
        return run_product(run, old);
    Graph *graph = run->composing->graph;
    Node **in = NEW_ARRAY(graph->job, Node *, old->in_count);
    bool is_zero = true;
    for (int i = 0; i < old->in_count; i++) {
        in[i] = value_of(run, old->in[i], is_term(old, i));
        is_zero &= !in[i] || !is_term(old, i);
    }
    if (is_zero)
        return NULL;
    if (old->op == OP_CAST || ((old->op == OP_ADD || old->op == OP_SUB) && !in[1]))
        return in[0];
    if (old->op == OP_ADD && !in[0])
        return in[1];
    Node model = *lifted(&run->composing->step, old);
    for (int i = 0; i < old->in_count; i++)
        in[i] = in[i] ? in[i] : wide_constant(graph, model.in[i], 0);
    model.dtype = wide_type(model.dtype);
    model.narrow = 0;
    return graph_append_like(graph, &model, in, model.shape);
}

static Node **column_of(ChunkMap *map, int component) {
    return component < 0 ? &map->offset : &map->gains[component];
}

// Takes the maps' offsets, for a component of -1, or else one column of their gains through a step.
static void run_step(const Composing *composing, ChunkMap *maps, int component) {
    const LinearRecurrence *linear = composing->linear;
    const Region *body = linear->scan->body;
    Run run = {.composing = composing, .is_linear_part = component >= 0};
    for (int s = 0; s < linear->states.count; s++)
        set_value(&run, body->params.items[linear->states.items[s].index],
                  *column_of(&maps[s], component));
    FOR_EACH (node, body->nodes) {
        const LinearFacts *facts = &linear->facts[node->id];
        if (facts->states && facts->feeds_state && node->op != OP_PARAM)
            set_value(&run, node, run_op(&run, node));
    }
    for (int s = 0; s < linear->states.count; s++) {
        Node **column = column_of(&maps[s], component);
        Node *next = value_of(&run, body->outputs.items[linear->states.items[s].index], true);
        if (*column)
            *column = next ? next : build_like(composing->graph, *column, 0);
    }
}

static void add_outputs(const Composing *composing, ChunkMap *map) {
    Graph *graph = composing->graph;
    Node *squares = NULL;
    for (int c = -1; c < composing->linear->components.count; c++) {
        Node *value = *column_of(map, c);
        if (value)
            VEC_PUSH(graph->job, graph->current->outputs, value);
        if (!value || !map->energy)
            continue;
        Node *square = build_binary(graph, OP_MUL, value, value);
        squares = squares ? build_binary(graph, OP_ADD, squares, square) : square;
    }
    if (squares)
        VEC_PUSH(graph->job, graph->current->outputs,
                 build_binary(graph, OP_ADD, map->energy, squares));
}

static void take_results(const Composing *composing, Node *scan, ChunkMap *map, int *next) {
    for (int c = -1; c < composing->linear->components.count; c++)
        if (*column_of(map, c))
            *column_of(map, c) = build_result(composing->graph, scan, (*next)++);
    if (map->energy)
        map->energy = build_result(composing->graph, scan, (*next)++);
}

ChunkMap *compose_chunks(const Chunks *chunks) {
    Graph *graph = chunks->graph;
    const LinearRecurrence *linear = chunks->linear;
    Composing composing = {.chunks = chunks, .graph = graph, .linear = linear};
    ChunkMap *maps = NEW_ARRAY(graph->job, ChunkMap, linear->states.count);
    Node **states = NEW_ARRAY(graph->job, Node *, linear->scan->attr.states);

    graph_open_region(graph);
    for (int s = 0; s < linear->states.count; s++)
        maps[s] = add_map(&composing, s);
    for (int s = 0; s < linear->states.count; s++) {
        int index = linear->states.items[s].index;
        states[index] = build_cast(graph, maps[s].offset, linear->scan->in[index]->dtype);
    }
    composing.step = lift_step(chunks, states, false);
    for (int c = -1; c < linear->components.count; c++)
        run_step(&composing, maps, c);
    for (int s = 0; s < linear->states.count; s++)
        add_outputs(&composing, &maps[s]);

    Node *scan = scan_all_chunks(chunks, composing.firsts);
    VEC_PUSH(graph->job, *chunks->to_spread, scan);
    for (int s = 0, next = 0; s < linear->states.count; s++)
        take_results(&composing, scan, &maps[s], &next);
    return maps;
}
