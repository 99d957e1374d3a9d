// What the C API refuses, and what it says.
#include "test/unit/api.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define assert_refused(status, words) assert_error(status, FUSEC_ERROR_ARGUMENT, words)

static const char add_source[] = "fn add(a: [N], b: [N]) -> (total, gap) { return a + b, a - b }";

static void refuses_bad_source(void **state) {
    (void)state;
    fusec_module *module = NULL;
    assert_error(fusec_module_parse("fn f(x) {\n  return x +* 2\n}", "a.fuse", &module),
                 FUSEC_ERROR_PROGRAM, "a.fuse:2:");
    assert_null(module);
    assert_error(fusec_module_load("absent.fuse", &module), FUSEC_ERROR_FILE, "absent.fuse");

    fusec_function *function = NULL;
    assert_error(fusec_function_create(NULL, "sofmax", NULL, &function), FUSEC_ERROR_PROGRAM,
                 "softmax");
    assert_refused(fusec_function_create(NULL, NULL, NULL, &function), "needs a module");
    assert_null(function);
}

static void refuses_null_handles(void **state) {
    (void)state;
    fusec_module *module = NULL;
    fusec_function *function = NULL;
    fusec_plan *plan = NULL;
    assert_refused(fusec_module_parse(NULL, NULL, &module), "fusec_module_parse");
    assert_refused(fusec_module_load("a.fuse", NULL), "fusec_module_load");
    assert_refused(fusec_function_create(NULL, "relu", NULL, NULL), "fusec_function_create");
    assert_refused(fusec_function_bind(NULL, NULL, 0, &function), "fusec_function_bind");
    assert_refused(fusec_call(NULL, NULL, 0, NULL, 0), "fusec_call");
    assert_refused(fusec_plan_create(NULL, NULL, 0, &plan), "fusec_plan_create");
    assert_refused(fusec_plan_run(NULL, NULL, NULL, NULL), "fusec_plan_run");
    fusec_plan_free(NULL);
    fusec_function_free(NULL);
    fusec_module_free(NULL);
}

static fusec_status try_options(const fusec_options *options) {
    fusec_function *function = NULL;
    fusec_status status = fusec_function_create(NULL, "relu", options, &function);
    fusec_function_free(function);
    return status;
}

static void refuses_bad_options(void **state) {
    (void)state;
    size_t size = sizeof(fusec_options);
    assert_refused(try_options(&(fusec_options){0}), "fusec_options.size");
    assert_refused(try_options(&(fusec_options){size, .threads = -1}), "threads");
    assert_refused(try_options(&(fusec_options){size, .threads = 1025}), "from 1 to 1024");
    assert_ok(try_options(&(fusec_options){size, .threads = 1024}));
    assert_ok(try_options(&(fusec_options){size, .device = FUSEC_DEVICE_AUTO}));
    assert_error(try_options(&(fusec_options){size, .device = FUSEC_DEVICE_CUDA, .gpu = 9999}),
                 FUSEC_ERROR_SYSTEM, "CUDA is not available: ");
    assert_refused(try_options(&(fusec_options){size, .gpu = -1}), "0 or more, not -1");
    assert_refused(try_options(&(fusec_options){size, .recurrence = 4}), "schedule number 4");
    assert_refused(try_options(&(fusec_options){size, .convolution = 4}), "algorithm number 4");
    // As from the first header, whose struct ended before this field.
    assert_ok(try_options(&(fusec_options){offsetof(fusec_options, gpu), .gpu = -1}));

    setenv("FUSEC_NUM_THREADS", "2x", 1);
    assert_refused(try_options(NULL), "FUSEC_NUM_THREADS must be from 1 to 1024, not '2x'");
    unsetenv("FUSEC_NUM_THREADS");
}

static void serves_a_later_header_that_asks_nothing_new(void **state) {
    (void)state;
    struct {
        fusec_options known;
        int64_t added;
    } later = {{.size = sizeof later}, 0};
    assert_ok(try_options(&later.known));
    later.added = 1;
    assert_refused(try_options(&later.known), "does not know");
}

