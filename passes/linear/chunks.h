// A linear recurrence in chunks becomes four scans:
//
//   compose  finds, for all chunks at once, the map h -> G h + b that a chunk's steps come to;
//   carry    takes the state from chunk to chunk by those maps, which gives each its first state;
//   rerun    runs the steps themselves from those states, in all chunks at once;
//   rest     runs the steps that fill no chunk. It has at least the last step, so the last state is
//            the very value that this step yields. A short sequence has no chunks at all.
//
// Each reads the sequences for itself, so only a few numbers for each chunk are stored.
#pragma once

#include "passes/graph/step_dependence.h"
#include "passes/linear/recurrence.h"

// One scan being rewritten.
typedef struct {
    Rewriter *rewriter;
    Graph *graph;
    const LinearRecurrence *linear;
    const Size *count, *length; // of the chunks
    bool gradual;     // of the new scans, which keep subnormal numbers if the old one does
    bool skips_scans; // as the target's policy
    Nodes sequences;  // each as [count, length, ...]
    Node **lifted;    // by old id, for lift_step
    bool *wanted;     // likewise
    Nodes *to_spread; // the new scans that are for spread_steps
} Chunks;

// What a chunk does to one state. Each value has the chunks as its first dimension, and then the
// state's shape.
typedef struct {
    Node *offset;                 // what the state becomes if all states start from zero
    Node *gains[MOST_COMPONENTS]; // by component: what a unit of that adds; NULL for nothing
    Node *energy; // the squares of those, summed over the steps, to bound them; NULL for integers
} ChunkMap;

// passes/linear/prepare.c

// Readies each chosen scan's step for being run several times. `chosen` is by node id. Work from
// outside must stay there on a target whose steps flush subnormal numbers.
void prepare_steps(Graph *graph, const bool *chosen, bool takes_work_in);

// passes/linear/steps.c

// Adds to the open body a parameter for each sequence, and then the step for all chunks at once,
// from these states. Unless `whole`, that is only what the linear states need. The lifter that it
// gives is good until the next call.
Lifter lift_step(const Chunks *chunks, Node *const *states, bool whole);

// Closes that body, and makes the scan over a chunk's steps.
Node *scan_all_chunks(const Chunks *chunks, Nodes first_states);

// passes/linear/spread.c

void spread_steps(Graph *graph, Nodes scans);

// passes/linear/compose.c

ChunkMap *compose_chunks(const Chunks *chunks); // by linear state

// passes/linear/carry.c

// For each linear state it gives its value after the last chunk, and then for each its value
// before every chunk.
Node *carry_states(const Chunks *chunks, const ChunkMap *maps);
