// When one array can be written over another: a state's new copy over its old one, or a result
// over a parameter.
//
// The rule is that each old element is done with by the time the new one is written. Within a
// stage, a point's loads come before its stores.
#include "passes/schedule.h"

typedef struct {
    Job *job;
    const Array *old, *new;
    const Size *new_copy; // of a state, whose two copies are one array
    bool written;
} Overwrite;

static bool reads_old(const Overwrite *overwrite, const Access *access) {
    return access->reads && access->place.array == overwrite->old &&
           (!overwrite->new_copy || access->place.index[0] != overwrite->new_copy);
}

static bool writes_new(const Overwrite *overwrite, const Access *access) {
    return access->writes && access->place.array == overwrite->new;
}

static bool same_element(const Overwrite *overwrite, Place a, Place b) {
    for (int d = overwrite->new_copy != NULL; d < a.array->shape.rank; d++)
        if (a.index[d] != b.index[d])
            return false;
    return true;
}

static bool stage_has(const Overwrite *overwrite, const Stage *stage,
                      bool (*kind)(const Overwrite *, const Access *)) {
    FOR_EACH (access, stage->accesses)
        if (kind(overwrite, access))
            return true;
    return false;
}

static bool reads_only_what_it_writes(const Overwrite *overwrite, const Stage *stage) {
    if (stage->call)
        return false;
    FOR_EACH (read, stage->accesses)
        FOR_EACH (write, stage->accesses)
            if (reads_old(overwrite, read) && writes_new(overwrite, write) &&
                !same_element(overwrite, read->place, write->place))
                return false;
    return true;
}

static bool is_safe(Overwrite *overwrite, Items items) {
    FOR_EACH (item, items) {
        if (item->kind == ITEM_KERNEL) {
            if (!is_safe(overwrite, item->body))
                return false;
            continue;
        }
        bool reads = false, writes = false;
        Stages stages = item_stages(overwrite->job, item);
        FOR_EACH (stage, stages) {
            reads |= stage_has(overwrite, stage, reads_old);
            writes |= stage_has(overwrite, stage, writes_new);
        }
        if (reads &&
            (overwrite->written ||
             (writes && !(item->stage && reads_only_what_it_writes(overwrite, item->stage)))))
            return false;
        overwrite->written |= writes;
    }
    return true;
}

static bool state_updates_in_place(Job *job, const Array *state) {
    const Size *done = size_plus(scan_progress(state->scan), 1);
    Overwrite overwrite = {job, state, state, size_mod(done, size_constant(done->pool, 2)), false};
    return is_safe(&overwrite, state->scan->body);
}

void schedule_in_place(Schedule *schedule) {
    FOR_EACH (array, schedule->arrays)
        array->in_place = array->scan && state_updates_in_place(schedule->job, array);
}

bool schedule_result_can_replace(const Schedule *schedule, int result, int parameter) {
    const Array *old = schedule->arrays.items[parameter];
    const Array *new = schedule->arrays.items[schedule->graph->parameters.count + result];
    if (old->dtype != new->dtype || !shape_equal(&old->shape, &new->shape))
        return false;
    return is_safe(&(Overwrite){schedule->job, old, new, NULL, false}, schedule->run);
}
