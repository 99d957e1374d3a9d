// Forward and backward are compiled apart, each for the calls that it meets, and yet must agree on
// what is saved. They do because the frontend's guards partition the calls, so that both start from
// one graph, and because nothing that is particular to a call enters before differentiating.
#include "runtime/rounds/derivation.h"

#include "passes/autodiff/tangent.h"
#include "runtime/rounds/batching.h"

typedef struct {
    Graph *graph;
    const FunctionInfo *info;
    CallArgs args; // as the round at hand sees them
    int taken;     // how many arguments the function has after the rounds so far
    bool is_last_round;
    BatchSizes batches;
} Deriving;

static const Argument *argument_at(const Deriving *deriving, int index) {
    static const Argument omitted = {.kind = ARGUMENT_OMITTED};
    return index < deriving->args.count ? &deriving->args.items[index].value : &omitted;
}

static Incoming incoming_at(int index, void *data) {
    const Deriving *deriving = data;
    if (deriving->is_last_round && deriving->args.any_incoming)
        return INCOMING_EITHER;
    return argument_at(deriving, index)->kind == ARGUMENT_TENSOR ? INCOMING_GIVEN : INCOMING_ABSENT;
}

// Gives an argument's position as the caller counts, which is without the bound parameters.
static int position_of(const Deriving *deriving, int index) {
    int position = index;
    for (int i = 0; i < index; i++)
        position -= argument_at(deriving, i)->bound;
    return position;
}

static Atom *add_dimension(Deriving *deriving, const char *name, int index, int dim) {
    Graph *graph = deriving->graph;
    Atom *symbol = graph_add_input(graph, job_format(graph->job, "%s_size%d", name, dim), 0,
                                   INPUT_DIM, index, dim);
    symbol->has_hint = true;
    symbol->hint = argument_at(deriving, index)->dims[dim];
    return symbol;
}

// What is wanted.

// A tensor that the graph has no use for still has a gradient, of zeros. Gradients come in the
// order of the parameters, so this one goes among them.
static void insert_unused_parameter(Deriving *deriving, int index, int place) {
    Graph *graph = deriving->graph;
    const Argument *tensor = argument_at(deriving, index);
    Parameter parameter = {.name = job_format(graph->job, "unused%d", index), .argument = index};
    Shape shape = {.rank = tensor->rank};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = add_dimension(deriving, parameter.name, index, d)->size;
    Node *node = graph_add_parameter(graph, parameter, tensor->dtype, shape);
    Node **params = graph->body->params.items;
    for (int i = graph->parameters.count - 1; i >= place; i--) {
        graph->parameters.items[i] = i > place ? graph->parameters.items[i - 1] : parameter;
        params[i] = i > place ? params[i - 1] : node;
        params[i]->attr.index = i;
    }
}

static void require_parameter(Deriving *deriving, int index) {
    const Graph *graph = deriving->graph;
    int place = 0;
    while (place < graph->parameters.count && graph->parameters.items[place].argument < index)
        place++;
    if (place == graph->parameters.count || graph->parameters.items[place].argument != index)
        insert_unused_parameter(deriving, index, place);
}

static _Noreturn void refuse_wanted(const Deriving *deriving, int index) {
    Job *job = deriving->graph->job;
    const FunctionInfo *info = deriving->info;
    const char *which = index < info->parameter_count
                            ? job_format(job, "'%s'", info->parameters[index].name)
                            : job_format(job, "%d", position_of(deriving, index));
    job_fail(job, FAILURE_ARGUMENT, "the gradient of argument %s is wanted, but %s", which,
             index < deriving->taken ? "it is not a float tensor" : "there are not that many");
}

static bool is_wanted(const Deriving *deriving, const Round *round, int index) {
    const Argument *argument = argument_at(deriving, index);
    return round->wanted[index] && index < deriving->taken && argument->kind == ARGUMENT_TENSOR &&
           dtype_is_float(argument->dtype);
}

static const bool *wanted_parameters(Deriving *deriving, const Round *round) {
    const Graph *graph = deriving->graph;
    bool any = false;
    for (int index = 0; index < MAX_PARAMETERS; index++) {
        if (is_wanted(deriving, round, index)) {
            require_parameter(deriving, index);
            any = true;
        } else if (round->wanted[index] && round->by_choice) {
            refuse_wanted(deriving, index);
        }
    }
    if (!any)
        job_fail(graph->job, FAILURE_ARGUMENT,
                 "there is no gradient to take: no argument of '%s' is a float tensor",
                 graph->name);
    bool *wanted = NEW_ARRAY(graph->job, bool, graph->parameters.count);
    for (int i = 0; i < graph->parameters.count; i++)
        wanted[i] = is_wanted(deriving, round, graph->parameters.items[i].argument);
    return wanted;
}

// The arguments that a round appends.

static int appended_count(GradientPart part, const GradientLayout *layout) {
    switch (part) {
    case GRADIENT_FORWARD: break;
    case GRADIENT_BACKWARD: return 2 * layout->result_count + layout->saved_count;
    case GRADIENT_WHOLE: return layout->result_count;
    }
    return 0;
}

