#include "aot/routine.h"

#include "aot/bounds.h"
#include "aot/state.h"
#include "passes/autodiff/gradient.h"
#include "passes/pipeline.h"
#include "passes/quantize/quantize.h"
#include "support/suggestion.h"

#include <string.h>

// Graphs.

static const bool *wanted_parameters(const Graph *graph, const FunctionRequest *function) {
    bool *wanted = NEW_ARRAY(graph->job, bool, graph->parameters.count);
    bool *is_float = NEW_ARRAY(graph->job, bool, function->info->parameter_count);
    bool any = false;
    FOR_EACH (param, graph->body->params) {
        int argument = graph->parameters.items[param_index].argument;
        is_float[argument] = dtype_is_float(param->dtype);
        wanted[param_index] = function->wanted ? function->wanted[argument]
                                               : is_float[argument] && !function->baked[argument];
        any |= wanted[param_index];
    }
    for (int i = 0; function->wanted && i < function->info->parameter_count; i++)
        if (function->wanted[i] && !is_float[i])
            job_fail(graph->job, FAILURE_ARGUMENT,
                     "the gradient of '%s' is wanted, but it is not a float tensor",
                     function->info->parameters[i].name);
    if (!any)
        job_fail(graph->job, FAILURE_ARGUMENT,
                 "there is no gradient to take: '%s' is given no float tensor at run time%s",
                 graph->name, function->wanted ? " that --wrt names" : "");
    return wanted;
}

static Graph *lower(Job *job, const Routine *routine) {
    const BuildRequest *request = routine->request;
    const FunctionRequest *function = routine->function;
    Graph *graph = frontend_lower_ahead(job, request->module, function->info, function->arguments,
                                        request->fixed);
    if (routine->is_backward)
        graph_differentiate(graph,
                            &(GradientRequest){.part = GRADIENT_WHOLE,
                                               .wanted = wanted_parameters(graph, function),
                                               .checkpoint = request->checkpoint,
                                               .first_argument = function->info->parameter_count});
    pipeline_tidy(graph);
    if (request->keeps_state && !routine->is_backward)
        keep_states(graph);
    return graph;
}

Graph *routine_graph(const Routine *routine) {
    Graph *graph = lower(routine->graph->job, routine);
    if (routine->request->quantize)
        graph_quantize(graph);
    for (int i = 0; i < graph->parameters.count; i++) {
        PortKind kind = routine->ports.items[i]->kind;
        graph->parameters.items[i].bound = kind == PORT_WEIGHT || kind == PORT_BAKED;
        if (routine->ports.items[i]->is_never_a_ring)
            graph->parameters.items[i].kept.steps_before = NULL;
    }
    return graph;
}

// Ports.

bool port_is_by_value(const Port *port) {
    return port->kind == PORT_ARGUMENT && port->spec->shape.rank == 0;
}

bool port_is_given(const Port *port, bool packing) {
    return packing ? port->kind == PORT_WEIGHT
                   : port->kind == PORT_ARGUMENT || port->kind == PORT_RESULT;
}

int baked_data_add(Job *job, BakedData *list, Code data) {
    for (int i = 0; i < list->count; i++)
        if (list->items[i].size == data.size &&
            !memcmp(list->items[i].bytes, data.bytes, data.size))
            return i;
    VEC_PUSH(job, *list, data);
    return list->count - 1;
}

const Size *shape_bytes(SizePool *pool, DType dtype, const Shape *shape) {
    return size_times(shape_elements(pool, shape), dtype_bytes(dtype));
}

static bool has_port(const Routine *routine, const char *c_name) {
    FOR_EACH (port, routine->ports)
        if (strcmp(port->c_name, c_name) == 0)
            return true;
    return false;
}

