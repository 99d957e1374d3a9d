#include "test/gpu/cudnn/call.h"

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    static cudnnHandle_t newest;
    const char *function = __func__;
    gpu_sim_trace(function, NULL);
    REQUIRE(handle, BAD_PARAM, "handle is NULL");
    CUcontext context = NULL;
    CUdevice device = 0;
    int major = 0;
    if (gpu_sim_check_unsafe_call(function) || cuCtxGetCurrent(&context) ||
        cuCtxGetDevice(&device) ||
        cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device))
        return CUDNN_STATUS_NOT_INITIALIZED;
    if (gpu_sim_ask_for_memory() != CUDA_SUCCESS)
        return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    *handle = must_allocate(sizeof **handle);
    (*handle)->context = context;
    (*handle)->has_tf32 = major >= 8;
    (*handle)->older = __atomic_exchange_n(&newest, *handle, __ATOMIC_RELAXED);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    const char *function = __func__;
    gpu_sim_trace(function, NULL);
    REQUIRE_HANDLE(handle);
    handle->context = NULL;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    const char *function = __func__;
    gpu_sim_trace(function, NULL);
    REQUIRE_HANDLE(handle);
    handle->stream = streamId;
    return CUDNN_STATUS_SUCCESS;
}
