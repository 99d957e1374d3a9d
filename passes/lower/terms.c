// One point of a stage as loop IR: its terms, and then its effects. The target opens the loops.
#include "passes/lower/lowering.h"
#include "support/memory.h"

void begin_stage(Lowering *lowering, const Stage *stage) {
    lowering->stage = stage;
    lowering->values = NEW_ARRAY(lowering->job, Inst *, stage->terms.count);
    lowering->accumulators = NEW_ARRAY(lowering->job, Accumulator, stage->effects.count);
    // An axis that was merged into an inner one stays at 0.
    for (int a = 0; a < stage->axis_count; a++)
        bind_variable(lowering, stage->axes[a].position, loop_index(&lowering->builder, 0));
}

static Inst *lower_lookup(Lowering *lowering, const Term *term) {
    Inst *last = lower_size(lowering, size_plus(term->size, -1));
    Inst *below = loop_binary(&lowering->builder, OP_MIN, lowering->values[term->in[0]->id], last);
    Inst *clamped = index_op(lowering, OP_MAX, below, 0);
    bind_variable(lowering, term->variable, clamped);
    return clamped;
}

static bool draws_whole_blocks(const Lowering *lowering, const Term *random) {
    const Term *position = random->in[2];
    return lowering->values[random->in[0]->id]->type.lanes == 1 &&
           lowering->values[random->in[1]->id]->type.lanes == 1 && position->kind == TERM_INDEX &&
           lanes_count_from_multiple(lowering, position->size, DRAWS_A_BLOCK);
}

static Inst *lower_map(Lowering *lowering, const Term *term) {
    Inst *in[3] = {0};
    for (int i = 0; i < term->node->in_count; i++)
        in[i] = lowering->values[term->in[i]->id];
    if (term->node->op == OP_CAST)
        return loop_cast(&lowering->builder, in[0], term->node->dtype);
    Inst *value = loop_map(&lowering->builder, term->node->op, in);
    value->aligned = term->node->op == OP_RANDOM && draws_whole_blocks(lowering, term);
    return value;
}

static Inst *lower_load(Lowering *lowering, const Term *term) {
    Inst *load = load_place(lowering, term->place);
    if (!term->ahead || (load->type.lanes == 1 && !lowering->rules->prefetches_scalars) ||
        load->in[1]->type.lanes > 1)
        return load;
    Inst *offset =
        loop_binary(&lowering->builder, OP_ADD, load->in[1], lower_size(lowering, term->ahead));
    for (int lane = 0; lane < load->type.lanes; lane += CACHE_LINE / dtype_bytes(load->type.dtype))
        loop_append(&lowering->builder,
                    &(Inst){.kind = INST_PREFETCH,
                            .in_count = 2,
                            .in = {load->in[0], index_op(lowering, OP_ADD, offset, lane)}});
    return load;
}

static Inst *lower_term(Lowering *lowering, const Term *term) {
    switch (term->kind) {
    case TERM_CONST:
        return loop_const(&lowering->builder, (ValueType){term->node->dtype, 1},
                          term->node->attr.value);
    case TERM_INDEX: return lower_lanes(lowering, term->size);
    case TERM_MAP: return lower_map(lowering, term);
    case TERM_LOAD: return lower_load(lowering, term);
    case TERM_LOOKUP: return lower_lookup(lowering, term);
    case TERM_PRODUCT: // the target gives its value
    case TERM_SAME: break;
    }
    job_fail(lowering->job, FAILURE_INTERNAL, "internal error: a term was left undecided");
}

// How many loops must be open for a term that varies along these axes.
static int loops_needed(const LoopNest *nest, unsigned axes) {
    int count = nest->count;
    while (count > 0 && !(nest->levels[count - 1].axes & axes))
        count--;
    return nest->stacked_rows && count == nest->lane_level ? nest->count : count;
}

