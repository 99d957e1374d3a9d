#include "test/unit/api.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void check_status(fusec_status status, fusec_status expected, const char *words, const char *file,
                  int line) {
    const char *message = status == FUSEC_OK ? "" : fusec_error_message();
    if (status == expected && strstr(message, words))
        return;
    print_error("expected status %d with '%s', but got %d with '%s'\n", expected, words, status,
                message);
    _fail(file, line);
}

fusec_function *function_from(const char *source, fusec_options options) {
    options.size = sizeof options;
    fusec_module *module = NULL;
    fusec_function *function = NULL;
    assert_ok(fusec_module_parse(source, "test.fuse", &module));
    assert_ok(fusec_function_create(module, NULL, &options, &function));
    fusec_module_free(module);
    return function;
}

float *random_floats(int64_t count, unsigned seed) {
    float *values = calloc((size_t)count + !count, sizeof(float));
    assert_non_null(values);
    uint64_t state = seed;
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        values[i] = (float)(state >> 40) / (1 << 23) - 1;
    }
    return values;
}

void assert_close(const float *actual, const float *expected, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (!(fabsf(actual[i] - expected[i]) <= 1e-4F * (1 + fabsf(expected[i]))))
            fail_msg("element %lld is %g, not %g", (long long)i, actual[i], expected[i]);
    }
}

const char gru_source[] =
    "fn layer(x: [T, B, I], h: [B, H], w_ih: [3*H, I], w_hh: [3*H, H]) -> (y, h_n) {\n"
    "  return gru(x, h, w_ih, w_hh)\n"
    "}\n";

// Small enough for rounding errors not to grow from step to step.
static float *random_weights(int64_t rows, int64_t columns, unsigned seed) {
    float *weights = random_floats(rows * columns, seed);
    for (int64_t i = 0; i < rows * columns; i++)
        weights[i] /= sqrtf((float)columns);
    return weights;
}

Gru gru_create(int64_t steps, int64_t batch, int64_t inputs, int64_t hidden) {
    return (Gru){
        steps,
        batch,
        inputs,
        hidden,
        .x = random_floats(steps * batch * inputs, 1),
        .h = random_floats(batch * hidden, 2),
        .w_ih = random_weights(3 * hidden, inputs, 3),
        .w_hh = random_weights(3 * hidden, hidden, 4),
        .y = random_floats(steps * batch * hidden, 5),
        .h_n = random_floats(batch * hidden, 6),
    };
}

void gru_free(Gru *gru) {
    float *arrays[] = {gru->x, gru->h, gru->w_ih, gru->w_hh, gru->y, gru->h_n};
    for (int i = 0; i < COUNT(arrays); i++)
        free(arrays[i]);
}

fusec_status gru_call(fusec_function *function, const Gru *gru) {
    DLTensor x = F32(gru->x, gru->steps, gru->batch, gru->inputs);
    DLTensor h = F32(gru->h, gru->batch, gru->hidden);
    DLTensor w_ih = F32(gru->w_ih, 3 * gru->hidden, gru->inputs);
    DLTensor w_hh = F32(gru->w_hh, 3 * gru->hidden, gru->hidden);
    DLTensor results[] = {F32(gru->y, gru->steps, gru->batch, gru->hidden),
                          F32(gru->h_n, gru->batch, gru->hidden)};
    fusec_argument arguments[] = {ARG(x), ARG(h), ARG(w_ih), ARG(w_hh)};
    return fusec_call(function, arguments, fusec_function_parameter_count(function), results, 2);
}

fusec_function *gru_bind(fusec_function *function, const Gru *gru) {
    DLTensor w_ih = F32(gru->w_ih, 3 * gru->hidden, gru->inputs);
    DLTensor w_hh = F32(gru->w_hh, 3 * gru->hidden, gru->hidden);
    fusec_function *bound = NULL;
    assert_ok(
        fusec_function_bind(function, ARGS(NAMED("w_ih", w_ih), NAMED("w_hh", w_hh)), &bound));
    return bound;
}

static double dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static float gru_unit(const Gru *gru, const float *x, const float *h, int64_t unit) {
    double from_x[3], from_h[3];
    for (int gate = 0; gate < 3; gate++) {
        int64_t row = gate * gru->hidden + unit;
        from_x[gate] = dot(x, gru->w_ih + row * gru->inputs, gru->inputs);
        from_h[gate] = dot(h, gru->w_hh + row * gru->hidden, gru->hidden);
    }
    double r = 1 / (1 + exp(-from_x[0] - from_h[0])), z = 1 / (1 + exp(-from_x[1] - from_h[1]));
    double n = tanh(from_x[2] + r * from_h[2]);
    return (float)((h[unit] - n) * z + n);
}

void gru_check(const Gru *gru) {
    int64_t state = gru->batch * gru->hidden;
    float *y = random_floats(gru->steps * state, 0);
    const float *h = gru->h;
    for (int64_t t = 0; t < gru->steps; h = y + t++ * state) {
        for (int64_t i = 0; i < state; i++) {
            int64_t row = i / gru->hidden;
            y[t * state + i] = gru_unit(gru, gru->x + (t * gru->batch + row) * gru->inputs,
                                        h + row * gru->hidden, i % gru->hidden);
        }
    }
    assert_close(gru->y, y, gru->steps * state);
    assert_close(gru->h_n, h, state);
    free(y);
}
