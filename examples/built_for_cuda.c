// Runs a GRU that was built ahead of time for a GPU, with nothing but NVIDIA's driver:
//
//   fusec build gru_selu.fuse --dim I=64 --dim H=128 --arch sm_90 -o gru.cubin
//   cc built_for_cuda.c gru.c -I/usr/local/cuda/include -lcuda
#include "gru.h"

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STEPS = 3, INPUTS = 64, HIDDEN = 128, GATES = 3 * HIDDEN };

#define CHECK(call) check((int)(call), #call)

static void check(int status, const char *call) {
    if (status == 0)
        return;
    fprintf(stderr, "%s failed with status %d\n", call, status);
    exit(1);
}

// On the GPU, and 0.01 throughout.
static float *tensor(size_t count) {
    const float value = 0.01F;
    unsigned bits = 0;
    memcpy(&bits, &value, sizeof bits);
    CUdeviceptr memory = 0;
    CHECK(cuMemAlloc(&memory, count * sizeof value));
    CHECK(cuMemsetD32Async(memory, bits, count, NULL));
    return (float *)(uintptr_t)memory;
}

int main(void) {
    CUdevice device = 0;
    CUcontext context = NULL;
    CHECK(cuInit(0));
    CHECK(cuDeviceGet(&device, 0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));

    CUstream stream = NULL;
    size_t bytes = gru_gru_selu_scratch_bytes(STEPS, 1);
    float *scratch = tensor(bytes / sizeof(float) + 1);
    float *w_ih = tensor((size_t)GATES * INPUTS), *w_hh = tensor((size_t)GATES * HIDDEN);
    float *b_ih = tensor(GATES), *b_hh = tensor(GATES), *h = tensor(HIDDEN);
    float *x = tensor((size_t)STEPS * INPUTS), *y = tensor((size_t)STEPS * HIDDEN);

    gru_module *module = NULL;
    CHECK(gru_load(&module));
    CHECK(gru_gru_selu_pack(module, stream, w_ih, w_hh));
    CHECK(gru_gru_selu(module, stream, scratch, bytes, STEPS, 1, x, h, b_ih, b_hh, y, h));
    CHECK(gru_wait(module, stream));
    gru_unload(module);

    float first = 0;
    CHECK(cuMemcpyDtoH(&first, (CUdeviceptr)(uintptr_t)h, sizeof first));
    printf("h[0] = %.6f\n", (double)first);
    return 0;
}
