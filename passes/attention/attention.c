// Takes the matrix state out of its scan. What is left of the scan runs first, and gives the inputs
// of all the steps. The matrix has a scan of its own, and the work on its outputs comes last.
#include "passes/attention/attention.h"

#include "passes/attention/match.h"
#include "passes/graph/step_dependence.h"

// For K and V, from measurements. Decaying the keys of a chunk takes as long as steps on a matrix
// with a column for each, so a gate for each row needs a larger matrix to gain from.
enum { LEAST_SIDE = 48, LEAST_SIDE_FOR_ROW_GATES = 64 };

enum { ADDED_DIMS = 5 }; // the most that a value gains

// The arrays are by old id.
typedef struct {
    const Match **matches; // of scans
    const int *uses;
    unsigned *follows;
    bool *is_early; // it depends on no state
    bool *wanted;   // for all steps at once, after the first scan
    bool *yielded;  // if so, it comes from that scan, and is not computed again
    int node_count;
} Splitting;

// Choosing.

// Sizes are not pinned yet, so the answer takes guards.
static bool has_sides_of(Graph *graph, const Node *state, int64_t least) {
    const Size *const *sides = state->shape.dims + state->shape.rank - 2;
    return graph_is_at_most(graph, size_constant(graph->sizes, least),
                            size_min(sides[0], sides[1]));
}

static bool has_row_gates(const Match *match, const Node *state) {
    Factors gates = match->factors[GATE];
    for (int i = 0; i < gates.count; i++)
        for (int d = 0; d < gates.items[i].node->shape.rank; d++)
            if (gates.items[i].dims.of[d] >= state->shape.rank - 2)
                return true;
    return false;
}

// The gates are multiplied up in a wider type, and f64 has none.
static const Match *choose(Graph *graph, const Node *scan, unsigned *follows) {
    if (scan->op != OP_SCAN || scan->attr.block || scan->attr.lengths ||
        !has_room_for_dims(scan, ADDED_DIMS))
        return NULL;
    const Match *match = match_attention(graph->job, scan, follows);
    const Node *state = match ? scan->in[match->state] : NULL;
    if (!match || state->dtype != DTYPE_F32)
        return NULL;
    int least = has_row_gates(match, state) ? LEAST_SIDE_FOR_ROW_GATES : LEAST_SIDE;
    return has_sides_of(graph, state, least) ? match : NULL;
}

// The first scan.

static void find_early(const Splitting *splitting, const Node *scan) {
    FOR_EACH (node, scan->body->nodes) {
        OpClass class = op_info(node->op)->class;
        bool is_early = node->op == OP_PARAM ? node->attr.index >= scan->attr.states
                                             : class == CLASS_MAP || class == CLASS_VIEW;
        for (int i = 0; i < node->in_count; i++)
            is_early &= node->in[i]->region != scan->body || splitting->is_early[node->in[i]->id];
        splitting->is_early[node->id] = is_early;
    }
}

// Light work is done again where it is used, which spares storing it.
static bool comes_from_scan(const Splitting *splitting, const Node *node) {
    OpClass class = op_info(node->op)->class;
    bool is_light = (class == CLASS_VIEW && node->op != OP_SLICE) ||
                    (class == CLASS_MAP && splitting->uses[node->id] == 1);
    return !splitting->follows[node->id] && !splitting->is_early[node->id] && !is_light;
}

static void plan_split(const Splitting *splitting, const Node *scan, const Match *match) {
    const Region *body = scan->body;
    for (int input = 0; input < INPUT_COUNT; input++)
        for (int i = 0; i < match->factors[input].count; i++)
            splitting->wanted[match->factors[input].items[i].node->id] = true;
    for (int i = scan->attr.states; i < body->outputs.count; i++)
        splitting->wanted[body->outputs.items[i]->id] = true;
    find_early(splitting, scan);
    FOR_EACH (node, body->nodes) {
        splitting->yielded[node->id] = comes_from_scan(splitting, node);
        // Its uses may end up apart, and must still see one rounding.
        node->attr.rounded |=
            node->op == OP_MUL && dtype_is_float(node->dtype) && splitting->uses[node->id] > 1;
    }
    splitting->yielded[match->output.node->id] = true;
    mark_needed(body, splitting->wanted, splitting->yielded);
    splitting->yielded[match->output.node->id] = false;
}

