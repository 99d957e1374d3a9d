// exp and the functions built on it. All write x as n * ln(2) + r, so that exp(x) = 2^n * exp(r).
//
// They are the epilogue of every recurrent cell and most of a softmax, so the usual path spends
// no instruction on NaN or the infinities, which come out of the arithmetic.
#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

#include <math.h>

typedef struct {
    Nearest n; // whose bits are the exponent field of 2^n
    Inst *r;
} Reduced;

// |r| <= ln(2) / 2, unless x is so large that 2^n is 0 or inf.
static Reduced reduce(Math *m, Inst *x) {
    Nearest n = nearest_product(m, x, M_LOG2E, format_of(x).bias);
    return (Reduced){n, subtract_multiple(m, x, n.value, &LN2_PIECES)};
}

// MACHINE_SCALE takes any n, so x needs no clamping; it is enough that r stays small.
static Reduced reduce_for_scale(Math *m, Inst *x) {
    Reduced reduced = reduce(m, x);
    reduced.r = machine(m, MACHINE_LIMIT, x->type.dtype, reduced.r, real(m, x, 0.5));
    return reduced;
}

static Inst *scale(Math *m, Inst *x, Inst *n) {
    return machine(m, MACHINE_SCALE, x->type.dtype, x, n);
}

// Right only if 2^n is a normal number.
static Inst *exp_in_range(Math *m, Inst *x) {
    Reduced reduced = reduce(m, x);
    Inst *power = power_of_two(m, reduced.n.bits);
    return mul(m, one_plus_polynomial(m, reduced.r, &EXP_CENTRED), power);
}

// At the lower limit one half of 2^n is 0, which spares the processor an underflow for a masked
// logit.
static Inst *exp_anywhere(Math *m, Inst *x) {
    int bias = format_of(x).bias;
    x = clamp(m, x, -2 * bias * M_LN2, (bias + 2) * M_LN2);
    Nearest n = nearest_product(m, x, M_LOG2E, 2 * bias);
    Inst *r = subtract_multiple(m, x, n.value, &LN2_PIECES);
    return scaled_in_halves(m, one_plus_polynomial(m, r, &EXP_CENTRED), n);
}

// Both ways give the same bits where both are right.
static Inst *exp_by_bits(Math *m, Inst *x) {
    Inst *result = loop_variable(&m->builder, x);
    Inst *limit = real(m, x, (format_of(x).bias - 2) * M_LN2);
    Inst *choice = loop_if(&m->builder, less(m, limit, magnitude(m, x)));
    Math rare = math_within(m, &choice->body), usual = math_within(m, &choice->otherwise);
    loop_set(&rare.builder, result, exp_anywhere(&rare, x));
    loop_set(&usual.builder, result, exp_in_range(&usual, x));
    return loop_get(&m->builder, result);
}

Inst *math_exp(Math *m, Inst *x) {
    if (!m->has.avx512)
        return exp_by_bits(m, x);
    Reduced reduced = reduce_for_scale(m, x);
    return scale(m, one_plus_polynomial(m, reduced.r, &EXP_CENTRED), reduced.n.value);
}

static bool is_rounded(const Inst *x) {
    return x->kind == INST_MAP && (x->op == OP_ROUND || x->op == OP_FLOOR || x->op == OP_CEIL);
}

// A whole x needs no polynomial, since what is left of it is 0 or NaN.
Inst *math_exp2(Math *m, Inst *x) {
    int bias = format_of(x).bias;
    Inst *limited = clamp(m, x, -2 * bias, bias + 2);
    Nearest n = nearest_product(m, limited, 1, 2 * bias);
    Inst *rest = sub(m, limited, n.value);
    if (is_rounded(x))
        return scaled_in_halves(m, add(m, rest, real(m, x, 1)), n);
    Inst *r = mul(m, rest, real(m, x, M_LN2));
    return scaled_in_halves(m, one_plus_polynomial(m, r, &EXP_CENTRED), n);
}

