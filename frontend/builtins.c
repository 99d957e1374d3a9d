// The standard functions whose body is `builtin`. std/ has their signatures and says what they do.
#include "frontend/operations.h"

#include <string.h>

static const Value *operand(Lowering *lw, const Value *const *arguments, int index) {
    if (arguments[index]->kind == VALUE_NUMERIC)
        return arguments[index];
    const char *name = lw->call->definition->formals.items[index]->name;
    return expect_numeric(lw, arguments[index], job_format(lw->job, "'%s'", name));
}

static const Value *builtin_where(Lowering *lw, const Value *const *arguments) {
    for (int i = 0; i < 3; i++)
        operand(lw, arguments, i);
    return apply_where(lw, arguments[0], arguments[1], arguments[2]);
}

static const Value *builtin_cast(Lowering *lw, const Value *const *arguments) {
    DType dtype = expect_type(lw, arguments[1], "'dtype'");
    const Value *x = unsigned_as(lw, arguments[0], dtype);
    return apply_cast(lw, operand(lw, &x, 0), dtype);
}

static const Value *builtin_convert(Lowering *lw, const Value *const *arguments) {
    DType dtype = expect_type(lw, arguments[1], "'dtype'");
    return convert(lw, operand(lw, arguments, 0), (Type){dtype, false});
}

static const Value *builtin_stored(Lowering *lw, const Value *const *arguments) {
    DType dtype = expect_type(lw, arguments[1], "'dtype'");
    return stored(lw, operand(lw, arguments, 0), (Type){dtype, false});
}

static const Value *builtin_typed_as(Lowering *lw, const Value *const *arguments) {
    const Value *x = operand(lw, arguments, 0);
    Type type = operand(lw, arguments, 1)->type;
    type.is_plain = type.is_plain && value_rank(x) == 0;
    return convert(lw, x, type);
}

static const Value *builtin_shape(Lowering *lw, const Value *const *arguments) {
    const Shape *shape = value_shape(operand(lw, arguments, 0));
    Values sizes = {0};
    for (int d = 0; d < shape->rank; d++)
        VEC_PUSH(lw->job, sizes, value_size(lw, shape->dims[d]));
    return value_tuple(lw, sizes);
}

static const Value *builtin_rank(Lowering *lw, const Value *const *arguments) {
    return value_integer(lw, value_rank(operand(lw, arguments, 0)));
}

static const Value *builtin_dtype(Lowering *lw, const Value *const *arguments) {
    DType dtype = value_dtype(operand(lw, arguments, 0));
    return value_new(lw, (Value){.kind = VALUE_TYPE, .type = {dtype, false}});
}

static const Value *builtin_is_float(Lowering *lw, const Value *const *arguments) {
    return value_bool(lw, dtype_is_float(operand(lw, arguments, 0)->type.dtype));
}

static const Value *builtin_is_double(Lowering *lw, const Value *const *arguments) {
    return value_bool(lw, operand(lw, arguments, 0)->type.dtype == DTYPE_F64);
}

static const Value *builtin_is_constant(Lowering *lw, const Value *const *arguments) {
    return value_bool(lw, arguments[0]->is_known && arguments[0]->type.is_plain);
}

static bool is_input(const Size *size) {
    const Atom *atom = size_as_atom(size);
    return atom && atom->kind == ATOM_INPUT;
}

// An integer argument counts, and its negation. Other arithmetic on it may wrap, as no size does.
static const Value *builtin_is_size(Lowering *lw, const Value *const *arguments) {
    const Size *size = arguments[0]->size;
    return value_bool(
        lw, size && !size->has_variables &&
                (!arguments[0]->node || is_input(size) || is_input(size_times(size, -1))));
}

static const Value *builtin_is_arange(Lowering *lw, const Value *const *arguments) {
    const Node *index = arguments[0]->node, *source = index;
    while (source && source->op == OP_RESHAPE)
        source = source->in[0];
    return value_bool(lw, source && source->op == OP_IOTA && source->shape.rank == 1 &&
                              index->shape.rank > 0 &&
                              size_equal(index->shape.dims[0], source->shape.dims[0]));
}

static const Value *builtin_axis(Lowering *lw, const Value *const *arguments) {
    return value_integer(lw, expect_dim(lw, arguments[1], value_rank(operand(lw, arguments, 0))));
}

static const Value *builtin_length(Lowering *lw, const Value *const *arguments) {
    if (arguments[0]->kind != VALUE_TUPLE)
        fail(lw, "expected a tuple, not %s", describe(lw, arguments[0]));
    return value_integer(lw, arguments[0]->items.count);
}

