#include "test/gpu/cudnn/call.h"

#include <stdlib.h>

enum { WORKSPACE_ALIGNMENT = 16 };

// Arrays.

static cudnnStatus_t describe(const char *function, Array *array, cudnnDataType_t type,
                              const int *sizes, const int *strides) {
    static const cudnnDataType_t types[] = {CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16, CUDNN_DATA_FLOAT,
                                            CUDNN_DATA_DOUBLE};
    for (array->type = 0; array->type < ELEMENT_F64 && types[array->type] != type;)
        array->type++;
    REQUIRE(types[array->type] == type, NOT_SUPPORTED, "type %d is not simulated", type);
    REQUIRE(array->given_rank == RANK - 1 || array->given_rank == RANK, NOT_SUPPORTED,
            "%s has rank %d", array->name, array->given_rank);
    int64_t dense = 1;
    for (int d = RANK - 1, given = array->given_rank - 1; d >= 0; d--) {
        bool is_added = d == 2 && array->given_rank < RANK;
        array->sizes[d] = is_added ? 1 : sizes[given];
        array->strides[d] = is_added || !strides ? dense : strides[given];
        dense *= array->sizes[d];
        given -= !is_added;
    }
    REQUIRE(dense > 0 && dense <= INT32_MAX, NOT_SUPPORTED, "%s has %ld elements", array->name,
            dense);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t describe_tensor(const char *function, cudnnTensorDescriptor_t tensor, Array *array) {
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    int sizes[CUDNN_DIM_MAX], strides[CUDNN_DIM_MAX];
    ASK(cudnnGetTensorNdDescriptor(tensor, CUDNN_DIM_MAX, &type, &array->given_rank, sizes,
                                   strides));
    return describe(function, array, type, sizes, strides);
}

cudnnStatus_t describe_filter(const char *function, cudnnFilterDescriptor_t filter, Array *array) {
    cudnnDataType_t type = CUDNN_DATA_FLOAT;
    cudnnTensorFormat_t format = CUDNN_TENSOR_NCHW;
    int sizes[CUDNN_DIM_MAX];
    ASK(cudnnGetFilterNdDescriptor(filter, CUDNN_DIM_MAX, &type, &format, &array->given_rank,
                                   sizes));
    REQUIRE(format == CUDNN_TENSOR_NCHW, NOT_SUPPORTED, "format %d is not simulated", format);
    return describe(function, array, type, sizes, NULL);
}

int64_t spatial_count(const Array *array) {
    return (int64_t)array->sizes[2] * array->sizes[3] * array->sizes[4];
}

int64_t element_count(const Array *array) {
    return spatial_count(array) * array->sizes[0] * array->sizes[1];
}

bool have_same_layout(const Array *a, const Array *b) {
    return a->type == b->type && memcmp(a->sizes, b->sizes, sizeof a->sizes) == 0 &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

static int64_t offset_of(const Array *array, int64_t index) {
    int64_t offset = 0;
    for (int d = RANK - 1; d >= 0; d--) {
        offset += index % array->sizes[d] * array->strides[d];
        index /= array->sizes[d];
    }
    return offset;
}

// Windows.

void widen_window(Window *window, int given_rank) {
    if (given_rank == RANK)
        return;
    int *const settings[] = {window->padding, window->size, window->stride, window->dilation};
    for (int i = 0; i < 4; i++) {
        memmove(settings[i] + 1, settings[i], (SPACE - 1) * sizeof(int));
        settings[i][0] = settings[i] != window->padding;
    }
}

int64_t tap_count(const Window *window) {
    return (int64_t)window->size[0] * window->size[1] * window->size[2];
}

void find_taps(const Window *window, const Array *images, const Array *output, int64_t position,
               int64_t *places) {
    for (int64_t tap = 0; tap < tap_count(window); tap++) {
        int64_t place = 0, stride = 1, tap_rest = tap, position_rest = position;
        for (int d = SPACE - 1; d >= 0 && place >= 0; d--) {
            int64_t at = position_rest % output->sizes[2 + d] * window->stride[d] +
                         tap_rest % window->size[d] * window->dilation[d] - window->padding[d];
            place = at >= 0 && at < images->sizes[2 + d] ? place + at * stride : -1;
            stride *= images->sizes[2 + d];
            tap_rest /= window->size[d];
            position_rest /= output->sizes[2 + d];
        }
        places[tap] = place;
    }
}

// Running.

static bool reach_array(const Array *array) {
    size_t element = element_bytes(array->type);
    size_t count = (size_t)offset_of(array, element_count(array) - 1) + 1;
    return gpu_sim_reach(array->name, array->data, count * element, element);
}

static double *gather(const Array *array, bool is_tf32) {
    double *values = must_allocate((size_t)element_count(array) * sizeof(double));
    for (int64_t i = 0; i < element_count(array); i++) {
        double value = element_get(array->type, array->data, offset_of(array, i));
        values[i] = is_tf32 ? to_tf32(value) : value;
    }
    return values;
}

static bool spoil_workspace(const Call *call) {
    return gpu_sim_spoil("the workspace", call->workspace, call->workspace_bytes,
                         WORKSPACE_ALIGNMENT);
}

// What the call need not read is spoiled first, so an operand that overlaps it shows.
static bool prepare(const Call *call) {
    const Array *result = &call->result;
    for (int i = 0; i < MOST_OPERANDS; i++)
        if (call->operands[i].name && !reach_array(&call->operands[i]))
            return false;
    if (!reach_array(result) || !spoil_workspace(call))
        return false;
    for (int64_t i = 0; i < element_count(result) && call->beta == 0; i++)
        element_set(result->type, result->data, offset_of(result, i), NAN);
    return true;
}

static void run_call(const void *data) {
    const Call *call = data;
    const Array *result = &call->result;
    if (!prepare(call))
        return;
    double *operands[MOST_OPERANDS] = {0};
    double *computed = must_allocate((size_t)element_count(result) * sizeof(double));
    for (int i = 0; i < MOST_OPERANDS; i++)
        operands[i] = call->operands[i].name ? gather(&call->operands[i], call->is_tf32) : NULL;
    call->compute(call, operands, computed);
    for (int64_t i = 0; i < element_count(result); i++) {
        int64_t at = offset_of(result, i);
        double kept =
            call->beta == 0 ? 0 : call->beta * element_get(result->type, result->data, at);
        element_set(result->type, result->data, at, call->alpha * computed[i] + kept);
    }
    spoil_workspace(call);
    for (int i = 0; i < MOST_OPERANDS; i++)
        free(operands[i]);
    free(computed);
}

cudnnStatus_t queue_call(const char *function, cudnnHandle_t handle, Call *call, const void *alpha,
                         const void *beta) {
    REQUIRE_HANDLE(handle);
    REQUIRE(alpha && beta && call->result.data, BAD_PARAM, "alpha, beta or the result is NULL");
    for (const Array *each = call->operands; each < call->operands + MOST_OPERANDS; each++)
        REQUIRE(!each->name || (each->data && each->type == call->result.type &&
                                each->given_rank == call->result.given_rank),
                BAD_PARAM, "%s is NULL, or has another type or rank than the result", each->name);
    Element factors = call->result.type == ELEMENT_F64 ? ELEMENT_F64 : ELEMENT_F32;
    call->alpha = element_get(factors, alpha, 0);
    call->beta = element_get(factors, beta, 0);
    if (gpu_sim_ask_for_memory() != CUDA_SUCCESS)
        return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    CUresult result =
        gpu_sim_queue(function, handle->context, handle->stream, run_call, call, sizeof *call);
    return result == CUDA_SUCCESS ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}
