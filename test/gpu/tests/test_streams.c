// The simulated driver's contexts, memory, streams and graphs.
#include "test/gpu/counters.h"
#include "test/gpu/tests/fixture.h"

#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static CUstream new_stream(unsigned flags) {
    CUstream stream = NULL;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

static CUevent recorded_on(CUstream stream) {
    CUevent event = NULL;
    OK(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventRecord(event, stream));
    return event;
}

static CUdeviceptr new_word(void) {
    return (uintptr_t)upload(&(unsigned){0}, sizeof(unsigned));
}

static unsigned read_on(CUstream stream, CUdeviceptr word) {
    unsigned value = 99;
    OK(cuMemcpyDtoHAsync(&value, word, sizeof value, stream));
    OK(cuStreamSynchronize(stream));
    return value;
}

// Contexts and memory.

static void *allocate_in_thread(void *result) {
    *(CUresult *)result = cuMemAlloc(&(CUdeviceptr){0}, 1);
    return NULL;
}

static void *allocate_in_thread_with_context(void *result) {
    cuCtxSetCurrent(contexts[0]);
    return allocate_in_thread(result);
}

static CUresult in_thread(void *(*body)(void *)) {
    pthread_t thread;
    CUresult result = CUDA_ERROR_UNKNOWN;
    OK(pthread_create(&thread, NULL, body, &result));
    OK(pthread_join(thread, NULL));
    return result;
}

static void needs_a_current_context(void **state) {
    (void)state;
    REFUSED(in_thread(allocate_in_thread), CUDA_ERROR_INVALID_CONTEXT, "no context");
    OK(in_thread(allocate_in_thread_with_context));
    CUevent event = recorded_on(NULL);
    OK(cuCtxSetCurrent(contexts[1]));
    REFUSED(cuEventRecord(event, NULL), CUDA_ERROR_INVALID_HANDLE, "different contexts");
    OK(cuCtxPopCurrent(NULL));
    REFUSED(cuStreamSynchronize(NULL), CUDA_ERROR_INVALID_CONTEXT, "no context");
    REFUSED(cuCtxPopCurrent(NULL), CUDA_ERROR_INVALID_CONTEXT, "no context");
}

