// The emitter, which spells expanded loop IR as LLVM IR. For use within this folder.
#pragma once

#include "codegen/features.h"
#include "ir/loop/loop.h"
#include "ir/target.h"

#include <llvm-c/Core.h>

// A vector is split into parts that each fit a register. If LLVM splits a wide vector itself, it
// keeps the mask whole, and spends shuffles on packing and unpacking it.
typedef struct {
    ValueType type;
    int part_lanes, count;
    LLVMValueRef *parts; // an address has one pointer, and a variable one for each part
    // For an i64 whose lane i is known to be first + i * stride; else `first` is NULL.
    LLVMValueRef first;
    int64_t stride;
    LLVMValueRef scale; // if not NULL, the stride is this many times as long
} Value;

typedef struct {
    Job *job;
    const LoopProgram *program;
    const Target *target;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMBuilderRef entry; // appends to the function's first block, which is closed last
    LLVMValueRef function;
    bool is_heavy;           // that function is cut into short basic blocks
    int64_t block_weight;    // since the last cut
    LLVMValueRef *functions; // as LoopProgram.functions
    Value *values;           // by Inst.id
    Features has;
    int pointer_bits;
    bool keeps_subnormals; // the code being emitted may run in the mode that keeps them
    bool *called_keeping;  // the same for the start of each function
} Emitter;

// emit.c: adds the program to the module. The caller fills in the fields up to `entry`. With a
// `scope`, each function is internal and named SCOPE.NAME, and may have been declared already.
void emit_program(Emitter *e, const char *scope);

void emit_block(Emitter *e, const Block *block);
// Starts code that runs only if the condition holds. Pass the result to end_when to end it.
LLVMBasicBlockRef begin_when(Emitter *e, LLVMValueRef condition, const char *name);
void end_when(Emitter *e, LLVMBasicBlockRef after);

// emit_float_mode.c
void emit_float_mode(Emitter *e, const Inst *inst);

// emit_index.c: whether a loop or an elementwise instruction on i64 can be emitted on i32.
bool runs_in_32_bits(const Emitter *e, const Inst *inst);
// Truncates or extends an integer, or each of its lanes.
LLVMValueRef index_in_bits(Emitter *e, LLVMValueRef index, int bits);

// emit_value.c
int lanes_of(LLVMValueRef x);
LLVMTypeRef int_type(Emitter *e, int bits);
LLVMTypeRef pointer_type(Emitter *e);
LLVMTypeRef vector_type(LLVMTypeRef element, int lanes);    // the element itself, for one lane
LLVMTypeRef value_type(Emitter *e, DType dtype, int lanes); // a bool is i1, and a half i16
LLVMValueRef int_constant(Emitter *e, int bits, int64_t value);
// The constant vector first, first + stride, first + 2 * stride, and so on.
LLVMValueRef ramp_constant(Emitter *e, LLVMTypeRef element, int64_t first, int64_t stride,
                           int lanes);
LLVMValueRef splat_lanes(Emitter *e, LLVMValueRef scalar, int lanes);
LLVMValueRef pick_lanes(Emitter *e, LLVMValueRef a, LLVMValueRef b, const int *order, int lanes);
// zip_lanes interleaves two vectors, and pad_lanes widens x with unspecified lanes.
LLVMValueRef zip_lanes(Emitter *e, LLVMValueRef even, LLVMValueRef odd);
LLVMValueRef pad_lanes(Emitter *e, LLVMValueRef x, int lanes);
LLVMValueRef take_lanes(Emitter *e, LLVMValueRef x, int first, int lanes);

// How many lanes each part of this type has, unless an operand's parts have fewer. Types narrower
// than 32 bits get no more lanes than f32, since they are mostly converted to it.
int natural_lanes(const Emitter *e, ValueType type);
Value new_value(Emitter *e, ValueType type, int part_lanes);
Value scalar_value(Emitter *e, DType dtype, LLVMValueRef scalar);

// The operand's value, or NULL if it is left out.
const Value *operand_value(const Emitter *e, const Inst *inst, int index);
// Lanes [first, first + lanes) as one LLVM value, however the parts are cut. A scalar is splat.
LLVMValueRef value_lanes(Emitter *e, const Value *value, int first, int lanes);

// Give an intrinsic's name without type suffixes; LLVM adds those from `overloads`.
#define LIST(Type, ...) (Type[]){__VA_ARGS__}, COUNT_OF(((Type[]){__VA_ARGS__}))
LLVMValueRef call_intrinsic(Emitter *e, const char *name, LLVMTypeRef *overloads,
                            int overload_count, LLVMValueRef *arguments, int argument_count);
LLVMAttributeRef enum_attribute(Emitter *e, const char *name, uint64_t value);

// emit_ops.c
Value emit_elementwise(Emitter *e, const Inst *inst);

// emit_dots.c: for one register.
LLVMValueRef emit_dot(Emitter *e, MachineOp op, const LLVMValueRef *in, int lanes);
LLVMValueRef widen_bytes(Emitter *e, LLVMValueRef pairs, int lanes);

// emit_memory.c
LLVMValueRef byte_address(Emitter *e, LLVMValueRef base, LLVMValueRef bytes);
// These load a pointer field of the Frame, or an element behind it, once in the entry block.
LLVMValueRef frame_pointer(Emitter *e, size_t field);
LLVMValueRef frame_element(Emitter *e, size_t field, LLVMTypeRef type, int64_t index);
Value emit_load(Emitter *e, const Inst *inst);
Value emit_load_words(Emitter *e, const Inst *inst);
void emit_store(Emitter *e, const Inst *inst);
void emit_prefetch(Emitter *e, const Inst *inst);

// versions.c: the intrinsics whose form depends on LLVM's version. The address is one pointer or a
// vector of them.
LLVMValueRef masked_load(Emitter *e, LLVMTypeRef type, LLVMValueRef address, int alignment,
                         LLVMValueRef mask);
void masked_store(Emitter *e, LLVMValueRef value, LLVMValueRef address, int alignment,
                  LLVMValueRef mask);
void mark_lifetime(Emitter *e, const char *intrinsic, LLVMValueRef slot);
