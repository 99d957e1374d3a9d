// The memories in which tensors can lie.
#ifndef FUSEC_RUNTIME_TENSOR_DEVICE_H
#define FUSEC_RUNTIME_TENSOR_DEVICE_H

#include <fusec/fusec.h>

typedef struct Device Device;

// Only its own device can follow the address, but anyone may add to it.
typedef struct {
    const Device *device;
    char *address;
} Place;

// There is one for each device, and it lasts for ever.
struct Device {
    DLDevice id;
    fusec_device back_end; // of the functions that run on it

    // Aligned to a cache line at least.
    fusec_status (*allocate)(const Device *device, size_t bytes, char **address);
    void (*free)(const Device *device, char *address);
    // One of the two is on this device. The host is asked only when both are.
    fusec_status (*copy)(Place to, Place from, size_t bytes);
};

extern const Device host_device;

fusec_status device_find(DLDevice id, const Device **device);

fusec_status device_copy(Place to, Place from, size_t bytes);

static inline Place place_at(Place place, int64_t offset) {
    return (Place){place.device, place.address + offset};
}

#endif
