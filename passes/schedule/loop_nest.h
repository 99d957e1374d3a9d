// A stage's axes as loops, before any is chosen for vectors or threads. Memory must be planned.
#pragma once

#include "passes/schedule/schedule.h"

typedef struct {
    const Schedule *schedule;
    Stage *stage;
    VEC(const Size *) offsets; // of every access
    VEC(const Size *) indices; // that are used as values
    int lanes;                 // of one register; the caller's to set
} Nesting;

Nesting nesting_of(const Schedule *schedule, Stage *stage);

// One for each run of axes that memory does not tell apart, outermost first. Returns how many.
int merged_levels(const Nesting *nesting, Level *levels);

// Whether lanes along the level would be at neither consecutive elements nor the same one.
bool is_gathered(const Nesting *nesting, const Size *offset, const Level *level);

// Lanes must not scatter to one element, and the lanes' loop must be free to move inwards.
bool can_vectorize(const Stage *stage, const Level *level);

int64_t most_points(const Level *level); // INT32_MAX if nothing bounds them
bool is_multiple(const Size *size, int64_t of);
int power_of_two_above(double n, int most);
