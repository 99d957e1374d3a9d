// Fusion: decides for each node whether it is computed where it is used, or stored.
#include "passes/fusion/fusion.h"

#include "ir/graph/rewrite.h"
#include "passes/graph/flushing.h"
#include "passes/graph/products.h"
#include "passes/schedule/view_index.h"

#include <math.h>

enum {
    CHEAP_SCALAR = 400, // a single number is computed once for a whole stage, so it may cost more
    LITTLE_WORK = 12,   // for a step
    COSTLY = 1000,
    JOIN_DISTANCE = 8,   // how many stages back to look for one to join
    MOST_TERMS = 1000,   // in a stage; LLVM's time grows with the square of a loop body's length
    MOST_MENTIONS = 100, // of positions in an index
};

// Sizes are estimates, and tiles overhang.
static const double ONCE = 1.25;

static Demand *demand_of(const Fusion *fusion, const Node *node) {
    return &fusion->demands[node->id];
}

// Costs. They are found in a forward walk, before the decisions.

static void estimate_node(Fusion *fusion, const Node *node, const Node *scan) {
    Demand *demand = demand_of(fusion, node);
    OpClass class = op_info(node->op)->class;
    if (node->op == OP_PARAM && scan && node->attr.index >= scan->attr.states)
        demand->tree_cost = demand_of(fusion, scan->in[node->attr.index])->tree_cost;
    if (class == CLASS_PRODUCT)
        demand->tree_cost = COSTLY;
    if (class == CLASS_REDUCE)
        demand->statistics = shape_estimate(&node->shape);
    if (class != CLASS_MAP && class != CLASS_VIEW && node->op != OP_GATHER)
        return;
    int cost = op_info(node->op)->cost;
    // What is costly and has been narrowed will be stored narrow.
    if (node->op == OP_CAST && dtype_is_half(node->in[0]->dtype) &&
        demand_of(fusion, node->in[0])->tree_cost >= COSTLY) {
        demand->tree_cost = cost;
        return;
    }
    for (int i = 0; i < node->in_count; i++) {
        const Demand *operand = demand_of(fusion, node->in[i]);
        // What is costly and broadcast will be stored, and a single number is as good as stored.
        bool is_free = node->op == OP_BROADCAST &&
                       (operand->tree_cost > CHEAP || shape_estimate(&node->in[i]->shape) == 1);
        cost += is_free || node->in[i]->region != node->region ? 0 : operand->tree_cost;
        demand->statistics = fmax(demand->statistics, operand->statistics);
    }
    demand->tree_cost = cost < COSTLY ? cost : COSTLY;
}

static bool follows_from_bound(const Fusion *fusion, const Node *node) {
    if (node->region->depth > 0 || node->body || node->op == OP_CHECK)
        return false;
    if (node->op == OP_PARAM)
        return fusion->schedule->graph->parameters.items[node->attr.index].bound;
    bool any = false;
    for (int i = 0; i < node->in_count; i++) {
        bool is_bound = demand_of(fusion, node->in[i])->is_bound;
        if (!is_bound && node->in[i]->op != OP_CONST)
            return false;
        any |= is_bound;
    }
    return any;
}

static void estimate_region(Fusion *fusion, const Region *region, const Node *scan) {
    FOR_EACH (node, region->nodes) {
        estimate_node(fusion, node, scan);
        demand_of(fusion, node)->is_bound = follows_from_bound(fusion, node);
        if (node->body)
            estimate_region(fusion, node->body, node);
    }
}

// Choosing a stage.

static bool reduces_alike(const Stage *stage, const Request *request) {
    for (int d = 0, a = 0; d < request->shape->rank; d++)
        if (!size_is(request->shape->dims[d], 1) &&
            stage->axes[a++].reduced != (request->reduced >> d & 1))
            return false;
    return true;
}

static bool is_full(const Fusion *fusion, const Stage *stage) {
    return fusion->drafts.items[stage->id].term_count > MOST_TERMS;
}

static bool suits(const Fusion *fusion, const Stage *stage, const Request *request) {
    return stage && stage->kind == STAGE_PLAIN && !is_full(fusion, stage) &&
           stage_covers(stage, request->shape) &&
           fusion->drafts.items[stage->id].is_bound == demand_of(fusion, request->node)->is_bound &&
           (request->node->op != OP_DOT || stage_takes_product(fusion, stage, request->node));
}

