// The elementwise instructions. None gets a fast-math flag, so only OP_FMA can fuse.
#include "codegen/llvm/emit.h"

// An instruction's operands for one register-sized part of its vector.
typedef struct {
    DType from, to; // of the last operand, and of the result
    int lanes;
    LLVMValueRef in[3];
    int in_count;
} Part;

static bool is_signed(DType dtype) {
    return dtype != DTYPE_BOOL && dtype != DTYPE_U8;
}

static LLVMValueRef intrinsic(Emitter *e, const char *name, Part *p) {
    return call_intrinsic(e, name, LIST(LLVMTypeRef, LLVMTypeOf(p->in[0])), p->in, p->in_count);
}

static LLVMValueRef binary(Emitter *e, const Part *p, LLVMOpcode opcode) {
    return LLVMBuildBinOp(e->builder, opcode, p->in[0], p->in[1], "");
}

static LLVMValueRef arithmetic(Emitter *e, const Part *p, LLVMOpcode real, LLVMOpcode integer) {
    return binary(e, p, dtype_is_float(p->from) ? real : integer);
}

static LLVMValueRef compare(Emitter *e, const Part *p, LLVMRealPredicate real,
                            LLVMIntPredicate with_sign, LLVMIntPredicate without) {
    if (dtype_is_float(p->from))
        return LLVMBuildFCmp(e->builder, real, p->in[0], p->in[1], "");
    LLVMIntPredicate predicate = is_signed(p->from) ? with_sign : without;
    return LLVMBuildICmp(e->builder, predicate, p->in[0], p->in[1], "");
}

static LLVMValueRef extreme(Emitter *e, Part *p, const char *real, const char *with_sign,
                            const char *without) {
    if (dtype_is_float(p->from))
        return intrinsic(e, real, p);
    return intrinsic(e, is_signed(p->from) ? with_sign : without, p);
}

static LLVMValueRef negate(Emitter *e, const Part *p) {
    return dtype_is_float(p->from) ? LLVMBuildFNeg(e->builder, p->in[0], "")
                                   : LLVMBuildNeg(e->builder, p->in[0], "");
}

static LLVMValueRef absolute(Emitter *e, Part *p) {
    if (dtype_is_float(p->from))
        return intrinsic(e, "llvm.fabs", p);
    if (!is_signed(p->from))
        return p->in[0];
    p->in[p->in_count++] = int_constant(e, 1, false); // the lowest integer wraps
    return intrinsic(e, "llvm.abs", p);
}

static LLVMValueRef cast(Emitter *e, Part *p) {
    LLVMTypeRef type = value_type(e, p->to, p->lanes);
    if (p->to == DTYPE_BOOL) {
        p->in[1] = LLVMConstNull(LLVMTypeOf(p->in[0]));
        return compare(e, p, LLVMRealUNE, LLVMIntNE, LLVMIntNE);
    }
    if (dtype_is_float(p->from))
        return LLVMBuildFPCast(e->builder, p->in[0], type, "");
    if (dtype_is_float(p->to) && p->from == DTYPE_BOOL)
        return LLVMBuildSelect(e->builder, p->in[0],
                               splat_lanes(e, LLVMConstReal(value_type(e, p->to, 1), 1), p->lanes),
                               LLVMConstNull(type), "");
    if (dtype_is_float(p->to))
        return LLVMBuildCast(e->builder, is_signed(p->from) ? LLVMSIToFP : LLVMUIToFP, p->in[0],
                             type, "");
    return LLVMBuildIntCast2(e->builder, p->in[0], type, is_signed(p->from), "");
}

