// Many threads compiling and calling on two GPUs at once. scripts/sanitize-threads runs it too.
#include "test/cuda/gpu.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

enum { THREADS = 6, ROUNDS = 8, STEPS = 4, BATCH = 8, WIDTH = 32 };

// It has a sum to prepare, cuBLAS's products in a graph, a call of cuDNN, and an index to check.
static const char source[] = "fn f(at, h, table, w) {\n"
                             "  x = conv1d(embedding(at, table), 2 * ones((1, 1, 1)))\n"
                             "  y = scan(xt in x) {\n"
                             "    h = h @ (2 * w) + xt * sum(w)\n"
                             "    yield h\n"
                             "  }\n"
                             "  return h\n"
                             "}\n";

static struct {
    pthread_barrier_t start;
    fusec_module *module;
    fusec_function *functions[2], *bound[2]; // one for each GPU
    fusec_tensor *h, *table, *w;
} shared;

typedef struct {
    int gpu;
    bool binds; // the function that all on its GPU share
    CUstream stream;
    pthread_t thread;
} Worker;

static fusec_function *create_function(int gpu) {
    fusec_options options = {sizeof options, FUSEC_DEVICE_CUDA, .gpu = gpu,
                             .recurrence = FUSEC_RECURRENCE_STEPWISE};
    fusec_function *function = NULL;
    assert_ok(fusec_function_create(shared.module, NULL, &options, &function));
    return function;
}

static fusec_function *bind_weight(fusec_function *function) {
    DLTensor w;
    fusec_function *bound = NULL;
    assert_ok(
        fusec_tensor_access(shared.w, fusec_function_device(function), FUSEC_ACCESS_READ, &w));
    assert_ok(fusec_function_bind(function, ARGS(NAMED("w", w)), &bound));
    return bound;
}

// Row `row` of the table starts with `row`. Returns the first error.
static fusec_status call_on_row(fusec_function *function, int64_t row) {
    int64_t rows[STEPS] = {row, row, row, row};
    fusec_tensor *at = NULL, *y = NULL;
    DLTensor view;
    assert_ok(fusec_tensor_borrow(&I64(rows, STEPS, 1), FUSEC_ACCESS_READ, NULL, NULL, &at));
    fusec_argument arguments[] = {TRACKED(at), TRACKED(shared.h), TRACKED(shared.table),
                                  TRACKED(shared.w)};
    fusec_status status = fusec_tensor_call(function, arguments,
                                            fusec_function_parameter_count(function), &y, 1, NULL);
    if (status == FUSEC_OK)
        status = fusec_tensor_access(y, CPU, FUSEC_ACCESS_READ, &view);
    if (status == FUSEC_OK)
        assert_close(view.data, (float[]){30.0F * (float)row, 0}, 2);
    fusec_tensor_free(at);
    fusec_tensor_free(y);
    return status;
}

// An error goes to whoever shares its stream, so only those with their own make one.
static void *work(void *data) {
    const Worker *worker = data;
    pthread_barrier_wait(&shared.start);
    assert_ok(fusec_stream_set(GPU, worker->stream));
    fusec_function *common = shared.functions[worker->gpu];
    assert_ok(call_on_row(common, 1));
    if (worker->binds)
        shared.bound[worker->gpu] = bind_weight(common);
    pthread_barrier_wait(&shared.start);
    for (int round = 0; round < ROUNDS; round++) {
        assert_ok(call_on_row(shared.bound[worker->gpu], round));
        fusec_function *own = create_function(worker->gpu), *bound = bind_weight(common);
        assert_ok(call_on_row(own, round));
        assert_ok(call_on_row(bound, round));
        if (worker->stream)
            assert_error(call_on_row(common, 777), FUSEC_ERROR_ARGUMENT, "777");
        fusec_function_free(own);
        fusec_function_free(bound);
    }
    return NULL;
}

static void share_tensors(void) {
    static float h[BATCH][WIDTH], table[ROUNDS][WIDTH], w[WIDTH][WIDTH] = {{1}};
    for (int row = 0; row < ROUNDS; row++)
        table[row][0] = (float)row;
    shared.h = borrow(F32(h, BATCH, WIDTH));
    shared.table = borrow(F32(table, ROUNDS, WIDTH));
    shared.w = borrow(F32(w, WIDTH, WIDTH));
}

// So that threads overlap within the runtime, even on one core.
static bool grant_slowly(void) {
    usleep(1);
    return true;
}

// No thread has used a GPU before. Two have streams of their own, and two share each default one.
static void compile_and_call_at_once(void **state) {
    (void)state;
    assert_ok(fusec_module_parse(source, NULL, &shared.module));
    for (int gpu = 0; gpu < COUNT(shared.functions); gpu++)
        shared.functions[gpu] = create_function(gpu);
    share_tensors();
    gpu_sim_ration(grant_slowly);
    pthread_barrier_init(&shared.start, NULL, THREADS);
    Worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] =
            (Worker){.gpu = i >= 4, .binds = i % 4 == 0, .stream = i < 2 ? new_stream() : NULL};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(workers[i].thread, NULL), 0);
    assert_true(gpu_sim_calls("cuGraphExecUpdate") > 0);
    for (int gpu = 0; gpu < COUNT(shared.functions); gpu++) {
        fusec_function_free(shared.functions[gpu]);
        fusec_function_free(shared.bound[gpu]);
    }
    fusec_module_free(shared.module);
    pthread_barrier_destroy(&shared.start);
}

int main(void) {
    setenv("CMOCKA_TEST_ABORT", "1", 1); // only the main thread could jump out of a failed test
    const struct CMUnitTest tests[] = {GPU_TEST(compile_and_call_at_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
