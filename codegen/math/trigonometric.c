// sin and cos, from x = n * pi / 2 + r.
#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

#include <math.h>

// The products with n must be exact. Without FMA that would take many f32 pieces, so f64 is used.
static Inst *remainder_of(Math *m, Inst *x, Inst *n) {
    if (m->has.fma)
        return subtract_multiple(m, x, n, &HALF_PI_PIECES);
    Inst *wide = cast_to(m, x, DTYPE_F64);
    Inst *r = subtract_multiple(m, wide, cast_to(m, n, DTYPE_F64), &HALF_PI_SHORT_PIECES);
    return cast_to(m, r, x->type.dtype);
}

// sin(x + quarter_turns * pi / 2). The turns come in late, so that sin(x) and cos(x) share the
// rest.
static Inst *turned_sine(Math *m, Angle angle, int quarter_turns) {
    Inst *x = angle.radians;
    Nearest n = nearest_product(m, x, M_2_PI, 0);
    if (quarter_turns)
        n.bits = add(m, n.bits, integer(m, n.bits, quarter_turns));
    if (angle.quarters)
        n.bits = add(m, n.bits, angle.quarters);
    Inst *r = remainder_of(m, x, n.value);
    Inst *z = mul(m, r, r);
    Inst *sine = mul(m, r, one_plus_polynomial(m, z, &SIN));
    Inst *cosine = one_plus_polynomial(m, z, &COS);

    Inst *parity = masked(m, n.bits, 1);
    Inst *value = choose(m, equal(m, parity, integer(m, parity, 0)), sine, cosine);
    Inst *half_turn = shift(m, MACHINE_SHL, n.bits, 8 * dtype_bytes(x->type.dtype) - 2);
    return flip_sign(m, value, from_bits(m, half_turn));
}

Inst *math_sin(Math *m, Angle x) {
    return turned_sine(m, x, 0);
}

Inst *math_cos(Math *m, Angle x) {
    return turned_sine(m, x, 1);
}
