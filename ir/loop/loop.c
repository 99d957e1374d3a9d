#include "ir/loop/loop.h"

static const struct {
    const char *name;
    int arity;
} machine_ops[] = {
#define MACHINE_OP(NAME, name, arity) {name, arity},
#include "ir/loop/machine_ops.def"
#undef MACHINE_OP
};

const InstInfo *inst_info(InstKind kind) {
    static const InstInfo table[] = {
#define INST(NAME, ...) {__VA_ARGS__},
#include "ir/loop/instructions.def"
#undef INST
    };
    return &table[kind];
}

bool inst_is(const Inst *inst, unsigned traits) {
    return inst_info(inst->kind)->traits & traits;
}

const char *machine_op_name(MachineOp op) {
    return machine_ops[op].name;
}

int machine_op_arity(MachineOp op) {
    return machine_ops[op].arity;
}

LoopFunction *loop_add_function(LoopProgram *program, const char *name) {
    LoopFunction *function = NEW(program->job, LoopFunction);
    function->name = name;
    VEC_PUSH(program->job, program->functions, function);
    return function;
}

Inst *loop_append(LoopBuilder *builder, const Inst *model) {
    Inst *inst = job_copy(builder->program->job, model, 1, sizeof *model);
    inst->id = builder->program->inst_count++;
    VEC_PUSH(builder->program->job, *builder->block, inst);
    return inst;
}

Inst *loop_const(LoopBuilder *builder, ValueType type, Scalar value) {
    return loop_append(builder, &(Inst){.kind = INST_CONST, .type = type, .value = value});
}

Inst *loop_index(LoopBuilder *builder, int64_t value) {
    return loop_const(builder, (ValueType){DTYPE_I64, 1}, (Scalar){.integer = value});
}

Inst *loop_splat(LoopBuilder *builder, Inst *x, int lanes) {
    ValueType type = {x->type.dtype, lanes};
    if (x->type.lanes == lanes)
        return x;
    if (x->kind == INST_CONST)
        return loop_const(builder, type, x->value);
    return loop_append(builder,
                       &(Inst){.kind = INST_SPLAT, .type = type, .in_count = 1, .in = {x}});
}

Inst *loop_ramp(LoopBuilder *builder, ValueType type) {
    return loop_append(builder, &(Inst){.kind = INST_RAMP, .type = type});
}

Inst *loop_extract(LoopBuilder *builder, Inst *x, int first, int lanes) {
    if (x->type.lanes == lanes)
        return x;
    return loop_append(builder, &(Inst){.kind = INST_EXTRACT,
                                        .type = {x->type.dtype, lanes},
                                        .in_count = 1,
                                        .in = {x},
                                        .index = first});
}

Inst *loop_zip(LoopBuilder *builder, Inst *even, Inst *odd) {
    return loop_append(builder, &(Inst){.kind = INST_ZIP,
                                        .type = {even->type.dtype, 2 * even->type.lanes},
                                        .in_count = 2,
                                        .in = {even, odd}});
}

Inst *loop_pick(LoopBuilder *builder, Inst *a, Inst *b, const int *order, int lanes) {
    return loop_append(
        builder, &(Inst){.kind = INST_PICK,
                         .type = {a->type.dtype, lanes},
                         .in_count = 2,
                         .in = {a, b},
                         .order = job_copy(builder->program->job, order, lanes, sizeof *order)});
}

// Gives the instruction the lanes of its widest operand, and splats the others.
static Inst *append_lanewise(LoopBuilder *builder, Inst model) {
    for (int i = 0; i < model.in_count; i++)
        if (model.in[i]->type.lanes > model.type.lanes)
            model.type.lanes = model.in[i]->type.lanes;
    for (int i = 0; i < model.in_count; i++)
        model.in[i] = loop_splat(builder, model.in[i], model.type.lanes);
    return loop_append(builder, &model);
}

Inst *loop_map(LoopBuilder *builder, Op op, Inst *const *operands) {
    Inst model = {.kind = INST_MAP, .op = op, .in_count = op_info(op)->arity};
    JOB_ASSERT(builder->program->job, model.in_count <= 3);
    for (int i = 0; i < model.in_count; i++) {
        model.in[i] = operands[i];
        model.type.dtype = op_result_dtype(op, operands[i]->type.dtype);
    }
    return append_lanewise(builder, model);
}

Inst *loop_unary(LoopBuilder *builder, Op op, Inst *x) {
    return loop_ternary(builder, op, x, x, x);
}

Inst *loop_binary(LoopBuilder *builder, Op op, Inst *a, Inst *b) {
    return loop_ternary(builder, op, a, b, b);
}

Inst *loop_ternary(LoopBuilder *builder, Op op, Inst *a, Inst *b, Inst *c) {
    return loop_map(builder, op, (Inst *[]){a, b, c});
}

Inst *loop_cast(LoopBuilder *builder, Inst *x, DType dtype) {
    if (x->type.dtype == dtype)
        return x;
    return append_lanewise(
        builder,
        (Inst){.kind = INST_MAP, .op = OP_CAST, .type.dtype = dtype, .in_count = 1, .in = {x}});
}

Inst *loop_machine(LoopBuilder *builder, MachineOp op, DType dtype, Inst *const *operands) {
    Inst model = {.kind = INST_MACHINE,
                  .machine_op = op,
                  .type.dtype = dtype,
                  .in_count = machine_op_arity(op)};
    for (int i = 0; i < model.in_count; i++)
        model.in[i] = operands[i];
    return append_lanewise(builder, model);
}

Inst *loop_load(LoopBuilder *builder, Inst *address, Inst *offset, int lanes, Inst *mask) {
    return loop_append(builder, &(Inst){.kind = INST_LOAD,
                                        .type = {address->type.dtype, lanes},
                                        .in_count = mask ? 3 : 2,
                                        .in = {address, offset, mask}});
}

Inst *loop_load_words(LoopBuilder *builder, Inst *address, Inst *offset, ValueType type) {
    return loop_append(
        builder,
        &(Inst){.kind = INST_LOAD_WORDS, .type = type, .in_count = 2, .in = {address, offset}});
}

void loop_store(LoopBuilder *builder, Inst *address, Inst *offset, Inst *value, Inst *mask) {
    loop_append(builder, &(Inst){.kind = INST_STORE,
                                 .type = value->type,
                                 .in_count = mask ? 4 : 3,
                                 .in = {address, offset, value, mask}});
}

Inst *loop_variable(LoopBuilder *builder, Inst *first) {
    return loop_append(
        builder, &(Inst){.kind = INST_VARIABLE, .type = first->type, .in_count = 1, .in = {first}});
}

Inst *loop_get(LoopBuilder *builder, Inst *variable) {
    return loop_append(
        builder,
        &(Inst){.kind = INST_GET, .type = variable->type, .in_count = 1, .in = {variable}});
}

void loop_set(LoopBuilder *builder, Inst *variable, Inst *value) {
    loop_append(
        builder,
        &(Inst){.kind = INST_SET, .type = variable->type, .in_count = 2, .in = {variable, value}});
}

Inst *loop_for(LoopBuilder *builder, Inst *begin, Inst *end, int64_t step) {
    return loop_append(builder, &(Inst){.kind = INST_FOR,
                                        .type = {DTYPE_I64, 1},
                                        .in_count = 2,
                                        .in = {begin, end},
                                        .index = step});
}

Inst *loop_if(LoopBuilder *builder, Inst *condition) {
    return loop_append(builder, &(Inst){.kind = INST_IF, .in_count = 1, .in = {condition}});
}
