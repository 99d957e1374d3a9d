// A split gives each stage one axis, and each array that the stages pass among themselves one
// dimension, such that every access indexes that dimension by that axis alone.
#include "passes/splits.h"

#include "passes/products.h"

#include <string.h>

enum { UNSET = -1, PIECE_OF_A_ROW = 64 };

// An access to an array that is passed among the stages.
typedef struct {
    int stage, array; // positions in the search's lists
    Place place;
} Link;

typedef struct {
    Job *job;
    const Item *kernel;
    Stages stages;
    VEC(Access *) arrays; // a write to each one that is passed on
    VEC(Link) links;
    unsigned *taken; // by stage: the axes of the splits found so far
} Search;

// One choice for each stage, then one for each array.
typedef int Choices[];

static bool holds_scan(const Item *item, const Node *scan) {
    FOR_EACH (inner, item->body)
        if (holds_scan(inner, scan))
            return true;
    return item->scan == scan;
}

// Within one step, the two copies of a state are two arrays.
static bool same_memory(const Search *search, Place a, Place b) {
    const Array *array = a.array;
    if (array != b.array || !array->scan || array->in_place)
        return array == b.array;
    return a.index[0] == b.index[0] || holds_scan(search->kernel, array->scan->scan);
}

static int position_of(const Search *search, Place place) {
    FOR_EACH (known, search->arrays)
        if (same_memory(search, known->place, place))
            return known_index;
    return UNSET;
}

// Writes alone never meet, since each element of an array is written once; but for a state's.
static bool is_passed_on(const Search *search, Place written) {
    FOR_EACH (stage, search->stages)
        FOR_EACH (access, stage->accesses)
            if (access->reads && same_memory(search, access->place, written))
                return true;
    return written.array->scan && holds_scan(search->kernel, written.array->scan->scan);
}

static void find_links(Search *search) {
    FOR_EACH (stage, search->stages)
        FOR_EACH (access, stage->accesses)
            if (access->writes && position_of(search, access->place) == UNSET &&
                is_passed_on(search, access->place))
                VEC_PUSH(search->job, search->arrays, access);
    FOR_EACH (stage, search->stages) {
        FOR_EACH (access, stage->accesses) {
            int array = position_of(search, access->place);
            if (array != UNSET)
                VEC_PUSH(search->job, search->links, (Link){stage_index, array, access->place});
        }
    }
}

static bool mentions_step(const Size *size, const Item *item) {
    FOR_EACH (inner, item->body)
        if (mentions_step(size, inner))
            return true;
    return item->step && size_mentions(size, item->step);
}

static bool can_split(const Search *search, int position, int a, const Size *extent) {
    const Stage *stage = search->stages.items[position];
    if (stage->axes[a].reduced || stage->axes[a].extent != extent ||
        search->taken[position] >> a & 1)
        return false;
    for (int other = 0; other < a; other++)
        if (size_mentions(extent, stage->axes[other].position))
            return false;
    return !mentions_step(extent, search->kernel);
}

// Makes the link's two choices agree, given either. False if they cannot.
static bool follow(const Search *search, const Link *link, const Size *extent, int *axis,
                   int *dim) {
    const Stage *stage = search->stages.items[link->stage];
    for (int a = 0; a < stage->axis_count; a++) {
        for (int d = 0; d < link->place.array->shape.rank && (*axis == UNSET || *axis == a); d++) {
            if ((*dim == UNSET || *dim == d) &&
                link->place.index[d] == stage->axes[a].position->size &&
                link->place.array->shape.dims[d] == extent &&
                can_split(search, link->stage, a, extent)) {
                *axis = a;
                *dim = d;
                return true;
            }
        }
    }
    return false;
}

static bool propagate(const Search *search, const Size *extent, Choices choices) {
    for (bool news = true; news;) {
        news = false;
        for (int i = 0; i < search->links.count; i++) {
            const Link *link = &search->links.items[i];
            int *axis = &choices[link->stage], *dim = &choices[search->stages.count + link->array];
            if (*axis == UNSET && *dim == UNSET)
                continue;
            news |= *axis == UNSET || *dim == UNSET;
            if (!follow(search, link, extent, axis, dim))
                return false;
        }
    }
    return true;
}

// Gives the stage this axis and follows that through; if that fails, changes nothing.
static bool try_axis(const Search *search, int position, int a, const Size *extent,
                     Choices choices) {
    if (!can_split(search, position, a, extent))
        return false;
    size_t count = (size_t)search->stages.count + (size_t)search->arrays.count;
    int *trial = job_copy(search->job, choices, count, sizeof(int));
    trial[position] = a;
    if (!propagate(search, extent, trial))
        return false;
    memcpy(choices, trial, count * sizeof(int));
    return true;
}

