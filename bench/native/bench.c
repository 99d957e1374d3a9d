#include "bench.h"

#include <stdlib.h>

bool bench_selects(const Bench *bench, const Workload *workload) {
    return regexec(&bench->filter, workload->name, 0, NULL, 0) == 0;
}

static bool create_calls(const Bench *bench, Entry *entries, int count) {
    for (int i = 0; i < count; i++) {
        if (!entries[i].setup.threads)
            entries[i].setup.threads = bench->threads;
        entries[i].call = call_create(entries[i].workload, entries[i].setup);
        if (!entries[i].call) {
            entries_free(entries, i);
            return false;
        }
    }
    return true;
}

bool entries_time(const Bench *bench, Entry *entries, int count) {
    if (!create_calls(bench, entries, count))
        return false;
    Contender *contenders = allocate((size_t)count * sizeof *contenders);
    for (int i = 0; i < count; i++)
        contenders[i] = (Contender){.run = call_run, .data = entries[i].call};
    time_in_turns(&bench->timing, contenders, count);
    for (int i = 0; i < count; i++)
        entries[i].seconds = contenders[i].seconds;
    free(contenders);
    return true;
}

void entries_free(Entry *entries, int count) {
    for (int i = 0; i < count; i++)
        call_free(entries[i].call);
}
