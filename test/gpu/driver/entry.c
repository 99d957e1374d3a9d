#include "test/gpu/driver/entry.h"

#include "test/gpu/counters.h"
#include "test/gpu/driver/context.h"
#include "test/gpu/driver/memory.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *entered_function;
static bool is_initialized, is_forked;
static Object *newest[KIND_COUNT];

long setting(const char *name, long otherwise) {
    const char *text = getenv(name);
    if (!text || !*text)
        return otherwise;
    char *end = NULL;
    long number = strtol(text, &end, 10);
    if (*end || number < 0)
        give_up("%s must be a number, not '%s'", name, text);
    return number;
}

// Complaints.

static void say(const char *function, const char *format, va_list arguments) {
    char reason[4096];
    vsnprintf(reason, sizeof reason, format, arguments);
    fprintf(stderr, "gpu-sim: %s: %s\n", function, reason);
    if (setting("GPU_SIM_ABORT", 0))
        abort();
}

void gpu_sim_complain(const char *function, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(function, format, arguments);
    va_end(arguments);
}

void complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(entered_function, format, arguments);
    va_end(arguments);
}

// Entering.

// A child of fork takes no lock, since a thread that it lacks may hold it.
CUresult enter(const char *function, Needs needs, bool is_traced) {
    if (is_forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    pthread_mutex_lock(&lock);
    entered_function = function;
    if (is_traced)
        gpu_sim_trace(function, NULL);
    if (needs >= NEEDS_INIT)
        REQUIRE(is_initialized, NOT_INITIALIZED, "cuInit has not succeeded");
    return needs == NEEDS_CONTEXT ? check_current_context() : CUDA_SUCCESS;
}

void leave(const CUresult *entered) {
    (void)entered;
    if (is_forked)
        return;
    hide_device_memory();
    pthread_mutex_unlock(&lock);
}

static void note_fork(void) {
    is_forked = true;
}

CUresult cuInit(unsigned Flags) {
    ENTER(NEEDS_NOTHING);
    REQUIRE(Flags == 0, INVALID_VALUE, "the flags must be 0");
    if (!is_initialized && find_devices() > 0)
        is_initialized = pthread_atfork(NULL, NULL, note_fork) == 0;
    return is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    if (!driverVersion)
        return CUDA_ERROR_INVALID_VALUE;
    *driverVersion = (int)setting("GPU_SIM_DRIVER_VERSION", CUDA_VERSION);
    return CUDA_SUCCESS;
}

// Handles.

void *create_object(Kind kind, size_t bytes, CUcontext context) {
    Object *object = must_allocate(bytes);
    *object = (Object){kind, newest[kind], context};
    return newest[kind] = object;
}

bool is_a(Kind kind, const void *handle) {
    const Object *object = handle;
    return object && object->kind == kind &&
           (!object->context || object->context->object.kind == KIND_CONTEXT);
}

void *newest_object(Kind kind) {
    return newest[kind];
}

// A function goes with its module.
long gpu_sim_handles(void) {
    ENTER_AS(__func__, NEEDS_NOTHING, false);
    long count = 0;
    for (Kind kind = KIND_STREAM; kind < KIND_COUNT; kind++)
        for (const Object *each = newest[kind]; each; each = each->older)
            count += kind != KIND_FUNCTION && is_a(kind, each);
    return count;
}
