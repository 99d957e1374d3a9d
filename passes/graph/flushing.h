// Where subnormal numbers are flushed to zero.
//
// Many processors compute with them a hundred times more slowly, and a state that decays can stay
// among them for ever. So a scan's steps flush them. All other work keeps them.
#pragma once

#include "ir/graph/graph.h"
#include "ir/target.h"

// Whether a state of the scan may dwindle. Only then do its steps flush.
bool scan_can_decay(const Node *scan);

// By node id: whether the node is a scan that flushes, or lies within one.
const bool *find_flushing(const Graph *graph, const Target *target);

// Whether it is an elementwise op that the mode can affect.
bool computes_floats(const Node *node);

// Whether flushing can change the node's value by more than a subnormal amount. If so, and it lies
// outside a scan that flushes, it cannot be computed in that scan's mode.
bool is_fragile(const Node *node);

// Whether such work is better fused into this scan than stored. The scan then runs in the mode that
// keeps subnormals, and flushes only its states, by a few more instructions.
bool takes_fragile_work(const Node *scan);
