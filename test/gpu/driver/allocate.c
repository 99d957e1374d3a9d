// Allocating and freeing: at once, or in a stream's order from a pool.
#include "test/gpu/counters.h"
#include "test/gpu/driver/capture.h"
#include "test/gpu/driver/memory.h"

struct CUmemPoolHandle_st {
    Object object;
    Device *device;
    uint64_t threshold;
};

static bool (*ration)(void);

void gpu_sim_ration(bool (*grants)(void)) {
    ration = grants;
}

CUresult gpu_sim_ask_for_memory(void) {
    return !ration || ration() ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

// At once.

static CUresult allocate_now(Device *device, size_t bytes, char **address) {
    TRY(check_unsafe_call());
    REQUIRE(bytes > 0, INVALID_VALUE, "the size is 0");
    TRY(gpu_sim_ask_for_memory());
    Allocation *allocation = map_allocation(device, bytes);
    if (!allocation)
        return CUDA_ERROR_OUT_OF_MEMORY;
    allocation->context = current_context();
    allocation->is_held = true;
    revive(allocation, allocation->held_bytes = bytes);
    *address = allocation->start;
    return CUDA_SUCCESS;
}

static CUresult find_held(const char *address, bool is_on_device, Allocation **found) {
    Allocation *allocation = *found = allocation_at(address);
    REQUIRE(allocation && allocation->start == address && !allocation->device == !is_on_device,
            INVALID_VALUE, "%p is not the start of such an allocation", (const void *)address);
    return CUDA_SUCCESS;
}

static void give_back(Allocation *allocation, Mark freed) {
    allocation->is_held = false;
    allocation->freed = freed;
}

// Only memory that is not from a pool waits for the GPU.
static CUresult free_now(const char *address, bool is_on_device) {
    Allocation *allocation = NULL;
    TRY(check_unsafe_call());
    TRY(find_held(address, is_on_device, &allocation));
    REQUIRE(allocation->is_held, INVALID_VALUE, "%p was freed already", (const void *)address);
    if (allocation->context) {
        run_context(allocation->context);
        unmap_allocation(allocation);
        return current_context()->failure;
    }
    run_until(allocation->given);
    allocation->live_bytes = 0;
    give_back(allocation, (Mark){0});
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(dptr);
    char *address = NULL;
    TRY(allocate_now(current_context()->device, bytesize, &address));
    *dptr = (uintptr_t)address;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) {
    ENTER(NEEDS_CONTEXT);
    return dptr ? free_now(address_of(dptr), true) : CUDA_SUCCESS;
}

// With unified addressing, all page-locked memory is portable and mapped.
CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(pp);
    REQUIRE(Flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED, INVALID_VALUE, "unknown flags %#x", Flags);
    return allocate_now(NULL, bytesize, (char **)pp);
}

CUresult cuMemFreeHost(void *p) {
    ENTER(NEEDS_CONTEXT);
    return p ? free_now(p, false) : CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *pdptr, void *p, unsigned Flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(pdptr && Flags == 0, INVALID_VALUE, "pdptr is NULL, or the flags are not 0");
    const Allocation *allocation = allocation_at(p);
    REQUIRE(allocation && !allocation->device, INVALID_VALUE, "%p is not page-locked", p);
    *pdptr = (uintptr_t)p;
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    ENTER(NEEDS_CONTEXT);
    const Device *device = current_context()->device;
    if (free)
        *free = device->memory_bytes - device->reserved_bytes;
    if (total)
        *total = device->memory_bytes;
    return CUDA_SUCCESS;
}

long gpu_sim_allocations(void) {
    ENTER_AS(__func__, NEEDS_NOTHING, false);
    long count = 0;
    for (const Allocation *each = newest_allocation(); each; each = each->next)
        count += each->device && each->is_held && !each->is_of_graph;
    return count;
}

// Pools.

static CUmemoryPool create_pool(Device *device) {
    CUmemoryPool pool = create_object(KIND_POOL, sizeof *pool, NULL);
    pool->device = device;
    return pool;
}

static CUmemoryPool default_pool(Device *device) {
    return device->default_pool = device->default_pool ? device->default_pool : create_pool(device);
}

static uint64_t bytes_of_pool(CUmemoryPool pool, bool only_held) {
    uint64_t bytes = 0;
    for (const Allocation *each = newest_allocation(); each; each = each->next)
        if (each->pool == pool && (each->is_held || !only_held))
            bytes += only_held ? each->held_bytes : each->capacity;
    return bytes;
}

// With NULL, of all pools.
static void trim(CUmemoryPool pool, uint64_t kept_bytes) {
    uint64_t bytes = pool ? bytes_of_pool(pool, false) : UINT64_MAX;
    for (Allocation *each = newest_allocation(), *next = NULL; each && bytes > kept_bytes;
         each = next) {
        next = each->next;
        if (each->pool && (each->pool == pool || !pool) && !each->is_held && is_past(each->freed)) {
            bytes -= each->capacity;
            unmap_allocation(each);
        }
    }
}

void trim_pools(void) {
    FOR_EACH_OBJECT(CUmemoryPool, pool, KIND_POOL)
    if (pool->threshold < UINT64_MAX)
        trim(pool, pool->threshold);
}

