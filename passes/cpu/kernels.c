// Groups stages and scans into kernels, and chooses how each scan runs.
//
// A scan whose rows are independent goes whole into a kernel: each thread then takes its rows
// through all the steps, with no barrier. If that would starve the threads, they run the scan
// together instead, sharing out the kernels of each step.
#include "passes/cpu/cpu.h"

#include <math.h>

enum {
    PARALLEL_WORK = 200000, // less than this is not worth a barrier
    MOST_ITEMS = 32,        // in a kernel; it bounds the time to find tiled axes
    MOST_TERMS = 2000,      // in a kernel; LLVM's time grows faster than a function's length
    FAR_LIGHTER = 8,
};

static double work_of(const Schedule *schedule, const Item *item) {
    return size_estimate(item_work(schedule->sizes, item));
}

static bool is_small(const Schedule *schedule, const Item *item) {
    const Size *work = item_work(schedule->sizes, item);
    return size_at_most(work, size_constant(schedule->sizes, PARALLEL_WORK - 1));
}

// Whether the kernel has an efficient piece for every thread.
static bool feeds_threads(const Schedule *schedule, const Item *kernel) {
    Stages stages = item_stages(schedule->job, kernel);
    double pieces = 1;
    FOR_EACH (tiled, kernel->tiled_axes) {
        AxisRole role = axis_role(schedule->sizes, stages, tiled);
        bool waits_for_weights =
            role.rows && !role.lanes && panels_overflow(schedule->target, stages);
        int least =
            waits_for_weights ? ROWS_THAT_HIDE_A_MISS : axis_granule(schedule->target, role);
        pieces *= fmax(1, floor(size_estimate(tiled->extent) / least));
    }
    return kernel->tiled_axes.count &&
           (pieces >= schedule->target->threads || is_small(schedule, kernel));
}

static bool keeps_outermost_axis(const Item *part, const Item *whole) {
    FOR_EACH (tiled, whole->tiled_axes)
        FOR_EACH (axis, tiled->axes)
            if (part->tiled_axes.count && axis == part->tiled_axes.items[0]->axes.items[0])
                return true;
    return false;
}

static int count_terms(const Item *item) {
    int count = item->stage ? item->stage->terms.count : 0;
    FOR_EACH (inner, item->body)
        count += count_terms(inner);
    return count;
}

static bool has_room(const Item *kernel, const Item *next) {
    return kernel->body.count < MOST_ITEMS && count_terms(kernel) + count_terms(next) <= MOST_TERMS;
}

// The kernel with the work of `next` after its own, if that is legal and pays.
static Item *joined(const Schedule *schedule, const Item *kernel, const Item *next) {
    if (kernel->kind != ITEM_KERNEL || !kernel->tiled_axes.count || !next->tiled_axes.count ||
        !has_room(kernel, next))
        return NULL;
    Item *both = kernel_of(schedule, kernel->body, next->body);
    if (!feeds_threads(schedule, both))
        return NULL;
    // Light work must not decide how heavy work walks through memory.
    double first = work_of(schedule, kernel), second = work_of(schedule, next);
    if ((first > FAR_LIGHTER * second && !keeps_outermost_axis(kernel, both)) ||
        (second > FAR_LIGHTER * first && !keeps_outermost_axis(next, both)))
        return NULL;
    bool loses_nothing = both->tiled_axes.count == kernel->tiled_axes.count &&
                         both->tiled_axes.count == next->tiled_axes.count;
    return loses_nothing || items_conflict(schedule->job, kernel, next) ? both : NULL;
}

static Items group(const Schedule *schedule, Items items);

// The scan as all threads run it together, if at least half of its work can then be shared.
static Item *run_together(const Schedule *schedule, const Item *scan) {
    Item *together = item_create(schedule->job, *scan);
    together->recurrence.kind = RECURRENCE_COOPERATIVE;
    together->body = group(schedule, scan->body);
    return 2 * size_estimate(item_parallel_work(schedule->sizes, together)) >
                   work_of(schedule, scan)
               ? together
               : NULL;
}

