// Cutting a scan into blocks of steps.
#ifndef FUSEC_PASSES_BLOCK_H
#define FUSEC_PASSES_BLOCK_H

#include "passes/passes.h"

// Rewrites a plain scan as one over blocks of `steps`, whose body runs the scan on a block.
void rewrite_in_blocks(Rewriter *rewriter, const Node *old, const Size *steps);

#endif
