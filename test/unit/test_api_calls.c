// Calls through the C API give plain C's results, on both devices.
#include "test/unit/api.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static fusec_function *on_device(void **state, const char *source) {
    return function_from(source, *(const fusec_options *)*state);
}

static void runs_a_gru(void **state) {
    fusec_function *function = on_device(state, gru_source);
    const int64_t sizes[][4] = {{5, 3, 7, 20}, {1, 3, 7, 20}, {4, 1, 7, 20},
                                {0, 3, 7, 20}, {4, 0, 7, 20}, {3, 9, 1, 1}};
    for (int i = 0; i < COUNT(sizes); i++) {
        Gru gru = gru_create(sizes[i][0], sizes[i][1], sizes[i][2], sizes[i][3]);
        assert_ok(gru_call(function, &gru));
        gru_check(&gru);
        gru_free(&gru);
    }
    fusec_function_free(function);
}

typedef struct {
    int64_t rows, columns, first, strides[2];
} View;

static void check_view(fusec_function *function, const float *data, View view) {
    float doubled[64], sums[64], expected_doubled[64], expected_sums[64] = {0};
    for (int64_t i = 0; i < view.rows * view.columns; i++) {
        int64_t row = i / view.columns, column = i % view.columns;
        float value = data[view.first + row * view.strides[0] + column * view.strides[1]];
        expected_doubled[i] = 2 * value;
        expected_sums[row] += value;
    }
    DLTensor x = F32(data, view.rows, view.columns);
    x.strides = view.strides;
    x.byte_offset = (uint64_t)view.first * sizeof(float);
    DLTensor results[] = {F32(doubled, view.rows, view.columns), F32(sums, view.rows)};
    assert_ok(fusec_call(function, ARGS(ARG(x)), results, 2));
    assert_close(doubled, expected_doubled, view.rows * view.columns);
    assert_close(sums, expected_sums, view.rows);
}

// One function meets them all, so a variant that took the wrong view would be caught.
static void reads_any_strides(void **state) {
    const View views[] = {
        {3, 19, 0, {19, 1}},    // dense
        {3, 19, 0, {1, 3}},     // transposed
        {3, 19, 5, {1, 7}},     // the same, from wider rows
        {3, 19, 2, {40, 1}},    // sliced
        {3, 19, 2, {41, 2}},    // every other column
        {3, 19, 0, {0, 1}},     // one row, expanded
        {3, 19, 0, {1, 0}},     // one column, expanded
        {3, 19, 9, {0, 0}},     // one element
        {3, 19, 56, {-19, -1}}, // reversed
        {3, 19, 0, {1, 1}},     // overlapping windows
        {1, 19, 0, {-77, 1}},   // a stride that is never used
        {1, 19, 0, {1, 2}},     // another, in a view that is not dense
        {2, 19, 0, {1, 2}},     // and the same one, used
        {3, 1, 0, {5, 0}},      // a column
    };
    fusec_function *function = on_device(state, "fn f(x) { return 2 * x, sum(x, 1) }");
    float *data = random_floats(200, 1);
    for (int i = 0; i < COUNT(views); i++)
        check_view(function, data, views[i]);
    free(data);
    fusec_function_free(function);
}

static void takes_empty_tensors_without_data(void **state) {
    fusec_function *function = on_device(state, "fn f(x) { return x + 1, sum(x, 0) }");
    float sums[3] = {7, 7, 7};
    DLTensor x = F32(NULL, 0, 3), results[] = {F32(NULL, 0, 3), F32(sums, 3)};
    assert_ok(fusec_call(function, ARGS(ARG(x)), results, 2));
    assert_close(sums, (float[3]){0}, 3);
    fusec_function_free(function);
}

// A size of 1 broadcasts, so it cannot share a variant that was made for equal sizes.
static void tells_broadcasting_from_equal_sizes(void **state) {
    fusec_function *function = on_device(state, "fn f(a, b) { return a + b }");
    const float a_data[] = {1, 2, 3}, b_data[] = {10, 20, 30};
    const int64_t sizes[][2] = {{1, 1}, {2, 2}, {3, 3}, {3, 1}, {1, 3}, {2, 1}, {1, 1}};
    for (int i = 0; i < COUNT(sizes); i++) {
        int64_t m = sizes[i][0], n = sizes[i][1], count = m > n ? m : n;
        float out[3];
        DLTensor a = F32(a_data, m), b = F32(b_data, n);
        assert_ok(fusec_call(function, ARGS(ARG(a), ARG(b)), &F32(out, count), 1));
        for (int j = 0; j < count; j++)
            assert_true(out[j] == a_data[j % m] + b_data[j % n]);
    }
    fusec_function_free(function);
}

