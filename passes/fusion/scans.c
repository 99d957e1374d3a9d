// Fusing across a scan's boundary. A step of a sequence is a view of it, and a yielded value is
// written straight to its place in the result.
#include "passes/fusion/fusion.h"
#include "passes/graph/flushing.h"
#include "passes/schedule/view_index.h"

enum { FEW_ELEMENTS = 1024 };

static Outcome *outcome(Fusion *fusion, const Node *scan, int index) {
    Demand *demand = &fusion->demands[scan->id];
    if (!demand->outcomes)
        demand->outcomes = NEW_ARRAY(fusion->job, Outcome, scan->body->outputs.count);
    return &demand->outcomes[index];
}

static const Size **with_first(Fusion *fusion, const Size *first, const Size *const *rest,
                               int rank) {
    const Size **index = index_copy(fusion->sizes, NULL, rank + 1);
    for (int d = 0; d <= rank; d++)
        index[d] = d ? rest[d - 1] : first;
    return index;
}

// Where a state is after this many iterations.
static Place state_after(Fusion *fusion, const Node *scan, int index, const Size *iterations) {
    const Node *param = scan->body->params.items[index];
    const Size *two = size_constant(fusion->sizes, 2);
    Outcome *state = outcome(fusion, scan, index);
    Place *place = &state->place;
    if (!place->buffer) {
        state->ring = find_ring(fusion, scan, index);
        place->buffer = state->ring
                            ? ring_buffer(fusion, state->ring)
                            : buffer_create(fusion->schedule, param->name ? param->name : "state",
                                            param->dtype, shape_insert(param->shape, 0, two));
    }
    if (state->ring)
        return ring_place(fusion, state->ring, place->buffer, iterations, 0);
    return (Place){place->buffer, with_first(fusion, size_mod(iterations, two), fusion->positions,
                                             param->shape.rank)};
}

// The index in a whole sequence of an element of the body's part of it.
static const Size **index_in_sequence(Fusion *fusion, const Item *item, const Node *part,
                                      int whole_rank, const Size *const *index) {
    if (part->shape.rank < whole_rank)
        return with_first(fusion, item->step->size, index, part->shape.rank);
    const Size *first = size_add(size_mul(item->step->size, item->scan->attr.block), index[0]);
    return with_first(fusion, first, index + 1, whole_rank - 1);
}

// A few numbers that only their own kernel touches can stay in registers. In memory that the next
// kernel reads, the threads' parts would share cache lines, and every step would fight over those.
static bool copies_last_state(Fusion *fusion, const Node *result) {
    const Node *scan = result->in[0];
    const Size *few = size_constant(fusion->sizes, FEW_ELEMENTS);
    return fusion->schedule->target->policy->copies_last_states ||
           (!fusion->scope->scan && !scan->attr.block && scan_yield_count(scan) == 0 &&
            size_at_most(shape_elements(fusion->sizes, &result->shape), few) &&
            !outcome(fusion, scan, result->attr.index)->ring);
}

static Place last_state(Fusion *fusion, const Node *result) {
    const Node *scan = result->in[0];
    Place own = state_after(fusion, scan, result->attr.index, scan_iterations(scan));
    if (!copies_last_state(fusion, result))
        return own;
    Place *last = &outcome(fusion, scan, result->attr.index)->last;
    if (!last->buffer)
        *last = take_home(fusion, result).place;
    return *last;
}

// A ring that the caller keeps is its own result.
static void drop_destination(Demand *demand, const Buffer *buffer) {
    int count = 0;
    for (int i = 0; i < demand->destinations.count; i++)
        if (demand->destinations.items[i].place.buffer != buffer)
            demand->destinations.items[count++] = demand->destinations.items[i];
    demand->destinations.count = count;
}

void fuse_result(Fusion *fusion, const Node *result) {
    const Node *scan = result->in[0];
    int index = result->attr.index;
    if (index < scan->attr.states) {
        Place last = last_state(fusion, result);
        if (outcome(fusion, scan, index)->ring)
            drop_destination(&fusion->demands[result->id], last.buffer);
        settle_in(fusion, result, last);
        return;
    }
    Outcome *sequence = outcome(fusion, scan, index);
    if (!sequence->place.buffer)
        *sequence = (Outcome){.place = take_home(fusion, result).place, .rank = result->shape.rank};
    settle_in(fusion, result, sequence->place);
}

void fuse_state(Fusion *fusion, const Node *param) {
    const Item *item = fusion->scope->scan;
    settle_in(fusion, param,
              state_after(fusion, item->scan, param->attr.index, scan_progress(item)));
}

