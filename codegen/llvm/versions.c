// All that differs between the versions of LLVM.
#include "codegen/llvm/emit.h"

#include <llvm/Config/llvm-config.h>

// From version 22 the alignment is an attribute of the address, where it was the next operand.
static LLVMValueRef call_masked(Emitter *e, const char *name, LLVMTypeRef data,
                                LLVMValueRef arguments[4], int address_at) {
    LLVMTypeRef overloads[] = {data, LLVMTypeOf(arguments[address_at])};
    if (LLVM_VERSION_MAJOR < 22)
        return call_intrinsic(e, name, overloads, 2, arguments, 4);
    uint64_t alignment = LLVMConstIntGetZExtValue(arguments[address_at + 1]);
    for (int i = address_at + 1; i < 3; i++)
        arguments[i] = arguments[i + 1];
    LLVMValueRef call = call_intrinsic(e, name, overloads, 2, arguments, 3);
    LLVMAddCallSiteAttribute(call, address_at + 1, enum_attribute(e, "align", alignment));
    return call;
}

static bool is_scattered(LLVMValueRef address) {
    return LLVMGetTypeKind(LLVMTypeOf(address)) == LLVMVectorTypeKind;
}

LLVMValueRef masked_load(Emitter *e, LLVMTypeRef type, LLVMValueRef address, int alignment,
                         LLVMValueRef mask) {
    const char *name = is_scattered(address) ? "llvm.masked.gather" : "llvm.masked.load";
    LLVMValueRef arguments[] = {address, int_constant(e, 32, alignment), mask, LLVMConstNull(type)};
    return call_masked(e, name, type, arguments, 0);
}

void masked_store(Emitter *e, LLVMValueRef value, LLVMValueRef address, int alignment,
                  LLVMValueRef mask) {
    const char *name = is_scattered(address) ? "llvm.masked.scatter" : "llvm.masked.store";
    LLVMValueRef arguments[] = {value, address, int_constant(e, 32, alignment), mask};
    call_masked(e, name, LLVMTypeOf(value), arguments, 1);
}

// Before version 22 a size comes first, and -1 means the whole slot.
void mark_lifetime(Emitter *e, const char *intrinsic, LLVMValueRef slot) {
    LLVMValueRef arguments[] = {int_constant(e, 64, -1), slot};
    int skipped = LLVM_VERSION_MAJOR >= 22;
    call_intrinsic(e, intrinsic, LIST(LLVMTypeRef, pointer_type(e)), arguments + skipped,
                   2 - skipped);
}
