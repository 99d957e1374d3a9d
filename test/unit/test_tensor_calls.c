// Calls on tensors: what they fetch, what a failure leaves, and where attributes go.
#include "test/unit/tensors.h"

#include <pthread.h>

static fusec_function *on_second(const char *source) {
    return function_on(SECOND, source, FUSEC_DEVICE_CPU);
}

static void a_chain_of_calls_copies_once_each_way(void **state) {
    (void)state;
    fusec_function *twice = on_second("fn f(x, k) { return x * k }");
    fusec_tensor *x = counting(SHAPE(3)), *y = NULL;
    fusec_argument k = {FUSEC_ARG_FLOAT, .real = 2};
    assert_ok(fusec_tensor_call(twice, ARGS(TRACKED(x), k), &y, 1, NULL));
    assert_ok(fusec_tensor_call(twice, ARGS(TRACKED(y), k), &y, 1, NULL));
    assert_int_equal(traffic.copies, 1);
    assert_int_equal(fusec_tensor_describe(y)->device.device_type, kDLExtDev);
    assert_holds(y, 0, 4, 8);
    assert_holds(x, 0, 1, 2);
    assert_int_equal(traffic.copies, 2);
    FREE_TENSORS(x, y);
    fusec_function_free(twice);
}

static void what_is_not_read_or_not_yet_written_is_not_fetched(void **state) {
    (void)state;
    fusec_function *f = on_second("fn f(x: [N]) { return ones(N) }");
    fusec_tensor *x = counting(SHAPE(2)), *y = NULL, *blank = NULL;
    assert_ok(fusec_tensor_call(f, ARGS(TRACKED(x)), &y, 1, NULL));
    assert_ok(fusec_tensor_create(FLOAT32, SHAPE(2), CPU, &blank));
    assert_ok(fusec_tensor_access(blank, CPU, FUSEC_ACCESS_READ, &(DLTensor){0}));
    assert_ok(fusec_tensor_access(blank, SECOND, FUSEC_ACCESS_READ_WRITE, &(DLTensor){0}));
    assert_int_equal(traffic.copies, 0);
    assert_holds(y, 1, 1);
    FREE_TENSORS(x, y, blank);
    fusec_function_free(f);
}

// Of x = (0, 100, 0, -100), with the incoming gradient (0, 1, 2, 3).
static void check_in_place(const char *source, int saved_count, const float *y, const float *dx) {
    fusec_function *f = on_second(source), *forward = NULL, *backward = NULL;
    fusec_gradient_options options = {sizeof options, .in_place = true};
    assert_ok(fusec_function_differentiate_split(f, &options, &forward, &backward));
    float data[] = {0, 100, 0, -100};
    fusec_tensor *x = NULL, *gradient = counting(SHAPE(4));
    assert_ok(fusec_tensor_borrow(&F32(data, 4), FUSEC_ACCESS_READ_WRITE, NULL, NULL, &x));

    traffic.copies = 0;
    fusec_tensor *results[] = {x, NULL};
    int count = 0;
    assert_ok(fusec_tensor_call(forward, ARGS(TRACKED(x)), results, 2, &count));
    assert_int_equal(count, 1 + saved_count);
    fusec_argument arguments[4] = {TRACKED(x), TRACKED(x), TRACKED(results[1])};
    arguments[1 + count] = TRACKED(gradient);
    assert_ok(fusec_tensor_call(backward, arguments, 2 + count, &gradient, 1, NULL));
    assert_int_equal(traffic.blocks, 2 + saved_count);
    assert_int_equal(traffic.copies, 2);
    check_holds(x, y, 4);
    check_holds(gradient, dx, 4);

    FREE_TENSORS(x, gradient, results[1]);
    fusec_function_free(backward);
    fusec_function_free(forward);
    fusec_function_free(f);
}

static void an_activation_runs_in_place_forward_and_backward(void **state) {
    (void)state;
    check_in_place("fn f(x) { return tanh(x) }", 0, (float[]){0, 1, 0, -1}, (float[]){0, 0, 2, 0});
    check_in_place("fn f(x) { return relu(x) }", 1, (float[]){0, 100, 0, 0}, (float[]){0, 1, 0, 0});
    check_in_place("fn f(x) { return x * x }", 1, (float[]){0, 1e4F, 0, 1e4F},
                   (float[]){0, 200, 0, -600});
}