// (2 expm1(r) + 2 - 2^(1 - n)) * 2^(n - 1). The twos keep both powers finite, and cost nothing.
Inst *math_expm1(Math *m, Inst *x) {
    Format format = format_of(x);
    x = clamp(m, x, -(format.fraction + 3) * M_LN2, (format.bias + 1.25) * M_LN2);
    Nearest n = nearest_product(m, x, M_LOG2E, format.bias - 1);
    Inst *r = subtract_multiple(m, x, n.value, &LN2_PIECES);

    Inst *power = power_of_two(m, n.bits);
    Inst *twice_one = integer(m, n.bits, (int64_t)format.bias << (format.fraction + 1));
    Inst *inverse = from_bits(m, sub(m, twice_one, bits_of(m, power)));
    Inst *rest = negate(m, sub(m, inverse, real(m, x, 2))); // -0 for n = 0, to keep x's sign

    const CoefficientRow *row = row_for(x, &EXPM1);
    CoefficientRow doubled = {row->count + 1, {2}};
    for (int i = 0; i < row->count; i++)
        doubled.values[i + 1] = 2 * row->values[i];
    return mul(m, mad(m, r, polynomial(m, r, &doubled), rest), power);
}

// r / tanh(r / 2^halvings). With c = r / tanh(r), exp(2r) = (c + r) / (c - r); and c, being even,
// needs half the terms that exp does. A function that divides anyway gets that quotient for free.
static Inst *r_coth(Math *m, Inst *r, int halvings) {
    const CoefficientRow *row = row_for(r, &COTH);
    CoefficientRow scaled = {row->count + 1, {ldexp(1, halvings)}};
    for (int i = 0; i < row->count; i++)
        scaled.values[i + 1] = ldexp(row->values[i], -halvings * (2 * i + 1));
    return polynomial(m, mul(m, r, r), &scaled);
}

// 1 / (1 + exp(-x)) = (c - r) / (c - r + 2^n (c + r))
Inst *math_sigmoid(Math *m, Inst *x) {
    Reduced reduced;
    Inst *power = NULL;
    if (m->has.avx512) {
        reduced = reduce_for_scale(m, negate(m, x));
        power = scale(m, real(m, x, 1), reduced.n.value);
    } else {
        int bias = format_of(x).bias; // at these limits the power is inf and 0
        reduced = reduce(m, negate(m, clamp(m, x, -(bias + 1) * M_LN2, bias * M_LN2)));
        power = power_of_two(m, reduced.n.bits);
    }
    Inst *c = r_coth(m, reduced.r, 1);
    Inst *below = sub(m, c, reduced.r);
    return divide(m, below, mad(m, power, add(m, c, reduced.r), below));
}

// With 2|x| = n ln(2) + 2r and h = (2^n - 1) / 2, tanh|x| = (h (c + r) + r) / (h (c + r) + c).
// The result depends on r less the greater n is, so one piece of ln(2) is enough.
Inst *math_tanh(Math *m, Inst *x) {
    Format format = format_of(x);
    Inst *a = at_most(m, magnitude(m, x), (format.fraction + 6) * M_LN2 / 2);
    Nearest n = nearest_product(m, a, 2 * M_LOG2E, format.bias - 1);
    Inst *r = mad(m, n.value, real(m, x, -M_LN2 / 2), a);
    Inst *half_power = power_of_two(m, n.bits);
    Inst *h = sub(m, half_power, real(m, x, 0.5));
    Inst *c = r_coth(m, r, 0);
    Inst *sum = add(m, c, r);
    Inst *above = mad(m, h, sum, r);
    return flip_sign(m, divide(m, above, mad(m, h, sum, c)), x);
}

// 1 - exp(log(erfc(a))), for a >= 1. Past the limit the result rounds to 1.
static Inst *erf_far(Math *m, Inst *a) {
    bool wide = a->type.dtype == DTYPE_F64;
    Inst *limited = at_most(m, a, wide ? 6 : 4);
    Inst *u = sub(m, limited, real(m, a, 1));
    Reduced reduced = reduce(m, polynomial(m, u, wide ? &LOG_ERFC_F64.f64 : &LOG_ERFC_F32.f32));
    Inst *power = negate(m, power_of_two(m, reduced.n.bits));
    Inst *fraction = one_plus_polynomial(m, reduced.r, &EXP_CENTRED);
    return mad(m, fraction, power, real(m, a, 1));
}

Inst *math_erf(Math *m, Inst *x) {
    Inst *a = magnitude(m, x);
    Inst *near = mul(m, x, polynomial(m, mul(m, x, x), row_for(x, &ERF)));
    Inst *far = flip_sign(m, erf_far(m, a), x);
    return choose(m, less(m, a, real(m, x, 1)), near, far);
}
