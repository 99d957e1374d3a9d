#include "codegen/llvm/library.h"

#include "codegen/llvm/backend.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <pthread.h>

#define REGISTER(Name)                  \
    LLVMInitialize##Name##TargetInfo(); \
    LLVMInitialize##Name##Target();     \
    LLVMInitialize##Name##TargetMC();   \
    LLVMInitialize##Name##AsmPrinter()

static void register_targets(void) {
    REGISTER(X86);
    REGISTER(AArch64);
    REGISTER(ARM);
    REGISTER(RISCV);
    REGISTER(WebAssembly);
    LLVMInitializeX86AsmParser(); // for cpuid, which has no intrinsic
}

void llvm_initialize(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_targets);
}

const char *backend_llvm_version(Job *job) {
    unsigned major = 0, minor = 0, patch = 0;
    LLVMGetVersion(&major, &minor, &patch);
    return job_format(job, "%u.%u.%u", major, minor, patch);
}

static void copy_string(Job *job, void *data) {
    const char **string = data;
    *string = job_format(job, "%s", *string ? *string : "");
}

static const char *take(Job *job, char *message, void (*dispose)(char *)) {
    const char *copy = message;
    Failure failure = job_run(job, copy_string, &copy);
    dispose(message);
    job_pass_on(job, failure);
    return copy;
}

const char *llvm_take_message(Job *job, char *message) {
    return take(job, message, LLVMDisposeMessage);
}

void llvm_check(Job *job, LLVMErrorRef error, Failure failure, const char *context) {
    if (error)
        job_fail(job, failure, "%s: %s", context,
                 take(job, LLVMGetErrorMessage(error), LLVMDisposeErrorMessage));
}
