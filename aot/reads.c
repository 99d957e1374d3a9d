#include "aot/reads.h"

// Calls visit for each instruction of the block, and of all that it calls.
static void walk(Block block, void (*visit)(const Inst *, void *), void *data) {
    FOR_EACH (inst, block) {
        visit(inst, data);
        walk(inst->body, visit, data);
        walk(inst->otherwise, visit, data);
        if (inst->callee)
            walk(inst->callee->body, visit, data);
    }
}

static void cross_out_callee(const Inst *inst, void *data) {
    const LoopFunction **sought = data;
    if (inst->callee == *sought)
        *sought = NULL;
}

bool function_is_within(const LoopFunction *function, const LoopFunction *entry) {
    if (function == entry)
        return true;
    walk(entry->body, cross_out_callee, &function);
    return function == NULL;
}

static void note_read(const Inst *inst, void *data) {
    Reads *reads = data;
    if (inst->kind == INST_BUFFER)
        reads->buffers[inst->index] = true;
    reads->scratch |= inst->kind == INST_SCRATCH;
}

Reads find_reads(const Routine *routine, const LoopFunction *entry) {
    Reads reads = {NEW_ARRAY(routine->graph->job, bool, routine->ports.count), false};
    if (entry)
        walk(entry->body, note_read, &reads);
    return reads;
}
