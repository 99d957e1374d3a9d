// When the library allocates, and what it does when it cannot. The linker routes its one allocator
// through this file.
#include "test/unit/api.h"

#include <stdbool.h>
#include <stdlib.h>

static struct {
    int64_t requests, live;
    int64_t refused; // the number of the request to refuse, or 0
} heap;

void *real_alloc(size_t bytes) __asm__("__real_memory_alloc");
void *real_alloc_data(size_t bytes) __asm__("__real_memory_alloc_data");
void real_free(void *memory) __asm__("__real_memory_free");
void *counted_alloc(size_t bytes) __asm__("__wrap_memory_alloc");
void *counted_alloc_data(size_t bytes) __asm__("__wrap_memory_alloc_data");
void counted_free(void *memory) __asm__("__wrap_memory_free");

static bool grant(void) {
    bool granted = ++heap.requests != heap.refused;
    heap.live += granted;
    return granted;
}

void *counted_alloc(size_t bytes) {
    return grant() ? real_alloc(bytes) : NULL;
}

void *counted_alloc_data(size_t bytes) {
    return grant() ? real_alloc_data(bytes) : NULL;
}

void counted_free(void *memory) {
    heap.live -= memory != NULL;
    real_free(memory);
}

static void a_warm_call_allocates_nothing(void **state) {
    (void)state;
    fusec_function *function = function_from(gru_source, (fusec_options){.threads = 2});
    Gru gru = gru_create(20, 32, 64, 128);
    fusec_function *functions[] = {function, gru_bind(function, &gru)};
    for (int i = 0; i < COUNT(functions); i++) {
        int64_t cold = heap.requests;
        assert_ok(gru_call(functions[i], &gru));
        int64_t warm = heap.requests;
        assert_true(warm > cold);
        assert_ok(gru_call(functions[i], &gru));
        assert_int_equal(heap.requests, warm);
        fusec_function_free(functions[i]);
    }
    gru_free(&gru);
}

static void a_plan_with_scratch_never_allocates(void **state) {
    (void)state;
    fusec_function *function = function_from(gru_source, (fusec_options){.threads = 2});
    Gru gru = gru_create(20, 32, 64, 128);
    DLTensor x = F32(NULL, 20, 32, 64), h = F32(NULL, 32, 128);
    DLTensor w_ih = F32(NULL, 384, 64), w_hh = F32(NULL, 384, 128);
    fusec_plan *plan = NULL;
    assert_ok(fusec_plan_create(function, ARGS(ARG(x), ARG(h), ARG(w_ih), ARG(w_hh)), &plan));
    assert_true(fusec_plan_scratch_bytes(plan) > 0);
    void *scratch = malloc(fusec_plan_scratch_bytes(plan));

    int64_t before = heap.requests;
    assert_ok(fusec_plan_run(plan, (const void *[]){gru.x, gru.h, gru.w_ih, gru.w_hh},
                             (void *[]){gru.y, gru.h_n}, scratch));
    assert_int_equal(heap.requests, before);
    gru_check(&gru);
    free(scratch);
    fusec_plan_free(plan);
    fusec_function_free(function);
    gru_free(&gru);
}

// From source to result. All that it makes is freed.
static fusec_status use_everything(fusec_device device) {
    fusec_module *module = NULL;
    fusec_function *function = NULL, *bound = NULL;
    fusec_plan *plan = NULL;
    float in[] = {1, 2}, weights[] = {3, 4, 5, 6}, out[2];
    DLTensor x = F32(NULL, 1, 2), w = F32(weights, 2, 2);
    fusec_options options = {sizeof options, .device = device};

    fusec_status status = fusec_module_parse("fn f(x, w) { return x @ w }", NULL, &module);
    if (!status)
        status = fusec_function_create(module, NULL, &options, &function);
    if (!status)
        status = fusec_function_bind(function, ARGS(NAMED("w", w)), &bound);
    if (!status)
        status = fusec_plan_create(bound, ARGS(ARG(x)), &plan);
    if (!status)
        status = fusec_plan_run(plan, (const void *[]){in}, (void *[]){out}, NULL);
    if (!status)
        assert_close(out, (float[]){13, 16}, 2);
    fusec_module_free(module);
    fusec_function_free(function);
    fusec_function_free(bound);
    fusec_plan_free(plan);
    return status;
}

