// A stage as loop IR: its nest, with each term in the outermost loop that it can be in.
#include "passes/cpu/lowering.h"

enum { LONG_WORK = 1 << 28 }; // in operations: some tens of milliseconds

enum { BAND_ROWS = 16 }; // a cache line of f32

static void lower_inside(Lowering *lowering, int depth);

Inst *known_value(Lowering *lowering, const Term *term) {
    const CpuLowering *cpu = on_cpu(lowering);
    const Stage *stage = lowering->stage;
    if (cpu->branch && term_selects_on(term, stage->skip->condition))
        return lowering->values[term->in[cpu->branch]->id];
    FOR_EACH (rare, stage->rare)
        if (cpu->is_usual && rare == term)
            return loop_const(&lowering->builder, (ValueType){DTYPE_BOOL, 1}, (Scalar){0});
    if (cpu->stack.rows && lowering->lanes > 1)
        return load_stacked(lowering, term);
    return term->kind == TERM_PRODUCT ? load_column(lowering, term)
                                      : load_transposed(lowering, term);
}

// A scan can end after any step, which is soon enough unless the stage is long.
static bool is_interruptible(Lowering *lowering) {
    const Size *work = size_ceiling(stage_work(lowering->schedule->sizes, lowering->stage));
    return lowering->schedule->target->is_interruptible &&
           (!on_cpu(lowering)->iteration || !size_is_constant(work) || work->constant > LONG_WORK);
}

// One tile may be all of a thread's work, so the loops around the innermost can end early too.
static void allow_interruption(Lowering *lowering, Inst *loop, int depth) {
    loop->is_interruptible = depth < lowering->stage->nest.count - 1 && is_interruptible(lowering);
}

// A reduction that reads no memory may be of any length.
static bool may_run_for_hours(Lowering *lowering, const Level *level) {
    FOR_EACH (term, lowering->stage->terms)
        if (term->kind == TERM_LOAD && term->axes & level->axes)
            return false;
    return level->axis->reduced && is_interruptible(lowering) &&
           !size_at_most(level->length, size_constant(level->length->pool, LONG_WORK));
}

static void lower_plain_loop(Lowering *lowering, int depth, Inst *begin, Inst *end) {
    Block *around = lowering->builder.block;
    Outside outside =
        enter_loop(lowering, lowering->stage->nest.levels[depth].axis->position, begin, end, 1);
    allow_interruption(lowering, VEC_LAST(*around), depth);
    lower_inside(lowering, depth + 1);
    leave(lowering, outside);
}

// Without a loop, a state that fills one vector has a fixed place, and so can stay in a register.
static bool runs_once(const LoopNest *nest, bool is_tail) {
    const Level *level = &nest->levels[nest->lane_level];
    const TiledAxis *tiled = level->axis->tiled;
    bool is_alone = is_tail ? !nest->lanes : !nest->tail_lanes;
    bool has_any = size_at_most(size_constant(level->length->pool, 1), level->length) ||
                   (tiled && level->length == tiled->length && !size_is(tile_count(tiled), 1));
    return is_alone && has_any && !nest->alternates &&
           most_points(level) <= (is_tail ? nest->tail_lanes : nest->lanes);
}

static Outside enter_lanes(Lowering *lowering, int depth, Inst *begin, Inst *end) {
    if (runs_once(&lowering->stage->nest, lowering->in_tail)) {
        Outside outside = enter(lowering, lowering->builder.block);
        bind_variable(lowering, lowering->lane_variable, begin);
        VEC_LAST(lowering->bindings).in_tile = lowering->lane_level->begin;
        return outside;
    }
    Inst *loop = loop_for(&lowering->builder, begin, end, lowering->lanes);
    allow_interruption(lowering, loop, depth);
    Outside outside = enter(lowering, &loop->body);
    bind_variable(lowering, lowering->lane_variable,
                  lowering->in_tail ? loop : panel_position(lowering, loop));
    return outside;
}

// In the tail. It is a constant where it can be, since a mask that is known may be done without.
static Inst *points_left(Lowering *lowering, Inst *end) {
    const LoopNest *nest = &lowering->stage->nest;
    const Size *length = lowering->lane_level->length;
    int64_t left = nest->lanes ? length->constant % nest->lanes : length->constant;
    if (size_is_constant(length) && left <= nest->tail_lanes)
        return loop_index(&lowering->builder, left);
    return loop_binary(&lowering->builder, OP_SUB, end,
                       lower_size(lowering, lowering->lane_variable->size));
}

