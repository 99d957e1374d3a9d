// Loads and stores. No address is marked `inbounds`, as a lane that is masked off may lie anywhere.
#include "codegen/llvm/emit.h"

#include "codegen/features.h"

#include <string.h>

LLVMValueRef byte_address(Emitter *e, LLVMValueRef base, LLVMValueRef bytes) {
    bytes = index_in_bits(e, bytes, e->pointer_bits);
    return LLVMBuildGEP2(e->builder, int_type(e, 8), base, &bytes, 1, "");
}

static LLVMValueRef load_on_entry(Emitter *e, LLVMTypeRef type, LLVMValueRef array, int64_t index) {
    static const char invariant[] = "invariant.load";
    LLVMValueRef position = int_constant(e, 64, index);
    LLVMValueRef address = LLVMBuildGEP2(e->entry, type, array, &position, 1, "");
    LLVMValueRef load = LLVMBuildLoad2(e->entry, type, address, "");
    LLVMValueRef empty = LLVMMetadataAsValue(e->context, LLVMMDNodeInContext2(e->context, NULL, 0));
    LLVMSetMetadata(load, LLVMGetMDKindIDInContext(e->context, invariant, strlen(invariant)),
                    empty);
    return load;
}

// A frame holds only pointers, so a field's index is the same for any width of pointer.
LLVMValueRef frame_pointer(Emitter *e, size_t field) {
    LLVMValueRef frame = LLVMGetParam(e->function, 0);
    return load_on_entry(e, pointer_type(e), frame, (int64_t)(field / sizeof(void *)));
}

LLVMValueRef frame_element(Emitter *e, size_t field, LLVMTypeRef type, int64_t index) {
    return load_on_entry(e, type, frame_pointer(e, field), index);
}

typedef struct {
    DType dtype;
    int lanes; // of a part
    LLVMTypeRef element;
    LLVMValueRef base;
    const Value *offset, *mask;
    bool has_first_lane;
} Access;

// Whether the lanes are evenly spaced, and so closely that 32 bits can index a part.
static bool has_short_stride(const Value *offset) {
    enum { LIMIT = 1 << 24 };
    return offset->first && !offset->scale && offset->stride > -LIMIT && offset->stride < LIMIT;
}

static Access plan_access(Emitter *e, const Inst *inst, ValueType type, int mask_at) {
    Access access = {
        .dtype = type.dtype,
        .lanes = natural_lanes(e, type),
        .element = value_type(e, type.dtype == DTYPE_BOOL ? DTYPE_U8 : type.dtype, 1),
        .base = operand_value(e, inst, 0)->parts[0],
        .offset = operand_value(e, inst, 1),
        .mask = operand_value(e, inst, mask_at),
        .has_first_lane = inst->has_first_lane,
    };
    const Value *offset = access.offset;
    if (offset->type.lanes > 1 && !has_short_stride(offset) && offset->part_lanes < access.lanes)
        access.lanes = offset->part_lanes;
    return access;
}

static LLVMValueRef advance(Emitter *e, const Access *access, LLVMValueRef address,
                            LLVMValueRef elements) {
    if (e->pointer_bits == 32)
        elements = index_in_bits(e, elements, 32);
    return LLVMBuildGEP2(e->builder, access->element, address, &elements, 1, "");
}

// One pointer if the part's elements are consecutive, else one for each.
static LLVMValueRef part_address(Emitter *e, const Access *access, int first) {
    const Value *offset = access->offset;
    bool scalar = offset->type.lanes == 1;
    if (!scalar && !has_short_stride(offset))
        return advance(e, access, access->base, value_lanes(e, offset, first, access->lanes));
    int64_t stride = scalar ? 1 : offset->stride;
    LLVMValueRef start =
        advance(e, access, access->base, scalar ? offset->parts[0] : offset->first);
    start = advance(e, access, start, int_constant(e, 64, first * stride));
    if (stride == 1 || access->lanes == 1)
        return start;
    // Without a freeze, LICM would add the lane offsets to the base first, needing 64-bit indices.
    start = LLVMBuildFreeze(e->builder, start, "");
    return advance(e, access, start, ramp_constant(e, int_type(e, 32), 0, stride, access->lanes));
}

// The masked intrinsics take no scalar, but do take a vector of one lane.
static LLVMValueRef as_vector(Emitter *e, const Access *access, LLVMValueRef x) {
    return access->lanes > 1
               ? x
               : LLVMBuildBitCast(e->builder, x, LLVMVectorType(LLVMTypeOf(x), 1), "");
}

