// The elements that a tensor and its views share: a block on each device that has been asked for,
// and which of those blocks are current. Any thread may call these.
#ifndef FUSEC_RUNTIME_TENSOR_STORAGE_H
#define FUSEC_RUNTIME_TENSOR_STORAGE_H

#include "runtime/tensor/device.h"
#include "runtime/tensor/layout.h"

typedef struct Storage Storage;

// Memory that is somebody else's.
typedef struct {
    Place block;
    bool is_writable;
    fusec_destructor *release;
    void *owner;
} Loan;

// `whole` is the layout that all views come from. Without a loan, nothing is current yet.
fusec_status storage_create(const Layout *whole, size_t bytes, const Loan *loan, Storage **made);
void storage_retain(Storage *storage);
void storage_release(Storage *storage);

// Gives the view's element [0, 0, ...] on the device, having fetched what the access needs. It
// records no write, so that one which is then refused loses nothing.
fusec_status storage_prepare(Storage *storage, const Layout *view, const Device *device,
                             fusec_access access, Place *place);

// One of these follows the preparing, once the work is queued. The last is for a write that may
// have gone part way.
void storage_note_read(Storage *storage, const Device *device);
void storage_commit(Storage *storage, const Layout *view, const Device *device);
void storage_abandon(Storage *storage, const Layout *view, const Device *device);

bool storage_is_current(Storage *storage, const Device *device);
bool storage_is_writable(const Storage *storage);

#endif
