#include "passes/graph/step_dependence.h"

#include "passes/graph/products.h"
#include "passes/policy.h"

enum { LONG_HISTORY = 16 }; // in steps
enum { SLOW_OP = 14 };      // the cost of an exponential
enum { LONG_COLUMN = 256, FEW_STEPS = 64 };

typedef struct {
    const Graph *graph;
    const Target *target;
    const int *uses;
    StepFacts *facts;
} Survey;

static bool is_liftable(const Node *node) {
    OpClass class = op_info(node->op)->class;
    return class != CLASS_LEAF && class != CLASS_CONTROL && class != CLASS_EFFECT &&
           node->shape.rank < MAX_RANK - 1;
}

static bool is_weighted_product(const Node *node) {
    return node->op == OP_DOT && dot_weights(node) >= 0;
}

static bool gains_from_more_rows(const Survey *survey, const Node *dot) {
    const Size *rows = dot_rows(dot, survey->graph->sizes);
    const Target *target = survey->target;
    return !size_is_constant(rows) ||
           rows->constant < target->policy->rows_that_fill_a_tile * target->threads;
}

// A step of so few lanes leaves its vectors mostly empty, where many steps together would fill
// them.
static bool gains_from_more_lanes(const Survey *survey, const Node *node) {
    return op_info(node->op)->class == CLASS_MAP && op_info(node->op)->cost >= SLOW_OP &&
           survey->target->policy->blocks_steps &&
           leaves_vectors_empty(survey->target, shape_estimate(&node->shape));
}

static void find_early(const Survey *survey, const Node *scan) {
    FOR_EACH (node, scan->body->nodes) {
        StepFacts *facts = &survey->facts[node->id];
        facts->early =
            node->op == OP_PARAM ? node->attr.index >= scan->attr.states : is_liftable(node);
        for (int i = 0; i < node->in_count; i++)
            facts->early &=
                node->in[i]->region != scan->body || survey->facts[node->in[i]->id].early;
        facts->is_index = facts->early && !dtype_is_float(node->dtype);
        for (int i = 0; i < node->in_count; i++)
            facts->is_index &=
                node->in[i]->region != scan->body || survey->facts[node->in[i]->id].is_index;
        // A select goes with the product that it decides on, which can then still be skipped.
        bool guards = node->op == OP_SELECT && node->in[1]->region == scan->body &&
                      survey->facts[node->in[1]->id].hoists;
        facts->hoists =
            facts->early && (guards || gains_from_more_lanes(survey, node) ||
                             (is_weighted_product(node) && gains_from_more_rows(survey, node)));
    }
}

static void find_totals(const Survey *survey, const Node *scan) {
    for (int i = 0; i < scan->attr.states; i++) {
        const Node *state = scan->body->params.items[i], *next = scan->body->outputs.items[i];
        if (next->op != OP_ADD || next->region != scan->body || survey->uses[state->id] != 1 ||
            survey->uses[next->id] != 1)
            continue;
        Node *summand = next->in[0] == state   ? next->in[1]
                        : next->in[1] == state ? next->in[0]
                                               : NULL;
        if (summand && summand->region == scan->body)
            survey->facts[state->id].summand = summand;
    }
}

typedef struct {
    const Region *body;
    StepFacts *facts;
} Step;

static void need_in_step(Node *node, void *data) {
    const Step *step = data;
    step->facts[node->id].late &= node->region != step->body;
}

static void find_late(const Survey *survey, const Node *scan) {
    StepFacts *facts = survey->facts;
    FOR_EACH (node, scan->body->nodes)
        facts[node->id].late = is_liftable(node);
    for (int i = 0; i < scan->attr.states; i++)
        if (!facts[scan->body->params.items[i]->id].summand)
            need_in_step(scan->body->outputs.items[i], &(Step){scan->body, facts});
    FOR_EACH_REVERSED (node, scan->body->nodes)
        if (!facts[node->id].late)
            node_visit_needs(node, need_in_step, &(Step){scan->body, facts});
}

// Marks the products that a total adds up as they are.
static void sink_summed(StepFacts *facts, const Region *body, const Node *node) {
    while (node->region == body && facts[node->id].late &&
           (node->op == OP_ADD || op_info(node->op)->class == CLASS_VIEW)) {
        if (node->op == OP_ADD)
            sink_summed(facts, body, node->in[1]);
        node = node->in[0];
    }
    facts[node->id].sinks |= node->region == body && facts[node->id].late && node->op == OP_DOT;
}

static bool feeds_sunk_product(const StepFacts *facts, const Region *body, const Node *value) {
    FOR_EACH (node, body->nodes)
        for (int i = 0; i < node->in_count && node->op == OP_DOT && facts[node->id].sinks; i++)
            if (behind_views(node->in[i]) == behind_views(value))
                return true;
    return false;
}

// A bias's gradient sums values that are stored anyway for the weight's gradient, so it leaves the
// scan too.
static void sink_totals_of_kept(StepFacts *facts, const Region *body) {
    FOR_EACH (param, body->params) {
        const Node *summand = facts[param->id].summand;
        facts[param->id].sinks = summand && feeds_sunk_product(facts, body, summand);
    }
}

static bool is_yielded_whole(const Node *scan, const Node *node) {
    for (int i = scan->attr.states; i < scan->body->outputs.count; i++)
        if (behind_views(scan->body->outputs.items[i]) == node)
            return true;
    return false;
}

