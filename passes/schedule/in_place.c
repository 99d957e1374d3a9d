// When one buffer can be written over another: a state's new copy over its old one, or a result
// over a parameter.
//
// The rule is that each old element is done with by the time the new one is written. Within a
// stage, a point's loads come before its stores.
#include "passes/schedule/schedule.h"

typedef struct {
    Job *job;
    const Buffer *old, *new;
    const Size *new_copy; // of a state, whose two copies are one buffer
    bool written;
    // Unless it is NULL, scans may pass over the two buffers together. It has for each dimension
    // where the part begins that the steps around the present item keep to.
    const Shape *window;
} Overwrite;

static bool reads_old(const Overwrite *overwrite, const Access *access) {
    return access->reads && access->place.buffer == overwrite->old &&
           (!overwrite->new_copy || access->place.index[0] != overwrite->new_copy);
}

static bool writes_new(const Overwrite *overwrite, const Access *access) {
    return access->writes && access->place.buffer == overwrite->new;
}

static bool same_element(const Overwrite *overwrite, Place a, Place b) {
    for (int d = overwrite->new_copy != NULL; d < a.buffer->shape.rank; d++)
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

// If each step keeps to its own stretch of this dimension, returns how long the stretches are.
static const Size *stretch_of_step(const Overwrite *overwrite, const Item *scan, int d) {
    const Size *stretch = NULL, *zero = size_constant(scan->step->size->pool, 0);
    Stages stages = item_stages(overwrite->job, scan);
    FOR_EACH (stage, stages) {
        FOR_EACH (access, stage->accesses) {
            if (!reads_old(overwrite, access) && !writes_new(overwrite, access))
                continue;
            const Size *index = access->place.index[d];
            const Size *stride = stage->call ? NULL : size_stride(index, scan->step);
            if (!stride || stride->has_variables || (stretch && stride != stretch))
                return NULL;
            stretch = stride;
            const Size *within = size_sub(size_sub(index, overwrite->window->dims[d]),
                                          size_mul(stretch, scan->step->size));
            if (!size_at_most(zero, within) || !size_at_most(size_plus(within, 1), stretch))
                return NULL;
        }
    }
    return stretch;
}

static bool is_safe(Overwrite *overwrite, Items items);

// Steps that keep apart cannot harm one another, so only the order within a step matters. Threads
// that share the steps are not provided for.
static bool steps_are_safe(const Overwrite *overwrite, const Item *scan) {
    FOR_EACH (item, scan->body)
        if (item->kind == ITEM_KERNEL)
            return false;
    for (int d = 0; overwrite->window && d < overwrite->window->rank; d++) {
        const Size *stretch = stretch_of_step(overwrite, scan, d);
        if (!stretch)
            continue;
        Shape window = *overwrite->window;
        window.dims[d] = size_add(window.dims[d], size_mul(stretch, scan->step->size));
        Overwrite step = *overwrite;
        step.window = &window;
        return is_safe(&step, scan->body);
    }
    return false;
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
        if (reads && overwrite->written)
            return false;
        if (reads && writes &&
            !(item->stage ? reads_only_what_it_writes(overwrite, item->stage)
                          : steps_are_safe(overwrite, item)))
            return false;
        overwrite->written |= writes;
    }
    return true;
}

static bool state_updates_in_place(Job *job, const Buffer *state) {
    const Size *done = size_plus(scan_progress(state->scan), 1);
    Overwrite overwrite = {job,   state, state, size_mod(done, size_constant(done->pool, 2)),
                           false, NULL};
    return is_safe(&overwrite, state->scan->body);
}

void schedule_in_place(Schedule *schedule) {
    FOR_EACH (buffer, schedule->buffers)
        buffer->in_place =
            buffer->in_place || (buffer->scan && state_updates_in_place(schedule->job, buffer));
}

// Grouping makes sure that two threads never touch the same part of a state. It does not know that
// a result may replace a parameter, so that case is checked below.

static unsigned dims_indexed_by(Place place, const Axis *axis) {
    unsigned dims = 0;
    for (int d = 0; d < place.buffer->shape.rank; d++)
        dims |= (unsigned)(place.index[d] == axis->position->size) << d;
    return dims;
}

// Whether each tile along the tiled axis has its own part of both buffers.
static bool axis_keeps_apart(const Overwrite *overwrite, Stages stages, const TiledAxis *tiled) {
    unsigned dims = ~0U;
    FOR_EACH (stage, stages)
        FOR_EACH (access, stage->accesses)
            if (reads_old(overwrite, access) || writes_new(overwrite, access))
                dims &= dims_indexed_by(access->place, tiled->axes.items[stage_index]);
    return dims != 0;
}

// Kernels with no barrier between them run at the same time, and so do the tiles of one.
static bool is_safe_in_parallel(const Overwrite *overwrite, Items kernels) {
    bool is_being_read = false;
    FOR_EACH (kernel, kernels) {
        Stages stages = item_stages(overwrite->job, kernel);
        int readers = 0, writers = 0, users = 0;
        FOR_EACH (stage, stages) {
            bool reads = stage_has(overwrite, stage, reads_old);
            bool writes = stage_has(overwrite, stage, writes_new);
            readers += reads;
            writers += writes;
            users += reads || writes;
        }
        is_being_read &= !kernel->waits;
        if (writers && is_being_read)
            return false;
        FOR_EACH (tiled, kernel->tiled_axes)
            if (readers && writers && users > 1 && !axis_keeps_apart(overwrite, stages, tiled))
                return false;
        is_being_read |= readers > 0 && !item_steps_together(kernel); // which ends with a barrier
    }
    return true;
}

static bool can_replace(const Schedule *schedule, int result, int parameter, bool streams) {
    const Buffer *old = schedule->buffers.items[parameter];
    const Buffer *new = schedule->buffers.items[schedule->graph->parameters.count + result];
    if (old->dtype != new->dtype || !shape_equal(&old->shape, &new->shape))
        return false;
    Shape origin = old->shape;
    for (int d = 0; d < origin.rank; d++)
        origin.dims[d] = size_constant(schedule->sizes, 0);
    Overwrite overwrite = {schedule->job, old, new, NULL, false, streams ? &origin : NULL};
    return is_safe(&overwrite, schedule->run) && is_safe_in_parallel(&overwrite, schedule->run);
}

bool schedule_result_can_replace(const Schedule *schedule, int result, int parameter) {
    return can_replace(schedule, result, parameter, false);
}

bool schedule_result_can_stream_over(const Schedule *schedule, int result, int parameter) {
    return can_replace(schedule, result, parameter, true);
}

KeptLayout schedule_kept_layout(const Schedule *schedule, int parameter) {
    const Graph *graph = schedule->graph;
    const Buffer *buffer =
        schedule->buffers
            .items[graph->parameters.count + graph->parameters.items[parameter].kept.result];
    return (KeptLayout){buffer->bytes->constant,
                        buffer->scan ? scan_iterations(buffer->scan->scan) : NULL};
}
