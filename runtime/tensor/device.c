#include "runtime/tensor/device.h"

#include "runtime/error.h"
#include "support/memory.h"

#include <string.h>

static fusec_status host_allocate(const Device *device, size_t bytes, char **address) {
    (void)device;
    *address = memory_alloc_data(bytes);
    return *address ? FUSEC_OK
                    : error_set(FAILURE_MEMORY, "out of memory for a tensor of %zu bytes", bytes);
}

static void host_free(const Device *device, char *address) {
    (void)device;
    memory_free(address);
}

static fusec_status host_copy(Place to, Place from, size_t bytes) {
    memcpy(to.address, from.address, bytes);
    return FUSEC_OK;
}

const Device host_device = {{kDLCPU, 0}, FUSEC_DEVICE_CPU, host_allocate, host_free, host_copy};

fusec_status device_find(DLDevice id, const Device **device) {
    *device = &host_device;
    if (id.device_type == kDLCPU || id.device_type == kDLCUDAHost)
        return FUSEC_OK;
    if (id.device_type == kDLCUDA)
        return error_set(FAILURE_SYSTEM, "this build has no CUDA back end");
    return error_argument("DLPack device type %d is not supported", (int)id.device_type);
}

fusec_status device_copy(Place to, Place from, size_t bytes) {
    const Device *copier = to.device == &host_device ? from.device : to.device;
    return copier->copy(to, from, bytes);
}
