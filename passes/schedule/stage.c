#include "passes/schedule/stage.h"

// Against one arithmetic instruction.
enum { ACCESS_COST = 2, PACKING_COST = 16, LONE_ROW_PRODUCT_COST = 3 };

void stage_add_access(Job *job, Stage *stage, Access access) {
    VEC_PUSH(job, stage->accesses, job_copy(job, &access, 1, sizeof access));
}

bool stages_conflict(const Stage *a, const Stage *b) {
    FOR_EACH (ours, a->accesses)
        FOR_EACH (theirs, b->accesses)
            if (ours->place.buffer == theirs->place.buffer && (ours->writes || theirs->writes))
                return true;
    return false;
}

bool stages_write(Stages stages, const Buffer *buffer) {
    FOR_EACH (stage, stages)
        FOR_EACH (access, stage->accesses)
            if (access->writes && access->place.buffer == buffer)
                return true;
    return false;
}

bool stage_reduces(const Stage *stage) {
    for (int a = 0; a < stage->axis_count; a++)
        if (stage->axes[a].reduced)
            return true;
    return false;
}

unsigned stage_panel_axes(const Stage *stage) {
    unsigned axes = 0;
    FOR_EACH (product, stage->products)
        axes |= product->panel_axes;
    return axes;
}

double stage_panel_bytes(const Stage *stage) {
    double bytes = 0;
    FOR_EACH (product, stage->products)
        bytes += shape_estimate(&product->panel.buffer->shape) *
                 dtype_bytes(product->plan.operand_dtype);
    return bytes;
}

int stage_cost(const Stage *stage) {
    int cost = ACCESS_COST * stage->effects.count;
    FOR_EACH (term, stage->terms)
        if (term->axes)
            cost += term->kind == TERM_MAP ? op_info(term->node->op)->cost : ACCESS_COST;
    return cost;
}

static const Size *points(SizePool *pool, const Axis *axes, int count, unsigned except) {
    const Size *product = size_constant(pool, 1);
    for (int a = 0; a < count; a++)
        if (!(except >> a & 1))
            product = size_mul(product, size_ceiling(axes[a].extent));
    return product;
}

const Size *stage_work(SizePool *pool, const Stage *stage) {
    // Packing mostly transposes.
    int packing = stage->kind == STAGE_PACK ? PACKING_COST * stage->effects.count : 0;
    const Size *cost = size_constant(pool, stage_cost(stage) + packing);
    FOR_EACH (product, stage->products) {
        bool lone_row =
            size_is(points(pool, stage->axes, stage->axis_count, product->panel_axes), 1);
        int64_t weight = (int64_t)product->columns.count * (lone_row ? LONE_ROW_PRODUCT_COST : 1);
        cost = size_add(cost,
                        size_times(points(pool, product->depth, product->depth_count, 0), weight));
    }
    return size_mul(cost, points(pool, stage->axes, stage->axis_count, 0));
}

const bool *terms_behind(Job *job, const Term *root) {
    const Stage *stage = root->stage;
    bool *needed = NEW_ARRAY(job, bool, stage->terms.count);
    needed[root->id] = true;
    FOR_EACH_REVERSED (term, stage->terms) {
        for (int i = 0; term->kind == TERM_LOOKUP && i < stage->terms.count; i++)
            needed[term->id] |= needed[i] && term_mentions(stage->terms.items[i], term->variable);
        for (int i = 0; i < COUNT_OF(term->in) && needed[term->id]; i++)
            if (term->in[i])
                needed[term->in[i]->id] = true;
    }
    return needed;
}

bool term_mentions(const Term *term, const Atom *variable) {
    return term->kind == TERM_LOAD
               ? place_mentions(term->place, variable)
               : term->kind == TERM_INDEX && size_mentions(term->size, variable);
}

bool term_follows_lookup(const Term *term) {
    FOR_EACH (other, term->stage->terms)
        if (other->kind == TERM_LOOKUP && term_mentions(term, other->variable))
            return true;
    return false;
}
