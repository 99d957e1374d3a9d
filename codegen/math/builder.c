#include "codegen/math/builder.h"

#include <math.h>

Format format_of(const Inst *x) {
    return x->type.dtype == DTYPE_F64 ? (Format){DTYPE_I64, 52, 1023}
                                      : (Format){DTYPE_I32, 23, 127};
}

const CoefficientRow *row_for(const Inst *x, const Coefficients *coefficients) {
    return x->type.dtype == DTYPE_F64 ? &coefficients->f64 : &coefficients->f32;
}

Inst *real(Math *m, const Inst *like, double value) {
    Scalar scalar = {.real = like->type.dtype == DTYPE_F64 ? value : (float)value};
    return loop_const(&m->builder, like->type, scalar);
}

Inst *integer(Math *m, const Inst *like, int64_t value) {
    return loop_const(&m->builder, like->type, scalar_from_integer(like->type.dtype, value));
}

const Inst *constant_of(const Inst *x) {
    if (x->kind == INST_SPLAT)
        x = x->in[0];
    return x->kind == INST_CONST ? x : NULL;
}

Math math_within(const Math *m, Block *block) {
    return (Math){{m->builder.program, block}, m->has};
}

Inst *negate(Math *m, Inst *x) {
    return loop_unary(&m->builder, OP_NEG, x);
}

Inst *magnitude(Math *m, Inst *x) {
    return loop_unary(&m->builder, OP_ABS, x);
}

Inst *mad(Math *m, Inst *a, Inst *b, Inst *c) {
    return loop_ternary(&m->builder, OP_FMA, a, b, c);
}

Inst *choose(Math *m, Inst *condition, Inst *then, Inst *otherwise) {
    return loop_ternary(&m->builder, OP_SELECT, condition, then, otherwise);
}

Inst *cast_to(Math *m, Inst *x, DType dtype) {
    return x->type.dtype == dtype ? x : loop_cast(&m->builder, x, dtype);
}

Inst *machine(Math *m, MachineOp op, DType dtype, Inst *a, Inst *b) {
    return loop_machine(&m->builder, op, dtype, (Inst *[]){a, b});
}

Inst *shift(Math *m, MachineOp op, Inst *x, int count) {
    return machine(m, op, x->type.dtype, x, integer(m, x, count));
}

Inst *masked(Math *m, Inst *x, int64_t bits) {
    return bit_and(m, x, integer(m, x, bits));
}

Inst *bits_of(Math *m, Inst *x) {
    return machine(m, MACHINE_BITCAST, format_of(x).bits, x, NULL);
}

Inst *from_bits(Math *m, Inst *bits) {
    DType dtype = bits->type.dtype == DTYPE_I64 ? DTYPE_F64 : DTYPE_F32;
    return machine(m, MACHINE_BITCAST, dtype, bits, NULL);
}

Inst *is_nan(Math *m, Inst *x) {
    return unequal(m, x, x);
}

Inst *flip_sign(Math *m, Inst *x, Inst *sign) {
    Inst *sign_bit = masked(m, bits_of(m, sign), dtype_lowest(format_of(x).bits).integer);
    return from_bits(m, bit_xor(m, bits_of(m, x), sign_bit));
}

// The compare and select match the semantics of x86's min and max, so each is one instruction.
Inst *at_most(Math *m, Inst *x, double limit) {
    Inst *bound = real(m, x, limit);
    return m->has.nan_min_max ? loop_binary(&m->builder, OP_MIN, x, bound)
                              : choose(m, less(m, bound, x), bound, x);
}

Inst *at_least(Math *m, Inst *x, double limit) {
    Inst *bound = real(m, x, limit);
    return m->has.nan_min_max ? loop_binary(&m->builder, OP_MAX, x, bound)
                              : choose(m, less(m, x, bound), bound, x);
}

Inst *clamp(Math *m, Inst *x, double low, double high) {
    return at_most(m, at_least(m, x, low), high);
}

Inst *polynomial(Math *m, Inst *x, const CoefficientRow *row) {
    Inst *sum = real(m, x, row->values[row->count - 1]);
    for (int i = row->count - 2; i >= 0; i--)
        sum = mad(m, sum, x, real(m, x, row->values[i]));
    return sum;
}

Inst *one_plus_polynomial(Math *m, Inst *x, const Coefficients *coefficients) {
    Inst *tail = polynomial(m, x, row_for(x, coefficients));
    return mad(m, tail, x, real(m, x, 1));
}

static Inst *rounder(Math *m, const Inst *like, int offset) {
    return real(m, like, ldexp(1.5, format_of(like).fraction) + offset);
}

Nearest nearest_product(Math *m, Inst *x, double factor, int offset) {
    Inst *large = rounder(m, x, offset);
    Inst *sum = mad(m, x, real(m, x, factor), large);
    Inst *value = sub(m, sum, large);
    return (Nearest){value, bits_of(m, sum)};
}

Inst *subtract_multiple(Math *m, Inst *x, Inst *n, const Coefficients *pieces) {
    const CoefficientRow *row = row_for(x, pieces);
    for (int i = 0; i < row->count; i++)
        x = mad(m, n, real(m, x, -row->values[i]), x);
    return x;
}

Inst *power_of_two(Math *m, Inst *field) {
    return from_bits(m, shift(m, MACHINE_SHL, field, field->type.dtype == DTYPE_I64 ? 52 : 23));
}

Inst *scaled_in_halves(Math *m, Inst *x, Nearest n) {
    Inst *half = shift(m, MACHINE_SHR, n.bits, 1);
    Inst *partly = mul(m, x, power_of_two(m, half));
    return mul(m, partly, power_of_two(m, sub(m, n.bits, half)));
}
