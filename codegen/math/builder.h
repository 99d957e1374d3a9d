// The vocabulary in which the expansions are written.
#pragma once

#include "codegen/features.h"
#include "ir/loop/loop.h"

typedef struct {
    LoopBuilder builder;
    Features has;
} Math;

// The layout of f32 or f64.
typedef struct {
    DType bits;   // the integer of the same width
    int fraction; // how many bits lie below the exponent
    int bias;
} Format;
Format format_of(const Inst *x);

typedef struct {
    int count;
    double values[20];
} CoefficientRow;

typedef struct {
    CoefficientRow f32, f64;
} Coefficients;

const CoefficientRow *row_for(const Inst *x, const Coefficients *coefficients);

// Constants with the type and the lanes of `like`, rounded or wrapped.
Inst *real(Math *m, const Inst *like, double value);
Inst *integer(Math *m, const Inst *like, int64_t value);

// The INST_CONST that x is or is a splat of, or NULL.
const Inst *constant_of(const Inst *x);

// A copy of `m` that appends its instructions to another block.
Math math_within(const Math *m, Block *block);

#define MATH_BINARY(name, OP)                             \
    static inline Inst *name(Math *m, Inst *a, Inst *b) { \
        return loop_binary(&m->builder, OP, a, b);        \
    }
MATH_BINARY(add, OP_ADD)
MATH_BINARY(sub, OP_SUB)
MATH_BINARY(mul, OP_MUL)
MATH_BINARY(divide, OP_DIV)
MATH_BINARY(bit_and, OP_AND)
MATH_BINARY(bit_or, OP_OR)
MATH_BINARY(bit_xor, OP_XOR)
MATH_BINARY(less, OP_LT)
MATH_BINARY(less_equal, OP_LE)
MATH_BINARY(equal, OP_EQ)
MATH_BINARY(unequal, OP_NE)
#undef MATH_BINARY

Inst *negate(Math *m, Inst *x);
Inst *magnitude(Math *m, Inst *x);
Inst *mad(Math *m, Inst *a, Inst *b, Inst *c); // a * b + c: one rounding with Features.fma
Inst *choose(Math *m, Inst *condition, Inst *then, Inst *otherwise);
Inst *cast_to(Math *m, Inst *x, DType dtype); // a cast that needs no expanding

// `b` is NULL for an op of one operand.
Inst *machine(Math *m, MachineOp op, DType dtype, Inst *a, Inst *b);
Inst *shift(Math *m, MachineOp op, Inst *x, int count);
Inst *masked(Math *m, Inst *x, int64_t bits);

Inst *bits_of(Math *m, Inst *x);
Inst *from_bits(Math *m, Inst *bits); // f32 from i32, f64 from i64
Inst *is_nan(Math *m, Inst *x);
// x, negated where the sign bit of `sign` is set.
Inst *flip_sign(Math *m, Inst *x, Inst *sign);

// These pass a NaN through unchanged.
Inst *at_most(Math *m, Inst *x, double limit);
Inst *at_least(Math *m, Inst *x, double limit);
Inst *clamp(Math *m, Inst *x, double low, double high);

Inst *polynomial(Math *m, Inst *x, const CoefficientRow *row);
// 1 + x * polynomial(x)
Inst *one_plus_polynomial(Math *m, Inst *x, const Coefficients *coefficients);

// The integer nearest to a value, found by adding a number so large that no fraction is left.
typedef struct {
    Inst *value;
    Inst *bits; // an integer whose low bits are those of value + offset
} Nearest;
// Rounds x * factor, which must be below 2^(fraction - 1) for `bits` to be valid.
Nearest nearest_product(Math *m, Inst *x, double factor, int offset);

// x - n * (the sum of the pieces), taking one piece at a time.
Inst *subtract_multiple(Math *m, Inst *x, Inst *n, const Coefficients *pieces);

// The float whose exponent field holds the low bits of `field`.
Inst *power_of_two(Math *m, Inst *field);

// Multiplies by each half of 2^n in turn, so it also gives subnormal numbers, 0 and inf. The offset
// of n must be twice the bias.
Inst *scaled_in_halves(Math *m, Inst *x, Nearest n);
