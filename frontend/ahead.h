// Lowering ahead of time, when there is no call whose sizes could decide anything.
//
// Each size is either a constant or a named input without a hint. What the program needs of such
// an input becomes a guard, so it never broadcasts; where a constant is needed, lowering fails.
#ifndef FUSEC_FRONTEND_AHEAD_H
#define FUSEC_FRONTEND_AHEAD_H

#include "frontend/frontend.h"

// A tensor that is not bound stands only for its type, and an i64 one of rank 0 for an integer.
// A number is a constant. An omitted argument takes its default, or else the annotated type.
typedef struct {
    Argument argument;
    const char *size_names[LANGUAGE_MAX_RANK]; // each replaces an item of `dims`, unless it is NULL
} OpenArgument;

typedef struct {
    const char *name;
    int64_t value;
} FixedSize;
typedef VEC(FixedSize) FixedSizes;

// There is an argument for each parameter. The graph has an INPUT_DIM, of no argument, for each
// size name, and an INPUT_VALUE for each integer. An input that is fixed, or that follows from the
// others, has an `equals`. Fixed sizes that the function does not have are passed over.
Graph *frontend_lower_ahead(Job *job, const Module *module, const FunctionInfo *function,
                            const OpenArgument *arguments, FixedSizes fixed);

// The real path of each file that the module was read from, if it has imports. NULL past the last.
const char *module_file_at(const Module *module, int index);

#endif
