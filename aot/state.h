// With `--keep-state`, a scan's state stays in a struct of the caller's from call to call. The code
// can then lay it out as it likes, and so a ring need not be put in order after each call.
#pragma once

#include "ir/graph/graph.h"

// Sets Parameter.kept wherever a state comes from a parameter and its last value is a result.
void keep_states(Graph *graph);

// The input that also has the value of a scalar i64 parameter; NULL for any other.
const Input *input_of_integer(const Graph *graph, const Parameter *parameter);
