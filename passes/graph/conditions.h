// Graph IR has no branch: a select computes both of its values. But where its condition is a single
// number, a scan that only the other value needs can be skipped.
#pragma once

#include "ir/graph/graph.h"

// A node is needed only where `flag`, which has one element, has this value.
typedef struct {
    const Node *flag; // NULL if it is always needed
    bool value;
} Condition;

// By node id, and for scans alone. A flag is computed before its scan, and outside it.
const Condition *find_conditions(const Graph *graph);
