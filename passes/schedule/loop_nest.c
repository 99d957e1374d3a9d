#include "passes/schedule/loop_nest.h"

Nesting nesting_of(const Schedule *schedule, Stage *stage) {
    Nesting nesting = {.schedule = schedule, .stage = stage};
    FOR_EACH (access, stage->accesses)
        VEC_PUSH(schedule->job, nesting.offsets, place_offset(schedule->sizes, access->place));
    FOR_EACH (term, stage->terms)
        if (term->kind == TERM_INDEX)
            VEC_PUSH(schedule->job, nesting.indices, term->size);
    return nesting;
}

static Level level_of(SizePool *pool, const Stage *stage, int a) {
    JOB_ASSERT(size_pool_job(pool), a >= 0 && a < MAX_AXES);
    const Axis *axis = &stage->axes[a];
    return (Level){axis, 1U << a, axis->tiled ? axis->tiled->start : size_constant(pool, 0),
                   axis->tiled ? axis->tiled->length : axis->extent};
}

static bool steps_evenly(const Size *size, const Axis *outer, const Level *inner) {
    const Size *long_stride = size_stride(size, outer->position),
               *stride = size_stride(size, inner->axis->position);
    return long_stride && stride && long_stride == size_mul(stride, inner->length);
}

static bool can_merge(const Nesting *nesting, const Axis *outer, const Level *inner) {
    const Stage *stage = nesting->stage;
    if (outer->reduced != inner->axis->reduced || outer->part || inner->axis->part ||
        !size_is(inner->begin, 0) || stage->products.count)
        return false;
    for (int a = 0; a < stage->axis_count; a++)
        if (size_mentions(stage->axes[a].extent, outer->position) ||
            size_mentions(stage->axes[a].extent, inner->axis->position))
            return false;
    FOR_EACH (offset, nesting->offsets)
        if (!steps_evenly(offset, outer, inner))
            return false;
    FOR_EACH (index, nesting->indices)
        if (!steps_evenly(index, outer, inner))
            return false;
    return true;
}

// A merged level runs its inner axis past its extent, and holds the outer ones at 0.
int merged_levels(const Nesting *nesting, Level *levels) {
    int count = 0;
    for (int a = nesting->stage->axis_count - 1; a >= 0; a--) {
        Level level = level_of(nesting->schedule->sizes, nesting->stage, a);
        Level *inner = count ? &levels[count - 1] : NULL;
        if (inner && can_merge(nesting, level.axis, inner))
            *inner =
                (Level){inner->axis, inner->axes | level.axes, size_mul(level.begin, inner->length),
                        size_mul(level.length, inner->length)};
        else
            levels[count++] = level;
    }
    for (int i = 0; i < count / 2; i++) {
        Level swap = levels[i];
        levels[i] = levels[count - 1 - i];
        levels[count - 1 - i] = swap;
    }
    return count;
}

bool is_gathered(const Nesting *nesting, const Size *offset, const Level *level) {
    FOR_EACH (term, nesting->stage->terms)
        if (term->kind == TERM_LOOKUP && term->axes & level->axes &&
            size_mentions(offset, term->variable))
            return true;
    const Size *stride = size_stride(offset, level->axis->position);
    return !stride || !(size_is(stride, 0) || size_is(stride, 1));
}

bool can_vectorize(const Stage *stage, const Level *level) {
    for (int a = 0; a < stage->axis_count; a++)
        if (size_mentions(stage->axes[a].extent, level->axis->position))
            return false;
    FOR_EACH (effect, stage->effects)
        if (effect->kind == EFFECT_ADD &&
            (level->axis->part || !place_mentions(effect->place, level->axis->position)))
            return false;
    return !(level->axis->reduced && stage->effects.items[0]->kind == EFFECT_SCATTER);
}

int64_t most_points(const Level *level) {
    const Size *longest = size_ceiling(level->length);
    const TiledAxis *tiled = level->axis->tiled;
    if (!size_is_constant(longest) && tiled && level->length == tiled->length)
        longest = tiled->tile;
    return size_is_constant(longest) ? longest->constant : INT32_MAX;
}

int power_of_two_above(double n, int most) {
    int power = 1;
    while (power < n && power < most)
        power *= 2;
    return power;
}

bool is_multiple(const Size *size, int64_t of) {
    const Atom *atom = size_as_atom(size);
    if (atom && (atom->kind == ATOM_MIN || atom->kind == ATOM_MAX))
        return is_multiple(atom->a, of) && is_multiple(atom->b, of);
    return size_is(size_mod(size, size_constant(size->pool, of)), 0);
}
