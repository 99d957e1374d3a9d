#include "ir/graph/text.h"

#include <inttypes.h>

typedef struct {
    Text *text;
    const Graph *graph;
    int *numbers; // by node id
    int count;
} Printer;

const char *const input_kind_names[] = {"dim", "stride", "value", "given", "steps"};
const char *const guard_kind_names[] = {"zero", "nonzero", "nonnegative"};

static void print_sizes(Text *text, const Size *const *sizes, int count) {
    text_print(text, "[");
    for (int i = 0; i < count; i++) {
        text_print(text, "%s", i ? ", " : "");
        size_print(text, size_resolve(sizes[i]));
    }
    text_print(text, "]");
}

void type_print(Text *text, DType dtype, const Shape *shape) {
    text_print(text, "%s", dtype_name(dtype));
    print_sizes(text, shape->dims, shape->rank);
}

static void print_dims(Text *text, const char *key, const Node *node) {
    bool first = true;
    text_print(text, " %s=[", key);
    for (int d = 0; d < node->shape.rank; d++) {
        if (node->op != OP_PERMUTE && !(node->attr.axes >> d & 1))
            continue;
        text_print(text, "%s%d", first ? "" : ", ",
                   node->op == OP_PERMUTE ? node->attr.order[d] : d);
        first = false;
    }
    text_print(text, "]");
}

static void print_size_attribute(Text *text, const char *key, const Size *size) {
    if (!size)
        return;
    text_print(text, " %s=(", key);
    size_print(text, size_resolve(size));
    text_print(text, ")");
}

static void print_attributes(Text *text, const Node *node) {
    const Attributes *attr = &node->attr;
    unsigned has = op_info(node->op)->attributes;
    if (has & ATTR_INDEX && node->op != OP_PARAM)
        text_print(text, " index=%d", attr->index);
    if (has & ATTR_VALUE) {
        text_print(text, " value=");
        scalar_print(text, node->dtype, attr->value);
    }
    if (has & ATTR_DIM)
        text_print(text, " dim=%d", attr->dim);
    if (has & (ATTR_AXES | ATTR_ORDER))
        print_dims(text, has & ATTR_AXES ? "axes" : "order", node);
    print_size_attribute(text, "size", attr->size);
    if (has & ATTR_STEP)
        text_print(text, " step=%" PRId64, attr->step);
    if (has & ATTR_STATES)
        text_print(text, " states=%d", attr->states);
    text_print(text, "%s%s%s%s", attr->rounded ? " rounded" : "", attr->reverse ? " reverse" : "",
               attr->lengths ? " lengths" : "", attr->gradual ? " gradual" : "");
    text_print(text, "%s", attr->overwrites ? " overwrites" : "");
    print_size_attribute(text, "block", attr->block);
    if (attr->counter)
        text_print(text, " counter=%s", attr->counter->name);
    if (has & ATTR_TEXT) {
        text_print(text, " text=");
        text_quote(text, attr->text);
    }
    for (int i = 0; i < attr->settings.count; i++)
        text_print(text, "%s%" PRId64, i ? "," : " settings=", attr->settings.items[i]);
}

static void print_parameter(Text *text, const Parameter *parameter, int rank) {
    text_print(text, " name=");
    text_quote(text, parameter->name);
    text_print(text, " argument=%d%s", parameter->argument, parameter->bound ? " bound" : "");
    if (parameter->strides) {
        text_print(text, " strides=");
        print_sizes(text, parameter->strides, rank);
    }
}

static void print_region(Printer *printer, const Region *region);

static void print_node(Printer *printer, const Node *node) {
    Text *text = printer->text;
    if (node->op != OP_CHECK) {
        printer->numbers[node->id] = printer->count++;
        text_print(text, "%%%d", printer->numbers[node->id]);
        if (!node->body) {
            text_print(text, ": ");
            type_print(text, node->dtype, &node->shape);
        }
        text_print(text, " = ");
    }
    text_print(text, "%s", op_info(node->op)->name);
    for (int i = 0; i < node->in_count; i++)
        text_print(text, "%s%%%d", i ? ", " : " ", printer->numbers[node->in[i]->id]);
    print_attributes(text, node);
    if (node->narrow)
        text_print(text, " narrow=%s", dtype_name(node->narrow));
    if (node->op == OP_PARAM && node->region->depth == 0)
        print_parameter(text, &printer->graph->parameters.items[node->attr.index],
                        node->shape.rank);
    if (node->body) {
        text_print(text, " {\n");
        print_region(printer, node->body);
    } else {
        text_print(text, "\n");
    }
}

static void print_region(Printer *printer, const Region *region) {
    Text *text = printer->text;
    FOR_EACH (node, region->nodes) {
        text_indent(text, region->depth + 1);
        print_node(printer, node);
    }
    text_indent(text, region->depth + 1);
    text_print(text, "%s", region->depth ? "yield" : "return");
    FOR_EACH (output, region->outputs) {
        text_print(text, "%s%%%d", output_index ? ", " : " ", printer->numbers[output->id]);
        if (region->depth == 0) {
            text_print(text, " as ");
            text_quote(text, printer->graph->result_names.items[output_index]);
        }
    }
    text_print(text, "\n");
    text_indent(text, region->depth);
    text_print(text, "}\n");
}

static void print_inputs(Text *text, const Graph *graph) {
    for (int i = 0; i < graph->inputs.count; i++) {
        const Input *input = &graph->inputs.items[i];
        text_print(text, "  input %s %s argument=%d", input->symbol->name,
                   input_kind_names[input->kind], input->argument);
        if (input->kind != INPUT_VALUE)
            text_print(text, " dim=%d", input->dim);
        if (input->symbol->least != INT64_MIN)
            text_print(text, " least=%" PRId64, input->symbol->least);
        text_print(text, "\n");
    }
    for (int i = 0; i < graph->guards.count; i++) {
        text_print(text, "  guard %s (", guard_kind_names[graph->guards.items[i].kind]);
        size_print(text, graph->guards.items[i].size);
        text_print(text, ")\n");
    }
}

void graph_print(Text *text, const Graph *graph) {
    Printer printer = {text, graph, NEW_ARRAY(text->job, int, graph->node_count), 0};
    text_print(text, "graph ");
    text_quote(text, graph->name);
    text_print(text, " {\n");
    print_inputs(text, graph);
    print_region(&printer, graph->body);
}
