// Finds the stages whose values can hold several rows; see LoopNest.stacked_rows. A short row by
// itself leaves lanes empty, or waits for its slow functions.
#include "passes/cpu/cpu.h"

// Each lane is then computed alike, and only memory tells the rows apart.
static bool has_plain_work(const Stage *stage, const Level *level) {
    FOR_EACH (term, stage->terms)
        if ((term->kind == TERM_LOOKUP && term->axes & level->axes) || term->node->op == OP_RANDOM)
            return false;
    FOR_EACH (effect, stage->effects)
        if (effect->kind == EFFECT_CHECK || effect->kind == EFFECT_SCATTER)
            return false;
    return !stage->products.count && stage->kind != STAGE_PACK;
}

bool can_stack(const Stage *stage, const Level *levels, int count, int lanes) {
    const Size *length = levels[lanes].length;
    return lanes > 0 && lanes == count - 1 && !levels[lanes - 1].axis->reduced &&
           size_is_constant(length) && length->constant > 1 &&
           power_of_two_above((double)length->constant, INT32_MAX / 2) == length->constant &&
           has_plain_work(stage, &levels[lanes]);
}

int choose_stacked_rows(const Nesting *nesting, int lanes) {
    const LoopNest *nest = &nesting->stage->nest;
    int last = nest->count - 1;
    if (nest->lane_level != last || nest->transposed.count ||
        !can_stack(nesting->stage, nest->levels, nest->count, last) ||
        !size_is(nest->levels[last].length, nest->lanes))
        return 0;
    int rows = lanes / nest->lanes;
    while (rows > (nest->folded_rows ? nest->folded_rows : most_points(&nest->levels[last - 1])))
        rows /= 2;
    return rows > 1 ? rows : 0;
}
