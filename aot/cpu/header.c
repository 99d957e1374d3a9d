// The header of an output for a CPU.
#include "aot/cpu/cpu.h"

#include <inttypes.h>

static const char *about(const CpuBuild *build) {
    Text text = {.job = build->job};
    text_print(&text, "The code is for %s:", build->baseline->triple);
    FOR_EACH (target, build->targets)
        text_print(&text, "%s %s", target_index ? "," : "", target->cpu);
    if (*backend_abi(build->baseline))
        text_print(&text, ", with the ABI %s", backend_abi(build->baseline));
    text_print(&text,
               ". It never allocates, locks or makes a system call, and has no writable globals. "
               "Calls may run at the same time if each has its own scratch. They leave the "
               "floating-point mode as they found it.\n\n" ABOUT_TENSORS);
    return text_string(&text);
}

static void print_pool(Header *header, const char *prefix) {
    Job *job = header->text.job;
    const char *task = header_declare(header, job_format(job, "%s_task", prefix));
    const char *pool = header_declare(header, job_format(job, "%s_pool", prefix));
    text_print(&header->text,
               "\ntypedef void %s(void *task_data, int thread, int threads);\n\n"
               "// The caller's threads.\n"
               "typedef struct %s {\n"
               "    // Picks a team of n threads, 1 <= n <= `threads`, calls task(task_data, i, n) "
               "on each,\n"
               "    // and returns when all have. All n must run at the same time.\n"
               "    void (*run)(void *data, %s *task, void *task_data, int threads);\n"
               "    // A barrier: returns when all the team have called it, and each sees the "
               "others' writes.\n"
               "    void (*wait)(void *data, int thread, int threads);\n"
               "    void *data;\n"
               "} %s;\n",
               task, pool, task, pool);
}

static void print_macro(Header *header, const Routine *routine, const char *ending, int64_t value,
                        const char *comment) {
    header_comment(header, "%s", comment);
    text_print(&header->text, "#define %s %" PRId64 "\n",
               header_constant(header, routine->name, ending), value);
}

static void print_limit(Header *header, const CpuRoutine *built, bool of_packed) {
    int64_t bytes = bytes_for_any_call(built, of_packed);
    if (bytes >= 0)
        print_macro(header, built->routine, of_packed ? "PACKED_BYTES" : "SCRATCH_BYTES", bytes,
                    "Enough for any call.");
}

static void print_state(Header *header, const CpuRoutine *built) {
    const Routine *routine = built->routine;
    Text names = {.job = header->text.job};
    for (int i = 0; i < routine->graph->parameters.count; i++)
        if (routine->ports.items[i]->kind == PORT_KEPT)
            text_print(&names, "%s%s", names.length ? ", " : "",
                       routine->ports.items[i]->spec->name);
    const char *type = header_declare(header, state_type(routine));
    text_print(&header->text, "\n");
    header_comment(header,
                   "What a stream carries from call to call: %s. Fill it with zeros to start from "
                   "states of zeros. It may be copied, but means nothing to another build.",
                   text_string(&names));
    text_print(&header->text, "typedef struct %s {\n    int64_t opaque[%" PRId64 "];\n} %s;\n",
               type, built->state_words, type);
}

static void print_routine(Header *header, const CpuRoutine *built, const CompiledBundle *compiled) {
    const Routine *routine = built->routine;
    const Interface *all = &built->interface;
    header_introduce(header, routine);
    if (routine->has_state)
        print_state(header, built);
    header_function(header, &all->scratch_bytes, ABOUT_SCRATCH_BYTES);
    print_limit(header, built, false);
    header_function(header, &all->result_counts, ABOUT_RESULT_COUNTS);
    if (routine->has_weights) {
        header_function(header, &all->packed_bytes,
                        "The room that the packed weights need, or 0 if the sizes are bad.");
        print_limit(header, built, true);
        header_function(header, &all->pack,
                        "Packs the weights, which are then no longer needed. `packed` needs no "
                        "alignment, and must stay where it is. Any number of calls may share it.");
    }
    header_function(header, &all->call, about_call(routine));
    if (all->check.name) {
        header_function(
            header, &all->check,
            "Makes the checks of that call and returns their status, but computes nothing.");
        header_function(header, &all->unchecked,
                        "The call without those checks, which it must be known to pass. It still "
                        "reports bad data.");
    }
    if (all->parallel.name)
        header_function(header, &all->parallel,
                        job_format(header->text.job,
                                   "The same on up to %d threads, as many as the work is worth. "
                                   "Without a pool it runs on the calling thread.",
                                   built->versions.items[0]->target->threads));
    text_print(&header->text, "\n");
    print_macro(
        header, routine, "STACK_BYTES", stack_bytes(built, compiled),
        "The most stack that these take, beside that of what they call outside the object.");
}

static void print_link_names(Header *header, const CpuBuild *build) {
    text_print(&header->text, "\n");
    header_comment(header, "By these names, a caller reaches this library even if the process has "
                           "another with the same prefix. The plain ones are there for dlsym.");
    text_print(&header->text, "#ifdef __PRAGMA_REDEFINE_EXTNAME\n");
    Symbols symbols = exported_symbols(build);
    FOR_EACH (name, symbols)
        text_print(&header->text, "#pragma redefine_extname %s %s%s\n", name, name,
                   build->link_suffix);
    text_print(&header->text, "#endif\n");
}

OutputFile cpu_header(const CpuBuild *build, const CompiledBundle *compiled) {
    Header header = {.text.job = build->job, .request = build->request};
    header_begin(&header, about(build));
    if (build->link_suffix)
        print_link_names(&header, build);
    header_function(
        &header, &build->init,
        "Readies scratch for any of the functions here, and notes in it which of their "
        "code suits this processor. It needs no alignment, and must stay where it is. It "
        "carries nothing else from call to call.");
    if (build->threads > 0)
        print_pool(&header, build->request->prefix);
    FOR_EACH (built, build->routines)
        print_routine(&header, built, compiled);
    return header_finish(&header);
}
