// Graph IR has no branch: a select computes both of its values. But where its condition is a single
// number, a scan that only the other value needs can be skipped. Its results then hold anything,
// which is safe: lookups are clamped, no op traps, and whatever a check needs is always computed.
#pragma once

#include "ir/graph/build.h"

// A node is needed only where `flag`, which has one element, has this value.
typedef struct {
    const Node *flag; // NULL if it is always needed
    bool value;
} Condition;

// Whether all the bools hold. As a reduction it is stored, and not worked out in every stage again.
Node *build_flag(Graph *graph, Node *bools);
Node *build_either(Graph *graph, Node *flag, Node *then, Node *otherwise);

// By node id, and for scans alone. A flag is computed before its scan, and outside it.
const Condition *find_conditions(const Graph *graph);
