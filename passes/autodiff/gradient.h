// Reverse-mode differentiation, from graph to graph. It comes before specialising and before the
// pipeline, and what it gives can be differentiated again.
#pragma once

#include "passes/batch/batch.h"

// With R results, of which the forward part adds S saved values, the graph becomes:
typedef enum {
    // parameters -> results, saved values
    GRADIENT_FORWARD,
    // parameters, R results, S saved values, R incoming gradients -> gradients
    GRADIENT_BACKWARD,
    // parameters, R incoming gradients -> results, gradients
    GRADIENT_WHOLE,
} GradientPart;

// Whether a call has the incoming gradient of some result.
typedef enum {
    INCOMING_GIVEN,
    INCOMING_ABSENT, // the result adds nothing to any gradient, not even a NaN
    INCOMING_EITHER, // an input of the graph tells, so that one graph serves all such calls
} Incoming;

typedef struct {
    GradientPart part;
    const bool *wanted; // by parameter of the graph; only floats can be
    bool checkpoint;    // scans save a state every sqrt(steps), and run again from there
    bool may_compose;   // linear attention becomes products; see passes/attention/attention.h
    // By the caller's argument, or NULL: those that are gone by the time of the backward part.
    const bool *overwritten;
    // What is differentiated is the graph after these. They cannot be applied beforehand, since
    // they remove the lengths by which each row's last step is known.
    Batches batches;

    // The new parameters are the caller's arguments from this one on, in the order above. None is
    // made for a result or a saved value that goes unused, nor for an incoming gradient that is
    // absent or whose result is not a float; but each keeps its number.
    int first_argument;
    Incoming (*incoming)(int argument, void *data); // NULL if all are given
    void *data;
} GradientRequest;

// All of this depends only on the graph, `wanted`, `checkpoint`, `may_compose` and `overwritten`,
// never on a hint, so it is the same for every part.
typedef struct {
    int result_count, saved_count;
    // Whether the backward part reads the elements: by parameter of the graph, and by result.
    const bool *reads_parameter, *reads_result;
    // By result, then by parameter: whether a gradient can flow from the one to the other.
    const bool *const *depends;
} GradientLayout;

// New parameters have shapes in the graph's own inputs, which the caller must check its tensors
// against. They are named after their result: "y", "saved0", "d_y". There is a gradient for each
// wanted parameter, in order, with its type and shape and named as "grad_x". A saved value has a
// rank of at most 8. The graph gets notes on what is "saved" and "recomputed".
GradientLayout graph_differentiate(Graph *graph, const GradientRequest *request);

// Why an op has no gradient rule, or NULL if it has one.
const char *op_without_gradient(Op op);
