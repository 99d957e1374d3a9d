// Loading cuDNN, once for the process. It is never unloaded.
#include "runtime/cudnn/api.h"

#include "codegen/ptx/nvidia.h"
#include "runtime/cuda/driver.h"
#include "runtime/cudnn/windows.h"

#include <dlfcn.h>
#include <pthread.h>

static Cudnn functions;
const Cudnn *const cudnn = &functions;

static const char *try_loading(void) {
    const char *problem = NULL;
    void *library = nvidia_library(NVIDIA_CUDNN, &problem);
    if (!library)
        return problem;
    bool complete = true;
#define BIND(name) complete &= BIND_FUNCTION(library, functions, name);
    CUDNN_FUNCTIONS(BIND)
#undef BIND
    if (!complete)
        return "this cuDNN lacks a function that is needed";
    // Its file has one name for every CUDA.
    if (!driver_problem() && cudnn->cudnnGetCudartVersion() / 1000 > (size_t)driver->version / 1000)
        return "this cuDNN is for a later CUDA than the driver's";
    return NULL;
}

static const char *lasting_problem;

static void load(void) {
    lasting_problem = try_loading();
}

const char *cudnn_problem(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return lasting_problem;
}

const char *cudnn_version(Job *job) {
    size_t version = cudnn->cudnnGetVersion();
    return job_format(job, "%zu.%zu.%zu", version / 10000, version / 100 % 100, version % 100);
}

fusec_status cudnn_status(cudnnStatus_t status, const char *function) {
    if (status == CUDNN_STATUS_SUCCESS)
        return FUSEC_OK;
    if (status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
        status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
        return error_set(FAILURE_MEMORY, "cuDNN is out of memory (in %s)", function);
    return error_set(FAILURE_SYSTEM, "cuDNN failed in %s (%s); FUSEC_CUDNN=never does without it",
                     function, cudnn->cudnnGetErrorString(status));
}