static const Value *builtin_tuple(Lowering *lw, const Value *const *arguments) {
    if (arguments[0]->kind == VALUE_TUPLE)
        return arguments[0];
    Values items = {0};
    VEC_PUSH(lw->job, items, arguments[0]);
    return value_tuple(lw, items);
}

static const Value *builtin_range(Lowering *lw, const Value *const *arguments) {
    bool from_zero = arguments[1]->kind == VALUE_NONE;
    int64_t step = expect_integer(lw, arguments[2], "the step of a range");
    if (step == 0 || step == INT64_MIN)
        fail(lw, "the step of a range cannot be %s", describe(lw, arguments[2]));
    Values items = {0};
    VEC_PUSH(lw->job, items, from_zero ? value_integer(lw, 0) : arguments[0]);
    VEC_PUSH(lw->job, items, arguments[from_zero ? 0 : 1]);
    VEC_PUSH(lw->job, items, value_integer(lw, step));
    return value_new(lw, (Value){.kind = VALUE_RANGE, .items = items});
}

static const Value *builtin_iota(Lowering *lw, const Value *const *arguments) {
    Shape shape = expect_shape(lw, arguments[0]);
    int dim = expect_dim(lw, arguments[1], shape.rank);
    return value_tensor(lw, DTYPE_I64, build_iota(lw->graph, shape, dim));
}

static const Value *builtin_checked(Lowering *lw, const Value *const *arguments) {
    return checked_index(lw, arguments[0], expect_size(lw, arguments[1], "a size"));
}

static const Value *builtin_from_start(Lowering *lw, const Value *const *arguments) {
    return checked_from_start(lw, arguments[0], expect_size(lw, arguments[1], "a size"));
}

static const Value *builtin_gather(Lowering *lw, const Value *const *arguments) {
    const Value *x = arguments[0];
    int dim = expect_dim(lw, arguments[1], value_rank(x));
    return value_tensor(lw, x->type.dtype, gather_checked(lw, x->node, dim, arguments[2]->node));
}

// As in PyTorch, an empty tuple reduces everything.
static unsigned reduced_dims(Lowering *lw, const Value *x, const Value *dims) {
    bool is_empty = dims->kind == VALUE_TUPLE && dims->items.count == 0;
    return expect_dims(lw, is_empty ? &none_value : dims, value_rank(x));
}

static const Value *builtin_reduced_dims(Lowering *lw, const Value *const *arguments) {
    const Value *x = operand(lw, arguments, 0);
    unsigned dims = reduced_dims(lw, x, arguments[1]);
    Values items = {0};
    for (int d = 0; d < value_rank(x); d++)
        if (dims >> d & 1)
            VEC_PUSH(lw->job, items, value_integer(lw, d));
    return value_tuple(lw, items);
}

static const Value *builtin_count(Lowering *lw, const Value *const *arguments) {
    const Value *x = operand(lw, arguments, 0);
    unsigned dims = reduced_dims(lw, x, arguments[1]);
    const Size *count = constant_size(lw, 1);
    for (int d = 0; d < value_rank(x); d++)
        if (dims >> d & 1)
            count = size_mul(count, value_shape(x)->dims[d]);
    return value_size(lw, count);
}

static const Value *builtin_likely(Lowering *lw, const Value *const *arguments) {
    const Size *size = size_resolve(expect_size(lw, arguments[0], "'size'"));
    int64_t hint = 0;
    return size_hint(size, &hint) ? arguments[0] : arguments[1];
}

static const Value *reduce(Lowering *lw, Op op, const Value *const *arguments) {
    const Value *x = operand(lw, arguments, 0);
    unsigned dims = reduced_dims(lw, x, arguments[1]);
    bool keeps_dims = expect_truth(lw, arguments[2], "'keepdim'");
    if (op == OP_SUM && !dtype_is_float(x->type.dtype))
        x = convert(lw, x, (Type){DTYPE_I64, x->type.is_plain});
    if (dims == 0)
        return x;
    Shape shape = x->node->shape;
    bool is_trivial = true;
    for (int d = shape.rank - 1; d >= 0; d--) {
        if (!(dims >> d & 1))
            continue;
        is_trivial = is_trivial && size_is(shape.dims[d], 1);
        shape = keeps_dims ? shape_with(shape, d, constant_size(lw, 1)) : shape_remove(shape, d);
    }
    Node *reduced = is_trivial ? x->node : build_reduce(lw->graph, op, x->node, dims);
    return value_node(lw, x->type, build_reshape(lw->graph, reduced, shape));
}

