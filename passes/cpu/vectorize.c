// Turns each stage's axes into a nest: picks the level that vectors run along, and orders the
// loops.
#include "passes/cpu/cpu.h"
#include "passes/graph/products.h"

#include <math.h>

// In instructions.
enum {
    GATHER_COST_A_LANE = 2,
    TRANSPOSE_COST = 4,
    HORIZONTAL_COST = 16,
    LONG_CHAIN_COST = 12,
    LIGHT_COST = 24,
    MOST_UNROLLED_COST = 1200
};

enum { SHORT_ROW = 16 }; // in registers

static int register_lanes(const Target *target, const Stage *stage) {
    DType widest = DTYPE_F32;
    FOR_EACH (term, stage->terms)
        widest = term->axes && term->node->dtype == DTYPE_F64 ? DTYPE_F64 : widest;
    return stage->products.count ? stage->products.items[0]->plan.panel_lanes
                                 : target_lanes(target, widest);
}

// Rows that do not lie end to end are read or written one by one.
static double stacked_cost(const Nesting *nesting, const Level *rows, const Level *level) {
    double length = (double)level->length->constant;
    double cost = stage_cost(nesting->stage) * length /
                  fmin(nesting->lanes, length * fmax(1, size_estimate(rows->length)));
    FOR_EACH (offset, nesting->offsets)
        cost += is_gathered(nesting, offset, level) ? GATHER_COST_A_LANE * length
                : size_stride(offset, rows->axis->position) == level->length ? 0
                                                                             : GATHER_COST_A_LANE;
    return (cost + (level->axis->reduced ? HORIZONTAL_COST : 0)) / length;
}

// The cost of one point, if vectors run along this level.
static double vector_cost(const Nesting *nesting, const Level *levels, int count, int lanes) {
    const Level *level = &levels[lanes];
    double length = fmax(1, size_estimate(level->length)), vectors = ceil(length / nesting->lanes);
    if (length < nesting->lanes && can_stack(nesting->stage, levels, count, lanes))
        return stacked_cost(nesting, &levels[lanes - 1], level);
    double cost = stage_cost(nesting->stage) * vectors;
    FOR_EACH (offset, nesting->offsets)
        cost += is_gathered(nesting, offset, level) ? GATHER_COST_A_LANE * length : 0;
    Transposes groups = find_transposes(nesting, levels, count, lanes, &(int){0});
    FOR_EACH (group, groups)
        cost -= (GATHER_COST_A_LANE * length - TRANSPOSE_COST * vectors) * group->run;
    return (cost + (level->axis->reduced ? HORIZONTAL_COST : 0)) / length;
}

static int choose_lane_level(const Nesting *nesting, const Level *levels, int count) {
    if (nesting->stage->products.count || nesting->stage->word_terms > 1)
        return count - 1;
    int best = -1;
    double least = stage_cost(nesting->stage);
    for (int l = count - 1; l >= 0 && nesting->lanes > 1; l--) {
        double cost = can_vectorize(nesting->stage, &levels[l])
                          ? vector_cost(nesting, levels, count, l)
                          : INFINITY;
        best = cost < least ? l : best;
        least = fmin(least, cost);
    }
    return best;
}

// The axis that the products' tiles span: the longest of those that share their panels.
static int choose_row_level(const Stage *stage, const Level *levels, int count) {
    int best = -1;
    for (int l = 0; l < count && stage->products.count; l++)
        if (!(stage_panel_axes(stage) & levels[l].axes) &&
            (best < 0 || size_estimate(levels[l].length) >= size_estimate(levels[best].length)))
            best = l;
    return best;
}

// Where a level goes in the nest; lower is further out. A product's rows go inside its columns,
// so that a piece of the panel is read from far away only once.
static int depth_of(const Stage *stage, const Level *level, bool is_lanes, bool is_rows) {
    if (level->axis->reduced)
        return 4 + is_lanes;
    bool shares_panel = stage->products.count && !(stage_panel_axes(stage) & level->axes);
    return is_rows ? 3 : shares_panel ? 2 : is_lanes;
}

