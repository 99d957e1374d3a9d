// Building stages, their terms and their buffers.
#include "passes/fusion/fusion.h"
#include "passes/schedule/view_index.h"

#include <math.h>
#include <string.h>

// In terms. LLVM weighs each store against every other access of its loop.
enum { EFFECT_WEIGHT = 12 };

Place new_home(Fusion *fusion, const Node *node) {
    const char *name = node->name ? node->name : op_info(node->op)->name;
    return (Place){buffer_create(fusion->schedule, name, node->dtype, node->shape),
                   fusion->positions};
}

typedef struct {
    const Fusion *fusion;
    const Size *const *index;
} Indexing;

static const Size *index_for_position(const Atom *symbol, void *data) {
    const Indexing *indexing = data;
    int dim = symbol->id - size_as_atom(indexing->fusion->positions[0])->id;
    return dim >= 0 && dim < MAX_RANK ? indexing->index[dim] : NULL;
}

Place place_at(Fusion *fusion, Place home, const Size *const *index) {
    Place place = {home.buffer, index_copy(fusion->sizes, home.index, home.buffer->shape.rank)};
    for (int d = 0; d < home.buffer->shape.rank; d++)
        place.index[d] =
            size_map(fusion->sizes, home.index[d], index_for_position, &(Indexing){fusion, index});
    return place;
}

Stage *new_stage(Fusion *fusion, Scope *scope, StageKind kind) {
    Stage *stage = NEW(fusion->job, Stage);
    stage->id = fusion->schedule->stage_count++;
    stage->kind = kind;
    VEC_PUSH(fusion->job, fusion->drafts, (Draft){.scope = scope, .rank = scope->items.count});
    VEC_PUSH(fusion->job, scope->items,
             item_create(fusion->job, (Item){.kind = ITEM_STAGE, .stage = stage}));
    if (kind == STAGE_PLAIN || kind == STAGE_CLOSED)
        run_only_if(fusion, stage, scope->condition);
    return stage;
}

void run_only_if(Fusion *fusion, Stage *stage, Condition condition) {
    if (!condition.flag || !fusion->schedule->target->policy->skips_scans)
        return;
    const Size **index = index_copy(fusion->sizes, NULL, condition.flag->shape.rank);
    stage->condition =
        (StageCondition){ask_for(fusion, stage, condition.flag, index, false), condition.value};
}

const Size *add_axis(Fusion *fusion, Stage *stage, const Size *extent, bool reduced) {
    JOB_ASSERT(fusion->job, stage->axis_count < MAX_AXES);
    const char *name = job_format(fusion->job, "i%d", stage->axis_count);
    const Atom *position = size_new_variable(fusion->sizes, name, extent);
    stage->axes[stage->axis_count++] =
        (Axis){.position = position, .extent = extent, .reduced = reduced};
    return position->size;
}

Stage *new_stage_over(Fusion *fusion, StageKind kind, const Shape *shape, unsigned reduced) {
    Stage *stage = new_stage(fusion, fusion->scope, kind);
    for (int d = 0; d < shape->rank; d++)
        if (!size_is(shape->dims[d], 1))
            add_axis(fusion, stage, shape->dims[d], reduced >> d & 1);
    return stage;
}

bool stage_covers(const Stage *stage, const Shape *shape) {
    int a = 0;
    for (int d = 0; d < shape->rank; d++)
        if (!size_is(shape->dims[d], 1) &&
            (a == stage->axis_count || stage->axes[a++].extent != shape->dims[d]))
            return false;
    return a == stage->axis_count;
}

const Size **own_index(Fusion *fusion, const Stage *stage, const Shape *shape) {
    const Size **index = index_copy(fusion->sizes, NULL, shape->rank);
    for (int d = 0, a = 0; d < shape->rank; d++)
        if (!size_is(shape->dims[d], 1))
            index[d] = stage->axes[a++].position->size;
    return index;
}

static bool same_term(const void *left, const void *right) {
    const Term *a = left, *b = right;
    return a->stage == b->stage && a->node == b->node && a->addressed == b->addressed &&
           memcmp(a->index, b->index, (size_t)a->node->shape.rank * sizeof(Size *)) == 0;
}

Term *ask_for(Fusion *fusion, Stage *stage, const Node *node, const Size **index, bool addressed) {
    Term key = {.id = -1, .stage = stage, .node = node, .index = index, .addressed = addressed};
    uint64_t hash = hash_mix((uint64_t)stage->id, (uint64_t)node->id);
    for (int d = 0; d < node->shape.rank; d++)
        hash = hash_mix(hash, (uint64_t)index[d]->id);
    Term *term = table_find(&fusion->terms, hash, same_term, &key);
    if (!term) {
        term = job_copy(fusion->job, &key, 1, sizeof key);
        table_insert(fusion->job, &fusion->terms, hash, term);
        fusion->drafts.items[stage->id].term_count++;
        VEC_PUSH(fusion->job, fusion->demands[node->id].uses, term);
    }
    return term;
}

