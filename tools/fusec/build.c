// `fusec build`: from its request to its files.
#include "aot/build.h"
#include "tools/fusec/cli.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static Container container_of(Cli *cli, const char *path) {
    if (ends_with(path, ".o") || ends_with(path, ".obj"))
        return CONTAINER_OBJECT;
    if (ends_with(path, ".a") || ends_with(path, ".lib"))
        return CONTAINER_ARCHIVE;
    if (ends_with(path, ".so"))
        return CONTAINER_SHARED_LIBRARY;
    cli_misuse(
        cli,
        "the output's name must end in .o, .a, .obj, .lib, .so, .ptx or .cubin, and '%s' does not",
        path);
}

static OutputFiles files_for_cpu(Cli *cli, const char *path, Words *read) {
    CpuRequest cpu = {container_of(cli, path), flag_value(cli, FLAG_TARGET),
                      flag_value(cli, FLAG_CPU), flag_count(cli, FLAG_POOL_THREADS)};
    if (flag_value(cli, FLAG_ARCH) || flag_value(cli, FLAG_RECURRENCE))
        cli_misuse(cli, "--arch and --recurrence are for a GPU: they need -o X.ptx or -o X.cubin");
    if (flag_value(cli, FLAG_WITHOUT))
        cli_misuse(cli, "--without is for a GPU: it needs -o X.ptx or -o X.cubin");
    CpuOutput output = build_for_cpu(cli->job, read_build_request(cli, path, read), &cpu);
    text_print(&cli->out, "%s", output.summary);
    if (output.note)
        (void)fprintf(stderr, "fusec: note: %s\n", output.note);
    return output.files;
}

// Beside model.fuse, the user may well have a model.h or a model.c.
static void spare_own_source(Job *job, const char *path) {
    char start[sizeof BUILT_MARK] = "";
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
    if (!file)
        return;
    size_t length = fread(start, 1, sizeof start - 1, file);
    (void)fclose(file);
    if (length > 0 && strcmp(start, BUILT_MARK) != 0)
        job_fail(job, FAILURE_FILE,
                 "this would replace '%s', which fusec did not make; choose another -o", path);
}

static unsigned withheld_features(Cli *cli) {
    unsigned features = 0;
    cli->misused = true; // if the list is refused
    FOR_EACH (list, cli->line.flags[FLAG_WITHOUT])
        features |= features_from_list(cli->job, list, "--without");
    cli->misused = false;
    return features;
}

static OutputFiles files_for_gpu(Cli *cli, const char *path, Words *read) {
    if (!flag_value(cli, FLAG_ARCH))
        cli_misuse(cli, "'%s' is for a GPU: name one, as in --arch sm_90", path);
    if (flag_value(cli, FLAG_TARGET) || flag_value(cli, FLAG_CPU) ||
        flag_value(cli, FLAG_POOL_THREADS))
        cli_misuse(cli, "'%s' is for a GPU, so it takes no --target, --cpu or --threads", path);
    if (flag_value(cli, FLAG_KEEP_STATE))
        cli_misuse(cli, "'%s' is for a GPU, and --keep-state is only for a CPU", path);
    CudaRequest cuda = {gpu_named(cli->job, flag_value(cli, FLAG_ARCH)),
                        ends_with(path, ".ptx") ? GPU_CODE_PTX : GPU_CODE_CUBIN};
    cuda.gpu.recurrence = (Recurrence)flag_choice(cli, FLAG_RECURRENCE);
    cuda.gpu.withheld = withheld_features(cli);
    return build_for_cuda(cli->job, read_build_request(cli, path, read), &cuda);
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

static void spare_from_rule(Job *job, const char *rule, const char *path) {
    struct stat a, b;
    bool both_exist = stat(rule, &a) == 0 && stat(path, &b) == 0;
    if (both_exist ? a.st_dev == b.st_dev && a.st_ino == b.st_ino : strcmp(rule, path) == 0)
        job_fail(job, FAILURE_FILE, "this would replace '%s'; choose another --depfile", path);
}

static void add_rule(Job *job, OutputFiles *files, const char *rule, const char *output,
                     Words read) {
    FOR_EACH (input, read)
        spare_from_rule(job, rule, input);
    for (int i = 0; i < files->count; i++)
        spare_from_rule(job, rule, files->items[i].path);
    VEC_PUSH(job, *files, dependency_file(job, rule, output, read));
}

void command_build(Cli *cli) {
    const char *path = flag_value(cli, FLAG_OUTPUT_FILE);
    if (!path)
        cli_misuse(cli, "'build' needs -o X.o");
    Words read = {0};
    bool is_for_gpu = ends_with(path, ".ptx") || ends_with(path, ".cubin");
    OutputFiles files = (is_for_gpu ? files_for_gpu : files_for_cpu)(cli, path, &read);
    for (int i = 0; i < files.count; i++)
        if (strcmp(files.items[i].path, path) != 0)
            spare_own_source(cli->job, files.items[i].path);
    const char *rule = flag_value(cli, FLAG_DEPFILE);
    if (rule)
        add_rule(cli->job, &files, rule, path, read);
    save_files(cli->job, files.items, files.count);
}

void print_build_help(Text *text) {
    text_print(
        text,
        "\n--fn, --dim, --max and --inputs may be repeated. --grad adds a function NAME_backward.\n"
        "Without a FILE, --fn names standard functions. A VALUE is one of:\n"
        "  x.npy  model.npz:KEY  model.safetensors:KEY   a tensor to bake in\n"
        "  f32[T,1,64]  i64[]                            the type of an argument of the call\n"
        "  0.5  (2,2)  none  selu  f64  same             a constant\n"
        "A parameter without one takes its default, or else the type that it is declared with.\n"
        "With neither --target nor --cpu, the code runs on every processor of this machine's "
        "kind.\n"
        "With --arch, -o X.ptx or -o X.cubin builds for a GPU, and also writes host code to "
        "X.c.\n");
}
