// Each of these appends the instructions of one op, as ir/ops.def defines it, for operands of any
// lane count. The instructions depend on the type and the target but never on the lane count, so an
// element gets the same value in a loop's body as in its tail.
#pragma once

#include "codegen/math/builder.h"

// exponential.c
Inst *math_exp(Math *m, Inst *x);
Inst *math_exp2(Math *m, Inst *x); // for pow; it is exact for a whole x
Inst *math_expm1(Math *m, Inst *x);
Inst *math_sigmoid(Math *m, Inst *x);
Inst *math_tanh(Math *m, Inst *x);
Inst *math_erf(Math *m, Inst *x);

// logarithm.c
Inst *math_log(Math *m, Inst *x);
Inst *math_log1p(Math *m, Inst *x);

// Splits x into mantissa * 2^exponent, with the mantissa in [0.75, 1.5). Where log(x) is not finite
// the exponent is log(x), and the mantissa may be NaN only if the exponent is.
typedef struct {
    Inst *mantissa, *exponent;
} Factored;
Factored math_factor(Math *m, Inst *x);

// An angle of radians + quarters * pi / 2. The quarters are integers, or NULL for none.
typedef struct {
    Inst *radians, *quarters;
} Angle;

// trigonometric.c: the angle must come from math_limit_angle, or be known to be small.
Inst *math_sin(Math *m, Angle x);
Inst *math_cos(Math *m, Angle x);

// large_angles.c
Angle math_limit_angle(Math *m, Inst *x); // takes the quarter turns out of x where it is very large
bool is_small_angle(const Inst *x);       // whether the unexpanded ops prove x small

// power.c
Inst *math_pow(Math *m, Inst *x, Inst *y);

// square_root.c
Inst *math_sqrt(Math *m, Inst *x);

// division.c
Inst *math_floordiv(Math *m, Inst *a, Inst *b);
Inst *math_mod(Math *m, Inst *a, Inst *b);

// rounding.c
Inst *math_floor(Math *m, Inst *x);
Inst *math_ceil(Math *m, Inst *x);
Inst *math_round(Math *m, Inst *x);
Inst *math_min(Math *m, Inst *a, Inst *b);
Inst *math_max(Math *m, Inst *a, Inst *b);

// conversion.c
Inst *math_cast(Math *m, Inst *x, DType dtype);

// dots.c: any machine op. It may be appended as it is.
Inst *math_machine(Math *m, const Inst *inst);

// random.c
Inst *math_random(Math *m, Inst *seed, Inst *stream, Inst *position);
Inst *math_random_run(Math *m, Inst *seed, Inst *stream, Inst *position); // see Inst.aligned