static bool shares_passes(const Fusion *fusion) {
    return fusion->scope->scan && fusion->schedule->target->policy->sums_in_memory;
}

Stage *find_sibling(const Fusion *fusion, Request request) {
    Items items = fusion->scope->items;
    bool fits_any = request.node->op == OP_CHECK ||
                    (shares_passes(fusion) && op_info(request.node->op)->class == CLASS_MAP);
    for (int rank = items.count - 1; rank > request.deadline && rank >= items.count - JOIN_DISTANCE;
         rank--) {
        Stage *stage = items.items[rank]->stage;
        if (!stage)
            break;
        if (suits(fusion, stage, &request) && (fits_any || reduces_alike(stage, &request)))
            return stage;
    }
    return NULL;
}

Stage *sibling_stage(Fusion *fusion, Request request) {
    Stage *stage = find_sibling(fusion, request);
    if (!stage) {
        stage = new_stage_over(fusion, STAGE_PLAIN, request.shape, request.reduced);
        fusion->drafts.items[stage->id].is_bound = demand_of(fusion, request.node)->is_bound;
    }
    return stage;
}

static int later_rank(int a, int b) {
    return a > b ? a : b;
}

static int first_reader(const Fusion *fusion, const Node *node) {
    int rank = -1;
    FOR_EACH (use, demand_of(fusion, node)->uses)
        rank = later_rank(rank, rank_here(fusion, use->stage));
    return rank;
}

static int destination_deadline(const Demand *demand) {
    int rank = -1;
    for (int i = 0; i < demand->destinations.count; i++)
        rank = later_rank(rank, demand->destinations.items[i].deadline);
    return rank;
}

// Whether the use's stage, which has the node's extents, reads each element at that same point.
static bool is_in_step(Fusion *fusion, const Term *use) {
    const Size **own = own_index(fusion, use->stage, &use->node->shape);
    for (int d = 0; d < use->node->shape.rank; d++)
        if (use->index[d] != own[d])
            return false;
    return !use->addressed;
}

static bool reads_in_step(Fusion *fusion, const Stage *stage, const Node *node) {
    FOR_EACH (use, demand_of(fusion, node)->uses)
        if (use->stage == stage && !is_in_step(fusion, use))
            return false;
    return true;
}

// A value made from a reduction's results, such as each row's loss, is better computed beside
// that reduction than inside the next one, which may have to wait for all rows.
static bool ends_a_reduction(const Fusion *fusion, const Node *node, const Stage *reader) {
    const Demand *demand = demand_of(fusion, node);
    return stage_reduces(reader) && demand->tree_cost > CHEAP &&
           demand->statistics >= shape_estimate(&node->shape) && demand->statistics > 1;
}

// The first stage that reads the node, if it can compute it on the way; else an earlier one.
static Stage *producing_stage(Fusion *fusion, const Node *node) {
    Request request = {node, &node->shape, 0, destination_deadline(demand_of(fusion, node))};
    int rank = first_reader(fusion, node);
    Stage *reader = rank > request.deadline ? fusion->scope->items.items[rank]->stage : NULL;
    if (suits(fusion, reader, &request) && reads_in_step(fusion, reader, node) &&
        !ends_a_reduction(fusion, node, reader))
        return reader;
    request.deadline = later_rank(request.deadline, rank);
    return sibling_stage(fusion, request);
}

// Storing.

void store_term(Fusion *fusion, Term *value, Place place) {
    add_effect(fusion, value->stage,
               (Effect){.kind = EFFECT_STORE,
                        .node = value->node,
                        .in = {value},
                        .place = place_at(fusion, place, value->index)});
}

Term *own_term(Fusion *fusion, Stage *stage, const Node *node) {
    return ask_for(fusion, stage, node, own_index(fusion, stage, &node->shape), false);
}

