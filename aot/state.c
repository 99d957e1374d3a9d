#include "aot/state.h"

// A state in f16 or bf16 is carried in f32.
static const Node *behind_conversions(const Node *node) {
    while (node->op == OP_CAST || node->op == OP_RESHAPE)
        node = node->in[0];
    return node;
}

// Sizes may depend on an integer argument, so the caller must go on giving it.
static bool is_an_input(const Graph *graph, const Parameter *parameter) {
    for (int i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i].kind == INPUT_VALUE &&
            graph->inputs.items[i].argument == parameter->argument)
            return true;
    return false;
}

// The parameter whose next value this result is, or NULL.
static Parameter *continued_by(Graph *graph, const Node *output) {
    const Node *last = behind_conversions(output);
    if (last->op != OP_RESULT || last->in[0]->op != OP_SCAN ||
        last->attr.index >= last->in[0]->attr.states)
        return NULL;
    const Node *first = behind_conversions(last->in[0]->in[last->attr.index]);
    if (first->op != OP_PARAM || first->dtype != output->dtype ||
        !shape_equal(&first->shape, &output->shape))
        return NULL;
    Parameter *parameter = &graph->parameters.items[first->attr.index];
    return parameter->bound || is_an_input(graph, parameter) ? NULL : parameter;
}

static void require_fixed(const Graph *graph, const Parameter *parameter, const Shape *shape) {
    for (int d = 0; d < shape->rank; d++) {
        if (size_is_constant(shape->dims[d]))
            continue;
        Text size = {.job = graph->job};
        size_print(&size, shape->dims[d]);
        job_fail(graph->job, FAILURE_ARGUMENT,
                 "--keep-state needs states of fixed sizes, but '%s' has the size %s; fix it with "
                 "--dim",
                 parameter->name, text_string(&size));
    }
}

static int count_continuations(Graph *graph, const Parameter *parameter, const Node *output) {
    int others = 0;
    FOR_EACH (other, graph->body->outputs)
        others += other != output && continued_by(graph, other) == parameter;
    return others + 1;
}

void keep_states(Graph *graph) {
    FOR_EACH (output, graph->body->outputs) {
        Parameter *parameter = continued_by(graph, output);
        if (!parameter || parameter->kept.steps_before)
            continue;
        if (count_continuations(graph, parameter, output) > 1)
            job_fail(graph->job, FAILURE_ARGUMENT,
                     "--keep-state cannot tell which result to keep for '%s', since it starts "
                     "several states; give each an argument of its own",
                     parameter->name);
        require_fixed(graph, parameter, &output->shape);
        const char *name = job_format(graph->job, "%s_steps", parameter->name);
        parameter->kept = (KeptState){
            output_index, graph_add_input(graph, name, 0, INPUT_STEPS, parameter->argument, 0)};
    }
}