static fusec_status try_plan(fusec_function *function, const fusec_argument *arguments, int count) {
    fusec_plan *plan = NULL;
    fusec_status status = fusec_plan_create(function, arguments, count, &plan);
    assert_true((plan != NULL) == (status == FUSEC_OK));
    fusec_plan_free(plan);
    return status;
}

static void refuses_arguments_that_match_no_parameter(void **state) {
    fusec_function *add = *state;
    DLTensor x = F32(NULL, 4), longer = F32(NULL, 5);
    assert_ok(try_plan(add, ARGS(ARG(x), ARG(x))));
    assert_refused(try_plan(add, ARGS(ARG(x), ARG(x), ARG(x))), "too many arguments");
    assert_refused(try_plan(add, ARGS(ARG(x), NAMED("a", x))), "'a' is given twice");
    assert_refused(try_plan(add, ARGS(ARG(x), NAMED("other", x))), "no parameter 'other'");
    assert_refused(try_plan(add, NULL, 2), "NULL");
    assert_int_not_equal(try_plan(add, ARGS(ARG(x))), FUSEC_OK);
    assert_non_null(strstr(fusec_error_message(), "'b'"));
    assert_error(try_plan(add, ARGS(ARG(x), ARG(longer))), FUSEC_ERROR_PROGRAM, "test.fuse:1:");
}

static fusec_status try_tensor(fusec_function *add, DLTensor tensor) {
    return try_plan(add, ARGS(ARG(tensor), ARG(tensor)));
}

static void refuses_malformed_tensors(void **state) {
    fusec_function *add = *state;
    assert_refused(try_plan(add, ARGS({FUSEC_ARG_TENSOR, .tensor = NULL})), "'a' is a NULL tensor");
    assert_refused(try_plan(add, ARGS({FUSEC_ARG_STRING, .text = NULL})), "text of argument 'a'");
    assert_refused(try_tensor(add, TENSOR(kDLComplex, 64, NULL, 4)), "unsupported element type");
    assert_refused(try_tensor(add, F32(NULL, -1)), "negative size");
    assert_refused(try_tensor(add, F32(NULL, 1, 1, 1, 1, 1, 1, 1, 1, 1)), "has rank 9");
    assert_refused(try_tensor(add, F32(NULL, 1LL << 31, 1LL << 31)), "overflows");

    DLTensor x = F32(NULL, 4);
    x.strides = (int64_t[]){INT64_MAX / 4};
    assert_refused(try_tensor(add, x), "strides of argument 'a' overflow");
    x.shape = NULL;
    assert_refused(try_tensor(add, x), "has no shape");
    x.device.device_type = kDLCUDA;
    assert_refused(try_tensor(add, x), "not on the CPU");
}

static void refuses_results_that_do_not_fit(void **state) {
    fusec_function *add = *state;
    float data[16] = {0};
    DLTensor x = F32(data, 4), results[] = {F32(data + 4, 4), F32(data + 8, 3)};
    fusec_argument arguments[] = {ARG(x), ARG(x)};
    assert_refused(fusec_call(add, arguments, 2, results, 1), "results of 'add' is 2, not 1");
    assert_refused(fusec_call(add, arguments, 2, results, 2),
                   "result 'gap' is f32[4], but the tensor given for it is f32[3]");
    results[1] = TENSOR(kDLInt, 32, data + 8, 4);
    assert_refused(fusec_call(add, arguments, 2, results, 2), "given for it is i32[4]");
    results[1] = F32(data + 8, 4);
    results[1].strides = (int64_t[]){2};
    assert_refused(fusec_call(add, arguments, 2, results, 2), "'gap' is not dense");
}

