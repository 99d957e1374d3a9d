// The public handle of a module.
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

// A new reference to `module`, or to the standard library if that is NULL.
fusec_status module_share(fusec_module *module, fusec_module **shared);

#endif