static LLVMValueRef emit_map(Emitter *e, Op op, Part *p) {
    switch (op) {
    case OP_NEG: return negate(e, p);
    case OP_ABS: return absolute(e, p);
    case OP_NOT: return LLVMBuildNot(e->builder, p->in[0], "");
    case OP_FLOOR: return intrinsic(e, "llvm.floor", p);
    case OP_CEIL: return intrinsic(e, "llvm.ceil", p);
    case OP_ROUND: return intrinsic(e, "llvm.roundeven", p);
    case OP_SQRT: return intrinsic(e, "llvm.sqrt", p);
    case OP_CAST: return cast(e, p);
    case OP_ADD: return arithmetic(e, p, LLVMFAdd, LLVMAdd);
    case OP_SUB: return arithmetic(e, p, LLVMFSub, LLVMSub);
    case OP_MUL: return arithmetic(e, p, LLVMFMul, LLVMMul);
    case OP_DIV: return binary(e, p, LLVMFDiv);
    case OP_MIN: return extreme(e, p, "llvm.minimum", "llvm.smin", "llvm.umin");
    case OP_MAX: return extreme(e, p, "llvm.maximum", "llvm.smax", "llvm.umax");
    case OP_AND: return binary(e, p, LLVMAnd);
    case OP_OR: return binary(e, p, LLVMOr);
    case OP_XOR: return binary(e, p, LLVMXor);
    case OP_LT: return compare(e, p, LLVMRealOLT, LLVMIntSLT, LLVMIntULT);
    case OP_LE: return compare(e, p, LLVMRealOLE, LLVMIntSLE, LLVMIntULE);
    case OP_EQ: return compare(e, p, LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ);
    case OP_NE: return compare(e, p, LLVMRealUNE, LLVMIntNE, LLVMIntNE);
    case OP_SELECT: return LLVMBuildSelect(e->builder, p->in[0], p->in[1], p->in[2], "");
    case OP_FMA: return intrinsic(e, "llvm.fmuladd", p);

    // Expanded by codegen/math.
    // clang-format off
    case OP_EXP: case OP_EXPM1: case OP_LOG: case OP_LOG1P: case OP_SIN: case OP_COS: case OP_ERF:
    case OP_TANH: case OP_SIGMOID: case OP_DETACH: case OP_FLOORDIV: case OP_MOD: case OP_POW:
    case OP_RANDOM:
    // Not elementwise.
    case OP_PARAM: case OP_CONST: case OP_SIZE: case OP_IOTA: case OP_RESHAPE: case OP_BROADCAST:
    case OP_PERMUTE: case OP_SLICE: case OP_UNFOLD: case OP_SAVED: case OP_COMPOSITE: case OP_LIBRARY: case OP_CONCAT: case OP_GATHER:
    case OP_SCATTER_ADD: case OP_SUM: case OP_AMAX: case OP_AMIN: case OP_DOT: case OP_SCAN:
    case OP_CUSTOM_GRAD: case OP_RESULT: case OP_CHECK: break;
        // clang-format on
    }
    job_fail(e->job, FAILURE_INTERNAL, "internal error: cannot emit %s", op_info(op)->name);
}

enum {
    NO_IMMEDIATE = -1,
    MANTISSA_AROUND_ONE = 0xf, // in [0.75, 1.5), and NaN for a negative operand
    RANGE_LEAST_MAGNITUDE = 2, // with the sign of the first operand
    CURRENT_ROUNDING = 4,
};

// These intrinsics take operands, an immediate if any, a value for masked lanes, a mask and, at the
// full width, a rounding mode. The narrowest has 128 bits.
static LLVMValueRef avx512(Emitter *e, const char *operation, const Part *p, int immediate) {
    int bytes = dtype_bytes(p->to);
    int lanes = p->lanes * bytes < 16 ? 16 / bytes : p->lanes;
    LLVMValueRef arguments[6];
    int count = 0;
    for (int i = 0; i < p->in_count; i++)
        arguments[count++] = pad_lanes(e, p->in[i], lanes);
    if (immediate != NO_IMMEDIATE)
        arguments[count++] = int_constant(e, 32, immediate);
    arguments[count++] = LLVMConstNull(value_type(e, p->to, lanes));
    arguments[count++] = int_constant(e, lanes < 8 ? 8 : lanes, -1);
    if (lanes * bytes == 64)
        arguments[count++] = int_constant(e, 32, CURRENT_ROUNDING);
    const char *name = job_format(e->job, "llvm.x86.avx512.mask.%s.%s.%d", operation,
                                  bytes == 8 ? "pd" : "ps", 8 * lanes * bytes);
    return take_lanes(e, call_intrinsic(e, name, NULL, 0, arguments, count), 0, p->lanes);
}

static LLVMValueRef emit_machine(Emitter *e, MachineOp op, const Part *p) {
    LLVMBuilderRef b = e->builder;
    LLVMTypeRef type = value_type(e, p->to, p->lanes);
    LLVMTypeRef half = vector_type(LLVMHalfTypeInContext(e->context), p->lanes);
    LLVMValueRef x = p->in[0];
    switch (op) {
    case MACHINE_BITCAST: return LLVMBuildBitCast(b, x, type, "");
    case MACHINE_ZEXT: return LLVMBuildZExt(b, x, type, "");
    case MACHINE_SHL: return binary(e, p, LLVMShl);
    case MACHINE_SHR: return binary(e, p, LLVMLShr);
    case MACHINE_SAR: return binary(e, p, LLVMAShr);
    case MACHINE_UDIV: return binary(e, p, LLVMUDiv);
    case MACHINE_TO_INT: return LLVMBuildFPToSI(b, x, type, "");
    case MACHINE_DOT_I16:
    case MACHINE_DOT_U8:
    case MACHINE_DOT_I8:
    case MACHINE_DOT_BF16: return emit_dot(e, op, p->in, p->lanes);
    case MACHINE_WIDEN_BYTES: return widen_bytes(e, x, p->lanes);
    case MACHINE_FROM_F16: return LLVMBuildFPExt(b, LLVMBuildBitCast(b, x, half, ""), type, "");
    case MACHINE_TO_F16: return LLVMBuildBitCast(b, LLVMBuildFPTrunc(b, x, half, ""), type, "");
    case MACHINE_SCALE: return avx512(e, "scalef", p, NO_IMMEDIATE);
    case MACHINE_EXPONENT: return avx512(e, "getexp", p, NO_IMMEDIATE);
    case MACHINE_MANTISSA: return avx512(e, "getmant", p, MANTISSA_AROUND_ONE);
    case MACHINE_LIMIT: return avx512(e, "range", p, RANGE_LEAST_MAGNITUDE);
    }
    job_fail(e->job, FAILURE_INTERNAL, "internal error: unknown machine op %d", (int)op);
}

