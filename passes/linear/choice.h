// Chooses the linear recurrences to run in chunks, within the limits of the target's policy.
#pragma once

#include "passes/linear/recurrence.h"
#include "passes/policy.h"

// Each step runs twice, and with fewer chunks than this that gains nothing.
enum { LEAST_CHUNKS = 4 };

typedef struct {
    Graph *graph;
    const Target *target;
    const LinearRecurrence *const *found;
    bool *chosen; // by id
    bool takes_notes, has_any;
} Choice;

Choice choose_scans(Graph *graph, const Target *target, bool takes_notes);
ChunkLimits limits_for(const Target *target, const LinearRecurrence *linear);

// The elements of the step's largest value. No more threads than that can share a step.
const Size *step_width(const Node *scan);
