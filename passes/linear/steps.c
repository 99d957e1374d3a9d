// A step for all chunks at once: each of its values gets a first dimension that runs over them.
#include "passes/linear/chunks.h"

Lifter lift_step(const Chunks *chunks, Node *const *states, bool whole) {
    Graph *graph = chunks->graph;
    const Node *scan = chunks->linear->scan;
    // A lifter takes the size of the new dimension from its scan.
    Node *across = job_copy(graph->job, scan, 1, sizeof *scan);
    across->attr.size = chunks->count;
    Lifter lifter = {chunks->rewriter, across, chunks->lifted};
    FOR_EACH (node, scan->body->nodes) {
        lifter.lifted[node->id] = NULL;
        chunks->wanted[node->id] =
            node->op != OP_PARAM && (whole || chunks->linear->facts[node->id].feeds_state);
    }
    FOR_EACH (param, scan->body->params) {
        Node *value = param_index < scan->attr.states
                          ? states[param_index]
                          : graph_add_region_param(graph, param->dtype,
                                                   shape_insert(param->shape, 0, chunks->count));
        if (value)
            value->name = param->name;
        lifter.lifted[param->id] = value;
    }
    lift_wanted(&lifter, chunks->wanted);
    return lifter;
}

Node *scan_all_chunks(const Chunks *chunks, Nodes first_states) {
    Graph *graph = chunks->graph;
    Region *body = graph->current;
    graph_close_region(graph);
    Attributes attr = {.size = chunks->length,
                       .states = first_states.count,
                       .reverse = chunks->linear->scan->attr.reverse,
                       .gradual = chunks->gradual};
    Nodes operands = first_states;
    FOR_EACH (sequence, chunks->sequences)
        VEC_PUSH(graph->job, operands, build_swap(graph, sequence, 0, 1));
    return build_scan(graph, attr, operands, body);
}
