#include "ir/element.h"

#include <math.h>
#include <string.h>

// A 16-bit float: a sign, an exponent with this bias, and this many bits of fraction.
typedef struct {
    int bias, fraction_bits;
} HalfFormat;

enum { HALF_SIGN = 0x8000 };

static HalfFormat half_format(DType dtype) {
    return dtype == DTYPE_F16 ? (HalfFormat){15, 10} : (HalfFormat){127, 7};
}

static int half_infinity(HalfFormat format) {
    return (2 * format.bias + 1) << format.fraction_bits;
}

static double half_decode(HalfFormat format, uint16_t bits) {
    int magnitude = bits & ~HALF_SIGN;
    double sign = bits & HALF_SIGN ? -1 : 1;
    if (magnitude >= half_infinity(format))
        return magnitude == half_infinity(format) ? sign * INFINITY : NAN;
    int one = 1 << format.fraction_bits;
    int exponent = magnitude < one ? 1 : magnitude / one;
    int significand = magnitude < one ? magnitude : one + magnitude % one;
    return sign * ldexp(significand, exponent - format.bias - format.fraction_bits);
}

static uint16_t half_encode(HalfFormat format, long double value) {
    if (isnan(value))
        return (uint16_t)(half_infinity(format) | 1 << (format.fraction_bits - 1));
    int sign = signbit(value) ? HALF_SIGN : 0;
    long double size = fabsl(value);
    if (size >= ldexpl(1, format.bias + 1))
        return (uint16_t)(sign | half_infinity(format));
    int least = 1 - format.bias;
    int exponent = size < ldexpl(1, least) ? least : ilogbl(size);
    // The leading one, and a carry out of the rounding, each add one to the exponent's field.
    int significand = (int)nearbyintl(ldexpl(size, format.fraction_bits - exponent));
    return (uint16_t)(sign | (((exponent - least) << format.fraction_bits) + significand));
}

double element_round(DType dtype, long double value) {
    if (dtype_is_half(dtype))
        return half_decode(half_format(dtype), half_encode(half_format(dtype), value));
    return dtype == DTYPE_F32 ? (float)value : (double)value;
}

double element_widen(DType half, uint16_t bits) {
    return half_decode(half_format(half), bits);
}

#define STORE(Type, at, value) memcpy(at, &(Type){(Type)(value)}, sizeof(Type))

void element_store(DType dtype, void *at, Scalar value) {
    switch (dtype) {
    case DTYPE_BOOL: STORE(uint8_t, at, value.integer != 0); break;
    case DTYPE_U8:
    case DTYPE_I8: STORE(uint8_t, at, value.integer); break;
    case DTYPE_I16: STORE(uint16_t, at, value.integer); break;
    case DTYPE_I32: STORE(uint32_t, at, value.integer); break;
    case DTYPE_I64: STORE(int64_t, at, value.integer); break;
    case DTYPE_F16:
    case DTYPE_BF16: STORE(uint16_t, at, half_encode(half_format(dtype), value.real)); break;
    case DTYPE_F32: STORE(float, at, value.real); break;
    case DTYPE_F64: STORE(double, at, value.real); break;
    }
}
