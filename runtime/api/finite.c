#include "runtime/api/finite.h"

#include "ir/element.h"
#include "runtime/api/error.h"
#include "runtime/tensor/device.h"

#include <inttypes.h>
#include <math.h>

// A result on a GPU is looked at through this much of the host's memory.
enum { STAGE_BYTES = 4 << 20 };

// Looking at the results.

static bool are_finite(DType dtype, const char *data, int64_t bytes) {
    bool all = true;
    for (int64_t at = 0, size = dtype_bytes(dtype); at < bytes; at += size)
        all &= isfinite(element_load(dtype, data + at).real) != 0;
    return all;
}

static fusec_status test_elements(Place place, DType dtype, int64_t bytes, bool *is_finite) {
    if (place.device == &host_device) {
        *is_finite = are_finite(dtype, place.address, bytes);
        return FUSEC_OK;
    }
    DeviceBlock stage = {0};
    TRY(block_allocate(&host_device, STAGE_BYTES, &stage));
    fusec_status status = FUSEC_OK;
    for (int64_t at = 0; at < bytes && *is_finite && status == FUSEC_OK; at += STAGE_BYTES) {
        int64_t part = bytes - at < STAGE_BYTES ? bytes - at : STAGE_BYTES;
        status = device_copy(stage.place, place_at(place, at), (size_t)part);
        *is_finite = status == FUSEC_OK && are_finite(dtype, stage.place.address, part);
    }
    block_free(&stage);
    return status;
}

// Saved values do not count: the backward call tells whether theirs do any harm.
static fusec_status test_results(const Call *call, void *const *buffers, bool *is_finite) {
    const Device *device = NULL;
    TRY(device_find(call_settings(call)->device, &device));
    int count = call->variant->signature.results.count - call->variant->gradient.saved_count;
    *is_finite = true;
    for (int i = 0, at = call_parameter_count(call); i < count && *is_finite; i++, at++) {
        DType dtype = call_result(call, i)->dtype;
        if (dtype_is_float(dtype))
            TRY(test_elements((Place){device, buffers[at]}, dtype, call->operands[at].extent.high,
                              is_finite));
    }
    return FUSEC_OK;
}

// The tracing function. That of a forward half traces the function itself. That of a backward half
// traces the whole, so that a bad saved value is followed to where it was made.

static const Round *last_round(const Call *call) {
    const FunctionSource *source = &call->function->cache->compiler.source;
    return source->round_count ? &source->rounds[source->round_count - 1] : NULL;
}

static bool keeps_arguments(const Round *round) {
    for (int i = 0; i < MAX_PARAMETERS; i++)
        if (round->overwritten[i])
            return false;
    return true;
}

bool checked_backward_reads(const Call *forward, int arg) {
    const Round *round = last_round(forward);
    return round && round->part == GRADIENT_FORWARD && keeps_arguments(round) &&
           arg < forward->variant->specialization.args.count;
}

static bool traces_whole(const Call *call) {
    const Round *round = last_round(call);
    return round && round->part == GRADIENT_BACKWARD && keeps_arguments(round);
}

static fusec_status create_tracer(const Call *call, fusec_function **tracer) {
    const Compiler *compiler = &call->function->cache->compiler;
    FunctionSource source = compiler->source;
    source.traces_origins = true;
    const Round *last = last_round(call);
    Round whole = last ? *last : (Round){0};
    whole.part = GRADIENT_WHOLE;
    whole.may_compose = false;
    source.round_count -= traces_whole(call) || (last && last->part == GRADIENT_FORWARD);
    VariantCache *cache = NULL;
    TRY(variant_cache_create(&source, traces_whole(call) ? &whole : NULL, &compiler->settings,
                             &cache));
    return function_create(cache, NULL, NULL, tracer);
}

// The cache keeps the first that any thread has made.
static fusec_status find_tracer_cache(const Call *call, VariantCache **cache) {
    _Atomic(fusec_function *) *kept = &call->function->cache->tracer;
    if (!atomic_load(kept)) {
        fusec_function *made = NULL, *none = NULL;
        TRY(create_tracer(call, &made));
        if (!atomic_compare_exchange_strong(kept, &none, made))
            fusec_function_free(made);
    }
    *cache = atomic_load(kept)->cache;
    return FUSEC_OK;
}

// Fills `traced`, which has room for all of the call's arguments.
static CallArgs arguments_to_trace(const Call *call, CallArgs args, CallArg *traced) {
    const GradientInfo *gradient = &call->variant->gradient;
    int count = 0;
    for (int i = 0; i < args.count; i++) {
        bool is_from_forward =
            i >= gradient->argument_count && i < args.count - gradient->incoming_count;
        if (!is_from_forward || !traces_whole(call))
            traced[count++] = args.items[i];
    }
    return (CallArgs){traced, count, false};
}

