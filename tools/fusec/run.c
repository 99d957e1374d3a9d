// fusec run
#include "tools/fusec/cli.h"

static Tensor allocate_result(Cli *cli, int index) {
    const DLTensor *described = fusec_plan_result(cli->plan, index);
    Tensor tensor = {.rank = described->ndim};
    JOB_ASSERT(cli->job, tensor.rank <= TENSOR_MAX_RANK);
    JOB_ASSERT(cli->job, dtype_from_dlpack(described->dtype, &tensor.dtype));
    for (int d = 0; d < tensor.rank; d++)
        tensor.dims[d] = described->shape[d];
    if (tensor_bytes(&tensor) < 0)
        job_fail(cli->job, FAILURE_MEMORY, "the shape of the result '%s' is too large",
                 fusec_plan_result_name(cli->plan, index));
    tensor.data = tensor_pool_alloc(&cli->tensors, (size_t)tensor_bytes(&tensor));
    return tensor;
}

Results allocate_results(Cli *cli) {
    int count = fusec_plan_result_count(cli->plan);
    Results results = {
        .count = count,
        .names = NEW_ARRAY(cli->job, const char *, count),
        .tensors = NEW_ARRAY(cli->job, Tensor, count),
        .addresses = NEW_ARRAY(cli->job, void *, count),
    };
    for (int i = 0; i < count; i++) {
        results.names[i] = fusec_plan_result_name(cli->plan, i);
        results.tensors[i] = allocate_result(cli, i);
        results.addresses[i] = results.tensors[i].data;
        results.bytes += tensor_bytes(&results.tensors[i]);
    }
    return results;
}

static void print_results(Text *text, const Results *results) {
    for (int i = 0; i < results->count; i++) {
        text_print(text, "%s%s: ", i ? "\n" : "", results->names[i]);
        tensor_print_type(text, &results->tensors[i]);
        text_print(text, "\n");
        print_elements(text, &results->tensors[i]);
        text_print(text, "\n");
    }
}

void command_run(Cli *cli) {
    open_function(cli);
    Arguments arguments = read_arguments(cli, true);
    cli_check(cli, fusec_plan_create(cli->function, arguments.items, arguments.count, &cli->plan));
    Results results = allocate_results(cli);
    cli_check(cli, fusec_plan_run(cli->plan, arguments.addresses, results.addresses, NULL));

    const char *folder = flag_value(cli, FLAG_OUTPUT);
    if (folder)
        save_results(cli->job, folder, &results);
    else
        print_results(&cli->out, &results);
}
