// Finds in each stage a condition that is the same for a whole row, and without which much of the
// row's work is not needed. That is how the steps past a row's length are skipped.
#include "passes/schedule.h"

// Less than this is cheaper than a branch.
enum { WORTH_SKIPPING = 16 };

static bool is_select(const Term *term) {
    return term->kind == TERM_MAP && term->node->op == OP_SELECT;
}

bool term_selects_on(const Term *term, const Term *condition) {
    return is_select(term) && term->in[0] == condition;
}

// Marks what the marked terms need when `condition` is false. Any index may use a lookup.
static void mark_operands(const Stage *stage, bool *needed, const Term *condition) {
    FOR_EACH_REVERSED (term, stage->terms) {
        needed[term->id] |= term->kind == TERM_LOOKUP;
        for (int i = 0; i < COUNT_OF(term->in) && needed[term->id]; i++)
            if (term->in[i] && !(i == 1 && term_selects_on(term, condition)))
                needed[term->in[i]->id] = true;
    }
}

static Skip *skip_on(Job *job, const Stage *stage, const Term *condition) {
    Skip *skip = NEW(job, Skip);
    *skip = (Skip){condition, NEW_ARRAY(job, bool, stage->terms.count),
                   NEW_ARRAY(job, bool, stage->terms.count), true};
    skip->decides[condition->id] = true;
    mark_operands(stage, skip->decides, NULL);
    FOR_EACH (sink, stage->sinks)
        for (int i = 0; i < COUNT_OF(sink->in) && sink->in[i]; i++)
            skip->remains[sink->in[i]->id] = true;
    mark_operands(stage, skip->remains, condition);

    int saved = 0;
    FOR_EACH (term, stage->terms) {
        if (term->kind == TERM_PRODUCT && skip->remains[term->id])
            skip->skips_products = false;
        if (term->kind == TERM_PRODUCT && skip->decides[term->id])
            return NULL;
        saved +=
            term->kind == TERM_MAP && !skip->remains[term->id] ? op_info(term->node->op)->cost : 0;
    }
    skip->skips_products &= stage->products.count > 0;
    return skip->skips_products || saved >= WORTH_SKIPPING ? skip : NULL;
}

// Only the last select on a whole row is tried, since one that decides much comes late.
static void find_skip(Job *job, Stage *stage) {
    if (stage->nest.lane_level < 0)
        return;
    unsigned lanes = stage->nest.levels[stage->nest.lane_level].axes;
    FOR_EACH_REVERSED (term, stage->terms) {
        if (is_select(term) && term->axes & lanes && !(term->in[0]->axes & lanes)) {
            stage->skip = skip_on(job, stage, term->in[0]);
            return;
        }
    }
}

void schedule_skip(Schedule *schedule) {
    Stages stages = item_stages(schedule->job, &(Item){.body = schedule->run});
    FOR_EACH (stage, stages)
        find_skip(schedule->job, stage);
}
