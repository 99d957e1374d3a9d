// Scratch that is lent to calls and kept between them, since fresh memory is bound by page faults.
// Any thread may borrow and return, and none waits.
#ifndef FUSEC_RUNTIME_SCRATCH_H
#define FUSEC_RUNTIME_SCRATCH_H

#include <stdatomic.h>
#include <stddef.h>

enum { SCRATCH_SLOTS = 64 };

// A zeroed one is empty.
typedef struct {
    _Atomic(struct ScratchBlock *) slots[SCRATCH_SLOTS];
} ScratchPool;

// Aligned to a cache line. NULL when out of memory.
char *scratch_borrow(ScratchPool *pool, size_t bytes);
void scratch_return(ScratchPool *pool, char *scratch);

// Frees all that has been returned.
void scratch_drain(ScratchPool *pool);

#endif
