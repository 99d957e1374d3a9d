// Loop IR as text, for people and for cache keys. Nothing reads it back.
#include "ir/loop/loop.h"

#include <inttypes.h>

typedef struct {
    Text *text;
    int *numbers; // by instruction id
    int count;
} Printer;

static void print_type(Text *text, ValueType type) {
    text_print(text, "%s", dtype_name(type.dtype));
    if (type.lanes > 1)
        text_print(text, "x%d", type.lanes);
}

// Constants are written where they are used.
static void print_operand(const Printer *printer, const Inst *inst) {
    if (inst->kind != INST_CONST) {
        text_print(printer->text, "%%%d", printer->numbers[inst->id]);
        return;
    }
    scalar_print(printer->text, inst->type.dtype, inst->value);
    if (inst->type.dtype != DTYPE_I64 || inst->type.lanes > 1) {
        text_print(printer->text, ":");
        print_type(printer->text, inst->type);
    }
}

static const char *inst_name(const Inst *inst) {
    return inst->kind == INST_MAP       ? op_info(inst->op)->name
           : inst->kind == INST_MACHINE ? machine_op_name(inst->machine_op)
                                        : inst_info(inst->kind)->name;
}

static void print_head(Printer *printer, const Inst *inst) {
    Text *text = printer->text;
    if (inst_is(inst, GIVES_VALUE)) {
        printer->numbers[inst->id] = printer->count++;
        text_print(text, "%%%d: ", printer->numbers[inst->id]);
        print_type(text, inst->type);
        text_print(text, " = ");
    }
    text_print(text, "%s", inst_name(inst));
    for (int i = 0; i < inst->in_count; i++) {
        text_print(text, "%s", i ? ", " : " ");
        print_operand(printer, inst->in[i]);
    }
    for (int i = 0; inst->order && i < inst->type.lanes; i++)
        text_print(text, " #%d", inst->order[i]);
    if (inst->has_first_lane)
        text_print(text, " has_first_lane");
    if (inst->aligned)
        text_print(text, " aligned");
    if (inst_is(inst, HAS_INDEX) && !(inst->kind == INST_FOR && inst->in_count > 2))
        text_print(text, inst->kind == INST_FOR ? " step %" PRId64 : " #%" PRId64, inst->index);
    if (inst->is_interruptible)
        text_print(text, " interruptible");
    if (inst->callee)
        text_print(text, " @%s", inst->callee->name);
}

static void print_block(Printer *printer, Block block, int depth) {
    FOR_EACH (inst, block) {
        if (inst->kind == INST_CONST)
            continue;
        bool nests =
            inst->kind == INST_FOR || inst->kind == INST_IF || inst->kind == INST_FLOAT_MODE;
        text_indent(printer->text, depth);
        print_head(printer, inst);
        text_print(printer->text, "%s%s%s\n", nests ? " {" : "", inst->comment ? "  // " : "",
                   inst->comment ? inst->comment : "");
        if (!nests)
            continue;
        print_block(printer, inst->body, depth + 1);
        if (inst->otherwise.count) {
            text_indent(printer->text, depth);
            text_print(printer->text, "} else {\n");
            print_block(printer, inst->otherwise, depth + 1);
        }
        text_indent(printer->text, depth);
        text_print(printer->text, "}\n");
    }
}

void loop_print(Text *text, const LoopProgram *program) {
    Printer printer = {text, NEW_ARRAY(text->job, int, program->inst_count), 0};
    FOR_EACH (function, program->functions) {
        printer.count = 0;
        text_print(text, "%sfunction @%s", function_index ? "\n" : "", function->name);
        if (function->threads)
            text_print(text, " on %d threads with %d bytes on chip", function->threads,
                       function->on_chip_bytes);
        text_print(text, " {\n");
        print_block(&printer, function->body, 1);
        text_print(text, "}\n");
    }
}