static int status_of_child(const volatile float *memory) {
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        _exit(memory ? (int)*memory : (int)cuCtxSynchronize());
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void hides_the_gpu_from_the_host_and_from_a_child(void **state) {
    (void)state;
    assert_int_equal(WTERMSIG(status_of_child(FLOATS(1))), SIGSEGV);
    assert_int_equal(WEXITSTATUS(status_of_child(NULL)), CUDA_ERROR_NOT_INITIALIZED);
}

static void checks_allocations_and_copies(void **state) {
    (void)state;
    char host[16];
    void *fresh = upload(NULL, 8);
    ASSERT_FLOATS(fresh, NAN, NAN);
    CUdeviceptr memory = (uintptr_t)fresh;
    REFUSED(cuMemcpyDtoH(host, memory + 4, 5), CUDA_ERROR_INVALID_VALUE, "allocation of 8");
    REFUSED(cuMemcpyDtoH(fresh, memory, 4), CUDA_ERROR_INVALID_VALUE, "not the host's");
    REFUSED(cuMemcpyHtoD((uintptr_t)host, host, 4), CUDA_ERROR_INVALID_VALUE, "not allocated");
    REFUSED(cuMemsetD32Async(memory + 2, 0, 1, NULL), CUDA_ERROR_INVALID_VALUE, "not aligned");
    REFUSED(cuMemFree(memory + 4), CUDA_ERROR_INVALID_VALUE, "not the start");
    OK(cuMemFree(memory));
    REFUSED(cuMemFree(memory), CUDA_ERROR_INVALID_VALUE, "not the start");
    REFUSED(cuMemAlloc(&memory, 0), CUDA_ERROR_INVALID_VALUE, "is 0");
    assert_int_equal(cuMemAlloc(&memory, 65 << 20), CUDA_ERROR_OUT_OF_MEMORY);
}

static void reuses_memory_in_a_streams_order(void **state) {
    (void)state;
    CUstream one = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr first = 0, elsewhere = 0, again = 0;
    long held = gpu_sim_allocations();
    OK(cuMemAllocAsync(&first, 4, one));
    OK(cuMemsetD32Async(first, 1, 1, one));
    OK(cuMemFreeAsync(first, one));
    REFUSED(cuMemFreeAsync(first, one), CUDA_ERROR_INVALID_VALUE, "freed already");
    OK(cuMemAllocAsync(&elsewhere, 4, other));
    OK(cuMemAllocAsync(&again, 4, one));
    assert_true(elsewhere != first && again == first);
    assert_int_equal(gpu_sim_allocations(), held + 2);
    assert_int_equal(read_on(one, again), 0x7ff57ff5);
    OK(cuMemsetD32Async(elsewhere, 1, 1, one));
    REFUSED(cuStreamSynchronize(one), CUDA_ERROR_ILLEGAL_ADDRESS, "not yet been given");
}

// Streams.

static void runs_work_only_when_it_is_waited_for(void **state) {
    (void)state;
    CUstream one = new_stream(CU_STREAM_NON_BLOCKING), other = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr word = new_word();
    OK(cuMemsetD32Async(word, 1, 1, one));
    assert_int_equal(read_on(other, word), 0);
    assert_int_equal(read_on(NULL, word), 0);
    OK(cuStreamWaitEvent(other, recorded_on(one), 0));
    OK(cuMemsetD32Async(word, 2, 1, one));
    assert_int_equal(read_on(other, word), 1);

    unsigned value = 0;
    OK(cuMemcpyDtoHAsync(&value, word, sizeof value, one));
    CUevent copied = recorded_on(one);
    assert_int_equal(cuEventQuery(copied), CUDA_ERROR_NOT_READY);
    assert_int_equal(value, 0);
    OK(cuEventQuery(copied));
    assert_int_equal(value, 2);
    OK(cuStreamDestroy(one));
    REFUSED(cuStreamSynchronize(one), CUDA_ERROR_INVALID_HANDLE, "destroyed");
}

static void orders_blocking_streams_with_the_legacy_one(void **state) {
    (void)state;
    CUstream blocking = new_stream(CU_STREAM_DEFAULT);
    CUdeviceptr word = new_word();
    OK(cuMemsetD32Async(word, 1, 1, blocking));
    assert_int_equal(read_on(CU_STREAM_PER_THREAD, word), 0);
    assert_int_equal(read_on(NULL, word), 1);
    OK(cuMemsetD32Async(word, 2, 1, CU_STREAM_LEGACY));
    assert_int_equal(read_on(blocking, word), 2);
}

// Graphs.

static CUstream capturing(unsigned flags, CUstreamCaptureMode mode) {
    CUstream stream = new_stream(flags);
    OK(cuStreamBeginCapture(stream, mode));
    return stream;
}

static CUgraph end_capture(CUstream stream) {
    CUgraph graph = NULL;
    OK(cuStreamEndCapture(stream, &graph));
    return graph;
}

static CUgraph graph_that_sets(CUdeviceptr word, unsigned value, int times) {
    CUstream stream = capturing(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_GLOBAL);
    while (times-- > 0)
        OK(cuMemsetD32Async(word, value, 1, stream));
    return end_capture(stream);
}

static void replays_and_updates_graphs(void **state) {
    (void)state;
    CUdeviceptr word = new_word();
    CUgraphExec graph = NULL;
    CUgraphExecUpdateResultInfo outcome;
    long launches = gpu_sim_calls("cuGraphLaunch");
    OK(cuGraphInstantiate(&graph, graph_that_sets(word, 1, 1), 0));
    OK(cuCtxSynchronize());
    assert_int_equal(read_on(NULL, word), 0);
    OK(cuGraphLaunch(graph, NULL));
    OK(cuGraphExecUpdate(graph, graph_that_sets(word, 2, 1), &outcome));
    assert_int_equal(read_on(NULL, word), 1);
    assert_int_equal(cuGraphExecUpdate(graph, graph_that_sets(word, 3, 2), &outcome),
                     CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    OK(cuGraphLaunch(graph, NULL));
    OK(cuGraphExecDestroy(graph));
    assert_int_equal(read_on(NULL, word), 2);
    assert_int_equal(gpu_sim_calls("cuGraphLaunch"), launches + 2);
}

static void lets_graphs_allocate(void **state) {
    (void)state;
    CUdeviceptr outside = new_word(), own = 0;
    CUstream stream = capturing(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_GLOBAL);
    REFUSED(cuMemFreeAsync(outside, stream), CUDA_ERROR_INVALID_VALUE, "only what a graph");
    OK(cuMemAllocAsync(&own, 4, stream));
    OK(cuMemsetD32Async(own, 5, 1, stream));
    CUgraphExec graph = NULL;
    OK(cuGraphInstantiate(&graph, end_capture(stream), 0));
    OK(cuGraphLaunch(graph, stream));
    assert_int_equal(read_on(stream, own), 5);
    REFUSED(cuGraphLaunch(graph, stream), CUDA_ERROR_INVALID_VALUE, "was not freed");
    OK(cuMemFreeAsync(own, stream));
    OK(cuGraphLaunch(graph, stream));
}

#define ENDS_CAPTURE(call, error, words)                                                          \
    do {                                                                                          \
        CUstream stream = capturing(CU_STREAM_DEFAULT, CU_STREAM_CAPTURE_MODE_GLOBAL);            \
        REFUSED(call, CUDA_ERROR_STREAM_CAPTURE_##error, words);                                  \
        REFUSED(cuStreamEndCapture(stream, &(CUgraph){0}), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, \
                "invalidated");                                                                   \
    } while (0)

static void refuses_what_a_capture_forbids(void **state) {
    (void)state;
    CUdeviceptr word = new_word();
    CUevent earlier = recorded_on(NULL);
    ENDS_CAPTURE(cuStreamSynchronize(stream), UNSUPPORTED, "is capturing");
    ENDS_CAPTURE(cuCtxSynchronize(), UNSUPPORTED, "is capturing");
    ENDS_CAPTURE(cuMemAlloc(&(CUdeviceptr){0}, 1), UNSUPPORTED, "not relaxed");
    ENDS_CAPTURE(cuEventQuery(earlier), UNSUPPORTED, "not relaxed");
    ENDS_CAPTURE(in_thread(allocate_in_thread_with_context), UNSUPPORTED, "not relaxed");
    ENDS_CAPTURE(cuMemsetD32Async(word, 0, 1, NULL), IMPLICIT, "legacy");
    ENDS_CAPTURE(cuStreamWaitEvent(stream, earlier, 0), ISOLATION, "outside its capture");
    REFUSED(cuStreamBeginCapture(NULL, CU_STREAM_CAPTURE_MODE_RELAXED),
            CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "legacy");

    CUstream stream = capturing(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    OK(in_thread(allocate_in_thread_with_context));
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    OK(cuMemAlloc(&word, 1));
    REFUSED(cuEventQuery(recorded_on(stream)), CUDA_ERROR_CAPTURED_EVENT, "in a capture");
    OK(cuThreadExchangeStreamCaptureMode(&mode));
    end_capture(stream);
}

static CUresult capture_on_two_streams(bool rejoins) {
    CUdeviceptr word = new_word();
    CUstream side = new_stream(CU_STREAM_NON_BLOCKING);
    CUstream stream = capturing(CU_STREAM_NON_BLOCKING, CU_STREAM_CAPTURE_MODE_GLOBAL);
    OK(cuStreamWaitEvent(side, recorded_on(stream), 0));
    OK(cuMemsetD32Async(word, 1, 1, side));
    if (rejoins)
        OK(cuStreamWaitEvent(stream, recorded_on(side), 0));
    return cuStreamEndCapture(stream, &(CUgraph){0});
}

static void needs_streams_to_rejoin_a_capture(void **state) {
    (void)state;
    OK(capture_on_two_streams(true));
    REFUSED(capture_on_two_streams(false), CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "has not waited");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_TEST(needs_a_current_context),
        GPU_TEST(hides_the_gpu_from_the_host_and_from_a_child),
        GPU_TEST(checks_allocations_and_copies),
        GPU_TEST(reuses_memory_in_a_streams_order),
        GPU_TEST(runs_work_only_when_it_is_waited_for),
        GPU_TEST(orders_blocking_streams_with_the_legacy_one),
        GPU_TEST(replays_and_updates_graphs),
        GPU_TEST(lets_graphs_allocate),
        GPU_TEST(refuses_what_a_capture_forbids),
        GPU_TEST(needs_streams_to_rejoin_a_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
