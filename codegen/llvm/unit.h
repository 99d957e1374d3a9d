// One LLVM module on its way to machine code, in a context of its own. For use within this folder.
#ifndef FUSEC_CODEGEN_LLVM_UNIT_H
#define FUSEC_CODEGEN_LLVM_UNIT_H

#include "codegen/llvm/backend.h"
#include "codegen/llvm/emit.h"

#include <llvm-c/TargetMachine.h>

typedef struct {
    Emitter emitter; // its job and its target are the unit's
    LLVMTargetMachineRef machine;
    LLVMMemoryBufferRef output;
    char error[256]; // the first that LLVM reported by its callback

    // Is told of LLVM's warnings, unless it is NULL. It must not fail the job.
    void (*warn)(const char *text, void *data);
    void *data;
} Unit;

// Calls work(job, unit) with a module that starts as this text, and then releases all of LLVM's.
void unit_run(Unit *unit, const char *text, void (*work)(Job *, void *));

// Runs `first`, which is empty or ends in a comma, and then the usual passes.
void unit_optimise(Unit *unit, const char *first);

Code unit_output(Unit *unit, CodeForm form);

#endif
