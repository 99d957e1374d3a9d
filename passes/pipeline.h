// The passes, in order: from the frontend's graph to loop IR.
#pragma once

#include "ir/graph/graph.h"
#include "ir/loop/loop.h"
#include "ir/target.h"

typedef struct Schedule Schedule;

typedef struct {
    Graph *graph; // as the passes left it, with their notes
    Schedule *schedule;
    LoopProgram *program; // its math is not expanded yet: that is the back end's first step
} Compilation;

// Rebuilds the graph with its sizes resolved, and without what it does not use. Specialising a
// graph is graph_pin on some inputs, then this.
void pipeline_tidy(Graph *graph);

// Runs every pass, changing the graph. Its signature, inputs and guards stay as they are.
Compilation pipeline_compile(Graph *graph, const Target *target);

// For `fusec opt`: runs the named passes in turn, verifying after each, and prints the outcome.
// An unknown name fails the job.
void pipeline_run_passes(Text *out, Graph *graph, const Target *target, const char *const *names,
                         int count);

// The passes that `fusec opt` knows. NULL past the last.
const char *pipeline_pass_name(int index);
const char *pipeline_pass_summary(int index);

// The fused kernels, as text and as a Graphviz drawing.
void schedule_print(Text *text, const Schedule *schedule);
void schedule_print_dot(Text *text, const Schedule *schedule);

// How many loop nests a call runs one after another; one inside a scan counts once.
int schedule_kernel_count(const Schedule *schedule);

// Whether the result may be the very memory of the parameter, if their types and shapes are equal
// and both are dense. That holds whichever other permitted pairs share their memory too.
bool schedule_result_can_replace(const Schedule *schedule, int result, int parameter);
// The same for a CPU, where a scan may also write a sequence over the one that it reads.
bool schedule_result_can_stream_over(const Schedule *schedule, int result, int parameter);

// How the code lays out a parameter that is a KeptState.
typedef struct {
    int64_t bytes;
    const Size *steps; // of a ring: how many a call takes; else NULL
} KeptLayout;

KeptLayout schedule_kept_layout(const Schedule *schedule, int parameter);

// The arithmetic of one call for these values of the inputs: two operations for each term of a
// product, and one for each element of any other op that computes.
double graph_count_flops(const Graph *graph, const int64_t *inputs);

// That of its products alone, which is how PyTorch counts.
double graph_count_product_flops(const Graph *graph, const int64_t *inputs);
