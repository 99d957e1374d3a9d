// Cuts each kernel's tiled axes into tiles: small enough for the cache, then enough for the
// threads.
#include "passes/cpu/cpu.h"
#include "passes/graph/products.h"

#include <math.h>

enum {
    ROW_MULTIPLE = 24,   // every height of a register tile divides it
    LEAST_ROWS = 48,     // that pay for streaming a panel
    LEAST_COLUMNS = 256, // that keep a stream of memory going
    PIECE_OF_A_ROW = 64, // the least that a thread takes of one
    FEW_STREAMS = 4,     // a cache set holds those that are read, and as many that are written
    TURNED_ROWS = 16,    // that make a cache line of each column
    HEAVY_STAGE = 40,    // it gains more from whole vectors than it loses by more streams
    PLENTY = 8,          // with this many tiles a thread, one more or less matters little
};

typedef struct {
    const Schedule *schedule;
    Item *kernel;
    Stages stages;
} Tiling;

int axis_granule(const Target *target, AxisRole role) {
    if (role.columns)
        return target_lanes(target, DTYPE_F32);
    return !role.lanes    ? (role.turns ? TURNED_ROWS : 1)
           : role.streams ? FEW_STREAMS
                          : PIECE_OF_A_ROW;
}

bool panels_overflow(const Target *target, Stages stages) {
    double bytes = 0;
    FOR_EACH (stage, stages)
        bytes += stage_panel_bytes(stage);
    return bytes > 0.75 * (double)target->l2_bytes;
}

// The bytes of a buffer that one tile touches in one step; 0 if tiling does not shrink them.
static double access_bytes(const Stage *stage, Place place) {
    double bytes = dtype_bytes(place.buffer->dtype);
    bool shrinks = false;
    for (int a = 0; a < stage->axis_count; a++) {
        if (place_mentions(place, stage->axes[a].position)) {
            bytes *= tile_estimate(&stage->axes[a]);
            shrinks |= stage->axes[a].tiled != NULL;
        }
    }
    FOR_EACH (product, stage->products)
        for (int k = 0; k < product->depth_count; k++)
            bytes *= place_mentions(place, product->depth[k].position)
                         ? tile_estimate(&product->depth[k])
                         : 1;
    return shrinks ? bytes : 0;
}

static double footprint(const Tiling *tiling) {
    Job *job = tiling->schedule->job;
    VEC(const Buffer *) seen = {0};
    double total = 1;
    FOR_EACH (stage, tiling->stages) {
        FOR_EACH (access, stage->accesses) {
            bool is_new = access->reads;
            FOR_EACH (buffer, seen)
                is_new &= buffer != access->place.buffer;
            if (is_new) {
                total += access_bytes(stage, access->place);
                VEC_PUSH(job, seen, access->place.buffer);
            }
        }
    }
    return total;
}

// How much a tile may touch; 0 for a kernel that reads nothing twice.
static double cache_budget(const Tiling *tiling) {
    const Target *target = tiling->schedule->target;
    FOR_EACH (stage, tiling->stages)
        if (stage->products.count)
            return (double)target->l2_bytes / 2;
    // Each step reads a tile's part of its sequences as one run of memory, and short runs are slow.
    if (item_has_scan(tiling->kernel))
        return (double)target->l2_bytes / 4;
    return tiling->stages.count > 1 ? (double)target->l1_bytes / 2 : 0;
}

static int64_t most_streams(const Tiling *tiling, AxisRole role) {
    int64_t streams = role.lanes ? FEW_STREAMS : 1;
    FOR_EACH (stage, tiling->stages)
        if (role.lanes && stage_cost(stage) >= HEAVY_STAGE)
            streams = 2 * (int64_t)target_lanes(tiling->schedule->target, DTYPE_F32);
    return streams;
}