// Where many threads share a column, they must all meet for its sum. A block of steps has room to
// keep the terms, and then they meet only once.
static bool makes_threads_meet(const Survey *survey, const Node *scan, const Node *node) {
    if (node->op != OP_SUM || survey->target->policy->sums_in_memory ||
        !scan->attr.size->has_variables ||
        !size_at_most(scan->attr.size, size_constant(survey->graph->sizes, FEW_STEPS)))
        return false;
    const Shape *shape = &node->in[0]->shape;
    return shape_estimate(shape) >= LONG_COLUMN * shape_estimate(&node->shape) &&
           !(node->attr.axes >> shape_last_dim(shape) & 1);
}

static void find_sinks(const Survey *survey, const Node *scan) {
    StepFacts *facts = survey->facts;
    FOR_EACH (param, scan->body->params)
        if (facts[param->id].summand)
            sink_summed(facts, scan->body, facts[param->id].summand);
    sink_totals_of_kept(facts, scan->body);
    FOR_EACH (node, scan->body->nodes) {
        StepFacts *own = &facts[node->id];
        own->sinks |= own->late && is_weighted_product(node) && gains_from_more_rows(survey, node);
        own->sinks |=
            own->late && makes_threads_meet(survey, scan, node) && is_yielded_whole(scan, node);
        for (int i = 0; i < node->in_count; i++)
            own->sinks |= node->in[i]->region == scan->body && facts[node->in[i]->id].sinks;
    }
}

static const Node *behind_slices(const Node *node) {
    return node->op == OP_SLICE ? behind_slices(node->in[0]) : node;
}

// Such a state will be a ring. Moving work out of its scan would copy it, for each block or step.
static bool has_long_history(const Survey *survey, const Node *scan) {
    for (int i = 0; i < scan->attr.states && survey->target->policy->has_rings; i++) {
        const Node *state = scan->body->params.items[i],
                   *joined = behind_slices(scan->body->outputs.items[i]);
        for (int k = 0; joined->op == OP_CONCAT && k < joined->in_count; k++)
            if (behind_slices(joined->in[k]) == state &&
                size_estimate(state->shape.dims[joined->attr.dim]) >= LONG_HISTORY)
                return true;
    }
    return false;
}

static void survey_scan(Node *node, void *data) {
    if (node->op != OP_SCAN || node->attr.block || size_is(node->attr.size, 1) ||
        has_long_history(data, node))
        return;
    find_early(data, node);
    find_totals(data, node);
    find_late(data, node);
    find_sinks(data, node);
}

StepFacts *analyze_steps(const Graph *graph, const Target *target) {
    Survey survey = {graph, target, graph_count_uses(graph),
                     NEW_ARRAY(graph->job, StepFacts, graph->node_count)};
    region_walk(graph->body, survey_scan, &survey);
    return survey.facts;
}

bool has_room_for_dims(const Node *scan, int count) {
    FOR_EACH (node, scan->body->nodes)
        if (node->shape.rank + count > MAX_RANK)
            return false;
    return true;
}

Lifter lifter_create(Rewriter *rewriter, const Node *scan, int node_count) {
    Lifter lifter = {rewriter, scan, NEW_ARRAY(rewriter->graph->job, Node *, node_count)};
    FOR_EACH (param, scan->body->params)
        if (param_index >= scan->attr.states)
            lifter.lifted[param->id] = rewritten(rewriter, scan->in[param_index]);
    return lifter;
}

void mark_needed(const Region *body, bool *wanted, const bool *stop) {
    FOR_EACH_REVERSED (node, body->nodes)
        for (int i = 0; i < node->in_count && wanted[node->id] && !(stop && stop[node->id]); i++)
            wanted[node->in[i]->id] = true;
}

Node *lifted(const Lifter *lifter, const Node *old) {
    Graph *graph = lifter->rewriter->graph;
    if (old->region == lifter->scan->body)
        return lifter->lifted[old->id];
    return build_broadcast(graph, rewritten(lifter->rewriter, old),
                           shape_insert(old->shape, 0, lifter->scan->attr.size));
}

static Node *lift(const Lifter *lifter, const Node *old) {
    Graph *graph = lifter->rewriter->graph;
    Node model = *old;
    Nodes in = {0};
    for (int i = 0; i < old->in_count; i++) {
        bool shared = old->op == OP_DOT && old->in[i]->region != old->region;
        VEC_PUSH(graph->job, in,
                 shared ? build_unsqueeze(graph, rewritten(lifter->rewriter, old->in[i]), 0)
                        : lifted(lifter, old->in[i]));
    }
    model.attr.dim += (op_info(old->op)->attributes & ATTR_DIM) != 0;
    model.attr.axes <<= 1;
    for (int d = 0; d <= old->shape.rank && old->op == OP_PERMUTE; d++)
        model.attr.order[d] = d ? old->attr.order[d - 1] + 1 : 0;
    return graph_append_like(graph, &model, in.items,
                             shape_insert(old->shape, 0, lifter->scan->attr.size));
}

void lift_wanted(Lifter *lifter, const bool *wanted) {
    FOR_EACH (node, lifter->scan->body->nodes)
        if (wanted[node->id] && !lifter->lifted[node->id])
            lifter->lifted[node->id] = lift(lifter, node);
}