// The split that has this axis of the first stage, or NULL. A stage that shares no array with the
// others may take any axis of the same extent.
static Split *split_from(Search *search, int first_axis) {
    int count = search->stages.count + search->arrays.count;
    int *choices = NEW_ARRAY(search->job, int, count);
    for (int i = 0; i < count; i++)
        choices[i] = UNSET;
    Split *split = NEW(search->job, Split);
    split->extent = search->stages.items[0]->axes[first_axis].extent;
    if (!try_axis(search, 0, first_axis, split->extent, choices))
        return NULL;
    FOR_EACH (stage, search->stages) {
        for (int a = 0; a < stage->axis_count && choices[stage_index] == UNSET; a++)
            try_axis(search, stage_index, a, split->extent, choices);
        if (choices[stage_index] == UNSET)
            return NULL;
        VEC_PUSH(search->job, split->axes, &stage->axes[choices[stage_index]]);
    }
    for (int i = 0; i < search->stages.count; i++)
        search->taken[i] |= 1U << choices[i];
    return split;
}

static Splits find_splits(const Schedule *schedule, const Item *kernel) {
    Search search = {
        .job = schedule->job, .kernel = kernel, .stages = item_stages(schedule->job, kernel)};
    search.taken = NEW_ARRAY(search.job, unsigned, search.stages.count);
    find_links(&search);
    Splits splits = {0};
    for (int a = 0; search.stages.count && a < search.stages.items[0]->axis_count; a++) {
        Split *split = split_from(&search, a);
        if (split)
            VEC_PUSH(search.job, splits, split);
    }
    return splits;
}

Item *kernel_of(const Schedule *schedule, Items first, Items second) {
    Item *kernel = item_create(schedule->job, (Item){.kind = ITEM_KERNEL});
    for (int i = 0; i < first.count + second.count; i++)
        VEC_PUSH(schedule->job, kernel->body,
                 i < first.count ? first.items[i] : second.items[i - first.count]);
    kernel->splits = find_splits(schedule, kernel);
    return kernel;
}

void start_tiles(const Item *kernel) {
    FOR_EACH (split, kernel->splits) {
        split->tile = size_max(size_constant(split->extent->pool, 1), size_ceiling(split->extent));
        FOR_EACH (axis, split->axes)
            axis->split = split;
    }
}

double tile_estimate(const Axis *axis) {
    return size_estimate(axis->split ? axis->split->tile : axis->extent);
}

const Size *tile_count(const Split *split) {
    bool whole =
        size_at_most(split->extent, split->tile) || split->tile == size_ceiling(split->extent);
    return whole ? size_constant(split->tile->pool, 1) : size_ceil_div(split->extent, split->tile);
}

void number_tiles(const Schedule *schedule, const Item *kernel) {
    FOR_EACH (split, kernel->splits) {
        const Size *count = tile_count(split);
        bool whole = size_is(count, 1);
        split->number = size_new_variable(schedule->sizes,
                                          job_format(schedule->job, "tile%d", split_index), count);
        split->start =
            whole ? size_constant(schedule->sizes, 0) : size_mul(split->number->size, split->tile);
        split->length =
            whole ? split->extent : size_min(split->tile, size_sub(split->extent, split->start));
    }
}

SplitRole split_role(SizePool *pool, Stages stages, const Split *split) {
    SplitRole role = {0};
    double most_work = -1;
    FOR_EACH (stage, stages) {
        int a = (int)(split->axes.items[stage_index] - stage->axes);
        bool innermost = a == stage->axis_count - 1;
        role.columns |= stage->products.count && innermost;
        role.rows |= stage->products.count && !(stage_panel_axes(stage) >> a & 1);
        double work = size_estimate(stage_work(pool, stage));
        role.lanes = work > most_work ? innermost : role.lanes;
        most_work = work > most_work ? work : most_work;
    }
    role.lanes |= role.columns;
    return role;
}

int split_granule(const Target *target, SplitRole role) {
    return role.columns ? target_lanes(target, DTYPE_F32) : role.lanes ? PIECE_OF_A_ROW : 1;
}

bool panels_overflow(const Target *target, Stages stages) {
    double bytes = 0;
    FOR_EACH (stage, stages)
        bytes += stage_panel_bytes(stage);
    return bytes > 0.75 * (double)target->l2_bytes;
}