static void fit_cache(const Tiling *tiling, TiledAxis *tiled, AxisRole role) {
    double budget = cache_budget(tiling);
    if (budget == 0 || role.columns)
        return;
    if (role.streams && !role.rows) {
        const Size *most = size_constant(tiling->schedule->sizes, most_streams(tiling, role));
        tiled->tile = size_is_constant(tiled->tile) ? size_min(tiled->tile, most) : most;
        return;
    }
    int64_t multiple = role.rows ? ROW_MULTIPLE : axis_granule(tiling->schedule->target, role);
    double least = role.rows    ? LEAST_ROWS
                   : role.lanes ? LEAST_COLUMNS
                   : role.turns ? (double)multiple
                                : 1;
    double most =
        fmin(fmax(least, size_estimate(tiled->tile) * budget / footprint(tiling)), INT32_MAX);
    int64_t tile = (int64_t)most / multiple * multiple,
            vector = target_lanes(tiling->schedule->target, DTYPE_F32);
    // Lighter stages may run their vectors along this axis.
    if (!role.rows && tile > vector)
        tile -= tile % vector;
    tiled->tile = size_min(tiled->tile, size_constant(tiling->schedule->sizes, tile));
}

static int64_t gcd(int64_t a, int64_t b) {
    return b ? gcd(b, a % b) : a;
}

// Makes the tiles even, and their number a multiple of the threads if this tiled axis can.
static void share_out(const Tiling *tiling, TiledAxis *tiled, AxisRole role) {
    int64_t threads = tiling->schedule->target->threads;
    double others = 1;
    FOR_EACH (other, tiling->kernel->tiled_axes)
        others *= other == tiled ? 1 : size_estimate(tile_count(other));
    const Size *one = size_constant(tiling->schedule->sizes, 1);
    const Size *count = size_max(one, size_ceiling(tile_count(tiled)));
    double plenty = PLENTY * (double)threads;
    bool is_least = size_is(tiled->tile, axis_granule(tiling->schedule->target, role));
    if (is_least || (size_is_constant(count) && (double)count->constant >= plenty))
        return;
    count = size_round_up(count, others >= plenty ? 1 : threads / gcd(threads, (int64_t)others));
    if (size_is(count, 1))
        return;
    const Size *tile = size_ceil_div(size_ceiling(tiled->extent), count);
    tiled->tile = size_round_up(size_max(one, tile), axis_granule(tiling->schedule->target, role));
}

// Large weights and few rows: each thread keeps its own columns of them in its cache.
static bool prefers_columns(const Tiling *tiling) {
    double rows = 1;
    FOR_EACH (tiled, tiling->kernel->tiled_axes)
        if (axis_role(tiling->schedule->sizes, tiling->stages, tiled).rows)
            rows *= size_estimate(tiled->extent);
    const Target *target = tiling->schedule->target;
    return panels_overflow(target, tiling->stages) && rows < (double)LEAST_ROWS * target->threads;
}

static void keep_parts_whole(TiledAxis *tiled) {
    FOR_EACH (axis, tiled->axes)
        if (axis->part && !size_is(tile_count(tiled), 1))
            tiled->tile = size_round_up(tiled->tile, axis->part->constant);
}

static void tile_kernel(const Schedule *schedule, Item *kernel) {
    Tiling tiling = {schedule, kernel, item_stages(schedule->job, kernel)};
    start_tiles(kernel);
    FOR_EACH (tiled, kernel->tiled_axes)
        fit_cache(&tiling, tiled, axis_role(schedule->sizes, tiling.stages, tiled));
    bool columns_first = prefers_columns(&tiling);
    for (int round = 0; round < 2; round++) {
        FOR_EACH (tiled, kernel->tiled_axes) {
            AxisRole role = axis_role(schedule->sizes, tiling.stages, tiled);
            if ((columns_first && role.columns) == (round == 0))
                share_out(&tiling, tiled, role);
        }
    }
    FOR_EACH (tiled, kernel->tiled_axes)
        keep_parts_whole(tiled);
}

static void tile_items(const Schedule *schedule, Items items) {
    FOR_EACH (item, items) {
        if (item->kind == ITEM_SCAN)
            tile_items(schedule, item->body);
        else
            tile_kernel(schedule, item);
        number_tiles(schedule, item);
    }
}

void cpu_tile(Schedule *schedule) {
    tile_items(schedule, schedule->prepare);
    tile_items(schedule, schedule->run);
}
