#include "frontend/names.h"

#include <string.h>

// Up to this many entries are searched in turn, which spares most calls a hash table.
enum { FEW = 8 };

static bool has_name(const void *entry, const void *name) {
    return strcmp(((const NameEntry *)entry)->name, name) == 0;
}

void *names_find(const NameMap *map, const char *name) {
    if (map->entries.count > FEW) {
        const NameEntry *entry = table_find(&map->table, hash_string(name), has_name, name);
        return entry ? entry->item : NULL;
    }
    FOR_EACH (entry, map->entries)
        if (has_name(entry, name))
            return entry->item;
    return NULL;
}

void names_add(Job *job, NameMap *map, const char *name, void *item) {
    NameEntry *added = NEW(job, NameEntry);
    *added = (NameEntry){name, item};
    VEC_PUSH(job, map->entries, added);
    while (map->entries.count > FEW && map->table.count < (size_t)map->entries.count) {
        NameEntry *entry = map->entries.items[map->table.count];
        table_insert(job, &map->table, hash_string(entry->name), entry);
    }
}

bool is_word(const char *text) {
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789");
    return length > 0 && !text[length] && (text[0] < '0' || text[0] > '9');
}