static Item *on_its_own(const Schedule *schedule, Item *kernel) {
    const Item *item = VEC_LAST(kernel->body);
    bool suffices = item->stage || feeds_threads(schedule, kernel) || is_small(schedule, kernel);
    Item *together = suffices ? NULL : run_together(schedule, item);
    return together ? together : kernel;
}

static bool is_one_piece(const Schedule *schedule, const Item *kernel) {
    Stages stages = item_stages(schedule->job, kernel);
    FOR_EACH (tiled, kernel->tiled_axes) {
        int granule = axis_granule(schedule->target, axis_role(schedule->sizes, stages, tiled));
        if (!size_at_most(tiled->extent, size_constant(schedule->sizes, granule)))
            return false;
    }
    return true;
}

static bool is_serial(const Item *item) {
    return item->kind == ITEM_KERNEL && item->tiled_axes.count == 0 && !item_library_call(item);
}

// A small kernel runs on one thread. Neighbours of that kind are merged, which saves their
// barriers.
static Items merge_serial(const Schedule *schedule, Items kernels) {
    Items merged = {0};
    FOR_EACH (kernel, kernels) {
        if (kernel->kind == ITEM_KERNEL &&
            (is_small(schedule, kernel) || is_one_piece(schedule, kernel)))
            kernel->tiled_axes.count = 0;
        if (!merged.count || !is_serial(VEC_LAST(merged)) || !is_serial(kernel) ||
            !has_room(VEC_LAST(merged), kernel)) {
            VEC_PUSH(schedule->job, merged, kernel);
            continue;
        }
        FOR_EACH (item, kernel->body)
            VEC_PUSH(schedule->job, VEC_LAST(merged)->body, item);
    }
    return merged;
}

static bool is_start(const Item *item) {
    return item->stage && item->stage->kind == STAGE_START;
}

// Makes a kernel of the item at this position. The stages that start a scan's states share its
// kernel, unless they are too many or the threads would then starve.
static Item *kernel_at(const Schedule *schedule, Items items, int at) {
    int end = at;
    while (is_start(items.items[end]) && end - at < MOST_ITEMS)
        end++;
    end = is_start(items.items[end]) ? at : end;
    Item *kernel = kernel_of(schedule, (Items){0}, (Items){items.items + at, end + 1 - at, 0});
    return end == at || feeds_threads(schedule, kernel)
               ? kernel
               : kernel_of(schedule, (Items){0}, (Items){items.items + at, 1, 0});
}

static Items group(const Schedule *schedule, Items items) {
    Items kernels = {0};
    for (int at = 0; at < items.count;) {
        Item *alone = kernel_at(schedule, items, at);
        at += alone->body.count;
        Item *longer = kernels.count ? joined(schedule, VEC_LAST(kernels), alone) : NULL;
        if (longer)
            VEC_LAST(kernels) = longer;
        else
            VEC_PUSH(schedule->job, kernels, on_its_own(schedule, alone));
    }
    return merge_serial(schedule, kernels);
}

static void note_scans(Graph *graph, const Item *item, const char *how) {
    if (item->kind == ITEM_KERNEL)
        how = item->tiled_axes.count
                  ? "its rows are independent, so threads share them and never wait"
                  : "one thread runs it";
    if (item->scan && !item->scan->attr.block)
        graph_note(graph, "scan", item->scan, "one time loop: %s", how);
    FOR_EACH (inner, item->body)
        note_scans(graph, inner, how);
}

void cpu_group(Schedule *schedule) {
    schedule->prepare = group(schedule, schedule->prepare);
    schedule->run = group(schedule, schedule->run);
    note_scans(schedule->graph, &(Item){.body = schedule->run},
               "threads share the work of each step, and meet at barriers");
}
