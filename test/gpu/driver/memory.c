#include "test/gpu/driver/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

// The address space is cut into slots. An allocation has whole ones, and starts in the middle of
// its first, no better aligned than CUDA promises.
enum { SLOT_SHIFT = 23, SLOT_COUNT = 1 << 15, PAGE = 4096, ALIGNMENT = 256, CHUNK_SHIFT = 14 };
#define SLOT_BYTES ((size_t)1 << SLOT_SHIFT)

static char *space;
static Allocation *owners[SLOT_COUNT], *allocations;
static bool is_any_open;

static char *map(void *where, size_t bytes, int protection) {
    void *memory =
        mmap(where, bytes, protection,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (where ? MAP_FIXED : 0), -1, 0);
    if (memory == MAP_FAILED)
        give_up("cannot map %zu bytes: %m", bytes);
    return memory;
}

static size_t slot_of(const void *address) {
    return ((uintptr_t)address - (uintptr_t)space) >> SLOT_SHIFT;
}

static size_t slots_for(size_t capacity) {
    return (capacity >> SLOT_SHIFT) + 2;
}

static size_t mapped_bytes(const Allocation *allocation) {
    return allocation->capacity + PAGE;
}

static size_t shadow_bytes(const Allocation *allocation) {
    return allocation->capacity / SHADOWED_BYTES * sizeof(Shadow);
}

static size_t chunk_count(const Allocation *allocation) {
    return (allocation->capacity >> CHUNK_SHIFT) + 1;
}

static void set_open(Allocation *allocation, bool is_open) {
    allocation->is_open = is_open;
    if (mprotect(allocation->start - ALIGNMENT, mapped_bytes(allocation),
                 is_open ? PROT_READ | PROT_WRITE : PROT_NONE) != 0)
        give_up("cannot protect device memory: %m");
}

// Mapping.

// Slots are taken in turn, so that a stale address stays unused for long.
static char *take_slots(size_t count) {
    static size_t next;
    space = space ? space : map(NULL, SLOT_COUNT * SLOT_BYTES, PROT_NONE);
    for (size_t tried = 0, free_run = 0; tried < SLOT_COUNT + count; tried++) {
        if (next == SLOT_COUNT)
            next = free_run = 0;
        free_run = owners[next++] ? 0 : free_run + 1;
        if (free_run == count)
            return space + (next - count) * SLOT_BYTES;
    }
    return NULL;
}

static void own_slots(const Allocation *allocation, Allocation *owner) {
    for (size_t i = 0; i < slots_for(allocation->capacity); i++)
        owners[slot_of(allocation->start) + i] = owner;
}

static char *find_room(const Device *device, size_t capacity) {
    if (device && capacity > device->memory_bytes - device->reserved_bytes)
        return NULL;
    return take_slots(slots_for(capacity));
}

Allocation *map_allocation(Device *device, size_t bytes) {
    if (bytes > SLOT_COUNT * SLOT_BYTES)
        return NULL;
    size_t capacity = (bytes + PAGE - 1) / PAGE * PAGE;
    char *room = find_room(device, capacity);
    if (!room) {
        run_context(NULL);
        empty_pools();
        if (!(room = find_room(device, capacity)))
            return NULL;
    }
    Allocation *allocation = must_allocate(sizeof(Allocation));
    *allocation =
        (Allocation){allocations, room + SLOT_BYTES / 2 + ALIGNMENT, capacity, .device = device};
    own_slots(allocation, allocations = allocation);
    if (!device) {
        set_open(allocation, true);
        return allocation;
    }
    device->reserved_bytes += capacity;
    allocation->is_poisoned = must_allocate(chunk_count(allocation));
    allocation->shadow = (Shadow *)map(NULL, shadow_bytes(allocation), PROT_READ | PROT_WRITE);
    return allocation;
}

void unmap_allocation(Allocation *allocation) {
    Allocation **link = &allocations;
    while (*link != allocation)
        link = &(*link)->next;
    *link = allocation->next;
    own_slots(allocation, NULL);
    map(allocation->start - ALIGNMENT, mapped_bytes(allocation), PROT_NONE);
    if (allocation->device) {
        allocation->device->reserved_bytes -= allocation->capacity;
        munmap(allocation->shadow, shadow_bytes(allocation));
    }
    free(allocation->is_poisoned);
    free(allocation);
}

void unmap_memory_of(CUcontext context) {
    for (Allocation *allocation = allocations, *next = NULL; allocation; allocation = next) {
        next = allocation->next;
        if (allocation->context == context)
            unmap_allocation(allocation);
    }
}