// The earliest stage that has each element at hand anyway, and runs in time; or NULL.
static Stage *passing_stage(Fusion *fusion, const Request *request) {
    Stage *best = NULL;
    FOR_EACH (use, demand_of(fusion, request->node)->uses) {
        Stage *stage = use->stage;
        if (fusion->drafts.items[stage->id].scope == fusion->scope &&
            suits(fusion, stage, request) &&
            rank_here(fusion, stage) > (best ? rank_here(fusion, best) : request->deadline) &&
            is_in_step(fusion, use))
            best = stage;
    }
    return best;
}

static void copy_to(Fusion *fusion, const Node *node, Destination destination) {
    Request request = {node, &node->shape, 0, destination.deadline};
    Stage *stage = passing_stage(fusion, &request);
    store_term(fusion, own_term(fusion, stage ? stage : sibling_stage(fusion, request), node),
               destination.place);
}

void send_to(Fusion *fusion, const Node *node, Destination destination) {
    if (node->region != fusion->scope->region)
        copy_to(fusion, node, destination);
    else
        VEC_PUSH(fusion->job, demand_of(fusion, node)->destinations, destination);
}

Destination take_home(Fusion *fusion, const Node *node) {
    Demand *demand = demand_of(fusion, node);
    if (demand->destinations.count == 0)
        return (Destination){new_home(fusion, node), -1};
    demand->destinations.count--;
    return *demand->destinations.items++;
}

static void load_from(Fusion *fusion, Term *use, Place home) {
    use->kind = TERM_LOAD;
    use->place = place_at(fusion, home, use->index);
}

void settle_in(Fusion *fusion, const Node *node, Place home) {
    const Demand *demand = demand_of(fusion, node);
    for (int i = 0; i < demand->destinations.count; i++)
        copy_to(fusion, node, demand->destinations.items[i]);
    FOR_EACH (use, demand->uses)
        load_from(fusion, use, home);
}

Destination settle_whole(Fusion *fusion, const Node *node) {
    Destination home = take_home(fusion, node);
    settle_in(fusion, node, home.place);
    home.deadline = later_rank(home.deadline, first_reader(fusion, node));
    return home;
}

// Nodes that can be computed an element at a time.

static void compute(Fusion *fusion, Term *use) {
    const Node *node = use->node;
    OpClass class = op_info(node->op)->class;
    if (node->op == OP_PARAM) {
        compute_step(fusion, use);
    } else if (class == CLASS_VIEW) {
        use->in[0] = ask_for(fusion, use->stage, node->in[0],
                             view_index(fusion->sizes, node, use->index), use->addressed);
    } else if (node->op == OP_GATHER) {
        const Size **index = index_copy(fusion->sizes, use->index, node->shape.rank);
        Term *wanted = ask_for(fusion, use->stage, node->in[1], use->index, false);
        index[node->attr.dim] =
            new_lookup(fusion, wanted, node->in[0]->shape.dims[node->attr.dim])->variable->size;
        use->in[0] = ask_for(fusion, use->stage, node->in[0], index, false);
    } else if (class == CLASS_LEAF) {
        use->kind = node->op == OP_CONST ? TERM_CONST : TERM_INDEX;
        use->size = node->op == OP_IOTA ? use->index[node->attr.dim] : node->attr.size;
    } else {
        use->kind = TERM_MAP;
        for (int i = 0; i < node->in_count; i++)
            use->in[i] = ask_for(fusion, use->stage, node->in[i], use->index, false);
    }
}

static void compute_all(Fusion *fusion, const Node *node, Terms uses) {
    if (node->op == OP_DOT) {
        make_columns(fusion, uses);
        return;
    }
    FOR_EACH (use, uses)
        compute(fusion, use);
}

static const char *why_store_product(const Fusion *fusion, const Node *dot) {
    FOR_EACH (use, demand_of(fusion, dot)->uses) {
        const char *reason = why_not_column(fusion, use);
        if (reason)
            return reason;
    }
    return repetition(fusion, dot) > ONCE ? "its elements are read more than once" : NULL;
}

static void count_position(const Atom *symbol, void *count) {
    *(int *)count += symbol->kind == ATOM_VARIABLE;
}

static bool is_intricate(const Size *const *index, int rank) {
    int count = 0;
    for (int d = 0; d < rank; d++)
        size_visit_symbols(index[d], count_position, &count);
    return count > MOST_MENTIONS;
}

