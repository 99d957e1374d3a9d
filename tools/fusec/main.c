// The `fusec` command: its table of commands, and its way out.
#include "support/stack.h"
#include "tools/fusec/cli.h"

#include <errno.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

enum { STATUS_SUCCESS = 0, STATUS_FAILURE = 1, STATUS_MISUSE = 2 };

#define CALL_SYNOPSIS "[FILE] [NAME=VALUE]..."
#define GPU_FLAGS                                                                            \
    (FLAG_BIT(GPU) | FLAG_BIT(RECURRENCE) | FLAG_BIT(TENSOR_CORES) | FLAG_BIT(CONVOLUTION) | \
     FLAG_BIT(WORKSPACE_LIMIT))
#define CALL_FLAGS                                                                                 \
    (FLAG_BIT(FN) | FLAG_BIT(INPUTS) | FLAG_BIT(DEVICE) | FLAG_BIT(THREADS) | FLAG_BIT(QUANTIZE) | \
     GPU_FLAGS)
#define WANTED_FLAGS (FLAG_BIT(WRT) | FLAG_BIT(CHECKPOINT))
#define GRAD_FLAGS (FLAG_BIT(GRAD) | FLAG_BIT(COTANGENT) | WANTED_FLAGS)
#define TARGET_FLAGS (FLAG_BIT(TARGET) | FLAG_BIT(CPU) | FLAG_BIT(ARCH))
#define BUILD_FLAGS                                                                           \
    (FLAG_BIT(FUNCTIONS) | FLAG_BIT(INPUTS) | FLAG_BIT(OUTPUT_FILE) | FLAG_BIT(DIM) |         \
     FLAG_BIT(MAX) | FLAG_BIT(CAST) | FLAG_BIT(WEIGHTS) | FLAG_BIT(PREFIX) | FLAG_BIT(GRAD) | \
     WANTED_FLAGS | FLAG_BIT(POOL_THREADS) | TARGET_FLAGS | FLAG_BIT(RECURRENCE) |            \
     FLAG_BIT(WITHOUT) | FLAG_BIT(QUANTIZE) | FLAG_BIT(DEPFILE) | FLAG_BIT(KEEP_STATE))

static const Command commands[] = {
    {"run", CALL_SYNOPSIS, "Call a function, and print or save its results", OPERANDS_CALL,
     CALL_FLAGS | GRAD_FLAGS | FLAG_BIT(OUTPUT) | FLAG_BIT(CHECK_FINITE), command_run,
     command_print_value_help},
    {"bench", CALL_SYNOPSIS, "Measure a function's time, GFLOP/s and GB/s", OPERANDS_CALL,
     CALL_FLAGS | GRAD_FLAGS | FLAG_BIT(JSON), command_bench, command_print_value_help},
    {"tune", CALL_SYNOPSIS, "Time a call's plans on this GPU, and keep the fastest for later calls",
     OPERANDS_CALL, (CALL_FLAGS & ~(FLAG_BIT(THREADS) | FLAG_BIT(QUANTIZE))) | GRAD_FLAGS,
     command_tune, command_print_value_help},
    {"check", CALL_SYNOPSIS, "Test a function against the reference, and its gradients too",
     OPERANDS_CALL, CALL_FLAGS | WANTED_FLAGS, command_check, command_print_value_help},
    {"explain", CALL_SYNOPSIS, "Say what was hoisted, fused and saved, and why anything was not",
     OPERANDS_CALL, CALL_FLAGS | GRAD_FLAGS | TARGET_FLAGS | FLAG_BIT(JSON), command_explain,
     command_print_value_help},
    {"emit", CALL_SYNOPSIS " --to STAGE", "Print one stage of a function's compilation",
     OPERANDS_CALL, CALL_FLAGS | GRAD_FLAGS | TARGET_FLAGS | FLAG_BIT(TO), command_emit,
     command_print_value_help},
    {"build", CALL_SYNOPSIS " -o X.o", "Compile functions to an object and its C header",
     OPERANDS_CALL, BUILD_FLAGS, command_build, print_build_help},
    {"import", "MODEL.onnx -o DIR", "Write an ONNX model as model.fuse and weights.safetensors",
     OPERANDS_ONE, FLAG_BIT(OUTPUT_FOLDER), command_import, NULL},
    {"opt", "FILE.ir", "Run passes on textual IR, from standard input if the file is -",
     OPERANDS_ONE, FLAG_BIT(PASS) | FLAG_BIT(THREADS) | TARGET_FLAGS, command_opt, print_passes},
    {"show", "NAME", "Print the source of a standard function", OPERANDS_ONE, 0, command_show,
     NULL},
    {"info", "", "Print the version, the processor, the back ends and the cache folder",
     OPERANDS_NONE, 0, command_info, NULL},
};

void cli_misuse(Cli *cli, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *message = job_vformat(cli->job, format, arguments);
    va_end(arguments);
    cli->misused = true;
    job_fail(cli->job, FAILURE_ARGUMENT, "%s", message);
}

