// The one allocator: every heap byte of the library's own comes from here.
#ifndef FUSEC_SUPPORT_MEMORY_H
#define FUSEC_SUPPORT_MEMORY_H

#include <stddef.h>

enum { CACHE_LINE = 64 };

// Zeroed. NULL when out of memory.
void *memory_alloc(size_t bytes);

// For tensor data: not zeroed, aligned to a cache line, and on huge pages when it is large.
void *memory_alloc_data(size_t bytes);

// Takes either kind, or NULL.
void memory_free(void *memory);

#endif
