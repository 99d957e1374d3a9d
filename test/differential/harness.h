// What the differential tester can do to the library beyond its API. The linker's --wrap sends a
// call of `f` from another file to `__wrap_f`, and a call of `__real_f` to `f`.
#pragma once

#include <fusec/fusec.h>
#include <stdbool.h>

// Declares both, with the type of the function.
#define WRAP(function) __typeof__(function) __wrap_##function, __real_##function

typedef struct {
    const char *cpu;   // NULL for the host's; it must outlive the compilations
    int cache_divisor; // its caches are this many times smaller
    int slowness;      // work seems this many times larger, so that less is worth sharing out
    bool optimized;    // without it, LLVM's code generator takes its quick path
    const char
        *skipped;      // the names of the optional passes that do not run; it must outlive them too
    bool any_incoming; // code for gradients finds out at run time which results have one
    unsigned withheld; // bits of GpuFeature, that a GPU's plans do without
    bool lacks_libraries; // a GPU has no cuBLAS and no cuDNN, as in built code
    int chunk_lanes; // if not 0, linear scans of any length run in chunks that have so many in all
    int chunk_count; // if not 0, those of a few dozen steps run in so many, as threads would have
                     // it
    unsigned dots;   // if not 0, plans take a CPU to have just these bits of Dot, which are then
                     // spelled out
} Machine;

// Later compilations are for this machine. They use all their threads, however little work there
// is.
FUSEC_API void harness_set_machine(const Machine *wanted);

// Whether the host can run code for a processor of the host's architecture.
FUSEC_API bool harness_can_run(const char *cpu);

// With a seed other than 0, the interpreter makes the rounding errors that compiled code may make.
FUSEC_API void harness_set_noise(uint64_t seed);

// Whether those include rounding the f32 operands of products to TF32.
FUSEC_API void harness_allow_tf32(bool is_allowed);

// Names a kind of plan that a GPU's code has had since it was last named. NULL if there is none.
FUSEC_API const char *harness_next_plan(void);

// For the two pools below.
typedef struct {
    int most;       // threads that the pool grants
    bool backwards; // the last thread goes first
} TeamOptions;

// Runs each thread in turn, all the way to its next barrier. What a missing barrier allows then
// happens every time, in one of the two directions.
FUSEC_API fusec_parallel harness_take_turns;

// Runs real threads.
FUSEC_API fusec_parallel harness_race;
