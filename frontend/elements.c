// Working out, when compiling, the elements of a small tensor that is made of sizes and constants.
// An imported model computes its shapes with such tensors.
//
// An element is a plain number, and is a constant or else has a size and no node.
#include "frontend/operations.h"

#include "ir/element.h"

typedef struct {
    int64_t at[MAX_RANK];
} Position;

static const Value *element(Lowering *lw, const Node *node, Position position);

static _Noreturn void refuse(Lowering *lw) {
    fail(lw, "these numbers are needed when compiling, so they may depend only on sizes and "
             "constants, by simple arithmetic");
}

static int64_t pinned(Lowering *lw, const Size *size) {
    return expect_integer(lw, value_size(lw, size), "a size");
}

static int64_t length_of(Lowering *lw, const Node *node, int dim) {
    return pinned(lw, node->shape.dims[dim]);
}

static const Value *plain(Lowering *lw, DType dtype, Scalar value) {
    DType wide = dtype_is_float(dtype) ? DTYPE_F64 : dtype == DTYPE_BOOL ? dtype : DTYPE_I64;
    return value_known(lw, (Type){wide, true}, value);
}

static Scalar known(Lowering *lw, const Value *number) {
    return expect_constant(lw, number, "a size")->known;
}

// Views and moves.

static Position reshaped(Lowering *lw, const Node *node, Position position) {
    int64_t place = 0;
    for (int d = 0; d < node->shape.rank; d++)
        if (__builtin_mul_overflow(place, length_of(lw, node, d), &place) ||
            __builtin_add_overflow(place, position.at[d], &place))
            refuse(lw);
    for (int d = node->in[0]->shape.rank - 1; d >= 0; d--) {
        int64_t length = length_of(lw, node->in[0], d);
        position.at[d] = place % length;
        place /= length;
    }
    return position;
}

static Position viewed(Lowering *lw, const Node *node, Position position) {
    Position from = position;
    for (int d = 0; d < node->shape.rank; d++) {
        if (node->op == OP_PERMUTE)
            from.at[node->attr.order[d]] = position.at[d];
        else if (node->op == OP_BROADCAST && size_is(size_resolve(node->in[0]->shape.dims[d]), 1))
            from.at[d] = 0;
        else if (node->op == OP_SLICE && d == node->attr.dim)
            from.at[d] = pinned(lw, node->attr.size) + position.at[d] * node->attr.step;
    }
    return from;
}

static const Value *joined(Lowering *lw, const Node *node, Position position) {
    int dim = node->attr.dim, part = 0;
    for (; position.at[dim] >= length_of(lw, node->in[part], dim); part++)
        position.at[dim] -= length_of(lw, node->in[part], dim);
    spend(lw, part);
    return element(lw, node->in[part], position);
}

static const Value *gathered(Lowering *lw, const Node *node, Position position) {
    int64_t index = known(lw, element(lw, node->in[1], position)).integer;
    if (index < 0 || index >= length_of(lw, node->in[0], node->attr.dim))
        fail(lw, "an index is out of range");
    position.at[node->attr.dim] = index;
    return element(lw, node->in[0], position);
}

// Arithmetic.

// A proof comes first, since `fusec build` cannot try the sizes that it leaves open. For those it
// can also require that a size is not negative.
static const Value *compared(Lowering *lw, Op op, const Value *a, const Value *b) {
    const Size *excess =
        size_resolve(size_sub(expect_size(lw, a, "a size"), expect_size(lw, b, "a size")));
    const Size *zero = constant_size(lw, 0);
    if (size_at_most(size_plus(excess, 1), zero))
        return value_bool(lw, op != OP_EQ);
    if (size_at_most(constant_size(lw, 1), excess))
        return value_bool(lw, op == OP_NE);
    bool asks_if_negative = b->is_known && b->known.integer < (op == OP_LT);
    if (asks_if_negative && graph_require_at_most(lw->graph, zero, expect_size(lw, a, "a size")))
        return value_bool(lw, op == OP_NE);
    return expect_constant(lw, apply_binary(lw, op, a, b), "a comparison");
}

static bool is_moderate(const Value *number) {
    const int64_t limit = (int64_t)1 << 56;
    return !number->is_known || (number->known.integer > -limit && number->known.integer < limit);
}