static void order_levels(Stage *stage, const Level *levels, int count, int lanes, int rows) {
    LoopNest *nest = &stage->nest;
    *nest = (LoopNest){.lane_level = -1, .group = 1};
    for (int depth = 0; depth <= 5; depth++) {
        for (int l = 0; l < count; l++) {
            if (depth_of(stage, &levels[l], l == lanes, l == rows) != depth)
                continue;
            nest->lane_level = l == lanes ? nest->count : nest->lane_level;
            nest->levels[nest->count++] = levels[l];
            nest->first_reduced += !levels[l].axis->reduced;
        }
    }
}

// Whether four vectors at once are worth the registers that spill. They are for a product of one
// column, whose register tile is otherwise too narrow, and for a single slow function, whose
// latency two vectors do not hide.
static bool pays_for_spills(const Stage *stage, const Level *level) {
    FOR_EACH (product, stage->products)
        if (product->columns.count == 1)
            return true;
    int chains = 0;
    FOR_EACH (term, stage->terms)
        chains += term->kind == TERM_MAP && term->axes & level->axes &&
                  op_info(term->node->op)->cost >= LONG_CHAIN_COST;
    return chains == 1;
}

// A light reduction waits for its sums, unless it has many. Each vector takes a register for every
// sum and for every value that its innermost loop does not change, and one to work in.
static bool waits_for_sums(const Nesting *nesting, const Level *level) {
    const Stage *stage = nesting->stage;
    unsigned innermost = stage->nest.levels[stage->nest.count - 1].axes;
    int registers = 1;
    FOR_EACH (effect, stage->effects)
        registers += effect->kind == EFFECT_REDUCE;
    FOR_EACH (term, stage->terms)
        registers += term->axes & level->axes && !(term->axes & innermost);
    return stage_reduces(stage) && stage_cost(stage) <= LIGHT_COST &&
           4 * (registers + 1) <= nesting->schedule->target->vector_registers;
}

// How many vectors are computed side by side, so that each hides the others' latency.
static int unrolling(const Nesting *nesting, const Level *level) {
    if (nesting->stage->nest.transposed.count)
        return 2; // which writes whole cache lines
    FOR_EACH (offset, nesting->offsets)
        if (!nesting->stage->products.count && is_gathered(nesting, offset, level))
            return 1;
    bool has_room = nesting->schedule->target->vector_registers >= 32;
    int unroll =
        has_room || pays_for_spills(nesting->stage, level) || waits_for_sums(nesting, level) ? 4
                                                                                             : 2;
    while (unroll > 1 && unroll * stage_cost(nesting->stage) > MOST_UNROLLED_COST)
        unroll /= 2;
    return unroll;
}

// The lanes of the loop over the last `left` elements. If those fill a power of two of registers,
// the loop takes them all at once.
static int tail_lanes(int64_t left, int register_lanes, int most) {
    int lanes = power_of_two_above((double)left, most);
    return lanes <= register_lanes || lanes - left < register_lanes ? lanes : register_lanes;
}

// A mask costs nothing on a state in registers, or on lanes that are read one by one.
static bool masks_are_free(const Nesting *nesting, const Level *level) {
    FOR_EACH (access, nesting->stage->accesses)
        if (access->place.buffer->space != MEMORY_REGISTERS &&
            place_mentions(access->place, level->axis->position) &&
            !is_gathered(nesting, nesting->offsets.items[access_index], level))
            return false;
    return !nesting->stage->products.count && !nesting->stage->nest.transposed.count;
}

