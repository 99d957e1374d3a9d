// Differentiating a function: builds one graph of its results and gradients, chooses what the
// backward half gets from the forward half, and makes the part that was asked for.
#include "passes/autodiff/gradient.h"

#include "ir/graph/text.h"
#include "ir/verify.h"
#include "passes/attention/attention.h"
#include "passes/autodiff/adjoint.h"
#include "passes/autodiff/checkpoint.h"
#include "passes/autodiff/residuals.h"
#include "passes/products/passes.h"

enum { MAX_SAVED_RANK = 8 };

typedef struct {
    Graph *graph;
    const GradientRequest *request;
    int parameter_count, result_count;
    const char **names; // of the results, then of the gradients

    // Of the joint graph.
    const Region *joint;
    int node_count;
    Saving *savings;
    Nodes saved;       // but for parameters and results
    Node **rounded_as; // by id: the result that is this value in the type that it is saved in
} Derivation;

// The joint graph.

// A product that is only summed is never needed by itself, so it may stay unrounded.
static void keep_rounding(Node *node, void *data) {
    const int *uses = data;
    if (node->op == OP_SUM && uses[node->in[0]->id] == 1 && node->in[0]->op == OP_MUL)
        node->in[0]->attr.rounded = false;
    node->attr.rounded |= node->op == OP_MUL && dtype_is_float(node->dtype);
}

// Each float result gets two more parameters: its incoming gradient, and whether there is one.
static void add_incoming(Graph *graph) {
    FOR_EACH (result, graph->body->outputs) {
        if (!dtype_is_float(result->dtype))
            continue;
        graph_add_parameter(graph, (Parameter){.name = "incoming"}, result->dtype, result->shape);
        graph_add_parameter(graph, (Parameter){.name = "given"}, DTYPE_BOOL, (Shape){0});
    }
}

// The second of those, by result.
static Nodes flags_of(const Derivation *derivation) {
    const Region *body = derivation->graph->body;
    Nodes flags = {0};
    for (int i = 0, at = derivation->parameter_count - 1; i < derivation->result_count; i++) {
        bool is_float = dtype_is_float(body->outputs.items[i]->dtype);
        at += 2 * is_float;
        VEC_PUSH(derivation->graph->job, flags, is_float ? body->params.items[at] : NULL);
    }
    return flags;
}

// Each call has its own incoming gradients, and all have the same flags.
static void apply_batch(const Derivation *derivation, const BatchRequest *batch) {
    Graph *graph = derivation->graph;
    bool *batched = NEW_ARRAY(graph->job, bool, graph->parameters.count);
    FOR_EACH (param, graph->body->params)
        batched[param_index] = param_index < derivation->parameter_count
                                   ? batch->batched[param_index]
                                   : dtype_is_float(param->dtype);
    graph_batch(graph, &(BatchRequest){batch->count, batched});
}

// Contraction is settled here, so that a value that is computed again has the same bits again.
static void prepare(const Derivation *derivation) {
    Graph *graph = derivation->graph;
    pass_tidy(graph, NULL);
    pass_columns_for_gradient(graph, NULL);
    pass_lookups(graph, NULL);
    pass_dce(graph, NULL);
    add_incoming(graph);
    gate_last_steps(graph, flags_of(derivation));
    pass_lengths_for_gradient(graph, NULL);
    for (int i = 0; i < derivation->request->batches.count; i++)
        apply_batch(derivation, &derivation->request->batches.items[i]);
    pass_tidy(graph, NULL);
    pass_invariants(graph, NULL);
    pass_tidy(graph, NULL);
    // That would save its inputs for every step, which checkpointing is there to avoid.
    if (derivation->request->may_compose && !derivation->request->checkpoint)
        attention_to_products(graph);
    pass_contract(graph, NULL);
    pass_dce(graph, NULL);
    region_walk(graph->body, keep_rounding, graph_count_uses(graph));
    if (derivation->request->checkpoint)
        pass_checkpoint(graph, NULL);
    else
        checkpoint_large_states(graph);
}

static Activity find_activity(Derivation *derivation) {
    Graph *graph = derivation->graph;
    Activity activity = {0};
    for (int i = 0; i < derivation->parameter_count; i++) {
        const Node *param = graph->body->params.items[i];
        JOB_ASSERT(graph->job, !derivation->request->wanted[i] || dtype_is_float(param->dtype));
        if (derivation->request->wanted[i])
            set_active(graph->job, &activity, param);
    }
    spread_activity(graph->job, &activity, graph->body);
    return activity;
}

