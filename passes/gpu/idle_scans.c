// Skips a scan whose steps would change nothing: one that yields nothing, and in which each next
// state is select(keeps, state, ...), where `keeps` is the same in every step and holds throughout
// the tile. That is how graph IR says "only if the data asks for it".
#include "passes/gpu/lowering.h"
#include "passes/schedule/loop_nest.h"

// With an odd number of steps, the last states would be in the other copy of their buffers.
static bool may_be_idle(const Node *scan) {
    if (scan_yield_count(scan) > 0 || !is_multiple(scan_iterations(scan), 2))
        return false;
    FOR_EACH (node, scan->body->nodes)
        if (node->body || node->op == OP_CHECK)
            return false;
    FOR_EACH (next, scan->body->outputs)
        if (next->op != OP_SELECT || next->region != scan->body ||
            next->in[0]->region == scan->body ||
            next->in[1] != scan->body->params.items[next_index])
            return false;
    return scan->attr.states > 0;
}

// Only a stage that computes the select at each of its points, and has no lookups, will do.
static const Term *find_condition(Stages stages, const Node *next) {
    FOR_EACH (stage, stages) {
        bool looks_up = false;
        FOR_EACH (term, stage->terms)
            looks_up |= term->kind == TERM_LOOKUP;
        FOR_EACH (effect, stage->effects) {
            const Term *value = effect->in[0];
            if (value->node == next && value->kind == TERM_MAP && effect->kind == EFFECT_STORE)
                return looks_up ? NULL : value->in[0];
        }
    }
    return NULL;
}

// Each thread tries all the points of its team's tile, so the whole team takes the same way.
static void test_all_points(Lowering *lowering, const Term *keeps, Inst *all_keep) {
    LoopBuilder *builder = &lowering->builder;
    Outside outside = enter(lowering, builder->block);
    begin_stage(lowering, keeps->stage);
    LoopNest nest = keeps->stage->nest;
    nest.lane_level = -1;
    Span span = {&nest, 0, nest.count};
    Inst *count = lower_size(lowering, span_points(lowering->schedule->sizes, span));
    Inst *number = enter_strided(lowering, loop_index(builder, 0), count, loop_index(builder, 1));
    enter_if(lowering, bind_point(lowering, span, number, false));
    const bool *needed = terms_behind(lowering->job, keeps);
    for (int depth = 0; depth <= nest.count; depth++)
        lower_terms(lowering, depth, needed);
    loop_set(
        builder, all_keep,
        loop_binary(builder, OP_AND, loop_get(builder, all_keep), lowering->values[keeps->id]));
    leave(lowering, outside);
}

Inst *scan_has_work(const Launch *launch, const Item *item) {
    Lowering *lowering = launch->lowering;
    if (!item->scan || item->recurrence.kind != RECURRENCE_BLOCK || !may_be_idle(item->scan))
        return NULL;
    Stages stages = item_stages(lowering->job, item);
    VEC(const Term *) conditions = {0};
    FOR_EACH (next, item->scan->body->outputs) {
        const Term *keeps = find_condition(stages, next);
        if (!keeps)
            return NULL;
        if (!conditions.count || keeps != VEC_LAST(conditions))
            VEC_PUSH(lowering->job, conditions, keeps);
    }
    LoopBuilder *builder = &lowering->builder;
    Inst *all_keep = loop_variable(
        builder, loop_const(builder, (ValueType){DTYPE_BOOL, 1}, (Scalar){.integer = 1}));
    FOR_EACH (keeps, conditions)
        test_all_points(lowering, keeps, all_keep);
    // No thread may go on, and overwrite a condition, while another is still reading it.
    if (launch->kernel->distribution.team == TEAM_BLOCK)
        lower_plain(lowering, INST_BARRIER);
    return loop_unary(builder, OP_NOT, loop_get(builder, all_keep));
}
