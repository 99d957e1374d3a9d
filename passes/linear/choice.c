#include "passes/linear/choice.h"

#include "passes/graph/products.h"
#include "passes/graph/step_dependence.h"

// Dimensions that a value of the step gains: the chunks, and the steps of one.
enum { ADDED_DIMS = 2 };

const Size *step_width(const Node *scan) {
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

ChunkLimits limits_for(const Target *target, const LinearRecurrence *linear) {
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
    if (scan->region->depth > 0)
        return "it lies within another scan";
    if (is_turned(graph, scan))
        return "the lanes of a step lie apart in memory";
    if (yields_f64(scan))
        return "in f64, a running sum of positive numbers could fall from one chunk to the next";
    const Size *enough = size_constant(graph->sizes, limits.few_steps + 1);
    return graph_is_at_most(graph, enough, scan->attr.size) ? NULL : "it has too few steps";
}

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

Choice choose_scans(Graph *graph, const Target *target, bool takes_notes) {
    Choice choice = {.graph = graph,
                     .target = target,
                     .found = find_linear_recurrences(graph),
                     .chosen = NEW_ARRAY(graph->job, bool, graph->node_count),
                     .takes_notes = takes_notes};
    region_walk(graph->body, choose, &choice);
    return choice;
}