static _Noreturn void refuse_count(const Deriving *deriving, GradientPart part,
                                   const GradientLayout *layout, int first) {
    Job *job = deriving->graph->job;
    Text parts = {.job = job};
    text_print(&parts, "%d for the function itself", position_of(deriving, first));
    if (part == GRADIENT_BACKWARD)
        text_print(&parts, ", %d for results, %d for saved values", layout->result_count,
                   layout->saved_count);
    if (part != GRADIENT_FORWARD)
        text_print(&parts, " and %d for incoming gradients", layout->result_count);
    job_fail(job, FAILURE_ARGUMENT, "too %s arguments: this derivative of '%s' takes %d (%s)",
             deriving->args.count < deriving->taken ? "few" : "many", deriving->graph->name,
             position_of(deriving, deriving->taken), text_string(&parts));
}

// Taking a forgotten incoming gradient for zero would silently give wrong gradients.
static void check_incoming(const Deriving *deriving, int count) {
    for (int index = deriving->taken - count; index < deriving->taken; index++) {
        ArgumentKind kind = argument_at(deriving, index)->kind;
        if (kind != ARGUMENT_TENSOR && kind != ARGUMENT_NONE)
            job_fail(deriving->graph->job, FAILURE_ARGUMENT,
                     "argument %d is an incoming gradient, so it must be a tensor or none",
                     position_of(deriving, index));
    }
}

static Argument tensor_for(const Graph *graph, const Node *param) {
    Argument tensor = {.kind = ARGUMENT_TENSOR, .dtype = param->dtype, .rank = param->shape.rank};
    JOB_ASSERT(graph->job, tensor.rank <= LANGUAGE_MAX_RANK);
    for (int d = 0; d < tensor.rank; d++)
        if (!size_hint(param->shape.dims[d], &tensor.dims[d]))
            job_fail(graph->job, FAILURE_ARGUMENT, "a size in this call overflows 64 bits");
    return tensor;
}

static const char *describe(Job *job, const Argument *argument) {
    if (argument->kind != ARGUMENT_TENSOR)
        return "something other than a tensor";
    return type_text(job, argument->dtype, argument->rank, argument->dims);
}

static void check_tensor(const Deriving *deriving, const Parameter *parameter, const Node *param) {
    Job *job = deriving->graph->job;
    Argument needed = tensor_for(deriving->graph, param);
    const Argument *given = argument_at(deriving, parameter->argument);
    bool fits =
        given->kind == needed.kind && given->dtype == needed.dtype && given->rank == needed.rank;
    for (int d = 0; fits && d < needed.rank; d++)
        fits = given->dims[d] == needed.dims[d];
    if (!fits)
        job_fail(job, FAILURE_ARGUMENT, "argument %d, '%s', must be %s, not %s",
                 position_of(deriving, parameter->argument), parameter->name,
                 describe(job, &needed), describe(job, given));
}

// Each of the tensor's sizes gets a guard, and stands for the graph's size: never the reverse, so
// that no size in the graph changes.
static void tie_tensor(Deriving *deriving, const Parameter *parameter, const Node *param) {
    Graph *graph = deriving->graph;
    check_tensor(deriving, parameter, param);
    for (int d = 0; d < param->shape.rank; d++) {
        Atom *symbol = add_dimension(deriving, parameter->name, parameter->argument, d);
        const Size *size = size_resolve(param->shape.dims[d]);
        VEC_PUSH(graph->job, graph->guards,
                 (Guard){.kind = GUARD_ZERO, .size = size_sub(symbol->size, size)});
        symbol->equals = size;
    }
}

// An incoming gradient that may be none has its sizes tested only where it is given.
static void tie_optional(Deriving *deriving, Input given) {
    Graph *graph = deriving->graph;
    int at = graph->parameters.count - 1;
    while (graph->parameters.items[at].argument != given.argument)
        at--;
    Parameter *parameter = &graph->parameters.items[at];
    const Node *param = graph->body->params.items[at];
    parameter->optional = true;
    if (argument_at(deriving, given.argument)->kind != ARGUMENT_NONE)
        check_tensor(deriving, parameter, param);
    for (int d = 0; d < param->shape.rank; d++) {
        const Atom *symbol = add_dimension(deriving, parameter->name, given.argument, d);
        const Size *excess = size_sub(symbol->size, size_resolve(param->shape.dims[d]));
        VEC_PUSH(graph->job, graph->guards,
                 (Guard){.kind = GUARD_ZERO, .size = size_mul(given.symbol->size, excess)});
    }
}

static void tie_appended(Deriving *deriving, int first_argument) {
    const Graph *graph = deriving->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i].kind == INPUT_GIVEN)
            tie_optional(deriving, graph->inputs.items[i]);
    FOR_EACH (param, graph->body->params) {
        const Parameter *parameter = &graph->parameters.items[param_index];
        if (parameter->argument >= first_argument && !parameter->optional)
            tie_tensor(deriving, parameter, param);
    }
}

