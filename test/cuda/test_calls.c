// Calls on a GPU: devices, streams, threads, graphs, errors and the disk cache.
#include "test/cuda/gpu.h"

#include <pthread.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char scale_source[] = "fn scale(x, by) { return x * by }";
static const char pick_source[] = "fn pick(table, at) { return embedding(at, table) }";

static void chooses_its_device(void **state) {
    (void)state;
    fusec_function *found =
        function_from(scale_source, (fusec_options){.device = FUSEC_DEVICE_AUTO, .gpu = 1});
    assert_int_equal(fusec_function_device(found).device_type, kDLCUDA);
    assert_int_equal(fusec_function_device(found).device_id, 1);
    fusec_function_free(found);

    found = function_from(scale_source, (fusec_options){.device = FUSEC_DEVICE_AUTO, .gpu = 2});
    assert_int_equal(fusec_function_device(found).device_type, kDLCPU);
    fusec_function_free(found);

    fusec_options options = {sizeof options, .device = FUSEC_DEVICE_CUDA, .gpu = 2};
    assert_error(fusec_function_create(NULL, "relu", &options, &found), FUSEC_ERROR_SYSTEM,
                 "there is no GPU number 2: the CUDA driver finds 2");
    assert_error(fusec_stream_set(CPU, &options), FUSEC_ERROR_ARGUMENT, "only a GPU has streams");
}

static void refuses_tensors_that_are_elsewhere(void **state) {
    (void)state;
    fusec_function *scale = gpu_function(scale_source, (fusec_options){0});
    float data[4] = {0};
    DLTensor host = F32(data, 4), here = on_gpu(borrow(host), FUSEC_ACCESS_READ), other = here;
    other.device = SECOND_GPU;
    assert_error(fusec_call(scale, ARGS(ARG(host), REAL(2)), &here, 1), FUSEC_ERROR_ARGUMENT,
                 "argument 'x' is on the CPU, not on cuda:0");
    assert_error(fusec_call(scale, ARGS(ARG(here), REAL(2)), &other, 1), FUSEC_ERROR_ARGUMENT,
                 "is on cuda:1, not on cuda:0");
}

// Each call has its own number, though none has run when the next is made.
static void only_queues_its_work(void **state) {
    (void)state;
    fusec_function *scale = gpu_function(scale_source, (fusec_options){0});
    fusec_tensor *x = borrow(F32(((float[]){1, 2, 3, 4}), 4));
    DLTensor view = on_gpu(x, FUSEC_ACCESS_READ_WRITE);
    long waited = waits(), kernels = gpu_sim_calls("kernel");
    for (int i = 0; i < 3; i++)
        assert_ok(fusec_call(scale, ARGS(ARG(view), REAL(i + 1.5)), &view, 1));
    assert_int_equal(waits(), waited);
    assert_int_equal(gpu_sim_calls("kernel"), kernels);
    assert_int_equal(fusec_function_counter(scale, FUSEC_COUNTER_VARIANTS), 1);
    assert_floats(x, 13.125F, 26.25F, 39.375F, 52.5F);

    CUcontext context = NULL;
    assert_driver(cuCtxGetCurrent(&context));
    assert_null(context);
}

static void runs_on_the_callers_stream(void **state) {
    (void)state;
    fusec_function *scale = gpu_function(scale_source, (fusec_options){0});
    DLTensor view = on_gpu(borrow(F32(((float[]){1, 2, 3, 4}), 4)), FUSEC_ACCESS_READ_WRITE);
    CUstream stream = new_stream();
    assert_ok(fusec_stream_set(GPU, stream));
    assert_ptr_equal(fusec_stream_get(GPU), stream);
    assert_null(fusec_stream_get(SECOND_GPU));

    float seen[4];
    assert_driver(cuMemsetD32Async((uintptr_t)view.data, 0x40400000, 2, stream)); // 3.0
    assert_ok(fusec_call(scale, ARGS(ARG(view), REAL(2)), &view, 1));
    assert_driver(cuMemcpyDtoHAsync(seen, (uintptr_t)view.data, sizeof seen, stream));
    assert_driver(cuStreamSynchronize(stream));
    assert_close(seen, (float[]){6, 6, 6, 8}, 4);
}

