#include "support/table.h"

void *table_find(const Table *table, uint64_t hash, bool (*matches)(const void *, const void *),
                 const void *key) {
    if (table->count == 0)
        return NULL;
    for (size_t at = hash;; at++) {
        const TableSlot *slot = &table->slots[at & (table->capacity - 1)];
        if (!slot->item || (slot->hash == hash && matches(slot->item, key)))
            return slot->item;
    }
}

static void place(Table *table, TableSlot slot) {
    size_t at = slot.hash;
    while (table->slots[at & (table->capacity - 1)].item)
        at++;
    table->slots[at & (table->capacity - 1)] = slot;
    table->count++;
}

void table_insert(Job *job, Table *table, uint64_t hash, void *item) {
    if (2 * table->count >= table->capacity) {
        Table larger = {.capacity = table->capacity ? 4 * table->capacity : 16};
        larger.slots = NEW_ARRAY(job, TableSlot, larger.capacity);
        for (size_t i = 0; i < table->capacity; i++)
            if (table->slots[i].item)
                place(&larger, table->slots[i]);
        *table = larger;
    }
    place(table, (TableSlot){hash, item});
}

uint64_t hash_mix(uint64_t hash, uint64_t value) {
    hash = (hash * 31 + value + 1) * 0x9E3779B97F4A7C15U;
    return hash ^ (hash >> 32);
}

uint64_t hash_string(const char *string) {
    uint64_t hash = 0;
    for (; *string; string++)
        hash = hash_mix(hash, (unsigned char)*string);
    return hash;
}
