// All that differs between kinds of target. The shared passes ask the target's policy, and never
// which kind it is. passes/pipeline.c picks the policy, and puts it in Target.policy.
#pragma once

#include "passes/schedule/schedule.h"

// When a linear recurrence runs in chunks of steps, side by side; see passes/linear/chunks.h. With
// neither `lanes` nor `count`, it stays in order.
typedef struct {
    int64_t lanes; // how many the chunks together should have, if the steps allow
    int count;     // or else just how many chunks there are
    int few_steps; // a scan of no more stays in order; at least 1
} ChunkLimits;

enum { ROWS_A_PART = 16 }; // of a long sum that is added up in memory

typedef struct Policy {
    // For the graph passes.

    // Scans are cut into blocks of steps, so that what is moved out of them stays in cache.
    bool blocks_steps;
    // Products run in register tiles, on packed panels. Those may be narrow, and of integers.
    bool has_register_tiles;
    bool follows_layouts; // see passes/graph/layouts.c
    bool masks_parts;     // see passes/graph/masks.c
    // A step's product with this many rows for each thread gains nothing from being hoisted or
    // sunk.
    int64_t rows_that_fill_a_tile;
    // How many elements along `dim` each part of the reduction gets; NULL to leave it whole.
    const Size *(*part_length)(const Target *target, const Node *reduction, int dim);
    // Whether products gain from operands of this half type. NULL if they never do.
    bool (*multiplies_narrow)(const Target *target, DType dtype);
    // `width` counts the elements of the step's largest value, and is 0 if only a call knows.
    ChunkLimits (*chunk_limits)(const Target *target, int64_t width, int components);

    // For fusion.

    bool flushes_subnormals; // in scans; see passes/graph/flushing.h
    // A short sum down the columns of a matrix may be added up in memory, so that it can share a
    // stage with the sums along the rows.
    bool sums_in_memory;
    bool skips_scans;       // see passes/graph/conditions.h
    bool has_rings;         // see passes/fusion/rings.c
    bool yields_transposed; // a scan that does little may scatter its steps along the result's rows
    // A state's last value is copied out, so that no other kernel needs the state's own buffer.
    bool copies_last_states;
    // `around` is the plan of the innermost scan that holds the node, or NULL.
    RecurrencePlan (*plan_recurrence)(const Target *target, const Node *scan,
                                      const RecurrencePlan *around);
    ProductPlan (*plan_product)(const Target *target, const Node *dot,
                                const RecurrencePlan *around);

    // For the schedule.

    SchedulePass *const *passes; // in order, and then NULL
    int most_between_barriers;   // of items, even if they share no buffer
    LoopProgram *(*lower)(const Schedule *schedule);
} Policy;
