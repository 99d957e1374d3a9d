// What an output for a CPU takes of a device, for its header and for the user.
#include "aot/bounds.h"
#include "aot/cpu/cpu.h"
#include "codegen/features.h"

#include <inttypes.h>
#include <string.h>

int64_t bytes_for_any_call(const CpuRoutine *built, bool of_packed) {
    int64_t most = 0, limit = 0;
    FOR_EACH (version, built->versions) {
        const Size *bytes = of_packed ? version->packed_bytes : version->scratch_bytes;
        if (!size_limit(bytes, built->routine->most_of_inputs, &limit) ||
            limit > INT64_MAX - AREA_ALIGNMENT)
            return -1;
        most = limit > most ? limit : most;
    }
    return most + AREA_ALIGNMENT - 1;
}

// A task that the pool calls may run on top of the entry's frame.
int64_t stack_bytes(const CpuRoutine *built, const CompiledBundle *compiled) {
    int64_t most = 0;
    Symbols names = {0};
    add_symbols(built->routine->graph->job, &names, &built->interface);
    for (int i = 0; compiled && i < compiled->stack.count; i++) {
        const StackUse *use = &compiled->stack.items[i];
        FOR_EACH (name, names)
            if (strcmp(name, use->function) == 0 && use->bytes > most)
                most = use->bytes;
    }
    return most;
}

static void print_area(Text *text, const CpuRoutine *built, bool of_packed) {
    const char *name = of_packed ? "packed weights" : "scratch";
    int64_t bytes = bytes_for_any_call(built, of_packed);
    if (bytes >= 0)
        text_print(text, "%s %" PRId64 ", ", name, bytes);
    else
        text_print(text, "%s by the sizes (--max bounds them), ", name);
}

const char *summarise(const CpuBuild *build, const CompiledBundle *compiled) {
    Text text = {.job = build->job};
    text_print(&text, "%s: flash %" PRId64 " bytes\n", build->request->path,
               compiled->loaded_bytes);
    FOR_EACH (built, build->routines) {
        text_print(&text, "  %s: ", built->routine->name);
        print_area(&text, built, false);
        if (built->routine->has_weights)
            print_area(&text, built, true);
        if (built->routine->has_state)
            text_print(&text, "state %" PRId64 ", ", built->state_words * (int64_t)sizeof(int64_t));
        text_print(&text, "stack %" PRId64 "\n", stack_bytes(built, compiled));
    }
    return text_string(&text);
}

static const char *note_of_f64(const Routine *routine, const Port *port, const char *cpu) {
    Job *job = routine->graph->job;
    const char *cost =
        job_format(job, "which %s computes in software, many times more slowly", cpu);
    if (routine->function->info->parameters[port->spec->argument].store)
        return job_format(job, "the model has weights in f64, %s; export it in f32", cost);
    return job_format(job, "'%s' is f64, %s; --cast f32 converts what is baked in",
                      port->spec->name, cost);
}

const char *software_arithmetic_note(const CpuBuild *build) {
    if (!target_features(build->baseline).soft_f64)
        return NULL;
    FOR_EACH (built, build->routines)
        FOR_EACH (port, built->routine->ports)
            if (port->kind == PORT_BAKED && port->spec->dtype == DTYPE_F64 && port->spec->is_read)
                return note_of_f64(built->routine, port, build->baseline->cpu);
    return NULL;
}