static void choose_lanes(const Nesting *nesting, LoopNest *nest, int widest) {
    const Level *level = &nest->levels[nest->lane_level];
    int64_t most = most_points(level);
    bool known = size_is_constant(level->length);
    nest->lanes = widest;
    while (nest->lanes > most && nest->lanes > 1)
        nest->lanes /= 2;
    if (is_multiple(level->length, nest->lanes))
        return;
    if (most < nesting->lanes || (most == nesting->lanes && masks_are_free(nesting, level)) ||
        (known && most < widest && tail_lanes(most, nesting->lanes, widest) >= most))
        nest->lanes = 0;
    int64_t left = known && nest->lanes ? most % nest->lanes : most;
    nest->tail_lanes = tail_lanes(left, nesting->lanes, known ? widest : nesting->lanes);
    nest->tail_masked = !is_multiple(level->length, nest->tail_lanes);
}

// A stage that turns its data round goes along a band of a few rows, so that both its loads and its
// stores are a few streams. A panel's vectors are such a turn, even of rows that are read in order.
static void choose_bands(const Stage *stage, LoopNest *nest) {
    bool is_transposed = nest->transposed.count > 0;
    int vectors = nest->count - 3; // of a panel with one axis of depth
    nest->has_bands = is_transposed || (stage->kind == STAGE_PACK && vectors >= 0 &&
                                        nest->lane_level == nest->count - 1 &&
                                        !nest->levels[vectors + 1].length->has_variables);
    nest->band_around = is_transposed ? nest->lane_level : vectors;
    nest->banded_level = is_transposed ? nest->count - 1 : vectors + 1;
}

// Folding a short row's lanes takes as long as the row, since each fold waits for the one before.
static int choose_folded_rows(const Nesting *nesting, const LoopNest *nest) {
    int last = nest->count - 1, lanes = nesting->lanes;
    if (last < 1 || nest->first_reduced != last || nest->lane_level != last || lanes < 4 ||
        most_points(&nest->levels[last]) > SHORT_ROW * lanes ||
        (nest->lanes && nest->lanes < lanes) || (nest->tail_lanes && nest->tail_lanes < lanes))
        return 0;
    const Level *rows = &nest->levels[last - 1];
    bool reduces = false;
    FOR_EACH (effect, nesting->stage->effects) {
        if (effect->kind != EFFECT_REDUCE)
            continue;
        reduces = true;
        if (!dtype_is_float(effect->node->dtype) ||
            is_gathered(nesting, place_offset(nesting->schedule->sizes, effect->place), rows))
            return 0;
    }
    return reduces && is_multiple(rows->length, lanes) ? lanes : 0;
}

static void vectorize(const Schedule *schedule, Stage *stage) {
    Nesting nesting = nesting_of(schedule, stage);
    nesting.lanes = register_lanes(schedule->target, stage);
    Level levels[MAX_AXES];
    int count = merged_levels(&nesting, levels);
    int lanes = choose_lane_level(&nesting, levels, count),
        rows = choose_row_level(stage, levels, count);
    Transposes transposed =
        lanes >= 0 ? find_transposes(&nesting, levels, count, lanes, &rows) : (Transposes){0};
    order_levels(stage, levels, count, lanes, rows);
    stage->nest.has_rows = stage->products.count && rows >= 0;
    stage->nest.transposed = transposed;
    stage->nest.side = nesting.lanes;
    choose_bands(stage, &stage->nest);
    stage->nest.alternates = stage_panel_bytes(stage) > (double)schedule->target->l1_bytes / 2;
    if (stage->nest.lane_level < 0)
        return;
    int widest = nesting.lanes * unrolling(&nesting, &stage->nest.levels[stage->nest.lane_level]);
    choose_lanes(&nesting, &stage->nest, widest);
    stage->nest.folded_rows = choose_folded_rows(&nesting, &stage->nest);
    stage->nest.stacked_rows = choose_stacked_rows(&nesting, widest);
}

void cpu_vectorize(Schedule *schedule) {
    Stages stages = item_stages(schedule->job, schedule_whole(schedule));
    FOR_EACH (stage, stages)
        vectorize(schedule, stage);
}