static void refuses_bad_addresses(void **state) {
    DLTensor forward = F32(NULL, 4), reversed = F32(NULL, 4);
    reversed.strides = (int64_t[]){-1};
    fusec_plan *plan = NULL;
    assert_ok(fusec_plan_create(*state, ARGS(ARG(forward), ARG(reversed)), &plan));

    // `b` is elements 7 down to 4, and `a` is 12 to 15.
    float m[24] = {0};
    const void *in[] = {m + 12, m + 7};
    assert_ok(fusec_plan_run(plan, in, (void *[]){m, m + 8}, NULL));
    assert_ok(fusec_plan_run(plan, in, (void *[]){m + 16, m + 20}, NULL));
    assert_refused(fusec_plan_run(plan, in, (void *[]){m + 1, m + 8}, NULL),
                   "result 'total' overlaps argument 'b'");
    assert_refused(fusec_plan_run(plan, in, (void *[]){m, m + 9}, NULL),
                   "result 'gap' overlaps argument 'a'");
    assert_refused(fusec_plan_run(plan, in, (void *[]){m + 16, m + 19}, NULL),
                   "result 'gap' overlaps result 'total'");
    assert_refused(fusec_plan_run(plan, in, (void *[]){m, NULL}, NULL), "result 'gap' is NULL");
    assert_refused(fusec_plan_run(plan, NULL, (void *[]){m, m + 8}, NULL), "argument 'a' is NULL");
    assert_refused(fusec_plan_run(plan, in, (void *[]){(char *)m + 65, m}, NULL), "not aligned");
    fusec_plan_free(plan);
}

static void refuses_a_result_too_large_to_count(void **state) {
    (void)state;
    fusec_function *function =
        function_from("fn f(n) { return zeros((n, n)) }", (fusec_options){0});
    assert_ok(try_plan(function, ARGS({FUSEC_ARG_INT, .integer = 1 << 20})));
    assert_refused(try_plan(function, ARGS({FUSEC_ARG_INT, .integer = 1LL << 31})), "overflows");
    fusec_function_free(function);
}

static void reports_an_index_out_of_range_and_recovers(void **state) {
    (void)state;
    const fusec_device devices[] = {FUSEC_DEVICE_REF, FUSEC_DEVICE_CPU};
    for (int i = 0; i < COUNT(devices); i++) {
        fusec_function *function = function_from("fn f(i, w) { return embedding(i, w) }",
                                                 (fusec_options){.device = devices[i]});
        int64_t indices[] = {2, 12345};
        float rows[] = {5, 6, 7}, out[2];
        DLTensor index = I64(indices, 2), weight = F32(rows, 3, 1);
        assert_refused(fusec_call(function, ARGS(ARG(index), ARG(weight)), &F32(out, 2, 1), 1),
                       "12345");
        assert_null(strstr(fusec_error_message(), "{0}"));
        indices[1] = 0;
        assert_ok(fusec_call(function, ARGS(ARG(index), ARG(weight)), &F32(out, 2, 1), 1));
        assert_close(out, (float[]){7, 5}, 2);
        fusec_function_free(function);
    }
}

static void *fail_elsewhere(void *unused) {
    fusec_plan_run(NULL, NULL, NULL, NULL);
    return unused;
}

static void keeps_a_message_for_each_thread(void **state) {
    (void)state;
    fusec_call(NULL, NULL, 0, NULL, 0);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, fail_elsewhere, NULL), 0);
    pthread_join(thread, NULL);
    assert_non_null(strstr(fusec_error_message(), "fusec_call"));
}

static int create_add(void **state) {
    *state = function_from(add_source, (fusec_options){0});
    return 0;
}

static int free_add(void **state) {
    fusec_function_free(*state);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(refuses_bad_source),
        cmocka_unit_test(refuses_null_handles),
        cmocka_unit_test(refuses_bad_options),
        cmocka_unit_test(serves_a_later_header_that_asks_nothing_new),
        cmocka_unit_test(refuses_arguments_that_match_no_parameter),
        cmocka_unit_test(refuses_malformed_tensors),
        cmocka_unit_test(refuses_results_that_do_not_fit),
        cmocka_unit_test(refuses_bad_addresses),
        cmocka_unit_test(refuses_a_result_too_large_to_count),
        cmocka_unit_test(reports_an_index_out_of_range_and_recovers),
        cmocka_unit_test(keeps_a_message_for_each_thread),
    };
    return cmocka_run_group_tests(tests, create_add, free_add);
}
