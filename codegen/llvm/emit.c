// Emitting functions, control flow, variables, and the instructions that have no operands.
#include "codegen/llvm/emit.h"

#include "codegen/llvm/library.h"
#include "codegen/llvm/platform.h"
#include "ir/loop/frame.h"

enum { PARAM_FRAME, PARAM_THREAD, PARAM_THREADS, STACK_ALIGNMENT = 64 };

static LLVMValueRef scalar_operand(const Emitter *e, const Inst *inst, int index) {
    return operand_value(e, inst, index)->parts[0];
}

static Value emit_splat(Emitter *e, ValueType type, LLVMValueRef scalar) {
    Value result = new_value(e, type, natural_lanes(e, type));
    LLVMValueRef part = splat_lanes(e, scalar, result.part_lanes);
    for (int i = 0; i < result.count; i++)
        result.parts[i] = part;
    if (type.dtype == DTYPE_I64 && type.lanes > 1)
        result.first = scalar;
    return result;
}

static Value emit_const(Emitter *e, const Inst *inst) {
    LLVMTypeRef type = value_type(e, inst->type.dtype, 1);
    LLVMValueRef scalar =
        dtype_is_float(inst->type.dtype)
            ? LLVMConstReal(type, inst->value.real)
            : int_constant(e, (int)LLVMGetIntTypeWidth(type), inst->value.integer);
    return emit_splat(e, inst->type, scalar);
}

static Value emit_ramp(Emitter *e, ValueType type) {
    Value result = new_value(e, type, natural_lanes(e, type));
    for (int i = 0; i < result.count; i++)
        result.parts[i] = ramp_constant(e, value_type(e, type.dtype, 1),
                                        (int64_t)i * result.part_lanes, 1, result.part_lanes);
    if (type.dtype == DTYPE_I64 && type.lanes > 1) {
        result.first = int_constant(e, 64, 0);
        result.stride = 1;
    }
    return result;
}

static Value emit_extract(Emitter *e, const Inst *inst) {
    const Value *whole = operand_value(e, inst, 0);
    int lanes = whole->part_lanes < inst->type.lanes ? whole->part_lanes : inst->type.lanes;
    Value result = new_value(e, inst->type, lanes);
    for (int i = 0; i < result.count; i++)
        result.parts[i] = value_lanes(e, whole, (int)inst->index + i * lanes, lanes);
    return result;
}

static Value emit_zip(Emitter *e, const Inst *inst) {
    Value result = new_value(e, inst->type, natural_lanes(e, inst->type));
    int half = result.part_lanes / 2;
    for (int i = 0; i < result.count; i++)
        result.parts[i] =
            half ? zip_lanes(e, value_lanes(e, operand_value(e, inst, 0), i * half, half),
                             value_lanes(e, operand_value(e, inst, 1), i * half, half))
                 : value_lanes(e, operand_value(e, inst, i % 2), i / 2, 1);
    return result;
}

static Value emit_pick(Emitter *e, const Inst *inst) {
    int lanes = inst->in[0]->type.lanes;
    LLVMValueRef a = value_lanes(e, operand_value(e, inst, 0), 0, lanes),
                 b = value_lanes(e, operand_value(e, inst, 1), 0, lanes);
    Value result = new_value(e, inst->type, natural_lanes(e, inst->type));
    for (int i = 0; i < result.count; i++)
        result.parts[i] =
            pick_lanes(e, a, b, inst->order + (ptrdiff_t)i * result.part_lanes, result.part_lanes);
    return result;
}

static int variable_terms(const Inst *sum) {
    if (sum->kind == INST_MAP && sum->op == OP_ADD)
        return variable_terms(sum->in[0]) + variable_terms(sum->in[1]);
    return sum->kind != INST_CONST;
}

// An offset in scratch may be a sum of many run-time sizes. Unless it is frozen, LLVM's loop
// strength reduction tries the ways to regroup its terms in every loop, which can take minutes.
static LLVMValueRef area_address(Emitter *e, const Inst *inst, size_t field) {
    LLVMValueRef offset = scalar_operand(e, inst, 0);
    if (variable_terms(inst->in[0]) > 1)
        offset = LLVMBuildFreeze(e->builder, offset, "");
    return byte_address(e, frame_pointer(e, field), offset);
}