Term *new_lookup(Fusion *fusion, Term *index, const Size *limit) {
    Terms *lookups = &fusion->drafts.items[index->stage->id].lookups;
    Term *term = NEW(fusion->job, Term);
    *term = (Term){.kind = TERM_LOOKUP,
                   .id = -1,
                   .stage = index->stage,
                   .node = index->node,
                   .in = {index},
                   .size = limit};
    term->variable =
        size_new_variable(fusion->sizes, job_format(fusion->job, "at%d", lookups->count), limit);
    VEC_PUSH(fusion->job, *lookups, term);
    return term;
}

void add_effect(Fusion *fusion, Stage *stage, Effect effect) {
    fusion->drafts.items[stage->id].term_count += EFFECT_WEIGHT;
    VEC_PUSH(fusion->job, stage->effects, job_copy(fusion->job, &effect, 1, sizeof effect));
}

int rank_here(const Fusion *fusion, const Stage *stage) {
    const Draft *draft = &fusion->drafts.items[stage->id];
    int rank = draft->rank;
    for (const Scope *scope = draft->scope; scope != fusion->scope; scope = scope->outer)
        rank = scope->rank;
    return rank;
}

// The last block may be short, so blocks are counted by the steps that they hold.
static double estimate_iterations(const Node *scan) {
    double steps = size_estimate(scan->attr.size);
    return scan->attr.block ? fmax(1, steps / size_estimate(scan->attr.block)) : steps;
}

double repetition(const Fusion *fusion, const Node *node) {
    double total = 0;
    FOR_EACH (use, fusion->demands[node->id].uses) {
        double points = 1;
        for (int a = 0; a < use->stage->axis_count; a++)
            points *= size_estimate(use->stage->axes[a].extent);
        for (const Scope *scope = fusion->drafts.items[use->stage->id].scope;
             scope != fusion->scope; scope = scope->outer)
            points *= estimate_iterations(scope->scan->scan);
        total += points;
    }
    return total / fmax(1, shape_estimate(&node->shape));
}

static Term *unaliased(Term *term) {
    while (term && term->kind == TERM_SAME)
        term = term->in[0];
    return term;
}

// A term that must come before this one and has no place yet, or NULL.
static Term *unplaced_need(Term *term, Terms lookups) {
    for (int i = 0; i < COUNT_OF(term->in); i++) {
        term->in[i] = unaliased(term->in[i]);
        if (term->in[i] && term->in[i]->id < 0)
            return term->in[i];
    }
    FOR_EACH (lookup, lookups)
        if (lookup->id < 0 && term_mentions(term, lookup->variable))
            return lookup;
    return NULL;
}

static unsigned varying_axes(const Term *term, Terms lookups) {
    const Stage *stage = term->stage;
    unsigned axes = term->kind == TERM_PRODUCT ? (1U << stage->axis_count) - 1 : 0;
    for (int a = 0; a < stage->axis_count; a++)
        axes |= (unsigned)term_mentions(term, stage->axes[a].position) << a;
    for (int i = 0; i < COUNT_OF(term->in); i++)
        axes |= term->in[i] ? term->in[i]->axes : 0;
    FOR_EACH (lookup, lookups)
        axes |= term_mentions(term, lookup->variable) ? lookup->axes : 0;
    return axes;
}

// Depth first, with a stack of its own: an expression may be thousands of ops deep.
static void place_term(Fusion *fusion, Term *root) {
    Stage *stage = root->stage;
    Terms lookups = fusion->drafts.items[stage->id].lookups, stack = {0};
    if (root->id < 0)
        VEC_PUSH(fusion->job, stack, root);
    while (stack.count) {
        Term *term = VEC_LAST(stack), *need = unplaced_need(term, lookups);
        if (need) {
            VEC_PUSH(fusion->job, stack, need);
            continue;
        }
        stack.count--;
        term->id = stage->terms.count;
        term->axes = varying_axes(term, lookups);
        VEC_PUSH(fusion->job, stage->terms, term);
    }
}

void finish_stage(Fusion *fusion, Stage *stage) {
    stage->condition.flag = unaliased(stage->condition.flag);
    if (stage->condition.flag)
        place_term(fusion, stage->condition.flag);
    FOR_EACH_REVERSED (effect, stage->effects) {
        for (int i = 0; i < COUNT_OF(effect->in) && effect->in[i]; i++) {
            effect->in[i] = unaliased(effect->in[i]);
            place_term(fusion, effect->in[i]);
        }
        bool adds = effect->kind == EFFECT_SCATTER || (effect->kind == EFFECT_ADD && !effect->done);
        if (effect->kind != EFFECT_CHECK)
            stage_add_access(fusion->job, stage, (Access){effect->place, adds, true});
    }
    FOR_EACH (term, stage->terms)
        if (term->kind == TERM_LOAD)
            stage_add_access(fusion->job, stage, (Access){term->place, true, false});
    FOR_EACH (product, stage->products) {
        product->scalar = unaliased(product->scalar);
        stage_add_access(fusion->job, stage, (Access){product->scalar->place, true, false});
        stage_add_access(fusion->job, stage, (Access){product->panel, true, false});
    }
}