// The same through a backward function, whose result replaces an argument.
static fusec_status use_gradients(fusec_device device) {
    fusec_function *function = NULL, *forward = NULL, *backward = NULL;
    float in[] = {1, 2}, incoming[] = {3, 4};
    DLTensor x = F32(in, 2), dy = F32(incoming, 2);
    fusec_options options = {sizeof options, .device = device};

    fusec_status status = fusec_function_create(NULL, "abs", &options, &function);
    if (!status)
        status = fusec_function_differentiate_split(function, NULL, &forward, &backward);
    fusec_function_free(function);
    if (!status)
        status = fusec_call(backward, ARGS(ARG(x), {.kind = FUSEC_ARG_NONE}, ARG(dy)), &x, 1);
    if (!status)
        assert_close(in, incoming, 2);
    fusec_function_free(forward);
    fusec_function_free(backward);
    return status;
}

// The same through tensors, their attributes and their files.
static fusec_status use_tensors(fusec_device device) {
    fusec_function *function = NULL;
    fusec_tensor *x = NULL, *reversed = NULL, *loaded = NULL, *copy = NULL, *y = NULL;
    fusec_options options = {sizeof options, .device = device};

    DLTensor memory = F32(((float[]){1, 2}), 2);
    fusec_status status = fusec_tensor_borrow(&memory, FUSEC_ACCESS_READ, NULL, NULL, &x);
    if (!status)
        status = fusec_tensor_set_attribute(x, "label", "x", NULL);
    if (!status)
        status = fusec_tensor_slice(x, 0, INT64_MAX, INT64_MIN, -1, &reversed);
    if (!status)
        status = fusec_tensor_save(reversed, "reversed.npy");
    if (!status)
        status = fusec_tensor_load("reversed.npy", &loaded);
    if (!status)
        status = fusec_tensor_set_attribute(loaded, "unit", "m", NULL);
    if (!status)
        status = fusec_tensor_clone(loaded, &copy);
    if (!status)
        status = fusec_function_create(NULL, "maximum", &options, &function);
    fusec_argument arguments[] = {{FUSEC_ARG_TRACKED, .tracked = x},
                                  {FUSEC_ARG_TRACKED, .tracked = copy}};
    if (!status)
        status = fusec_tensor_call(function, arguments, 2, &y, 1, NULL);
    fusec_function_free(function);
    fusec_tensor *tensors[] = {x, reversed, loaded, copy, y};
    for (int i = 0; i < COUNT(tensors); i++)
        fusec_tensor_free(tensors[i]);
    return status;
}

// Under AddressSanitizer each of a job's many small allocations is a request, so only some are
// refused there.
static void refuse_each_request(fusec_status (*use)(fusec_device), fusec_device device) {
    assert_ok(use(device));
    heap.requests = 0;
    assert_ok(use(device));
    int64_t total = heap.requests, live = heap.live;
    for (int64_t refused = 1; refused <= total; refused += 1 + total / 200) {
        heap.requests = 0;
        heap.refused = refused;
        fusec_status status = use(device);
        heap.refused = 0;
        if (status != FUSEC_OK) // the disk cache can do without
            assert_error(status, FUSEC_ERROR_MEMORY, "out of memory");
        assert_int_equal(heap.live, live);
    }
}

static void running_out_of_memory_is_an_error_and_leaks_nothing(void **state) {
    (void)state;
    fusec_call(NULL, NULL, 0, NULL, 0); // from here on the thread has one message
    refuse_each_request(use_everything, FUSEC_DEVICE_REF);
    refuse_each_request(use_everything, FUSEC_DEVICE_CPU);
    refuse_each_request(use_gradients, FUSEC_DEVICE_REF);
    refuse_each_request(use_gradients, FUSEC_DEVICE_CPU);
    refuse_each_request(use_tensors, FUSEC_DEVICE_REF);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_warm_call_allocates_nothing),
        cmocka_unit_test(a_plan_with_scratch_never_allocates),
        cmocka_unit_test(running_out_of_memory_is_an_error_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
