#include "aot/state.h"

#include "ir/graph/rewrite.h"

// A state in f16 or bf16 is carried in f32.
static const Node *behind_conversions(const Node *node) {
    while (node->op == OP_CAST || node->op == OP_RESHAPE)
        node = node->in[0];
    return node;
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
    return parameter->bound ? NULL : parameter;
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

const Input *input_of_integer(const Graph *graph, const Parameter *parameter) {
    for (int i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i].kind == INPUT_VALUE &&
            graph->inputs.items[i].argument == parameter->argument)
            return &graph->inputs.items[i];
    return NULL;
}

typedef struct {
    const Atom *symbol;
    bool is_found;
} Search;

static void find_in_sizes(Node *node, void *data) {
    Search *search = data;
    for (int d = 0; d < node->shape.rank; d++)
        search->is_found |= size_mentions(node->shape.dims[d], search->symbol);
    search->is_found |=
        node->op != OP_SIZE && node->attr.size && size_mentions(node->attr.size, search->symbol);
}

// A call's sizes are checked before its state is read.
static void require_only_a_value(const Graph *graph, const Parameter *parameter) {
    const Input *input = input_of_integer(graph, parameter);
    if (!input)
        return;
    Search search = {input->symbol, size_resolve(input->symbol->size) != input->symbol->size};
    region_walk(graph->body, find_in_sizes, &search);
    for (int i = 0; i < graph->guards.count; i++)
        search.is_found |= size_mentions(graph->guards.items[i].size, input->symbol);
    if (search.is_found)
        job_fail(graph->job, FAILURE_ARGUMENT,
                 "--keep-state cannot keep '%s', since a size or a slice depends on it",
                 parameter->name);
}

static void require_one_result(Graph *graph, const Parameter *parameter, const Node *output) {
    FOR_EACH (other, graph->body->outputs)
        if (other != output && continued_by(graph, other) == parameter)
            job_fail(graph->job, FAILURE_ARGUMENT,
                     "--keep-state cannot tell which result to keep for '%s', since it starts "
                     "several states; give each an argument of its own",
                     parameter->name);
}

void keep_states(Graph *graph) {
    FOR_EACH (output, graph->body->outputs) {
        Parameter *parameter = continued_by(graph, output);
        if (!parameter || parameter->kept.steps_before)
            continue;
        require_one_result(graph, parameter, output);
        require_only_a_value(graph, parameter);
        require_fixed(graph, parameter, &output->shape);
        const char *name = job_format(graph->job, "%s_steps", parameter->name);
        parameter->kept = (KeptState){
            output_index, graph_add_input(graph, name, 0, INPUT_STEPS, parameter->argument, 0)};
    }
}