fusec_function **cli_new_function(Cli *cli) {
    VEC_PUSH(cli->job, cli->functions, NEW(cli->job, fusec_function *));
    return VEC_LAST(cli->functions);
}

void cli_print_json(Cli *cli, json_t *json) {
    cli->json = json;
    size_t format = JSON_INDENT(2) | JSON_REAL_PRECISION(15);
    size_t length = json_dumpb(json, NULL, 0, format);
    if (length == 0)
        job_fail(cli->job, FAILURE_FILE, "cannot write JSON: is a file's name not UTF-8?");
    char *chars = NEW_ARRAY(cli->job, char, length + 1);
    json_dumpb(json, chars, length, format);
    text_print(&cli->out, "%s\n", chars);
}

static void print_overview(Text *text) {
    text_print(text, "usage: fusec COMMAND ...\n\n"
                     "Compiles tensor functions, written in .fuse files, to fused native code.\n\n"
                     "commands:\n");
    for (int i = 0; i < COUNT_OF(commands); i++)
        text_print(text, "  %-9s%s\n", commands[i].name, commands[i].summary);
    text_print(text, "\n`fusec COMMAND --help` describes one, and `fusec --version` prints the "
                     "version.\nThe exit status is 1 for a bad program or bad data, and 2 for a "
                     "bad command line.\n");
}

static const Command *find_command(Cli *cli, const char *name) {
    Words names = {0};
    for (int i = 0; i < COUNT_OF(commands); i++)
        VEC_PUSH(cli->job, names, commands[i].name);
    int found = words_find(names, name);
    if (found < 0)
        cli_misuse(cli, "unknown command '%s'%s", name, words_hint(cli->job, names, name));
    return &commands[found];
}

static void dispatch(Cli *cli, char **words, int count) {
    if (count <= 0)
        cli_misuse(cli, "no command was given");
    const char *first = words[0];
    if (strcmp(first, "--version") == 0) {
        text_print(&cli->out, "fusec %s\n", fusec_version());
    } else if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 ||
               strcmp(first, "help") == 0) {
        if (count > 1)
            command_print_help(&cli->out, find_command(cli, words[1]));
        else
            print_overview(&cli->out);
    } else {
        cli->line.command = find_command(cli, first);
        command_line_parse(cli, words + 1, count - 1);
        if (flag_value(cli, FLAG_HELP))
            command_print_help(&cli->out, cli->line.command);
        else
            cli->line.command->run(cli);
    }
}

typedef struct {
    Cli cli;
    char **words;
    int count;
} Invocation;

static void invoke(Job *job, void *data) {
    Invocation *invocation = data;
    const Text *out = &invocation->cli.out;
    dispatch(&invocation->cli, invocation->words, invocation->count);
    if (fwrite(text_string(out), 1, out->length, stdout) != out->length || fflush(stdout) != 0)
        job_fail(job, FAILURE_FILE, "cannot write to standard output: %s", strerror(errno));
    if (invocation->cli.verdict)
        job_fail(job, FAILURE_PROGRAM, "%s", invocation->cli.verdict);
}

static void report_failure(const Cli *cli) {
    // A message about source text has its own place and label.
    const char *message = job_message(cli->job), *label = strstr(message, "error: ");
    bool labelled = label && (label == message || strncmp(label - 1, " ", 1) == 0) &&
                    label < message + strcspn(message, "\n") && !cli->misused;
    size_t length = strlen(message);
    (void)fprintf(stderr, "%s%s%s", labelled ? "" : "fusec: error: ", message,
                  length && message[length - 1] == '\n' ? "" : "\n");
    const Command *command = cli->line.command;
    if (cli->misused)
        (void)fprintf(stderr, "See `fusec %s%s--help`.\n", command ? command->name : "",
                      command ? " " : "");
}

static void release(Cli *cli) {
    json_decref(cli->json);
    end_loans(cli);
    fusec_plan_free(cli->plan);
    FOR_EACH (function, cli->functions)
        fusec_function_free(*function);
    fusec_module_free(cli->module);
    tensor_files_close(&cli->files);
    tensor_pool_free(&cli->tensors);
    job_destroy(cli->job);
}

int main(int argc, char **argv) {
    // Passing a limit on the size of files is then an error that can be cleaned up after.
    (void)signal(SIGXFSZ, SIG_IGN);
    // If the parent ignores this one, the status of the linker that `build` starts would be lost.
    (void)signal(SIGCHLD, SIG_DFL);

    Job *job = job_create();
    if (!job) {
        (void)fputs("fusec: error: out of memory\n", stderr);
        return STATUS_FAILURE;
    }
    Invocation invocation = {{.job = job, .out.job = job, .tensors.job = job}, argv + 1, argc - 1};
    invocation.cli.files.pool = &invocation.cli.tensors;
    int status = STATUS_SUCCESS;
    if (job_run_deep(job, invoke, &invocation) != FAILURE_NONE) {
        report_failure(&invocation.cli);
        status = invocation.cli.misused ? STATUS_MISUSE : STATUS_FAILURE;
    }
    release(&invocation.cli);
    return status;
}
