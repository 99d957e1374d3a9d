// Finds work that a branch can skip, of two kinds. A select whose condition is the same for a whole
// row can skip that row's work, as it does past the row's length. And a condition that holds in
// only one step, such as a gradient's last, gets a second copy of the stage without it.
#include "passes/cpu/cpu.h"

// Less than this is cheaper than a branch.
enum { WORTH_SKIPPING = 16 };

// A second copy of a stage pays if at least one in so many of its terms is such a select.
enum { TERMS_A_RARE_SELECT = 12 };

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
    FOR_EACH (effect, stage->effects)
        for (int i = 0; i < COUNT_OF(effect->in) && effect->in[i]; i++)
            skip->remains[effect->in[i]->id] = true;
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

// Only the last select on a whole row is tried, since a late select can skip the most work.
static void find_skip(Job *job, Stage *stage) {
    if (stage->nest.lane_level < 0 || stage->nest.stacked_rows)
        return;
    unsigned lanes = stage->nest.levels[stage->nest.lane_level].axes;
    FOR_EACH_REVERSED (term, stage->terms) {
        if (is_select(term) && term->axes & lanes && !(term->in[0]->axes & lanes)) {
            stage->skip = skip_on(job, stage, term->in[0]);
            return;
        }
    }
}

static bool is_rare(const Term *term) {
    return term->kind == TERM_MAP && term->node->op == OP_EQ && !term->axes &&
           term->in[0]->kind == TERM_INDEX && term->in[0]->size->has_variables &&
           !term_follows_lookup(term->in[0]) && term->in[1]->kind == TERM_INDEX &&
           !term->in[1]->size->has_variables;
}

static void find_rare(Job *job, Stage *stage) {
    bool *follows = NEW_ARRAY(job, bool, stage->terms.count);
    int selects = 0;
    Terms rare = {0};
    FOR_EACH (term, stage->terms) {
        if (is_rare(term))
            VEC_PUSH(job, rare, term);
        bool decided = term->kind == TERM_MAP && follows[term->in[0]->id];
        follows[term->id] = is_rare(term) || (decided && term->node->dtype == DTYPE_BOOL);
        selects += decided && is_select(term);
    }
    if (!stage->products.count && selects * TERMS_A_RARE_SELECT >= stage->terms.count)
        stage->rare = rare;
}

void cpu_find_branches(Schedule *schedule) {
    Stages stages = item_stages(schedule->job, &(Item){.body = schedule->run});
    FOR_EACH (stage, stages) {
        find_rare(schedule->job, stage);
        if (!stage->rare.count)
            find_skip(schedule->job, stage);
    }
}