static void allocates_nothing_when_given_scratch(void **state) {
    (void)state;
    fusec_function *scale = gpu_function(scale_source, (fusec_options){0});
    fusec_tensor *x = borrow(F32(((float[]){1, 2, 3, 4}), 4)), *scratch = NULL;
    DLTensor view = on_gpu(x, FUSEC_ACCESS_READ_WRITE);
    fusec_plan *plan = NULL;
    assert_ok(fusec_plan_create(scale, ARGS(ARG(view), REAL(2)), &plan));
    assert_int_equal(fusec_plan_result(plan, 0)->device.device_type, kDLCUDA);
    int64_t bytes = (int64_t)fusec_plan_scratch_bytes(plan) + 1;
    assert_ok(fusec_tensor_create((DLDataType){kDLUInt, 8, 1}, 1, &bytes, GPU, &scratch));
    char *odd = (char *)on_gpu(keep(scratch), FUSEC_ACCESS_WRITE).data + 1;

    long allocations = gpu_sim_calls("cuMemAllocFromPoolAsync");
    assert_ok(fusec_plan_run(plan, (const void *[]){view.data, NULL}, &view.data, odd));
    assert_int_equal(gpu_sim_calls("cuMemAllocFromPoolAsync"), allocations);
    fusec_plan_free(plan);
    assert_floats(x, 2, 4, 6, 8);
}