// It still has the matrix, which is left for dead code removal.
static Node *run_first_scan(Lifter *lifter) {
    Rewriter *rewriter = lifter->rewriter;
    const Splitting *splitting = rewriter->data;
    Graph *graph = rewriter->graph;
    const Node *old = lifter->scan;
    Node *scan = rewrite_copy(rewriter, old);
    FOR_EACH (node, old->body->nodes) {
        if (!splitting->wanted[node->id] || !splitting->yielded[node->id])
            continue;
        VEC_PUSH(graph->job, scan->body->outputs, rewritten(rewriter, node));
        lifter->lifted[node->id] = build_result(graph, scan, scan->body->outputs.count - 1);
    }
    return scan;
}

static void lift_those(Lifter *lifter, unsigned follows) {
    const Splitting *splitting = lifter->rewriter->data;
    bool *chosen = NEW_ARRAY(lifter->rewriter->graph->job, bool, splitting->node_count);
    FOR_EACH (node, lifter->scan->body->nodes)
        chosen[node->id] = splitting->wanted[node->id] && splitting->follows[node->id] == follows;
    lift_wanted(lifter, chosen);
}

// Dimensions. Outside the scan a value has the steps in front.

static int position_of(const Factor *factor, int state_dim) {
    int d = factor->node->shape.rank - 1;
    while (d >= 0 && factor->dims.of[d] != state_dim)
        d--;
    return d;
}

// The factor's dimensions in the state's order, with the steps first and those of size 1 last.
static void state_order(const Factor *factor, int state_rank, int *order) {
    int count = 0;
    order[count++] = 0;
    for (int d = 0; d < state_rank; d++)
        if (position_of(factor, d) >= 0)
            order[count++] = 1 + position_of(factor, d);
    for (int d = 0; d < factor->node->shape.rank; d++)
        if (factor->dims.of[d] == NO_DIM)
            order[count++] = 1 + d;
}

static Node *in_state_order(const Lifter *lifter, const Factor *factor, Shape state) {
    Graph *graph = lifter->rewriter->graph;
    for (int d = 0; d < state.rank; d++)
        if (position_of(factor, d) < 0)
            state.dims[d] = size_constant(graph->sizes, 1);
    Shape shape = shape_insert(state, 0, lifter->scan->attr.size);
    if (factor->node->op == OP_CONST)
        return graph_append_like(graph, factor->node, NULL, shape);
    int order[MAX_RANK];
    state_order(factor, state.rank, order);
    return build_reshape(graph, build_permute(graph, lifted(lifter, factor->node), order), shape);
}

static Node *in_own_order(Graph *graph, Node *x, const Factor *factor) {
    int order[MAX_RANK], inverse[MAX_RANK];
    state_order(factor, x->shape.rank - 1, order);
    Shape own = shape_insert(factor->node->shape, 0, x->shape.dims[0]), ordered = own;
    for (int d = 0; d < own.rank; d++) {
        ordered.dims[d] = own.dims[order[d]];
        inverse[order[d]] = d;
    }
    return build_permute(graph, build_reshape(graph, x, ordered), inverse);
}

// Between the scan's order of K and V and that of passes/attention/chunks.h.
static Node *turned(Graph *graph, const Match *match, Node *x) {
    return match->is_transposed ? build_swap(graph, x, x->shape.rank - 2, x->shape.rank - 1) : x;
}

static Node *in_step_order(Graph *graph, const Node *scan, Node *sequence) {
    const Size *steps = scan->attr.size;
    return scan->attr.reverse ? build_slice(graph, sequence, 0, size_plus(steps, -1), steps, -1)
                              : sequence;
}

