// Which work of a scan's body need not happen step by step, and doing it for all steps at once.
// Blocking, hoisting and sinking share this.
#pragma once

#include "passes/graph/passes.h"

// What is known of each node in the bodies of a graph's scans.
typedef struct {
    bool early;    // it depends on no state, so it could run before the scan
    bool is_index; // it is early, and made of integers alone, so it is cheap to compute again
    bool late;     // no state but a total depends on it, so it could run after the scan
    bool hoists;   // a product that is to run before the scan
    bool sinks;    // it is to run after the scan: a product, what follows from one, or a total
    Node *summand; // of a state's parameter: the state only adds this up, and is not read
} StepFacts;

// By node id.
StepFacts *analyze_steps(const Graph *graph, const Target *target);

// Lifting gives a node of a body one more dimension, in front, that runs over the steps.
typedef struct Lifter Lifter;
struct Lifter {
    Rewriter *rewriter; // maps what lies outside the body
    const Node *scan;
    Node **lifted; // by old id; a client fills in what is not to be computed again
};

// Whether every value of the step can gain so many dimensions.
bool has_room_for_dims(const Node *scan, int count);

Lifter lifter_create(Rewriter *rewriter, const Node *scan, int node_count);

// Marks in `wanted` what the nodes already marked there need, back to those marked in `stop`,
// which may be NULL.
void mark_needed(const Region *body, bool *wanted, const bool *stop);

// Lifts the wanted nodes that are not lifted yet, in order.
void lift_wanted(Lifter *lifter, const bool *wanted);

// Any operand of the body, lifted.
Node *lifted(const Lifter *lifter, const Node *old);
