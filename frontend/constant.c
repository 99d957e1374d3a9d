// Arithmetic on constants, and turning what was computed from sizes into one.
#include "frontend/lowering.h"

#include <math.h>

// How many nodes one value may be traced back through.
enum { SETTLE_BUDGET = 1000 };

static int64_t truncate_real(double real) {
    if (isnan(real))
        return 0;
    if (fabs(real) >= 0x1p63)
        return real > 0 ? INT64_MAX : INT64_MIN;
    return (int64_t)real;
}

Scalar scalar_convert(Scalar value, DType from, DType to) {
    to = carrier(to);
    if (!dtype_is_float(from))
        return scalar_from_integer(to, value.integer);
    if (dtype_is_float(to))
        return (Scalar){.real = to == DTYPE_F64 ? value.real : (float)value.real};
    return scalar_from_integer(to, to == DTYPE_BOOL ? value.real != 0 : truncate_real(value.real));
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double real_mod(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double real_floordiv(double a, double b) {
    if (b == 0)
        return a / b;
    double rest = fmod(a, b);
    return round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
}

static double apply_real(Op op, double a, double b) {
    static double (*const functions[OP_COUNT])(double) = {
        [OP_ABS] = fabs,    [OP_FLOOR] = floor,     [OP_CEIL] = ceil,   [OP_ROUND] = nearbyint,
        [OP_SQRT] = sqrt,   [OP_EXP] = exp,         [OP_EXPM1] = expm1, [OP_LOG] = log,
        [OP_LOG1P] = log1p, [OP_SIN] = sin,         [OP_COS] = cos,     [OP_ERF] = erf,
        [OP_TANH] = tanh,   [OP_SIGMOID] = sigmoid,
    };
    switch (op) {
    case OP_NEG: return -a;
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_DIV: return a / b;
    case OP_FLOORDIV: return real_floordiv(a, b);
    case OP_MOD: return real_mod(a, b);
    case OP_POW: return pow(a, b);
    case OP_MIN: return a < b || isnan(a) ? a : b;
    case OP_MAX: return a > b || isnan(a) ? a : b;
    default: return functions[op] ? functions[op](a) : a;
    }
}

static uint64_t integer_floordiv(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return (uint64_t)a * (uint64_t)b;
    return (uint64_t)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

static uint64_t integer_pow(uint64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != UINT64_MAX)
        return 0;
    uint64_t power = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base *= base)
        power *= bits & 1 ? base : 1;
    return power;
}

static uint64_t apply_integer(Op op, int64_t signed_a, int64_t signed_b) {
    uint64_t a = (uint64_t)signed_a;
    uint64_t b = (uint64_t)signed_b;
    switch (op) {
    case OP_NEG: return -a;
    case OP_ABS: return signed_a < 0 ? -a : a;
    case OP_NOT: return ~a;
    case OP_ADD: return a + b;
    case OP_SUB: return a - b;
    case OP_MUL: return a * b;
    case OP_FLOORDIV: return integer_floordiv(signed_a, signed_b);
    case OP_MOD: return b ? a - b * integer_floordiv(signed_a, signed_b) : 0;
    case OP_POW: return integer_pow(a, signed_b);
    case OP_MIN: return signed_a < signed_b ? a : b;
    case OP_MAX: return signed_a > signed_b ? a : b;
    case OP_AND: return a & b;
    case OP_OR: return a | b;
    case OP_XOR: return a ^ b;
    default: return a;
    }
}

static bool compare(Op op, bool less, bool equal) {
    if (op == OP_EQ || op == OP_NE)
        return equal == (op == OP_EQ);
    return less || (equal && op == OP_LE);
}

Scalar scalar_apply(Op op, DType dtype, Scalar a, Scalar b) {
    bool is_float = dtype_is_float(dtype);
    if (op_is_comparison(op))
        return (Scalar){.integer =
                            is_float ? compare(op, a.real < b.real, a.real == b.real)
                                     : compare(op, a.integer < b.integer, a.integer == b.integer)};
    if (is_float)
        return scalar_convert((Scalar){.real = apply_real(op, a.real, b.real)}, DTYPE_F64, dtype);
    if (dtype == DTYPE_BOOL && op == OP_NOT)
        return (Scalar){.integer = !a.integer};
    return scalar_from_integer(dtype, (int64_t)apply_integer(op, a.integer, b.integer));
}

static const Size *size_of_node(Lowering *lw, const Node *node) {
    if (node->op == OP_SIZE)
        return node->attr.size;
    int64_t value = node->attr.value.integer;
    bool is_small = value > -((int64_t)1 << 60) && value < (int64_t)1 << 60;
    return node->op == OP_CONST && node->dtype == DTYPE_I64 && is_small ? constant_size(lw, value)
                                                                        : NULL;
}

static bool compares_sizes(Lowering *lw, const Node *node) {
    return op_is_comparison(node->op) && size_of_node(lw, node->in[0]) &&
           size_of_node(lw, node->in[1]);
}

// Guards that a comparison of sizes has this outcome, if it has.
static bool require_outcome(Lowering *lw, const Node *comparison, bool outcome) {
    const Size *a = size_of_node(lw, comparison->in[0]);
    const Size *b = size_of_node(lw, comparison->in[1]);
    Op op = comparison->op;
    if (op == OP_EQ || op == OP_NE)
        return outcome == (op == OP_EQ) ? graph_require_equal(lw->graph, a, b)
                                        : graph_require_unequal(lw->graph, a, b);
    a = size_plus(a, op == OP_LT);
    return outcome ? graph_require_at_most(lw->graph, a, b)
                   : graph_require_at_most(lw->graph, size_plus(b, 1), a);
}

static int64_t pin(Lowering *lw, const Size *size) {
    int64_t value = 0;
    if (!graph_pin(lw->graph, size, &value))
        fail(lw, "a constant is needed here, so the size %s must be given a value",
             describe_size(lw, size));
    return value;
}

// A comparison is guarded as it is, which keeps the sizes in it symbolic.
static bool decide(Lowering *lw, const Node *comparison) {
    const Size *a = size_of_node(lw, comparison->in[0]);
    const Size *b = size_of_node(lw, comparison->in[1]);
    int64_t hint = 0;
    if (!size_hint(size_sub(a, b), &hint))
        pin(lw, size_sub(a, b));
    return require_outcome(lw, comparison, true) || !require_outcome(lw, comparison, false);
}

static bool settle_node(Lowering *lw, const Node *node, int *budget, Scalar *value) {
    spend(lw, 1);
    if (--*budget < 0 || node->shape.rank > 0 || node->op == OP_RANDOM)
        return false;
    if (node->op == OP_CONST) {
        *value = node->attr.value;
        return true;
    }
    if (node->op == OP_SIZE || compares_sizes(lw, node)) {
        value->integer = node->op == OP_SIZE ? pin(lw, node->attr.size) : decide(lw, node);
        return true;
    }
    Scalar a = {0};
    Scalar b = {0};
    if (op_info(node->op)->class != CLASS_MAP || !settle_node(lw, node->in[0], budget, &a))
        return false;
    if (node->op == OP_SELECT)
        return settle_node(lw, node->in[a.integer ? 1 : 2], budget, value);
    if (node->in_count > 1 && !settle_node(lw, node->in[1], budget, &b))
        return false;
    DType dtype = node->in[0]->dtype;
    *value = node->op == OP_CAST ? scalar_convert(a, dtype, node->dtype)
                                 : scalar_apply(node->op, dtype, a, b);
    return !dtype_is_half(node->dtype);
}

const Value *settle(Lowering *lw, const Value *value) {
    if (value->kind == VALUE_TUPLE) {
        Values items = {0};
        FOR_EACH (item, value->items) {
            VEC_PUSH(lw->job, items, settle(lw, item));
            if (!VEC_LAST(items))
                return NULL;
        }
        return value_tuple(lw, items);
    }
    if (value->kind != VALUE_NUMERIC || value->is_known)
        return value;
    Scalar known = {0};
    int budget = SETTLE_BUDGET;
    if (!settle_node(lw, to_node(lw, value, value->type.dtype), &budget, &known))
        return NULL;
    return value_known(lw, value->type, known);
}

static void require_node(Lowering *lw, Node *condition, int *budget, const char *message) {
    spend(lw, 1);
    bool is_scalar = condition->shape.rank == 0;
    if (is_scalar && condition->op == OP_AND && --*budget > 0) {
        require_node(lw, condition->in[0], budget, message);
        require_node(lw, condition->in[1], budget, message);
    } else if (!is_scalar || !compares_sizes(lw, condition)) {
        check_at_run_time(lw, condition, NULL, NULL, message);
    } else if (!require_outcome(lw, condition, true)) {
        fail(lw, "%s", message);
    }
}

void require(Lowering *lw, const Value *condition, const char *message) {
    condition = convert(lw, condition, (Type){DTYPE_BOOL, condition->type.is_plain});
    int budget = SETTLE_BUDGET;
    if (!condition->is_known)
        require_node(lw, condition->node, &budget, message);
    else if (!condition->known.integer)
        fail(lw, "%s", message);
}
