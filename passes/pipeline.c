#include "passes/pipeline.h"

#include "ir/graph/text.h"
#include "ir/verify.h"
#include "passes/autodiff/checkpoint.h"
#include "passes/autodiff/gradient.h"
#include "passes/cpu/cpu.h"
#include "passes/gpu/gpu.h"
#include "passes/graph/passes.h"
#include "passes/linear/linear.h"
#include "passes/products/passes.h"

#include <string.h>

static void pass_gradient(Graph *graph, const Target *target) {
    (void)target;
    bool *wanted = NEW_ARRAY(graph->job, bool, graph->parameters.count);
    FOR_EACH (param, graph->body->params)
        wanted[param_index] = dtype_is_float(param->dtype);
    graph_differentiate(graph, &(GradientRequest){.part = GRADIENT_WHOLE,
                                                  .wanted = wanted,
                                                  .first_argument = graph->parameters.count});
}

// Those without a function make a schedule of the graph, which can only be printed.
static const struct {
    const char *name;
    Pass *run;
    const char *summary;
} passes[] = {
    {"simplify", pass_simplify, "fold constants and apply local identities"},
    {"cse", pass_cse, "merge common subexpressions"},
    {"dce", pass_dce, "remove dead code"},
    {"tidy", pass_tidy, "simplify, cse and dce together"},
    {"primal", pass_primal, "drop what only differentiation needs"},
    {"composites", pass_composites, "leave each composite op to a library or to its definition"},
    {"lengths", pass_lengths, "turn lengths into selects"},
    {"masks", pass_masks, "mask the parts of a concat within a step, not the whole"},
    {"invariants", pass_invariants, "move what is the same in every step out of scans"},
    {"columns", pass_columns, "compute very wide products a block of columns at a time"},
    {"checkpoint", pass_checkpoint, "cut scans into blocks that their gradients run again"},
    {"gradient", pass_gradient, "add the gradients of all float parameters"},
    {"block", pass_block, "cut scans and deep products into blocks"},
    {"hoist", pass_hoist, "move products that depend on no state before their scan"},
    {"sink", pass_sink, "move products that no state waits for after their scan"},
    {"linear", pass_linear, "run linear recurrences of few lanes in chunks of steps"},
    {"totals", pass_totals, "keep the error of long totals from growing"},
    {"scatters", pass_scatters, "add up long scatters in f64"},
    {"expand", pass_expand, "spell out products that are not worth a tile"},
    {"transpose", pass_transpose, "pack the few rows of a product in place of its weights"},
    {"layouts", pass_layouts, "reduce transposed values in the order of their memory"},
    {"narrow", pass_narrow, "cast f16 and bf16 values before they are stored"},
    {"operands", pass_operands, "leave the operands of products narrow"},
    {"matrices", pass_matrices, "bring together a step's sums over a matrix state"},
    {"split", pass_split, "cut long reductions into parts for the threads"},
    {"contract", pass_contract, "contract a * b + c to fma"},
    {"fuse", NULL, "print the stages, kernels, tiles and buffers"},
    {"lower", NULL, "print the loop IR"},
};

// A scan that is cut into blocks of steps can no longer be cut into chunks.
static void linear_before_blocks(Graph *graph, const Target *target) {
    if (target->policy->blocks_steps)
        pass_linear(graph, target);
}

static void linear_without_blocks(Graph *graph, const Target *target) {
    if (!target->policy->blocks_steps)
        pass_linear(graph, target);
}

static Pass *const pipeline[] = {
    pass_primal,     pass_composites, pass_dce,       pass_lengths,    pass_tidy,
    pass_columns,    pass_invariants, pass_masks,     pass_tidy,       linear_before_blocks,
    pass_block,      pass_hoist,      pass_dce,       pass_sink,       pass_tidy,
    pass_invariants, pass_expand,     pass_tidy,      pass_invariants, linear_without_blocks,
    pass_totals,     pass_scatters,   pass_transpose, pass_layouts,    pass_narrow,
    pass_operands,   pass_matrices,   pass_split,     pass_contract,   pass_dce,
};

// Merging comes first, since a rule may need to see that two operands are one.
void pass_tidy(Graph *graph, const Target *target) {
    pass_cse(graph, target);
    pass_simplify(graph, target);
    pass_cse(graph, target);
    pass_dce(graph, target);
}

void pipeline_tidy(Graph *graph) {
    pass_dce(graph, NULL);
}

static void run(Pass *pass, Graph *graph, const Target *target) {
    pass(graph, target);
    graph_verify(graph, FAILURE_INTERNAL);
}

// The one place that asks which kind of target it has.
static const Target *with_policy(Job *job, const Target *target) {
    Target *copy = job_copy(job, target, 1, sizeof *target);
    copy->policy = target->gpu ? &gpu_policy : &cpu_policy;
    return copy;
}

static Schedule *make_schedule(Graph *graph, const Target *target) {
    Schedule *schedule = schedule_fuse(graph, target);
    schedule_verify(schedule);
    for (SchedulePass *const *pass = target->policy->passes; *pass; pass++) {
        (*pass)(schedule);
        schedule_verify(schedule);
    }
    return schedule;
}

static LoopProgram *make_program(const Schedule *schedule) {
    LoopProgram *program = schedule->target->policy->lower(schedule);
    loop_verify(program, FAILURE_INTERNAL);
    return program;
}

Compilation pipeline_compile(Graph *graph, const Target *target) {
    target = with_policy(graph->job, target);
    for (int i = 0; i < COUNT_OF(pipeline); i++)
        run(pipeline[i], graph, target);
    Schedule *schedule = make_schedule(graph, target);
    return (Compilation){graph, schedule, make_program(schedule)};
}

static int pass_named(Job *job, const char *name) {
    for (int i = 0; i < COUNT_OF(passes); i++)
        if (strcmp(passes[i].name, name) == 0)
            return i;
    job_fail(job, FAILURE_ARGUMENT, "error: there is no pass '%s'", name);
}

// With only the passes that a schedule cannot do without.
static void print_scheduled(Text *out, Graph *graph, const Target *target, bool as_loops) {
    Pass *const needed[] = {pass_primal,  pass_composites, pass_dce,
                            pass_lengths, pass_expand,     pass_dce};
    for (int i = 0; i < COUNT_OF(needed); i++)
        run(needed[i], graph, target);
    const Schedule *schedule = make_schedule(graph, target);
    if (as_loops)
        loop_print(out, make_program(schedule));
    else
        schedule_print(out, schedule);
}

void pipeline_run_passes(Text *out, Graph *graph, const Target *target, const char *const *names,
                         int count) {
    target = with_policy(graph->job, target);
    for (int i = 0; i < count; i++) {
        Pass *pass = passes[pass_named(graph->job, names[i])].run;
        if (!pass && i + 1 < count)
            job_fail(graph->job, FAILURE_ARGUMENT, "error: the pass '%s' must come last", names[i]);
        if (!pass) {
            print_scheduled(out, graph, target, strcmp(names[i], "lower") == 0);
            return;
        }
        run(pass, graph, target);
    }
    graph_print(out, graph);
}

const char *pipeline_pass_name(int index) {
    return index < COUNT_OF(passes) ? passes[index].name : NULL;
}

const char *pipeline_pass_summary(int index) {
    return index < COUNT_OF(passes) ? passes[index].summary : NULL;
}