// A stack array's lifetime is marked, so that the tiles of different loop nests can share stack.
static LLVMValueRef emit_stack(Emitter *e, const Inst *inst) {
    uint64_t bytes = (uint64_t)inst->index * (uint64_t)dtype_bytes(inst->type.dtype);
    LLVMValueRef slot = LLVMBuildAlloca(e->entry, LLVMArrayType2(int_type(e, 8), bytes), "");
    LLVMSetAlignment(slot, STACK_ALIGNMENT);
    mark_lifetime(e, "llvm.lifetime.start", slot);
    return slot;
}

static void set_variable(Emitter *e, const Value *variable, const Value *value) {
    for (int i = 0, lanes = variable->part_lanes; i < variable->count; i++)
        LLVMBuildStore(e->builder, value_lanes(e, value, i * lanes, lanes), variable->parts[i]);
}

// A variable gets a stack slot for each of its parts, which LLVM turns into a register.
static Value emit_variable(Emitter *e, const Value *first) {
    Value variable = new_value(e, first->type, natural_lanes(e, first->type));
    LLVMTypeRef type = value_type(e, first->type.dtype, variable.part_lanes);
    for (int i = 0; i < variable.count; i++)
        variable.parts[i] = LLVMBuildAlloca(e->entry, type, "");
    set_variable(e, &variable, first);
    return variable;
}

static Value get_variable(Emitter *e, const Value *variable) {
    Value result = new_value(e, variable->type, variable->part_lanes);
    LLVMTypeRef type = value_type(e, result.type.dtype, result.part_lanes);
    for (int i = 0; i < result.count; i++)
        result.parts[i] = LLVMBuildLoad2(e->builder, type, variable->parts[i], "");
    return result;
}

static LLVMBasicBlockRef new_block(Emitter *e, const char *name) {
    return LLVMAppendBasicBlockInContext(e->context, e->function, name);
}

static void continue_in(Emitter *e, LLVMBasicBlockRef block) {
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

LLVMBasicBlockRef begin_when(Emitter *e, LLVMValueRef condition, const char *name) {
    LLVMBasicBlockRef then = new_block(e, name), after = new_block(e, "after");
    LLVMBuildCondBr(e->builder, condition, then, after);
    continue_in(e, then);
    return after;
}

void end_when(Emitter *e, LLVMBasicBlockRef after) {
    LLVMBuildBr(e->builder, after);
    continue_in(e, after);
}

static LLVMValueRef is_not_interrupted(Emitter *e) {
    LLVMValueRef flag = LLVMBuildLoad2(e->builder, int_type(e, 32),
                                       frame_pointer(e, offsetof(Frame, interrupted)), "");
    LLVMSetOrdering(flag, LLVMAtomicOrderingMonotonic);
    return LLVMBuildIsNull(e->builder, flag, "");
}

// The loop has its test at the bottom, which is the form that LLVM's loop passes want.
static Value emit_for(Emitter *e, const Inst *inst) {
    LLVMBuilderRef b = e->builder;
    int bits = runs_in_32_bits(e, inst) ? 32 : 64;
    LLVMValueRef begin = index_in_bits(e, scalar_operand(e, inst, 0), bits);
    LLVMValueRef end = index_in_bits(e, scalar_operand(e, inst, 1), bits);
    LLVMBasicBlockRef before = LLVMGetInsertBlock(b);
    LLVMBasicBlockRef after = begin_when(e, LLVMBuildICmp(b, LLVMIntSLT, begin, end, ""), "loop");
    LLVMBasicBlockRef top = LLVMGetInsertBlock(b);
    LLVMValueRef counter = LLVMBuildPhi(b, int_type(e, bits), "i");
    e->values[inst->id] = scalar_value(e, DTYPE_I64, index_in_bits(e, counter, 64));
    emit_block(e, &inst->body);

    if (inst->is_interruptible) {
        LLVMBasicBlockRef latch = new_block(e, "latch");
        LLVMBuildCondBr(b, is_not_interrupted(e), latch, after);
        continue_in(e, latch);
    }
    LLVMValueRef next = LLVMBuildNSWAdd(b, counter, int_constant(e, bits, inst->index), "");
    LLVMAddIncoming(counter, (LLVMValueRef[]){begin, next},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(b)}, 2);
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSLT, next, end, ""), top, after);
    continue_in(e, after);
    return e->values[inst->id];
}