// The vectors of 32-bit Arm always flush subnormals. Where those must be kept, arithmetic is left
// to the scalar unit, which heeds the mode.
static bool needs_scalar_unit(const Emitter *e, const Inst *inst) {
    if (!e->has.vectors_flush || !e->keeps_subnormals || inst->kind != INST_MAP || inst->may_flush)
        return false;
    bool moves_bits = inst->op == OP_SELECT || inst->op == OP_NEG || inst->op == OP_ABS;
    return dtype_is_float(inst->in[0]->type.dtype) && !moves_bits;
}

// The lanes of each part. A mask keeps the parts that it was made in, as recutting one is slow.
static int common_lanes(const Emitter *e, const Inst *inst) {
    int lanes = needs_scalar_unit(e, inst) ? 1 : natural_lanes(e, inst->type);
    for (int i = 0; i < inst->in_count; i++) {
        const Value *in = operand_value(e, inst, i);
        int own = in->type.dtype == DTYPE_BOOL ? in->part_lanes : natural_lanes(e, in->type);
        if (own < lanes)
            lanes = own;
    }
    return lanes;
}

// If one factor is the same in every lane.
static bool follow_product(const Value *a, const Value *b, Value *product) {
    if (a->stride == 0 && b->stride != 0)
        return follow_product(b, a, product);
    if (b->stride != 0 || a->scale)
        return false;
    if (a->stride == 0 || LLVMIsAConstantInt(b->first))
        return a->stride == 0 ||
               !__builtin_mul_overflow(a->stride, LLVMConstIntGetSExtValue(b->first),
                                       &product->stride);
    product->stride = a->stride;
    product->scale = b->first;
    return true;
}

static bool follow_sum(const Value *a, const Value *b, Value *sum) {
    sum->scale = a->scale ? a->scale : b->scale;
    return (!sum->scale || a->stride == 0 || b->stride == 0) &&
           !__builtin_add_overflow(a->stride, b->stride, &sum->stride);
}

// Tracks evenly spaced lanes through index arithmetic, so that gathers need no 64-bit vectors.
static void follow_stride(Emitter *e, const Inst *inst, Value *result) {
    const Value *a = operand_value(e, inst, 0), *b = operand_value(e, inst, 1);
    if (inst->kind != INST_MAP || !b || !a->first || !b->first)
        return;
    if (inst->op == OP_ADD && follow_sum(a, b, result))
        result->first = LLVMBuildAdd(e->builder, a->first, b->first, "");
    if (inst->op == OP_SUB && !a->scale && !b->scale &&
        !__builtin_sub_overflow(a->stride, b->stride, &result->stride))
        result->first = LLVMBuildSub(e->builder, a->first, b->first, "");
    if (inst->op == OP_MUL && follow_product(a, b, result))
        result->first = LLVMBuildMul(e->builder, a->first, b->first, "");
}

static Value emit_small_index(Emitter *e, const Inst *inst) {
    Part part = {.from = DTYPE_I32, .lanes = 1, .in_count = inst->in_count};
    part.to = inst->type.dtype == DTYPE_BOOL ? DTYPE_BOOL : DTYPE_I32;
    for (int k = 0; k < inst->in_count; k++)
        part.in[k] = index_in_bits(e, operand_value(e, inst, k)->parts[0], 32);
    LLVMValueRef small = inst->kind == INST_MAP ? emit_map(e, inst->op, &part)
                                                : emit_machine(e, inst->machine_op, &part);
    return scalar_value(e, inst->type.dtype,
                        part.to == DTYPE_BOOL ? small : index_in_bits(e, small, 64));
}

Value emit_elementwise(Emitter *e, const Inst *inst) {
    if (runs_in_32_bits(e, inst))
        return emit_small_index(e, inst);
    Value result = new_value(e, inst->type, common_lanes(e, inst));
    for (int i = 0; i < result.count; i++) {
        Part part = {.from = inst->in[inst->in_count - 1]->type.dtype,
                     .to = inst->type.dtype,
                     .lanes = result.part_lanes,
                     .in_count = inst->in_count};
        for (int k = 0; k < inst->in_count; k++)
            part.in[k] = value_lanes(e, operand_value(e, inst, k), i * part.lanes, part.lanes);
        result.parts[i] = inst->kind == INST_MAP ? emit_map(e, inst->op, &part)
                                                 : emit_machine(e, inst->machine_op, &part);
    }
    follow_stride(e, inst, &result);
    return result;
}
