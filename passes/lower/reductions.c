// Reductions as loop IR.
//
// Each lane reduces its own elements, and the lanes are folded at the end. A long float sum is
// taken in blocks, which are added without loss, so its error does not grow with its length.
#include "passes/lower/lowering.h"

#include <float.h>

enum { BLOCK_ITERATIONS = 128 };

static bool is_float_sum(const Effect *effect) {
    return effect->kind == EFFECT_REDUCE && effect->node->op == OP_SUM &&
           dtype_is_float(effect->node->dtype) && !effect->greatest;
}

static bool lanes_are_reduced(const LoopNest *nest) {
    return nest->lane_level >= nest->first_reduced;
}

int64_t reduction_block(const Stage *stage) {
    const LoopNest *nest = &stage->nest;
    int64_t lanes = !lanes_are_reduced(nest) ? 1 : nest->lanes ? nest->lanes : nest->tail_lanes;
    bool sums = false, known = true;
    double count = 1;
    FOR_EACH (effect, stage->effects)
        sums |= is_float_sum(effect);
    for (int l = nest->first_reduced; l < nest->count; l++) {
        known &= size_is_constant(size_ceiling(nest->levels[l].length));
        count *= size_estimate(nest->levels[l].length);
    }
    return sums && (!known || count > (double)(BLOCK_ITERATIONS * lanes * nest->group))
               ? BLOCK_ITERATIONS * lanes
               : 0;
}

static Inst *identity(Lowering *lowering, const Effect *effect, int lanes) {
    const Node *node = effect->node;
    return loop_const(&lowering->builder, (ValueType){node->dtype, lanes},
                      reduction_identity(node->op, node->dtype));
}

static Inst *new_partial(Lowering *lowering, const Effect *effect, int lanes) {
    return lanes ? loop_variable(&lowering->builder, identity(lowering, effect, lanes)) : NULL;
}

static Inst *real(Lowering *lowering, DType dtype, int lanes, double value) {
    return loop_const(&lowering->builder, (ValueType){dtype, lanes}, (Scalar){.real = value});
}

// The greatest value so far starts finite, since -inf minus -inf would be NaN.
static Inst *new_greatest(Lowering *lowering, DType dtype, int lanes) {
    return loop_variable(&lowering->builder,
                         real(lowering, dtype, lanes, dtype == DTYPE_F32 ? -FLT_MAX : -DBL_MAX));
}

void begin_reductions(Lowering *lowering) {
    const Stage *stage = lowering->stage;
    const LoopNest *nest = &stage->nest;
    int main = lanes_are_reduced(nest) ? nest->lanes : lowering->lanes;
    int tail = lanes_are_reduced(nest) ? nest->tail_lanes : 0;
    FOR_EACH (effect, stage->effects) {
        if (effect->kind != EFFECT_REDUCE)
            continue;
        int long_lanes = is_float_sum(effect) && reduction_block(stage) ? (tail ? tail : main) : 0;
        Accumulator *accumulator = &lowering->accumulators[effect_index];
        accumulator->main = new_partial(lowering, effect, main);
        accumulator->tail = new_partial(lowering, effect, tail);
        accumulator->total = new_partial(lowering, effect, long_lanes);
        accumulator->error = new_partial(lowering, effect, long_lanes);
        accumulator->greatest =
            effect->greatest ? new_greatest(lowering, effect->node->dtype, main) : NULL;
    }
}

static void update(Lowering *lowering, Inst *variable, Inst *before, Inst *after) {
    LoopBuilder *builder = &lowering->builder;
    bool masked = lanes_are_reduced(&lowering->stage->nest) && lowering->mask;
    loop_set(builder, variable,
             masked ? loop_ternary(builder, OP_SELECT, lowering->mask, after, before) : after);
}

// Adds exp(x - greatest) with one exponential. If x is the new greatest, that scales the old sum
// down instead.
static void add_exponential(Lowering *lowering, const Accumulator *accumulator, Inst *x) {
    LoopBuilder *builder = &lowering->builder;
    Inst *sum = loop_get(builder, accumulator->main),
         *greatest = loop_get(builder, accumulator->greatest);
    Inst *distance = loop_unary(builder, OP_ABS, loop_binary(builder, OP_SUB, x, greatest));
    Inst *ratio = loop_unary(builder, OP_EXP, loop_unary(builder, OP_NEG, distance));
    Inst *rises = loop_binary(builder, OP_LT, greatest, x);
    Inst *scaled = loop_ternary(builder, OP_FMA, sum, ratio, real(lowering, x->type.dtype, 1, 1));
    update(
        lowering, accumulator->main, sum,
        loop_ternary(builder, OP_SELECT, rises, scaled, loop_binary(builder, OP_ADD, sum, ratio)));
    update(lowering, accumulator->greatest, greatest,
           loop_ternary(builder, OP_SELECT, rises, x, greatest));
}

Inst *added_to(Lowering *lowering, Inst *before, const Effect *effect) {
    LoopBuilder *builder = &lowering->builder;
    Inst *const *values = lowering->values;
    const Term *term = effect->in[0];
    const Node *node = effect->node;
    if (node->op == OP_SUM && dtype_is_float(node->dtype) && term->kind == TERM_MAP &&
        term->node->op == OP_MUL && !term->node->attr.rounded)
        return loop_ternary(builder, OP_FMA, values[term->in[0]->id], values[term->in[1]->id],
                            before);
    Op op = effect->kind == EFFECT_REDUCE ? reduction_combiner(node->op) : OP_ADD;
    return loop_binary(builder, op, before, values[term->id]);
}

