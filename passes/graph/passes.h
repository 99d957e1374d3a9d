// The passes on graph IR, one a file. passes/pipeline.c orders them.
#pragma once

#include "ir/graph/build.h"
#include "ir/graph/rewrite.h"
#include "ir/target.h"

typedef void Pass(Graph *graph, const Target *target);

// These take any graph, and need no target.
Pass pass_simplify;
Pass pass_cse;
Pass pass_dce;
Pass pass_tidy; // the three together

// Removes custom_grad and detach. The passes below need that, and no scan with lengths.
Pass pass_primal;
Pass pass_lengths;
Pass pass_composites;

Pass pass_lookups; // for differentiating

// Lowers lengths so that padding reaches no gradient either. It keeps custom_grad.
Pass pass_lengths_for_gradient;

Pass pass_masks;
Pass pass_invariants;

// These three need invariants to be outside their scans.
Pass pass_block;
Pass pass_hoist;
Pass pass_sink;

// Makes a total of each state that is only added to, by adding its first value after the scan. That
// is for gradients alone: a caller may carry any other state from call to call.
Pass pass_restart_totals;
Pass pass_totals;
Pass pass_scatters;

// Afterwards every dot can be tiled, which fusion needs.
Pass pass_expand;
Visit expand_dot; // as a sum of elementwise products

Pass pass_layouts;
Pass pass_narrow;
Pass pass_matrices;
Pass pass_split;
Pass pass_contract;
