// Several short rows in each value; see LoopNest.stacked_rows.
//
// Loads join the rows and effects take them apart, so all the work between is on wide values.
// Lowering.lanes stays that of one row.
#include "passes/cpu/lowering.h"

static const Level *row_level(const Lowering *lowering) {
    return &lowering->stage->nest.levels[lowering->stage->nest.lane_level - 1];
}

static Outside enter_row(Lowering *lowering, int row) {
    const Stack *stack = &on_cpu(lowering)->stack;
    Outside outside = enter(lowering, lowering->builder.block);
    bind_variable(lowering, row_level(lowering)->axis->position,
                  index_op(lowering, OP_ADD, stack->first, row));
    if (stack->is_whole)
        VEC_LAST(lowering->bindings).in_tile = size_plus(row_level(lowering)->begin, row);
    return outside;
}

static bool rows_lie_end_to_end(const Lowering *lowering, Place place) {
    const Size *offset = place_offset(lowering->schedule->sizes, place);
    const Size *along = size_stride(offset, lowering->lane_variable),
               *across = size_stride(offset, row_level(lowering)->axis->position);
    return along && across && size_is(along, 1) && size_is(across, lowering->stage->nest.lanes);
}

// Loads.

static Inst *joined(LoopBuilder *builder, Inst *a, Inst *b) {
    int *order = NEW_ARRAY(builder->program->job, int, 2 * (int64_t)a->type.lanes);
    for (int i = 0; i < 2 * a->type.lanes; i++)
        order[i] = i;
    return loop_pick(builder, a, b, order, 2 * a->type.lanes);
}

// Binds the lookups of the row at hand, which are the same for all its lanes.
static void look_up(Lowering *lowering) {
    Stack stack = on_cpu(lowering)->stack;
    Inst **stacked = lowering->values;
    const Stage *stage = lowering->stage;
    on_cpu(lowering)->stack.rows = 0;
    lowering->values = job_copy(lowering->job, stacked, stage->terms.count, sizeof *stacked);
    FOR_EACH (term, stage->terms)
        if (term->kind == TERM_LOOKUP)
            lower_terms(lowering, stage->nest.count, terms_behind(lowering->job, term));
    lowering->values = stacked;
    on_cpu(lowering)->stack = stack;
}

static Inst *load_rows(Lowering *lowering, const Term *term, int first, int count) {
    if (count > 1) {
        Inst *low = load_rows(lowering, term, first, count / 2);
        Inst *high = term->axes & row_level(lowering)->axes
                         ? load_rows(lowering, term, first + count / 2, count / 2)
                         : low;
        return joined(&lowering->builder, low, high);
    }
    Outside outside = enter_row(lowering, first);
    if (term_follows_lookup(term))
        look_up(lowering);
    Inst *row = term->kind == TERM_LOAD ? load_place(lowering, term->place)
                                        : lower_lanes(lowering, term->size);
    leave(lowering, outside);
    return loop_splat(&lowering->builder, row, lowering->lanes);
}

Inst *load_stacked(Lowering *lowering, const Term *term) {
    int rows = on_cpu(lowering)->stack.rows;
    if (term->kind == TERM_LOOKUP) // each row does it for itself
        return lowering->values[term->in[0]->id];
    if ((term->kind != TERM_LOAD && term->kind != TERM_INDEX) ||
        !(term->axes & (row_level(lowering)->axes | lowering->lane_level->axes)))
        return NULL;
    if (term->kind != TERM_LOAD || term_follows_lookup(term) ||
        !rows_lie_end_to_end(lowering, term->place))
        return load_rows(lowering, term, 0, rows);
    lowering->lanes *= rows;
    Inst *all = load_place(lowering, term->place);
    lowering->lanes /= rows;
    return all;
}

// Effects.

static bool is_one_store(const Lowering *lowering, const Effect *effect) {
    return effect->kind == EFFECT_STORE && rows_lie_end_to_end(lowering, effect->place);
}

static void take_row(Lowering *lowering, Inst *const *stacked, const Term *term, int row) {
    Inst *all = stacked[term->id];
    lowering->values[term->id] =
        all->type.lanes == 1
            ? all
            : loop_extract(&lowering->builder, all, row * lowering->lanes, lowering->lanes);
}

// A sum of products takes their operands.
static void lower_row_effects(Lowering *lowering, Inst *const *stacked, int row) {
    FOR_EACH_REVERSED (effect, lowering->stage->effects) {
        if (is_one_store(lowering, effect))
            continue;
        const Term *value = effect->in[0];
        take_row(lowering, stacked, value, row);
        for (int i = 0; i < COUNT_OF(value->in) && effect->kind != EFFECT_STORE; i++)
            if (value->in[i])
                take_row(lowering, stacked, value->in[i], row);
        lower_effect(lowering, effect_index);
    }
}

static void end_row(Lowering *lowering, int row) {
    CpuLowering *cpu = on_cpu(lowering);
    int lanes = lowering->lanes;
    Inst *first = cpu->row_in_tile;
    const LoopNest *nest = &lowering->stage->nest;
    lowering->lanes = nest->first_reduced < nest->count ? 1 : lanes; // a sum may be over no axis
    if (nest->folded_rows) {
        cpu->row_in_tile = index_op(lowering, OP_ADD, first, row);
        leave_partial_sums(lowering);
    } else {
        end_reductions(lowering);
    }
    cpu->row_in_tile = first;
    lowering->lanes = lanes;
}

void lower_stacked_effects(Lowering *lowering) {
    int rows = on_cpu(lowering)->stack.rows;
    lowering->lanes *= rows;
    FOR_EACH_REVERSED (effect, lowering->stage->effects)
        if (is_one_store(lowering, effect))
            lower_effect(lowering, effect_index);
    lowering->lanes /= rows;
    Inst **stacked = lowering->values;
    lowering->values = NEW_ARRAY(lowering->job, Inst *, lowering->stage->terms.count);
    for (int row = 0; row < rows; row++) {
        Outside outside = enter_row(lowering, row);
        begin_reductions(lowering);
        lower_row_effects(lowering, stacked, row);
        end_row(lowering, row);
        leave(lowering, outside);
    }
    lowering->values = stacked;
}
