#include "passes/schedule/schedule.h"

Item *item_create(Job *job, Item model) {
    return job_copy(job, &model, 1, sizeof model);
}

static void collect_stages(Job *job, const Item *item, Stages *stages) {
    if (item->stage)
        VEC_PUSH(job, *stages, item->stage);
    FOR_EACH (inner, item->body)
        collect_stages(job, inner, stages);
}

Stages item_stages(Job *job, const Item *item) {
    Stages stages = {0};
    collect_stages(job, item, &stages);
    return stages;
}

Stages item_preloads(Job *job, const Item *item) {
    Stages stages = item_stages(job, item), preloads = {0};
    FOR_EACH (stage, stages)
        FOR_EACH (product, stage->products)
            if (product->plan.preload)
                VEC_PUSH(job, preloads, product->plan.preload);
    return preloads;
}

static void collect_kernels(Job *job, Item *item, Items *kernels) {
    if (item->kind == ITEM_KERNEL) {
        VEC_PUSH(job, *kernels, item);
        return;
    }
    FOR_EACH (inner, item->body)
        collect_kernels(job, inner, kernels);
}

Items item_kernels(Job *job, Item *item) {
    Items kernels = {0};
    collect_kernels(job, item, &kernels);
    return kernels;
}

Item *schedule_whole(const Schedule *schedule) {
    Item *whole = NEW(schedule->job, Item);
    FOR_EACH (item, schedule->prepare)
        VEC_PUSH(schedule->job, whole->body, item);
    FOR_EACH (item, schedule->run)
        VEC_PUSH(schedule->job, whole->body, item);
    return whole;
}

bool item_has_scan(const Item *item) {
    FOR_EACH (inner, item->body)
        if (item_has_scan(inner))
            return true;
    return item->scan != NULL;
}

bool item_steps_together(const Item *item) {
    return item->scan && item->distribution.team != TEAM_BLOCKS;
}

Buffer *buffer_create(Schedule *schedule, const char *name, DType dtype, Shape shape) {
    Buffer *buffer = NEW(schedule->job, Buffer);
    *buffer = (Buffer){.id = schedule->buffers.count,
                       .role = BUFFER_TEMPORARY,
                       .name = name,
                       .dtype = dtype,
                       .shape = shape};
    VEC_PUSH(schedule->job, schedule->buffers, buffer);
    return buffer;
}

const Stage *item_library_call(const Item *item) {
    const Stage *stage = item->kind == ITEM_KERNEL ? item->body.items[0]->stage : item->stage;
    return stage && stage->call ? stage : NULL;
}

bool items_conflict(Job *job, const Item *a, const Item *b) {
    Stages ours = item_stages(job, a), theirs = item_stages(job, b);
    FOR_EACH (our, ours)
        FOR_EACH (their, theirs)
            if (stages_conflict(our, their))
                return true;
    return false;
}

double item_panel_bytes(Job *job, const Item *item) {
    double bytes = 0;
    Stages stages = item_stages(job, item);
    FOR_EACH (stage, stages)
        bytes += stage_panel_bytes(stage);
    return bytes;
}

const Size *scan_progress(const Item *scan) {
    const Size *step = scan->step->size;
    return scan->scan->attr.reverse ? size_sub(size_plus(scan_iterations(scan->scan), -1), step)
                                    : step;
}

static const Size *body_work(SizePool *pool, const Item *item,
                             const Size *(*work)(SizePool *, const Item *)) {
    const Size *total = size_constant(pool, 0);
    FOR_EACH (inner, item->body)
        total = size_add(total, work(pool, inner));
    return item->scan ? size_mul(total, size_ceiling(scan_iterations(item->scan))) : total;
}

const Size *item_work(SizePool *pool, const Item *item) {
    return item->stage ? stage_work(pool, item->stage) : body_work(pool, item, item_work);
}

const Size *item_parallel_work(SizePool *pool, const Item *item) {
    return item->tiled_axes.count ? item_work(pool, item)
                                  : body_work(pool, item, item_parallel_work);
}

const Size *item_serial_work(SizePool *pool, const Item *item) {
    if (item->tiled_axes.count || (item->stage && item->stage->condition.flag))
        return size_constant(pool, 0);
    return item->stage ? stage_work(pool, item->stage) : body_work(pool, item, item_serial_work);
}

const BufferUse *find_buffer_uses(const Schedule *schedule) {
    BufferUse *uses = NEW_ARRAY(schedule->job, BufferUse, schedule->buffers.count);
    Items kernels = item_kernels(schedule->job, schedule_whole(schedule));
    FOR_EACH (kernel, kernels) {
        Stages stages = item_stages(schedule->job, kernel);
        FOR_EACH (stage, stages) {
            FOR_EACH (access, stage->accesses) {
                BufferUse *use = &uses[access->place.buffer->id];
                use->kernels += use->kernel != kernel;
                use->kernel = kernel;
                use->writer = access->writes ? kernel : use->writer;
                use->is_read |= access->reads;
            }
        }
    }
    return uses;
}
