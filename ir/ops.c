#include "ir/ops.h"

#include <string.h>

static const OpInfo ops[OP_COUNT] = {
#define OP(NAME, name, class, arity, types, cost, attributes, ...) \
    {name, CLASS_##class, arity, TYPES_##types, cost, attributes},
#include "ir/ops.def"
#undef OP
};

const OpInfo *op_info(Op op) {
    return &ops[op];
}

bool op_from_name(const char *name, Op *op) {
    for (int i = 0; i < OP_COUNT; i++) {
        if (strcmp(name, ops[i].name) == 0) {
            *op = (Op)i;
            return true;
        }
    }
    return false;
}

bool op_is_comparison(Op op) {
    return op == OP_LT || op == OP_LE || op == OP_EQ || op == OP_NE;
}

DType op_result_dtype(Op op, DType operands) {
    return op_is_comparison(op) ? DTYPE_BOOL : op == OP_RANDOM ? DTYPE_F32 : operands;
}

Op reduction_combiner(Op op) {
    return op == OP_AMAX ? OP_MAX : op == OP_AMIN ? OP_MIN : OP_ADD;
}

Scalar reduction_identity(Op op, DType dtype) {
    return op == OP_AMAX   ? dtype_lowest(dtype)
           : op == OP_AMIN ? dtype_highest(dtype)
                           : scalar_from_integer(dtype, 0);
}
