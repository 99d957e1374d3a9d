#include "test/gpu/driver/races.h"

enum { ALL_BYTES = (1 << SHADOWED_BYTES) - 1 };

static inline bool is_unordered(Touch earlier, bool is_shared, const Moment *now) {
    if (earlier.span >= now->warp_start)
        return earlier.span == now->span && earlier.thread != now->thread;
    if (earlier.span >= now->block_start)
        return earlier.span >= now->barrier_start;
    return !is_shared && earlier.span >= now->grid_start;
}

static Race race_with(Touch earlier, bool is_write, const Moment *now) {
    return (Race){true, is_write, earlier.span >= now->block_start ? earlier.thread : -1};
}

static void remember(Touch *kept, Touch touch) {
    if (kept->span == touch.span && kept->thread == touch.thread)
        touch.bytes |= kept->bytes;
    *kept = touch;
}

// Of the reads, one is kept that the most writes would race with.
static void remember_read(Touch *kept, Touch touch, bool is_shared, const Moment *now) {
    if (!is_unordered(*kept, is_shared, now) || !(kept->bytes & touch.bytes)) {
        remember(kept, touch);
    } else if (kept->span == touch.span) {
        kept->thread = SEVERAL_THREADS;
        kept->bytes &= touch.bytes;
    }
}

static Race note_word(Shadow *shadow, Touch touch, AccessKind kind, bool is_shared,
                      const Moment *now) {
    if (kind == ACCESS_ATOMIC)
        shadow->write = (Touch){now->span, ATOMIC_THREAD, 0};
    // Volatile accesses cannot be told from others, so a word that has seen an atomic is exempt.
    if (shadow->write.thread == ATOMIC_THREAD && shadow->write.span >= now->launch_start)
        return (Race){0};
    Race race = {0};
    if (shadow->write.bytes & touch.bytes && is_unordered(shadow->write, is_shared, now))
        race = race_with(shadow->write, true, now);
    if (kind == ACCESS_READ) {
        remember_read(&shadow->read, touch, is_shared, now);
        return race;
    }
    if (shadow->read.bytes & touch.bytes && is_unordered(shadow->read, is_shared, now))
        race = race_with(shadow->read, false, now);
    remember(&shadow->write, touch);
    return race;
}

// The usual case: a word that is final, and whose kept read this one would not change.
static inline bool is_routine_read(const Shadow *shadow, bool is_shared, const Moment *now) {
    Touch read = shadow->read;
    return !is_unordered(shadow->write, is_shared, now) && read.bytes == ALL_BYTES &&
           (read.span == now->span ? read.thread == SEVERAL_THREADS
                                   : is_unordered(read, is_shared, now));
}

Race note_access(Shadow *shadows, size_t offset, size_t bytes, AccessKind kind, bool is_shared,
                 const Moment *now) {
    Race worst = {0};
    for (size_t end = offset + bytes, count = 0; offset < end; offset += count) {
        size_t first = offset % SHADOWED_BYTES;
        count = end - offset < SHADOWED_BYTES - first ? end - offset : SHADOWED_BYTES - first;
        Shadow *shadow = &shadows[offset / SHADOWED_BYTES];
        if (kind == ACCESS_READ && is_routine_read(shadow, is_shared, now))
            continue;
        Touch touch = {now->span, (unsigned)now->thread, ((1u << count) - 1) << first};
        Race race = note_word(shadow, touch, kind, is_shared, now);
        if (race.is_found && (!worst.is_found || worst.is_with_write))
            worst = race;
    }
    return worst;
}