static void a_forward_call_cannot_overwrite_what_backward_reads(void **state) {
    (void)state;
    fusec_function *f = on_second("fn f(x) { return x * x }"), *forward = NULL, *backward = NULL;
    assert_ok(fusec_function_differentiate_split(f, NULL, &forward, &backward));
    fusec_tensor *x = counting(SHAPE(3));
    assert_error(fusec_tensor_call(forward, ARGS(TRACKED(x)), &x, 1, NULL), FUSEC_ERROR_ARGUMENT,
                 "backward function reads");
    assert_holds(x, 0, 1, 2);
    fusec_tensor_free(x);
    fusec_function_free(backward);
    fusec_function_free(forward);
    fusec_function_free(f);
}

static void a_refused_call_loses_nothing(void **state) {
    (void)state;
    fusec_function *f = on_second("fn f(x) { return x[::-1], x + 1 }");
    fusec_tensor *x = counting(SHAPE(2)), *y = counting(SHAPE(2)), *wide = counting(SHAPE(3));
    fusec_status bad = FUSEC_ERROR_ARGUMENT;
    fusec_tensor *results[] = {x, y};
    assert_error(fusec_tensor_call(f, ARGS(TRACKED(x)), results, 2, NULL), bad, "overlaps");
    int count = 0;
    assert_error(fusec_tensor_call(f, ARGS(TRACKED(x)), results, 1, &count), bad, "room for 1");
    assert_int_equal(count, 2);
    results[0] = NULL;
    results[1] = wide;
    assert_error(fusec_tensor_call(f, ARGS(TRACKED(x)), results, 2, NULL), bad, "is f32[3]");
    assert_null(results[0]);
    assert_error(fusec_tensor_call(f, ARGS(TRACKED(NULL)), results, 2, NULL), bad, "NULL tensor");
    assert_error(fusec_tensor_call(f, ARGS(ARG(F32(&count, 1))), results, 2, NULL), bad,
                 "not on the function's device");
    assert_error(fusec_call(f, ARGS(TRACKED(x)), NULL, 0), bad, "only fusec_tensor_call");
    assert_holds(x, 0, 1);
    assert_holds(y, 0, 1);
    FREE_TENSORS(x, y, wide);
    fusec_function_free(f);
}

static void a_failing_device_loses_nothing(void **state) {
    (void)state;
    fusec_tensor *x = counting(SHAPE(2)), *moved = NULL;
    DLTensor memory;
    traffic.refuses_to_allocate = true;
    assert_error(fusec_tensor_access(x, SECOND, FUSEC_ACCESS_WRITE, &memory), FUSEC_ERROR_MEMORY,
                 "full");
    traffic = (Traffic){.refuses_to_copy = true};
    assert_error(fusec_tensor_move(x, SECOND, &moved), FUSEC_ERROR_SYSTEM, "lost");
    assert_false(fusec_tensor_is_current(x, SECOND));
    traffic.refuses_to_copy = false;
    assert_ok(fusec_tensor_access(x, SECOND, FUSEC_ACCESS_READ_WRITE, &memory));
    assert_holds(x, 0, 1);
    fusec_tensor_free(x);
}

static void *read_and_label(void *tensor) {
    for (int i = 0; i < 200; i++) {
        fusec_tensor *view = NULL;
        if (fusec_tensor_move(tensor, SECOND, &view) != FUSEC_OK ||
            fusec_tensor_set_attribute(tensor, "turn", i % 2 ? tensor : NULL, NULL) != FUSEC_OK)
            return NULL;
        fusec_tensor_free(view);
    }
    return tensor;
}

static void readers_on_many_threads_share_one_copy(void **state) {
    (void)state;
    fusec_tensor *x = counting(SHAPE(100000));
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_and_label, x), 0);
    for (int i = 0; i < COUNT(threads); i++) {
        void *outcome = NULL;
        assert_int_equal(pthread_join(threads[i], &outcome), 0);
        assert_non_null(outcome);
    }
    assert_int_equal(traffic.copies, 1);
    fusec_tensor_free(x);
}

// Attributes. Each value counts its own destructions.

static void destroy(void *value) {
    ++*(int *)value;
}