// The prefix keeps the user's name from being a keyword or a macro of C.
static void add_port(Routine *routine, PortKind kind, const TensorSpec *spec) {
    Job *job = routine->graph->job;
    const char *c_name = job_format(job, "%s_%s", kind == PORT_RESULT ? "out" : "in", spec->name);
    while (has_port(routine, c_name))
        c_name = job_format(job, "%s2", c_name);
    const Size *bytes = shape_bytes(routine->graph->sizes, spec->dtype, &spec->shape);
    Port port = {kind, spec, bytes, .c_name = c_name};
    if (kind == PORT_BAKED)
        port.baked = (Code){routine->function->baked[spec->argument], (size_t)bytes->constant};
    VEC_PUSH(job, routine->ports, job_copy(job, &port, 1, sizeof port));
}

static const bool *named_weights(const Graph *graph, const FunctionRequest *function) {
    bool *weights = NEW_ARRAY(graph->job, bool, graph->parameters.count);
    bool *is_open = NEW_ARRAY(graph->job, bool, function->info->parameter_count);
    FOR_EACH (param, graph->body->params) {
        int argument = graph->parameters.items[param_index].argument;
        weights[param_index] = function->weights[argument];
        is_open[argument] = param->shape.rank > 0 && !function->baked[argument];
    }
    for (int i = 0; i < function->info->parameter_count; i++)
        if (function->weights[i] && !is_open[i])
            job_fail(graph->job, FAILURE_ARGUMENT,
                     "'%s' cannot be packed at run time, since it is %s",
                     function->info->parameters[i].name,
                     function->baked[i] ? "baked in" : "a scalar or a constant");
    return weights;
}

static bool bakes_any(const FunctionRequest *function) {
    for (int i = 0; i < function->info->parameter_count; i++)
        if (function->baked[i])
            return true;
    return false;
}

// Flags the parameters to pack, or gives NULL. A backward function has none: its weights change.
static const bool *choose_weights(const Routine *routine) {
    if (routine->is_backward)
        return NULL;
    if (routine->function->weights)
        return named_weights(routine->graph, routine->function);
    return bakes_any(routine->function) ? NULL : default_weights(routine->graph);
}

static void add_ports(Routine *routine, const bool *weights) {
    const Signature *signature = &routine->signature;
    for (int i = 0; i < signature->parameters.count; i++) {
        PortKind kind = weights && weights[i] ? PORT_WEIGHT : PORT_ARGUMENT;
        add_port(routine, routine->graph->parameters.items[i].bound ? PORT_BAKED : kind,
                 &signature->parameters.items[i]);
    }
    for (int i = 0; i < signature->results.count; i++)
        add_port(routine, PORT_RESULT, &signature->results.items[i]);
}

static void keep_ports(Routine *routine) {
    const Graph *graph = routine->graph;
    FOR_EACH (port, routine->ports) {
        if (port_index >= graph->parameters.count ||
            !graph->parameters.items[port_index].kept.steps_before)
            continue;
        int result = graph->parameters.items[port_index].kept.result;
        Port *last = routine->ports.items[graph->parameters.count + result];
        port->kind = last->kind = PORT_KEPT;
        last->spec->may_replace[port_index] = routine->has_state = true;
    }
}

bool port_is_like(const Port *port, const TensorSpec *result) {
    return port->kind == PORT_ARGUMENT && !port_is_by_value(port) &&
           port->spec->dtype == result->dtype && shape_equal(&port->spec->shape, &result->shape);
}

// A result may replace any argument of its type and shape, which is copied first if the code needs
// that. A sequence of unbounded length is left out, since a copy would make scratch grow with it.
static void allow_replacements(const Routine *routine, const TensorSpec *result) {
    int64_t limit = 0;
    const Size *elements = shape_elements(routine->graph->sizes, &result->shape);
    if (shape_counts_steps(routine->graph, &result->shape) &&
        !size_limit(elements, routine->most_of_inputs, &limit))
        return;
    FOR_EACH (port, routine->ports)
        if (port_is_like(port, result))
            result->may_replace[port_index] = port->is_replaceable = true;
}

// Inputs and guards.

static bool shapes_weights(const Routine *routine, const Atom *symbol) {
    FOR_EACH (port, routine->ports)
        for (int d = 0; port->kind == PORT_WEIGHT && d < port->spec->shape.rank; d++)
            if (size_mentions(port->spec->shape.dims[d], symbol))
                return true;
    return false;
}

