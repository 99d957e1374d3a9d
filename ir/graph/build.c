#include "ir/graph/build.h"

static Node *append(Graph *graph, Op op, DType dtype, Shape shape, Attributes attr, Node **in,
                    int in_count) {
    Node model = {
        .op = op, .dtype = dtype, .shape = shape, .attr = attr, .in = in, .in_count = in_count};
    return graph_append(graph, &model);
}

// A node of one operand and its type.
static Node *derive(Graph *graph, Op op, Node *x, Shape shape, Attributes attr) {
    return append(graph, op, x->dtype, shape, attr, &x, 1);
}

static const Size *one(Graph *graph) {
    return size_constant(graph->sizes, 1);
}

Node *build_const(Graph *graph, DType dtype, Shape shape, Scalar value) {
    if (dtype == DTYPE_F32)
        value.real = (float)value.real;
    else if (!dtype_is_float(dtype))
        value = scalar_from_integer(dtype, value.integer);
    return append(graph, OP_CONST, dtype, shape, (Attributes){.value = value}, NULL, 0);
}

Node *build_like(Graph *graph, const Node *like, double value) {
    Scalar scalar =
        dtype_is_float(like->dtype) ? (Scalar){.real = value} : (Scalar){.integer = (int64_t)value};
    if (dtype_is_half(like->dtype))
        return build_cast(graph, build_const(graph, DTYPE_F32, like->shape, scalar), like->dtype);
    return build_const(graph, like->dtype, like->shape, scalar);
}

Node *build_size(Graph *graph, Shape shape, const Size *size) {
    return append(graph, OP_SIZE, DTYPE_I64, shape, (Attributes){.size = size}, NULL, 0);
}

Node *build_iota(Graph *graph, Shape shape, int dim) {
    return append(graph, OP_IOTA, DTYPE_I64, shape, (Attributes){.dim = dim}, NULL, 0);
}

static Node *elementwise(Graph *graph, Op op, Node **in, int count) {
    DType dtype = op_result_dtype(op, in[count - 1]->dtype);
    return append(graph, op, dtype, in[0]->shape, (Attributes){0}, in, count);
}

Node *build_unary(Graph *graph, Op op, Node *x) {
    return elementwise(graph, op, &x, 1);
}

Node *build_binary(Graph *graph, Op op, Node *a, Node *b) {
    return elementwise(graph, op, (Node *[]){a, b}, 2);
}

Node *build_ternary(Graph *graph, Op op, Node *a, Node *b, Node *c) {
    return elementwise(graph, op, (Node *[]){a, b, c}, 3);
}

Node *build_cast(Graph *graph, Node *x, DType dtype) {
    return x->dtype == dtype ? x : append(graph, OP_CAST, dtype, x->shape, (Attributes){0}, &x, 1);
}

Node *build_reshape(Graph *graph, Node *x, Shape shape) {
    return shape_equal(&x->shape, &shape) ? x
                                          : derive(graph, OP_RESHAPE, x, shape, (Attributes){0});
}

Node *build_unsqueeze(Graph *graph, Node *x, int dim) {
    return build_reshape(graph, x, shape_insert(x->shape, dim, one(graph)));
}

Node *build_squeeze(Graph *graph, Node *x, int dim) {
    return build_reshape(graph, x, shape_remove(x->shape, dim));
}

Node *build_broadcast(Graph *graph, Node *x, Shape shape) {
    Shape padded = x->shape;
    while (padded.rank < shape.rank)
        padded = shape_insert(padded, 0, one(graph));
    x = build_reshape(graph, x, padded);
    return shape_equal(&padded, &shape) ? x
                                        : derive(graph, OP_BROADCAST, x, shape, (Attributes){0});
}

Node *build_permute(Graph *graph, Node *x, const int *order) {
    Attributes attr = {0};
    Shape shape = x->shape;
    bool moves = false;
    for (int d = 0; d < shape.rank; d++) {
        attr.order[d] = (unsigned char)order[d];
        shape.dims[d] = x->shape.dims[order[d]];
        moves |= order[d] != d;
    }
    return moves ? derive(graph, OP_PERMUTE, x, shape, attr) : x;
}

Node *build_swap(Graph *graph, Node *x, int a, int b) {
    int order[MAX_RANK] = {0};
    for (int d = 0; d < x->shape.rank; d++)
        order[d] = d == a ? b : d == b ? a : d;
    return build_permute(graph, x, order);
}

Node *build_slice(Graph *graph, Node *x, int dim, const Size *start, const Size *count,
                  int64_t step) {
    if (size_is(start, 0) && step == 1 && size_equal(count, x->shape.dims[dim]))
        return x;
    return derive(graph, OP_SLICE, x, shape_with(x->shape, dim, count),
                  (Attributes){.dim = dim, .size = start, .step = step});
}

