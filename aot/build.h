// Compiling ahead of time: what `fusec build` asks for, and the files that it gets.
//
// Everything in this folder fails its job on an error, and what it returns lives in the job.
#pragma once

#include "codegen/ptx/backend.h"
#include "frontend/ahead.h"
#include "support/output.h"

// Each array has an item for each parameter of the definition.
typedef struct {
    const FunctionInfo *info;
    const OpenArgument *arguments;
    const void *const *baked; // the elements of a bound tensor, and else NULL
    const bool *weights;      // which to pack; NULL for the default
    const bool *wanted;       // whose gradients to give; NULL for the default
} FunctionRequest;

typedef struct BuildRequest {
    const Module *module;
    VEC(FunctionRequest *) functions;
    FixedSizes fixed, most; // the values of some sizes, and the bounds of others
    bool has_backward, checkpoint;
    bool keeps_state;   // see aot/state.h; only for a CPU
    bool quantize;      // it does not go with a backward function
    const char *prefix; // a name that begins with a letter
    const char *path;   // of the output; the header goes beside it
} BuildRequest;

typedef VEC(OutputFile) OutputFiles;

typedef enum { CONTAINER_OBJECT, CONTAINER_ARCHIVE, CONTAINER_SHARED_LIBRARY } Container;

typedef struct {
    Container container;
    const char *triple, *cpu; // as for backend_named_target, but with neither, the host's baseline
    int threads; // the most that a caller's pool may give; 0 for no entry that takes one
} CpuRequest;

typedef struct {
    OutputFiles files;   // the output and its header. Nothing is written to either path
    const char *summary; // lines that say how much memory it takes
    const char *note;    // of something that makes it slow, or NULL
} CpuOutput;

CpuOutput build_for_cpu(Job *job, const BuildRequest *request, const CpuRequest *cpu);

typedef struct {
    Gpu gpu;
    GpuCodeForm form;
} CudaRequest;

// How every generated text begins.
#define BUILT_MARK "// Made by `fusec build`"

// The GPU's code, its header, and last the C source of the header's functions.
OutputFiles build_for_cuda(Job *job, const BuildRequest *request, const CudaRequest *cuda);
