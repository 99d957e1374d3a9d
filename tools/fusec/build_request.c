// From the command line of `fusec build` to its request.
#include "aot/build.h"
#include "importer/onnx.h"
#include "tools/fusec/cli.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

// A name stands for the parameter of that name in each function that has one.
typedef struct {
    Cli *cli;
    const Module *module;
    const char *owner; // what messages call the functions
    Words names;
    const ArgumentSource *sources; // by name, as are the next three
    Tensor *files;                 // each is read once
    const bool *weights, *wanted;
} Reading;

static bool is_name(const char *text) {
    return *text && !strchr("0123456789", *text) && text[strspn(text, NAME_CHARACTERS)] == '\0';
}

static const char *read_prefix(Cli *cli, const char *path) {
    const char *given = flag_value(cli, FLAG_PREFIX), *slash = strrchr(path, '/');
    const char *file = slash ? slash + 1 : path;
    char *stem = job_format(cli->job, "%.*s", (int)(strrchr(file, '.') - file), file);
    for (char *at = stem; *at; at++)
        if (!strchr(NAME_CHARACTERS, *at))
            *at = '_';
    const char *prefix = given ? given : stem;
    if (!is_name(prefix) || *prefix == '_')
        cli_misuse(cli,
                   "the names in a header cannot begin with '%s'; %s a letter, and then letters, "
                   "digits and _",
                   prefix, given ? "--prefix takes" : "give a --prefix:");
    // The header puts one after it.
    size_t length = strlen(prefix);
    return job_format(cli->job, "%.*s", (int)(length - (prefix[length - 1] == '_')), prefix);
}

static FixedSizes read_sizes(Cli *cli, Flag flag) {
    FixedSizes fixed = {0};
    FOR_EACH (word, cli->line.flags[flag]) {
        size_t length = strcspn(word, "=");
        const char *name = job_format(cli->job, "%.*s", (int)length, word);
        const char *digits = word + length + (word[length] != '\0');
        char *end = NULL;
        errno = 0;
        int64_t value = strtoll(digits, &end, 10);
        if (!is_name(name) || end == digits || *end || errno || value < 0)
            cli_misuse(cli, "%s needs a name and a whole number of 0 or more, as in H=64, not '%s'",
                       flag == FLAG_DIM ? "--dim" : "--max", word);
        VEC_PUSH(cli->job, fixed, (FixedSize){name, value}); // the last --dim of a name counts
    }
    return fixed;
}

static void note_path(Job *job, Words *read, const char *path) {
    char real[PATH_MAX];
    if (realpath(path, real) && words_find(*read, real) < 0)
        VEC_PUSH(job, *read, job_format(job, "%s", real));
}

static Argument tensor_argument(const Tensor *tensor, bool bound) {
    Argument argument = {ARGUMENT_TENSOR, tensor->dtype, tensor->rank, .bound = bound};
    memcpy(argument.dims, tensor->dims, sizeof argument.dims);
    return argument;
}

// The type that --cast gives a tensor of this one.
static DType cast_type(Cli *cli, DType dtype) {
    static const DType choices[] = {DTYPE_F32, DTYPE_F16, DTYPE_BF16};
    DType chosen = choices[flag_choice(cli, FLAG_CAST)];
    return flag_value(cli, FLAG_CAST) && dtype_is_float(dtype) ? chosen : dtype;
}

// An imported model's code states the types of its weights.
static void refuse_to_cast(Cli *cli, DType dtype) {
    if (cast_type(cli, dtype) != dtype)
        job_fail(cli->job, FAILURE_ARGUMENT,
                 "--cast converts tensor files, not an ONNX model's own weights; export the model "
                 "in %s instead",
                 flag_value(cli, FLAG_CAST));
}

static Tensor cast_as_asked(Cli *cli, const char *name, Tensor tensor) {
    DType dtype = cast_type(cli, tensor.dtype);
    if (dtype == tensor.dtype)
        return tensor;
    Tensor cast = convert_floats(cli, &tensor, dtype);
    for (int64_t i = 0, count = tensor_elements(&tensor); i < count; i++)
        if (isinf(number_at(&cast, i)) && !isinf(number_at(&tensor, i)))
            job_fail(cli->job, FAILURE_ARGUMENT, "'%s' holds %g, which is too large for --cast %s",
                     name, number_at(&tensor, i), dtype_name(dtype));
    return cast;
}

