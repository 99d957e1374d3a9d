// Timing several things in turns, so that a change in the machine's speed touches all alike.
#ifndef FUSEC_BENCH_TIMING_H
#define FUSEC_BENCH_TIMING_H

#include <stdbool.h>

enum { MAX_ROUNDS = 99 };

typedef struct {
    int rounds;
    double window; // seconds that one contender runs for in one round, but at least once
    bool best;     // report the fastest round, not the median
} Timing;

typedef struct {
    void (*run)(void *data);
    void *data;
    double seconds; // for one run
    double samples[MAX_ROUNDS];
} Contender;

double seconds_now(void);
void time_in_turns(const Timing *timing, Contender *contenders, int count);

// The median or the least of a sample from each round. It sorts them.
double summarize_rounds(const Timing *timing, double *samples);

#endif
