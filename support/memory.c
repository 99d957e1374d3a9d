#include "support/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

void *memory_alloc(size_t bytes) {
    return calloc(1, bytes ? bytes : 1);
}

void *memory_alloc_data(size_t bytes) {
    void *memory = NULL;
    size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE;
    if (posix_memalign(&memory, alignment, bytes ? bytes : 1) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    // Only advice: a fresh buffer's first use is otherwise bound by page faults.
    if (alignment == HUGE_PAGE)
        (void)madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

void memory_free(void *memory) {
    free(memory);
}
