// Checks a schedule between passes. What no pass has filled in yet is not checked.
#include "passes/schedule/schedule.h"
#include "support/table.h"

// When a team last read and wrote a buffer. A phase is the time between two of its barriers.
typedef struct {
    int read, written;
} Phases;

typedef struct {
    const Stage *reader, *writer; // the latest whose list of accesses says so
    const Item *kernel;           // the latest to touch it
    bool has_value;
    Phases phases[TEAM_DEVICE + 1];
} History;

typedef struct {
    const Schedule *schedule;
    History *histories; // by buffer id
    int phase[TEAM_DEVICE + 1];
    bool is_grouped;
    Items scans;                 // around the item at hand
    const Item *launch, *kernel; // likewise: the outermost item that has blocks, and the kernel
    const Stage *stage;
    Table lookups; // the variables of the stage's lookups so far
} Verifier;

static _Noreturn void reject(const Verifier *verifier, const char *rule) {
    job_fail(verifier->schedule->job, FAILURE_INTERNAL,
             "internal error: the schedule breaks the rule that %s", rule);
}

static void require(const Verifier *verifier, bool holds, const char *rule) {
    if (!holds)
        reject(verifier, rule);
}

// Indices.

static bool is_same(const void *left, const void *right) {
    return left == right;
}

static bool is_position(const Axis *axes, int count, const Atom *variable) {
    for (int a = 0; a < count; a++)
        if (axes[a].position == variable)
            return true;
    return false;
}

static bool is_in_scope(const Verifier *verifier, const Atom *variable) {
    const Stage *stage = verifier->stage;
    if (is_position(stage->axes, stage->axis_count, variable))
        return true;
    FOR_EACH (scan, verifier->scans)
        if (scan->step == variable)
            return true;
    FOR_EACH (product, stage->products)
        if (is_position(product->depth, product->depth_count, variable) ||
            variable == product->vector || variable == product->column || variable == product->word)
            return true;
    return table_find(&verifier->lookups, (uint64_t)variable->id, is_same, variable) != NULL;
}

static void verify_symbol(const Atom *symbol, void *verifier) {
    require(verifier, symbol->kind != ATOM_VARIABLE || is_in_scope(verifier, symbol),
            "an index uses only the variables around it");
}

// Memory.

static void verify_space(const Verifier *verifier, const Buffer *buffer) {
    if (buffer->space == MEMORY_DEVICE)
        return;
    const Item *kernel = verifier->kernel;
    History *history = &verifier->histories[buffer->id];
    require(verifier, buffer->role == BUFFER_TEMPORARY, "only temporaries leave device memory");
    if (!kernel || (history->kernel && history->kernel != kernel))
        reject(verifier, "a buffer that two kernels use is in device memory");
    require(verifier, kernel->distribution.team == memory_space_info(buffer->space)->seen_by,
            "a tile is in memory that just its team sees");
    require(verifier,
            buffer->space != MEMORY_BLOCK ||
                (verifier->launch && buffer->byte_offset->constant + buffer->bytes->constant <=
                                         verifier->launch->distribution.block_bytes),
            "a launch asks for all the block memory that it uses");
    history->kernel = kernel;
}

static void verify_index(Verifier *verifier, Place place) {
    for (int d = 0; d < place.buffer->shape.rank; d++)
        size_visit_symbols(place.index[d], verify_symbol, verifier);
}

static void verify_place(Verifier *verifier, Place place, bool writes) {
    const History *history = &verifier->histories[place.buffer->id];
    require(verifier, (writes ? history->writer : history->reader) == verifier->stage,
            "a stage lists all its accesses");
    verify_index(verifier, place);
}

static void verify_accesses(Verifier *verifier, const Stage *stage) {
    FOR_EACH (access, stage->accesses) {
        const Buffer *buffer = access->place.buffer;
        History *history = &verifier->histories[buffer->id];
        bool is_given = buffer->role == BUFFER_PARAMETER || buffer_is_kept_ring(buffer);
        require(verifier, !access->reads || is_given || history->has_value,
                "a buffer is written before it is read");
        require(verifier, !access->writes || buffer->role != BUFFER_PARAMETER,
                "no parameter is written");
        history->reader = access->reads ? stage : history->reader;
        history->writer = access->writes ? stage : history->writer;
        verify_space(verifier, buffer);
    }
    FOR_EACH (access, stage->accesses)
        verifier->histories[access->place.buffer->id].has_value |= access->writes;
}

// Stages.

static void verify_operand(const Verifier *verifier, const Term *operand, int before) {
    require(verifier,
            operand && operand->id >= 0 && operand->id < before &&
                verifier->stage->terms.items[operand->id] == operand,
            "a term comes before its uses, in their stage");
}

