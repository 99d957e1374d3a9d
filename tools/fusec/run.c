// fusec run
#include "tools/fusec/cli.h"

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
    fusec_function *function = apply_gradient_flags(cli, &arguments, true);
    Results results = call_function(cli, function, &arguments);

    const char *folder = flag_value(cli, FLAG_OUTPUT);
    if (folder)
        save_results(cli->job, folder, &results);
    else
        print_results(&cli->out, &results);
}
