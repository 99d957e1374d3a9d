#include "ir/verify.h"

typedef struct {
    const LoopProgram *program;
    Failure failure;
    bool *in_scope; // by instruction id
} Verifier;

static bool same_type(ValueType a, ValueType b) {
    return a.dtype == b.dtype && a.lanes == b.lanes;
}

static bool has_type(const Inst *inst, DType dtype, int lanes) {
    return same_type(inst->type, (ValueType){dtype, lanes});
}

static bool is_address(const Inst *inst) {
    return inst_is(inst, IS_ADDRESS) || (inst->kind == INST_ARGUMENT && inst->index == 0);
}

static bool lanes_agree(const Inst *inst) {
    for (int i = 0; i < inst->in_count; i++)
        if (inst->in[i]->type.lanes != inst->type.lanes || is_address(inst->in[i]))
            return false;
    return true;
}

static bool map_is_typed(const Inst *inst) {
    const OpInfo *info = op_info(inst->op);
    if (info->class != CLASS_MAP || inst->in_count != info->arity || !lanes_agree(inst))
        return false;
    DType dtype = inst->in[inst->in_count - 1]->type.dtype;
    for (int i = 0; i < inst->in_count; i++)
        if (inst->in[i]->type.dtype != (inst->op == OP_SELECT && i == 0 ? DTYPE_BOOL : dtype))
            return false;
    return inst->op == OP_CAST ||
           ((info->types >> dtype & 1) && inst->type.dtype == op_result_dtype(inst->op, dtype));
}

// `required` operands, then perhaps a mask.
static bool access_is_typed(const Inst *inst, int required, ValueType type) {
    bool masked = inst->in_count == required + 1;
    return is_address(inst->in[0]) && inst->in[0]->type.dtype == type.dtype &&
           (has_type(inst->in[1], DTYPE_I64, 1) || has_type(inst->in[1], DTYPE_I64, type.lanes)) &&
           (!masked || has_type(inst->in[required], DTYPE_BOOL, type.lanes));
}

static bool is_typed(const Inst *inst) {
    Inst *const *in = inst->in;
    int count = inst->in_count;
    switch (inst->kind) {
    case INST_CONST:
    case INST_INPUT:
    case INST_THREAD:
    case INST_THREADS:
    case INST_BUFFER:
    case INST_STACK:
    case INST_ON_CHIP:
    case INST_BARRIER:
    case INST_GRID_BARRIER:
    case INST_ARRIVE:
    case INST_WAIT:
    case INST_BLOCK:
    case INST_BLOCKS: return true;
    case INST_ARGUMENT:
        return is_address(inst) || (inst->index == 1 && has_type(inst, DTYPE_I64, 1));
    case INST_MAP: return map_is_typed(inst);
    case INST_MACHINE: return count == machine_op_arity(inst->machine_op) && lanes_agree(inst);
    case INST_SPLAT:
    case INST_SHUFFLE: return has_type(in[0], inst->type.dtype, 1);
    case INST_WORDS:
        return has_type(inst, DTYPE_I32, 4) &&
               in[0]->type.lanes * dtype_bytes(in[0]->type.dtype) == 16;
    case INST_MMA:
        return has_type(inst, DTYPE_F32, 4) && same_type(inst->type, in[0]->type) &&
               has_type(in[1], DTYPE_I32, 4) && same_type(in[1]->type, in[2]->type) &&
               same_type(in[1]->type, in[3]->type);
    case INST_RAMP: return !dtype_is_float(inst->type.dtype);
    case INST_EXTRACT:
        return in[0]->type.dtype == inst->type.dtype && inst->index >= 0 &&
               inst->index + inst->type.lanes <= in[0]->type.lanes;
    case INST_ZIP:
        return same_type(in[0]->type, in[1]->type) &&
               has_type(inst, in[0]->type.dtype, 2 * in[0]->type.lanes);
    case INST_PICK:
        return same_type(in[0]->type, in[1]->type) && in[0]->type.lanes > 1 &&
               inst->type.dtype == in[0]->type.dtype && inst->type.lanes > 1 && inst->order;
    case INST_SCRATCH:
    case INST_PREPARED: return has_type(in[0], DTYPE_I64, 1);
    case INST_LOAD: return access_is_typed(inst, 2, inst->type);
    case INST_STORE: return access_is_typed(inst, 3, in[2]->type);
    case INST_LOAD_WORDS:
    case INST_PREFETCH: return is_address(in[0]) && has_type(in[1], DTYPE_I64, 1);
    case INST_VARIABLE: return same_type(inst->type, in[0]->type);
    case INST_GET: return in[0]->kind == INST_VARIABLE && same_type(inst->type, in[0]->type);
    case INST_SET: return in[0]->kind == INST_VARIABLE && same_type(in[0]->type, in[1]->type);
    case INST_FOR:
        return has_type(in[0], DTYPE_I64, 1) && has_type(in[1], DTYPE_I64, 1) &&
               (count == 3 ? has_type(in[2], DTYPE_I64, 1) : inst->index > 0);
    case INST_IF: return in[0]->type.dtype == DTYPE_BOOL;
    case INST_FLOAT_MODE: return has_type(in[0], DTYPE_BOOL, 1);
    case INST_CALL:
        return inst->callee &&
               (count == 0 || (count == 2 && is_address(in[0]) && has_type(in[1], DTYPE_I64, 1)));
    case INST_FAULT:
        return in[0]->type.dtype == DTYPE_BOOL && has_type(in[1], DTYPE_I64, in[0]->type.lanes) &&
               same_type(in[1]->type, in[2]->type);
    }
    return false;
}