static void joins_the_callers_graph(void **state) {
    (void)state;
    fusec_function *scale = gpu_function(scale_source, (fusec_options){0});
    fusec_tensor *x = borrow(F32(((float[]){1, 2, 3, 4}), 4));
    CUstream stream = new_stream();
    assert_ok(fusec_stream_set(GPU, stream));
    DLTensor view = on_gpu(x, FUSEC_ACCESS_READ_WRITE);

    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    assert_driver(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_ok(fusec_call(scale, ARGS(ARG(view), REAL(2)), &view, 1));
    assert_error(fusec_stream_synchronize(GPU), FUSEC_ERROR_ARGUMENT, "capturing a graph");
    assert_driver(cuStreamEndCapture(stream, &graph));
    assert_driver(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 3; i++)
        assert_driver(cuGraphLaunch(executable, stream));
    assert_floats(x, 8, 16, 24, 32);
    assert_driver(cuGraphExecDestroy(executable));
    assert_driver(cuGraphDestroy(graph));
}

typedef struct {
    fusec_function *scale;
    CUstream stream;
    float data[4];
    fusec_status status;
} Worker;

static void *double_repeatedly(void *data) {
    Worker *worker = data;
    fusec_tensor *x = NULL;
    fusec_status status = fusec_stream_set(GPU, worker->stream);
    if (status == FUSEC_OK)
        status =
            fusec_tensor_borrow(&F32(worker->data, 4), FUSEC_ACCESS_READ_WRITE, NULL, NULL, &x);
    for (int i = 0; i < 10 && status == FUSEC_OK; i++)
        status = fusec_tensor_call(worker->scale, ARGS(TRACKED(x), REAL(2)), &x, 1, NULL);
    worker->status =
        status ? status : fusec_tensor_access(x, CPU, FUSEC_ACCESS_READ, &(DLTensor){0});
    fusec_tensor_free(x);
    return NULL;
}

// None has a context. Two share the default stream, and two use the second GPU.
static void serves_many_threads_on_two_gpus(void **state) {
    (void)state;
    fusec_function *first = gpu_function(scale_source, (fusec_options){0});
    fusec_function *second = gpu_function(scale_source, (fusec_options){.gpu = 1});
    Worker workers[6];
    pthread_t threads[COUNT(workers)];
    for (int i = 0; i < COUNT(workers); i++) {
        workers[i] =
            (Worker){i < 4 ? first : second, i < 2 ? new_stream() : NULL, .data = {(float)i, 1}};
        assert_int_equal(pthread_create(&threads[i], NULL, double_repeatedly, &workers[i]), 0);
    }
    for (int i = 0; i < COUNT(workers); i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        assert_int_equal(workers[i].status, FUSEC_OK);
        assert_close(workers[i].data, (float[]){1024.0F * (float)i, 1024, 0, 0}, 4);
    }
}

static void reports_a_bad_index_once_on_its_own_stream(void **state) {
    (void)state;
    fusec_function *pick = gpu_function(pick_source, (fusec_options){0});
    fusec_tensor *table = borrow(F32(((float[]){10, 20, 30}), 3, 1));
    fusec_tensor *good = borrow(I64(((int64_t[]){2, 0}), 2)),
                 *bad = borrow(I64(((int64_t[]){1, 77}), 2));
    CUstream stream = new_stream();
    assert_ok(fusec_stream_set(GPU, stream));
    call(pick, ARGS(TRACKED(table), TRACKED(bad)));
    assert_driver(cuStreamSynchronize(stream));

    assert_ok(fusec_stream_set(GPU, NULL));
    assert_floats(call(pick, ARGS(TRACKED(table), TRACKED(good))), 30, 10);

    assert_ok(fusec_stream_set(GPU, stream));
    fusec_tensor *result = NULL;
    assert_error(fusec_tensor_call(pick, ARGS(TRACKED(table), TRACKED(good)), &result, 1, NULL),
                 FUSEC_ERROR_ARGUMENT, "77");
    assert_non_null(strstr(fusec_error_message(), "a call of 'pick' that had already returned"));
    assert_floats(call(pick, ARGS(TRACKED(table), TRACKED(good))), 30, 10);

    call(pick, ARGS(TRACKED(table), TRACKED(bad)));
    assert_error(fusec_stream_synchronize(GPU), FUSEC_ERROR_ARGUMENT, "77");
    result = call(pick, ARGS(TRACKED(table), TRACKED(bad)));
    assert_error(fusec_tensor_access(result, CPU, FUSEC_ACCESS_READ, &(DLTensor){0}),
                 FUSEC_ERROR_ARGUMENT, "77");
    assert_ok(fusec_stream_synchronize(GPU));
}

static int64_t disk_hits_on(int gpu) {
    fusec_function *scale =
        gpu_function(scale_source, (fusec_options){.gpu = gpu, .cache_dir = "own"});
    float data[] = {1, 2, 3, 4};
    assert_floats(call(scale, ARGS(TRACKED(borrow(F32(data, 4))), REAL(2))), 2, 4, 6, 8);
    return fusec_function_counter(scale, FUSEC_COUNTER_DISK_HITS);
}

static void keeps_code_on_disk_for_each_architecture(void **state) {
    (void)state;
    assert_int_equal(disk_hits_on(0), 0);
    assert_int_equal(disk_hits_on(0), 1);
    assert_int_equal(disk_hits_on(1), 0);
    assert_int_equal(disk_hits_on(1), 1);
}

static void refuses_a_forked_child(void **state) {
    (void)state;
    fusec_function *scale = gpu_function(scale_source, (fusec_options){0});
    fusec_tensor *y = call(scale, ARGS(TRACKED(borrow(F32(((float[]){1, 2, 3, 4}), 4))), REAL(2)));
    pid_t child = fork();
    if (child == 0) {
        bool is_refused = fusec_tensor_call(scale, ARGS(TRACKED(y), REAL(2)), &y, 1, NULL) ==
                              FUSEC_ERROR_SYSTEM &&
                          strstr(fusec_error_message(), "after a fork");
        fusec_tensor_free(y);
        _exit(!is_refused);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_floats(y, 2, 4, 6, 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_TEST(chooses_its_device),
        GPU_TEST(refuses_tensors_that_are_elsewhere),
        GPU_TEST(only_queues_its_work),
        GPU_TEST(runs_on_the_callers_stream),
        GPU_TEST(allocates_nothing_when_given_scratch),
        GPU_TEST(joins_the_callers_graph),
        GPU_TEST(serves_many_threads_on_two_gpus),
        GPU_TEST(reports_a_bad_index_once_on_its_own_stream),
        GPU_TEST(keeps_code_on_disk_for_each_architecture),
        GPU_TEST(refuses_a_forked_child),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
