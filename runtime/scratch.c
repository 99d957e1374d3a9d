#include "runtime/scratch.h"

#include "support/memory.h"

#include <stdalign.h>

typedef struct ScratchBlock {
    size_t bytes;
    alignas(CACHE_LINE) char data[];
} ScratchBlock;

static ScratchBlock *take_any(ScratchPool *pool) {
    for (int i = 0; i < SCRATCH_SLOTS; i++) {
        if (!atomic_load_explicit(&pool->slots[i], memory_order_relaxed))
            continue;
        ScratchBlock *block = atomic_exchange(&pool->slots[i], NULL);
        if (block)
            return block;
    }
    return NULL;
}

// A block that is too small is replaced, so there are never more than there were calls at once.
char *scratch_borrow(ScratchPool *pool, size_t bytes) {
    ScratchBlock *block = take_any(pool);
    if (block && block->bytes >= bytes)
        return block->data;
    memory_free(block);
    block = memory_alloc_data(sizeof(ScratchBlock) + bytes);
    if (!block)
        return NULL;
    block->bytes = bytes;
    return block->data;
}

void scratch_return(ScratchPool *pool, char *scratch) {
    ScratchBlock *block = (ScratchBlock *)(scratch - offsetof(ScratchBlock, data));
    for (int i = 0; i < SCRATCH_SLOTS; i++) {
        ScratchBlock *empty = NULL;
        if (atomic_compare_exchange_strong(&pool->slots[i], &empty, block))
            return;
    }
    memory_free(block);
}

void scratch_drain(ScratchPool *pool) {
    for (ScratchBlock *block; (block = take_any(pool));)
        memory_free(block);
}
