// The public handle of a module, and the definitions in one.
#ifndef FUSEC_RUNTIME_MODULE_H
#define FUSEC_RUNTIME_MODULE_H

#include "frontend/frontend.h"

#include <fusec/fusec.h>
#include <stdatomic.h>

struct fusec_module {
    atomic_int references;
    Job *job; // holds `program`
    const Module *program;
};

// Makes a handle that owns the job. On failure, the job is destroyed.
fusec_status module_adopt(Job *job, const Module *program, fusec_module **module);

// Where a function's graphs come from. They are all that the rest of the runtime knows of it.
typedef struct {
    fusec_module *module; // a reference
    const FunctionInfo *info;
} Origin;

// As for fusec_function_create.
fusec_status origin_find(fusec_module *module, const char *name, Origin *origin);
void origin_release(Origin *origin);

// With an argument for each parameter.
Graph *origin_lower(Job *job, const Origin *origin, const Argument *arguments);

#endif