// The message.

typedef struct {
    const Call *tracing;
    int result;
    Origin origin;
} Finding;

static void refuse(Job *job, void *data) {
    const Finding *finding = data;
    Origin origin = finding->origin;
    const Site *site = &finding->tracing->variant->sites.items[origin.site];
    Text what = {.job = job}, text = {.job = job};
    if (site->argument)
        text_print(&what, "argument '%s' holds a NaN", site->argument);
    else
        text_print(&what, "%s'%s' gave %s", site->location.in_gradient ? "the gradient of " : "",
                   site->location.operation, origin.is_nan ? "a NaN" : "an infinity");
    if (origin.step >= 0)
        text_print(&what, " at step %" PRId64, origin.step);
    if (origin.row >= 0)
        text_print(&what, " in row %" PRId64, origin.row);
    text_print(&what, ", which reached '%s'", call_result(finding->tracing, finding->result)->name);
    const fusec_module *module = finding->tracing->function->cache->compiler.source.module;
    module_print_error(&text, module->program, site->location, text_string(&what));
    job_fail(job, FAILURE_ARGUMENT, "%s", text_string(&text));
}

static fusec_status report(const Call *tracing, const int64_t *codes) {
    int earliest = 0;
    for (int i = 1; i < tracing->variant->signature.results.count; i++)
        earliest = codes[i] > codes[earliest] ? i : earliest;
    if (codes[earliest] <= ORIGIN_MEANT)
        return FUSEC_OK;
    return error_run_once(refuse, &(Finding){tracing, earliest, origin_decode(codes[earliest])});
}

// Tracing.

static fusec_status run_into(const Call *tracing, CallArgs args, Place codes) {
    int parameter_count = call_parameter_count(tracing);
    int count = call_operand_count(tracing->variant);
    void *buffers[count + 1];
    call_locate_parameters(tracing, args.items, buffers);
    for (int i = parameter_count; i < count; i++)
        buffers[i] = (int64_t *)(void *)codes.address + (i - parameter_count);
    return call_run(tracing, buffers, NULL);
}

// `is_explained` tells whether any result was found not to be finite.
static fusec_status run_variant(const fusec_function *tracer, const Variant *variant, CallArgs args,
                                bool *is_explained) {
    int count = variant->signature.results.count;
    int64_t inputs[variant->inputs.count + 1], shapes[count + 1][LANGUAGE_MAX_RANK];
    Operand operands[call_operand_count(variant) + 1];
    Call tracing = {tracer, variant, inputs, operands, shapes, .prepared = NULL};
    TRY(call_resolve(&tracing, args.items));

    const Device *device = NULL;
    DeviceBlock block = {0};
    int64_t codes[MAX_RESULTS] = {0};
    size_t bytes = (size_t)count * sizeof(int64_t);
    TRY(device_find(function_settings(tracer)->device, &device));
    TRY(block_allocate(device, bytes, &block));
    fusec_status status = run_into(&tracing, args, block.place);
    if (status == FUSEC_OK)
        status = device_copy((Place){&host_device, (char *)codes}, block.place, bytes);
    block_free(&block);
    for (int i = 0; i < count; i++)
        *is_explained |= codes[i] > ORIGIN_NONE;
    return status == FUSEC_OK ? report(&tracing, codes) : status;
}

static fusec_status trace(const Call *call, CallArgs args, bool *is_explained) {
    CallArg traced[args.count + 1];
    args = arguments_to_trace(call, args, traced);
    VariantCache *cache = NULL;
    fusec_function *tracer = NULL;
    TRY(find_tracer_cache(call, &cache));
    TRY(function_create(cache, call->function->args, call->function->snapshot, &tracer));
    const Variant *variant = NULL;
    fusec_status status = variant_cache_acquire(cache, args, &variant);
    if (status == FUSEC_OK) {
        status = run_variant(tracer, variant, args, is_explained);
        variant_cache_release(cache, variant);
    }
    fusec_function_free(tracer);
    return status;
}

fusec_status call_run_checked(const Call *call, CallArgs args, void *const *buffers,
                              char *scratch) {
    bool is_finite = true, is_explained = false;
    // An argument that a result replaces would be gone afterwards.
    bool traces_first = call_replaces_any(call, buffers);
    if (traces_first)
        TRY(trace(call, args, &is_explained));
    TRY(call_run(call, buffers, scratch));
    TRY(test_results(call, buffers, &is_finite));
    if (!is_finite && !traces_first)
        TRY(trace(call, args, &is_explained));
    if (is_finite || is_explained)
        return FUSEC_OK;
    return error_argument("error: a result of '%s' is not finite, but all were when the call was "
                          "traced: a value is at the very edge of its range, or an input changed",
                          call->function->info->name);
}
