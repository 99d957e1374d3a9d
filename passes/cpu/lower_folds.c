// Folding the lanes of several rows' sums at once; see LoopNest.folded_rows.
//
// Each row leaves a register of partial sums on the stack. Those of a few rows are then folded side
// by side, in the order in which each would be folded alone, and so to the same bits.
#include "passes/cpu/lowering.h"

enum { MOST_ROWS = 16 };

void begin_folds(Lowering *lowering) {
    const Stage *stage = lowering->stage;
    int rows = stage->nest.folded_rows;
    Inst **tiles = on_cpu(lowering)->tiles = NEW_ARRAY(lowering->job, Inst *, stage->effects.count);
    FOR_EACH (effect, stage->effects)
        if (effect->kind == EFFECT_REDUCE)
            tiles[effect_index] =
                loop_append(&lowering->builder, &(Inst){.kind = INST_STACK,
                                                        .type = {effect->node->dtype, 1},
                                                        .index = (int64_t)rows * rows,
                                                        .comment = "partial sums"});
}

void leave_partial_sums(Lowering *lowering) {
    const CpuLowering *cpu = on_cpu(lowering);
    int rows = lowering->stage->nest.folded_rows;
    FOR_EACH (effect, lowering->stage->effects)
        if (effect->kind == EFFECT_REDUCE)
            loop_store(&lowering->builder, cpu->tiles[effect_index],
                       index_op(lowering, OP_MUL, cpu->row_in_tile, rows),
                       reduced_to_lanes(lowering, effect_index, rows), NULL);
}

// Both operands are cut into groups of `width` lanes. This gives one half of each, from a and b in
// turn.
static Inst *halves(LoopBuilder *builder, Inst *a, Inst *b, int width, int half) {
    int lanes = a->type.lanes, order[MOST_ROWS];
    for (int i = 0; i < lanes; i++) {
        int operand = i % width / (width / 2), within = i % (width / 2);
        order[i] = operand * lanes + i / width * width + half * width / 2 + within;
    }
    return loop_pick(builder, a, b, order, lanes);
}

// The rows from `first` on that are `step` apart, side by side, each folded to `step` lanes.
static Inst *fold_rows(Lowering *lowering, int effect, int first, int step) {
    LoopBuilder *builder = &lowering->builder;
    int rows = lowering->stage->nest.folded_rows;
    if (step == rows)
        return loop_load(builder, on_cpu(lowering)->tiles[effect],
                         loop_index(builder, (int64_t)first * rows), rows, NULL);
    Inst *even = fold_rows(lowering, effect, first, 2 * step);
    Inst *odd = fold_rows(lowering, effect, first + step, 2 * step);
    Inst *low = halves(builder, even, odd, 2 * step, 0);
    return loop_binary(builder,
                       reduction_combiner(lowering->stage->effects.items[effect]->node->op), low,
                       halves(builder, even, odd, 2 * step, 1));
}

void end_folds(Lowering *lowering, Inst *first_row) {
    const LoopNest *nest = &lowering->stage->nest;
    Outside outside = enter(lowering, lowering->builder.block);
    lowering->lane_level = &nest->levels[nest->first_reduced - 1];
    lowering->lane_variable = lowering->lane_level->axis->position;
    lowering->lanes = nest->folded_rows;
    bind_variable(lowering, lowering->lane_variable, first_row);
    FOR_EACH (effect, lowering->stage->effects)
        if (effect->kind == EFFECT_REDUCE)
            store_place(lowering, effect->place, fold_rows(lowering, effect_index, 0, 1));
    lowering->lanes = 1;
    leave(lowering, outside);
}
