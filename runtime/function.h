// The public handle of a function.
#ifndef FUSEC_RUNTIME_FUNCTION_H
#define FUSEC_RUNTIME_FUNCTION_H

#include "runtime/family.h"

struct fusec_function {
    atomic_int references;
    Family *family;
    MemberId member;
    const FunctionInfo *info; // of the definition, so with the bound parameters too
    Job *job;                 // holds what follows
    Actual *actuals;          // for each of the definition's parameters: bound, or else omitted
    VEC(int) unbound;         // the indices of this function's own parameters among those
};

// Gives an actual for each of the definition's parameters.
fusec_status function_read_arguments(const fusec_function *function,
                                     const fusec_argument *arguments, int count, Actual *actuals);

#endif