static void keeps_every_element_type(void **state) {
    const DLDataType types[] = {
        {FUSEC_DL_BOOL, 8, 1}, {kDLUInt, 8, 1},   {kDLInt, 8, 1},    {kDLInt, 16, 1},
        {kDLInt, 32, 1},       {kDLInt, 64, 1},   {kDLFloat, 16, 1}, {kDLBfloat, 16, 1},
        {kDLFloat, 32, 1},     {kDLFloat, 64, 1},
    };
    fusec_function *function = on_device(state, "fn f(x) { return flip(x, 0) }");
    for (int i = 0; i < COUNT(types); i++) {
        size_t bytes = types[i].bits / 8;
        int64_t in[2] = {0}, out[2] = {-1, -1};
        memset(in, types[i].code == FUSEC_DL_BOOL ? 1 : 0x3c, bytes);
        DLTensor x = TENSOR(types[i].code, types[i].bits, in, 2);
        DLTensor y = TENSOR(types[i].code, types[i].bits, out, 2);
        assert_ok(fusec_call(function, ARGS(ARG(x)), &y, 1));
        assert_memory_equal(out, (char *)in + bytes, bytes);
        assert_memory_equal((char *)out + bytes, in, bytes);
    }
    fusec_function_free(function);
}

static void takes_numbers_without_compiling_again(void **state) {
    fusec_function *function =
        on_device(state, "fn f(x, n, scale, negate) { return where(negate, -x, x)[:n] * scale }");
    const float data[] = {1, 2, 3, 4, 5, 6};
    DLTensor x = F32(data, 6);
    for (int n = 2; n < 6; n++) {
        float out[6];
        fusec_argument arguments[] = {ARG(x),
                                      {FUSEC_ARG_INT, .integer = n},
                                      {FUSEC_ARG_FLOAT, .real = n + 0.5},
                                      {FUSEC_ARG_BOOL, .integer = n % 2 * 256}};
        assert_ok(fusec_call(function, arguments, 4, &F32(out, n), 1));
        for (int i = 0; i < n; i++)
            assert_true(out[i] == (n % 2 ? -data[i] : data[i]) * (n + 0.5));
    }
    assert_int_equal(fusec_function_counter(function, FUSEC_COUNTER_VARIANTS), 1);
    fusec_function_free(function);
}

static float apply(fusec_function *function, fusec_argument extra) {
    float in = -2, out = NAN;
    DLTensor x = F32(&in, 1);
    assert_ok(fusec_call(function, ARGS(ARG(x), extra), &F32(&out, 1), 1));
    return out;
}

static void takes_constants_by_name(void **state) {
    fusec_function *function = on_device(
        state, "fn f(x, bias = none, const act = abs, const mode = 'one', const k = 3) {\n"
               "  if bias != none { x = x + bias }\n"
               "  if mode == 'two' { x = 2 * x }\n"
               "  return act(x) + k\n"
               "}");
    assert_true(apply(function, (fusec_argument){FUSEC_ARG_OMITTED, .name = NULL}) == 5);
    assert_true(apply(function, (fusec_argument){FUSEC_ARG_NONE, .name = NULL}) == 5);
    assert_true(apply(function, (fusec_argument){FUSEC_ARG_FLOAT, .real = 1}) == 4);
    assert_true(apply(function, (fusec_argument){FUSEC_ARG_INT, .integer = 7, "k"}) == 9);
    assert_true(apply(function, (fusec_argument){FUSEC_ARG_INT, .integer = 8, "k"}) == 10);
    assert_true(apply(function, (fusec_argument){FUSEC_ARG_STRING, .text = "two", "mode"}) == 7);
    // The same buffer, so that a variant cannot get by with keeping the pointer.
    char act[8] = "relu";
    assert_true(apply(function, (fusec_argument){FUSEC_ARG_CONSTANT, .text = act, "act"}) == 3);
    memcpy(act, "sign", 5);
    assert_true(apply(function, (fusec_argument){FUSEC_ARG_CONSTANT, .text = act, "act"}) == 2);
    fusec_function_free(function);
}

