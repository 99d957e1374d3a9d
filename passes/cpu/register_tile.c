// Chooses the shapes of each product's register tiles, from a model of a core.
#include "passes/cpu/cpu.h"

#include <math.h>

enum { IN_FLIGHT = 8, MOST_CHAINS = 4 };

static int least(int a, int b) {
    return a < b ? a : b;
}

// How many multiply-adds a sum gets from each word.
static int parts_of(const ProductPlan *plan) {
    return plan->dot ? 1 : plan->word_terms;
}

// The cycles for one word of the depth. The model is a core that starts two multiply-adds and two
// loads a cycle, takes five cycles for a result, and reads almost a vector a cycle from its L2
// cache. Widening a register takes about half the time of a multiply-add.
static double cycles_a_step(const ProductPlan *plan, int rows, int width) {
    double parts = parts_of(plan), loads = parts * rows + width;
    bool widens = plan->operand_dtype != plan->sum_dtype && (!plan->dot || plan->dot == DOT_I16);
    double work = parts * width * (rows + (widens ? 0.5 : 0));
    return fmax(fmax(work / 2, loads / 2), fmax(5 * parts, 1.25 * width)) +
           (loads + 2 * width) / 32;
}

// Beside the sums, registers hold all of the shorter side's operands and one of the other's. One
// more holds a product that is added afterwards, or the mask that widens a pair.
static bool fits(const Target *target, const ProductPlan *plan, int rows, int width) {
    bool is_fused =
        plan->dot ? plan->dot != DOT_I16 : dtype_is_float(plan->sum_dtype) && target->has_fma;
    int operands = parts_of(plan) * (least(rows, width) + 1) + (parts_of(plan) > 1 && rows < width);
    return rows * width + operands + !is_fused <= target->vector_registers;
}

// How many of `columns` registers a tile of this height sums at once. It divides them.
static int tile_width(const Target *target, const ProductPlan *plan, int rows, int columns) {
    int best = 1;
    for (int width = 2; width <= least(columns, MAX_TILE_WIDTH) && fits(target, plan, rows, width);
         width++)
        if (columns % width == 0 &&
            cycles_a_step(plan, rows, width) / width < cycles_a_step(plan, rows, best) / best)
            best = width;
    return best;
}

// A tile of one row and few registers would wait for each multiply-add in turn, so its sums are
// split into independent chains, along the first axis of the depth.
static int tile_chains(const Target *target, const Stage *stage, const Product *product,
                       int width) {
    const Size *depth = product->depth_count ? product->depth[0].extent : NULL;
    if (stage->nest.has_rows || !depth || !size_is_constant(depth))
        return 1;
    int chains = 1, terms = product->depth_count == 1 ? product->plan.word_terms : 1;
    while (chains * width < IN_FLIGHT && chains < MOST_CHAINS &&
           fits(target, &product->plan, 1, 2 * chains * width) &&
           depth->constant / terms % (2 * chains) == 0)
        chains *= 2;
    return chains;
}

static double cycles_a_tile(const Target *target, const Stage *stage, int vectors, int rows) {
    double cycles = 0;
    FOR_EACH (product, stage->products) {
        int columns = product->columns.count * vectors,
            width = tile_width(target, &product->plan, rows, columns);
        double depth = 1.0 / product->plan.word_terms;
        for (int k = 0; k < product->depth_count; k++)
            depth *= size_estimate(product->depth[k].extent);
        cycles += depth * cycles_a_step(&product->plan, rows, width) * columns / width;
    }
    return rows ? cycles : 0;
}

static void add_height(RegisterTiles *tiles, int rows) {
    int at = 0;
    while (at < tiles->count && tiles->shapes[at].rows > rows)
        at++;
    if (rows == 0 || (at < tiles->count && tiles->shapes[at].rows == rows))
        return;
    for (int i = tiles->count++; i > at; i--)
        tiles->shapes[i] = tiles->shapes[i - 1];
    tiles->shapes[at].rows = rows;
}

// The number of rows in a kernel's last tile, which alone may be short; or -1 if it is not known.
static int64_t last_length(const Level *level) {
    const TiledAxis *tiled = level->axis->tiled;
    if (size_is_constant(level->length))
        return level->length->constant;
    if (!tiled || !size_is_constant(tiled->extent) || !size_is_constant(tiled->tile))
        return -1;
    return (tiled->extent->constant - 1) % tiled->tile->constant + 1;
}

// For a stage whose every term is `vectors` registers wide.
static RegisterTiles tile_heights(const Target *target, const Stage *stage, int vectors) {
    if (!stage->nest.has_rows)
        return (RegisterTiles){1, {{.rows = 1}}, true};
    const Level *level = &stage->nest.levels[stage->nest.count - 1];
    int64_t length = (int64_t)fmax(1, fmin(size_estimate(level->length), INT32_MAX)),
            last = last_length(level);
    int best = 1;
    double fewest = INFINITY;
    for (int rows = 1; rows <= MAX_TILE_ROWS && rows <= length; rows++) {
        int64_t whole = length / rows;
        double cycles = (double)whole * cycles_a_tile(target, stage, vectors, rows) +
                        cycles_a_tile(target, stage, vectors, (int)(length % rows));
        best = cycles <= fewest ? rows : best;
        fewest = fmin(fewest, cycles);
    }
    RegisterTiles heights = {1, {{.rows = best}}, last >= 0};
    add_height(&heights, heights.exact ? (int)(length % best) : (best + 1) / 2);
    add_height(&heights, heights.exact ? (int)(last % best) : 1);
    add_height(&heights, heights.exact || best < 6 ? 0 : 2);
    return heights;
}

// For the loop over the stage's columns that takes this many at a time.
static void choose_tiles(const Target *target, const Stage *stage, int lanes, bool is_tail) {
    int register_lanes = stage->products.items[0]->plan.panel_lanes;
    int vectors = lanes > register_lanes ? lanes / register_lanes : 1;
    RegisterTiles tiles = tile_heights(target, stage, vectors);
    FOR_EACH (product, stage->products) {
        for (RegisterTile *tile = tiles.shapes; tile < tiles.shapes + tiles.count; tile++) {
            tile->width =
                tile_width(target, &product->plan, tile->rows, product->columns.count * vectors);
            tile->chains = tile_chains(target, stage, product, tile->width);
        }
        *(is_tail ? &product->plan.tail_tiles : &product->plan.tiles) = tiles;
    }
}

void cpu_choose_register_tiles(Schedule *schedule) {
    Stages stages = item_stages(schedule->job, schedule_whole(schedule));
    FOR_EACH (stage, stages) {
        if (stage->products.count && stage->nest.lanes)
            choose_tiles(schedule->target, stage, stage->nest.lanes, false);
        if (stage->products.count && stage->nest.tail_lanes)
            choose_tiles(schedule->target, stage, stage->nest.tail_lanes, true);
    }
}
