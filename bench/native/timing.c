#include "timing.h"

#include <stdlib.h>
#include <time.h>

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// The mean time of a run. The batches grow, so that reading the clock costs next to nothing.
static double run_for(const Contender *contender, double window) {
    double start = seconds_now(), elapsed = 0;
    long runs = 0;
    do {
        for (long batch = runs / 8 + 1; batch > 0; batch--, runs++)
            contender->run(contender->data);
        elapsed = seconds_now() - start;
    } while (elapsed < window);
    return elapsed / (double)runs;
}

static double time_window(const Contender *contender, double window) {
    // A short run first gets its data back into the caches. To a long one that makes no difference.
    double first = run_for(contender, window / 8);
    return first > window ? first : run_for(contender, window);
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double summarize_rounds(const Timing *timing, double *samples) {
    qsort(samples, (size_t)timing->rounds, sizeof *samples, compare_doubles);
    if (timing->best)
        return samples[0];
    return (samples[(timing->rounds - 1) / 2] + samples[timing->rounds / 2]) / 2;
}

void time_in_turns(const Timing *timing, Contender *contenders, int count) {
    for (int round = 0; round < timing->rounds; round++)
        for (int i = 0; i < count; i++)
            contenders[i].samples[round] = time_window(&contenders[i], timing->window);
    for (int i = 0; i < count; i++)
        contenders[i].seconds = summarize_rounds(timing, contenders[i].samples);
}
