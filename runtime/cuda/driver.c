#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

enum { OLDEST_DRIVER = 12000 };

#define AFTER_FORK "start the process with exec, or with Python's 'spawn' method"

static struct {
    pthread_once_t once;
    const char *problem;
    char message[400];
    Driver driver;
} loaded = {.once = PTHREAD_ONCE_INIT};

const Driver *const driver = &loaded.driver;

static PRINTF_LIKE(1, 2) const char *lasting_message(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(loaded.message, sizeof loaded.message, format, arguments);
    va_end(arguments);
    return loaded.message;
}

static const char *describe(CUresult (*lookup)(CUresult, const char **), CUresult result) {
    const char *text = NULL;
    return lookup(result, &text) == CUDA_SUCCESS && text ? text : "an unknown error";
}

fusec_status driver_failure(CUresult result, const char *function) {
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return error_set(FAILURE_MEMORY, "the GPU is out of memory (in %s)", function);
    return error_set(FAILURE_SYSTEM, "the CUDA driver failed in %s: %s (%s)", function,
                     describe(driver->cuGetErrorString, result),
                     describe(driver->cuGetErrorName, result));
}

static bool bind_functions(void *library) {
    bool complete = true;
#define BIND(name) complete &= BIND_FUNCTION(library, loaded.driver, name);
    DRIVER_FUNCTIONS(BIND)
#undef BIND
    return complete;
}

static const char *why_not_started(CUresult result) {
    switch (result) {
    case CUDA_ERROR_NO_DEVICE: return "the CUDA driver finds no GPU; is CUDA_VISIBLE_DEVICES set?";
    case CUDA_ERROR_STUB_LIBRARY: return "libcuda.so.1 is the toolkit's stub, and not a driver";
    case CUDA_ERROR_NOT_INITIALIZED:
        return "the CUDA driver did not start, as after a fork from a process that had used "
               "it: " AFTER_FORK;
    default:
        return lasting_message("the CUDA driver did not start: %s",
                               describe(driver->cuGetErrorString, result));
    }
}

// A child has none of the driver's threads. Refusing it here also keeps it from this folder's
// locks, which another thread may have held.
static void refuse_child(void) {
    loaded.problem =
        "CUDA cannot be used after a fork from a process that had used it: " AFTER_FORK;
}

static const char *try_loading(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library)
        return lasting_message("there is no NVIDIA driver (%s)", dlerror());
    if (!bind_functions(library))
        return "the NVIDIA driver is too old: it must be for CUDA 12 or later";
    CUresult result = driver->cuInit(0);
    if (result == CUDA_SUCCESS)
        result = driver->cuDriverGetVersion(&loaded.driver.version);
    if (result == CUDA_SUCCESS)
        result = driver->cuDeviceGetCount(&loaded.driver.gpu_count);
    if (result != CUDA_SUCCESS)
        return why_not_started(result);
    if (driver->version < OLDEST_DRIVER)
        return "the NVIDIA driver is too old: it must be for CUDA 12 or later";
    return pthread_atfork(NULL, NULL, refuse_child) == 0 ? NULL : "out of memory";
}

static void load(void) {
    loaded.problem = try_loading();
}

const char *driver_problem(void) {
    pthread_once(&loaded.once, load);
    return loaded.problem;
}