void empty_pools(void) {
    trim(NULL, 0);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *poolProps) {
    ENTER(NEEDS_INIT);
    REQUIRE_POINTER(pool);
    REQUIRE(poolProps && poolProps->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                poolProps->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
            INVALID_VALUE, "a pool must be of pinned memory on a device");
    Device *device = NULL;
    TRY(find_device(poolProps->location.id, &device));
    TRY(check_unsafe_call());
    TRY(gpu_sim_ask_for_memory());
    *pool = create_pool(device);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    ENTER(NEEDS_INIT);
    REQUIRE(is_a(KIND_POOL, pool) && pool != pool->device->default_pool, INVALID_VALUE,
            "that is no pool that can be destroyed");
    pool->object.kind = KIND_DESTROYED;
    trim(pool, pool->threshold = 0);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t minBytesToKeep) {
    ENTER(NEEDS_INIT);
    REQUIRE(is_a(KIND_POOL, pool), INVALID_VALUE, "that is no pool");
    trim(pool, minBytesToKeep);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void *value) {
    ENTER(NEEDS_INIT);
    REQUIRE(is_a(KIND_POOL, pool) && value, INVALID_VALUE, "there is no pool, or no value");
    if (attr != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        give_up("setting attribute %d of a pool is not simulated", attr);
    pool->threshold = *(cuuint64_t *)value;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attr, void *value) {
    ENTER(NEEDS_INIT);
    REQUIRE(is_a(KIND_POOL, pool) && value, INVALID_VALUE, "there is no pool, or no value");
    if (attr != CU_MEMPOOL_ATTR_USED_MEM_CURRENT && attr != CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
        give_up("attribute %d of a pool is not simulated", attr);
    *(cuuint64_t *)value = bytes_of_pool(pool, attr == CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
    return CUDA_SUCCESS;
}

// In a stream's order.

typedef struct {
    Allocation *allocation;
    size_t bytes; // 0 to free it
} Change;

static void run_change(const void *data) {
    const Change *change = data;
    if (!change->bytes && !change->allocation->live_bytes)
        fail_task(CUDA_ERROR_ILLEGAL_ADDRESS, "%p is freed before the stream has been given it",
                  (void *)change->allocation->start);
    revive(change->allocation, change->bytes);
}

static Mark submit_change(const char *function, CUstream stream, Change change) {
    Task *task = create_task(function, run_change, &change, sizeof change);
    *(change.bytes ? &task->allocates : &task->frees) = change.allocation;
    submit(stream, task);
    return stream->capture ? (Mark){0} : (Mark){stream, stream->queued};
}

static Allocation *find_reusable(CUmemoryPool pool, size_t bytes, CUstream stream) {
    for (Allocation *each = newest_allocation(); each; each = each->next)
        if (each->pool == pool && !each->is_held && bytes <= each->capacity &&
            each->capacity - bytes <= bytes + 4096 &&
            (each->freed.stream == stream || is_past(each->freed)))
            return each;
    return NULL;
}

// What a graph allocates has its address for good, and is held only once the graph is launched.
static CUresult allocate_in_order(const char *function, CUdeviceptr *pointer, size_t bytes,
                                  CUmemoryPool pool, CUstream stream) {
    REQUIRE_POINTER(pointer);
    *pointer = 0;
    if (bytes == 0)
        return CUDA_SUCCESS;
    TRY(gpu_sim_ask_for_memory());
    Allocation *allocation = stream->capture ? NULL : find_reusable(pool, bytes, stream);
    if (!allocation && !(allocation = map_allocation(pool->device, bytes)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    allocation->is_of_graph = stream->capture != NULL;
    allocation->pool = stream->capture ? NULL : pool;
    allocation->is_held = !stream->capture;
    allocation->held_bytes = bytes;
    allocation->given = submit_change(function, stream, (Change){allocation, bytes});
    *pointer = (uintptr_t)allocation->start;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *dptr, size_t bytesize, CUmemoryPool pool,
                                 CUstream hStream) {
    ENTER(NEEDS_INIT);
    REQUIRE(is_a(KIND_POOL, pool), INVALID_VALUE, "that is no pool");
    TRY(open_stream(&hStream));
    return allocate_in_order(__func__, dptr, bytesize, pool, hStream);
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream) {
    ENTER(NEEDS_INIT);
    TRY(open_stream(&hStream));
    CUmemoryPool pool = default_pool(hStream->object.context->device);
    return allocate_in_order(__func__, dptr, bytesize, pool, hStream);
}

CUresult cuMemFreeAsync(CUdeviceptr dptr, CUstream hStream) {
    ENTER(NEEDS_INIT);
    TRY(open_stream(&hStream));
    if (!dptr)
        return CUDA_SUCCESS;
    Allocation *allocation = NULL;
    TRY(find_held(address_of(dptr), true, &allocation));
    if (hStream->capture) {
        REQUIRE(allocation->is_of_graph, INVALID_VALUE,
                "a capturing stream can free only what a graph allocates");
        submit_change(__func__, hStream, (Change){allocation, 0});
        return CUDA_SUCCESS;
    }
    REQUIRE(allocation->is_held, INVALID_VALUE, "%#llx was freed already", dptr);
    if (allocation->context) {
        allocation->context = NULL;
        allocation->pool = default_pool(allocation->device);
    }
    give_back(allocation, submit_change(__func__, hStream, (Change){allocation, 0}));
    return CUDA_SUCCESS;
}