static const char *integer_name(const Routine *routine, const Input *input) {
    FOR_EACH (port, routine->ports)
        if (port->kind != PORT_RESULT && port->spec->argument == input->argument)
            return port->c_name;
    job_fail(routine->graph->job, FAILURE_INTERNAL, "internal error: an integer is no parameter");
}

static bool is_kept(const Routine *routine, int argument) {
    for (int i = 0; i < routine->graph->parameters.count; i++)
        if (routine->graph->parameters.items[i].argument == argument)
            return routine->graph->parameters.items[i].kept.steps_before != NULL;
    return false;
}

static void add_guard(Routine *routine, Guard guard) {
    Job *job = routine->graph->job;
    if (size_is_constant(guard.size) && !guard_holds(&guard, NULL))
        job_fail(job, FAILURE_PROGRAM, "no call of '%s' could succeed: its sizes do not fit%s",
                 routine->graph->name,
                 guard.location.file ? job_format(job, " what %s:%d needs", guard.location.file,
                                                  guard.location.line)
                                     : "");
    for (int i = 0; i < routine->signature.guards.count; i++) {
        const Guard *known = &routine->signature.guards.items[i];
        if (known->kind == guard.kind && known->size == guard.size)
            return;
    }
    bool is_proved = guard.kind == GUARD_NONNEGATIVE &&
                     size_at_most(size_constant(routine->graph->sizes, 0), guard.size);
    if (!size_is_constant(guard.size) && !is_proved)
        VEC_PUSH(job, routine->signature.guards, guard);
}

// An integer stays an argument even if it follows from the sizes, and must then agree with them.
static void add_inputs(Routine *routine, InputKind kind) {
    const Graph *graph = routine->graph;
    for (int i = 0; i < graph->inputs.count; i++) {
        const Input *input = &graph->inputs.items[i];
        const Atom *symbol = input->symbol;
        const Size *value = size_resolve(symbol->size);
        if (input->kind != kind || (kind == INPUT_VALUE && is_kept(routine, input->argument)))
            continue;
        if (value != symbol->size)
            add_guard(routine, kind == INPUT_VALUE
                                   ? (Guard){GUARD_ZERO, size_sub(symbol->size, value), {0}}
                                   : (Guard){GUARD_NONNEGATIVE, value, {0}});
        if (value != symbol->size && kind == INPUT_DIM)
            continue;
        FreeInput added = {symbol,
                           kind == INPUT_VALUE ? integer_name(routine, input)
                                               : job_format(graph->job, "dim_%s", symbol->name),
                           kind == INPUT_VALUE, shapes_weights(routine, symbol)};
        VEC_PUSH(graph->job, routine->inputs, job_copy(graph->job, &added, 1, sizeof added));
    }
}

static void add_bounds(Routine *routine) {
    const Graph *graph = routine->graph;
    FixedSizes bounds = routine->request->most;
    for (int b = 0; b < bounds.count; b++) {
        const FixedSize *bound = &bounds.items[b];
        for (int i = 0; i < graph->inputs.count; i++) {
            const Atom *symbol = graph->inputs.items[i].symbol;
            if (graph->inputs.items[i].kind != INPUT_DIM || strcmp(symbol->name, bound->name) != 0)
                continue;
            const Size *room =
                size_sub(size_constant(graph->sizes, bound->value), size_resolve(symbol->size));
            add_guard(routine, (Guard){GUARD_NONNEGATIVE, room, {0}});
        }
    }
}

static const int64_t *most_of_inputs(const Routine *routine) {
    int64_t *most = NEW_ARRAY(routine->graph->job, int64_t, routine->graph->inputs.count);
    for (int i = 0; i < routine->graph->inputs.count; i++)
        most[i] = INT64_MAX;
    for (int i = 0; i < routine->signature.guards.count; i++)
        if (routine->signature.guards.items[i].kind == GUARD_NONNEGATIVE)
            tighten_inputs(most, routine->signature.guards.items[i].size);
    return most;
}

