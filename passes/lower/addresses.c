// Sizes and addresses as loop IR.
#include "passes/lower/lowering.h"
#include "passes/schedule/loop_nest.h"

void bind_variable(Lowering *lowering, const Atom *variable, Inst *value) {
    VEC_PUSH(lowering->job, lowering->bindings,
             (Binding){variable, value, lowering->builder.block, NEW(lowering->job, Table), NULL});
}

void enter_function(Lowering *lowering, LoopFunction *function) {
    lowering->builder.block = &function->body;
    lowering->bindings.count = 0;
    lowering->addresses = NEW_ARRAY(lowering->job, Inst *, lowering->schedule->buffers.count);
    bind_variable(lowering, NULL, NULL);
}

// Building in an enclosing block, just before the loop or branch that is open at its end.
typedef struct {
    Block *inner;
    Inst *open;
} Detour;

static Detour begin_detour(Lowering *lowering, Block *outer) {
    Detour detour = {lowering->builder.block, NULL};
    if (outer != detour.inner)
        detour.open = outer->items[--outer->count];
    lowering->builder.block = outer;
    return detour;
}

static void end_detour(Lowering *lowering, Detour detour) {
    if (detour.open)
        VEC_PUSH(lowering->job, *lowering->builder.block, detour.open);
    lowering->builder.block = detour.inner;
}

Outside enter(Lowering *lowering, Block *block) {
    Outside outside = {lowering->builder.block, lowering->bindings.count};
    lowering->builder.block = block;
    return outside;
}

void leave(Lowering *lowering, Outside outside) {
    lowering->builder.block = outside.block;
    lowering->bindings.count = outside.binding_count;
}

Outside enter_loop(Lowering *lowering, const Atom *variable, Inst *begin, Inst *end, int64_t step) {
    Inst *loop = loop_for(&lowering->builder, begin, end, step);
    Outside outside = enter(lowering, &loop->body);
    bind_variable(lowering, variable, loop);
    return outside;
}

static int binding_of(const Lowering *lowering, const Atom *variable) {
    int at = lowering->bindings.count - 1;
    while (at >= 0 && lowering->bindings.items[at].variable != variable)
        at--;
    JOB_ASSERT(lowering->job, at >= 0);
    return at;
}

static bool is_constant(const Inst *inst, int64_t value) {
    return inst->kind == INST_CONST && inst->value.integer == value;
}

Inst *index_op(Lowering *lowering, Op op, Inst *a, int64_t b) {
    bool is_identity = op == OP_MUL || op == OP_FLOORDIV ? b == 1 : op == OP_ADD && b == 0;
    return is_identity ? a
                       : loop_binary(&lowering->builder, op, a, loop_index(&lowering->builder, b));
}

static Inst *plus(Lowering *lowering, Inst *a, Inst *b) {
    return is_constant(a, 0)   ? b
           : is_constant(b, 0) ? a
                               : loop_binary(&lowering->builder, OP_ADD, a, b);
}

static Inst *lower(Lowering *lowering, const Size *size, bool per_lane);

static Inst *ramp(Lowering *lowering) {
    return loop_ramp(&lowering->builder, (ValueType){DTYPE_I64, lowering->lanes});
}

static Inst *lower_atom(Lowering *lowering, const Atom *atom, bool per_lane) {
    LoopBuilder *builder = &lowering->builder;
    if (atom->kind == ATOM_INPUT)
        return loop_append(builder, &(Inst){.kind = INST_INPUT,
                                            .type = {DTYPE_I64, 1},
                                            .index = atom->slot,
                                            .comment = atom->name});
    if (atom->kind == ATOM_VARIABLE) {
        Inst *value = lowering->bindings.items[binding_of(lowering, atom)].value;
        return per_lane && atom == lowering->lane_variable ? plus(lowering, value, ramp(lowering))
                                                           : value;
    }
    Inst *a = lower(lowering, atom->a, per_lane);
    if (atom->kind == ATOM_SQRT)
        return loop_cast(builder, loop_unary(builder, OP_SQRT, loop_cast(builder, a, DTYPE_F64)),
                         DTYPE_I64);
    Inst *b = lower(lowering, atom->b, per_lane);
    if (atom->kind != ATOM_DIV)
        return loop_binary(builder, atom->kind == ATOM_MIN ? OP_MIN : OP_MAX, a, b);
    return loop_binary(builder, OP_FLOORDIV, a,
                       b->kind == INST_CONST ? b : index_op(lowering, OP_MAX, b, 1));
}

