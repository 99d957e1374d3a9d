// Functions that are derived from another by differentiating or batching it.
#pragma once

#include "passes/autodiff/gradient.h"
#include "runtime/api/argument.h"

// The last three are the transforms of runtime/internal.h.
typedef enum { ROUND_GRADIENT, ROUND_VJP, ROUND_JVP, ROUND_VMAP } RoundKind;

// One step from a function to another. It may append arguments to those of the rounds before it.
typedef struct Round {
    RoundKind kind;
    GradientPart part;
    bool checkpoint, may_compose;     // as in GradientRequest
    bool overwritten[MAX_PARAMETERS]; // for each CallArg
    bool wanted[MAX_PARAMETERS];      // for each CallArg; ROUND_VMAP batches these
    bool by_choice;                   // if not, those that are not float tensors are skipped
} Round;

// This says what a forward function saves for its backward one, and what that reads. It is zeroed
// for a function that has not been differentiated.
typedef struct {
    int saved_count;
    VEC(bool) backward_reads; // for each CallArg of the backward function
    // This has a row for each result, which flags the CallArgs that its gradient can reach.
    VEC(bool) depends;
    int argument_count; // the first CallArgs of a backward or whole function, which are the call's
    int incoming_count; // the last CallArgs of a backward or whole function
} GradientInfo;

typedef VEC(const Size *) BatchSizes;

typedef struct {
    GradientInfo gradient;
    BatchSizes batches; // the input that counts the calls of each ROUND_VMAP
} Derived;

// Takes the frontend's graph through each round. Fails the job if the arguments that follow the
// definition's parameters do not fit.
Derived derive_graph(Graph *graph, const FunctionInfo *info, const Round *rounds, int count,
                     CallArgs args);
