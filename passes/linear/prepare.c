// Readies a step for being run by several scans.
//
// Fusion would store a computed sequence that several scans read, so the step takes in the
// elementwise work on its sequences that nothing else needs. Its products become plain sums, since
// they are small or have no weights to share.
#include "passes/linear/chunks.h"

typedef struct {
    const bool *chosen;
    bool takes_work_in;
    const int *uses;
    // These two are by id, and speak of the scan at hand.
    int *uses_within; // by the scan as a sequence, and by the work that it takes in
    Node **steps;     // one step of the node, in the new body
    bool is_in_chosen;
} Preparing;

// What a scan's sequences are made of.
typedef struct {
    Nodes taken;   // each before its operands
    Nodes reached; // those, and all their operands, with repeats
} Sources;

static bool is_taken_in(const Preparing *preparing, const Node *scan, const Node *node) {
    return preparing->takes_work_in && op_info(node->op)->class == CLASS_MAP &&
           node->region == scan->region &&
           preparing->uses_within[node->id] == preparing->uses[node->id];
}

static Sources find_sources(Job *job, const Preparing *preparing, const Node *scan) {
    Sources sources = {0};
    for (int i = scan->attr.states; i < scan->in_count; i++)
        VEC_PUSH(job, sources.reached, scan->in[i]);
    FOR_EACH (node, sources.reached) {
        preparing->uses_within[node->id]++;
        if (!is_taken_in(preparing, scan, node))
            continue;
        VEC_PUSH(job, sources.taken, node);
        for (int i = 0; i < node->in_count; i++)
            VEC_PUSH(job, sources.reached, node->in[i]);
    }
    return sources;
}

// A scan that needs only one of a product's uses must still round it, as the others do.
static Node *with_one_rounding(const Preparing *preparing, const Node *old, Node *node) {
    node->attr.rounded |=
        old->op == OP_MUL && dtype_is_float(old->dtype) && preparing->uses[old->id] > 1;
    return node;
}

// Adds the parameters for the sequences, and the work that is taken in, to the open body.
static void add_sequences(Rewriter *rewriter, const Node *scan, Nodes *operands) {
    const Preparing *preparing = rewriter->data;
    Graph *graph = rewriter->graph;
    Node **steps = preparing->steps;
    Sources sources = find_sources(graph->job, preparing, scan);
    FOR_EACH (node, sources.reached) {
        if (steps[node->id] || is_taken_in(preparing, scan, node))
            continue;
        VEC_PUSH(graph->job, *operands, rewritten(rewriter, node));
        steps[node->id] = graph_add_region_param(graph, node->dtype, shape_remove(node->shape, 0));
    }
    FOR_EACH_REVERSED (node, sources.taken) {
        Node *in[3];
        for (int i = 0; i < node->in_count; i++)
            in[i] = steps[node->in[i]->id];
        steps[node->id] = with_one_rounding(
            preparing, node, graph_append_like(graph, node, in, shape_remove(node->shape, 0)));
    }
    for (int i = scan->attr.states; i < scan->in_count; i++) {
        const Node *param = scan->body->params.items[i];
        rewriter->map[param->id] = steps[scan->in[i]->id];
        rewriter->map[param->id]->name = param->name;
    }
    FOR_EACH (node, sources.reached) {
        preparing->uses_within[node->id] = 0;
        steps[node->id] = NULL;
    }
}

static Node *prepare_scan(Rewriter *rewriter, const Node *old) {
    Preparing *preparing = rewriter->data;
    Graph *graph = rewriter->graph;
    Nodes operands = rewritten_all(rewriter, old->in, old->attr.states);
    Region *body = graph_open_region(graph);
    for (int i = 0; i < old->attr.states; i++)
        rewrite_param(rewriter, old->body->params.items[i]);
    add_sequences(rewriter, old, &operands);
    preparing->is_in_chosen = true;
    rewrite_rest_of_body(rewriter, old->body);
    preparing->is_in_chosen = false;
    return build_scan(graph, old->attr, operands, body);
}

static Node *visit(Rewriter *rewriter, const Node *old) {
    const Preparing *preparing = rewriter->data;
    if (preparing->chosen[old->id])
        return prepare_scan(rewriter, old);
    if (!preparing->is_in_chosen)
        return rewrite_copy(rewriter, old);
    return old->op == OP_DOT ? expand_dot(rewriter, old)
                             : with_one_rounding(preparing, old, rewrite_copy(rewriter, old));
}

void prepare_steps(Graph *graph, const bool *chosen, bool takes_work_in) {
    Preparing preparing = {.chosen = chosen,
                           .takes_work_in = takes_work_in,
                           .uses = graph_count_uses(graph),
                           .uses_within = NEW_ARRAY(graph->job, int, graph->node_count),
                           .steps = NEW_ARRAY(graph->job, Node *, graph->node_count)};
    rewrite_graph(graph, visit, &preparing);
    pass_dce(graph, NULL);
}
