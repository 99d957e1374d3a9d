#include "test/gpu/tests/fixture.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

CUcontext contexts[2];

int open_gpus(void **state) {
    (void)state;
    setenv("GPU_SIM_DEVICES", "sm_90:2,sm_80", 1);
    setenv("GPU_SIM_MEMORY_MIB", "64", 1);
    unsetenv("GPU_SIM_ABORT");
    return cuInit(0) || cuDevicePrimaryCtxRetain(&contexts[0], 0) ||
           cuDevicePrimaryCtxRetain(&contexts[1], 1) || cuCtxSetCurrent(contexts[0]);
}

int close_gpus(void **state) {
    (void)state;
    return cuCtxSetCurrent(NULL) || cuDevicePrimaryCtxRelease(0) || cuDevicePrimaryCtxRelease(1);
}

void reopen_gpus(void) {
    OK(close_gpus(NULL));
    OK(open_gpus(NULL));
}

static FILE *heard;
static int real_errors;

void start_listening(void) {
    heard = tmpfile();
    assert_non_null(heard);
    real_errors = dup(STDERR_FILENO);
    dup2(fileno(heard), STDERR_FILENO);
}

const char *stop_listening(void) {
    static char text[4096];
    dup2(real_errors, STDERR_FILENO);
    close(real_errors);
    rewind(heard);
    text[fread(text, 1, sizeof text - 1, heard)] = 0;
    fclose(heard);
    return text;
}

void assert_says(const char *complaint, const char *words) {
    if (!strstr(complaint, words))
        fail_msg("expected '%s' in '%s'", words, complaint);
}

void *upload(const void *values, size_t bytes) {
    CUdeviceptr memory = 0;
    OK(cuMemAlloc(&memory, bytes));
    if (values)
        OK(cuMemcpyHtoD(memory, values, bytes));
    return (void *)(uintptr_t)memory; // NOLINT(performance-no-int-to-ptr)
}

void download(void *values, const void *memory, size_t bytes) {
    OK(cuMemcpyDtoH(values, (uintptr_t)memory, bytes));
}

void assert_floats(const void *memory, const float *expected, size_t count) {
    for (size_t i = 0; i < count; i++) {
        float value = 0;
        download(&value, (const float *)memory + i, sizeof value);
        if (isnan(expected[i]) ? !isnan(value)
                               : !(fabsf(value - expected[i]) <= 1e-6f * fabsf(expected[i])))
            fail_msg("element %zu is %.9g, not %.9g", i, value, expected[i]);
    }
}
