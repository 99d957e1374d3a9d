// Compiling several programs, their data and the code that calls them into one object.
#ifndef FUSEC_CODEGEN_LLVM_BUNDLE_H
#define FUSEC_CODEGEN_LLVM_BUNDLE_H

#include "codegen/llvm/backend.h"

// Its functions are named SCOPE.NAME, and are not exported.
typedef struct {
    const char *scope;
    const LoopProgram *program;
    const Target *target;
} BundledProgram;

// Read-only, aligned to 64, and not exported.
typedef struct {
    const char *name;
    Code contents;
} BundledData;

typedef struct {
    const Target *target; // of the glue; the programs' have the same triple
    // LLVM IR as text. It declares the programs' functions that it uses, and each piece of data as
    // an external constant array of bytes. All that it does not reach is left out.
    const char *glue;
    VEC(BundledProgram) programs;
    VEC(BundledData) data;
} Bundle;

// The most stack that a function takes with all that it calls by name.
typedef struct {
    const char *function;
    int64_t bytes;
} StackUse;

typedef struct {
    Code object;
    VEC(StackUse) stack; // of each function in the object, from the frames that LLVM gave them
} CompiledBundle;

CompiledBundle backend_compile_bundle(Job *job, const Bundle *bundle);

#endif