static void verify_term(Verifier *verifier, const Term *term, int position) {
    require(verifier, term->id == position && term->kind != TERM_SAME,
            "terms are decided, and numbered in order");
    int operands = term->kind == TERM_MAP ? term->node->in_count : term->kind == TERM_LOOKUP;
    for (int i = 0; i < operands; i++)
        verify_operand(verifier, term->in[i], position);
    if (term->kind == TERM_LOOKUP)
        table_insert(verifier->schedule->job, &verifier->lookups, (uint64_t)term->variable->id,
                     (void *)term->variable);
    if (term->kind == TERM_INDEX)
        size_visit_symbols(term->size, verify_symbol, verifier);
    if (term->kind == TERM_LOAD) {
        verify_place(verifier, term->place, false);
        // A library reads a copy, which may be narrower.
        require(verifier, verifier->stage->call || term->place.buffer->dtype == term->node->dtype,
                "a load has its buffer's type");
    }
}

static void verify_effect(Verifier *verifier, const Effect *effect) {
    verify_operand(verifier, effect->in[0], verifier->stage->terms.count);
    if (effect->kind == EFFECT_CHECK)
        return;
    verify_place(verifier, effect->place, true);
    require(verifier,
            effect->place.buffer->dtype ==
                (verifier->stage->call ? effect->node : effect->in[0]->node)->dtype,
            "a store has its buffer's type");
}

static void verify_product(Verifier *verifier, const Product *product) {
    const ProductPlan *plan = &product->plan;
    const Buffer *panel = product->panel.buffer;
    require(verifier, plan->method != PRODUCT_IN_LIBRARY && product->scalar->kind == TERM_LOAD,
            "a generated product reads its operands from memory");
    require(verifier,
            panel->dtype == plan->operand_dtype && plan->sum_dtype == product->dot->dtype &&
                size_is(panel->shape.dims[panel->shape.rank - 1],
                        (int64_t)plan->panel_lanes * plan->word_terms),
            "a product has the types and the panel of its plan");
    verify_place(verifier, product->scalar->place, false);
    if (plan->preload) // then the stage's list has the panel that was preloaded from
        verify_index(verifier, product->panel);
    else
        verify_place(verifier, product->panel, false);
}

static void verify_nest(const Verifier *verifier, const Stage *stage) {
    const LoopNest *nest = &stage->nest;
    unsigned covered = 0;
    for (int l = 0; l < nest->count; l++) {
        const Level *level = &nest->levels[l];
        require(verifier, !(covered & level->axes), "each axis is in one loop");
        require(verifier, level->axis->reduced == (l >= nest->first_reduced),
                "the reduced loops come last");
        covered |= level->axes;
    }
    require(verifier, covered == (1U << stage->axis_count) - 1, "each axis is in one loop");
    const Item *kernel = verifier->kernel;
    require(verifier, nest->group == 1 || (kernel && kernel->distribution.team != TEAM_THREAD),
            "a group of threads lies within its team");
}

static void verify_stage(Verifier *verifier, const Stage *stage) {
    require(verifier, verifier->kernel || !verifier->is_grouped, "each stage is in a kernel");
    FOR_EACH (product, stage->products)
        if (product->plan.preload)
            verify_stage(verifier, product->plan.preload);
    verifier->stage = stage;
    verifier->lookups = (Table){0};
    verify_accesses(verifier, stage);
    FOR_EACH (term, stage->terms)
        verify_term(verifier, term, term_index);
    FOR_EACH (effect, stage->effects)
        verify_effect(verifier, effect);
    FOR_EACH (product, stage->products)
        verify_product(verifier, product);
    if (stage->nest.group)
        verify_nest(verifier, stage);
}

// Kernels and barriers.

static void verify_kernel(const Verifier *verifier, const Item *kernel) {
    require(verifier, !verifier->kernel && kernel->body.count, "a kernel has work, and no kernel");
    Stages stages = item_stages(verifier->schedule->job, kernel);
    FOR_EACH (tiled, kernel->tiled_axes) {
        require(verifier, tiled->axes.count == stages.count, "a tiled axis is one of each stage");
        FOR_EACH (axis, tiled->axes)
            require(verifier, !axis->reduced && axis->extent == tiled->extent,
                    "tiles cut only axes of one extent, and no reduction");
    }
    require(verifier,
            kernel->distribution.team != TEAM_DEVICE ||
                (kernel->body.items[0]->stage && stages.count == 1 && !kernel->tiled_axes.count),
            "the whole device shares only a lone stage");
}