static bool fits_the_table(const Inst *inst) {
    const InstInfo *info = inst_info(inst->kind);
    return inst->in_count >= info->least_operands && inst->in_count <= info->most_operands &&
           (!inst_is(inst, IS_INDEX) || has_type(inst, DTYPE_I64, 1)) &&
           (inst_is(inst, HAS_BODY) || inst->body.count + inst->otherwise.count == 0);
}

static bool suits_processor(const Inst *inst, bool is_gpu) {
    if (is_gpu)
        return !inst_is(inst, CPU_ONLY) && (inst->kind != INST_IF || inst->in[0]->type.lanes == 1);
    return !inst_is(inst, GPU_ONLY) && (inst->kind != INST_FOR || inst->in_count == 2);
}

static void require(const Verifier *verifier, const Inst *inst, bool holds, const char *rule) {
    if (!holds)
        job_fail(verifier->program->job, verifier->failure,
                 "invalid loop IR: instruction %d, '%s', %s", inst->id, inst_info(inst->kind)->name,
                 rule);
}

static void verify_block(const Verifier *verifier, Block block) {
    FOR_EACH (inst, block) {
        for (int i = 0; i < inst->in_count; i++)
            require(verifier, inst, inst->in[i] && verifier->in_scope[inst->in[i]->id],
                    "uses a value that is not in scope");
        require(verifier, inst, (inst->type.lanes & (inst->type.lanes - 1)) == 0,
                "has lanes that are not a power of two");
        require(verifier, inst, fits_the_table(inst) && is_typed(inst),
                "has operands of the wrong number or type");
        require(verifier, inst, suits_processor(inst, verifier->program->plan),
                verifier->program->plan ? "is for a CPU" : "is for a GPU");
        verifier->in_scope[inst->id] = true;
        verify_block(verifier, inst->body);
        verify_block(verifier, inst->otherwise);
        verifier->in_scope[inst->id] = inst->kind != INST_FOR;
    }
    FOR_EACH (inst, block)
        verifier->in_scope[inst->id] = false;
}

void loop_verify(const LoopProgram *program, Failure failure) {
    Verifier verifier = {program, failure, NEW_ARRAY(program->job, bool, program->inst_count)};
    FOR_EACH (function, program->functions)
        verify_block(&verifier, function->body);
}
