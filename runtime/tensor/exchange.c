// Sharing memory with the caller and with other libraries.
#include "runtime/error.h"
#include "runtime/tensor/handle.h"
#include "support/memory.h"

static fusec_status find_block(const DLTensor *memory, const Layout *layout, Place *block) {
    TRY(device_find(memory->device, &block->device));
    block->address = tensor_address(memory);
    if (layout_elements(layout) == 0)
        return FUSEC_OK;
    if (!block->address)
        return error_argument("the data of the tensor is NULL");
    if ((uintptr_t)block->address % (uintptr_t)dtype_bytes(layout->dtype) != 0)
        return error_argument("the data of the tensor is not aligned to its element size");
    block->address -= layout->offset;
    return FUSEC_OK;
}

fusec_status fusec_tensor_borrow(const DLTensor *memory, fusec_access allowed,
                                 fusec_destructor *release, void *owner, fusec_tensor **tensor) {
    if (!memory || !tensor)
        return error_null(__func__);
    *tensor = NULL;
    if (allowed != FUSEC_ACCESS_READ && allowed != FUSEC_ACCESS_READ_WRITE)
        return error_argument("memory is lent with FUSEC_ACCESS_READ or FUSEC_ACCESS_READ_WRITE");
    Layout layout;
    size_t bytes = 0;
    TRY(layout_read(memory, &layout, &bytes));
    Loan loan = {.is_writable = allowed != FUSEC_ACCESS_READ, .release = release, .owner = owner};
    TRY(find_block(memory, &layout, &loan.block));
    return handle_create(&layout, bytes, loan.block.device, &loan, tensor);
}

static void delete_imported(void *owner) {
    DLManagedTensor *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

fusec_status fusec_tensor_from_dlpack(DLManagedTensor *managed, fusec_tensor **tensor) {
    if (!managed || !tensor)
        return error_null(__func__);
    return fusec_tensor_borrow(&managed->dl_tensor, FUSEC_ACCESS_READ_WRITE, delete_imported,
                               managed, tensor);
}

static void delete_exported(DLManagedTensor *managed) {
    fusec_tensor_free(managed->manager_ctx);
    memory_free(managed);
}

fusec_status fusec_tensor_to_dlpack(fusec_tensor *tensor, DLDevice device, fusec_access access,
                                    DLManagedTensor **exported) {
    if (!tensor || !exported)
        return error_null(__func__);
    *exported = NULL;
    DLManagedTensor *managed = memory_alloc(sizeof *managed);
    if (!managed)
        return error_no_memory();
    fusec_status status = fusec_tensor_access(tensor, device, access, &managed->dl_tensor);
    if (status != FUSEC_OK) {
        memory_free(managed);
        return status;
    }
    managed->manager_ctx = fusec_tensor_retain(tensor);
    managed->deleter = delete_exported;
    *exported = managed;
    return FUSEC_OK;
}