// Each reshape that does not cancel makes an index several times as long.
static bool is_one_reshape_too_many(const Fusion *fusion, const Node *node) {
    if (node->op != OP_RESHAPE)
        return false;
    const Demand *demand = demand_of(fusion, node);
    FOR_EACH (use, demand->uses)
        if (is_intricate(use->index, node->shape.rank))
            return true;
    for (int i = 0; i < demand->destinations.count; i++) {
        Place place = demand->destinations.items[i].place;
        if (is_intricate(place.index, place.buffer->shape.rank))
            return true;
    }
    return false;
}

static bool would_be_flushed(const Fusion *fusion, const Node *node, const Stage *stage) {
    return fusion->drafts.items[stage->id].scope->flushes && !fusion->flushing[node->id] &&
           is_fragile(node);
}

// Whether each call would make 8-bit weights again from bound floats.
static bool would_be_requantized(const Fusion *fusion, const Node *node, const Stage *stage) {
    const Draft *draft = &fusion->drafts.items[stage->id];
    bool runs_once = draft->is_bound || (stage->kind == STAGE_PACK && !draft->scope->scan);
    return demand_of(fusion, node)->is_bound && node->op == OP_CAST && node->dtype == DTYPE_I8 &&
           !runs_once;
}

// Whether a block of steps computes the node with full vectors, and the stage would not.
static bool was_hoisted_for_lanes(const Fusion *fusion, const Node *node, const Stage *stage) {
    const Item *around = fusion->scope->scan;
    double points = 1;
    for (int a = 0; a < stage->axis_count; a++)
        points *= size_estimate(stage->axes[a].extent);
    return around && around->scan->attr.block && op_info(node->op)->cost > CHEAP &&
           fusion->drafts.items[stage->id].scope != fusion->scope &&
           leaves_vectors_empty(fusion->schedule->target, points);
}

static const char *why_store(const Fusion *fusion, const Node *node) {
    const Demand *demand = demand_of(fusion, node);
    if (is_one_reshape_too_many(fusion, node))
        return "its index is intricate enough already";
    if (node->op == OP_DOT)
        return why_store_product(fusion, node);
    bool in_a_scan = false;
    FOR_EACH (use, demand->uses) {
        if (use->addressed)
            return "a product reads it";
        if (would_be_requantized(fusion, node, use->stage))
            return "it follows from bound weights, and takes less room";
        if (would_be_flushed(fusion, node, use->stage))
            return "it keeps subnormal numbers, which the scan that reads it flushes";
        if (ends_a_reduction(fusion, node, use->stage))
            return "it is computed beside the reduction that it follows";
        if (is_full(fusion, use->stage) &&
            (op_info(node->op)->class == CLASS_MAP || node->op == OP_GATHER))
            return "the loop that uses it is long enough already";
        if (was_hoisted_for_lanes(fusion, node, use->stage))
            return "a step has too few lanes for it";
        in_a_scan |= fusion->drafts.items[use->stage->id].scope != fusion->scope;
    }
    if (in_a_scan && demand->tree_cost >= COSTLY)
        return "it is the epilogue of a product before the scan";
    if ((op_info(node->op)->class == CLASS_LEAF && node->op != OP_PARAM) ||
        repetition(fusion, node) <= ONCE)
        return NULL;
    int affordable = size_is(shape_elements(fusion->sizes, &node->shape), 1) ? CHEAP_SCALAR
                     : in_a_scan                                             ? 1
                                                                             : CHEAP;
    return demand->tree_cost > affordable ? "that is cheaper than computing it for each use" : NULL;
}

// Computes the node in one stage, which writes it to all its destinations. Returns that term.
static Term *produce(Fusion *fusion, const Node *node) {
    const Demand *demand = demand_of(fusion, node);
    Term *value = own_term(fusion, producing_stage(fusion, node), node);
    for (int i = 0; i < demand->destinations.count; i++)
        store_term(fusion, value, demand->destinations.items[i].place);
    return value;
}

