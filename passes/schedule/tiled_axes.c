// Searches for the axes that a kernel can be tiled along. It picks one axis of each stage, and one
// dimension of each buffer that the stages pass among themselves. Every access must then index that
// dimension by that axis and nothing else.
#include "passes/schedule/tiled_axes.h"

#include "support/table.h"

enum { UNSET = -1 };

// A buffer, or one copy of a state, since within one step the two copies are like two buffers.
typedef struct {
    const Buffer *buffer;
    const Size *copy;
    bool is_read, is_written;
    int choice; // its position among the choices, if it is passed among the stages
} Memory;

// An access to memory that is passed among the stages.
typedef struct {
    int stage, buffer; // positions among the choices
    Place place;
} Link;
typedef VEC(Link *) Links;

typedef struct {
    Job *job;
    Stages stages;
    Items scans;
    Table memories;
    VEC(Links) links; // by choice
    VEC(int) made;    // the choices of the attempt at hand, in order
    unsigned *taken;  // by stage: the axes of the tiled axes found so far
} Search;

// One choice for each stage, then one for each buffer.
typedef int Choices[];

static void find_scans(Search *search, Items items) {
    FOR_EACH (item, items) {
        if (item->scan)
            VEC_PUSH(search->job, search->scans, item);
        find_scans(search, item->body);
    }
}

static bool is_own_state(const Search *search, const Buffer *buffer) {
    for (int i = 0; buffer->scan && i < search->scans.count; i++)
        if (search->scans.items[i]->scan == buffer->scan->scan)
            return true;
    return false;
}

static bool same_memory(const void *left, const void *right) {
    const Memory *a = left, *b = right;
    return a->buffer == b->buffer && a->copy == b->copy;
}

static Memory *memory_at(Search *search, Place place) {
    const Buffer *buffer = place.buffer;
    bool has_copies = buffer->scan && !buffer->in_place && !is_own_state(search, buffer);
    Memory key = {buffer, has_copies ? place.index[0] : NULL, .choice = UNSET};
    uint64_t hash = hash_mix(0, (uint64_t)buffer->id);
    Memory *memory = table_find(&search->memories, hash, same_memory, &key);
    if (!memory) {
        memory = job_copy(search->job, &key, 1, sizeof key);
        table_insert(search->job, &search->memories, hash, memory);
    }
    return memory;
}

// A buffer that is only written links no stages, since each element is written once. A state is the
// exception, as every step writes it again.
static void link_if_passed_on(Search *search, int stage, Place place) {
    Memory *memory = memory_at(search, place);
    if (!memory->is_written || !(memory->is_read || is_own_state(search, place.buffer)))
        return;
    if (memory->choice == UNSET) {
        memory->choice = search->links.count;
        VEC_PUSH(search->job, search->links, (Links){0});
    }
    Link *link = job_copy(search->job, &(Link){stage, memory->choice, place}, 1, sizeof(Link));
    VEC_PUSH(search->job, search->links.items[link->stage], link);
    VEC_PUSH(search->job, search->links.items[link->buffer], link);
}

static void find_links(Search *search) {
    FOR_EACH (stage, search->stages) {
        VEC_PUSH(search->job, search->links, (Links){0});
        FOR_EACH (access, stage->accesses) {
            Memory *memory = memory_at(search, access->place);
            memory->is_read |= access->reads;
            memory->is_written |= access->writes;
        }
    }
    FOR_EACH (stage, search->stages)
        FOR_EACH (access, stage->accesses)
            link_if_passed_on(search, stage_index, access->place);
}

static bool mentions_step(const Search *search, const Size *size) {
    for (int i = 0; size->has_variables && i < search->scans.count; i++)
        if (size_mentions(size, search->scans.items[i]->step))
            return true;
    return false;
}

static bool can_tile(const Search *search, int position, int a, const Size *extent) {
    const Stage *stage = search->stages.items[position];
    if (stage->axes[a].reduced || stage->axes[a].extent != extent ||
        search->taken[position] >> a & 1)
        return false;
    for (int other = 0; other < a; other++)
        if (size_mentions(extent, stage->axes[other].position))
            return false;
    return !mentions_step(search, extent);
}

