// How close each workload comes to the machine's limits, forward and in training.
#include "bench.h"

#include <math.h>

static const double FORWARD_COMPILE_SECONDS = 0.5, TRAINING_COMPILE_SECONDS = 1;

// Five columns: the name, the time, the two rates, and which limit would take the longer.
// Returns the share of that limit, in percent.
static double print_rates(const Bench *bench, const Entry *entry) {
    bool one_core = entry->workload->cores == 1;
    const Limits *limits = one_core ? &bench->one_core : &bench->all_threads;
    const Call *call = entry->call;
    double computing = call->flops / limits->flops, moving = call->bytes / limits->bytes;
    table_cell("%s", entry->workload->name);
    table_cell("%.4g", 1e3 * entry->seconds);
    table_cell("%.1f", 1e-9 * call->flops / entry->seconds);
    table_cell("%.1f", 1e-9 * call->bytes / entry->seconds);
    table_cell("%s%s", computing > moving ? "FMA" : "memory", one_core ? " x1" : "");
    return 100 * fmax(computing, moving) / entry->seconds;
}

void section_forward(const Bench *bench) {
    table_begin("Forward", "Workload|ms|GFLOP/s|GB/s|Limit|Share|At least|Scratch MB|"
                           "Compile s|At most");
    for (int i = 0; i < bench->workloads.row_count; i++) {
        Entry entry = {.workload = &bench->workloads.rows[i]};
        if (!bench_selects(bench, entry.workload) || !entries_time(bench, &entry, 1))
            continue;
        table_at_least("%.0f%%", print_rates(bench, &entry), 100 * entry.workload->share);
        table_cell("%.2f", 1e-6 * (double)entry.call->scratch_bytes);
        table_at_most("%.2f", entry.call->compile_seconds, FORWARD_COMPILE_SECONDS);
        entries_free(&entry, 1);
    }
}

void section_train(const Bench *bench) {
    table_begin("Forward and backward", "Workload|ms|GFLOP/s|GB/s|Limit|Share|Over forward|"
                                        "At most|Saved MB|Scratch MB|Compile s|At most");
    for (int i = 0; i < bench->workloads.row_count; i++) {
        const Workload *row = &bench->workloads.rows[i];
        Entry entries[] = {{.workload = row, .setup.train = true}, {.workload = row}};
        if (!bench_selects(bench, row) || !entries_time(bench, entries, 2))
            continue;
        const Call *training = entries[0].call;
        table_cell("%.0f%%", print_rates(bench, &entries[0]));
        table_at_most("%.2f", entries[0].seconds / entries[1].seconds, row->train_cost);
        table_cell("%.1f", 1e-6 * (double)training->saved_bytes);
        table_cell("%.1f", 1e-6 * (double)training->scratch_bytes);
        table_at_most("%.2f", training->compile_seconds, TRAINING_COMPILE_SECONDS);
        entries_free(entries, 2);
    }
}

// The greatest difference in any gradient, over that gradient's greatest element.
static double gradient_difference(const Pass *left, const Pass *right) {
    double worst = 0;
    for (int i = 0; i < left->result_count; i++) {
        const float *a = left->results[i]->data, *b = right->results[i]->data;
        double difference = 0, largest = 0;
        for (int64_t at = tensor_count(left->results[i]) - 1; at >= 0; at--) {
            difference = fmax(difference, fabsf(a[at] - b[at]));
            largest = fmax(largest, fabsf(a[at]));
        }
        worst = fmax(worst, difference / largest);
    }
    return worst;
}

void section_checkpoint(const Bench *bench) {
    static const char *const names[] = {"gru 10000x1x32x64", "gru 10000x16x64x128"};
    table_begin("Checkpointing", "Workload|Plain ms|Checkpointed ms|Ratio|At most|Plain saves MB|"
                                 "Checkpointed MB|Ratio|At most|Scratch MB|Difference|At most");
    for (int i = 0; i < COUNT_OF(names); i++) {
        Workload row = workload_named(&bench->workloads, names[i]);
        Entry entries[] = {{.workload = &row, .setup = {.train = true}},
                           {.workload = &row, .setup = {.train = true, .checkpoint = true}}};
        if (!bench_selects(bench, &row) || !entries_time(bench, entries, 2))
            continue;
        const Call *plain = entries[0].call, *sparing = entries[1].call;
        table_cell("%s", row.name);
        table_cell("%.4g", 1e3 * entries[0].seconds);
        table_cell("%.4g", 1e3 * entries[1].seconds);
        table_at_most("%.2f", entries[1].seconds / entries[0].seconds, 1.5);
        table_cell("%.2f", 1e-6 * (double)plain->saved_bytes);
        table_cell("%.2f", 1e-6 * (double)sparing->saved_bytes);
        table_at_most("%.3f", (double)sparing->saved_bytes / (double)plain->saved_bytes, 0.1);
        table_cell("%.2f", 1e-6 * (double)sparing->scratch_bytes);
        table_at_most("%.0e", gradient_difference(&plain->backward, &sparing->backward), 1e-4);
        entries_free(entries, 2);
    }
}