static void append_backward(Derivation *derivation) {
    Graph *graph = derivation->graph;
    Activity activity = find_activity(derivation);
    Nodes forward = graph->body->nodes;
    Adjoint adjoint = adjoint_create(graph, &activity, forward, graph->body->outputs);
    Nodes flags = flags_of(derivation);
    Activity masks = find_masks(graph, flags);
    adjoint.masks = &masks;
    FOR_EACH (flag, flags) {
        if (!flag)
            continue;
        Node *result = graph->body->outputs.items[flag_index];
        Node *incoming = graph->body->params.items[flag->attr.index - 1];
        adjoint.source = adjoint.reaches.alone[flag_index];
        adjoint.source->flag = flag;
        contribute(&adjoint, result, build_cast(graph, incoming, gradient_dtype(result)));
    }
    adjoint_run(&adjoint, forward);
    for (int i = 0; i < derivation->parameter_count; i++) {
        const Node *param = graph->body->params.items[i];
        if (derivation->request->wanted[i])
            graph_add_result(graph,
                             job_format(graph->job, "grad_%s", graph->parameters.items[i].name),
                             build_cast(graph, or_zero(graph, gradient_of(&adjoint, param), param),
                                        param->dtype));
    }
}

// The cut.

typedef struct {
    const Saving *savings;
    bool is_forward;
} Dependence;

static void depend_on(Node *need, void *data) {
    Dependence *dependence = data;
    dependence->is_forward &= dependence->savings[need->id].is_forward;
}

static bool is_overwritten(const Derivation *derivation, int parameter) {
    const bool *overwritten = derivation->request->overwritten;
    return overwritten && overwritten[derivation->graph->parameters.items[parameter].argument];
}

// Whatever does not depend on an incoming gradient can be had in the forward half.
static Saving describe(const Derivation *derivation, const Node *node) {
    bool is_param = node->op == OP_PARAM;
    Dependence dependence = {derivation->savings,
                             !is_param || node->attr.index < derivation->parameter_count};
    node_visit_needs(node, depend_on, &dependence);
    return (Saving){.is_forward = dependence.is_forward,
                    .at_hand = is_param && !is_overwritten(derivation, node->attr.index),
                    .unsavable = node->body != NULL,
                    .costly = is_param || is_costly(node) ||
                              (node->op == OP_RESULT && node->in[0]->op == OP_SCAN)};
}

static void note_saved(Graph *graph, const Node *node) {
    Text type = {.job = graph->job};
    type_print(&type, saved_dtype(node), &node->shape);
    graph_note(graph, "saved", node, "'%s', %s", node->name ? node->name : op_info(node->op)->name,
               text_string(&type));
}

static void find_rounded_results(Derivation *derivation) {
    Graph *graph = derivation->graph;
    derivation->rounded_as = NEW_ARRAY(graph->job, Node *, graph->node_count);
    for (int i = 0; i < derivation->result_count; i++) {
        Node *result = graph->body->outputs.items[i];
        if (result->op == OP_CAST && dtype_is_half(result->dtype) &&
            saved_dtype(result->in[0]) == result->dtype) {
            derivation->rounded_as[result->in[0]->id] = result;
            derivation->savings[result->in[0]->id].at_hand = true;
        }
    }
}

static void cut(Derivation *derivation) {
    Graph *graph = derivation->graph;
    Saving *savings = derivation->savings = NEW_ARRAY(graph->job, Saving, graph->node_count);
    FOR_EACH (node, graph->body->nodes)
        savings[node->id] = describe(derivation, node);
    FOR_EACH (output, graph->body->outputs) {
        // A constant is made again, so that nobody has to keep it.
        savings[output->id].at_hand |=
            output_index < derivation->result_count && output->in_count > 0;
        savings[output->id].needed |= output_index >= derivation->result_count;
    }
    find_rounded_results(derivation);
    choose_saved(graph, graph->body, savings);
    FOR_EACH (node, graph->body->nodes) {
        if (savings[node->id].saved && derivation->rounded_as[node->id])
            savings[derivation->rounded_as[node->id]->id].saved = true;
        if (savings[node->id].saved && !savings[node->id].at_hand) {
            VEC_PUSH(graph->job, derivation->saved, node);
            note_saved(graph, node);
        }
    }
}

// The parts.

// The shape in which a saved value is handed over.
static Shape saved_shape(const Node *node) {
    Shape shape = node->shape;
    while (shape.rank > MAX_SAVED_RANK)
        shape = shape_remove(shape_with(shape, 1, size_mul(shape.dims[0], shape.dims[1])), 0);
    return shape;
}

static Node *visit_forward(Rewriter *rewriter, const Node *old) {
    const Saving *savings = rewriter->data;
    return old->region->depth > 0 || savings[old->id].is_forward ? rewrite_copy(rewriter, old)
                                                                 : NULL;
}

