#include "runtime/api/module.h"

#include "frontend/ahead.h"
#include "frontend/program.h"
#include "importer/onnx.h"
#include "passes/quantize/quantize.h"
#include "runtime/api/error.h"
#include "runtime/rounds/batching.h"
#include "support/memory.h"

#include <string.h>

fusec_status module_adopt(Job *job, const Module *program, fusec_module **module) {
    *module = memory_alloc(sizeof(fusec_module));
    if (!*module) {
        job_destroy(job);
        return error_no_memory();
    }
    atomic_init(&(*module)->references, 1);
    (*module)->job = job;
    (*module)->program = program;
    return FUSEC_OK;
}

// With neither a path nor a text, the standard library is read.
typedef struct {
    const char *path, *text;
    const Weight *weights; // that go with the text
    int weight_count;
    const Module *program;
} Reading;

static void read_program(Job *job, void *data) {
    Reading *reading = data;
    if (reading->text)
        reading->program = module_parse(
            job, onnx_read, source_create(job, reading->path, reading->text, strlen(reading->text)),
            reading->weights, reading->weight_count);
    else if (reading->path)
        reading->program = module_load(job, onnx_read, reading->path);
    else
        reading->program = module_standard(job);
}

static fusec_status read_module(Reading reading, fusec_module **module) {
    *module = NULL;
    Job *job = job_create();
    fusec_status status = error_run(job, read_program, &reading);
    if (status == FUSEC_OK)
        return module_adopt(job, reading.program, module);
    job_destroy(job);
    return status;
}

fusec_status fusec_module_parse(const char *source, const char *file, fusec_module **module) {
    if (!source || !module)
        return error_null(__func__);
    return read_module((Reading){.path = file ? file : "<source>", .text = source}, module);
}

fusec_status fusec_module_load(const char *path, fusec_module **module) {
    if (!path || !module)
        return error_null(__func__);
    return read_module((Reading){.path = path}, module);
}

void fusec_module_free(fusec_module *module) {
    if (!module || atomic_fetch_sub(&module->references, 1) > 1)
        return;
    job_destroy(module->job);
    memory_free(module);
}

fusec_status module_load_standard(fusec_module **module) {
    return read_module((Reading){0}, module);
}

FunctionSource function_source_copy(Job *job, const FunctionSource *source, const Round *round) {
    Round *rounds = NEW_ARRAY(job, Round, source->round_count + 1);
    for (int i = 0; i < source->round_count; i++)
        rounds[i] = source->rounds[i];
    if (round)
        rounds[source->round_count] = *round;
    for (int i = 0; i < source->round_count + (round != NULL); i++)
        rounds[i].may_compose &= !source->keeps_order;
    atomic_fetch_add(&source->module->references, 1);
    FunctionSource copy = *source;
    copy.rounds = rounds;
    copy.round_count += round != NULL;
    return copy;
}

Lowered function_source_lower(Job *job, const FunctionSource *source, CallArgs args) {
    const FunctionInfo *info = source->info;
    Argument *arguments = NEW_ARRAY(job, Argument, info->parameter_count);
    CallArgs own = args_before_rounds(job, source->rounds, source->round_count, args);
    for (int i = 0; i < info->parameter_count; i++) {
        arguments[i] = own.items[i].value;
        arguments[i].bound = false;
    }
    Graph *graph = frontend_lower_autocast(job, source->module->program, info->name, arguments,
                                           info->parameter_count, source->autocast);
    if (source->quantize)
        graph_quantize(graph);
    Lowered lowered = {graph, .written = *graph->body, .written_input_count = graph->inputs.count};
    Derived derived = derive_graph(graph, info, source->rounds, source->round_count, args);
    lowered.gradient = derived.gradient;
    lowered.batches = derived.batches;
    if (source->traces_origins)
        lowered.sites = graph_trace_origins(graph, &lowered.written);
    return lowered;
}

// What runtime/internal.h offers of a module.

const FunctionInfo *inspect_function_at(const fusec_module *module, bool is_standard, int index) {
    const Module *listed = is_standard ? module->program->outer : module->program;
    return index < module_function_count(listed) ? module_function_at(listed, index) : NULL;
}

const FunctionInfo *inspect_function(Job *job, const fusec_module *module, const char *name) {
    return module_function(job, module->program, name);
}

void inspect_source(Text *text, const fusec_module *module) {
    module_print(text, module->program);
}

const Weight *inspect_weight_at(const fusec_module *module, int index) {
    return module_weight_at(module->program, index);
}

fusec_status module_restore(const char *source, const char *file, const Weight *weights, int count,
                            fusec_module **module) {
    return read_module((Reading){file, source, weights, count, NULL}, module);
}

void inspect_show(Text *text, const char *standard_function) {
    Job *job = text->job;
    const FunctionInfo *info = module_function(job, module_standard(job), standard_function);
    text_print(text, "# %s:%d\n%s", info->file, info->line, info->source);
    if (text->chars[text->length - 1] != '\n')
        text_print(text, "\n");
}

int inspect_declared_shape(Job *job, const fusec_module *module, const char *type,
                           Formula dims[LANGUAGE_MAX_RANK]) {
    Shape shape;
    if (!frontend_declared_shape(job, module->program, type, &shape))
        return -1;
    for (int d = 0; d < shape.rank; d++)
        formula_add(job, &dims[d], shape.dims[d]);
    return shape.rank;
}

static fusec_argument public_number(const Argument *number) {
    if (number->dtype == DTYPE_F64)
        return (fusec_argument){.kind = FUSEC_ARG_FLOAT, .real = number->number.real};
    if (number->is_unsigned)
        return (fusec_argument){.kind = FUSEC_ARG_UINT, .integer = number->number.integer};
    return (fusec_argument){.kind = number->dtype == DTYPE_BOOL ? FUSEC_ARG_BOOL : FUSEC_ARG_INT,
                            .integer = number->number.integer};
}

fusec_argument inspect_read_argument(Job *job, const fusec_module *module,
                                     const ParameterInfo *parameter, const char *text) {
    Argument read = argument_from_text(job, module->program, parameter, text);
    switch (read.kind) {
    case ARGUMENT_NUMBER: return public_number(&read);
    case ARGUMENT_NONE: return (fusec_argument){.kind = FUSEC_ARG_NONE};
    case ARGUMENT_STRING: return (fusec_argument){.kind = FUSEC_ARG_STRING, .text = read.text};
    case ARGUMENT_EXPRESSION:
        return (fusec_argument){.kind = FUSEC_ARG_CONSTANT, .text = read.text};
    case ARGUMENT_OMITTED:
    case ARGUMENT_TENSOR: break;
    }
    job_fail(job, FAILURE_INTERNAL, "internal error: '%s' was read as no constant", text);
}
