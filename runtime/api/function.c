#include "runtime/api/function.h"

#include "runtime/api/error.h"
#include "support/memory.h"

#include <stdio.h>
#include <string.h>

// Matching arguments to parameters.

typedef struct {
    const FunctionInfo *info;
    const char *name;
} Unknown;

// The frontend's message suggests a name.
static void refuse_name(Job *job, void *data) {
    const Unknown *unknown = data;
    function_parameter_index(job, unknown->info, unknown->name);
    job_fail(job, FAILURE_ARGUMENT, "parameter '%s' of '%s' is already bound", unknown->name,
             unknown->info->name);
}

static fusec_status find_parameter(const fusec_function *function, const char *name, int position,
                                   int *index) {
    const FunctionInfo *info = function->info;
    int count = function->unbound.count;
    if (!name && position >= count)
        return error_argument("too many arguments: '%s' takes %d", info->name,
                              function_most_arguments(function));
    if (!name) {
        *index = function->unbound.items[position];
        return FUSEC_OK;
    }
    for (int i = 0; i < count; i++) {
        *index = function->unbound.items[i];
        if (strcmp(info->parameters[*index].name, name) == 0)
            return FUSEC_OK;
    }
    return error_run_once(refuse_name, &(Unknown){info, name});
}

// Reads an argument that differentiating has added. Its name, a number, is made only for an error.
static fusec_status read_appended(const fusec_argument *given, int position, const DLDevice *device,
                                  CallArg *arg) {
    char name[16] = "";
    ParameterInfo parameter = {.name = name};
    *arg = (CallArg){.position = position};
    if (!given->name && call_arg_read(given, &parameter, device, arg) == FUSEC_OK)
        return FUSEC_OK;
    if (given->name)
        return error_argument("argument %d follows those of the parameters, so it cannot be named",
                              position);
    (void)snprintf(name, sizeof name, "%d", position);
    return call_arg_read(given, &parameter, device, arg);
}

fusec_status function_read_arguments(const fusec_function *function,
                                     const fusec_argument *arguments, int count, bool is_run,
                                     CallArg *args) {
    const DLDevice *device = is_run ? &function_settings(function)->device : NULL;
    if (count < 0 || (count > 0 && !arguments))
        return error_argument("the list of arguments is NULL, or its count is negative");
    memcpy(args, function->args, (size_t)function->info->parameter_count * sizeof(CallArg));
    int appended = function_arg_count(function, count) - function->info->parameter_count;
    for (int position = count - appended; position < count; position++)
        TRY(read_appended(&arguments[position], position, device,
                          &args[function_arg_index(function, position)]));
    for (int position = 0; position < count - appended; position++) {
        int index = 0;
        TRY(find_parameter(function, arguments[position].name, position, &index));
        if (arguments[position].kind == FUSEC_ARG_OMITTED)
            continue;
        const ParameterInfo *parameter = &function->info->parameters[index];
        if (args[index].position != NO_POSITION)
            return error_argument("parameter '%s' is given twice", parameter->name);
        args[index].position = position;
        TRY(call_arg_read(&arguments[position], parameter, device, &args[index]));
    }
    return FUSEC_OK;
}

// Making and freeing.

typedef struct {
    fusec_function *function;
    const CallArg *args; // all but the omitted ones are to be bound; NULL for none
} Binding;

static void keep_args(Job *job, void *data) {
    const Binding *binding = data;
    fusec_function *function = binding->function;
    int count = function->info->parameter_count;
    function->args =
        binding->args ? call_args_copy(job, binding->args, count) : NEW_ARRAY(job, CallArg, count);
    for (int i = 0; i < count; i++) {
        CallArg *arg = &function->args[i];
        arg->is_const = function->info->parameters[i].is_const;
        arg->position = NO_POSITION;
        arg->value.bound = arg->value.kind != ARGUMENT_OMITTED;
        if (!arg->value.bound)
            VEC_PUSH(job, function->unbound, i);
    }
}

fusec_status function_create(VariantCache *cache, const CallArg *args, Snapshot *snapshot,
                             fusec_function **function) {
    FunctionId id = variant_cache_attach(cache);
    fusec_function *made = memory_alloc(sizeof(fusec_function));
    if (!made) {
        variant_cache_detach(cache, id);
        return error_no_memory();
    }
    atomic_init(&made->references, 1);
    made->cache = cache;
    made->id = id;
    made->info = cache->compiler.source.info;
    made->snapshot = snapshot_retain(snapshot);
    made->job = job_create();
    fusec_status status = error_run(made->job, keep_args, &(Binding){made, args});
    if (status == FUSEC_OK)
        *function = made;
    else
        fusec_function_free(made);
    return status;
}

typedef struct {
    fusec_module *module;
    const char *name;
    const fusec_options *options;
    VariantCache *cache;
} Request;