// A saved value is in the map already.
static Node *visit_backward(Rewriter *rewriter, const Node *old) {
    const Saving *saving = &((const Saving *)rewriter->data)[old->id];
    return old->region->depth > 0 || !saving->is_forward || saving->recomputed
               ? rewrite_copy(rewriter, old)
               : rewriter->map[old->id];
}

static Rewriter start_half(const Derivation *derivation, Visit *visit) {
    Rewriter rewriter =
        rewriter_create(derivation->graph, derivation->node_count, visit, derivation->savings);
    for (int i = 0; i < derivation->parameter_count; i++)
        rewriter.map[derivation->joint->params.items[i]->id] =
            derivation->graph->body->params.items[i];
    return rewriter;
}

static void add_outputs(const Derivation *derivation, const Rewriter *half, int first, int end) {
    for (int i = first; i < end; i++)
        graph_add_result(derivation->graph, derivation->names[i],
                         rewritten(half, derivation->joint->outputs.items[i]));
}

static Rewriter build_forward(const Derivation *derivation) {
    Rewriter forward = start_half(derivation, visit_forward);
    rewrite_nodes(&forward, derivation->joint);
    add_outputs(derivation, &forward, 0, derivation->result_count);
    return forward;
}

static Node *as_dtype(Graph *graph, Node *node, DType dtype) {
    return node->dtype == dtype ? node : build_cast(graph, node, dtype);
}

// `position` counts from the request's first argument. The value comes in `dtype`.
static Node *add_argument(const Derivation *derivation, int position, const char *name,
                          const Node *like, DType dtype) {
    Parameter parameter = {.name = name,
                           .argument = derivation->request->first_argument + position};
    Node *argument = graph_add_parameter(derivation->graph, parameter, dtype, saved_shape(like));
    return as_dtype(derivation->graph, build_reshape(derivation->graph, argument, like->shape),
                    like->dtype);
}

static Node *build_flag(Graph *graph, Incoming incoming, const char *name, int argument) {
    if (incoming != INCOMING_EITHER)
        return build_const(graph, DTYPE_BOOL, (Shape){0},
                           (Scalar){.integer = incoming == INCOMING_GIVEN});
    const Atom *given =
        graph_add_input(graph, job_format(graph->job, "has_%s", name), 0, INPUT_GIVEN, argument, 0);
    return build_cast(graph, build_size(graph, (Shape){0}, given->size), DTYPE_BOOL);
}

static void build_backward(const Derivation *derivation, Rewriter *backward, int first_incoming) {
    Graph *graph = derivation->graph;
    const GradientRequest *request = derivation->request;
    Node *const *params = derivation->joint->params.items + derivation->parameter_count;
    for (int i = 0; i < derivation->result_count; i++) {
        if (!dtype_is_float(derivation->joint->outputs.items[i]->dtype))
            continue;
        const Node *gradient = *params++, *flag = *params++;
        const char *name = job_format(graph->job, "d_%s", derivation->names[i]);
        int argument = request->first_argument + first_incoming + i;
        Incoming incoming =
            request->incoming ? request->incoming(argument, request->data) : INCOMING_GIVEN;
        backward->map[gradient->id] =
            incoming == INCOMING_ABSENT
                ? build_like(graph, gradient, 0)
                : add_argument(derivation, first_incoming + i, name, gradient, gradient->dtype);
        backward->map[flag->id] = build_flag(graph, incoming, name, argument);
    }
    rewrite_nodes(backward, derivation->joint);
    add_outputs(derivation, backward, derivation->result_count, derivation->joint->outputs.count);
}

static const char *saved_name(const Derivation *derivation, int index) {
    return job_format(derivation->graph->job, "saved%d", index);
}

// Of the results that are one node, only the first is read.
static bool reads_result(const Derivation *derivation, int index) {
    const Node *result = derivation->joint->outputs.items[index];
    for (int i = 0; i < index; i++)
        if (derivation->joint->outputs.items[i] == result)
            return false;
    return derivation->savings[result->id].saved && result->op != OP_PARAM;
}

static void make_forward(const Derivation *derivation) {
    Rewriter forward = build_forward(derivation);
    Graph *graph = derivation->graph;
    FOR_EACH (node, derivation->saved) {
        Node *value = as_dtype(graph, rewritten(&forward, node), saved_dtype(node));
        graph_add_result(graph, saved_name(derivation, node_index),
                         build_reshape(graph, value, saved_shape(node)));
    }
}

