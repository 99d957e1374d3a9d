#include "test/unit/scarce.h"

#include "support/job.h"
#include "test/unit/api.h"

#include <fcntl.h>

enum { MOST_SITES = 4096, MOST_FILES = 64 };

ScarceHeap heap;
static const void *sites[MOST_SITES];

void *real_alloc(size_t bytes) __asm__("__real_memory_alloc");
void *real_alloc_data(size_t bytes) __asm__("__real_memory_alloc_data");
void real_free(void *memory) __asm__("__real_memory_free");
void *counted_alloc(size_t bytes) __asm__("__wrap_memory_alloc");
void *counted_alloc_data(size_t bytes) __asm__("__wrap_memory_alloc_data");
void counted_free(void *memory) __asm__("__wrap_memory_free");

static bool grant(void) {
    bool granted = ++heap.requests != heap.refused;
    heap.live += granted;
    heap.has_refused |= !granted;
    return granted;
}

void *counted_alloc(size_t bytes) {
    return grant() ? real_alloc(bytes) : NULL;
}

void *counted_alloc_data(size_t bytes) {
    return grant() ? real_alloc_data(bytes) : NULL;
}

void counted_free(void *memory) {
    heap.live -= memory != NULL;
    real_free(memory);
}

void *real_job_alloc(Job *job, size_t count, size_t size) __asm__("__real_job_alloc");
void *real_job_copy(Job *job, const void *items, size_t count,
                    size_t size) __asm__("__real_job_copy");
void *real_vec_grow(Job *job, const void *items, int *capacity,
                    size_t size) __asm__("__real_vec_grow");
void *met_job_alloc(Job *job, size_t count, size_t size) __asm__("__wrap_job_alloc");
void *met_job_copy(Job *job, const void *items, size_t count,
                   size_t size) __asm__("__wrap_job_copy");
void *met_vec_grow(Job *job, const void *items, int *capacity,
                   size_t size) __asm__("__wrap_vec_grow");
char *met_job_format(Job *job, const char *format, ...) __asm__("__wrap_job_format");

// A job takes its memory in chunks, so most of these places would otherwise never fail.
static void meet(Job *job, const void *site) {
    if (!heap.refuses_sites)
        return;
    size_t at = (uintptr_t)site % MOST_SITES;
    while (sites[at] && sites[at] != site)
        at = (at + 1) % MOST_SITES;
    if (sites[at])
        return;
    assert_true(++heap.site_count < MOST_SITES);
    sites[at] = site;
    heap.has_refused = true;
    real_job_alloc(job, SIZE_MAX, 1);
}

void *met_job_alloc(Job *job, size_t count, size_t size) {
    meet(job, __builtin_return_address(0));
    return real_job_alloc(job, count, size);
}

void *met_job_copy(Job *job, const void *items, size_t count, size_t size) {
    meet(job, __builtin_return_address(0));
    return real_job_copy(job, items, count, size);
}

void *met_vec_grow(Job *job, const void *items, int *capacity, size_t size) {
    meet(job, __builtin_return_address(0));
    return real_vec_grow(job, items, capacity, size);
}

char *met_job_format(Job *job, const char *format, ...) {
    meet(job, __builtin_return_address(0));
    va_list arguments;
    va_start(arguments, format);
    char *text = job_vformat(job, format, arguments);
    va_end(arguments);
    return text;
}

int64_t count_held(void) {
    int64_t count = heap.live;
    for (int file = 0; file < MOST_FILES; file++)
        count += fcntl(file, F_GETFD) >= 0;
    return count;
}

bool ran_out(fusec_status status) {
    if (status != FUSEC_OK) {
        assert_error(status, FUSEC_ERROR_MEMORY, "out of memory");
        assert_true(heap.has_refused);
    }
    heap.has_refused = false;
    return status != FUSEC_OK;
}
