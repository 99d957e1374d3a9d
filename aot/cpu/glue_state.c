// The caller's struct for kept states: its layout, its checks, and pointing a call at its parts.
#include "aot/cpu/glue.h"
#include "aot/state.h"

#include <inttypes.h>

enum { WORD_BYTES = sizeof(int64_t) };

static const KeptState *kept_state(const Routine *routine, int port) {
    const Graph *graph = routine->graph;
    return port < graph->parameters.count && routine->ports.items[port]->kind == PORT_KEPT
               ? &graph->parameters.items[port].kept
               : NULL;
}

static int result_port(const Routine *routine, const KeptState *kept) {
    return routine->graph->parameters.count + kept->result;
}

bool unify_kept_layouts(const CpuRoutine *built) {
    bool has_changed = false;
    FOR_EACH (port, built->routine->ports) {
        int rings = 0;
        FOR_EACH (version, built->versions)
            rings += kept_state(built->routine, port_index) &&
                     schedule_kept_layout(version->schedule, port_index).steps;
        if (rings > 0 && rings < built->versions.count)
            has_changed = port->is_never_a_ring = true;
    }
    return has_changed;
}

// The states come first, and then a counter for each ring.
void lay_out_state(CpuRoutine *built) {
    const Routine *routine = built->routine;
    built->kept = NEW_ARRAY(routine->graph->job, KeptPlace, routine->ports.count);
    for (int i = 0; i < routine->ports.count; i++) {
        if (!kept_state(routine, i))
            continue;
        KeptLayout layout = schedule_kept_layout(built->versions.items[0]->schedule, i);
        built->kept[i] = (KeptPlace){.word = built->state_words, .steps = layout.steps};
        built->state_words += layout.bytes ? (layout.bytes - 1) / WORD_BYTES + 1 : 1;
    }
    for (int i = 0; i < routine->ports.count; i++)
        built->kept[i].counter = built->kept[i].steps ? built->state_words++ : 0;
}

int state_port(const Routine *routine) {
    int port = routine->ports.count - 1;
    while (port >= 0 && routine->ports.items[port]->kind != PORT_KEPT)
        port--;
    return port;
}

void glue_check_state(Glue *glue, const CpuRoutine *built) {
    const char *bytes = job_format(glue->job, "%" PRId64, built->state_words * WORD_BYTES);
    glue_refuse_unless(glue,
                       glue_value(glue, "call i1 @tensor.is_usable(ptr %%state, i64 %s, i64 %d)",
                                  bytes, WORD_BYTES),
                       BUILT_BAD_POINTER);
    glue_store(glue, "ptr", "%buffers", state_port(built->routine), "%state");
    glue_store(glue, "i64", "%extents", state_port(built->routine), bytes);
}

static const char *word_address(Glue *glue, int64_t word) {
    return glue_value(glue, "getelementptr i64, ptr %%state, i64 %" PRId64, word);
}

// A counter is reduced when it is read, so that no contents of the struct lead to a stray access.
static void advance_counter(Glue *glue, const KeptState *kept, const KeptPlace *place) {
    const char *address = word_address(glue, place->counter);
    const char *before = glue_value(glue, "and i64 %s, %d",
                                    glue_value(glue, "load i64, ptr %s", address), RING_PERIOD - 1);
    glue_store(glue, "i64", "%inputs", kept->steps_before->slot, before);
    const char *steps = print_size(&glue->printer, place->steps);
    glue_line(glue, "store i64 %s, ptr %s", glue_value(glue, "add i64 %s, %s", before, steps),
              address);
}

void glue_open_state(Glue *glue, const CpuRoutine *built) {
    const Routine *routine = built->routine;
    for (int i = 0; i < routine->ports.count; i++) {
        const KeptState *kept = kept_state(routine, i);
        if (!kept)
            continue;
        const char *address = word_address(glue, built->kept[i].word);
        glue_store(glue, "ptr", "%buffers", i, address);
        glue_store(glue, "ptr", "%buffers", result_port(routine, kept), address);
        const Input *input = input_of_integer(routine->graph, &routine->graph->parameters.items[i]);
        if (input)
            glue_store(glue, "i64", "%inputs", input->symbol->slot,
                       glue_value(glue, "load i64, ptr %s", address));
        if (built->kept[i].steps)
            advance_counter(glue, kept, &built->kept[i]);
    }
}