static const Value *apply_primitive(Lowering *lw, Op op, const Value *const *arguments) {
    if (op_info(op)->class == CLASS_REDUCE)
        return reduce(lw, op, arguments);
    const Value *x = operand(lw, arguments, 0);
    if (op_info(op)->arity == 1)
        return apply_unary(lw, op, x);
    return apply_binary(lw, op, x, operand(lw, arguments, 1));
}

// A built-in either has a function here that lowers it, or maps to one primitive of the IR.
static const struct {
    const char *name;
    Builtin *function;
    Op op;
} builtins[] = {
    {"abs", .op = OP_ABS},
    {"floor", .op = OP_FLOOR},
    {"ceil", .op = OP_CEIL},
    {"_round", .op = OP_ROUND},
    {"sqrt", .op = OP_SQRT},
    {"exp", .op = OP_EXP},
    {"expm1", .op = OP_EXPM1},
    {"log", .op = OP_LOG},
    {"log1p", .op = OP_LOG1P},
    {"sin", .op = OP_SIN},
    {"cos", .op = OP_COS},
    {"erf", .op = OP_ERF},
    {"tanh", .op = OP_TANH},
    {"sigmoid", .op = OP_SIGMOID},
    {"detach", .op = OP_DETACH},
    {"minimum", .op = OP_MIN},
    {"maximum", .op = OP_MAX},
    {"sum", .op = OP_SUM},
    {"amax", .op = OP_AMAX},
    {"amin", .op = OP_AMIN},
    {"where", .function = builtin_where},
    {"cast", .function = builtin_cast},
    {"shape", .function = builtin_shape},
    {"rank", .function = builtin_rank},
    {"dtype", .function = builtin_dtype},
    {"range", .function = builtin_range},
    {"rand", .function = builtin_rand},
    {"reshape", .function = builtin_reshape},
    {"permute", .function = builtin_permute},
    {"unsqueeze", .function = builtin_unsqueeze},
    {"squeeze", .function = builtin_squeeze},
    {"expand", .function = builtin_expand},
    {"flip", .function = builtin_flip},
    {"unfold", .function = builtin_unfold},
    {"cat", .function = builtin_cat},
    {"stack", .function = builtin_stack},
    {"_autocast", .function = builtin_autocast},
    {"_axis", .function = builtin_axis},
    {"_checked", .function = builtin_checked},
    {"_composite", .function = builtin_composite},
    {"_convert", .function = builtin_convert},
    {"_count", .function = builtin_count},
    {"_dot", .function = builtin_dot},
    {"_from_start", .function = builtin_from_start},
    {"_gather", .function = builtin_gather},
    {"_inner", .function = builtin_inner},
    {"_iota", .function = builtin_iota},
    {"_is_arange", .function = builtin_is_arange},
    {"_is_constant", .function = builtin_is_constant},
    {"_is_double", .function = builtin_is_double},
    {"_is_float", .function = builtin_is_float},
    {"_is_size", .function = builtin_is_size},
    {"_length", .function = builtin_length},
    {"_likely", .function = builtin_likely},
    {"_narrow", .function = builtin_narrow},
    {"_numbers", .function = builtin_numbers},
    {"_reduced_dims", .function = builtin_reduced_dims},
    {"_scatter_add", .function = builtin_scatter_add},
    {"_scatter_last", .function = builtin_scatter_last},
    {"_setting", .function = builtin_setting},
    {"_stored", .function = builtin_stored},
    {"_subscripts", .function = builtin_subscripts},
    {"_tuple", .function = builtin_tuple},
    {"_typed_as", .function = builtin_typed_as},
};

// Only the user's `detach` is noted, since the standard library's never changes a gradient.
static void note_detach(Lowering *lw, const Value *x) {
    const Call *caller = lw->call->caller;
    if (x->node && (!caller || caller->definition->home->outer))
        note_override(lw, "detach stops a gradient");
}

const Value *call_builtin(Lowering *lw, const char *name, const Value *const *arguments) {
    if (strcmp(name, "detach") == 0)
        note_detach(lw, arguments[0]);
    for (int i = 0; i < COUNT_OF(builtins); i++)
        if (strcmp(builtins[i].name, name) == 0)
            return builtins[i].function ? builtins[i].function(lw, arguments)
                                        : apply_primitive(lw, builtins[i].op, arguments);
    job_fail(lw->job, FAILURE_INTERNAL, "internal error: '%s' is not built in", name);
}