static void make_backward(const Derivation *derivation) {
    Rewriter backward = start_half(derivation, visit_backward);
    for (int i = 0; i < derivation->result_count; i++) {
        const Node *result = derivation->joint->outputs.items[i];
        if (reads_result(derivation, i))
            backward.map[result->id] =
                add_argument(derivation, i, derivation->names[i], result, result->dtype);
    }
    FOR_EACH (node, derivation->joint->nodes) {
        const Node *result = derivation->rounded_as[node->id];
        if (result && derivation->savings[node->id].saved && !backward.map[node->id])
            backward.map[node->id] =
                build_cast(derivation->graph, backward.map[result->id], node->dtype);
    }
    FOR_EACH (node, derivation->saved)
        backward.map[node->id] =
            add_argument(derivation, derivation->result_count + node_index,
                         saved_name(derivation, node_index), node, saved_dtype(node));
    build_backward(derivation, &backward, derivation->result_count + derivation->saved.count);
}

static bool is_result(const Derivation *derivation, const Node *node) {
    for (int i = 0; i < derivation->result_count; i++)
        if (derivation->joint->outputs.items[i] == node)
            return true;
    return false;
}

// Its values are rounded as those of the two halves are, so that both ways give the same bits.
static void make_whole(const Derivation *derivation) {
    Graph *graph = derivation->graph;
    Rewriter forward = build_forward(derivation), backward = start_half(derivation, visit_backward);
    FOR_EACH (node, derivation->joint->nodes) {
        if (!derivation->savings[node->id].saved || node->op == OP_PARAM)
            continue;
        DType dtype = is_result(derivation, node) ? node->dtype : saved_dtype(node);
        Node *kept =
            build_unary(graph, OP_SAVED, as_dtype(graph, rewritten(&forward, node), dtype));
        backward.map[node->id] = as_dtype(graph, kept, node->dtype);
    }
    build_backward(derivation, &backward, 0);
}

static void make_part(Derivation *derivation) {
    Graph *graph = derivation->graph;
    derivation->node_count = graph->node_count;
    derivation->joint = graph_restart(graph);
    derivation->names = graph->result_names.items;
    graph->result_names = (__typeof__(graph->result_names)){0};
    graph->parameters.count = derivation->parameter_count;
    for (int i = 0; i < derivation->parameter_count; i++) {
        const Node *old = derivation->joint->params.items[i];
        graph_add_region_param(graph, old->dtype, old->shape)->name = old->name;
    }
    GradientPart part = derivation->request->part;
    (part == GRADIENT_FORWARD    ? make_forward
     : part == GRADIENT_BACKWARD ? make_backward
                                 : make_whole)(derivation);
}

// This goes by the function as it is written, as PyTorch does: `x ** 0` depends on x.
static const bool *const *find_dependences(const Derivation *derivation) {
    Graph *graph = derivation->graph;
    Reaches reaches = reaches_find(graph, graph->body->nodes, graph->body->outputs);
    bool **depends = NEW_ARRAY(graph->job, bool *, derivation->result_count);
    for (int i = 0; i < derivation->result_count; i++) {
        depends[i] = NEW_ARRAY(graph->job, bool, derivation->parameter_count);
        FOR_EACH (param, graph->body->params)
            depends[i][param_index] =
                derivation->request->wanted[param_index] && reach_has(reaches.of[param->id], i);
    }
    return (const bool *const *)depends;
}

static GradientLayout layout_of(const Derivation *derivation, const bool *const *depends) {
    Job *job = derivation->graph->job;
    bool *parameters = NEW_ARRAY(job, bool, derivation->parameter_count),
         *results = NEW_ARRAY(job, bool, derivation->result_count);
    for (int i = 0; i < derivation->parameter_count; i++)
        parameters[i] = derivation->savings[derivation->joint->params.items[i]->id].saved &&
                        !is_overwritten(derivation, i);
    for (int i = 0; i < derivation->result_count; i++)
        results[i] = reads_result(derivation, i);
    return (GradientLayout){derivation->result_count, derivation->saved.count, parameters, results,
                            depends};
}

GradientLayout graph_differentiate(Graph *graph, const GradientRequest *request) {
    Derivation derivation = {.graph = graph,
                             .request = request,
                             .parameter_count = graph->parameters.count,
                             .result_count = graph->result_names.count};
    const bool *const *depends = find_dependences(&derivation);
    prepare(&derivation);
    int forward_count = graph->node_count;
    append_backward(&derivation);
    remove_gates(graph, flags_of(&derivation), forward_count);
    pass_tidy(graph, NULL);
    cut(&derivation);
    make_part(&derivation);
    pass_tidy(graph, NULL);
    if (request->part != GRADIENT_FORWARD)
        pass_restart_totals(graph, NULL);
    graph_verify(graph, FAILURE_INTERNAL);
    return layout_of(&derivation, depends);
}
