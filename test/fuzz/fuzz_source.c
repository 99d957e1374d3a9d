// Source text: it is refused, or else each function is refused or gives a sound graph.
#include "frontend/lowering.h"
#include "frontend/parser.h"
#include "ir/verify.h"
#include "test/fuzz/fuzz.h"

#include <string.h>

enum { FUNCTIONS_TRIED = 3, SOONER = 100 };

void real_descend(Lowering *lw) __asm__("__real_descend");
void costly_descend(Lowering *lw) __asm__("__wrap_descend");

// An endless program meets the limit this much sooner, or those would take all the fuzzer's time.
void costly_descend(Lowering *lw) {
    spend(lw, (int64_t)SOONER * ITEMS_AN_EVALUATION);
    real_descend(lw);
}

static const Module *standard;

static void parse_standard(Job *job, void *unused) {
    (void)unused;
    standard = module_standard(job);
}

typedef struct {
    const Module *module;
    const Definition *function;
} Attempt;

// The last letter of a parameter's name chooses its argument, so the fuzzer can vary that too.
static Argument argument_for(const Formal *formal) {
    static const DType dtypes[] = {DTYPE_F32, DTYPE_F32, DTYPE_F32,  DTYPE_I64, DTYPE_F32,
                                   DTYPE_F64, DTYPE_F32, DTYPE_BOOL, DTYPE_F16};
    int choice = (unsigned char)formal->name[strlen(formal->name) - 1];
    if (formal->fallback)
        return (Argument){.kind = ARGUMENT_OMITTED};
    if (formal->is_const || choice == 'n')
        return (Argument){.kind = ARGUMENT_NUMBER, .dtype = DTYPE_I64, .number.integer = 3};
    const Annotation *annotation = &formal->annotation;
    Argument tensor = {.kind = ARGUMENT_TENSOR,
                       .dtype = dtypes[choice % COUNT_OF(dtypes)],
                       .rank = annotation->dims ? annotation->dims->parts.count : 2 - choice % 3};
    if (annotation->element)
        dtype_from_name(annotation->element->text, &tensor.dtype);
    if (tensor.rank > LANGUAGE_MAX_RANK)
        tensor.rank = LANGUAGE_MAX_RANK;
    for (int d = 0; d < tensor.rank; d++)
        tensor.dims[d] = choice == '0' || choice == '1' ? choice - '0' : 12;
    return tensor;
}

static void lower(Job *job, void *data) {
    const Attempt *attempt = data;
    const Definition *function = attempt->function;
    Argument *arguments = NEW_ARRAY(job, Argument, function->formals.count);
    FOR_EACH (formal, function->formals)
        arguments[formal_index] = argument_for(formal);
    graph_verify(
        frontend_lower(job, attempt->module, function->name, arguments, function->formals.count),
        FAILURE_INTERNAL);
}

void fuzz_one(Job *job, FuzzInput *input) {
    static Job *lasting;
    if (!lasting)
        fuzz_insist(lasting = job_create(), parse_standard, NULL);

    const Source *source = source_create(job, "input.fuse", input->bytes, input->size);
    Module *module = module_begin(job, standard, source);
    parse_program(job, source, module);
    module->imports.count = 0; // they could name any file of this machine
    module_finish(job, module);
    FOR_EACH (function, module->functions)
        if (function_index >= module->functions.count - FUNCTIONS_TRIED)
            fuzz_try(job, lower, &(Attempt){module, function});
    module_entry(job, module, NULL);
}
