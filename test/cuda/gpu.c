#include "test/cuda/gpu.h"

enum { MOST = 64 };

static struct {
    fusec_function *functions[MOST];
    fusec_tensor *tensors[MOST];
    CUstream streams[MOST];
    int function_count, tensor_count, stream_count;
} kept;

int end_gpu_test(void **state) {
    (void)state;
    assert_ok(fusec_stream_set(GPU, NULL));
    while (kept.stream_count > 0) {
        assert_driver(cuStreamDestroy(kept.streams[--kept.stream_count]));
        assert_driver(cuCtxPopCurrent(&(CUcontext){0}));
    }
    while (kept.function_count > 0)
        fusec_function_free(kept.functions[--kept.function_count]);
    while (kept.tensor_count > 0)
        fusec_tensor_free(kept.tensors[--kept.tensor_count]);
    assert_ok(fusec_stream_synchronize(GPU));
    assert_ok(fusec_stream_synchronize(SECOND_GPU));
    return (int)gpu_sim_allocations();
}

fusec_function *gpu_function(const char *source, fusec_options options) {
    assert_true(kept.function_count < MOST);
    options.device = FUSEC_DEVICE_CUDA;
    fusec_function *function = function_from(source, options);
    return kept.functions[kept.function_count++] = function;
}

fusec_tensor *keep(fusec_tensor *tensor) {
    assert_true(kept.tensor_count < MOST);
    return kept.tensors[kept.tensor_count++] = tensor;
}

fusec_tensor *borrow(DLTensor memory) {
    fusec_tensor *tensor = NULL;
    assert_ok(fusec_tensor_borrow(&memory, FUSEC_ACCESS_READ_WRITE, NULL, NULL, &tensor));
    return keep(tensor);
}

CUstream new_stream(void) {
    CUcontext context = NULL;
    CUstream stream = NULL;
    assert_true(kept.stream_count < MOST);
    assert_driver(cuInit(0));
    assert_driver(cuDevicePrimaryCtxRetain(&context, 0));
    assert_driver(cuCtxPushCurrent(context));
    assert_driver(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return kept.streams[kept.stream_count++] = stream;
}

DLTensor on_gpu(fusec_tensor *tensor, fusec_access access) {
    DLTensor view;
    assert_ok(fusec_tensor_access(tensor, GPU, access, &view));
    return view;
}

const float *read_floats(fusec_tensor *tensor) {
    DLTensor view;
    assert_ok(fusec_tensor_access(tensor, CPU, FUSEC_ACCESS_READ, &view));
    return view.data;
}

fusec_tensor *call(fusec_function *function, const fusec_argument *arguments, int count) {
    fusec_tensor *result = NULL;
    assert_ok(fusec_tensor_call(function, arguments, count, &result, 1, NULL));
    return keep(result);
}

long waits(void) {
    return gpu_sim_calls("cuStreamSynchronize") + gpu_sim_calls("cuEventSynchronize") +
           gpu_sim_calls("cuCtxSynchronize");
}