// The matrix.

static Node *lift_input(const Lifter *lifter, const Match *match, AttentionInput input) {
    Graph *graph = lifter->rewriter->graph;
    const Node *state = lifter->scan->in[match->state];
    Shape shape = shape_insert(state->shape, 0, lifter->scan->attr.size);
    const Size *one = size_constant(graph->sizes, 1);
    int k = shape.rank - 2 + match->is_transposed, v = shape.rank - 1 - match->is_transposed;
    shape.dims[input == VALUE ? k : v] = one;
    if (input == GATE && !has_row_gates(match, state))
        shape.dims[k] = one;
    Scalar sign = {.real = input == KEY && match->subtracts ? -1 : 1};
    Node *product = build_const(graph, state->dtype, shape, sign);
    for (int i = 0; i < match->factors[input].count; i++) {
        const Factor *factor = &match->factors[input].items[i];
        Node *value = build_broadcast(graph, in_state_order(lifter, factor, state->shape), shape);
        product = build_binary(graph, factor->divides ? OP_DIV : OP_MUL, product, value);
    }
    return in_step_order(graph, lifter->scan, turned(graph, match, product));
}

// Gives its last value.
static Node *run_matrix(const Lifter *lifter, const Match *match) {
    Graph *graph = lifter->rewriter->graph;
    const Node *old = lifter->scan;
    Node *first = rewritten(lifter->rewriter, old->in[match->state]);
    Attention attention = {.state = turned(graph, match, first), .gradual = old->attr.gradual};
    for (int input = 0; input < INPUT_COUNT; input++)
        attention.inputs[input] = lift_input(lifter, match, input);
    graph_note(graph, "composed", old,
               "this scan is linear attention, so chunks of %d steps become products", CHUNK_STEPS);
    Attended attended = attend(graph, attention);
    Node *outputs = turned(graph, match, in_step_order(graph, old, attended.outputs));
    lifter->lifted[match->output.node->id] = in_own_order(graph, outputs, &match->output);
    return turned(graph, match, attended.state);
}

static Node *visit(Rewriter *rewriter, const Node *old) {
    const Splitting *splitting = rewriter->data;
    const Match *match = splitting->matches[old->id];
    if (!match)
        return rewrite_copy(rewriter, old);
    plan_split(splitting, old, match);
    Lifter lifter = lifter_create(rewriter, old, splitting->node_count);
    Node *first = run_first_scan(&lifter);
    lift_those(&lifter, 0);
    Node *matrix = run_matrix(&lifter, match);
    lift_those(&lifter, FOLLOWS_OUTPUT);
    Node **results = rewrite_results(rewriter, old);
    FOR_EACH (output, old->body->outputs)
        results[output_index] = output_index == match->state ? matrix
                                : output_index < old->attr.states
                                    ? build_result(rewriter->graph, first, output_index)
                                    : lifted(&lifter, output);
    return NULL;
}

void attention_to_products(Graph *graph) {
    Job *job = graph->job;
    int count = graph->node_count;
    Splitting splitting = {.matches = NEW_ARRAY(job, const Match *, count),
                           .uses = graph_count_uses(graph),
                           .follows = NEW_ARRAY(job, unsigned, count),
                           .is_early = NEW_ARRAY(job, bool, count),
                           .wanted = NEW_ARRAY(job, bool, count),
                           .yielded = NEW_ARRAY(job, bool, count),
                           .node_count = count};
    bool has_any = false;
    FOR_EACH (node, graph->body->nodes) {
        splitting.matches[node->id] = choose(graph, node, splitting.follows);
        has_any |= splitting.matches[node->id] != NULL;
    }
    if (!has_any)
        return;
    rewrite_graph(graph, visit, &splitting);
    pass_tidy(graph, NULL);
    pass_invariants(graph, NULL);
    pass_tidy(graph, NULL);
}
