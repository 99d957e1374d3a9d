// pow. For floats it is exp(y log|x|), worked out with enough extra precision that a result which
// can be represented comes out exactly: in f64 for f32, and in pairs of f64 for f64.
#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

#include <math.h>

// The sum of a float and a much smaller one.
typedef struct {
    Inst *high, *low;
} Pair;

// Exact if |a| >= |b|, or if a is 0.
static Pair exact_sum(Math *m, Inst *a, Inst *b) {
    Inst *high = add(m, a, b);
    return (Pair){high, sub(m, b, sub(m, high, a))};
}

static Pair halves(Math *m, Inst *x) {
    Inst *high = from_bits(m, masked(m, bits_of(m, x), -(1 << 27)));
    return (Pair){high, sub(m, x, high)};
}

static Pair exact_product(Math *m, Inst *a, Inst *b) {
    Inst *high = mul(m, a, b);
    Inst *low = negate(m, high);
    if (m->has.fma)
        return (Pair){high, mad(m, a, b, low)};
    Pair p = halves(m, a), q = halves(m, b);
    low = mad(m, p.high, q.low, mad(m, p.high, q.high, low));
    return (Pair){high, mad(m, p.low, q.low, mad(m, p.low, q.high, low))};
}

// With the same condition as exact_sum.
static Pair pair_sum(Math *m, Pair a, Pair b) {
    Pair sum = exact_sum(m, a.high, b.high);
    return (Pair){sum.high, add(m, sum.low, add(m, a.low, b.low))};
}

static Pair pair_product(Math *m, Pair a, Pair b) {
    Pair product = exact_product(m, a.high, b.high);
    return (Pair){product.high, mad(m, a.high, b.low, mad(m, a.low, b.high, product.low))};
}

// (mantissa - 1) / (mantissa + 1)
static Pair log_argument(Math *m, Inst *mantissa) {
    Inst *one = real(m, mantissa, 1);
    Inst *above = sub(m, mantissa, one);
    Pair below = exact_sum(m, real(m, mantissa, 2), above);
    Inst *s = divide(m, above, below.high);
    Pair back = exact_product(m, s, below.high);
    Inst *rest = sub(m, sub(m, above, back.high), back.low);
    return (Pair){s, divide(m, mad(m, negate(m, s), below.low, rest), below.high)};
}

static Pair pair_log(Math *m, Factored x) {
    Pair s = log_argument(m, x.mantissa);
    Pair z = pair_product(m, s, s);
    Inst *tail = mul(m, z.high, polynomial(m, z.high, &POW_LOG.f64));
    Pair factor = exact_sum(m, real(m, tail, 2.0 / 3), tail);
    factor.low = add(m, factor.low, real(m, tail, 0x1p-53 / 3)); // the error of 2.0 / 3
    Pair twice = {add(m, s.high, s.high), add(m, s.low, s.low)};
    Pair fraction = pair_sum(m, twice, pair_product(m, pair_product(m, s, z), factor));

    const double *ln2 = LN2_PIECES.f64.values;
    Inst *whole = mul(m, x.exponent, real(m, tail, ln2[0]));
    return pair_sum(m, (Pair){whole, mul(m, x.exponent, real(m, tail, ln2[1]))}, fraction);
}

// For |x| < 1000.
static Inst *pair_exp(Math *m, Pair x) {
    const double *ln2 = LN2_PIECES.f64.values;
    Inst *like = x.high;
    Nearest n = nearest_product(m, add(m, x.high, x.low), M_LOG2E, 2 * format_of(like).bias);
    Inst *high = mad(m, n.value, real(m, like, -ln2[0]), x.high);
    Pair r = exact_sum(m, high, mad(m, n.value, real(m, like, -ln2[1]), x.low));
    Pair head = exact_sum(m, real(m, like, 1), r.high);
    Inst *square = mul(m, r.high, r.high);
    Inst *low = mad(m, r.low, head.high, head.low);
    Inst *fraction = add(m, head.high, mad(m, square, polynomial(m, r.high, &POW_EXP.f64), low));
    return scaled_in_halves(m, fraction, n);
}