Allocation *newest_allocation(void) {
    return allocations;
}

bool is_pageable(const void *address) {
    return !space || slot_of(address) >= SLOT_COUNT;
}

Allocation *allocation_at(const void *address) {
    return is_pageable(address) ? NULL : owners[slot_of(address)];
}

// Using.

void poison(void *memory, size_t bytes) {
    enum { PATTERN = 0x7ff5 };
    uint16_t *halves = memory;
    for (size_t i = 0; i < bytes / 2; i++)
        halves[i] = PATTERN;
    if (bytes % 2)
        ((unsigned char *)memory)[bytes - 1] = PATTERN & 0xff;
}

void revive(Allocation *allocation, size_t bytes) {
    allocation->live_bytes = bytes;
    if (allocation->device)
        memset(allocation->is_poisoned, false, chunk_count(allocation));
    else
        poison(allocation->start, bytes);
}

static void poison_chunk(Allocation *allocation, size_t chunk) {
    size_t offset = chunk << CHUNK_SHIFT, rest = allocation->capacity - offset;
    poison(allocation->start + offset, rest >> CHUNK_SHIFT ? 1 << CHUNK_SHIFT : rest);
    allocation->is_poisoned[chunk] = true;
}

static Allocation *find_live(const void *address, size_t bytes) {
    Allocation *allocation = allocation_at(address);
    if (!allocation)
        return NULL;
    size_t offset = (uintptr_t)address - (uintptr_t)allocation->start;
    if (offset >= allocation->live_bytes || bytes > allocation->live_bytes - offset)
        return NULL;
    if (!allocation->is_open) {
        set_open(allocation, true);
        is_any_open = true;
    }
    return allocation;
}

Allocation *reach(const void *address, size_t bytes) {
    Allocation *allocation = find_live(address, bytes);
    if (!allocation || !allocation->device)
        return allocation;
    size_t offset = (size_t)((const char *)address - allocation->start);
    for (size_t chunk = offset >> CHUNK_SHIFT; chunk << CHUNK_SHIFT < offset + bytes; chunk++)
        if (!allocation->is_poisoned[chunk])
            poison_chunk(allocation, chunk);
    return allocation;
}

const char *why_unreachable(const void *address) {
    static char text[128];
    const Allocation *allocation = allocation_at(address);
    if (is_pageable(address))
        return "outside the memory that a GPU can address";
    if (!allocation || !allocation->live_bytes)
        return "in memory that was freed, or that the stream has not yet been given";
    if (allocation->device && allocation->device != running_context()->device)
        return "in the memory of another GPU";
    snprintf(text, sizeof text, "at byte %td of an allocation of %zu",
             (const char *)address - allocation->start, allocation->live_bytes);
    return text;
}

void hide_device_memory(void) {
    for (Allocation *each = allocations; each && is_any_open; each = each->next)
        if (each->device && each->is_open)
            set_open(each, false);
    is_any_open = false;
}

// For libraries.

static Allocation *find_operand(const char *what, const void *address, size_t bytes,
                                size_t alignment) {
    Allocation *allocation = find_live(address, bytes);
    if (!allocation || (allocation->device && allocation->device != running_context()->device))
        fail_task(CUDA_ERROR_ILLEGAL_ADDRESS, "%s needs %zu bytes at %p, %s", what, bytes, address,
                  why_unreachable(address));
    else if ((uintptr_t)address % alignment)
        fail_task(CUDA_ERROR_MISALIGNED_ADDRESS, "%s is at %p, not aligned to %zu bytes", what,
                  address, alignment);
    return running_context()->failure ? NULL : allocation;
}

bool gpu_sim_reach(const char *what, const void *address, size_t bytes, size_t alignment) {
    return !bytes || (find_operand(what, address, bytes, alignment) && reach(address, bytes));
}

bool gpu_sim_spoil(const char *what, void *address, size_t bytes, size_t alignment) {
    Allocation *allocation = bytes ? find_operand(what, address, bytes, alignment) : NULL;
    if (!allocation)
        return !bytes;
    size_t end = (size_t)((char *)address - allocation->start) + bytes;
    for (size_t at = end - bytes, next = 0; at < end; at = next) {
        next = ((at >> CHUNK_SHIFT) + 1) << CHUNK_SHIFT;
        if (!allocation->device || allocation->is_poisoned[at >> CHUNK_SHIFT])
            poison(allocation->start + at, (next < end ? next : end) - at);
    }
    return true;
}