// The result as a size that does not wrap in its type, or NULL.
static const Value *as_size(Lowering *lw, Op op, DType dtype, const Value *a, const Value *b) {
    if (dtype != DTYPE_I64 && dtype != DTYPE_I32)
        return NULL;
    if ((op == OP_FLOORDIV || op == OP_MOD) && b->is_known && b->known.integer == 0)
        return NULL;
    const Size *size = op == OP_CAST ? a->size : size_of_op(lw, op, a, b);
    bool fits = size && (dtype == DTYPE_I64 ||
                         (graph_require_at_most(lw->graph, constant_size(lw, INT32_MIN), size) &&
                          graph_require_at_most(lw->graph, size, constant_size(lw, INT32_MAX))));
    return fits ? value_size(lw, size) : NULL;
}

// Applies an op to operands of the type `from`. For a unary one, `b` is the same as `a`.
static const Value *computed(Lowering *lw, Op op, DType from, DType to, const Value *a,
                             const Value *b) {
    if ((!a->is_known || !b->is_known) && is_moderate(a) && is_moderate(b)) {
        const Value *result =
            op_is_comparison(op) ? compared(lw, op, a, b) : as_size(lw, op, to, a, b);
        if (result)
            return result;
    }
    if (op != OP_CAST)
        return plain(lw, to, scalar_apply(op, from, known(lw, a), known(lw, b)));
    Scalar cast = scalar_convert(known(lw, a), carrier(from), to);
    return plain(lw, to, dtype_is_half(to) ? (Scalar){.real = element_round(to, cast.real)} : cast);
}

static const Value *mapped(Lowering *lw, const Node *node, Position position) {
    const Value *a = element(lw, node->in[0], position);
    if (node->op == OP_SELECT)
        return element(lw, node->in[known(lw, a).integer ? 1 : 2], position);
    if (node->in_count > 2)
        refuse(lw);
    const Value *b = node->in_count > 1 ? element(lw, node->in[1], position) : a;
    return computed(lw, node->op, node->in[0]->dtype, node->dtype, a, b);
}

// Reduces the axes from `dim` on.
static const Value *reduced(Lowering *lw, const Node *node, Position position, int dim) {
    if (dim == node->shape.rank)
        return element(lw, node->in[0], position);
    if (!(node->attr.axes >> dim & 1))
        return reduced(lw, node, position, dim + 1);
    Op op = reduction_combiner(node->op);
    const Value *total = NULL;
    for (; position.at[dim] < length_of(lw, node->in[0], dim); position.at[dim]++) {
        const Value *next = reduced(lw, node, position, dim + 1);
        total = total ? computed(lw, op, node->dtype, node->dtype, total, next) : next;
    }
    if (!total)
        refuse(lw);
    return total;
}

static const Value *element_here(Lowering *lw, const Node *node, Position position) {
    switch (node->op) {
    case OP_CONST: return plain(lw, node->dtype, node->attr.value);
    case OP_SIZE: return value_size(lw, node->attr.size);
    case OP_IOTA: return value_integer(lw, position.at[node->attr.dim]);
    case OP_RESHAPE: return element(lw, node->in[0], reshaped(lw, node, position));
    case OP_BROADCAST:
    case OP_PERMUTE:
    case OP_SLICE: return element(lw, node->in[0], viewed(lw, node, position));
    case OP_CONCAT: return joined(lw, node, position);
    case OP_GATHER: return gathered(lw, node, position);
    case OP_SUM:
    case OP_AMAX:
    case OP_AMIN: return reduced(lw, node, position, 0);
    default: break;
    }
    if (op_info(node->op)->class != CLASS_MAP)
        refuse(lw);
    return mapped(lw, node, position);
}

static const Value *element(Lowering *lw, const Node *node, Position position) {
    descend(lw);
    const Value *value = element_here(lw, node, position);
    lw->depth--;
    return value;
}

const Value *builtin_numbers(Lowering *lw, const Value *const *arguments) {
    const Value *x = expect_numeric(lw, arguments[0], "'x'");
    const Node *node = to_node(lw, x, value_dtype(x));
    if (node->shape.rank == 0)
        return element(lw, node, (Position){0});
    if (node->shape.rank > 1)
        fail(lw, "expected a scalar or a vector, not %s", describe(lw, x));
    Values items = {0};
    for (int64_t i = 0; i < length_of(lw, node, 0) && i <= MAX_TUPLE_ITEMS; i++)
        VEC_PUSH(lw->job, items, element(lw, node, (Position){{i}}));
    return value_tuple(lw, items);
}