static LLVMValueRef any_lane(Emitter *e, const Value *mask) {
    LLVMValueRef any = mask->parts[0];
    for (int i = 1; i < mask->count; i++)
        any = LLVMBuildOr(e->builder, any, mask->parts[i], "");
    any = LLVMBuildBitCast(e->builder, any, int_type(e, mask->part_lanes), "");
    return LLVMBuildIsNotNull(e->builder, any, "");
}

static void emit_if(Emitter *e, const Inst *inst) {
    LLVMBasicBlockRef otherwise = begin_when(e, any_lane(e, operand_value(e, inst, 0)), "then");
    LLVMBasicBlockRef after = new_block(e, "after");
    emit_block(e, &inst->body);
    LLVMBuildBr(e->builder, after);
    continue_in(e, otherwise);
    emit_block(e, &inst->otherwise);
    end_when(e, after);
}

static LLVMTypeRef entry_type(Emitter *e) {
    LLVMTypeRef i64 = int_type(e, 64);
    return LLVMFunctionType(LLVMVoidTypeInContext(e->context),
                            LIST(LLVMTypeRef, pointer_type(e), i64, i64), false);
}

static int function_place(const Emitter *e, const LoopFunction *wanted) {
    int index = 0;
    while (e->program->functions.items[index] != wanted)
        index++;
    return index;
}

// A call with arguments is a rare path. Marking it cold keeps its spills out of the usual one.
static void emit_call(Emitter *e, const Inst *inst) {
    LLVMValueRef arguments[3];
    LLVMGetParams(e->function, arguments);
    for (int i = 0; i < inst->in_count; i++)
        arguments[i] = scalar_operand(e, inst, i);
    int callee = function_place(e, inst->callee);
    e->called_keeping[callee] |= e->keeps_subnormals;
    LLVMValueRef call =
        LLVMBuildCall2(e->builder, entry_type(e), e->functions[callee], arguments, 3, "");
    if (inst->in_count > 0)
        LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, enum_attribute(e, "cold", 0));
}

static void emit_barrier(Emitter *e) {
    LLVMValueRef threads = LLVMGetParam(e->function, PARAM_THREADS);
    LLVMValueRef several =
        LLVMBuildICmp(e->builder, LLVMIntSGT, threads, int_constant(e, 64, 1), "");
    LLVMBasicBlockRef after = begin_when(e, several, "barrier");
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(e->context),
                                        LIST(LLVMTypeRef, pointer_type(e), int_type(e, 64)), false);
    LLVMValueRef data = frame_pointer(e, offsetof(Frame, barrier_data));
    LLVMBuildCall2(e->builder, type, frame_pointer(e, offsetof(Frame, barrier)),
                   LIST(LLVMValueRef, data, LLVMGetParam(e->function, PARAM_THREAD)), "");
    end_when(e, after);
}

// Picks the number for the error message from the first lane that failed.
static LLVMValueRef fault_detail(Emitter *e, const Value *failed, const Value *detail) {
    int lanes = detail->type.lanes;
    if (lanes == 1)
        return detail->parts[0];
    LLVMTypeRef bits = int_type(e, lanes);
    LLVMValueRef mask = LLVMBuildBitCast(e->builder, value_lanes(e, failed, 0, lanes), bits, "");
    LLVMValueRef lane = call_intrinsic(e, "llvm.cttz", LIST(LLVMTypeRef, bits),
                                       LIST(LLVMValueRef, mask, int_constant(e, 1, true)));
    return LLVMBuildExtractElement(e->builder, value_lanes(e, detail, 0, lanes), lane, "");
}

static LLVMValueRef fault_field(Emitter *e, size_t field) {
    LLVMValueRef thread = LLVMGetParam(e->function, PARAM_THREAD);
    LLVMValueRef bytes = LLVMBuildMul(e->builder, thread, int_constant(e, 64, sizeof(Fault)), "");
    LLVMValueRef fault = byte_address(e, frame_pointer(e, offsetof(Frame, faults)), bytes);
    return byte_address(e, fault, int_constant(e, 64, (int64_t)field));
}