// Counts the dimensions of all ports, up to the first that has the input.
static int first_appearance(const Routine *routine, const FreeInput *input) {
    int place = 0;
    FOR_EACH (port, routine->ports)
        for (int d = 0; d < port->spec->shape.rank; d++, place++)
            if (size_mentions(port->spec->shape.dims[d], input->symbol))
                return place;
    return place;
}

// Sizes that changed places would still compile, so their order must not depend on the frontend's.
static void sort_sizes(Routine *routine) {
    FreeInput **sizes = routine->inputs.items;
    FOR_EACH (size, routine->inputs) {
        int at = size_index, place = first_appearance(routine, size);
        for (; at > 0 && first_appearance(routine, sizes[at - 1]) > place; at--)
            sizes[at] = sizes[at - 1];
        sizes[at] = size;
    }
}

static const Size *resolve(const Size *size, void *unused) {
    (void)unused;
    return size_resolve(size);
}

static Routine *make_routine(Job *job, const BuildRequest *request, const FunctionRequest *function,
                             bool is_backward) {
    Routine *routine = NEW(job, Routine);
    *routine = (Routine){.name = job_format(job, "%s_%s%s", request->prefix, function->info->name,
                                            is_backward ? "_backward" : ""),
                         .request = request,
                         .function = function,
                         .is_backward = is_backward};
    Graph *graph = lower(job, routine);
    routine->graph = graph;
    const bool *weights = choose_weights(routine); // in the function as it is written
    if (request->quantize)
        graph_quantize(graph);
    Signature all = graph_signature(job, routine->graph, resolve, NULL);
    routine->signature = (Signature){.parameters = all.parameters, .results = all.results};
    add_ports(routine, weights);
    keep_ports(routine);
    FOR_EACH (port, routine->ports)
        routine->has_weights |= port->kind == PORT_WEIGHT;
    for (int i = 0; i < all.guards.count; i++)
        add_guard(routine, all.guards.items[i]);
    add_inputs(routine, INPUT_DIM);
    sort_sizes(routine);
    add_inputs(routine, INPUT_VALUE);
    add_bounds(routine);
    routine->most_of_inputs = most_of_inputs(routine);
    FOR_EACH (port, routine->ports)
        if (!is_backward && port->kind == PORT_RESULT)
            allow_replacements(routine, port->spec);
    return routine;
}

static void require_size(Job *job, Routines routines, const char *flag, const char *name) {
    Suggestion suggestion = {.name = name};
    FOR_EACH (routine, routines) {
        for (int i = 0; i < routine->graph->inputs.count; i++) {
            const Input *input = &routine->graph->inputs.items[i];
            if (input->kind != INPUT_DIM)
                continue;
            if (strcmp(input->symbol->name, name) == 0)
                return;
            suggestion_consider(&suggestion, input->symbol->name);
        }
    }
    job_fail(job, FAILURE_ARGUMENT, "%s names '%s', but no parameter has such a size%s", flag, name,
             suggestion_text(job, &suggestion));
}

static void require_state(Job *job, Routines routines) {
    FOR_EACH (routine, routines)
        if (routine->has_state)
            return;
    job_fail(job, FAILURE_ARGUMENT,
             "--keep-state has nothing to keep: no scan's state both starts from an argument and "
             "ends as a result");
}

Routines make_routines(Job *job, const BuildRequest *request) {
    Routines routines = {0};
    FOR_EACH (function, request->functions) {
        VEC_PUSH(job, routines, make_routine(job, request, function, false));
        if (request->has_backward)
            VEC_PUSH(job, routines, make_routine(job, request, function, true));
    }
    for (int i = 0; i < request->fixed.count; i++)
        require_size(job, routines, "--dim", request->fixed.items[i].name);
    for (int i = 0; i < request->most.count; i++)
        require_size(job, routines, "--max", request->most.items[i].name);
    if (request->keeps_state)
        require_state(job, routines);
    return routines;
}
