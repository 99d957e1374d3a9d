#include "ir/dtype.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int bytes;
    Scalar lowest, highest;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = {"bool", 1, {.integer = 0}, {.integer = 1}},
    [DTYPE_U8] = {"u8", 1, {.integer = 0}, {.integer = UINT8_MAX}},
    [DTYPE_I8] = {"i8", 1, {.integer = INT8_MIN}, {.integer = INT8_MAX}},
    [DTYPE_I16] = {"i16", 2, {.integer = INT16_MIN}, {.integer = INT16_MAX}},
    [DTYPE_I32] = {"i32", 4, {.integer = INT32_MIN}, {.integer = INT32_MAX}},
    [DTYPE_I64] = {"i64", 8, {.integer = INT64_MIN}, {.integer = INT64_MAX}},
    [DTYPE_F16] = {"f16", 2, {.real = -INFINITY}, {.real = INFINITY}},
    [DTYPE_BF16] = {"bf16", 2, {.real = -INFINITY}, {.real = INFINITY}},
    [DTYPE_F32] = {"f32", 4, {.real = -INFINITY}, {.real = INFINITY}},
    [DTYPE_F64] = {"f64", 8, {.real = -INFINITY}, {.real = INFINITY}},
};

const char *dtype_name(DType dtype) {
    return dtypes[dtype].name;
}

bool dtype_from_name(const char *name, DType *dtype) {
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (strcmp(name, dtypes[i].name) == 0) {
            *dtype = (DType)i;
            return true;
        }
    }
    return false;
}

int dtype_bytes(DType dtype) {
    return dtypes[dtype].bytes;
}

bool dtype_is_float(DType dtype) {
    return dtype >= DTYPE_F16;
}

bool dtype_is_half(DType dtype) {
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

Scalar dtype_lowest(DType dtype) {
    return dtypes[dtype].lowest;
}

Scalar dtype_highest(DType dtype) {
    return dtypes[dtype].highest;
}

Scalar scalar_from_integer(DType dtype, int64_t value) {
    if (dtype_is_float(dtype))
        return (Scalar){.real = dtype == DTYPE_F64 ? (double)value : (float)value};
    if (dtype == DTYPE_BOOL)
        return (Scalar){.integer = value != 0};
    uint64_t lowest = (uint64_t)dtypes[dtype].lowest.integer;
    uint64_t span = (uint64_t)dtypes[dtype].highest.integer - lowest;
    return (Scalar){.integer = (int64_t)((((uint64_t)value - lowest) & span) + lowest)};
}

void scalar_print(Text *text, DType dtype, Scalar value) {
    if (dtype_is_float(dtype))
        text_number(text, value.real, dtype != DTYPE_F64);
    else
        text_print(text, "%" PRId64, value.integer);
}