void accumulate(Lowering *lowering, int effect_index) {
    LoopBuilder *builder = &lowering->builder;
    const Effect *effect = lowering->stage->effects.items[effect_index];
    const Accumulator *accumulator = &lowering->accumulators[effect_index];
    if (effect->greatest) {
        add_exponential(lowering, accumulator, lowering->values[effect->in[0]->id]);
        return;
    }
    bool across_lanes = lanes_are_reduced(&lowering->stage->nest);
    Inst *partial = across_lanes && lowering->in_tail ? accumulator->tail : accumulator->main;
    Inst *before = loop_get(builder, partial);
    update(lowering, partial, before, added_to(lowering, before, effect));
}

Inst *fold_lanes(LoopBuilder *builder, Op op, Inst *value, int lanes) {
    for (int half = value->type.lanes / 2; half >= lanes; half /= 2) {
        Inst *low = loop_extract(builder, value, 0, half);
        value = loop_binary(builder, op, low, loop_extract(builder, value, half, half));
    }
    return value;
}

// Both partial results as one.
static Inst *gather_partials(Lowering *lowering, const Effect *effect,
                             const Accumulator *accumulator) {
    LoopBuilder *builder = &lowering->builder;
    if (!accumulator->main || !accumulator->tail)
        return loop_get(builder, accumulator->main ? accumulator->main : accumulator->tail);
    Inst *main = fold_lanes(builder, reduction_combiner(effect->node->op),
                            loop_get(builder, accumulator->main), accumulator->tail->type.lanes);
    return loop_binary(builder, reduction_combiner(effect->node->op), main,
                       loop_get(builder, accumulator->tail));
}

Inst *reduced_to_lanes(Lowering *lowering, int effect_index, int lanes) {
    const Effect *effect = lowering->stage->effects.items[effect_index];
    return fold_lanes(&lowering->builder, reduction_combiner(effect->node->op),
                      gather_partials(lowering, effect, &lowering->accumulators[effect_index]),
                      lanes);
}

// Knuth's two-sum: total + block is exactly sum + lost.
static void add_block(LoopBuilder *builder, const Accumulator *accumulator, Inst *block) {
    Inst *total = loop_get(builder, accumulator->total);
    Inst *sum = loop_binary(builder, OP_ADD, total, block);
    Inst *block_kept = loop_binary(builder, OP_SUB, sum, total);
    Inst *total_lost =
        loop_binary(builder, OP_SUB, total, loop_binary(builder, OP_SUB, sum, block_kept));
    Inst *lost =
        loop_binary(builder, OP_ADD, total_lost, loop_binary(builder, OP_SUB, block, block_kept));
    loop_set(builder, accumulator->total, sum);
    loop_set(builder, accumulator->error,
             loop_binary(builder, OP_ADD, loop_get(builder, accumulator->error), lost));
}

void end_reduction_block(Lowering *lowering) {
    FOR_EACH (effect, lowering->stage->effects) {
        const Accumulator *accumulator = &lowering->accumulators[effect_index];
        if (!is_float_sum(effect))
            continue;
        add_block(&lowering->builder, accumulator, gather_partials(lowering, effect, accumulator));
        Inst *partials[] = {accumulator->main, accumulator->tail};
        for (int i = 0; i < COUNT_OF(partials); i++)
            if (partials[i])
                loop_set(&lowering->builder, partials[i],
                         identity(lowering, effect, partials[i]->type.lanes));
    }
}

// An infinite total leaves NaN as its error, which must not spoil it.
static Inst *corrected_total(LoopBuilder *builder, const Accumulator *accumulator) {
    Inst *total = loop_get(builder, accumulator->total),
         *error = loop_get(builder, accumulator->error);
    Inst *is_number = loop_binary(builder, OP_EQ, error, error);
    return loop_ternary(builder, OP_SELECT, is_number, loop_binary(builder, OP_ADD, total, error),
                        total);
}

Inst *reduced_value(Lowering *lowering, int effect_index, Inst *greatest) {
    LoopBuilder *builder = &lowering->builder;
    const Effect *effect = lowering->stage->effects.items[effect_index];
    const Accumulator *accumulator = &lowering->accumulators[effect_index];
    Inst *value = accumulator->total ? corrected_total(builder, accumulator)
                                     : gather_partials(lowering, effect, accumulator);
    if (effect->greatest) {
        Inst *below =
            loop_binary(builder, OP_SUB, loop_get(builder, accumulator->greatest), greatest);
        value = loop_binary(builder, OP_MUL, value, loop_unary(builder, OP_EXP, below));
    }
    return fold_lanes(builder, reduction_combiner(effect->node->op), value, lowering->lanes);
}

void end_reductions(Lowering *lowering) {
    FOR_EACH (effect, lowering->stage->effects)
        if (effect->kind == EFFECT_REDUCE)
            store_place(lowering, effect->place, reduced_value(lowering, effect_index, NULL));
}
