// Types, constants, and the cutting of values into parts.
#include "codegen/llvm/emit.h"

#include <string.h>

LLVMTypeRef int_type(Emitter *e, int bits) {
    return LLVMIntTypeInContext(e->context, bits);
}

LLVMTypeRef pointer_type(Emitter *e) {
    return LLVMPointerTypeInContext(e->context, 0);
}

LLVMTypeRef vector_type(LLVMTypeRef element, int lanes) {
    return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

LLVMTypeRef value_type(Emitter *e, DType dtype, int lanes) {
    if (dtype == DTYPE_F32)
        return vector_type(LLVMFloatTypeInContext(e->context), lanes);
    if (dtype == DTYPE_F64)
        return vector_type(LLVMDoubleTypeInContext(e->context), lanes);
    return vector_type(int_type(e, dtype == DTYPE_BOOL ? 1 : 8 * dtype_bytes(dtype)), lanes);
}

LLVMValueRef int_constant(Emitter *e, int bits, int64_t value) {
    return LLVMConstInt(int_type(e, bits), (uint64_t)value & (UINT64_MAX >> (64 - bits)), false);
}

LLVMValueRef ramp_constant(Emitter *e, LLVMTypeRef element, int64_t first, int64_t stride,
                           int lanes) {
    LLVMValueRef *items = NEW_ARRAY(e->job, LLVMValueRef, lanes);
    for (int i = 0; i < lanes; i++)
        items[i] = int_constant(e, (int)LLVMGetIntTypeWidth(element), first + i * stride);
    return lanes == 1 ? items[0] : LLVMConstVector(items, lanes);
}

int lanes_of(LLVMValueRef x) {
    LLVMTypeRef type = LLVMTypeOf(x);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

static LLVMValueRef shuffle(Emitter *e, LLVMValueRef a, LLVMValueRef b, int first, int stride,
                            int lanes) {
    LLVMValueRef order = ramp_constant(e, int_type(e, 32), first, stride, lanes);
    return LLVMBuildShuffleVector(e->builder, a, b, order, "");
}

static LLVMValueRef insert(Emitter *e, LLVMValueRef vector, LLVMValueRef scalar, int lane) {
    return LLVMBuildInsertElement(e->builder, vector, scalar, int_constant(e, 64, lane), "");
}

LLVMValueRef splat_lanes(Emitter *e, LLVMValueRef scalar, int lanes) {
    if (lanes == 1)
        return scalar;
    LLVMValueRef blank = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(scalar), lanes));
    return shuffle(e, insert(e, blank, scalar, 0), blank, 0, 0, lanes);
}

static LLVMValueRef join(Emitter *e, LLVMValueRef low, LLVMValueRef high) {
    if (lanes_of(low) > 1)
        return shuffle(e, low, high, 0, 1, 2 * lanes_of(low));
    LLVMValueRef blank = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(low), 2));
    return insert(e, insert(e, blank, low, 0), high, 1);
}

LLVMValueRef pick_lanes(Emitter *e, LLVMValueRef a, LLVMValueRef b, const int *order, int lanes) {
    if (lanes == 1)
        return take_lanes(e, *order < lanes_of(a) ? a : b, *order % lanes_of(a), 1);
    LLVMValueRef *items = NEW_ARRAY(e->job, LLVMValueRef, lanes);
    for (int i = 0; i < lanes; i++)
        items[i] = int_constant(e, 32, order[i]);
    return LLVMBuildShuffleVector(e->builder, a, b, LLVMConstVector(items, lanes), "");
}

LLVMValueRef zip_lanes(Emitter *e, LLVMValueRef even, LLVMValueRef odd) {
    int lanes = lanes_of(even);
    if (lanes == 1)
        return join(e, even, odd);
    int *order = NEW_ARRAY(e->job, int, 2 * lanes);
    for (int i = 0; i < 2 * lanes; i++)
        order[i] = i / 2 + i % 2 * lanes;
    return pick_lanes(e, even, odd, order, 2 * lanes);
}

LLVMValueRef pad_lanes(Emitter *e, LLVMValueRef x, int lanes) {
    while (lanes_of(x) < lanes)
        x = join(e, x, LLVMGetUndef(LLVMTypeOf(x)));
    return x;
}

LLVMValueRef take_lanes(Emitter *e, LLVMValueRef x, int first, int lanes) {
    if (lanes == lanes_of(x))
        return x;
    if (lanes == 1)
        return LLVMBuildExtractElement(e->builder, x, int_constant(e, 64, first), "");
    return shuffle(e, x, LLVMGetPoison(LLVMTypeOf(x)), first, 1, lanes);
}

int natural_lanes(const Emitter *e, ValueType type) {
    int lanes = e->target->vector_bytes / (dtype_bytes(type.dtype) == 8 ? 8 : 4);
    if (lanes < 1)
        return 1;
    return lanes < type.lanes ? lanes : type.lanes;
}

Value new_value(Emitter *e, ValueType type, int part_lanes) {
    int count = type.lanes / part_lanes;
    return (Value){.type = type,
                   .part_lanes = part_lanes,
                   .count = count,
                   .parts = NEW_ARRAY(e->job, LLVMValueRef, count)};
}

Value scalar_value(Emitter *e, DType dtype, LLVMValueRef scalar) {
    Value value = new_value(e, (ValueType){dtype, 1}, 1);
    value.parts[0] = scalar;
    return value;
}

const Value *operand_value(const Emitter *e, const Inst *inst, int index) {
    return index < inst->in_count && inst->in[index] ? &e->values[inst->in[index]->id] : NULL;
}

LLVMValueRef value_lanes(Emitter *e, const Value *value, int first, int lanes) {
    if (value->type.lanes == 1)
        return splat_lanes(e, value->parts[0], lanes);
    int within = first % value->part_lanes;
    if (within + lanes <= value->part_lanes)
        return take_lanes(e, value->parts[first / value->part_lanes], within, lanes);
    LLVMValueRef low = value_lanes(e, value, first, lanes / 2);
    return join(e, low, value_lanes(e, value, first + lanes / 2, lanes / 2));
}

LLVMValueRef call_intrinsic(Emitter *e, const char *name, LLVMTypeRef *overloads,
                            int overload_count, LLVMValueRef *arguments, int argument_count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    if (id == 0)
        job_fail(e->job, FAILURE_INTERNAL, "internal error: this LLVM lacks %s", name);
    LLVMValueRef callee = LLVMGetIntrinsicDeclaration(e->module, id, overloads, overload_count);
    return LLVMBuildCall2(e->builder, LLVMGlobalGetValueType(callee), callee, arguments,
                          argument_count, "");
}

LLVMAttributeRef enum_attribute(Emitter *e, const char *name, uint64_t value) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    JOB_ASSERT(e->job, kind != 0);
    return LLVMCreateEnumAttribute(e->context, kind, value);
}