// Some of the team's threads may still be at any item since their last barrier.
static void verify_no_race(Verifier *verifier, const Item *item, Team team) {
    int now = verifier->phase[team];
    Stages stages = item_stages(verifier->schedule->job, item);
    FOR_EACH (stage, stages) {
        FOR_EACH (access, stage->accesses) {
            Phases last = verifier->histories[access->place.buffer->id].phases[team];
            bool may_share = item->joins && !access->reads; // a pair fills its own parts
            require(verifier,
                    (last.written < now || may_share) && (last.read < now || !access->writes),
                    "a barrier parts the items that conflict");
        }
    }
    FOR_EACH (stage, stages) {
        FOR_EACH (access, stage->accesses) {
            Phases *last = &verifier->histories[access->place.buffer->id].phases[team];
            *(access->writes ? &last->written : &last->read) = now;
        }
    }
}

static void verify_items(Verifier *verifier, Items items, Team team);
static void verify_body(Verifier *verifier, Item *item, Team team);

// Follows the kernels from `from` on, into the next step, as far as the next barrier.
static void verify_until_barrier(const Verifier *verifier, const Item *scan, int from) {
    Items kernels = scan->body;
    for (int i = from + 1; i < 2 * kernels.count && !kernels.items[i % kernels.count]->waits; i++)
        require(verifier,
                !blocks_conflict(verifier->schedule->job, scan, kernels.items[from],
                                 kernels.items[i % kernels.count], i >= kernels.count),
                "a barrier parts the blocks that conflict");
}

static void verify_team(Verifier *verifier, const Item *scan) {
    FOR_EACH (kernel, scan->body) {
        require(verifier, kernel->kind == ITEM_KERNEL && kernel->tiled_axes.count <= 1,
                "a team's blocks share each kernel along one axis");
        verify_body(verifier, kernel, TEAM_BLOCKS);
        if (verifier->schedule->is_synchronized)
            verify_until_barrier(verifier, scan, kernel_index);
    }
}

static void verify_body(Verifier *verifier, Item *item, Team team) {
    const Item *launch = verifier->launch, *kernel = verifier->kernel;
    verifier->launch = launch || !item->distribution.block_threads ? launch : item;
    if (item->kind == ITEM_KERNEL) {
        verify_kernel(verifier, item);
        verifier->kernel = item;
        team = item->distribution.team == TEAM_DEVICE ? TEAM_THREAD : item->distribution.team;
    } else {
        require(verifier,
                !verifier->is_grouped ||
                    (item->recurrence.kind == RECURRENCE_BLOCK) == (kernel != NULL),
                "a scan is in a kernel just if its plan says so");
        VEC_PUSH(verifier->schedule->job, verifier->scans, item);
    }
    if (item->distribution.team == TEAM_BLOCKS)
        verify_team(verifier, item);
    else
        verify_items(verifier, item->body, team);
    if (item->distribution.team != TEAM_BLOCKS && verifier->schedule->is_synchronized &&
        team != TEAM_THREAD && item->body.count)
        require(verifier, item->ends_with_barrier || item_steps_together(VEC_LAST(item->body)),
                "a barrier parts each step or tile from the next");
    verifier->phase[team] += item->ends_with_barrier;
    verifier->scans.count -= item->kind == ITEM_SCAN;
    verifier->launch = launch;
    verifier->kernel = kernel;
}

static void verify_items(Verifier *verifier, Items items, Team team) {
    FOR_EACH (item, items) {
        verifier->phase[team] += item->waits;
        // A scan may have no steps, so its own barriers do not part what is before and after it.
        bool is_checked = verifier->schedule->is_synchronized && team != TEAM_THREAD;
        require(verifier,
                !is_checked || !item_steps_together(item) || item->waits || item_index == 0 ||
                    item_steps_together(items.items[item_index - 1]),
                "a barrier comes before a scan");
        if (is_checked && !item_steps_together(item))
            verify_no_race(verifier, item, team);
        if (item->kind == ITEM_STAGE)
            verify_stage(verifier, item->stage);
        else
            verify_body(verifier, item, team);
    }
}

void schedule_verify(const Schedule *schedule) {
    Verifier verifier = {.schedule = schedule,
                         .histories = NEW_ARRAY(schedule->job, History, schedule->buffers.count),
                         .phase = {1, 1, 1, 1},
                         .is_grouped =
                             item_kernels(schedule->job, schedule_whole(schedule)).count > 0};
    verify_items(&verifier, schedule->prepare, TEAM_DEVICE);
    verifier.phase[TEAM_DEVICE]++;
    verify_items(&verifier, schedule->run, TEAM_DEVICE);
    FOR_EACH (buffer, schedule->buffers)
        require(&verifier,
                buffer->role != BUFFER_RESULT || verifier.histories[buffer->id].has_value,
                "each result is written");
}