Node *build_unfold(Graph *graph, Node *x, int dim, const Size *window, int64_t step) {
    const Size *slack = size_sub(x->shape.dims[dim], window);
    const Size *count = size_plus(size_div(slack, size_constant(graph->sizes, step)), 1);
    Shape shape = shape_insert(shape_with(x->shape, dim, count), x->shape.rank, window);
    return derive(graph, OP_UNFOLD, x, shape, (Attributes){.dim = dim, .step = step});
}

Node *build_concat(Graph *graph, Node *const *parts, int count, int dim) {
    if (count == 1)
        return parts[0];
    Shape shape = parts[0]->shape;
    for (int i = 1; i < count; i++)
        shape.dims[dim] = size_add(shape.dims[dim], parts[i]->shape.dims[dim]);
    return append(graph, OP_CONCAT, parts[0]->dtype, shape, (Attributes){.dim = dim},
                  (Node **)parts, count);
}

Node *build_gather(Graph *graph, Node *x, int dim, Node *index) {
    return append(graph, OP_GATHER, x->dtype, index->shape, (Attributes){.dim = dim},
                  (Node *[]){x, index}, 2);
}

Node *build_scatter_add(Graph *graph, Node *values, int dim, Node *index, const Size *size) {
    return append(graph, OP_SCATTER_ADD, values->dtype, shape_with(values->shape, dim, size),
                  (Attributes){.dim = dim}, (Node *[]){values, index}, 2);
}

static Shape without_axes(Graph *graph, Shape shape, unsigned axes) {
    for (int d = 0; d < shape.rank; d++)
        if (axes >> d & 1)
            shape.dims[d] = one(graph);
    return shape;
}

Node *build_reduce(Graph *graph, Op op, Node *x, unsigned axes) {
    return axes ? derive(graph, op, x, without_axes(graph, x->shape, axes),
                         (Attributes){.axes = axes})
                : x;
}

Node *build_dot(Graph *graph, Node *a, Node *b, unsigned axes) {
    return append(graph, OP_DOT, a->dtype, without_axes(graph, dot_domain(a, b), axes),
                  (Attributes){.axes = axes}, (Node *[]){a, b}, 2);
}

Node *build_dot_like(Graph *graph, const Node *model, Node *a, Node *b, unsigned axes) {
    Node *dot = build_dot(graph, a, b, axes);
    dot->narrow = model->narrow;
    dot->attr.rounded = model->attr.rounded;
    return dot;
}

Shape dot_domain(const Node *a, const Node *b) {
    Shape shape = a->shape;
    for (int d = 0; d < shape.rank; d++)
        if (size_is(size_resolve(shape.dims[d]), 1))
            shape.dims[d] = b->shape.dims[d];
    return shape;
}

static Node *with_body(Graph *graph, Op op, Attributes attr, Nodes operands, Region *body) {
    Node *node = append(graph, op, DTYPE_BOOL, (Shape){0}, attr, operands.items, operands.count);
    node->body = body;
    return node;
}

Node *build_scan(Graph *graph, Attributes attributes, Nodes operands, Region *body) {
    return with_body(graph, OP_SCAN, attributes, operands, body);
}

Node *build_custom_grad(Graph *graph, int value_count, Nodes operands, Region *body) {
    return with_body(graph, OP_CUSTOM_GRAD, (Attributes){.states = value_count}, operands, body);
}

Node *build_result(Graph *graph, Node *owner, int index) {
    bool yielded = index >= owner->attr.states;
    const Node *value = yielded ? owner->body->outputs.items[index] : owner->in[index];
    Shape shape = yielded ? shape_insert(value->shape, 0, scan_iterations(owner)) : value->shape;
    return append(graph, OP_RESULT, value->dtype, shape, (Attributes){.index = index}, &owner, 1);
}

Node *build_joined_result(Graph *graph, Node *scan, int index) {
    const Node *block = scan->body->outputs.items[index];
    return append(graph, OP_RESULT, block->dtype, shape_with(block->shape, 0, scan->attr.size),
                  (Attributes){.index = index}, &scan, 1);
}

Node *build_composite(Graph *graph, const char *name, Integers settings, Nodes operands) {
    const Node *value = operands.items[0];
    return append(graph, OP_COMPOSITE, value->dtype, value->shape,
                  (Attributes){.text = name, .settings = settings}, operands.items, operands.count);
}

void build_check(Graph *graph, Node *condition, Node *detail0, Node *detail1, const char *text) {
    append(graph, OP_CHECK, DTYPE_BOOL, condition->shape, (Attributes){.text = text},
           (Node *[]){condition, detail0, detail1}, 1 + (detail0 != NULL) + (detail1 != NULL));
}
