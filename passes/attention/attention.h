// Linear attention: a scan whose step decays a matrix state, adds an outer product to it, and
// multiplies the outcome by a vector.
//
//   S = gate * S + outer(key, value)
//   output = query @ S
//
// A chunk of such steps comes to a few matrix products, which touch the state only once. That pays
// in a gradient, which otherwise computes and stores the state of every step again.
#pragma once

#include "ir/graph/graph.h"

// For differentiating. It needs a tidy graph, with invariants outside their scans.
void attention_to_products(Graph *graph);