typedef struct {
    const Lowering *lowering;
    int depth;
} Depth;

static void deepen(const Atom *symbol, void *data) {
    Depth *depth = data;
    int at = symbol->kind == ATOM_VARIABLE ? binding_of(depth->lowering, symbol) : 0;
    depth->depth = at > depth->depth ? at : depth->depth;
}

// The place among the bindings of the size's innermost variable.
static int depth_of(const Lowering *lowering, const Size *size) {
    Depth depth = {lowering, 0};
    size_visit_symbols(size, deepen, &depth);
    return depth.depth;
}

static Inst *times(Lowering *lowering, Inst *a, Inst *b) {
    return is_constant(a, 1) || is_constant(b, 0) ? b
                                                  : loop_binary(&lowering->builder, OP_MUL, b, a);
}

// Splits the term into what varies at this depth, which is lowered, and the rest. Gives NULL if
// nothing does.
static Inst *lower_varying(Lowering *lowering, const Monomial *term, int depth, bool per_lane,
                           const Size **rest) {
    Inst *product = NULL;
    *rest = size_constant(lowering->schedule->sizes, term->coefficient);
    for (int f = 0; f < term->degree; f++) {
        const Size *factor = term->factors[f]->size;
        if (depth_of(lowering, factor) < depth)
            *rest = size_mul(*rest, factor);
        else
            product = product ? times(lowering, product, lower(lowering, factor, per_lane))
                              : lower(lowering, factor, per_lane);
    }
    return product;
}

static Inst *lower_sum(Lowering *lowering, const Size *size, int depth, bool per_lane) {
    const Size *outer = size_constant(size->pool, 0), *rest = NULL;
    Inst *sum = NULL;
    for (int i = 0; i < size->count; i++) {
        Inst *term = lower_varying(lowering, &size->terms[i], depth, per_lane, &rest);
        if (!term) {
            outer = size_add(outer, rest);
            continue;
        }
        term = times(lowering, lower(lowering, rest, per_lane), term);
        sum = sum ? plus(lowering, sum, term) : term;
    }
    return plus(lowering, lower(lowering, outer, per_lane), sum);
}

typedef struct {
    const Size *size;
    bool per_lane;
    Inst *value;
} Lowered;

static bool same_size(const void *left, const void *right) {
    const Lowered *a = left, *b = right;
    return a->size == b->size && a->per_lane == b->per_lane;
}

// The constant is added last, where it can become part of an address.
static Inst *lower(Lowering *lowering, const Size *size, bool per_lane) {
    if (size_is_constant(size))
        return loop_index(&lowering->builder, size->constant);
    if (size->constant != 0)
        return index_op(
            lowering, OP_ADD,
            lower(lowering, size_sub(size, size_constant(size->pool, size->constant)), per_lane),
            size->constant);
    int depth = depth_of(lowering, size);
    Binding home = lowering->bindings.items[depth];
    Lowered key = {size, per_lane && size_mentions(size, lowering->lane_variable), NULL};
    const Lowered *known = table_find(home.sizes, (uint64_t)size->id, same_size, &key);
    if (known)
        return known->value;
    Detour detour = begin_detour(lowering, home.block);
    const Atom *atom = size_as_atom(size);
    key.value = atom ? lower_atom(lowering, atom, key.per_lane)
                     : lower_sum(lowering, size, depth, key.per_lane);
    end_detour(lowering, detour);
    table_insert(lowering->job, home.sizes, (uint64_t)size->id,
                 job_copy(lowering->job, &key, 1, sizeof key));
    return key.value;
}

