#include "ir/interpret/scalar.h"

#include "ir/element.h"

#include <math.h>

static Scalar real(double value) {
    return (Scalar){.real = value};
}

// Integer arithmetic is done unsigned, where C lets it wrap.
static Scalar integer(uint64_t value) {
    return (Scalar){.integer = (int64_t)value};
}

// As in PyTorch, a zero keeps the dividend's sign.
static double real_mod(double a, double b) {
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

// Not floor(a / b), whose quotient can round up to a whole number: 1 // 0.1 is 9.
static double real_floordiv(double a, double b) {
    if (b == 0)
        return a / b;
    double rest = fmod(a, b);
    double whole = nearbyint((a - rest) / b);
    if (rest != 0 && (rest < 0) != (b < 0))
        whole -= 1;
    return whole == 0 ? copysign(0, a / b) : whole;
}

static double real_sigmoid(double x) {
    return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}

static double real_min(double a, double b) {
    return isnan(a) || a < b ? a : b;
}

static double real_max(double a, double b) {
    return isnan(a) || a > b ? a : b;
}

static int64_t integer_mod(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return 0;
    int64_t rest = a % b;
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static uint64_t integer_floordiv(int64_t a, int64_t b) {
    if (b == 0 || b == -1)
        return (uint64_t)a * (uint64_t)b;
    return (uint64_t)(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

static uint64_t integer_pow(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t power = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        if (bits & 1)
            power *= square;
    return power;
}

static int64_t truncate_real(double x) {
    if (isnan(x))
        return 0;
    return x >= 0x1p63 ? INT64_MAX : x <= -0x1p63 ? INT64_MIN : (int64_t)x;
}

static Scalar cast(DType from, DType to, Scalar x) {
    bool from_real = dtype_is_float(from);
    if (dtype_is_float(to))
        return real(element_round(to, from_real ? x.real : (long double)x.integer));
    if (!from_real)
        return x;
    return integer(to == DTYPE_BOOL ? x.real != 0 : (uint64_t)truncate_real(x.real));
}

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011).
static double uniform(uint64_t seed, uint64_t stream, uint64_t position) {
    uint32_t key[2] = {(uint32_t)seed, (uint32_t)(seed >> 32)};
    uint32_t word[4] = {(uint32_t)(position / 4), (uint32_t)(position / 4 >> 32), (uint32_t)stream,
                        (uint32_t)(stream >> 32)};
    for (int round = 0; round < 10; round++) {
        uint64_t first = UINT64_C(0xD2511F53) * word[0];
        uint64_t second = UINT64_C(0xCD9E8D57) * word[2];
        word[0] = (uint32_t)(second >> 32) ^ word[1] ^ key[0];
        word[1] = (uint32_t)second;
        word[2] = (uint32_t)(first >> 32) ^ word[3] ^ key[1];
        word[3] = (uint32_t)first;
        key[0] += 0x9E3779B9;
        key[1] += 0xBB67AE85;
    }
    return ldexp(word[position % 4] >> 8, -24);
}

Scalar interpret_scalar(Op op, DType from, DType to, const Scalar *operands) {
    bool reals = dtype_is_float(from);
    double x = operands[0].real, y = operands[1].real;
    int64_t i = operands[0].integer, j = operands[1].integer;
    uint64_t u = (uint64_t)i, v = (uint64_t)j;

    switch (op) {
    case OP_NEG: return reals ? real(-x) : integer(-u);
    case OP_ABS: return reals ? real(fabs(x)) : integer(i < 0 ? -u : u);
    case OP_NOT: return integer(from == DTYPE_BOOL ? !u : ~u);
    case OP_FLOOR: return real(floor(x));
    case OP_CEIL: return real(ceil(x));
    case OP_ROUND: return real(nearbyint(x));
    case OP_SQRT: return real(sqrt(x));
    case OP_EXP: return real(exp(x));
    case OP_EXPM1: return real(expm1(x));
    case OP_LOG: return real(log(x));
    case OP_LOG1P: return real(log1p(x));
    case OP_SIN: return real(sin(x));
    case OP_COS: return real(cos(x));
    case OP_ERF: return real(erf(x));
    case OP_TANH: return real(tanh(x));
    case OP_SIGMOID: return real(real_sigmoid(x));
    case OP_DETACH: return operands[0];
    case OP_CAST: return cast(from, to, operands[0]);
    case OP_ADD: return reals ? real(x + y) : integer(u + v);
    case OP_SUB: return reals ? real(x - y) : integer(u - v);
    case OP_MUL: return reals ? real(x * y) : integer(u * v);
    case OP_DIV: return real(x / y);
    case OP_FLOORDIV: return reals ? real(real_floordiv(x, y)) : integer(integer_floordiv(i, j));
    case OP_MOD: return reals ? real(real_mod(x, y)) : integer((uint64_t)integer_mod(i, j));
    case OP_POW: return reals ? real(pow(x, y)) : integer(integer_pow(i, j));
    case OP_MIN: return reals ? real(real_min(x, y)) : integer(i < j ? u : v);
    case OP_MAX: return reals ? real(real_max(x, y)) : integer(i > j ? u : v);
    case OP_AND: return integer(u & v);
    case OP_OR: return integer(u | v);
    case OP_XOR: return integer(u ^ v);
    case OP_LT: return integer(reals ? x < y : i < j);
    case OP_LE: return integer(reals ? x <= y : i <= j);
    case OP_EQ: return integer(reals ? x == y : i == j);
    case OP_NE: return integer(reals ? x != y : i != j);
    case OP_SELECT: return operands[i ? 1 : 2];
    case OP_FMA: return real(fma(x, y, operands[2].real));
    case OP_RANDOM: return real(uniform(u, v, (uint64_t)operands[2].integer));

    // These are not elementwise, and never come here.
    case OP_PARAM:
    case OP_CONST:
    case OP_SIZE:
    case OP_IOTA:
    case OP_RESHAPE:
    case OP_BROADCAST:
    case OP_PERMUTE:
    case OP_SLICE:
    case OP_UNFOLD:
    case OP_SAVED:
    case OP_COMPOSITE:
    case OP_LIBRARY:
    case OP_CONCAT:
    case OP_GATHER:
    case OP_SCATTER_ADD:
    case OP_SUM:
    case OP_AMAX:
    case OP_AMIN:
    case OP_DOT:
    case OP_SCAN:
    case OP_CUSTOM_GRAD:
    case OP_RESULT:
    case OP_CHECK: break;
    }
    return real(NAN);
}