// NULL when a plain load or store will do.
static LLVMValueRef part_mask(Emitter *e, const Access *access, LLVMValueRef address, int first) {
    LLVMValueRef all = LLVMConstAllOnes(value_type(e, DTYPE_BOOL, access->lanes));
    LLVMValueRef mask = access->mask ? value_lanes(e, access->mask, first, access->lanes) : all;
    bool consecutive = LLVMGetTypeKind(LLVMTypeOf(address)) != LLVMVectorTypeKind;
    return consecutive && mask == all ? NULL : as_vector(e, access, mask);
}

// A few lanes that are evenly spaced, but not consecutive, are quickest one by one.
static bool goes_by_lanes(const Access *access) {
    enum { MOST_LANES = 8 };
    const Value *offset = access->offset;
    return offset->first && (offset->scale || (offset->stride != 1 && offset->stride != 0)) &&
           (!access->mask || access->has_first_lane) && access->lanes > 1 &&
           access->lanes <= MOST_LANES;
}

// A lane that is masked off takes the first lane's address.
static LLVMValueRef lane_address(Emitter *e, const Access *access, int lane) {
    const Value *offset = access->offset;
    LLVMValueRef distance =
        int_constant(e, 64, (int64_t)((uint64_t)lane * (uint64_t)offset->stride));
    if (offset->scale)
        distance = LLVMBuildMul(e->builder, offset->scale, distance, "");
    if (access->mask)
        distance = LLVMBuildSelect(e->builder, value_lanes(e, access->mask, lane, 1), distance,
                                   int_constant(e, 64, 0), "");
    return advance(e, access, advance(e, access, access->base, offset->first), distance);
}

static LLVMValueRef load_by_lanes(Emitter *e, const Access *access, int first) {
    LLVMValueRef part = LLVMGetPoison(vector_type(access->element, access->lanes));
    for (int lane = 0; lane < access->lanes; lane++) {
        LLVMValueRef load =
            LLVMBuildLoad2(e->builder, access->element, lane_address(e, access, first + lane), "");
        LLVMSetAlignment(load, dtype_bytes(access->dtype));
        part = LLVMBuildInsertElement(e->builder, part, load, int_constant(e, 64, lane), "");
    }
    return part;
}

static void store_by_lanes(Emitter *e, const Access *access, int first, LLVMValueRef part) {
    for (int lane = access->lanes - 1; lane >= 0; lane--)
        LLVMSetAlignment(LLVMBuildStore(e->builder, take_lanes(e, part, lane, 1),
                                        lane_address(e, access, first + lane)),
                         dtype_bytes(access->dtype));
}

// Every second element, or each in reverse, is picked from the vectors at the two ends of the run.
static bool is_close_run(const Access *access) {
    const Value *offset = access->offset;
    return offset->first && !offset->scale && (offset->stride == 2 || offset->stride == -1) &&
           !access->mask && access->lanes > 1;
}

static LLVMValueRef load_close_run(Emitter *e, const Access *access, int first) {
    int lanes = access->lanes, *order = NEW_ARRAY(e->job, int, lanes);
    bool is_reversed = access->offset->stride < 0;
    LLVMValueRef lowest = lane_address(e, access, is_reversed ? first + lanes - 1 : first), ends[2];
    for (int i = 0; i < 2; i++) {
        LLVMValueRef skipped = int_constant(e, 64, i && !is_reversed ? lanes - 1 : 0);
        ends[i] = LLVMBuildLoad2(e->builder, vector_type(access->element, lanes),
                                 advance(e, access, lowest, skipped), "");
        LLVMSetAlignment(ends[i], dtype_bytes(access->dtype));
    }
    for (int i = 0; i < lanes; i++)
        order[i] = is_reversed ? lanes - 1 - i : 2 * i + (2 * i >= lanes);
    return pick_lanes(e, ends[0], ends[1], order, lanes);
}

static LLVMValueRef load_part(Emitter *e, const Access *access, int first) {
    if (is_close_run(access))
        return load_close_run(e, access, first);
    if (goes_by_lanes(access))
        return load_by_lanes(e, access, first);
    LLVMValueRef address = part_address(e, access, first);
    LLVMValueRef mask = part_mask(e, access, address, first);
    LLVMTypeRef type = vector_type(access->element, access->lanes);
    int alignment = dtype_bytes(access->dtype);
    if (mask) {
        LLVMTypeRef vector = LLVMVectorType(access->element, access->lanes);
        LLVMValueRef loaded = masked_load(e, vector, address, alignment, mask);
        return LLVMBuildBitCast(e->builder, loaded, type, "");
    }
    LLVMValueRef load = LLVMBuildLoad2(e->builder, type, address, "");
    LLVMSetAlignment(load, alignment);
    return load;
}

