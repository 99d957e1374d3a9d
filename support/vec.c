#include "support/vec.h"

#include <limits.h>
#include <string.h>

void *vec_grow(Job *job, const void *items, int *capacity, size_t size) {
    if (*capacity > INT_MAX / 2)
        job_fail(job, FAILURE_MEMORY, "out of memory");
    int larger = *capacity ? 2 * *capacity : 4;
    void *moved = job_alloc(job, (size_t)larger, size);
    if (items)
        memcpy(moved, items, (size_t)*capacity * size);
    *capacity = larger;
    return moved;
}