// Rounds.

static const bool *by_arg(const Deriving *deriving, const bool *by_parameter) {
    const Graph *graph = deriving->graph;
    bool *flags = NEW_ARRAY(graph->job, bool, deriving->taken);
    for (int i = 0; i < graph->parameters.count; i++)
        flags[graph->parameters.items[i].argument] = by_parameter[i];
    return flags;
}

static GradientInfo gradient_info(const Deriving *deriving, const GradientLayout *layout) {
    const Graph *graph = deriving->graph;
    GradientInfo gradient = {.saved_count = layout->saved_count};
    for (int result = 0; result < layout->result_count; result++) {
        const bool *depends = by_arg(deriving, layout->depends[result]);
        for (int i = 0; i < deriving->taken; i++)
            VEC_PUSH(graph->job, gradient.depends, depends[i]);
    }
    const bool *reads_argument = by_arg(deriving, layout->reads_parameter);
    for (int i = 0; i < deriving->taken; i++)
        VEC_PUSH(graph->job, gradient.backward_reads, reads_argument[i]);
    for (int i = 0; i < layout->result_count + layout->saved_count; i++)
        VEC_PUSH(graph->job, gradient.backward_reads,
                 i >= layout->result_count || layout->reads_result[i]);
    for (int i = 0; i < layout->result_count; i++)
        VEC_PUSH(graph->job, gradient.backward_reads,
                 dtype_is_float(graph->body->outputs.items[i]->dtype));
    return gradient;
}

static Batches take_batches(Deriving *deriving, const Round *rounds, int count) {
    Batches batches = batch_inputs(deriving->graph, rounds, count, deriving->args);
    for (int i = 0; i < count; i++)
        VEC_PUSH(deriving->graph->job, deriving->batches, batches.items[i].count);
    return batches;
}

// It takes in the rounds that batch just before it, of which there are `batch_count`.
static GradientRequest request_for(Deriving *deriving, const Round *round, int batch_count) {
    Deriving one_call = *deriving;
    one_call.args =
        args_before_rounds(deriving->graph->job, round - batch_count, batch_count, deriving->args);
    const bool *wanted = wanted_parameters(&one_call, round);
    return (GradientRequest){
        .part = round->part,
        .wanted = wanted,
        .checkpoint = round->checkpoint,
        .may_compose = round->may_compose,
        .overwritten = round->overwritten,
        .batches = take_batches(deriving, round - batch_count, batch_count),
        .first_argument = deriving->taken,
        .incoming = incoming_at,
        .data = deriving,
    };
}

static GradientInfo derive_gradient(Deriving *deriving, const Round *round, int batch_count) {
    Graph *graph = deriving->graph;
    GradientRequest request = request_for(deriving, round, batch_count);
    GradientLayout layout =
        (round->kind == ROUND_VJP ? graph_pull_back : graph_differentiate)(graph, &request);
    deriving->taken += appended_count(round->part, &layout);
    int excess = deriving->args.count - deriving->taken;
    if (excess < 0 || (excess > 0 && deriving->is_last_round))
        refuse_count(deriving, round->part, &layout, request.first_argument);
    if (round->part == GRADIENT_FORWARD)
        return gradient_info(deriving, &layout);

    check_incoming(deriving, layout.result_count);
    tie_appended(deriving, request.first_argument);
    return (GradientInfo){.argument_count = request.first_argument,
                          .incoming_count = layout.result_count};
}

static GradientInfo derive_tangents(Deriving *deriving, const Round *round, int batch_count) {
    Graph *graph = deriving->graph;
    GradientRequest request = request_for(deriving, round, batch_count);
    int parameter_count = graph->parameters.count;
    graph_push_forward(graph, &request);
    deriving->taken += graph->parameters.count - parameter_count;
    tie_appended(deriving, request.first_argument);
    return (GradientInfo){0};
}

Derived derive_graph(Graph *graph, const FunctionInfo *info, const Round *rounds, int count,
                     CallArgs args) {
    Deriving deriving = {graph, info, args, .taken = info->parameter_count};
    GradientInfo gradient = {0};
    int batch_count = 0; // of the latest rounds, which have yet to be applied
    for (int i = 0; i < count; i++) {
        deriving.args = args_before_rounds(graph->job, rounds + i + 1, count - i - 1, args);
        deriving.is_last_round = i == count - 1;
        if (rounds[i].kind == ROUND_VMAP) {
            batch_count++;
            continue;
        }
        gradient = (rounds[i].kind == ROUND_JVP ? derive_tangents : derive_gradient)(
            &deriving, &rounds[i], batch_count);
        batch_count = 0;
    }
    Batches last = take_batches(&deriving, rounds + count - batch_count, batch_count);
    for (int i = 0; i < last.count; i++)
        graph_batch(graph, &last.items[i]);
    return (Derived){last.count ? (GradientInfo){0} : gradient, deriving.batches};
}