static void calls_a_standard_function(void **state) {
    fusec_options options = *(const fusec_options *)*state;
    options.size = sizeof options;
    fusec_function *function = NULL;
    assert_ok(fusec_function_create(NULL, "softmax", &options, &function));
    assert_string_equal(fusec_function_name(function), "softmax");
    assert_int_equal(fusec_function_parameter_count(function), 2);
    assert_string_equal(fusec_function_parameter_name(function, 1), "dim");
    assert_null(fusec_function_parameter_name(function, 2));

    float in[] = {0, logf(3)}, out[2];
    DLTensor x = F32(in, 2);
    assert_ok(fusec_call(function, ARGS(ARG(x)), &F32(out, 2), 1));
    assert_close(out, (float[]){0.25F, 0.75F}, 2);
    fusec_function_free(function);
}

static fusec_plan *plan_gru(fusec_function *function) {
    DLTensor x = F32(NULL, 6, 3, 5), h = F32(NULL, 3, 8);
    DLTensor w_ih = F32(NULL, 24, 5), w_hh = F32(NULL, 24, 8);
    fusec_plan *plan = NULL;
    assert_ok(fusec_plan_create(
        function, ARGS(ARG(x), NAMED("w_hh", w_hh), NAMED("h", h), NAMED("w_ih", w_ih)), &plan));
    return plan;
}

static void describes_results_without_data(void **state) {
    fusec_function *function = on_device(state, gru_source);
    fusec_plan *plan = plan_gru(function);
    assert_int_equal(fusec_plan_result_count(plan), 2);
    assert_string_equal(fusec_plan_result_name(plan, 1), "h_n");
    assert_int_equal(fusec_plan_result_bytes(plan, 0), 6 * 3 * 8 * sizeof(float));
    assert_null(fusec_plan_result(plan, 2));
    assert_null(fusec_plan_result_name(plan, -1));

    const DLTensor *y = fusec_plan_result(plan, 0);
    assert_true(y->ndim == 3 && y->dtype.code == kDLFloat && y->dtype.bits == 32 && !y->data);
    assert_memory_equal(y->shape, ((int64_t[]){6, 3, 8}), 3 * sizeof(int64_t));
    assert_memory_equal(y->strides, ((int64_t[]){24, 8, 1}), 3 * sizeof(int64_t));
    fusec_plan_free(plan);
    fusec_function_free(function);
}

static void runs_a_plan_that_outlives_its_function(void **state) {
    fusec_function *function = on_device(state, gru_source);
    fusec_plan *plan = plan_gru(function);
    fusec_function_free(function);

    size_t bytes = fusec_plan_scratch_bytes(plan);
    char *memory = memset(malloc(bytes + 1), 0xff, bytes + 1);
    void *scratches[] = {NULL, memory + 1};
    for (int i = 0; i < COUNT(scratches); i++) {
        Gru gru = gru_create(6, 3, 5, 8);
        assert_ok(fusec_plan_run(plan, (const void *[]){gru.x, gru.w_hh, gru.h, gru.w_ih},
                                 (void *[]){gru.y, gru.h_n}, scratches[i]));
        gru_check(&gru);
        gru_free(&gru);
    }
    free(memory);
    fusec_plan_free(plan);
}

static fusec_options options;

static int give_options(void **state) {
    *state = &options;
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(runs_a_gru),
        cmocka_unit_test(reads_any_strides),
        cmocka_unit_test(takes_empty_tensors_without_data),
        cmocka_unit_test(tells_broadcasting_from_equal_sizes),
        cmocka_unit_test(keeps_every_element_type),
        cmocka_unit_test(takes_numbers_without_compiling_again),
        cmocka_unit_test(takes_constants_by_name),
        cmocka_unit_test(calls_a_standard_function),
        cmocka_unit_test(describes_results_without_data),
        cmocka_unit_test(runs_a_plan_that_outlives_its_function),
    };
    options = (fusec_options){.device = FUSEC_DEVICE_REF};
    int failures = cmocka_run_group_tests_name("ref", tests, give_options, NULL);
    options = (fusec_options){.device = FUSEC_DEVICE_CPU};
    failures += cmocka_run_group_tests_name("cpu", tests, give_options, NULL);
    options.dynamic_sizes = 1;
    return failures + cmocka_run_group_tests_name("cpu, dynamic sizes", tests, give_options, NULL);
}
