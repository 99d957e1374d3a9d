#include "codegen/llvm/library.h"

#include "codegen/llvm/backend.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <pthread.h>

static void register_targets(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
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

void pass_on_failure(Job *job, Failure failure) {
    if (failure != FAILURE_NONE)
        job_fail(job, failure, "%s", job_message(job));
}

static void copy_string(Job *job, void *data) {
    const char **string = data;
    *string = job_format(job, "%s", *string ? *string : "");
}

static const char *take(Job *job, char *message, void (*dispose)(char *)) {
    const char *copy = message;
    Failure failure = job_run(job, copy_string, &copy);
    dispose(message);
    pass_on_failure(job, failure);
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