static void fuse_computed(Fusion *fusion, const Node *node) {
    Demand *demand = demand_of(fusion, node);
    const char *reason = demand->destinations.count ? NULL : why_store(fusion, node);
    if (reason) {
        graph_note(fusion->schedule->graph, "not fused", node, "'%s' is stored: %s",
                   node->name ? node->name : op_info(node->op)->name, reason);
        VEC_PUSH(fusion->job, demand->destinations, (Destination){new_home(fusion, node), -1});
    } else if (node->op == OP_DOT && demand->uses.count && !demand->destinations.count) {
        graph_note(fusion->schedule->graph, "fused", node,
                   "what uses this product is its epilogue");
    }
    if (demand->destinations.count == 0) {
        compute_all(fusion, node, demand->uses);
        return;
    }
    Term *value = produce(fusion, node);
    FOR_EACH (use, demand->uses)
        if (use != value)
            load_from(fusion, use, demand->destinations.items[0].place);
    compute_all(fusion, node, (Terms){&value, 1, 1});
}

static bool does_little(const Node *scan) {
    int cost = 0;
    FOR_EACH (node, scan->body->nodes)
        cost += node->body || node->op == OP_DOT ? COSTLY : op_info(node->op)->cost;
    return cost <= LITTLE_WORK;
}

// A scan can yield its steps to any place. Unless its rows stay whole, that takes a scatter.
static bool reorders_steps(const Fusion *fusion, const Node *view) {
    const Node *source = view->in[0];
    while (source->op == OP_RESHAPE)
        source = source->in[0];
    if (view->op != OP_PERMUTE || source->op != OP_RESULT)
        return false;
    int last = view->shape.rank - 1;
    return view->attr.order[last] == last ||
           (view->attr.order[last] == 0 && source->attr.index >= source->in[0]->attr.states &&
            fusion->schedule->target->policy->yields_transposed && does_little(source->in[0]));
}

// The index in the view of the element of its operand at Fusion.positions.
static const Size **index_in_view(Fusion *fusion, const Node *view) {
    if (view->op == OP_RESHAPE)
        return reshape_index(fusion->sizes, &view->in[0]->shape, &view->shape, fusion->positions);
    const Size **index = index_copy(fusion->sizes, NULL, view->shape.rank);
    for (int d = 0; d < view->shape.rank; d++)
        index[d] = fusion->positions[view->attr.order[d]];
    return index;
}

// Where it can, a view gives its destinations to its operand, which saves a copy.
static void fuse_view(Fusion *fusion, const Node *view) {
    const Demand *demand = demand_of(fusion, view);
    bool passes_on = view->op == OP_RESHAPE || reorders_steps(fusion, view);
    for (int i = 0; i < demand->destinations.count && passes_on; i++) {
        Destination destination = demand->destinations.items[i];
        destination.place = place_at(fusion, destination.place, index_in_view(fusion, view));
        send_to(fusion, view->in[0], destination);
    }
    if (demand->destinations.count && !passes_on)
        produce(fusion, view);
    compute_all(fusion, view, demand->uses);
}

// Nodes that cannot.

// Each part is written straight to its place in the whole.
static void fuse_concat(Fusion *fusion, const Node *node) {
    Destination whole = settle_whole(fusion, node);
    const Size **index = index_copy(fusion->sizes, fusion->positions, node->shape.rank);
    for (int i = 0; i < node->in_count; i++) {
        if (node->in[i] != demand_of(fusion, node)->in_place)
            send_to(fusion, node->in[i],
                    (Destination){place_at(fusion, whole.place, index), whole.deadline});
        index[node->attr.dim] =
            size_add(index[node->attr.dim], node->in[i]->shape.dims[node->attr.dim]);
    }
}

static void fuse_check(Fusion *fusion, const Node *node) {
    Stage *stage = sibling_stage(fusion, (Request){node, &node->shape, 0, -1});
    Effect effect = {.kind = EFFECT_CHECK, .node = node};
    for (int i = 0; i < node->in_count; i++)
        effect.in[i] =
            ask_for(fusion, stage, node->in[i], own_index(fusion, stage, &node->shape), false);
    add_effect(fusion, stage, effect);
}