// A thread keeps its first fault, of which later ones may be mere consequences.
static void emit_fault(Emitter *e, const Inst *inst) {
    LLVMBuilderRef b = e->builder;
    const Value *failed = operand_value(e, inst, 0);
    LLVMValueRef rarely =
        call_intrinsic(e, "llvm.expect", LIST(LLVMTypeRef, int_type(e, 1)),
                       LIST(LLVMValueRef, any_lane(e, failed), int_constant(e, 1, false)));
    LLVMBasicBlockRef after = begin_when(e, rarely, "fault");
    LLVMValueRef number = fault_field(e, offsetof(Fault, number));
    LLVMValueRef is_first = LLVMBuildIsNull(b, LLVMBuildLoad2(b, int_type(e, 64), number, ""), "");
    LLVMBasicBlockRef recorded = begin_when(e, is_first, "record");
    LLVMBuildStore(b, int_constant(e, 64, inst->index), number);
    for (int i = 0; i < 2; i++) {
        LLVMValueRef detail = fault_detail(e, failed, operand_value(e, inst, 1 + i));
        LLVMBuildStore(b, detail, fault_field(e, offsetof(Fault, details) + i * sizeof(int64_t)));
    }
    end_when(e, recorded);
    end_when(e, after);
}

// LLVM's scheduler takes time quadratic in the instructions of a basic block, and cubic in its
// memory accesses. So a function far larger than a cell's is cut into short blocks.
enum { STORE_WEIGHT = 32, HEAVY_FUNCTION = 12000, HEAVY_BLOCK = 512 };

static int64_t weight_of(const Inst *inst) {
    return inst->kind == INST_STORE ? STORE_WEIGHT : 1;
}

static int64_t total_weight(const Block *block) {
    int64_t weight = 0;
    FOR_EACH (inst, *block)
        weight += weight_of(inst) + total_weight(&inst->body) + total_weight(&inst->otherwise);
    return weight;
}

// LLVM would merge plain blocks again, so the cut is a never-taken branch to a compiler fence.
static void end_heavy_block(Emitter *e, const Inst *last) {
    e->block_weight += weight_of(last);
    if (!e->is_heavy || e->block_weight < HEAVY_BLOCK)
        return;
    e->block_weight = 0;
    LLVMValueRef never = LLVMBuildIsNull(e->builder, LLVMGetParam(e->function, PARAM_THREADS), "");
    LLVMBasicBlockRef after = begin_when(e, never, "cut");
    LLVMBuildFence(e->builder, LLVMAtomicOrderingSequentiallyConsistent, true, "");
    end_when(e, after);
}

static Value emit_inst(Emitter *e, const Inst *inst) {
    DType dtype = inst->type.dtype;
    switch (inst->kind) {
    case INST_CONST: return emit_const(e, inst);
    case INST_INPUT:
        return scalar_value(
            e, DTYPE_I64, frame_element(e, offsetof(Frame, inputs), int_type(e, 64), inst->index));
    case INST_THREAD: return scalar_value(e, DTYPE_I64, LLVMGetParam(e->function, PARAM_THREAD));
    case INST_THREADS: return scalar_value(e, DTYPE_I64, LLVMGetParam(e->function, PARAM_THREADS));
    case INST_ARGUMENT:
        return scalar_value(e, dtype, LLVMGetParam(e->function, (unsigned)inst->index));
    case INST_MAP:
    case INST_MACHINE: return emit_elementwise(e, inst);
    case INST_SPLAT: return emit_splat(e, inst->type, scalar_operand(e, inst, 0));
    case INST_RAMP: return emit_ramp(e, inst->type);
    case INST_EXTRACT: return emit_extract(e, inst);
    case INST_ZIP: return emit_zip(e, inst);
    case INST_PICK: return emit_pick(e, inst);
    case INST_BUFFER:
        return scalar_value(
            e, dtype, frame_element(e, offsetof(Frame, buffers), pointer_type(e), inst->index));
    case INST_SCRATCH:
        return scalar_value(e, dtype, area_address(e, inst, offsetof(Frame, scratch)));
    case INST_PREPARED:
        return scalar_value(e, dtype, area_address(e, inst, offsetof(Frame, prepared)));
    case INST_STACK: return scalar_value(e, dtype, emit_stack(e, inst));
    case INST_LOAD: return emit_load(e, inst);
    case INST_LOAD_WORDS: return emit_load_words(e, inst);
    case INST_STORE: emit_store(e, inst); break;
    case INST_PREFETCH: emit_prefetch(e, inst); break;
    case INST_VARIABLE: return emit_variable(e, operand_value(e, inst, 0));
    case INST_GET: return get_variable(e, operand_value(e, inst, 0));
    case INST_SET: set_variable(e, operand_value(e, inst, 0), operand_value(e, inst, 1)); break;
    case INST_FOR: return emit_for(e, inst);
    case INST_IF: emit_if(e, inst); break;
    case INST_CALL: emit_call(e, inst); break;
    case INST_FLOAT_MODE: emit_float_mode(e, inst); break;
    case INST_BARRIER: emit_barrier(e); break;
    case INST_FAULT: emit_fault(e, inst); break;
    case INST_BLOCK:
    case INST_BLOCKS:
    case INST_ON_CHIP:
    case INST_SHUFFLE:
    case INST_ARRIVE:
    case INST_WAIT:
    case INST_WORDS:
    case INST_MMA:
    case INST_GRID_BARRIER: break; // the verifier keeps them from a CPU
    }
    return (Value){0};
}