// Makes the link's two choices agree, given either. False if they cannot.
static bool follow(const Search *search, const Link *link, const Size *extent, int *axis,
                   int *dim) {
    const Stage *stage = search->stages.items[link->stage];
    for (int a = 0; a < stage->axis_count; a++) {
        for (int d = 0; d < link->place.buffer->shape.rank && (*axis == UNSET || *axis == a); d++) {
            if ((*dim == UNSET || *dim == d) &&
                link->place.index[d] == stage->axes[a].position->size &&
                link->place.buffer->shape.dims[d] == extent &&
                can_tile(search, link->stage, a, extent)) {
                *axis = a;
                *dim = d;
                return true;
            }
        }
    }
    return false;
}

static bool propagate(Search *search, const Size *extent, Choices choices) {
    for (int i = 0; i < search->made.count; i++) {
        Links links = search->links.items[search->made.items[i]];
        FOR_EACH (link, links) {
            int *axis = &choices[link->stage], *dim = &choices[link->buffer];
            if (*axis == UNSET || *dim == UNSET)
                VEC_PUSH(search->job, search->made, *axis == UNSET ? link->stage : link->buffer);
            if (!follow(search, link, extent, axis, dim))
                return false;
        }
    }
    return true;
}

// Gives the stage this axis and follows that through; if that fails, changes nothing.
static bool try_axis(Search *search, int position, int a, const Size *extent, Choices choices) {
    if (!can_tile(search, position, a, extent))
        return false;
    choices[position] = a;
    search->made.count = 0;
    VEC_PUSH(search->job, search->made, position);
    if (propagate(search, extent, choices))
        return true;
    for (int i = 0; i < search->made.count; i++)
        choices[search->made.items[i]] = UNSET;
    return false;
}

// The tiled axis that has this axis of the first stage, or NULL. A stage that shares no buffer with
// the others may take any axis of the same extent.
static TiledAxis *tiled_axis_from(Search *search, int first_axis) {
    int count = search->links.count;
    int *choices = NEW_ARRAY(search->job, int, count);
    for (int i = 0; i < count; i++)
        choices[i] = UNSET;
    TiledAxis *tiled = NEW(search->job, TiledAxis);
    tiled->extent = search->stages.items[0]->axes[first_axis].extent;
    if (!try_axis(search, 0, first_axis, tiled->extent, choices))
        return NULL;
    FOR_EACH (stage, search->stages) {
        for (int a = 0; a < stage->axis_count && choices[stage_index] == UNSET; a++)
            try_axis(search, stage_index, a, tiled->extent, choices);
        if (choices[stage_index] == UNSET)
            return NULL;
        VEC_PUSH(search->job, tiled->axes, &stage->axes[choices[stage_index]]);
    }
    for (int i = 0; i < search->stages.count; i++)
        search->taken[i] |= 1U << choices[i];
    return tiled;
}

static TiledAxes find_tiled_axes(const Schedule *schedule, const Item *kernel) {
    Search search = {.job = schedule->job, .stages = item_stages(schedule->job, kernel)};
    search.taken = NEW_ARRAY(search.job, unsigned, search.stages.count);
    find_scans(&search, kernel->body);
    find_links(&search);
    TiledAxes tiled_axes = {0};
    for (int a = 0; search.stages.count && a < search.stages.items[0]->axis_count; a++) {
        TiledAxis *tiled = tiled_axis_from(&search, a);
        if (tiled)
            VEC_PUSH(search.job, tiled_axes, tiled);
    }
    return tiled_axes;
}

Item *kernel_of(const Schedule *schedule, Items first, Items second) {
    Item *kernel = item_create(schedule->job, (Item){.kind = ITEM_KERNEL});
    for (int i = 0; i < first.count + second.count; i++)
        VEC_PUSH(schedule->job, kernel->body,
                 i < first.count ? first.items[i] : second.items[i - first.count]);
    kernel->tiled_axes = find_tiled_axes(schedule, kernel);
    return kernel;
}

void start_tiles(const Item *kernel) {
    FOR_EACH (tiled, kernel->tiled_axes) {
        tiled->tile = size_max(size_constant(tiled->extent->pool, 1), size_ceiling(tiled->extent));
        FOR_EACH (axis, tiled->axes)
            axis->tiled = tiled;
    }
}

void clear_tiles(Job *job, const Item *item) {
    Stages stages = item_stages(job, item);
    FOR_EACH (stage, stages)
        for (int a = 0; a < stage->axis_count; a++)
            stage->axes[a].tiled = NULL;
}

double tile_estimate(const Axis *axis) {
    return size_estimate(axis->tiled ? axis->tiled->tile : axis->extent);
}

const Size *tile_count(const TiledAxis *tiled) {
    bool whole =
        size_at_most(tiled->extent, tiled->tile) || tiled->tile == size_ceiling(tiled->extent);
    return whole ? size_constant(tiled->tile->pool, 1) : size_ceil_div(tiled->extent, tiled->tile);
}