// A sequence that is computed element by element is computed step by step, and so never stored
// whole. Any other is in memory, and a step of it is a view.
static void fuse_body_param(Fusion *fusion, const Node *param) {
    const Demand *demand = demand_of(fusion, param);
    if (param->attr.index < fusion->scope->scan->scan->attr.states)
        fuse_state(fusion, param);
    else if (demand->destinations.count || (demand->tree_cost > 0 && demand->tree_cost < COSTLY))
        fuse_computed(fusion, param);
    else
        compute_all(fusion, param, demand->uses);
}

static void fuse_node(Fusion *fusion, const Node *node) {
    OpClass class = op_info(node->op)->class;
    if (node->op == OP_PARAM && fusion->scope->scan)
        fuse_body_param(fusion, node);
    else if (node->op == OP_PARAM)
        settle_in(fusion, node,
                  (Place){fusion->schedule->buffers.items[node->attr.index], fusion->positions});
    else if (node->op == OP_LIBRARY)
        fuse_library_call(fusion, node);
    else if (is_library_product(fusion, node))
        fuse_library_product(fusion, node);
    else if (class == CLASS_CONTROL)
        (node->op == OP_SCAN ? fuse_scan : fuse_result)(fusion, node);
    else if (class == CLASS_EFFECT)
        fuse_check(fusion, node);
    else if (class == CLASS_VIEW && !is_one_reshape_too_many(fusion, node))
        fuse_view(fusion, node);
    else if (class == CLASS_REDUCE)
        fuse_reduction(fusion, node);
    else if (class == CLASS_MOVE && node->op != OP_GATHER)
        (node->op == OP_CONCAT ? fuse_concat : fuse_scatter)(fusion, node);
    else
        fuse_computed(fusion, node);
}

Items fuse_scope(Fusion *fusion) {
    FOR_EACH_REVERSED (node, fusion->scope->region->nodes)
        fuse_node(fusion, node);
    Items items = {0};
    FOR_EACH_REVERSED (item, fusion->scope->items)
        VEC_PUSH(fusion->job, items, item);
    return items;
}

static void add_buffer(Fusion *fusion, BufferRole role, const char *name, const Node *node) {
    Buffer *buffer = buffer_create(fusion->schedule, name, node->dtype, node->shape);
    buffer->role = role;
    if (role == BUFFER_PARAMETER) // its strides are given
        buffer_lay_out(fusion->schedule->graph, buffer, node->shape);
}

Schedule *schedule_fuse(Graph *graph, const Target *target) {
    Schedule *schedule = NEW(graph->job, Schedule);
    *schedule =
        (Schedule){.job = graph->job, .sizes = graph->sizes, .graph = graph, .target = target};
    schedule->shared_bytes = schedule->thread_bytes = schedule->prepared_bytes =
        size_constant(graph->sizes, 0);
    Scope top = {.region = graph->body};
    Fusion *fusion = NEW(graph->job, Fusion);
    *fusion =
        (Fusion){.schedule = schedule, .job = graph->job, .sizes = graph->sizes, .scope = &top};
    fusion->demands = NEW_ARRAY(graph->job, Demand, graph->node_count);
    fusion->uses = graph_count_uses(graph);
    fusion->conditions = find_conditions(graph);
    fusion->flushing = find_flushing(graph, target);
    for (int d = 0; d < MAX_RANK; d++)
        fusion->positions[d] =
            size_new_variable(graph->sizes, "position", size_constant(graph->sizes, INT64_MAX))
                ->size;
    estimate_region(fusion, graph->body, NULL);

    FOR_EACH (param, graph->body->params)
        add_buffer(fusion, BUFFER_PARAMETER, graph->parameters.items[param_index].name, param);
    FOR_EACH (output, graph->body->outputs)
        add_buffer(fusion, BUFFER_RESULT, graph->result_names.items[output_index], output);
    FOR_EACH (output, graph->body->outputs) {
        Buffer *buffer = schedule->buffers.items[graph->body->params.count + output_index];
        send_to(fusion, output, (Destination){{buffer, fusion->positions}, -1});
    }
    schedule->run = fuse_scope(fusion);
    Stages stages = item_stages(graph->job, &(Item){.body = schedule->run});
    FOR_EACH (stage, stages)
        finish_stage(fusion, stage);
    return schedule;
}