static void lower_lane_loop(Lowering *lowering, int depth, Inst *begin, Inst *end, bool is_tail) {
    LoopBuilder *builder = &lowering->builder;
    const LoopNest *nest = &lowering->stage->nest;
    lowering->lane_level = &nest->levels[depth];
    lowering->lane_variable = nest->levels[depth].axis->position;
    lowering->lanes = is_tail ? nest->tail_lanes : nest->lanes;
    lowering->in_tail = is_tail;
    Outside outside = enter_lanes(lowering, depth, begin, end);
    if (is_tail && nest->tail_masked) {
        Inst *left = points_left(lowering, end);
        Inst *lane = loop_ramp(builder, (ValueType){DTYPE_I32, lowering->lanes});
        lowering->mask = loop_binary(builder, OP_LT, lane, loop_cast(builder, left, DTYPE_I32));
    }
    lower_inside(lowering, depth + 1);
    leave(lowering, outside);
    lowering->lanes = 1;
    lowering->mask = NULL;
}

static void lower_lane_loops(Lowering *lowering, int depth, Inst *begin, Inst *end) {
    const LoopNest *nest = &lowering->stage->nest;
    Inst *middle = nest->lanes ? end : begin;
    if (nest->lanes && nest->tail_lanes) {
        Inst *length = loop_binary(&lowering->builder, OP_SUB, end, begin);
        middle = loop_binary(&lowering->builder, OP_SUB, end,
                             index_op(lowering, OP_AND, length, nest->lanes - 1));
    }
    if (nest->lanes)
        lower_lane_loop(lowering, depth, begin, middle, false);
    if (nest->tail_lanes)
        lower_lane_loop(lowering, depth, middle, end, true);
}

// Enters a loop over pieces of the range, and narrows the range to the piece.
static Outside enter_pieces(Lowering *lowering, Inst **begin, Inst **end, int64_t piece) {
    Inst *loop = loop_for(&lowering->builder, *begin, *end, piece);
    allow_interruption(lowering, loop, -1);
    Outside outside = enter(lowering, &loop->body);
    *begin = loop;
    *end = loop_binary(&lowering->builder, OP_MIN, index_op(lowering, OP_ADD, loop, piece), *end);
    return outside;
}

static Inst *lower_condition(Lowering *lowering) {
    const Stage *stage = lowering->stage;
    lower_terms(lowering, stage->nest.count, stage->skip->decides);
    return lowering->values[stage->skip->condition->id];
}

static Inst *holds_in_any_row(Lowering *lowering, const Atom *row, Inst *begin, Inst *end) {
    LoopBuilder *builder = &lowering->builder;
    Inst *any =
        loop_variable(builder, loop_const(builder, (ValueType){DTYPE_BOOL, 1}, (Scalar){0}));
    Outside outside = enter_loop(lowering, row, begin, end, 1);
    Inst *holds = lower_condition(lowering);
    loop_set(builder, any, loop_binary(builder, OP_OR, loop_get(builder, any), holds));
    leave(lowering, outside);
    return loop_get(builder, any);
}

// The loop over the rows of one piece of a level, `stacked` at a time if that is not 0.
static void lower_rows(Lowering *lowering, int depth, Inst *begin, Inst *end, int stacked) {
    CpuLowering *cpu = on_cpu(lowering);
    const Atom *row = lowering->stage->nest.levels[depth].axis->position;
    Outside outside = enter_loop(lowering, row, begin, end, stacked ? stacked : 1);
    cpu->stack = (Stack){stacked, lower_size(lowering, row->size), false};
    cpu->row_in_tile = loop_binary(&lowering->builder, OP_SUB, cpu->stack.first, begin);
    lower_inside(lowering, depth + 1);
    cpu->stack.rows = 0;
    leave(lowering, outside);
}

