#include "test/unit/derivatives.h"

#include "support/vec.h"

#include <math.h>
#include <string.h>

static struct {
    Job *job;
    VEC(fusec_function *) functions;
    VEC(fusec_plan *) plans;
    uint64_t random;
} made;

int derivatives_setup(void **state) {
    (void)state;
    memset(&made, 0, sizeof made);
    made.job = job_create();
    return made.job ? 0 : 1;
}

int derivatives_teardown(void **state) {
    (void)state;
    FOR_EACH (plan, made.plans)
        fusec_plan_free(plan);
    FOR_EACH (function, made.functions)
        fusec_function_free(function);
    job_destroy(made.job);
    return 0;
}

// Lists and tensors.

static List list_of(int count) {
    return (List){NEW_ARRAY(made.job, fusec_argument, count), count};
}

List joined(List first, List second) {
    List list = list_of(first.count + second.count);
    for (int i = 0; i < list.count; i++)
        list.items[i] = i < first.count ? first.items[i] : second.items[i - first.count];
    return list;
}

List part_of(List list, int from, int to) {
    return (List){list.items + from, to - from};
}

double *elements(fusec_argument tensor) {
    return tensor.tensor->data;
}

int64_t element_count(fusec_argument tensor) {
    int64_t count = 1;
    for (int d = 0; d < tensor.tensor->ndim; d++)
        count *= tensor.tensor->shape[d];
    return count;
}

static bool is_float(fusec_argument argument) {
    return argument.kind == FUSEC_ARG_TENSOR && argument.tensor->dtype.code == kDLFloat;
}

static fusec_argument tensor_of(DLDataType type, const int64_t *sizes, int rank) {
    DLTensor *tensor = NEW(made.job, DLTensor);
    *tensor = (DLTensor){.device = {kDLCPU, 0}, .ndim = rank, .dtype = type};
    tensor->shape = job_copy(made.job, sizes, (size_t)rank, sizeof *sizes);
    tensor->data = NEW_ARRAY(made.job, double, element_count(ARG(*tensor)));
    return ARG(*tensor);
}

fusec_argument floats_of(const int64_t *sizes, int rank) {
    fusec_argument tensor = tensor_of((DLDataType){kDLFloat, 64, 1}, sizes, rank);
    for (int64_t i = 0; i < element_count(tensor); i++) {
        made.random = made.random * 6364136223846793005U + 1442695040888963407U;
        elements(tensor)[i] = (double)(made.random >> 11) * 0x1p-52 - 1;
    }
    return tensor;
}

fusec_argument integers_of(const int64_t *values, const int64_t *sizes, int rank) {
    fusec_argument tensor = tensor_of((DLDataType){kDLInt, 64, 1}, sizes, rank);
    memcpy(tensor.tensor->data, values, (size_t)element_count(tensor) * sizeof *values);
    return tensor;
}

static void assert_near(double actual, double expected, double limit, int tensor, int64_t element) {
    if (!(fabs(actual - expected) <= limit * (1 + fabs(expected))))
        fail_msg("element %lld of tensor %d is %.12g, not %.12g", (long long)element, tensor,
                 actual, expected);
}

void assert_same(List actual, List expected) {
    assert_int_equal(actual.count, expected.count);
    for (int i = 0; i < actual.count; i++) {
        assert_int_equal(element_count(actual.items[i]), element_count(expected.items[i]));
        for (int64_t at = 0; at < element_count(actual.items[i]); at++)
            assert_near(elements(actual.items[i])[at], elements(expected.items[i])[at], 1e-10, i,
                        at);
    }
}

// Functions and calls.

fusec_function *kept_function(fusec_function *function) {
    VEC_PUSH(made.job, made.functions, function);
    return function;
}

fusec_function *function_on(fusec_device device, const char *source) {
    return kept_function(function_from(source, (fusec_options){.device = device}));
}

Derived derive(fusec_function *function, fusec_gradient_options options) {
    options.size = sizeof options;
    Derived derived = {.function = function};
    assert_ok(fusec_function_differentiate(function, &options, &derived.whole));
    assert_ok(fusec_function_differentiate_split(function, &options, &derived.forward,
                                                 &derived.backward));
    kept_function(derived.whole);
    kept_function(derived.forward);
    kept_function(derived.backward);
    return derived;
}

fusec_plan *plan_for(fusec_function *function, List arguments) {
    fusec_plan *plan = NULL;
    assert_ok(fusec_plan_create(function, arguments.items, arguments.count, &plan));
    VEC_PUSH(made.job, made.plans, plan);
    return plan;
}

List call(fusec_function *function, List arguments) {
    const fusec_plan *plan = plan_for(function, arguments);
    List results = list_of(fusec_plan_result_count(plan));
    DLTensor *tensors = NEW_ARRAY(made.job, DLTensor, results.count);
    for (int i = 0; i < results.count; i++) {
        const DLTensor *type = fusec_plan_result(plan, i);
        results.items[i] = tensor_of(type->dtype, type->shape, type->ndim);
        tensors[i] = *results.items[i].tensor;
    }
    assert_ok(fusec_call(function, arguments.items, arguments.count, tensors, results.count));
    return results;
}

