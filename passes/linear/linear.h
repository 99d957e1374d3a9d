// Runs a linear recurrence in chunks of steps, side by side, where its lanes alone are too few for
// the target. passes/linear/chunks.h says how.
#pragma once

#include "passes/graph/passes.h"

// It must come before blocks of steps, totals and contraction. A product that is still in the step
// counts towards its lanes.
Pass pass_linear;
