// Checking each load and store of a kernel: its bounds, its alignment, and races.
#include "test/gpu/driver/grid.h"
#include "test/gpu/driver/memory.h"

#include <stdio.h>
#include <string.h>

enum { WIDEST_ACCESS = 16, NEAR_SHARED = 1 << 18 };

// A store that races only with another is harmless if both are of the same value.
static struct {
    const void *address; // or NULL
    size_t bytes;
    char before[256];
    Race race;
    bool is_shared;
} doubted;

static const char *const verbs[] = {"reads", "writes", "updates"};

static _Noreturn void report_race(Race race, AccessKind kind, const void *address, bool is_shared) {
    char other[64] = "another block", place[128];
    if (race.thread == SEVERAL_THREADS)
        snprintf(other, sizeof other, "another thread of the block");
    else if (race.thread >= 0)
        snprintf(other, sizeof other, "thread %d", race.thread);
    const Allocation *allocation = allocation_at(address);
    if (is_shared)
        snprintf(place, sizeof place, "byte %td of shared memory",
                 (const char *)address - surroundings.shared);
    else
        snprintf(place, sizeof place, "byte %td of an allocation of %zu",
                 (const char *)address - allocation->start, allocation->live_bytes);
    fail_thread(CUDA_ERROR_LAUNCH_FAILED, "a race: it %s %s, which %s %s with no barrier between",
                verbs[kind], place, other, verbs[race.is_with_write]);
}

void settle_store(void) {
    const void *address = doubted.address;
    doubted.address = NULL;
    if (address && !running_context()->failure &&
        memcmp(address, doubted.before, doubted.bytes) != 0)
        report_race(doubted.race, ACCESS_WRITE, address, doubted.is_shared);
}

static void judge(Race race, const void *address, size_t bytes, AccessKind kind, bool is_shared) {
    if (kind != ACCESS_WRITE || !race.is_with_write || bytes > sizeof doubted.before)
        report_race(race, kind, address, is_shared);
    doubted.address = address;
    doubted.bytes = bytes;
    doubted.race = race;
    doubted.is_shared = is_shared;
    memcpy(doubted.before, address, bytes);
}

static _Noreturn void report_address(const void *address, size_t bytes, AccessKind kind) {
    ptrdiff_t offset = (intptr_t)address - (intptr_t)surroundings.shared;
    if (offset > -NEAR_SHARED && offset < NEAR_SHARED)
        fail_thread(CUDA_ERROR_ILLEGAL_ADDRESS,
                    "it %s %zu bytes at byte %td of %zu of shared memory", verbs[kind], bytes,
                    offset, surroundings.shared_bytes);
    fail_thread(CUDA_ERROR_ILLEGAL_ADDRESS, "it %s %zu bytes at %p, %s", verbs[kind], bytes,
                address, why_unreachable(address));
}

void check_access(const void *address, unsigned long bytes, AccessKind kind) {
    if (doubted.address && kind != ACCESS_READ)
        settle_store();
    size_t offset = (uintptr_t)address - (uintptr_t)surroundings.shared;
    bool is_shared =
        offset < surroundings.shared_bytes && offset + bytes <= surroundings.shared_bytes;
    Shadow *shadow = surroundings.shared_shadow;
    if (!is_shared) {
        const Allocation *allocation = reach(address, bytes);
        if (!allocation || (allocation->device && allocation->device != surroundings.device))
            report_address(address, bytes, kind);
        offset = (size_t)((const char *)address - allocation->start);
        shadow = allocation->shadow;
    }
    // A structure of another size is moved in pieces that its own alignment allows.
    size_t alignment = bytes & (bytes - 1) ? 1 : bytes < WIDEST_ACCESS ? bytes : WIDEST_ACCESS;
    if ((uintptr_t)address & (alignment - 1))
        fail_thread(CUDA_ERROR_MISALIGNED_ADDRESS, "it %s %lu bytes at %p, which is misaligned",
                    verbs[kind], bytes, address);
    if (!shadow) // the host's memory
        return;
    Race race = note_access(shadow, offset, bytes, kind, is_shared, &surroundings.now);
    if (race.is_found)
        judge(race, address, bytes, kind, is_shared);
}
