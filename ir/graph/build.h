// A function for each op of graph IR; ir/ops.def says what they compute.
//
// Each appends to the graph's current region. They neither promote nor check: the caller has made
// the operands fit, by proof or by a guard. Only a view that would change nothing is left out.
#pragma once

#include "ir/graph/graph.h"

Node *build_const(Graph *graph, DType dtype, Shape shape, Scalar value);
// A constant of the type and shape of `like`. For an integer type the value must be whole.
Node *build_like(Graph *graph, const Node *like, double value);
Node *build_size(Graph *graph, Shape shape, const Size *size);
Node *build_iota(Graph *graph, Shape shape, int dim);

// Any elementwise op but cast.
Node *build_unary(Graph *graph, Op op, Node *x);
Node *build_binary(Graph *graph, Op op, Node *a, Node *b);
Node *build_ternary(Graph *graph, Op op, Node *a, Node *b, Node *c);
Node *build_cast(Graph *graph, Node *x, DType dtype);

Node *build_reshape(Graph *graph, Node *x, Shape shape);
Node *build_unsqueeze(Graph *graph, Node *x, int dim);
Node *build_squeeze(Graph *graph, Node *x, int dim);
// As NumPy's broadcast_to: leading dimensions are added first if x has too few.
Node *build_broadcast(Graph *graph, Node *x, Shape shape);
Node *build_permute(Graph *graph, Node *x, const int *order);
Node *build_swap(Graph *graph, Node *x, int a, int b); // a permute of just these two dimensions
Node *build_slice(Graph *graph, Node *x, int dim, const Size *start, const Size *count,
                  int64_t step);
Node *build_unfold(Graph *graph, Node *x, int dim, const Size *window, int64_t step);

Node *build_concat(Graph *graph, Node *const *parts, int count, int dim);
// These clamp the index, so a range check is the caller's to build. The indexed dimension must
// not be empty unless the index is.
Node *build_gather(Graph *graph, Node *x, int dim, Node *index);
Node *build_scatter_add(Graph *graph, Node *values, int dim, Node *index, const Size *size);

Node *build_reduce(Graph *graph, Op op, Node *x, unsigned axes);
Node *build_dot(Graph *graph, Node *a, Node *b, unsigned axes);
// A product that may round as `model` may.
Node *build_dot_like(Graph *graph, const Node *model, Node *a, Node *b, unsigned axes);
// The shape that the operands of a product broadcast to.
Shape dot_domain(const Node *a, const Node *b);

// These take a closed body that has its outputs. See ir/graph/graph.h for the order of everything.
// The attributes of a scan are `size`, `states`, `reverse`, `lengths`, `block` and `counter`.
Node *build_scan(Graph *graph, Attributes attributes, Nodes operands, Region *body);
Node *build_custom_grad(Graph *graph, int value_count, Nodes operands, Region *body);
Node *build_result(Graph *graph, Node *owner, int index);
// For a scan in blocks: the sequence of which each block yields a part.
Node *build_joined_result(Graph *graph, Node *scan, int index);

// `operands` starts with the value.
Node *build_composite(Graph *graph, const char *name, Integers settings, Nodes operands);

// Either detail may be NULL, the first only if both are.
void build_check(Graph *graph, Node *condition, Node *detail0, Node *detail1, const char *text);
