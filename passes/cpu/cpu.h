// Scheduling for a CPU. passes/cpu/policy.c lists the passes in order.
#pragma once

#include "passes/policy.h"
#include "passes/schedule/loop_nest.h"
#include "passes/schedule/tiled_axes.h"

extern const Policy cpu_policy;

SchedulePass cpu_group;                 // kernels.c
SchedulePass cpu_tile;                  // tile.c
SchedulePass cpu_place_buffers;         // local_buffers.c
SchedulePass cpu_vectorize;             // vectorize.c
SchedulePass cpu_choose_register_tiles; // register_tile.c
SchedulePass cpu_find_branches;         // branches.c
SchedulePass cpu_prefetch;              // prefetch.c
SchedulePass cpu_choose_float_modes;    // subnormals.c
LoopProgram *cpu_lower(const Schedule *schedule);

// Each row and each register of a tile is a stream of memory, and a cache set holds only so many.
enum { MAX_TILE_ROWS = 8, MAX_TILE_WIDTH = 12 };

// What a tile's size should be a multiple of. For a product's columns it must be; and threads
// that take turns along a row in shorter pieces fetch each other's memory.
int axis_granule(const Target *target, AxisRole role);

// With fewer rows than this a thread waits for weights that come from beyond its own cache.
enum { ROWS_THAT_HIDE_A_MISS = 16 };

// Whether the panels of the stages are too large to stay in one core's cache.
bool panels_overflow(const Target *target, Stages stages);

// If the vectors run along level `lanes`, the loads that can be transposed. With any, it sets
// `along` to the level that they are contiguous along.
Transposes find_transposes(const Nesting *nesting, const Level *levels, int count, int lanes,
                           int *along);

// Whether rows can be stacked if the vectors run along level `lanes`.
bool can_stack(const Stage *stage, const Level *levels, int count, int lanes);
int choose_stacked_rows(const Nesting *nesting, int lanes); // to fill that many, in a finished nest

bool term_selects_on(const Term *term, const Term *condition);

// What all the item's stages need.
Subnormals item_subnormals(const Item *item);

// The numbers that the item is given, as buffers of one element. If one turns out to be subnormal,
// the item must not flush.
Buffers given_numbers(const Schedule *schedule, const Item *item);