Inst *lower_size(Lowering *lowering, const Size *size) {
    return lower(lowering, size, false);
}

// What the size grows by from lane to lane, or NULL if that is not one number.
static const Size *lane_stride(const Lowering *lowering, const Size *size) {
    if (lowering->lanes == 1)
        return size_constant(size->pool, 0);
    for (int i = 1; i < lowering->bindings.count; i++) {
        const Binding *binding = &lowering->bindings.items[i];
        if (binding->value->type.lanes > 1 && size_mentions(size, binding->variable))
            return NULL;
    }
    return size_stride(size, lowering->lane_variable);
}

Inst *lower_lanes(Lowering *lowering, const Size *size) {
    const Size *stride = lane_stride(lowering, size);
    if (!stride || size_is(stride, 0))
        return lower(lowering, size, !stride);
    Inst *steps = size_is(stride, 1) ? ramp(lowering)
                                     : loop_binary(&lowering->builder, OP_MUL, ramp(lowering),
                                                   lower_size(lowering, stride));
    return plus(lowering, lower_size(lowering, size), steps);
}

static Inst *address_in(Lowering *lowering, const Buffer *buffer, InstKind kind, int64_t index,
                        Inst *byte_offset) {
    return loop_append(&lowering->builder, &(Inst){.kind = kind,
                                                   .type = {buffer->dtype, 1},
                                                   .in_count = byte_offset != NULL,
                                                   .in = {byte_offset},
                                                   .index = index,
                                                   .comment = buffer->name});
}

// The threads' own parts of scratch come after the part that they share.
static Inst *offset_for_thread(Lowering *lowering, const Buffer *buffer) {
    const Schedule *schedule = lowering->schedule;
    Inst *within = lower_size(lowering, buffer->byte_offset),
         *thread = lower_plain(lowering, INST_THREAD);
    Inst *own = loop_binary(&lowering->builder, OP_MUL, thread,
                            lower_size(lowering, schedule->thread_bytes));
    return plus(lowering, within,
                plus(lowering, lower_size(lowering, schedule->shared_bytes), own));
}

static Inst *compute_address(Lowering *lowering, const Buffer *buffer) {
    if (buffer_is_callers(buffer))
        return address_in(lowering, buffer, INST_BUFFER, buffer->id, NULL);
    switch (buffer->space) {
    case MEMORY_DEVICE:
        return address_in(lowering, buffer,
                          buffer->role == BUFFER_PREPARED ? INST_PREPARED : INST_SCRATCH, 0,
                          lower_size(lowering, buffer->byte_offset));
    case MEMORY_BLOCK:
        return address_in(lowering, buffer, INST_ON_CHIP, buffer->byte_offset->constant, NULL);
    case MEMORY_THREAD:
        return address_in(lowering, buffer, INST_SCRATCH, 0, offset_for_thread(lowering, buffer));
    case MEMORY_REGISTERS:
        return address_in(lowering, buffer, INST_STACK,
                          buffer->bytes->constant / dtype_bytes(buffer->dtype), NULL);
    }
    job_fail(lowering->job, FAILURE_INTERNAL, "internal error: a buffer has no memory space");
}

Inst *lower_address(Lowering *lowering, const Buffer *buffer) {
    if (!lowering->addresses[buffer->id]) {
        Detour detour = begin_detour(lowering, lowering->bindings.items[0].block);
        lowering->addresses[buffer->id] = compute_address(lowering, buffer);
        end_detour(lowering, detour);
    }
    return lowering->addresses[buffer->id];
}

