#include "runtime/api/argument.h"

#include "runtime/api/error.h"

#include <string.h>

enum { STRIDE_KIND_BITS = 2 };

// Along a size of 1 the stride is arbitrary, and must not choose the variant.
static void read_strides(const DLTensor *tensor, CallArg *arg) {
    for (int d = 0; d < tensor->ndim; d++) {
        bool used = tensor->shape[d] > 1;
        int64_t stride = used ? tensor->strides[d] : 0;
        StrideKind kind = STRIDE_ANY;
        if (used && (stride == 0 || stride == 1))
            kind = stride ? STRIDE_ONE : STRIDE_ZERO;
        arg->strides[d] = stride;
        arg->layout |= (unsigned)kind << (STRIDE_KIND_BITS * d);
    }
}

StrideKind call_arg_stride_kind(const CallArg *arg, int dim) {
    return (StrideKind)(arg->layout >> (STRIDE_KIND_BITS * dim) & ((1 << STRIDE_KIND_BITS) - 1));
}

static fusec_status read_tensor(const DLTensor *tensor, const DLDevice *device, const char *name,
                                CallArg *arg) {
    Argument *argument = &arg->value;
    TRY(tensor_check(tensor, device, "argument", name, &argument->dtype));
    if (!tensor_extent(tensor, &arg->extent))
        return error_argument("the strides of argument '%s' overflow 64 bits", name);
    argument->kind = ARGUMENT_TENSOR;
    argument->rank = tensor->ndim;
    for (int d = 0; d < tensor->ndim; d++)
        argument->dims[d] = tensor->shape[d];
    if (!tensor_is_dense(tensor))
        read_strides(tensor, arg);
    arg->address = tensor_address(tensor);
    return FUSEC_OK;
}

static fusec_status read_number(DType dtype, Scalar number, Argument *argument) {
    argument->kind = ARGUMENT_NUMBER;
    argument->dtype = dtype;
    argument->number = number;
    return FUSEC_OK;
}

static fusec_status read_text(ArgumentKind kind, const char *text, const char *name,
                              Argument *argument) {
    argument->kind = kind;
    argument->text = text;
    return text ? FUSEC_OK : error_argument("the text of argument '%s' is NULL", name);
}

fusec_status call_arg_read(const fusec_argument *given, const ParameterInfo *parameter,
                           const DLDevice *device, CallArg *arg) {
    Argument *argument = &arg->value;
    const char *name = parameter->name;
    switch (given->kind) {
    case FUSEC_ARG_OMITTED: argument->kind = ARGUMENT_OMITTED; return FUSEC_OK;
    case FUSEC_ARG_NONE: argument->kind = ARGUMENT_NONE; return FUSEC_OK;
    case FUSEC_ARG_TENSOR: return read_tensor(given->tensor, device, name, arg);
    case FUSEC_ARG_FLOAT: return read_number(DTYPE_F64, (Scalar){.real = given->real}, argument);
    case FUSEC_ARG_INT:
    case FUSEC_ARG_UINT:
        argument->is_unsigned = given->kind == FUSEC_ARG_UINT && given->integer < 0;
        return read_number(DTYPE_I64, (Scalar){.integer = given->integer}, argument);
    case FUSEC_ARG_BOOL:
        return read_number(DTYPE_BOOL, (Scalar){.integer = given->integer != 0}, argument);
    case FUSEC_ARG_STRING: return read_text(ARGUMENT_STRING, given->text, name, argument);
    case FUSEC_ARG_CONSTANT: return read_text(ARGUMENT_EXPRESSION, given->text, name, argument);
    case FUSEC_ARG_TRACKED:
        return error_argument("argument '%s' is a fusec_tensor, which only fusec_tensor_call takes",
                              name);
    }
    return error_argument("argument '%s' has the unknown kind %d", name, (int)given->kind);
}

static bool is_like_tensor(const CallArg *a, const CallArg *b) {
    if (a->value.rank != b->value.rank || a->layout != b->layout)
        return false;
    for (int d = 0; a->value.bound && d < a->value.rank; d++) {
        if (a->value.dims[d] != b->value.dims[d] || a->strides[d] != b->strides[d])
            return false;
    }
    return true;
}

bool call_arg_is_like(const CallArg *a, const CallArg *b) {
    const Argument *x = &a->value, *y = &b->value;
    if (a->is_optional)
        return y->kind == ARGUMENT_NONE ||
               (y->kind == ARGUMENT_TENSOR && x->dtype == y->dtype && x->rank == y->rank);
    if (x->kind != y->kind || x->dtype != y->dtype || x->bound != y->bound)
        return false;
    switch (x->kind) {
    case ARGUMENT_OMITTED:
    case ARGUMENT_NONE: return true;
    case ARGUMENT_TENSOR: return is_like_tensor(a, b);
    // Numbers are compared by their bits, so that NaN is like itself and -0.0 is unlike 0.0.
    case ARGUMENT_NUMBER:
        return x->is_unsigned == y->is_unsigned &&
               (!a->is_const || x->number.integer == y->number.integer);
    case ARGUMENT_STRING:
    case ARGUMENT_EXPRESSION: return strcmp(x->text, y->text) == 0;
    }
    return false;
}

static int64_t stride_along(const CallArg *arg, int dim) {
    if (arg->layout != LAYOUT_DENSE || arg->value.kind != ARGUMENT_TENSOR)
        return arg->strides[dim];
    int64_t stride = arg->extent.high > 0;
    for (int d = dim + 1; d < arg->value.rank; d++)
        stride *= arg->value.dims[d];
    return stride;
}

int64_t call_args_input(const CallArg *args, const Input *input) {
    const CallArg *arg = &args[input->argument];
    switch (input->kind) {
    case INPUT_DIM: return arg->value.dims[input->dim];
    case INPUT_STRIDE: return stride_along(arg, input->dim);
    case INPUT_GIVEN: return arg->value.kind == ARGUMENT_TENSOR;
    case INPUT_STEPS:
    case INPUT_VALUE: break;
    }
    return arg->value.number.integer;
}

CallArg *call_args_copy(Job *job, const CallArg *args, int count) {
    CallArg *copies = NEW_ARRAY(job, CallArg, count);
    for (int i = 0; i < count; i++) {
        copies[i] = args[i];
        if (args[i].value.text)
            copies[i].value.text = job_format(job, "%s", args[i].value.text);
    }
    return copies;
}
