// Finds the loads that would be gathers along a stage's vectors, but are contiguous along another
// of its loops. Reading those in squares and transposing them is several times as fast.
#include "passes/cpu/cpu.h"

// Each is a tile on the stack, and code of its own.
enum { MOST_GROUPS = 12 };

static bool is_plain_load(const Term *term) {
    return term->kind == TERM_LOAD && term->place.buffer->dtype != DTYPE_BOOL &&
           !term_follows_lookup(term);
}

// The load of the element that lies this far after the first's, or NULL.
static const Term *load_after(SizePool *pool, const Term *first, int distance) {
    const Size *wanted = size_plus(place_offset(pool, first->place), distance);
    FOR_EACH (term, first->stage->terms)
        if (term->kind == TERM_LOAD && term->place.buffer == first->place.buffer &&
            place_offset(pool, term->place) == wanted)
            return term;
    return NULL;
}

static Transposed *group_from(const Nesting *nesting, const Term *first, const Level *lanes,
                              const Level *along) {
    SizePool *pool = nesting->schedule->sizes;
    const Size *offset = place_offset(pool, first->place);
    const Size *run = size_stride(offset, along->axis->position);
    const Size *stride = size_stride(offset, lanes->axis->position);
    if (!stride || size_mentions(stride, along->axis->position) ||
        !is_gathered(nesting, offset, lanes) || !run || !size_is_constant(run) ||
        run->constant < 1 || run->constant > LONGEST_RUN)
        return NULL;
    Transposed group = {.run = (int)run->constant, .loads = {first}};
    for (int i = 1; i < group.run; i++)
        if (!(group.loads[i] = load_after(pool, first, i)))
            return NULL;
    return job_copy(nesting->schedule->job, &group, 1, sizeof group);
}

static Transposes groups_along(const Nesting *nesting, const Level *lanes, const Level *along) {
    Transposes groups = {0};
    FOR_EACH (term, nesting->stage->terms) {
        Transposed *group = is_plain_load(term) ? group_from(nesting, term, lanes, along) : NULL;
        if (group && groups.count < MOST_GROUPS)
            VEC_PUSH(nesting->schedule->job, groups, group);
    }
    return groups;
}

// Its loop goes inside that of the vectors, so no extent may depend on it.
static bool can_be_innermost(const Nesting *nesting, const Level *level) {
    return size_estimate(level->length) >= nesting->lanes && can_vectorize(nesting->stage, level);
}

Transposes find_transposes(const Nesting *nesting, const Level *levels, int count, int lanes,
                           int *along) {
    Transposes best = {0};
    if (nesting->stage->products.count || stage_reduces(nesting->stage) || nesting->lanes < 2)
        return best;
    FOR_EACH (effect, nesting->stage->effects)
        if (effect->kind == EFFECT_CHECK) // it reports the first element that fails
            return best;
    for (int l = 0; l < count; l++) {
        Transposes groups = l != lanes && can_be_innermost(nesting, &levels[l])
                                ? groups_along(nesting, &levels[lanes], &levels[l])
                                : (Transposes){0};
        *along = groups.count > best.count ? l : *along;
        best = groups.count > best.count ? groups : best;
    }
    return best;
}
