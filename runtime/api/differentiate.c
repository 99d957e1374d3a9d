// The functions that derive one from another.
#include "runtime/api/error.h"
#include "runtime/api/function.h"

typedef struct {
    const fusec_function *function;
    const fusec_gradient_options *options;
    Round *round;
} Request;

static void want_all(const fusec_function *function, Round *round) {
    for (int position = 0; function_arg_index(function, position) < MAX_PARAMETERS; position++)
        round->wanted[function_arg_index(function, position)] = true;
}

static void want_chosen(Job *job, const fusec_function *function,
                        const fusec_gradient_options *options, Round *round) {
    if (!options->wanted || options->wanted_count < 1)
        job_fail(job, FAILURE_ARGUMENT,
                 "`wanted` must list at least one position, or be NULL with a count of 0");
    for (int i = 0; i < options->wanted_count; i++) {
        int position = options->wanted[i];
        if (position < 0 || position >= function_most_arguments(function))
            job_fail(job, FAILURE_ARGUMENT, "'%s' has no argument at the wanted position %d",
                     function->info->name, position);
        if (i > 0 && position <= options->wanted[i - 1])
            job_fail(job, FAILURE_ARGUMENT, "the wanted positions must rise, but %d follows %d",
                     position, options->wanted[i - 1]);
        round->wanted[function_arg_index(function, position)] = true;
    }
    round->by_choice = true;
}

static void read_request(Job *job, void *data) {
    const Request *request = data;
    fusec_gradient_options options = {0};
    options_read(job, "fusec_gradient_options", request->options, sizeof options, &options,
                 sizeof options);
    request->round->checkpoint = options.checkpoint;
    int first = function_arg_index(request->function, 0);
    if (options.in_place && first < MAX_PARAMETERS)
        request->round->overwritten[first] = true;
    if (options.wanted || options.wanted_count)
        want_chosen(job, request->function, &options, request->round);
    else
        want_all(request->function, request->round);
}

// The interpreter keeps the order of the steps, since results are checked against it. So do bound
// weights, by the language's rule, and a GPU, which cannot skip the way that a call does not take.
static bool may_compose(const fusec_function *function) {
    const Settings *settings = function_settings(function);
    return settings->device.device_type == kDLCPU && !settings->interpret &&
           function->unbound.count == function->info->parameter_count;
}

static fusec_status derive(const fusec_function *function, const fusec_gradient_options *options,
                           RoundKind kind, GradientPart part, fusec_function **derived) {
    if (function->cache->compiler.source.quantize && kind != ROUND_VMAP)
        return error_argument("'%s' is quantized, and so has no gradients", function->info->name);
    Round round = {.kind = kind, .part = part, .may_compose = may_compose(function)};
    TRY(error_run_once(read_request, &(Request){function, options, &round}));
    VariantCache *cache = NULL;
    const Compiler *compiler = &function->cache->compiler;
    TRY(variant_cache_create(&compiler->source, &round, &compiler->settings, &cache));
    cache->pairs.as_backward = function->cache->pairs.as_backward;
    return function_create(cache, function->args, function->snapshot, derived);
}

fusec_status fusec_function_differentiate(fusec_function *function,
                                          const fusec_gradient_options *options,
                                          fusec_function **whole) {
    if (!function || !whole)
        return error_null(__func__);
    *whole = NULL;
    return derive(function, options, ROUND_GRADIENT, GRADIENT_WHOLE, whole);
}

fusec_status fusec_function_differentiate_split(fusec_function *function,
                                                const fusec_gradient_options *options,
                                                fusec_function **forward,
                                                fusec_function **backward) {
    if (!function || !forward || !backward)
        return error_null(__func__);
    *forward = *backward = NULL;
    TRY(derive(function, options, ROUND_GRADIENT, GRADIENT_FORWARD, forward));
    fusec_status status = derive(function, options, ROUND_GRADIENT, GRADIENT_BACKWARD, backward);
    if (status != FUSEC_OK) {
        fusec_function_free(*forward);
        *forward = NULL;
        return status;
    }
    static _Atomic PairId latest;
    (*forward)->cache->pairs.as_forward = (*backward)->cache->pairs.as_backward = ++latest;
    return FUSEC_OK;
}

fusec_status function_transform(const fusec_function *function, Transform transform,
                                const fusec_gradient_options *options, fusec_function **made) {
    static const RoundKind kinds[] = {
        [TRANSFORM_VJP] = ROUND_VJP, [TRANSFORM_JVP] = ROUND_JVP, [TRANSFORM_VMAP] = ROUND_VMAP};
    return derive(function, options, kinds[transform], GRADIENT_WHOLE, made);
}
