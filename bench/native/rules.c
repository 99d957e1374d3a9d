// Whether the speed holds away from the table: at odd sizes, on padded batches, on tiny numbers and
// on long sequences.
#include "bench.h"

#include <fenv.h>
#include <float.h>

// FLOPs, or bytes where there is no product.
static double work_rate(const Entry *entry) {
    return (entry->call->flops ? entry->call->flops : entry->call->bytes) / entry->seconds;
}

void section_sizes(const Bench *bench) {
    static const char *const pairs[][2] = {
        {"gru_selu 200x16x64x50", "gru_selu 200x16x64x48"},
        {"gru_selu 200x16x64x200", "gru_selu 200x16x64x192"},
        {"gru_selu 200x16x64x300", "gru_selu 200x16x64x320"},
        {"gru_selu 1000x1x32x50", "gru_selu 1000x1x32x48"},
        {"gru_selu 200x3x64x128", "gru_selu 200x4x64x128"},
        {"gru_selu 200x7x64x128", "gru_selu 200x8x64x128"},
        {"gru_selu 200x33x64x128", "gru_selu 200x32x64x128"},
        {"lstm 200x7x50x200", "lstm 200x8x48x192"},
        {"cross_entropy 512x50257", "cross_entropy 512x50176"},
    };
    table_begin("Sizes that no tile divides",
                "Workload|ms|Its round neighbour's shape|ms|Share of its rate|At least");
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        Workload odd = workload_named(&bench->workloads, pairs[i][0]);
        Workload even = workload_named(&bench->workloads, pairs[i][1]);
        Entry entries[] = {{.workload = &odd}, {.workload = &even}};
        if (!bench_selects(bench, &odd) || !entries_time(bench, entries, 2))
            continue;
        for (int j = 0; j < 2; j++) {
            table_cell("%s", entries[j].workload->name);
            table_cell("%.4g", 1e3 * entries[j].seconds);
        }
        table_at_least("%.0f%%", 100 * work_rate(&entries[0]) / work_rate(&entries[1]), 75);
        entries_free(entries, 2);
    }
}

void section_lengths(const Bench *bench) {
    static const char *const names[] = {"gru 1000x1x32x64", "gru 200x16x64x128",
                                        "gru 100x64x256x512"};
    table_begin("Time with `lengths`, over the padded run",
                "Workload|Padded ms|Full rows|At most|Ragged rows|At most|Half rows|At most");
    for (int i = 0; i < COUNT_OF(names); i++) {
        Workload row = workload_named(&bench->workloads, names[i]);
        Entry entries[] = {{.workload = &row},
                           {.workload = &row, .setup.lengths = LENGTHS_FULL},
                           {.workload = &row, .setup.lengths = LENGTHS_RAGGED},
                           {.workload = &row, .setup.lengths = LENGTHS_HALF}};
        if (!bench_selects(bench, &row) || !entries_time(bench, entries, 4))
            continue;
        double padded = entries[0].seconds;
        table_cell("%s", row.name);
        table_cell("%.4g", 1e3 * padded);
        table_at_most("%.2f", entries[1].seconds / padded, 1.1);
        table_at_most("%.2f", entries[2].seconds / padded, 1.1);
        table_at_most("%.2f", entries[3].seconds / padded, 0.75); // only if steps are skipped
        entries_free(entries, 4);
    }
}

static bool float_mode_is_default(void) {
    volatile float tiny = FLT_MIN;
    tiny = tiny / 4;
    return tiny * 4 == FLT_MIN && fegetround() == FE_TONEAREST;
}

void section_subnormals(const Bench *bench) {
    static const char *const names[] = {"gru 1000x1x32x64", "gru 200x16x64x128",
                                        "mingru_scan 256x8x512", "biquad 48000x2x4"};
    table_begin("Subnormal data", "Workload|Normal ms|Subnormal ms|Ratio|At most|Caller's mode");
    for (int i = 0; i < COUNT_OF(names); i++) {
        Workload row = workload_named(&bench->workloads, names[i]);
        Entry entries[] = {{.workload = &row}, {.workload = &row, .setup.subnormal = true}};
        if (!bench_selects(bench, &row) || !entries_time(bench, entries, 2))
            continue;
        table_cell("%s", row.name);
        table_cell("%.4g", 1e3 * entries[0].seconds);
        table_cell("%.4g", 1e3 * entries[1].seconds);
        table_at_most("%.2f", entries[1].seconds / entries[0].seconds, 1.2);
        table_cell("%s", float_mode_is_default() ? "kept" : "changed MISS");
        entries_free(entries, 2);
    }
}

static double working_bytes(const Call *call) {
    return (double)(call->scratch_bytes + call->saved_bytes);
}

static void print_scaling(const Bench *bench, const Workload *row, bool train) {
    Workload longer = workload_resized(row, 'T', 10 * row->sizes[0]);
    Entry entries[] = {{.workload = row, .setup.train = train},
                       {.workload = &longer, .setup.train = train}};
    if (!entries_time(bench, entries, 2))
        return;
    double before = working_bytes(entries[0].call), after = working_bytes(entries[1].call);
    table_cell("%s", row->name);
    table_cell("%s", train ? "train" : "forward");
    table_cell("%.4g", 1e3 * entries[0].seconds);
    table_at_most("%.1f", entries[1].seconds / entries[0].seconds, 12);
    table_cell("%.3f", 1e-6 * before);
    table_at_most("%.2f", after == before ? 1 : after / before, train ? 10.5 : 1);
    entries_free(entries, 2);
}

void section_scaling(const Bench *bench) {
    static const char *const names[] = {"gru_selu 1000x1x32x64", "gru_selu 200x16x64x128",
                                        "ln_lstm 200x16x64x128", "mingru 200x16x64x128",
                                        "mamba 256x4x512x16"};
    table_begin("At ten times the steps", "Workload|Pass|ms|Time grows by|At most|"
                                          "Scratch and saved MB|Grows by|At most");
    for (int train = 0; train < 2; train++) {
        for (int i = 0; i < COUNT_OF(names); i++) {
            Workload row = workload_named(&bench->workloads, names[i]);
            if (bench_selects(bench, &row))
                print_scaling(bench, &row, train);
        }
    }
}