void emit_block(Emitter *e, const Block *block) {
    FOR_EACH (inst, *block) {
        e->values[inst->id] = emit_inst(e, inst);
        end_heavy_block(e, inst);
    }
    FOR_EACH (inst, *block) {
        if (inst->kind == INST_STACK)
            mark_lifetime(e, "llvm.lifetime.end", e->values[inst->id].parts[0]);
    }
}

static LLVMValueRef declare_function(Emitter *e, const LoopFunction *function, const char *scope) {
    const char *name = scope ? job_format(e->job, "%s.%s", scope, function->name) : function->name;
    LLVMValueRef declared = scope ? LLVMGetNamedFunction(e->module, name) : NULL;
    if (!declared)
        declared = LLVMAddFunction(e->module, name, entry_type(e));
    if (scope || (function != e->program->run && function != e->program->prepare))
        LLVMSetLinkage(declared, LLVMInternalLinkage);
    LLVMAddAttributeAtIndex(declared, LLVMAttributeFunctionIndex, enum_attribute(e, "nounwind", 0));
    LLVMAddAttributeAtIndex(declared, LLVMAttributeFunctionIndex, enum_attribute(e, "noinline", 0));
    LLVMAddTargetDependentFunctionAttr(declared, "target-cpu", llvm_cpu_name(e->target));
    LLVMAddTargetDependentFunctionAttr(declared, "target-features", e->target->features);
    LLVMAddTargetDependentFunctionAttr(declared, "no-builtins", "");
    // Without these, LLVM splits 512-bit vectors in two on CPUs that it thinks prefer 256 bits.
    const char *width = job_format(e->job, "%d", 8 * e->target->vector_bytes);
    LLVMAddTargetDependentFunctionAttr(declared, "prefer-vector-width", width);
    LLVMAddTargetDependentFunctionAttr(declared, "min-legal-vector-width", width);
    return declared;
}

static void emit_function(Emitter *e, const LoopFunction *function) {
    int place = function_place(e, function);
    e->function = e->functions[place];
    e->keeps_subnormals = e->called_keeping[place];
    e->is_heavy = total_weight(&function->body) > HEAVY_FUNCTION;
    e->block_weight = 0;
    LLVMPositionBuilderAtEnd(e->entry, new_block(e, "entry"));
    LLVMBasicBlockRef body = new_block(e, "body");
    LLVMPositionBuilderAtEnd(e->builder, body);
    emit_block(e, &function->body);
    LLVMBuildRetVoid(e->builder);
    LLVMBuildBr(e->entry, body);
}

void emit_program(Emitter *e, const char *scope) {
    e->functions = NEW_ARRAY(e->job, LLVMValueRef, e->program->functions.count);
    e->values = NEW_ARRAY(e->job, Value, e->program->inst_count);
    e->called_keeping = NEW_ARRAY(e->job, bool, e->program->functions.count);
    e->pointer_bits = 8 * backend_platform(e->target)->pointer_bytes;
    e->has = target_features(e->target);
    FOR_EACH (function, e->program->functions) {
        e->functions[function_index] = declare_function(e, function, scope);
    }
    // Callers come first, since a callee runs in their floating-point mode.
    FOR_EACH_REVERSED (function, e->program->functions) {
        emit_function(e, function);
    }
}
