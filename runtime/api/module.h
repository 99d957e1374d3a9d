// The public handle of a module, and the definitions in one.
#pragma once

#include "passes/origins/origins.h"
#include "runtime/rounds/derivation.h"

#include <fusec/fusec.h>
#include <stdatomic.h>

struct fusec_module {
    atomic_int references;
    Job *job; // holds `program`
    const Module *program;
};

// Makes a handle that owns the job. On failure, the job is destroyed.
fusec_status module_adopt(Job *job, const Module *program, fusec_module **module);

fusec_status module_load_standard(fusec_module **module);

// A function's graphs come from a definition, which may then be differentiated and batched.
typedef struct {
    fusec_module *module;
    const FunctionInfo *info;
    bool quantize;       // see graph_quantize
    const Round *rounds; // what turns the definition into the function, in order
    int round_count;
    DType autocast;      // see frontend_lower_autocast
    bool traces_origins; // it gives the codes of graph_trace_origins in place of its results
    bool keeps_order;    // no round may compose steps, whatever it says
} FunctionSource;

// Copies the source into the job, with one more round unless that is NULL. The copy holds a
// reference to the module.
FunctionSource function_source_copy(Job *job, const FunctionSource *source, const Round *round);

// A function's graph for one kind of call, with every size still a symbol.
typedef struct {
    Graph *graph;
    GradientInfo gradient;
    BatchSizes batches; // see Derived
    Sites sites;        // if it traces origins
    // The graph as it was before any differentiating, which keeps its inputs and adds to them.
    Region written;
    int written_input_count;
} Lowered;

// The graph depends only on what the frontend sees of the arguments, not on which are bound.
Lowered function_source_lower(Job *job, const FunctionSource *source, CallArgs args);