size_t saved_bytes(const fusec_plan *forward) {
    size_t bytes = 0;
    for (int i = 1; i <= fusec_plan_saved_count(forward); i++)
        bytes += fusec_plan_result_bytes(forward, fusec_plan_result_count(forward) - i);
    return bytes;
}

// A saved value may be f32, as a random number is.
static bool is_double(fusec_argument argument) {
    return is_float(argument) && argument.tensor->dtype.bits == 64;
}

List incoming_for(List results) {
    List incoming = list_of(results.count);
    for (int i = 0; i < results.count; i++) {
        const DLTensor *result = results.items[i].tensor;
        incoming.items[i] =
            is_double(results.items[i]) ? floats_of(result->shape, result->ndim) : NONE;
    }
    return incoming;
}

static fusec_argument without_data(fusec_argument argument) {
    DLTensor *tensor = job_copy(made.job, argument.tensor, 1, sizeof *tensor);
    tensor->data = NULL;
    return ARG(*tensor);
}

List backward_arguments(const Derived *derived, List arguments, List incoming) {
    const fusec_plan *plan = plan_for(derived->forward, arguments);
    List all = joined(joined(arguments, call(derived->forward, arguments)), incoming);
    for (int i = 0; i < all.count; i++)
        if (all.items[i].kind == FUSEC_ARG_TENSOR && !fusec_plan_backward_reads(plan, i))
            all.items[i] = i < arguments.count ? without_data(all.items[i]) : NONE;
    return all;
}

List gradients_by_whole(const Derived *derived, List arguments, List incoming) {
    List all = call(derived->whole, joined(arguments, incoming));
    return part_of(all, incoming.count, all.count);
}

// Finite differences.

static double loss_at(fusec_function *function, List arguments, List incoming, double *element,
                      double step) {
    double at_rest = *element, loss = 0;
    *element += step;
    List results = call(function, arguments);
    *element = at_rest;
    for (int i = 0; i < results.count; i++)
        for (int64_t at = 0; is_float(incoming.items[i]) && at < element_count(results.items[i]);
             at++)
            loss += elements(results.items[i])[at] * elements(incoming.items[i])[at];
    return loss;
}

static void check_slopes(fusec_function *function, List arguments, List incoming, List gradients) {
    const double step = 1e-6;
    int next = 0;
    for (int i = 0; i < arguments.count; i++) {
        fusec_argument argument = arguments.items[i];
        for (int64_t at = 0; is_double(argument) && at < element_count(argument); at++) {
            double *element = &elements(argument)[at];
            double rise = loss_at(function, arguments, incoming, element, step) -
                          loss_at(function, arguments, incoming, element, -step);
            assert_near(elements(gradients.items[next])[at], rise / (2 * step), 1e-6, i, at);
        }
        next += is_float(argument);
    }
    assert_int_equal(next, gradients.count);
}

// Higher orders.

static List split_gradients(fusec_function *function, List arguments, List incoming) {
    Derived derived = derive(function, (fusec_gradient_options){0});
    return call(derived.backward, backward_arguments(&derived, arguments, incoming));
}

// Gives each argument that is not a float tensor a gradient too, of none.
static List by_argument(List arguments, List gradients) {
    List spread = list_of(arguments.count);
    for (int i = 0, next = 0; i < arguments.count; i++)
        spread.items[i] = is_float(arguments.items[i]) ? gradients.items[next++] : NONE;
    return spread;
}

// The chain rule through backward and then forward must give what differentiating whole gives.
static void check_chain(const Derived *derived, List arguments, List incoming, List gradients) {
    List kept = call(derived->forward, arguments), outer = incoming_for(gradients);
    List all = joined(joined(arguments, kept), incoming);
    List direct = by_argument(all, split_gradients(derived->backward, all, outer));
    List of_kept = part_of(direct, arguments.count, arguments.count + kept.count);
    List carried = by_argument(arguments, split_gradients(derived->forward, arguments, of_kept));

    List chained = list_of(all.count);
    chained.count = 0;
    for (int i = 0; i < all.count; i++) {
        if (!is_float(all.items[i]) || (i >= arguments.count && i < arguments.count + kept.count))
            continue;
        for (int64_t at = 0; i < arguments.count && at < element_count(all.items[i]); at++)
            elements(direct.items[i])[at] += elements(carried.items[i])[at];
        chained.items[chained.count++] = direct.items[i];
    }
    List none = list_of(incoming.count);
    for (int i = 0; i < none.count; i++)
        none.items[i] = NONE;
    assert_same(chained,
                split_gradients(derived->whole, joined(arguments, incoming), joined(none, outer)));
}

void check_derivatives(fusec_function *function, List arguments, int order) {
    Derived derived = derive(function, (fusec_gradient_options){0});
    List incoming = incoming_for(call(function, arguments));
    List gradients = gradients_by_whole(&derived, arguments, incoming);
    check_slopes(function, arguments, incoming, gradients);
    assert_same(call(derived.backward, backward_arguments(&derived, arguments, incoming)),
                gradients);
    if (order == 1)
        return;
    check_derivatives(derived.whole, joined(arguments, incoming), order - 1);
    check_chain(&derived, arguments, incoming, gradients);
}