// The rows are those of the products' tiles, or of the transposed loads'.
static void lower_row_loops(Lowering *lowering, int depth, Inst *begin, Inst *end) {
    const LoopNest *nest = &lowering->stage->nest;
    const Skip *skip = lowering->stage->skip;
    const Atom *row = nest->levels[depth].axis->position;
    Outside outside =
        enter_pieces(lowering, &begin, &end, nest->has_rows ? tile_rows(lowering) : nest->side);
    if (nest->has_rows)
        lower_products(lowering, begin, end,
                       skip && skip->skips_products ? holds_in_any_row(lowering, row, begin, end)
                                                    : NULL);
    else
        lower_transposes(lowering, begin, end);
    lower_rows(lowering, depth, begin, end, 0);
    leave(lowering, outside);
}

static void lower_folded_rows(Lowering *lowering, int depth, Inst *begin, Inst *end) {
    const LoopNest *nest = &lowering->stage->nest;
    Outside outside = enter_pieces(lowering, &begin, &end, nest->folded_rows);
    begin_folds(lowering);
    lower_rows(lowering, depth, begin, end, nest->stacked_rows);
    end_folds(lowering, begin);
    leave(lowering, outside);
}

// Without a loop, a state of these rows has a fixed place, and so can stay in registers.
static void lower_one_stack(Lowering *lowering, int depth, Inst *begin) {
    const LoopNest *nest = &lowering->stage->nest;
    Outside outside = enter(lowering, lowering->builder.block);
    bind_variable(lowering, nest->levels[depth].axis->position, begin);
    VEC_LAST(lowering->bindings).in_tile = nest->levels[depth].begin;
    on_cpu(lowering)->stack = (Stack){nest->stacked_rows, begin, true};
    lower_inside(lowering, depth + 1);
    on_cpu(lowering)->stack.rows = 0;
    leave(lowering, outside);
}

// The rows that fill no stack go one by one.
static void lower_stacks(Lowering *lowering, int depth, Inst *begin, Inst *end) {
    int rows = lowering->stage->nest.stacked_rows;
    const Size *length = lowering->stage->nest.levels[depth].length;
    if (size_is(length, rows)) {
        lower_one_stack(lowering, depth, begin);
        return;
    }
    Inst *left = index_op(lowering, OP_AND, lower_size(lowering, length), rows - 1);
    Inst *middle = loop_binary(&lowering->builder, OP_SUB, end, left);
    lower_rows(lowering, depth, begin, middle, rows);
    if (!is_multiple(length, rows))
        lower_rows(lowering, depth, middle, end, 0);
}

static void enter_band(Lowering *lowering) {
    const LoopNest *nest = &lowering->stage->nest;
    const Level *rows = &nest->levels[nest->banded_level];
    Inst **band = on_cpu(lowering)->band;
    band[0] = lower_size(lowering, rows->begin);
    band[1] = lower_size(lowering, size_add(rows->begin, rows->length));
    enter_pieces(lowering, &band[0], &band[1], nest->side > BAND_ROWS ? nest->side : BAND_ROWS);
}

static void lower_level(Lowering *lowering, int depth) {
    const LoopNest *nest = &lowering->stage->nest;
    const Level *level = &nest->levels[depth];
    Inst *begin = lower_size(lowering, level->begin);
    Inst *end = lower_size(lowering, size_add(level->begin, level->length));
    bool innermost = depth == nest->count - 1;
    int64_t block = innermost ? reduction_block(lowering->stage) : 0;
    int64_t piece = !block && innermost && may_run_for_hours(lowering, level) ? LONG_WORK : block;
    Outside outside = piece ? enter_pieces(lowering, &begin, &end, piece)
                            : enter(lowering, lowering->builder.block);
    if (nest->has_bands && depth == nest->band_around)
        enter_band(lowering);
    if (nest->has_bands && depth == nest->banded_level) {
        begin = on_cpu(lowering)->band[0];
        end = on_cpu(lowering)->band[1];
    }
    if (depth == nest->lane_level)
        lower_lane_loops(lowering, depth, begin, end);
    else if (innermost && (nest->has_rows || nest->transposed.count))
        lower_row_loops(lowering, depth, begin, end);
    else if (nest->folded_rows && depth == nest->first_reduced - 1)
        lower_folded_rows(lowering, depth, begin, end);
    else if (nest->stacked_rows && depth == nest->lane_level - 1)
        lower_stacks(lowering, depth, begin, end);
    else
        lower_plain_loop(lowering, depth, begin, end);
    if (block)
        end_reduction_block(lowering);
    leave(lowering, outside);
}

