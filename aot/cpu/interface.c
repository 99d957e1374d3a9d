// The functions that an output for a CPU has. Its header and its code are both printed from these.
#include "aot/cpu/cpu.h"

CFunction init_function(Job *job, const char *prefix) {
    CFunction init = returning_status(job_format(job, "%s_init_scratch", prefix));
    add_parameter(job, &init, "void *", "scratch");
    add_parameter(job, &init, "size_t ", "bytes");
    return init;
}

const char *state_type(const Routine *routine) {
    return job_format(routine->graph->job, "%s_state", routine->name);
}

static void add_memory_and_call_parameters(Job *job, CFunction *function, const Routine *routine) {
    add_parameter(job, function, "void *", "scratch");
    if (routine->has_weights)
        add_parameter(job, function, "const void *", "packed");
    if (routine->has_state)
        add_parameter(job, function, job_format(job, "%s *", state_type(routine)), "state");
    add_call_parameters(function, routine);
}

static void add_packing(Job *job, Interface *all, const Routine *routine) {
    all->packed_bytes = returning_bytes(job_format(job, "%s_packed_bytes", routine->name));
    add_input_parameters(&all->packed_bytes, routine, true);
    all->pack = returning_status(job_format(job, "%s_pack", routine->name));
    add_parameter(job, &all->pack, "void *", "packed");
    add_parameter(job, &all->pack, "size_t ", "bytes");
    add_input_parameters(&all->pack, routine, true);
    add_port_parameters(&all->pack, routine, PORT_WEIGHT);
}

Interface make_interface(const Routine *routine, bool takes_threads) {
    Job *job = routine->graph->job;
    Interface all = {
        .scratch_bytes = scratch_bytes_function(routine),
        .result_counts = result_counts_function(routine),
        .call = returning_status(routine->name),
    };
    if (routine->has_weights)
        add_packing(job, &all, routine);
    add_memory_and_call_parameters(job, &all.call, routine);
    if (!routine->is_backward) {
        all.check = all.unchecked = all.call;
        all.check.name = job_format(job, "%s_check", routine->name);
        all.unchecked.name = job_format(job, "%s_unchecked", routine->name);
    }
    if (takes_threads) {
        all.parallel = returning_status(job_format(job, "%s_parallel", routine->name));
        add_parameter(job, &all.parallel,
                      job_format(job, "const %s_pool *", routine->request->prefix), "pool");
        add_memory_and_call_parameters(job, &all.parallel, routine);
    }
    return all;
}