static void create_cache(Job *job, void *data) {
    Request *request = data;
    const FunctionInfo *info = module_function(job, request->module->program, request->name);
    Settings settings = settings_from_options(job, request->options);
    if (info->parameter_count > MAX_PARAMETERS)
        job_fail(job, FAILURE_PROGRAM, "'%s' has %d parameters, but the most is %d", info->name,
                 info->parameter_count, MAX_PARAMETERS);
    FunctionSource source = {request->module, .info = info, .quantize = settings.quantize};
    error_pass_on(job, variant_cache_create(&source, NULL, &settings, &request->cache));
}

fusec_status fusec_function_create(fusec_module *module, const char *name,
                                   const fusec_options *options, fusec_function **function) {
    if (!function)
        return error_null(__func__);
    *function = NULL;
    if (!module && !name)
        return error_argument("a function needs a module, or the name of a standard one");
    Request request = {module, name, options, NULL};
    if (!module)
        TRY(module_load_standard(&request.module));
    fusec_status status = error_run_once(create_cache, &request);
    if (!module)
        fusec_module_free(request.module);
    return status == FUSEC_OK ? function_create_with_weights(request.cache, function) : status;
}

fusec_status fusec_function_bind(fusec_function *function, const fusec_argument *arguments,
                                 int argument_count, fusec_function **bound) {
    if (!function || !bound)
        return error_null(__func__);
    *bound = NULL;
    if (function_arg_count(function, argument_count) > function->info->parameter_count)
        return error_argument("only the arguments of parameters can be bound, and '%s' has %d",
                              function->info->name, function->unbound.count);
    CallArg args[function->info->parameter_count + 1];
    TRY(function_read_arguments(function, arguments, argument_count, true, args));
    Snapshot *snapshot = NULL;
    TRY(snapshot_take(function_settings(function)->device, function->info, args, function->snapshot,
                      &snapshot));
    fusec_status status = function_create(function->cache, args, snapshot, bound);
    snapshot_release(snapshot);
    return status;
}

static void find_gpu(Job *job, void *data) {
    DLDevice *device = data;
    *device = settings_find_device(job, FUSEC_DEVICE_CUDA, device->device_id);
}

static fusec_status create_like(const fusec_function *function, const FunctionSource *source,
                                const Settings *settings, fusec_function **made) {
    VariantCache *cache = NULL;
    TRY(variant_cache_create(source, NULL, settings, &cache));
    cache->pairs = function->cache->pairs;
    return function_create_with_weights(cache, made);
}

// Its gradients may have been taken for a CPU.
static FunctionSource source_for_gpu(const fusec_function *function) {
    FunctionSource source = function->cache->compiler.source;
    source.keeps_order = true;
    return source;
}

fusec_status function_move_to_gpu(const fusec_function *function, int gpu, unsigned tf32,
                                  fusec_function **moved) {
    Settings settings = *function_settings(function);
    settings.device = (DLDevice){kDLCUDA, gpu};
    settings.gpu.tensor_cores = tf32 & TF32_PRODUCTS;
    settings.gpu.tf32_convolutions = tf32 & TF32_CONVOLUTIONS;
    TRY(error_run_once(find_gpu, &settings.device));
    FunctionSource source = source_for_gpu(function);
    return create_like(function, &source, &settings, moved);
}

fusec_status function_outlined_for_gpu(const fusec_function *function, fusec_function **made) {
    FunctionSource source = source_for_gpu(function);
    return create_like(function, &source, function_settings(function), made);
}

fusec_status function_autocast(const fusec_function *function, DType dtype, fusec_function **made) {
    FunctionSource source = function->cache->compiler.source;
    source.autocast = dtype;
    return create_like(function, &source, function_settings(function), made);
}

void fusec_function_free(fusec_function *function) {
    if (!function || --function->references > 0)
        return;
    variant_cache_detach(function->cache, function->id);
    snapshot_release(function->snapshot);
    job_destroy(function->job);
    memory_free(function);
}

// Questions.

const char *fusec_function_name(const fusec_function *function) {
    return function ? function->info->name : NULL;
}

int fusec_function_parameter_count(const fusec_function *function) {
    return function ? function->unbound.count : 0;
}

const char *fusec_function_parameter_name(const fusec_function *function, int index) {
    if (index < 0 || index >= fusec_function_parameter_count(function))
        return NULL;
    return function->info->parameters[function->unbound.items[index]].name;
}

DLDevice fusec_function_device(const fusec_function *function) {
    return function ? function_settings(function)->device : (DLDevice){kDLCPU, 0};
}

int64_t fusec_function_counter(const fusec_function *function, fusec_counter counter) {
    if (!function)
        return 0;
    switch (counter) {
    case FUSEC_COUNTER_COMPILATIONS: return function->cache->compiler.compilations;
    case FUSEC_COUNTER_DISK_HITS: return function->cache->compiler.disk_hits;
    case FUSEC_COUNTER_VARIANTS: return variant_cache_count(function->cache);
    }
    return 0;
}