void lower_terms(Lowering *lowering, int depth, const bool *wanted) {
    const LoweringRules *rules = lowering->rules;
    const Stage *stage = lowering->stage;
    FOR_EACH (term, stage->terms) {
        if (loops_needed(&stage->nest, term->axes) != depth || (wanted && !wanted[term->id]))
            continue;
        Inst *value = rules->known_value ? rules->known_value(lowering, term) : NULL;
        value = lowering->values[term->id] = value ? value : lower_term(lowering, term);
        if (rules->names_values && !value->comment)
            value->comment = term->node->name;
    }
}

static void lower_store(Lowering *lowering, Place place, Inst *value) {
    if (lowering->rules->before_store)
        value = lowering->rules->before_store(lowering, place, value);
    store_place(lowering, place, value);
}

static void lower_check(Lowering *lowering, const Effect *effect) {
    LoopBuilder *builder = &lowering->builder;
    Inst *failed = loop_unary(builder, OP_NOT, lowering->values[effect->in[0]->id]);
    if (lowering->mask)
        failed = loop_binary(builder, OP_AND, failed, lowering->mask);
    Inst model = {
        .kind = INST_FAULT, .in_count = 3, .index = builder->program->fault_texts.count + 1};
    for (int i = 0; i < model.in_count; i++) {
        Inst *value = i == 0          ? failed
                      : effect->in[i] ? lowering->values[effect->in[i]->id]
                                      : loop_index(builder, 0);
        model.in[i] = loop_splat(builder, value, lowering->lanes);
    }
    VEC_PUSH(lowering->job, builder->program->fault_texts, effect->node->attr.text);
    loop_append(builder, &model);
}

static Inst *sum_so_far(Lowering *lowering, const Effect *effect) {
    LoopBuilder *builder = &lowering->builder;
    Inst *sum = load_place(lowering, effect->place);
    if (!effect->done)
        return sum;
    Inst *is_first = index_op(lowering, OP_EQ, lower_size(lowering, effect->done), 0);
    return loop_ternary(builder, OP_SELECT, is_first, loop_const(builder, sum->type, (Scalar){0}),
                        sum);
}

// Every `step`th of these stores' values, interleaved.
static Inst *interleaved(Lowering *lowering, Effect *const *stores, int count, int step) {
    if (step == count)
        return loop_splat(&lowering->builder, lowering->values[stores[0]->in[0]->id],
                          lowering->lanes);
    Inst *even = interleaved(lowering, stores, count, 2 * step);
    return loop_zip(&lowering->builder, even,
                    interleaved(lowering, stores + step, count, 2 * step));
}

// A panel has room for whole vectors, so no mask is needed.
static void store_words(Lowering *lowering) {
    const Stage *stage = lowering->stage;
    for (int i = 0; i < stage->effects.count; i += stage->word_terms) {
        Place place = stage->effects.items[i]->place;
        Inst *words = interleaved(lowering, stage->effects.items + i, stage->word_terms, 1);
        loop_store(&lowering->builder, lower_address(lowering, place.buffer),
                   lower_size(lowering, place_offset(lowering->schedule->sizes, place)), words,
                   NULL);
    }
}

void lower_effect(Lowering *lowering, int index) {
    const Effect *effect = lowering->stage->effects.items[index];
    Inst *value = lowering->values[effect->in[0]->id];
    if (effect->kind == EFFECT_ADD ||
        (effect->kind == EFFECT_SCATTER && !effect->node->attr.overwrites))
        value = added_to(lowering, sum_so_far(lowering, effect), effect);
    if (effect->kind == EFFECT_REDUCE)
        accumulate(lowering, index);
    else if (effect->kind == EFFECT_CHECK)
        lower_check(lowering, effect);
    else
        lower_store(lowering, effect->place, value);
}

void lower_effects(Lowering *lowering) {
    if (lowering->stage->word_terms > 1) {
        store_words(lowering);
        return;
    }
    for (int i = lowering->stage->effects.count - 1; i >= 0; i--)
        lower_effect(lowering, i);
}
