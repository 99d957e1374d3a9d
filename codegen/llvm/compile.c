// From one program in loop IR to an object, through LLVM.
#include "codegen/llvm/unit.h"
#include "codegen/math/expand.h"

typedef struct {
    CodeForm form;
    Code code;
} Wanted;

static void compile_program(Job *job, void *data) {
    (void)job;
    Unit *unit = data;
    Wanted *wanted = unit->data;
    emit_program(&unit->emitter, NULL);
    unit_optimise(unit, "");
    wanted->code = unit_output(unit, wanted->form);
}

Code backend_compile(const LoopProgram *program, const Target *target, CodeForm form) {
    Wanted wanted = {.form = form};
    Unit unit = {.emitter = {program->job, math_expand(program, target), target}, .data = &wanted};
    unit_run(&unit, "", compile_program);
    return wanted.code;
}