static void attributes_survive_views_and_copies(void **state) {
    (void)state;
    int label = 0;
    fusec_tensor *chain[8] = {counting(SHAPE(2, 3))};
    assert_ok(fusec_tensor_set_attribute(chain[0], "label", &label, destroy));
    assert_ok(fusec_tensor_reshape(chain[0], SHAPE(3, 2), &chain[1]));
    assert_ok(fusec_tensor_slice(chain[1], 0, 0, 2, 1, &chain[2]));
    assert_ok(fusec_tensor_move(chain[2], SECOND, &chain[3]));
    assert_ok(fusec_tensor_transpose(chain[3], 0, 1, &chain[4]));
    assert_ok(fusec_tensor_cast(chain[4], (DLDataType){kDLInt, 16, 1}, &chain[5]));
    assert_ok(fusec_tensor_cast(chain[5], (DLDataType){FUSEC_DL_BOOL, 8, 1}, &chain[6]));
    assert_ok(fusec_tensor_clone(chain[6], &chain[7]));
    assert_int_equal(traffic.copies, 1);
    for (int i = 0; i < COUNT(chain); i++) {
        assert_ptr_equal(fusec_tensor_attribute(chain[i], "label"), &label);
        assert_int_equal(label, 0);
        fusec_tensor_free(chain[i]);
    }
    assert_int_equal(label, 1);
}

static void changing_an_attribute_leaves_other_tensors_alone(void **state) {
    (void)state;
    int old = 0, new = 0;
    fusec_tensor *x = counting(SHAPE(2)), *view = NULL;
    assert_ok(fusec_tensor_set_attribute(x, "label", &old, destroy));
    assert_ok(fusec_tensor_set_attribute(x, "label", &old, destroy));
    assert_ok(fusec_tensor_slice(x, 0, 0, 1, 1, &view));
    assert_ok(fusec_tensor_set_attribute(x, "label", &new, destroy));
    assert_ptr_equal(fusec_tensor_attribute(view, "label"), &old);
    assert_string_equal(fusec_tensor_attribute_key(x, 0), "label");
    assert_null(fusec_tensor_attribute_key(x, 1));
    assert_int_equal(old, 0);
    assert_ok(fusec_tensor_set_attribute(view, "label", NULL, NULL));
    assert_null(fusec_tensor_attribute_key(view, 0));
    assert_int_equal(old, 1);
    FREE_TENSORS(x, view);
    assert_int_equal(new, 1);
}

static void results_take_the_union_and_the_first_argument_wins(void **state) {
    (void)state;
    fusec_function *f = on_second("fn f(a, b) { return a < b, argmax(a), a + b }");
    fusec_tensor *a = counting(SHAPE(2)), *b = counting(SHAPE(2)), *sum = counting(SHAPE(2));
    int first = 0, second = 0, unit = 0, stale = 0, own = 0, count = 0;
    assert_ok(fusec_tensor_set_attribute(a, "label", &first, destroy));
    assert_ok(fusec_tensor_set_attribute(b, "label", &second, destroy));
    assert_ok(fusec_tensor_set_attribute(b, "unit", &unit, destroy));
    assert_ok(fusec_tensor_set_attribute(sum, "label", &stale, destroy));
    assert_ok(fusec_tensor_set_attribute(sum, "own", &own, destroy));
    fusec_tensor *results[5] = {[2] = sum};
    assert_ok(fusec_tensor_call(f, ARGS(TRACKED(a), TRACKED(b)), results, 5, &count));
    FREE_TENSORS(a, b);
    assert_int_equal(count, 3);
    for (int i = 0; i < count; i++) {
        assert_ptr_equal(fusec_tensor_attribute(results[i], "label"), &first);
        assert_ptr_equal(fusec_tensor_attribute(results[i], "unit"), &unit);
    }
    assert_ptr_equal(fusec_tensor_attribute(sum, "own"), &own);
    assert_true(first + unit + own == 0 && second == 1 && stale == 1);
    free_tensors(results, COUNT(results));
    assert_true(first == 1 && unit == 1 && own == 1);
    fusec_function_free(f);
}

int main(void) {
#define TEST(name) cmocka_unit_test_teardown(name, devices_reset)
    const struct CMUnitTest tests[] = {
        TEST(a_chain_of_calls_copies_once_each_way),
        TEST(what_is_not_read_or_not_yet_written_is_not_fetched),
        TEST(an_activation_runs_in_place_forward_and_backward),
        TEST(a_forward_call_cannot_overwrite_what_backward_reads),
        TEST(a_refused_call_loses_nothing),
        TEST(a_failing_device_loses_nothing),
        TEST(readers_on_many_threads_share_one_copy),
        TEST(attributes_survive_views_and_copies),
        TEST(changing_an_attribute_leaves_other_tensors_alone),
        TEST(results_take_the_union_and_the_first_argument_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