void compute_step(Fusion *fusion, Term *use) {
    const Item *item = fusion->scope->scan;
    const Node *sequence = item->scan->in[use->node->attr.index];
    const Size **index =
        index_in_sequence(fusion, item, use->node, sequence->shape.rank, use->index);
    use->in[0] = ask_for(fusion, use->stage, sequence, index, use->addressed);
}

static Condition condition_of(const Fusion *fusion, const Node *scan) {
    Condition own = fusion->conditions[scan->id];
    return own.flag ? own : fusion->scope->condition;
}

// Copies the first value into the state's buffer, since the steps overwrite that and others may
// still read the value.
static void start_state(Fusion *fusion, const Item *item, int index) {
    const Node *scan = item->scan, *first = scan->in[index];
    Place home = state_after(fusion, scan, index, size_constant(fusion->sizes, 0));
    home.buffer->scan = item;
    if (buffer_is_kept_ring(home.buffer))
        return;
    Stage *stage = new_stage_over(fusion, STAGE_START, &first->shape, 0);
    run_only_if(fusion, stage, condition_of(fusion, scan));
    const Size **own = own_index(fusion, stage, &first->shape);
    add_effect(fusion, stage,
               (Effect){.kind = EFFECT_STORE,
                        .node = first,
                        .in = {ask_for(fusion, stage, first, own, false)},
                        .place = place_at(fusion, home, own)});
}

static void finish_state(Fusion *fusion, const Node *scan, int index) {
    const Node *param = scan->body->params.items[index];
    Stage *stage = new_stage_over(fusion, STAGE_FINISH, &param->shape, 0);
    const Size **own = own_index(fusion, stage, &param->shape);
    Place from = place_at(fusion, state_after(fusion, scan, index, scan_iterations(scan)), own);
    Term load = {
        .kind = TERM_LOAD, .id = -1, .stage = stage, .node = param, .index = own, .place = from};
    add_effect(fusion, stage,
               (Effect){.kind = EFFECT_STORE,
                        .node = param,
                        .in = {job_copy(fusion->job, &load, 1, sizeof load)},
                        .place = place_at(fusion, outcome(fusion, scan, index)->last, own)});
}

static void send_output(Fusion *fusion, const Item *item, int index) {
    const Node *scan = item->scan, *output = scan->body->outputs.items[index];
    Place place = outcome(fusion, scan, index)->place;
    if (index < scan->attr.states)
        place = state_after(fusion, scan, index, size_plus(scan_progress(item), 1));
    else if (place.buffer)
        place = place_at(fusion, place,
                         index_in_sequence(fusion, item, output, outcome(fusion, scan, index)->rank,
                                           fusion->positions));
    if (place.buffer && !outcome(fusion, scan, index)->ring)
        send_to(fusion, output, (Destination){place, -1});
}

void fuse_scan(Fusion *fusion, const Node *scan) {
    Scope *outer = fusion->scope;
    Item *item = item_create(fusion->job,
                             (Item){.kind = ITEM_SCAN, .scan = scan, .step = scan->attr.counter});
    const Target *target = fusion->schedule->target;
    item->recurrence = target->policy->plan_recurrence(
        target, scan, outer->scan ? &outer->scan->recurrence : NULL);
    if (!item->step)
        item->step = size_new_variable(
            fusion->sizes, job_format(fusion->job, "t%d", scan->region->depth), scan->attr.size);
    for (int i = scan->attr.states - 1; i >= 0; i--)
        if (outcome(fusion, scan, i)->last.buffer)
            finish_state(fusion, scan, i);
    Scope *scope = NEW(fusion->job, Scope);
    *scope =
        (Scope){.outer = outer, .region = scan->body, .scan = item, .rank = outer->items.count};
    scope->condition = condition_of(fusion, scan);
    scope->flushes =
        outer->scan ? outer->flushes : fusion->flushing[scan->id] && !takes_fragile_work(scan);
    VEC_PUSH(fusion->job, outer->items, item);
    for (int i = scan->attr.states - 1; i >= 0; i--)
        start_state(fusion, item, i);

    fusion->scope = scope;
    for (int i = 0; i < scan->attr.states; i++) {
        const Outcome *state = outcome(fusion, scan, i);
        if (state->ring)
            place_windows(fusion, state->ring, state->place.buffer, scan_progress(item));
    }
    for (int i = 0; i < scan->body->outputs.count; i++)
        send_output(fusion, item, i);
    item->body = fuse_scope(fusion);
    fusion->scope = outer;
}
