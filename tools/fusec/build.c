// `fusec build`: from its request to its files.
#include "aot/build.h"
#include "tools/fusec/cli.h"

#include <string.h>

static const char *const endings[] = {
    [CONTAINER_OBJECT] = ".o", [CONTAINER_ARCHIVE] = ".a", [CONTAINER_SHARED_LIBRARY] = ".so"};

static Container container_of(Cli *cli, const char *path) {
    const char *dot = strrchr(path, '.');
    for (int i = 0; dot && i < COUNT_OF(endings); i++)
        if (strcmp(dot, endings[i]) == 0)
            return (Container)i;
    cli_misuse(cli, "the output's name must end in .o, .a or .so, and '%s' does not", path);
}

static void print_for_make(Text *text, const char *path) {
    if (strpbrk(path, "\r\n"))
        job_fail(text->job, FAILURE_FILE, "a rule for make cannot name '%s'", path);
    for (const char *at = path; *at; at++)
        text_print(text, "%s%c", *at == '$' ? "$" : strchr(" \t#:", *at) ? "\\" : "", *at);
}

static OutputFile dependency_file(Job *job, const char *path, const char *output, Words read) {
    Text text = {.job = job};
    print_for_make(&text, output);
    text_print(&text, ":");
    FOR_EACH (file, read) {
        text_print(&text, " \\\n  ");
        print_for_make(&text, file);
    }
    text_print(&text, "\n");
    return (OutputFile){.path = path, .data = text_string(&text), .size = text.length};
}

void command_build(Cli *cli) {
    const char *path = flag_value(cli, FLAG_OUTPUT_FILE);
    if (!path)
        cli_misuse(cli, "'build' needs -o X.o");
    CpuRequest cpu = {container_of(cli, path), flag_value(cli, FLAG_TARGET),
                      flag_value(cli, FLAG_CPU), flag_count(cli, FLAG_POOL_THREADS)};
    Words read = {0};
    const BuildRequest *request = read_build_request(cli, path, &read);
    OutputFiles files = build_for_cpu(cli->job, request, &cpu);
    const char *rule = flag_value(cli, FLAG_DEPFILE);
    if (rule)
        VEC_PUSH(cli->job, files, dependency_file(cli->job, rule, path, read));
    save_files(cli->job, files.items, files.count);
}

void print_build_help(Text *text) {
    text_print(
        text,
        "\n--fn, --dim and --inputs may be repeated. --grad adds a function NAME_backward.\n"
        "Without a FILE, --fn names standard functions. A VALUE is one of:\n"
        "  x.npy  model.npz:KEY  model.safetensors:KEY   a tensor to bake in\n"
        "  f32[T,1,64]  i64[]                            the type of an argument of the call\n"
        "  0.5  (2,2)  none  selu  f64  same             a constant\n"
        "A parameter without one takes its default, or else the type that it is declared with.\n"
        "With neither --target nor --cpu, the code runs on every processor of this machine's "
        "kind.\n");
}
