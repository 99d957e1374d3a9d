#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

#include <math.h>

static Factored factor_natively(Math *m, Inst *x) {
    DType dtype = x->type.dtype;
    Inst *mantissa = machine(m, MACHINE_MANTISSA, dtype, x, NULL);
    Inst *whole = machine(m, MACHINE_EXPONENT, dtype, x, NULL);
    Inst *own = machine(m, MACHINE_EXPONENT, dtype, mantissa, NULL);
    return (Factored){mantissa, negate(m, sub(m, own, whole))};
}

// A Factored whose exponent is negated. A zero there is +0, which a subtraction can give.
typedef struct {
    Inst *mantissa, *deficit;
} Parts;

// For a positive normal x. Its exponent field becomes a float by being ORed into the bits of
// 2^fraction, and `excess` is that float for an exponent of 0.
static Parts parts_of_normal(Math *m, Inst *x, Inst *excess) {
    Format format = format_of(x);
    int64_t unit = (int64_t)1 << format.fraction;
    Inst *bits = bits_of(m, x);
    bits = add(m, bits, integer(m, bits, unit / 2)); // carries from a mantissa of 1.5 on
    Inst *three_quarters = integer(m, bits, format.bias * unit - unit / 2);
    Inst *mantissa = from_bits(m, add(m, masked(m, bits, unit - 1), three_quarters));
    Inst *field = shift(m, MACHINE_SHR, bits, format.fraction);
    Inst *planted = from_bits(m, bit_or(m, field, bits_of(m, real(m, x, (double)unit))));
    return (Parts){mantissa, sub(m, excess, planted)};
}

// The `excess` for a number that has been multiplied by 2^scaled.
static Inst *excess_of(Math *m, const Inst *x, int scaled) {
    return real(m, x, ldexp(1, format_of(x).fraction) + format_of(x).bias + scaled);
}

static Parts parts_of_any(Math *m, Inst *x) {
    Format format = format_of(x);
    Inst *subnormal = less(m, x, real(m, x, ldexp(1, 1 - format.bias)));
    Inst *normal = choose(m, subnormal, mul(m, x, real(m, x, ldexp(1, format.fraction))), x);
    Inst *excess = choose(m, subnormal, excess_of(m, x, format.fraction), excess_of(m, x, 0));
    Parts parts = parts_of_normal(m, normal, excess);

    Inst *zero = real(m, x, 0), *infinity = real(m, x, INFINITY);
    Inst *of_positive = choose(m, less(m, x, infinity), parts.deficit, real(m, x, -INFINITY));
    Inst *of_others = choose(m, equal(m, x, zero), infinity, real(m, x, NAN));
    return (Parts){parts.mantissa, choose(m, less(m, zero, x), of_positive, of_others)};
}

// Whether x is anything but a positive normal number. Adding 1 to a full exponent field carries.
static Inst *is_unusual(Math *m, Inst *x) {
    Inst *bits = bits_of(m, x);
    int64_t unit = (int64_t)1 << format_of(x).fraction;
    return less(m, add(m, bits, integer(m, bits, unit)), integer(m, bits, 2 * unit));
}

static void set_parts(Math *m, Parts variables, Parts values) {
    loop_set(&m->builder, variables.mantissa, values.mantissa);
    loop_set(&m->builder, variables.deficit, values.deficit);
}

// Both ways give the same bits where both are right.
static Factored factor_by_bits(Math *m, Inst *x) {
    Parts parts = {loop_variable(&m->builder, x), loop_variable(&m->builder, x)};
    Inst *choice = loop_if(&m->builder, is_unusual(m, x));
    Math rare = math_within(m, &choice->body), usual = math_within(m, &choice->otherwise);
    set_parts(&rare, parts, parts_of_any(&rare, x));
    set_parts(&usual, parts, parts_of_normal(&usual, x, excess_of(&usual, x, 0)));
    return (Factored){loop_get(&m->builder, parts.mantissa),
                      negate(m, loop_get(&m->builder, parts.deficit))};
}

// Either way an exponent of zero is -0, so that adding a multiple of it keeps a zero's sign.
Factored math_factor(Math *m, Inst *x) {
    return m->has.avx512 ? factor_natively(m, x) : factor_by_bits(m, x);
}

// log((1 + f) * 2^exponent). With s = f / (2 + f), log(1 + f) = 2s + s z P(z); and as 2s = f - s f,
// the error of s only touches a correction to f.
static Inst *log_of_factors(Math *m, Inst *f, Inst *exponent) {
    Inst *s = divide(m, f, add(m, f, real(m, f, 2)));
    Inst *z = mul(m, s, s);
    Inst *tail = polynomial(m, z, row_for(f, &LOG));
    Inst *correction = mad(m, negate(m, z), tail, f);
    Inst *fraction = mad(m, negate(m, s), correction, f);
    return mad(m, exponent, real(m, f, M_LN2), fraction);
}

Inst *math_log(Math *m, Inst *x) {
    Factored factored = math_factor(m, x);
    return log_of_factors(m, sub(m, factored.mantissa, real(m, x, 1)), factored.exponent);
}

// The rounding of 1 + x only matters while the exponent is 0, and then f is x itself.
Inst *math_log1p(Math *m, Inst *x) {
    Inst *one = real(m, x, 1);
    Factored factored = math_factor(m, add(m, x, one));
    Inst *near_one = equal(m, factored.exponent, real(m, x, 0));
    Inst *f = choose(m, near_one, x, sub(m, factored.mantissa, one));
    return log_of_factors(m, f, factored.exponent);
}