// One point of the stage, inside all its loops.
static void lower_point(Lowering *lowering, const bool *wanted) {
    const LoopNest *nest = &lowering->stage->nest;
    lower_terms(lowering, nest->count, wanted);
    if (on_cpu(lowering)->stack.rows) {
        lower_stacked_effects(lowering);
        return;
    }
    if (nest->count == nest->first_reduced)
        begin_reductions(lowering);
    lower_effects(lowering);
    if (nest->count == nest->first_reduced)
        end_reductions(lowering);
}

static void lower_innermost(Lowering *lowering) {
    const Stage *stage = lowering->stage;
    Inst *condition = stage->skip ? lower_condition(lowering) : NULL;
    if (stage->products.count && !stage->nest.has_rows) {
        lower_products(lowering, NULL, NULL,
                       condition && stage->skip->skips_products ? condition : NULL);
        on_cpu(lowering)->row_in_tile = loop_index(&lowering->builder, 0);
    }
    if (!condition) {
        lower_point(lowering, NULL);
        return;
    }
    Inst *choice = loop_if(&lowering->builder, condition);
    for (int branch = 1; branch <= 2; branch++) {
        Outside outside = enter(lowering, branch == 1 ? &choice->body : &choice->otherwise);
        on_cpu(lowering)->branch = branch;
        lower_point(lowering, branch == 1 ? NULL : stage->skip->remains);
        leave(lowering, outside);
    }
    on_cpu(lowering)->branch = 0;
}

// What goes inside the first `depth` loops.
static void lower_inside(Lowering *lowering, int depth) {
    const LoopNest *nest = &lowering->stage->nest;
    if (depth == nest->count) {
        lower_innermost(lowering);
        return;
    }
    lower_terms(lowering, depth, NULL);
    bool reduces = depth == nest->first_reduced && !on_cpu(lowering)->stack.rows;
    if (reduces)
        begin_reductions(lowering);
    lower_level(lowering, depth);
    if (reduces)
        (nest->folded_rows ? leave_partial_sums : end_reductions)(lowering);
}

// Terms are lifted out of loops, so a stage that has no points must not start: it might read a
// buffer that has no elements.
static Inst *has_points(Lowering *lowering, const Stage *stage) {
    Inst *all = NULL;
    for (int l = 0; l < stage->nest.first_reduced; l++) {
        const Size *extent = stage->nest.levels[l].length;
        if (extent->has_variables || size_at_most(size_constant(extent->pool, 1), extent))
            continue;
        Inst *some = loop_binary(&lowering->builder, OP_LT, loop_index(&lowering->builder, 0),
                                 lower_size(lowering, extent));
        all = all ? loop_binary(&lowering->builder, OP_AND, all, some) : some;
    }
    return all;
}

static Inst *is_rare_step(Lowering *lowering, const Stage *stage) {
    Inst *any = NULL;
    FOR_EACH (rare, stage->rare) {
        Inst *step = lower_size(lowering, rare->in[0]->size);
        Inst *holds =
            loop_binary(&lowering->builder, OP_EQ, step, lower_size(lowering, rare->in[1]->size));
        any = any ? loop_binary(&lowering->builder, OP_OR, any, holds) : holds;
    }
    return any;
}

static void lower_nest(Lowering *lowering, const Stage *stage, Block *block, bool is_usual) {
    Outside outside = enter(lowering, block);
    on_cpu(lowering)->is_usual = is_usual;
    begin_stage(lowering, stage);
    lower_inside(lowering, 0);
    leave(lowering, outside);
}

void lower_stage(Lowering *lowering, const Stage *stage) {
    Inst *condition = has_points(lowering, stage);
    Outside outside = enter(lowering, condition ? &loop_if(&lowering->builder, condition)->body
                                                : lowering->builder.block);
    Inst *choice =
        stage->rare.count ? loop_if(&lowering->builder, is_rare_step(lowering, stage)) : NULL;
    lower_nest(lowering, stage, choice ? &choice->body : lowering->builder.block, false);
    if (choice)
        lower_nest(lowering, stage, &choice->otherwise, true);
    leave(lowering, outside);
}
