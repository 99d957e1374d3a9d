// From loop IR to an object, through LLVM. Each compilation has a context of its own.
#include "codegen/llvm/backend.h"
#include "codegen/llvm/emit.h"
#include "codegen/llvm/library.h"
#include "codegen/math/expand.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <string.h>

// The scheduler has already vectorised and unrolled. What is left is to put variables in registers
// and to tidy index arithmetic; the code generator then reduces its strength. InstCombine is left
// out: it rewrites the expansions for the worse, splitting minimums and narrowing floats to halves.
static const char PASSES[] = "function(lower-expect,sroa,early-cse,sccp,"
                             "instsimplify,simplifycfg,sroa,"
                             "loop-mssa(licm),early-cse<memssa>,adce)";

typedef struct {
    Emitter emitter;
    CodeForm form;
    LLVMTargetMachineRef machine;
    LLVMMemoryBufferRef output;
    char error[256]; // the first that LLVM reported by its callback
    Code code;
} Unit;

// Without a handler LLVM prints a diagnostic, and exits if it is an error.
static void note_diagnostic(LLVMDiagnosticInfoRef diagnostic, void *data) {
    Unit *unit = data;
    if (LLVMGetDiagInfoSeverity(diagnostic) != LLVMDSError || unit->error[0])
        return;
    char *text = LLVMGetDiagInfoDescription(diagnostic);
    (void)snprintf(unit->error, sizeof unit->error, "%s", text);
    LLVMDisposeMessage(text);
}

static LLVMTargetMachineRef create_machine(Job *job, const Target *target) {
    LLVMTargetRef found = NULL;
    char *message = NULL;
    if (LLVMGetTargetFromTriple(target->triple, &found, &message))
        job_fail(job, FAILURE_SYSTEM, "LLVM cannot compile for %s: %s", target->triple,
                 llvm_take_message(job, message));
    return LLVMCreateTargetMachine(found, target->triple, target->cpu, target->features,
                                   LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
}

static void open_module(Job *job, Unit *unit) {
    Emitter *e = &unit->emitter;
    unit->machine = create_machine(job, e->target);
    e->context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(e->context, note_diagnostic, unit);
    e->module = LLVMModuleCreateWithNameInContext("fusec", e->context);
    e->builder = LLVMCreateBuilderInContext(e->context);
    e->entry = LLVMCreateBuilderInContext(e->context);
    LLVMSetTarget(e->module, e->target->triple);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
    LLVMSetModuleDataLayout(e->module, layout);
    LLVMDisposeTargetData(layout);
}

static void close_unit(Unit *unit) {
    if (unit->output)
        LLVMDisposeMemoryBuffer(unit->output);
    if (!unit->machine)
        return;
    LLVMDisposeBuilder(unit->emitter.builder);
    LLVMDisposeBuilder(unit->emitter.entry);
    LLVMDisposeModule(unit->emitter.module);
    LLVMContextDispose(unit->emitter.context);
    LLVMDisposeTargetMachine(unit->machine);
}

// Always, because on a broken module the passes would abort the process.
static void verify(Job *job, LLVMModuleRef module) {
    char *message = NULL;
    bool broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message);
    const char *text = llvm_take_message(job, message);
    if (broken)
        job_fail(job, FAILURE_INTERNAL, "internal error: the LLVM IR is invalid: %s", text);
}

static void optimise(Job *job, Unit *unit) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(unit->emitter.module, PASSES, unit->machine, options);
    LLVMDisposePassBuilderOptions(options);
    llvm_check(job, error, FAILURE_INTERNAL, "internal error in LLVM's passes");
}

static Code generate(Job *job, Unit *unit) {
    LLVMCodeGenFileType type = unit->form == CODE_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    char *message = NULL;
    bool failed = LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->emitter.module, type,
                                                      &message, &unit->output);
    if (failed || unit->error[0])
        job_fail(job, FAILURE_INTERNAL, "internal error in LLVM's code generator: %s",
                 failed ? llvm_take_message(job, message) : unit->error);
    size_t size = LLVMGetBufferSize(unit->output);
    return (Code){memcpy(job_alloc(job, size + 1, 1), LLVMGetBufferStart(unit->output), size),
                  size};
}

static Code print_module(Job *job, LLVMModuleRef module) {
    const char *text = llvm_take_message(job, LLVMPrintModuleToString(module));
    return (Code){text, strlen(text)};
}

static void compile_unit(Job *job, void *data) {
    Unit *unit = data;
    open_module(job, unit);
    emit_program(&unit->emitter);
    verify(job, unit->emitter.module);
    optimise(job, unit);
    unit->code =
        unit->form == CODE_LLVM_IR ? print_module(job, unit->emitter.module) : generate(job, unit);
}

Code backend_compile(const LoopProgram *program, const Target *target, CodeForm form) {
    Job *job = program->job;
    llvm_initialize();
    Unit unit = {.emitter = {.job = job, .program = math_expand(program, target), .target = target},
                 .form = form};
    Failure failure = job_run(job, compile_unit, &unit);
    close_unit(&unit);
    pass_on_failure(job, failure);
    return unit.code;
}
