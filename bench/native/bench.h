// The sections of the benchmark, and what they share.
#ifndef FUSEC_BENCH_BENCH_H
#define FUSEC_BENCH_BENCH_H

#include "call.h"
#include "machine.h"
#include "report.h"
#include "timing.h"

#include <regex.h>

typedef struct {
    Workloads workloads;
    regex_t filter;
    Timing timing;
    int threads;
    Limits one_core, all_threads;
} Bench;

bool bench_selects(const Bench *bench, const Workload *workload);

// One of the calls that a row compares.
typedef struct {
    const Workload *workload;
    Setup setup; // with no `threads`, the benchmark's own
    Call *call;
    double seconds;
} Entry;

// Creates the calls and times them in turns. On success they are to be freed with entries_free.
bool entries_time(const Bench *bench, Entry *entries, int count);
void entries_free(Entry *entries, int count);

void section_compile(const Bench *bench);
void section_variants(const Bench *bench);
void section_forward(const Bench *bench);
void section_train(const Bench *bench);
void section_checkpoint(const Bench *bench);
void section_sizes(const Bench *bench);
void section_lengths(const Bench *bench);
void section_subnormals(const Bench *bench);
void section_scaling(const Bench *bench);
void section_stream(const Bench *bench);
void section_built(const Bench *bench);
void section_threads(const Bench *bench);
void section_crowded(const Bench *bench);

#endif
