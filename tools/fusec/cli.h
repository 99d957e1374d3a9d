// One run of the command, and what its parts offer one another.
#ifndef FUSEC_TOOLS_CLI_H
#define FUSEC_TOOLS_CLI_H

#include "runtime/files/tensor.h"
#include "runtime/inspect.h"
#include "tools/fusec/command_line.h"

// Any failure unwinds the job to main, which releases all that is here.
struct Cli {
    Job *job;
    CommandLine line;
    bool misused; // the failure is the command line's
    Text out;     // printed only if the command succeeds

    TensorPool tensors;
    fusec_module *module;
    fusec_function *function;
    fusec_plan *plan;
    Explanation explanation;
    char *text; // from the library
    struct json_t *json;
};

_Noreturn void cli_misuse(Cli *cli, const char *format, ...) PRINTF_LIKE(2, 3);

// Fails the job with the library's message, unless the status is FUSEC_OK.
void cli_check(Cli *cli, fusec_status status);

// Takes over a JSON value, which is NULL if it could not be made, and prints it.
void cli_print_json(Cli *cli, struct json_t *json);

void command_run(Cli *cli);
void command_bench(Cli *cli);
void command_emit(Cli *cli);
void command_explain(Cli *cli);
void command_opt(Cli *cli);
void command_show(Cli *cli);
void command_info(Cli *cli);
void print_passes(Text *text);

// The arguments of a call, by the position of their parameters.
typedef struct {
    int count;
    fusec_argument *items;
    const void **addresses; // of the tensors' data
    int64_t bytes;          // of all of it
} Arguments;

// Sets cli->function to the one that the command line names.
void open_function(Cli *cli);

// Its arguments, from the command line. Without `with_data` the tensors have only their types.
Arguments read_arguments(Cli *cli, bool with_data);

// Room for the results of cli->plan.
typedef struct {
    int count;
    const char **names;
    Tensor *tensors;
    void **addresses;
    int64_t bytes;
} Results;

Results allocate_results(Cli *cli);

// Writes FOLDER/NAME.npy for every result, or else leaves all as it was.
void save_results(Job *job, const char *folder, const Results *results);

// The elements in nested brackets. A large tensor shows only the ends of each dimension.
void print_elements(Text *text, const Tensor *tensor);

// Fills a tensor with numbers that depend only on its type and this name.
void fill_with_random_data(const Tensor *tensor, const char *name);

#endif
