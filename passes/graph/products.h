// Which products are worth a register tile, and which way round.
#pragma once

#include "ir/graph/graph.h"
#include "ir/target.h"

// A tiled product runs its vectors along the result's last dimension that is not 1. One operand,
// the panel, varies along it and is packed; the other is read a scalar at a time. These give -1
// where there is no such dimension or operand, or no tile sums the type.
int dot_lane_dim(const Node *dot);
int dot_panel(const Node *dot);

// The operand that is the same in every step of the scan around the product, or -1.
int dot_weights(const Node *dot);

// How many rows of the result share one panel.
const Size *dot_rows(const Node *dot, SizePool *pool);

// How many terms each element sums.
const Size *dot_depth(const Node *dot, SizePool *pool);

bool is_callers(const Node *node); // a parameter of the graph itself

// The graph's parameter that the node is, or is a view or a cast of; else NULL.
const Node *viewed_parameter(const Node *node);

// Whether the elements along `dim` are neighbours in memory, if what the node views is stored.
bool is_contiguous(const Graph *graph, const Node *node, int dim);

// Whether the node is a bound parameter, or a view or a cast of one.
bool is_bound(const Graph *graph, const Node *node);

int target_lanes(const Target *target, DType dtype);

// Whether so many points fill at most a quarter of a vector.
bool leaves_vectors_empty(const Target *target, double points);
