#include "test/gpu/driver/context.h"

#include "test/gpu/driver/capture.h"
#include "test/gpu/driver/memory.h"

enum { DEEPEST = 64 };

static _Thread_local CUcontext stack[DEEPEST];
static _Thread_local int depth;

CUcontext current_context(void) {
    return depth ? stack[depth - 1] : NULL;
}

CUresult check_current_context(void) {
    CUcontext context = current_context();
    REQUIRE(context, INVALID_CONTEXT, "no context is current on this thread");
    REQUIRE(is_a(KIND_CONTEXT, context), CONTEXT_IS_DESTROYED, "the context was released");
    return context->failure;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    ENTER(NEEDS_INIT);
    Device *device = NULL;
    TRY(find_device(dev, &device));
    REQUIRE_POINTER(pctx);
    TRY(gpu_sim_ask_for_memory());
    if (device->retainers++ == 0) {
        device->primary = create_object(KIND_CONTEXT, sizeof *device->primary, NULL);
        device->primary->device = device;
        device->primary->legacy = create_stream(device->primary, false);
    }
    *pctx = device->primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    ENTER(NEEDS_INIT);
    Device *device = NULL;
    TRY(find_device(dev, &device));
    REQUIRE(device->retainers > 0, INVALID_CONTEXT, "the context is not retained");
    if (--device->retainers == 0) {
        run_context(device->primary);
        unmap_memory_of(device->primary);
        device->primary->object.kind = KIND_DESTROYED;
    }
    return CUDA_SUCCESS;
}

static CUresult push(CUcontext context) {
    REQUIRE(is_a(KIND_CONTEXT, context), INVALID_CONTEXT, "that is no context");
    if (depth == DEEPEST)
        give_up("%d contexts were pushed and none popped", DEEPEST);
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    ENTER(NEEDS_INIT);
    return push(ctx);
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    ENTER(NEEDS_INIT);
    REQUIRE(depth > 0, INVALID_CONTEXT, "no context is current on this thread");
    if (pctx)
        *pctx = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx) {
    ENTER(NEEDS_INIT);
    REQUIRE(!ctx || is_a(KIND_CONTEXT, ctx), INVALID_CONTEXT, "that is no context");
    depth -= depth > 0;
    return ctx ? push(ctx) : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *pctx) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(pctx);
    *pctx = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(device);
    *device = device_number(current_context()->device);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT);
    TRY(check_no_capture_in(current_context()));
    run_context(current_context());
    trim_pools();
    return current_context()->failure;
}
