#include "codegen/math/expand.h"

#include "codegen/math/functions.h"

static Inst *(*const UNARY[OP_COUNT])(Math *, Inst *) = {
    [OP_FLOOR] = math_floor,     [OP_CEIL] = math_ceil,   [OP_ROUND] = math_round,
    [OP_EXP] = math_exp,         [OP_EXPM1] = math_expm1, [OP_LOG] = math_log,
    [OP_LOG1P] = math_log1p,     [OP_ERF] = math_erf,     [OP_TANH] = math_tanh,
    [OP_SIGMOID] = math_sigmoid, [OP_SQRT] = math_sqrt,
};

static Inst *(*const BINARY[OP_COUNT])(Math *, Inst *, Inst *) = {
    [OP_FLOORDIV] = math_floordiv, [OP_MOD] = math_mod, [OP_POW] = math_pow,
    [OP_MIN] = math_min,           [OP_MAX] = math_max,
};

// An angle that has been limited, and the block that has done it.
typedef struct {
    Angle angle;
    const Block *block;
} Limited;

typedef struct {
    const LoopProgram *from;
    LoopFunction **functions; // by the place of the original
    Inst **copies;            // by the id of the original
    Limited *angles;          // likewise
} Expansion;

static LoopFunction *copy_of_function(const Expansion *expansion, const LoopFunction *original) {
    FOR_EACH (function, expansion->from->functions) {
        if (function == original)
            return expansion->functions[function_index];
    }
    return NULL;
}

static Inst *expand_map(Math *m, const Inst *inst) {
    Inst *const *in = inst->in;
    if (UNARY[inst->op])
        return UNARY[inst->op](m, in[0]);
    if (inst->is_small && (inst->op == OP_MIN || inst->op == OP_MAX))
        return loop_append(&m->builder, inst); // which keeps the mark
    if (BINARY[inst->op])
        return BINARY[inst->op](m, in[0], in[1]);
    if (inst->op == OP_CAST)
        return math_cast(m, in[0], inst->type.dtype);
    if (inst->op == OP_RANDOM)
        return (inst->aligned ? math_random_run : math_random)(m, in[0], in[1], in[2]);
    return inst->op == OP_DETACH ? in[0] : loop_append(&m->builder, inst);
}

// `inst` has its operands replaced already, and its blocks empty.
static Inst *expand_inst(Math *m, const Inst *inst) {
    if (inst->kind == INST_MAP)
        return expand_map(m, inst);
    if (inst->kind == INST_MACHINE)
        return math_machine(m, inst);
    if (inst->kind == INST_CONST && dtype_is_half(inst->type.dtype)) {
        Inst *wide = loop_const(&m->builder, (ValueType){DTYPE_F64, inst->type.lanes}, inst->value);
        return math_cast(m, wide, inst->type.dtype);
    }
    return loop_append(&m->builder, inst);
}

// Only the original shows how large its angle `x` can be.
static Inst *expand_periodic(Expansion *expansion, Math *m, const Inst *original, Inst *x) {
    JOB_ASSERT(expansion->from->job, original->in[0]);
    Limited *known = &expansion->angles[original->in[0]->id];
    if (known->block != m->builder.block)
        *known =
            (Limited){is_small_angle(original->in[0]) ? (Angle){x, NULL} : math_limit_angle(m, x),
                      m->builder.block};
    return (original->op == OP_SIN ? math_sin : math_cos)(m, known->angle);
}

static void expand_block(Expansion *expansion, Math m, const Block *block) {
    FOR_EACH (inst, *block) {
        Inst model = *inst;
        model.body = model.otherwise = (Block){0};
        if (inst->callee)
            model.callee = copy_of_function(expansion, inst->callee);
        for (int i = 0; i < inst->in_count; i++)
            model.in[i] = inst->in[i] ? expansion->copies[inst->in[i]->id] : NULL;
        bool is_periodic = inst->kind == INST_MAP && (inst->op == OP_SIN || inst->op == OP_COS);
        Inst *copy = expansion->copies[inst->id] =
            is_periodic ? expand_periodic(expansion, &m, inst, model.in[0])
                        : expand_inst(&m, &model);
        expand_block(expansion, math_within(&m, &copy->body), &inst->body);
        expand_block(expansion, math_within(&m, &copy->otherwise), &inst->otherwise);
    }
}

LoopProgram *math_expand(const LoopProgram *program, const Target *target) {
    Job *job = program->job;
    LoopProgram *copy = job_copy(job, program, 1, sizeof *program);
    copy->inst_count = 0;
    copy->functions = (__typeof__(copy->functions)){0};
    Expansion expansion = {program, NEW_ARRAY(job, LoopFunction *, program->functions.count),
                           NEW_ARRAY(job, Inst *, program->inst_count),
                           NEW_ARRAY(job, Limited, program->inst_count)};
    FOR_EACH (function, program->functions) {
        // Expanding may add callees, which must come first.
        Block body = {0};
        expand_block(&expansion, (Math){{copy, &body}, target_features(target)}, &function->body);
        expansion.functions[function_index] = loop_add_function(copy, function->name);
        expansion.functions[function_index]->body = body;
    }
    copy->run = copy_of_function(&expansion, program->run);
    copy->prepare = copy_of_function(&expansion, program->prepare);
    return copy;
}