static OpenArgument read_argument(const Reading *reading, const ParameterInfo *parameter,
                                  int name) {
    Cli *cli = reading->cli;
    ArgumentSource source = reading->sources[name];
    if (parameter->is_const)
        source = constant_source(cli, source);
    OpenArgument open = {0};
    Tensor type = {0};
    if (source.value && !file_of_value(cli->job, source.value, &source)) {
        bool is_type = parse_type(cli, source.value, &type, open.size_names);
        open.argument =
            is_type ? tensor_argument(&type, false)
                    : argument_from_text(cli->job, reading->module, parameter, source.value);
        if (open.argument.kind == ARGUMENT_STRING && is_stray_path(source.value))
            source.path = source.value;
    }
    if (!source.path)
        return open;
    if (!reading->files[name].data)
        reading->files[name] = cast_as_asked(
            cli, parameter->name, tensor_file_read(&cli->files, source.path, source.key, true));
    return (OpenArgument){.argument = tensor_argument(&reading->files[name], true)};
}

static void read_function(const Reading *reading, FunctionRequest *function) {
    Job *job = reading->cli->job;
    int count = function->info->parameter_count;
    OpenArgument *arguments = NEW_ARRAY(job, OpenArgument, count);
    const void **baked = NEW_ARRAY(job, const void *, count);
    bool *weights = reading->weights ? NEW_ARRAY(job, bool, count) : NULL;
    bool *wanted = reading->wanted ? NEW_ARRAY(job, bool, count) : NULL;
    for (int i = 0; i < count; i++) {
        const ParameterInfo *parameter = &function->info->parameters[i];
        if (parameter->store) {
            refuse_to_cast(reading->cli, parameter->store->dtype);
            arguments[i].argument = (Argument){ARGUMENT_TENSOR, .bound = true};
            baked[i] = parameter->store->data;
            continue;
        }
        int name = words_find(reading->names, parameter->name);
        arguments[i] = read_argument(reading, parameter, name);
        if (arguments[i].argument.bound)
            baked[i] = reading->files[name].data;
        if (weights)
            weights[i] = reading->weights[name];
        if (wanted)
            wanted[i] = reading->wanted[name];
    }
    *function = (FunctionRequest){function->info, arguments, baked, weights, wanted};
}

static void add_function(Reading *reading, BuildRequest *request, const char *name) {
    Job *job = reading->cli->job;
    const FunctionInfo *info = module_function(job, reading->module, name);
    FOR_EACH (function, request->functions)
        if (function->info == info)
            return;
    VEC_PUSH(job, request->functions, NEW(job, FunctionRequest));
    VEC_LAST(request->functions)->info = info;
    reading->owner =
        reading->owner ? job_format(job, "%s' or '%s", reading->owner, info->name) : info->name;
    for (int i = 0; i < info->parameter_count; i++)
        if (!info->parameters[i].store && words_find(reading->names, info->parameters[i].name) < 0)
            VEC_PUSH(job, reading->names, info->parameters[i].name);
}

static const Module *read_module(Cli *cli, Words *read) {
    if (!cli->line.operand && !flag_value(cli, FLAG_FUNCTIONS))
        cli_misuse(cli, "name a .fuse file, or a standard function with --fn");
    if (!cli->line.operand)
        return module_standard(cli->job);
    const Module *module = module_load(cli->job, onnx_read, cli->line.operand);
    note_path(cli->job, read, cli->line.operand); // a module with no imports lists no file
    for (int i = 0; module_file_at(module, i); i++)
        note_path(cli->job, read, module_file_at(module, i));
    return module;
}

BuildRequest *read_build_request(Cli *cli, const char *path, Words *read) {
    BuildRequest *request = NEW(cli->job, BuildRequest);
    *request = (BuildRequest){.has_backward = flag_value(cli, FLAG_GRAD) != NULL,
                              .checkpoint = flag_value(cli, FLAG_CHECKPOINT) != NULL,
                              .keeps_state = flag_value(cli, FLAG_KEEP_STATE) != NULL,
                              .quantize = flag_value(cli, FLAG_QUANTIZE) != NULL,
                              .path = path};
    request->prefix = read_prefix(cli, path);
    request->fixed = read_sizes(cli, FLAG_DIM);
    request->most = read_sizes(cli, FLAG_MAX);
    (void)flag_choice(cli, FLAG_CAST); // a bad one is refused even if nothing is baked in
    request->module = read_module(cli, read);

    Reading reading = {.cli = cli, .module = request->module};
    FOR_EACH (name, cli->line.flags[FLAG_FUNCTIONS])
        add_function(&reading, request, name);
    if (request->functions.count == 0)
        add_function(&reading, request, NULL);
    reading.sources = match_sources(cli, reading.owner, reading.names);
    reading.files = NEW_ARRAY(cli->job, Tensor, reading.names.count);
    reading.weights = listed_parameters(cli, FLAG_WEIGHTS, reading.owner, reading.names);
    reading.wanted = listed_parameters(cli, FLAG_WRT, reading.owner, reading.names);
    FOR_EACH (function, request->functions)
        read_function(&reading, function);
    FOR_EACH (file, cli->files.paths)
        note_path(cli->job, read, file);
    return request;
}