Value emit_load(Emitter *e, const Inst *inst) {
    Access access = plan_access(e, inst, inst->type, 2);
    Value result = new_value(e, inst->type, access.lanes);
    for (int i = 0; i < result.count; i++) {
        LLVMValueRef part = load_part(e, &access, i * access.lanes);
        if (access.dtype == DTYPE_BOOL)
            part = LLVMBuildIsNotNull(e->builder, part, "");
        result.parts[i] = part;
    }
    return result;
}

Value emit_load_words(Emitter *e, const Inst *inst) {
    DType element = inst->in[0]->type.dtype;
    Access access = plan_access(e, inst, (ValueType){element, 1}, 2);
    Value result = new_value(e, inst->type, natural_lanes(e, inst->type));
    int elements_a_part = result.part_lanes * dtype_bytes(inst->type.dtype) / dtype_bytes(element);
    for (int i = 0; i < result.count; i++) {
        result.parts[i] =
            LLVMBuildLoad2(e->builder, value_type(e, inst->type.dtype, result.part_lanes),
                           part_address(e, &access, i * elements_a_part), "");
        LLVMSetAlignment(result.parts[i], dtype_bytes(element));
    }
    return result;
}

// How many lanes a constant mask turns on, if those are its first; else 0.
static int leading_lanes(LLVMValueRef mask) {
    int count = 0;
    for (int i = 0; LLVMIsConstant(mask) && i < lanes_of(mask); i++) {
        LLVMValueRef lane = LLVMGetAggregateElement(mask, (unsigned)i);
        if (!lane || !LLVMIsAConstantInt(lane) || (!LLVMIsNull(lane) && count++ != i))
            return 0;
    }
    return count;
}

// On many processors a masked store takes as long as ten plain ones.
static void store_in_pieces(Emitter *e, const Access *access, LLVMValueRef address,
                            LLVMValueRef part, int count) {
    for (int piece = access->lanes / 2, done = 0; piece > 0; piece /= 2) {
        if (!(count & piece))
            continue;
        LLVMValueRef place = advance(e, access, address, int_constant(e, 64, done));
        LLVMSetAlignment(LLVMBuildStore(e->builder, take_lanes(e, part, done, piece), place),
                         dtype_bytes(access->dtype));
        done += piece;
    }
}

static void store_part(Emitter *e, const Access *access, int first, LLVMValueRef part) {
    LLVMValueRef address = part_address(e, access, first);
    LLVMValueRef mask = part_mask(e, access, address, first);
    int alignment = dtype_bytes(access->dtype);
    if (!mask)
        LLVMSetAlignment(LLVMBuildStore(e->builder, part, address), alignment);
    else if (lanes_of(address) == 1 && leading_lanes(mask) && !target_features(e->target).avx512)
        store_in_pieces(e, access, address, part, leading_lanes(mask));
    else if (!LLVMIsNull(mask))
        masked_store(e, as_vector(e, access, part), address, alignment, mask);
}

// Lanes that go one by one go from the last down, so that the first has the last word at its
// address.
void emit_store(Emitter *e, const Inst *inst) {
    const Value *value = operand_value(e, inst, 2);
    Access access = plan_access(e, inst, value->type, 3);
    for (int done = 0; done < value->type.lanes; done += access.lanes) {
        int first = goes_by_lanes(&access) ? value->type.lanes - access.lanes - done : done;
        LLVMValueRef part = value_lanes(e, value, first, access.lanes);
        if (access.dtype == DTYPE_BOOL)
            part = LLVMBuildZExt(e->builder, part, value_type(e, DTYPE_U8, access.lanes), "");
        (goes_by_lanes(&access) ? store_by_lanes : store_part)(e, &access, first, part);
    }
}

void emit_prefetch(Emitter *e, const Inst *inst) {
    enum { FOR_READING = 0, INTO_EVERY_CACHE = 3, DATA = 1 };
    Access access = plan_access(e, inst, (ValueType){inst->in[0]->type.dtype, 1}, 2);
    call_intrinsic(e, "llvm.prefetch", LIST(LLVMTypeRef, pointer_type(e)),
                   LIST(LLVMValueRef, part_address(e, &access, 0), int_constant(e, 32, FOR_READING),
                        int_constant(e, 32, INTO_EVERY_CACHE), int_constant(e, 32, DATA)));
}