// An array stays in registers only if its offsets come to constants. So the tile's start is
// cancelled here, which the back end cannot be relied on to do.
static const Size *without_tile_starts(const Lowering *lowering, const Size *offset) {
    for (int i = lowering->bindings.count - 1; i > 0; i--) {
        const Binding *binding = &lowering->bindings.items[i];
        if (binding->in_tile && binding_of(lowering, binding->variable) == i)
            offset = size_substitute(offset, binding->variable, binding->in_tile);
    }
    return offset;
}

// The offset is a scalar if the lanes' elements are consecutive, which it reports, or all the same.
static Inst *lower_offset(Lowering *lowering, Place place, bool *consecutive) {
    const Size *offset = place_offset(lowering->schedule->sizes, place);
    const Size *stride = lane_stride(lowering, offset);
    *consecutive = stride && size_is(stride, 1);
    if (place.buffer->space == MEMORY_REGISTERS && (lowering->lanes == 1 || *consecutive))
        offset = without_tile_starts(lowering, offset);
    return *consecutive ? lower_size(lowering, offset) : lower_lanes(lowering, offset);
}

bool lanes_count_from_multiple(const Lowering *lowering, const Size *size, int of) {
    const Size *stride = lane_stride(lowering, size);
    if (lowering->lanes < of || !stride || !size_is(stride, 1))
        return false;
    const Level *level = lowering->lane_level;
    for (int a = 0; a < lowering->stage->axis_count; a++)
        if (level->axes >> a & 1 && &lowering->stage->axes[a] != level->axis)
            size = size_substitute(size, lowering->stage->axes[a].position,
                                   size_constant(size->pool, 0));
    return is_multiple(size_substitute(size, level->axis->position, level->begin), of);
}

// The caller's own buffers may start anywhere.
static bool is_aligned(const Lowering *lowering, Place place) {
    return lowering->rules->marks_alignment && !buffer_is_callers(place.buffer) &&
           lanes_count_from_multiple(lowering, place_offset(lowering->schedule->sizes, place),
                                     lowering->lanes);
}

// A state in registers that is all in the lanes at hand has room for those that are masked off.
static Inst *mask_for(const Lowering *lowering, Place place, const Inst *offset) {
    const Buffer *buffer = place.buffer;
    if (!lowering->mask || buffer->space != MEMORY_REGISTERS || !is_constant(offset, 0) ||
        (int64_t)lowering->lanes * dtype_bytes(buffer->dtype) > buffer->bytes->constant)
        return lowering->mask;
    const Size *elements = size_constant(lowering->schedule->sizes, 2); // for its two copies
    for (int a = 0; a < lowering->stage->axis_count; a++)
        if (lowering->lane_level->axes >> a & 1)
            elements = size_mul(elements, lowering->stage->axes[a].extent);
    return elements == shape_elements(elements->pool, &buffer->shape) ? NULL : lowering->mask;
}

Inst *load_place(Lowering *lowering, Place place) {
    bool consecutive = false;
    Inst *offset = lower_offset(lowering, place, &consecutive);
    int lanes = consecutive ? lowering->lanes : offset->type.lanes;
    Inst *load = loop_load(&lowering->builder, lower_address(lowering, place.buffer), offset, lanes,
                           lanes > 1 ? mask_for(lowering, place, offset) : NULL);
    load->has_first_lane = lowering->mask && offset->type.lanes > 1;
    load->aligned = consecutive && is_aligned(lowering, place);
    return load;
}

void store_place(Lowering *lowering, Place place, Inst *value) {
    bool consecutive = false;
    Inst *offset = lower_offset(lowering, place, &consecutive);
    value = loop_splat(&lowering->builder, value, lowering->lanes);
    loop_store(&lowering->builder, lower_address(lowering, place.buffer), offset, value,
               mask_for(lowering, place, offset));
    VEC_LAST(*lowering->builder.block)->has_first_lane = lowering->mask && offset->type.lanes > 1;
    VEC_LAST(*lowering->builder.block)->aligned = consecutive && is_aligned(lowering, place);
}
