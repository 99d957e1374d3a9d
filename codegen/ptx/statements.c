// Blocks of instructions as C statements.
#include "codegen/ptx/printer.h"

#include <inttypes.h>

void c_print_line(Printer *p, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *line = job_vformat(p->job, format, arguments);
    va_end(arguments);
    text_print(p->text, "%*s%s\n", 4 * p->depth, "", line);
}

const char *c_each_lane(Printer *p, ValueType type) {
    return type.lanes > 1 ? job_format(p->job, "FOR_LANES(%d) ", type.lanes) : "";
}

static void print_assignment(Printer *p, ValueType type, const char *name, const char *lane) {
    c_print_line(p, "%s%s%s = %s;", c_each_lane(p, type), name, type.lanes > 1 ? "[l]" : "", lane);
}

void c_print_definition(Printer *p, ValueType type, const char *name, const char *lane,
                        bool is_const) {
    if (type.lanes == 1) {
        c_print_line(p, "%s%s %s = %s;", is_const ? "const " : "", c_value_type(p->job, type), name,
                     lane);
        return;
    }
    c_print_line(p, "%s %s;", c_value_type(p->job, type), name);
    print_assignment(p, type, name, lane);
}

static void print_value(Printer *p, const Inst *inst) {
    const char *generator = NULL;
    if (inst->kind == INST_MAP && inst->op == OP_RANDOM && inst->type.lanes > 1) {
        generator = c_name_temporary(p);
        c_print_line(p, "Philox %s;", generator);
    }
    const char *lane = c_computation(p, inst, generator);
    c_print_definition(p, inst->is_small ? (ValueType){DTYPE_I32, 1} : inst->type,
                       c_name_value(p, inst), lane, true);
}

static const char *remark(Printer *p, const Inst *inst) {
    return inst->comment ? job_format(p->job, " // %s", c_comment(p->job, inst->comment)) : "";
}

static void print_inner(Printer *p, Block block) {
    p->depth++;
    c_print_block(p, block);
    p->depth--;
}

static void print_for(Printer *p, const Inst *loop) {
    const char *pragma = unroll_pragma(p, loop), *name = c_name_value(p, loop);
    const char *step = loop->in_count > 2
                           ? job_format(p->job, " += %s", c_expression(p, loop->in[2], BINDS_ANY))
                       : loop->index > 1 ? job_format(p->job, " += %" PRId64, loop->index)
                                         : "++";
    if (pragma)
        c_print_line(p, "#pragma %s", pragma);
    c_print_line(p, "for (%s %s = %s; %s < %s; %s%s) {%s", loop->is_small ? "i32" : "i64", name,
                 c_expression(p, loop->in[0], BINDS_ANY), name,
                 c_expression(p, loop->in[1], BINDS_SUM), name, step, remark(p, loop));
    print_inner(p, loop->body);
    c_print_line(p, "}");
}

static void print_if(Printer *p, const Inst *inst) {
    c_print_line(p, "if (%s) {%s", c_expression(p, inst->in[0], BINDS_ANY), remark(p, inst));
    print_inner(p, inst->body);
    if (inst->otherwise.count) {
        c_print_line(p, "} else {");
        print_inner(p, inst->otherwise);
    }
    c_print_line(p, "}");
}

static void print_fault(Printer *p, const Inst *inst) {
    c_print_line(p, "%sif (%s)", c_each_lane(p, inst->in[0]->type),
                 c_expression(p, inst->in[0], BINDS_ANY));
    c_print_line(p, "    record_fault(frame.fault, %" PRId64 ", %s, %s);", inst->index,
                 c_expression(p, inst->in[1], BINDS_ANY), c_expression(p, inst->in[2], BINDS_ANY));
}

static const char *mma_function(DType dtype) {
    return dtype == DTYPE_F16 ? "mma_f16" : dtype == DTYPE_BF16 ? "mma_bf16" : "mma_tf32";
}

static void print_statement(Printer *p, const Inst *inst) {
    switch (inst->kind) {
    case INST_CONST:
    case INST_INPUT:
    case INST_THREAD:
    case INST_THREADS:
    case INST_BLOCK:
    case INST_BLOCKS:
    case INST_MAP:
    case INST_MACHINE:
    case INST_SPLAT:
    case INST_RAMP:
    case INST_EXTRACT:
    case INST_GET:
    case INST_SHUFFLE: print_value(p, inst); break;
    case INST_BUFFER:
    case INST_SCRATCH:
    case INST_PREPARED:
    case INST_STACK:
    case INST_ON_CHIP: c_print_address(p, inst); break;
    case INST_LOAD: c_print_load(p, inst); break;
    case INST_STORE: c_print_store(p, inst); break;
    case INST_VARIABLE:
        c_print_definition(p, inst->type, c_name_value(p, inst),
                           c_expression(p, inst->in[0], BINDS_ANY), false);
        break;
    case INST_SET:
        print_assignment(p, inst->in[0]->type, p->names[inst->in[0]->id],
                         c_expression(p, inst->in[1], BINDS_ANY));
        break;
    case INST_FOR: print_for(p, inst); break;
    case INST_IF: print_if(p, inst); break;
    case INST_BARRIER: c_print_line(p, "__syncthreads();"); break;
    case INST_GRID_BARRIER: c_print_line(p, "grid_barrier(frame.barrier);"); break;
    case INST_ARRIVE: c_print_line(p, "team.arrive();"); break;
    case INST_WAIT: c_print_line(p, "team.wait();"); break;
    case INST_WORDS: c_print_vector_call(p, inst, "words"); break;
    case INST_MMA: c_print_vector_call(p, inst, mma_function((DType)inst->index)); break;
    case INST_FAULT: print_fault(p, inst); break;
    case INST_PREFETCH: c_print_prefetch(p, inst); break;
    case INST_ARGUMENT:
    case INST_ZIP:
    case INST_PICK:
    case INST_LOAD_WORDS:
    case INST_FLOAT_MODE:
    case INST_CALL: job_fail(p->job, FAILURE_INTERNAL, "instruction %d is not for a GPU", inst->id);
    }
}

void c_print_block(Printer *p, Block block) {
    FOR_EACH (inst, block) {
        const Uses *uses = &p->uses[inst->id];
        if (inst_is(inst, HAS_EFFECT) || (uses->count && !uses->is_folded))
            print_statement(p, inst);
    }
}