static Inst *positive_pow_f64(Math *m, Inst *x, Inst *y) {
    Pair logarithm = pair_log(m, math_factor(m, x));
    Pair exponent = exact_product(m, logarithm.high, y);
    exponent.low = mad(m, logarithm.low, y, exponent.low);
    Inst *in_range = less(m, magnitude(m, exponent.high), real(m, x, 1000));
    Inst *beyond = at_least(m, mul(m, exponent.high, real(m, x, INFINITY)), 0);
    return choose(m, in_range, pair_exp(m, exponent), beyond);
}

static Inst *positive_pow_f32(Math *m, Inst *x, Inst *y) {
    Inst *logarithm = math_log(m, cast_to(m, x, DTYPE_F64));
    return cast_to(m, math_exp(m, mul(m, cast_to(m, y, DTYPE_F64), logarithm)), DTYPE_F32);
}

static Inst *float_pow(Math *m, Inst *x, Inst *y) {
    Inst *zero = real(m, x, 0), *one = real(m, x, 1);
    Inst *a = magnitude(m, x);
    Inst *power =
        x->type.dtype == DTYPE_F64 ? positive_pow_f64(m, a, y) : positive_pow_f32(m, a, y);
    Inst *unit_base = equal(m, a, one);
    power = choose(m, bit_or(m, unit_base, equal(m, y, zero)), one, power);

    Inst *whole = math_floor(m, y);
    Inst *half = mul(m, whole, real(m, y, 0.5));
    Inst *fractional = unequal(m, whole, y);
    Inst *even = equal(m, math_floor(m, half), half);
    power = flip_sign(m, power, choose(m, bit_or(m, fractional, even), zero, x));

    Inst *finite = less(m, a, real(m, x, INFINITY));
    Inst *undefined = bit_and(m, bit_and(m, less(m, x, zero), finite), fractional);
    return choose(m, undefined, real(m, x, NAN), power);
}

static Inst *constant_integer_pow(Math *m, Inst *x, int64_t exponent) {
    Inst *power = integer(m, x, 1);
    for (; exponent; exponent /= 2, x = mul(m, x, x))
        if (exponent % 2)
            power = mul(m, power, x);
    return power;
}

// Squares and multiplies, once for each bit of the exponent.
static Inst *wrapped_integer_pow(Math *m, Inst *x, Inst *y) {
    LoopBuilder *builder = &m->builder;
    Inst *zero = integer(m, x, 0);
    Inst *power = loop_variable(builder, integer(m, x, 1));
    Inst *square = loop_variable(builder, x), *bits = loop_variable(builder, y);
    Inst *width = loop_index(builder, (int64_t)8 * dtype_bytes(x->type.dtype));
    Math step = math_within(m, &loop_for(builder, loop_index(builder, 0), width, 1)->body);

    Inst *so_far = loop_get(&step.builder, power), *factor = loop_get(&step.builder, square);
    Inst *rest = loop_get(&step.builder, bits);
    Inst *even = equal(&step, masked(&step, rest, 1), zero);
    loop_set(&step.builder, power, choose(&step, even, so_far, mul(&step, so_far, factor)));
    loop_set(&step.builder, square, mul(&step, factor, factor));
    loop_set(&step.builder, bits, shift(&step, MACHINE_SHR, rest, 1));
    return loop_get(builder, power);
}

// A negative exponent gives 0, unless the base is 1 or -1.
static Inst *integer_pow(Math *m, Inst *x, Inst *y) {
    const Inst *constant = constant_of(y);
    if (constant && constant->value.integer >= 0)
        return constant_integer_pow(m, x, constant->value.integer);
    Inst *power = wrapped_integer_pow(m, x, y);
    Inst *zero = integer(m, x, 0), *one = integer(m, x, 1);
    Inst *negative = less(m, y, zero);
    return choose(m, bit_and(m, negative, unequal(m, magnitude(m, x), one)), zero, power);
}

Inst *math_pow(Math *m, Inst *x, Inst *y) {
    if (!dtype_is_float(x->type.dtype))
        return integer_pow(m, x, y);
    return constant_of(x) && constant_of(x)->value.real == 2 ? math_exp2(m, y) : float_pow(m, x, y);
}