static void number_inner_tiles(SizePool *pool, TiledAxis *tiled) {
    const TiledAxis *outer = tiled->within;
    tiled->number = size_new_variable(pool, "part", size_ceil_div(outer->tile, tiled->tile));
    const Size *before = size_mul(tiled->number->size, tiled->tile);
    tiled->start = size_add(outer->start, before);
    tiled->length =
        size_min(tiled->tile, size_max(size_constant(pool, 0), size_sub(outer->length, before)));
}

void number_tiles(const Schedule *schedule, const Item *kernel) {
    FOR_EACH (tiled, kernel->tiled_axes) {
        if (tiled->within) {
            number_inner_tiles(schedule->sizes, tiled);
            continue;
        }
        const Size *count = tile_count(tiled);
        bool whole = size_is(count, 1);
        const char *name =
            job_format(schedule->job, "%s%d", kernel->scan ? "team" : "tile", tiled_index);
        tiled->number = size_new_variable(schedule->sizes, name, count);
        tiled->start =
            whole ? size_constant(schedule->sizes, 0) : size_mul(tiled->number->size, tiled->tile);
        tiled->length =
            whole ? tiled->extent : size_min(tiled->tile, size_sub(tiled->extent, tiled->start));
    }
}

// Along which neighbours in memory lie, or -1.
static int inner_dim(const Buffer *buffer) {
    if (buffer->role != BUFFER_PARAMETER)
        return shape_last_dim(&buffer->shape);
    int d = buffer->shape.rank - 1;
    while (d >= 0 && (size_is(buffer->shape.dims[d], 1) || !size_is(buffer->strides[d], 1)))
        d--;
    return d;
}

// Chunks of steps lie far apart within one row, and are streams as rows are.
static bool stays_or_leaps(const Size *index, const Atom *position) {
    const Size *stride = size_stride(index, position);
    return stride && (size_is(stride, 0) || !size_is_constant(stride));
}

// Whether the stage takes one element in each step from each of the caller's rows along this axis.
static bool steps_along_rows(const Stage *stage, const Axis *axis) {
    FOR_EACH (access, stage->accesses) {
        Place place = access->place;
        int last = buffer_is_callers(place.buffer) ? inner_dim(place.buffer) : -1;
        bool is_step = last >= 0 && place.index[last]->has_variables;
        for (int a = 0; a < stage->axis_count && is_step; a++)
            is_step = stays_or_leaps(place.index[last], stage->axes[a].position);
        FOR_EACH (term, stage->terms)
            is_step &= term->kind != TERM_LOOKUP || !place_mentions(place, term->variable);
        if (is_step && place_mentions(place, axis->position) &&
            place_mentions(place, stage->axes[stage->axis_count - 1].position))
            return !stage->products.count;
    }
    return false;
}

// Whether the stage reads some matrix that is contiguous along one axis, as it goes along another.
static bool reads_across(const Stage *stage, int contiguous, int along) {
    FOR_EACH (access, stage->accesses) {
        Place place = access->place;
        int inner = inner_dim(place.buffer);
        if (access->reads && inner >= 0 &&
            place.index[inner] == stage->axes[contiguous].position->size &&
            place_mentions(place, stage->axes[along].position) && !stage->products.count)
            return true;
    }
    return false;
}

// Whether the axis is one side of the squares in which the stage would transpose what it reads.
static bool is_turned(const Stage *stage, int a) {
    int last = stage->axis_count - 1;
    return last > 0 && reads_across(stage, a == last ? last - 1 : a, last);
}

AxisRole axis_role(SizePool *pool, Stages stages, const TiledAxis *tiled) {
    AxisRole role = {0};
    double most_work = -1;
    FOR_EACH (stage, stages) {
        int a = (int)(tiled->axes.items[stage_index] - stage->axes);
        bool innermost = a == stage->axis_count - 1;
        role.columns |= stage->products.count && innermost;
        role.rows |= stage->products.count && !(stage_panel_axes(stage) >> a & 1);
        role.turns |= stages.count > 1 && is_turned(stage, a);
        double work = size_estimate(stage_work(pool, stage));
        role.lanes = work > most_work ? innermost : role.lanes;
        role.streams = work > most_work ? steps_along_rows(stage, &stage->axes[a]) : role.streams;
        most_work = work > most_work ? work : most_work;
    }
    role.lanes |= role.columns;
    role.turns &= !role.lanes;
    return role;
}
