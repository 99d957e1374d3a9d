#include "passes/graph/products.h"

int dot_lane_dim(const Node *dot) {
    return shape_last_dim(&dot->shape);
}

int dot_panel(const Node *dot) {
    int dim = dot_lane_dim(dot);
    if (dim < 0 || !(dtype_is_float(dot->dtype) || dot->dtype == DTYPE_I32))
        return -1;
    return size_is(dot->in[0]->shape.dims[dim], 1)   ? 1
           : size_is(dot->in[1]->shape.dims[dim], 1) ? 0
                                                     : -1;
}

int dot_weights(const Node *dot) {
    return dot->in[1]->region != dot->region ? 1 : dot->in[0]->region != dot->region ? 0 : -1;
}

const Size *dot_rows(const Node *dot, SizePool *pool) {
    const Size *rows = size_constant(pool, 1);
    int panel = dot_panel(dot);
    for (int d = 0; d < dot->shape.rank && panel >= 0; d++)
        if (size_is(dot->in[panel]->shape.dims[d], 1))
            rows = size_mul(rows, dot->shape.dims[d]);
    return rows;
}

const Size *dot_depth(const Node *dot, SizePool *pool) {
    const Size *depth = size_constant(pool, 1);
    for (int d = 0; d < dot->shape.rank; d++)
        if (dot->attr.axes >> d & 1)
            depth = size_mul(depth, dot->in[0]->shape.dims[d]);
    return depth;
}

int target_lanes(const Target *target, DType dtype) {
    int lanes = target->vector_bytes / dtype_bytes(dtype);
    return lanes > 1 ? lanes : 1;
}

bool leaves_vectors_empty(const Target *target, double points) {
    return 4 * points <= target_lanes(target, DTYPE_F32);
}

bool is_callers(const Node *node) {
    return node->op == OP_PARAM && node->region->depth == 0;
}

const Node *viewed_parameter(const Node *node) {
    while (node->op == OP_CAST || op_info(node->op)->class == CLASS_VIEW)
        node = node->in[0];
    return is_callers(node) ? node : NULL;
}

bool is_bound(const Graph *graph, const Node *node) {
    const Node *param = viewed_parameter(node);
    return param && graph->parameters.items[param->attr.index].bound;
}

// The operand's dimension that ends where this one does, or -1.
static int dim_before_reshape(const Node *reshape, int dim) {
    const Shape *from = &reshape->in[0]->shape, *to = &reshape->shape;
    int source = shape_last_dim(from);
    for (int d = to->rank - 1; d > dim && source >= 0; d--) {
        if (size_is(to->dims[d], 1))
            continue;
        if (to->dims[d] != from->dims[source])
            return -1;
        do
            source--;
        while (source >= 0 && size_is(from->dims[source], 1));
    }
    return dim >= 0 && !size_is(to->dims[dim], 1) ? source : -1;
}

bool is_contiguous(const Graph *graph, const Node *node, int dim) {
    if (node->op == OP_PERMUTE)
        return is_contiguous(graph, node->in[0], node->attr.order[dim]);
    if (node->op == OP_SLICE)
        return (node->attr.dim != dim || node->attr.step == 1) &&
               is_contiguous(graph, node->in[0], dim);
    if (node->op == OP_RESHAPE) {
        int before = dim_before_reshape(node, dim);
        return before >= 0 && is_contiguous(graph, node->in[0], before);
    }
    if (op_info(node->op)->class == CLASS_VIEW || dim < 0)
        return false;
    const Size *const *strides =
        is_callers(node) ? graph->parameters.items[node->attr.index].strides : NULL;
    return strides ? size_is(size_resolve(strides[dim]), 1) : dim == shape_last_dim(&node->shape);
}
