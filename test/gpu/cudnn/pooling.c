// Pooling and local response normalisation, with their gradients.
#include "test/gpu/cudnn/call.h"

#include <float.h>
#include <stdlib.h>

// The operands. Forward there is only the first.
enum { X, Y, DY };

// A call's numbers.
enum { PROPAGATES_NAN };
enum { LRN_ALPHA, LRN_BETA, LRN_K };

static bool is_backward(const Call *call) {
    return call->operands[DY].name != NULL;
}

// Pooling.

static bool is_maximum(const Call *call) {
    return call->mode == CUDNN_POOLING_MAX || call->mode == CUDNN_POOLING_MAX_DETERMINISTIC;
}

static double divisor(const Call *call, const int64_t *places) {
    int64_t count = 0;
    for (int64_t tap = 0; tap < tap_count(&call->window); tap++)
        count += places[tap] >= 0 || call->mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
    return (double)count;
}

// A maximum starts from the lowest finite number, since -inf is not promised.
static double pool_window(const Call *call, const double *x, const int64_t *places) {
    double most = call->result.type == ELEMENT_F64 ? -DBL_MAX : -FLT_MAX, sum = 0;
    for (int64_t tap = 0; tap < tap_count(&call->window); tap++) {
        if (places[tap] < 0)
            continue;
        double value = x[places[tap]];
        sum += value;
        most = value > most || (isnan(value) && call->numbers[PROPAGATES_NAN] != 0) ? value : most;
    }
    return is_maximum(call) ? most : sum / divisor(call, places);
}

// It all goes to the first tap that equals the output.
static void spread_maximum(const Call *call, const double *x, double y, double dy,
                           const int64_t *places, double *dx) {
    for (int64_t tap = 0; tap < tap_count(&call->window); tap++) {
        if (places[tap] >= 0 && x[places[tap]] == y) {
            dx[places[tap]] += dy;
            return;
        }
    }
}

static void spread_average(const Call *call, double dy, const int64_t *places, double *dx) {
    double share = dy / divisor(call, places);
    for (int64_t tap = 0; tap < tap_count(&call->window); tap++)
        if (places[tap] >= 0)
            dx[places[tap]] += share;
}

static void pool(const Call *call, double *const operands[], double *result) {
    const Array *images = is_backward(call) ? &call->result : &call->operands[X];
    const Array *output = is_backward(call) ? &call->operands[DY] : &call->result;
    int64_t *places = must_allocate((size_t)tap_count(&call->window) * sizeof(int64_t));
    for (int64_t position = 0; position < spatial_count(output); position++) {
        find_taps(&call->window, images, output, position, places);
        for (int64_t plane = 0; plane < (int64_t)output->sizes[0] * output->sizes[1]; plane++) {
            int64_t in = plane * spatial_count(images),
                    out = plane * spatial_count(output) + position;
            if (!is_backward(call))
                result[out] = pool_window(call, operands[X] + in, places);
            else if (is_maximum(call))
                spread_maximum(call, operands[X] + in, operands[Y][out], operands[DY][out], places,
                               result + in);
            else
                spread_average(call, operands[DY][out], places, result + in);
        }
    }
    free(places);
}

static cudnnStatus_t describe_pooling(const char *function, cudnnPoolingDescriptor_t pooling,
                                      const Array *images, const Array *output, Call *call) {
    cudnnPoolingMode_t mode = CUDNN_POOLING_MAX;
    cudnnNanPropagation_t nans = CUDNN_NOT_PROPAGATE_NAN;
    int space = 0;
    Window *window = &call->window;
    *window = (Window){.dilation = {1, 1, 1}};
    ASK(cudnnGetPoolingNdDescriptor(pooling, SPACE, &mode, &nans, &space, window->size,
                                    window->padding, window->stride));
    gpu_sim_trace(function, "mode=%d batch=%d", mode, images->sizes[0]);
    REQUIRE(space + 2 == images->given_rank, BAD_PARAM, "the pooling has another rank");
    REQUIRE(images->sizes[0] == output->sizes[0] && images->sizes[1] == output->sizes[1], BAD_PARAM,
            "the images and the output differ in batch or channels");
    widen_window(window, images->given_rank);
    for (int d = 0; d < SPACE; d++) {
        int room = images->sizes[2 + d] + 2 * window->padding[d] - window->size[d];
        REQUIRE(room >= 0 && output->sizes[2 + d] <= 1 + room / window->stride[d] &&
                    window->padding[d] < window->size[d],
                BAD_PARAM, "a window leaves the padded image, or has only padding");
    }
    call->compute = pool;
    call->mode = mode;
    call->numbers[PROPAGATES_NAN] = nans == CUDNN_PROPAGATE_NAN;
    return CUDNN_STATUS_SUCCESS;
}

// LRN. An even window has its longer side after its centre.

static void normalize(const Call *call, double *const operands[], double *result) {
    const double *x = operands[X], beta = call->numbers[LRN_BETA];
    int64_t size = call->window.size[0], channels = call->result.sizes[1];
    int64_t stride = spatial_count(&call->result);
    double alpha = call->numbers[LRN_ALPHA] / (double)size;
    for (int64_t i = 0; i < element_count(&call->result); i++) {
        int64_t channel = i / stride % channels, behind = (size - 1) / 2, ahead = size - 1 - behind;
        int64_t first = i - (behind < channel ? behind : channel) * stride;
        int64_t last = i + (channel + ahead < channels ? ahead : channels - 1 - channel) * stride;
        double scale = call->numbers[LRN_K];
        for (int64_t j = first; j <= last; j += stride)
            scale += alpha * x[j] * x[j];
        result[i] += (is_backward(call) ? operands[DY][i] : x[i]) * pow(scale, -beta);
        for (int64_t j = first; j <= last && is_backward(call); j += stride)
            result[j] -= 2 * alpha * beta * x[j] * operands[DY][i] * operands[Y][i] / scale;
    }
}

static cudnnStatus_t describe_lrn(const char *function, cudnnLRNDescriptor_t lrn,
                                  cudnnLRNMode_t mode, Call *call) {
    unsigned size = 0;
    double *numbers = call->numbers;
    ASK(cudnnGetLRNDescriptor(lrn, &size, &numbers[LRN_ALPHA], &numbers[LRN_BETA],
                              &numbers[LRN_K]));
    gpu_sim_trace(function, "size=%u batch=%d", size, call->result.sizes[0]);
    REQUIRE(mode == CUDNN_LRN_CROSS_CHANNEL_DIM1, BAD_PARAM, "there is no mode %d", mode);
    for (const Array *each = call->operands; each < call->operands + MOST_OPERANDS; each++)
        REQUIRE(!each->name || have_same_layout(each, &call->result), BAD_PARAM,
                "%s is not laid out as the result is", each->name);
    call->compute = normalize;
    call->window.size[0] = (int)size;
    return CUDNN_STATUS_SUCCESS;
}

// The API.

typedef struct {
    const char *name;
    cudnnTensorDescriptor_t descriptor;
    const void *data;
} Given;

// The operands, and then the result.
static cudnnStatus_t describe_arrays(const char *function, const Given *given, int operand_count,
                                     Call *call) {
    *call = (Call){0};
    for (int i = 0; i <= operand_count; i++) {
        Array *array = i < operand_count ? &call->operands[i] : &call->result;
        array->name = given[i].name;
        array->data = (char *)given[i].data;
        TRY(describe_tensor(function, given[i].descriptor, array));
    }
    return CUDNN_STATUS_SUCCESS;
}

#define GIVEN(name) ((Given){#name, name##Desc, name})

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t poolingDesc,
                                  const void *alpha, cudnnTensorDescriptor_t xDesc, const void *x,
                                  const void *beta, cudnnTensorDescriptor_t yDesc, void *y) {
    Call call;
    TRY(describe_arrays(__func__, (Given[]){GIVEN(x), GIVEN(y)}, 1, &call));
    TRY(describe_pooling(__func__, poolingDesc, &call.operands[X], &call.result, &call));
    return queue_call(__func__, handle, &call, alpha, beta);
}

// NOLINTBEGIN(readability-function-size)
cudnnStatus_t cudnnPoolingBackward(cudnnHandle_t handle, cudnnPoolingDescriptor_t poolingDesc,
                                   const void *alpha, cudnnTensorDescriptor_t yDesc, const void *y,
                                   cudnnTensorDescriptor_t dyDesc, const void *dy,
                                   cudnnTensorDescriptor_t xDesc, const void *x, const void *beta,
                                   cudnnTensorDescriptor_t dxDesc, void *dx) {
    const char *function = __func__;
    Call call;
    TRY(describe_arrays(function, (Given[]){GIVEN(x), GIVEN(y), GIVEN(dy), GIVEN(dx)}, 3, &call));
    TRY(describe_pooling(function, poolingDesc, &call.result, &call.operands[DY], &call));
    REQUIRE(have_same_layout(&call.operands[X], &call.result) &&
                have_same_layout(&call.operands[Y], &call.operands[DY]),
            BAD_PARAM, "a gradient is not laid out as its array is");
    if (!is_maximum(&call))
        call.operands[X].name = call.operands[Y].name = NULL;
    return queue_call(function, handle, &call, alpha, beta);
}

cudnnStatus_t cudnnLRNCrossChannelForward(cudnnHandle_t handle, cudnnLRNDescriptor_t normDesc,
                                          cudnnLRNMode_t lrnMode, const void *alpha,
                                          cudnnTensorDescriptor_t xDesc, const void *x,
                                          const void *beta, cudnnTensorDescriptor_t yDesc,
                                          void *y) {
    Call call;
    TRY(describe_arrays(__func__, (Given[]){GIVEN(x), GIVEN(y)}, 1, &call));
    TRY(describe_lrn(__func__, normDesc, lrnMode, &call));
    return queue_call(__func__, handle, &call, alpha, beta);
}

cudnnStatus_t cudnnLRNCrossChannelBackward(cudnnHandle_t handle, cudnnLRNDescriptor_t normDesc,
                                           cudnnLRNMode_t lrnMode, const void *alpha,
                                           cudnnTensorDescriptor_t yDesc, const void *y,
                                           cudnnTensorDescriptor_t dyDesc, const void *dy,
                                           cudnnTensorDescriptor_t xDesc, const void *x,
                                           const void *beta, cudnnTensorDescriptor_t dxDesc,
                                           void *dx) {
    Call call;
    TRY(describe_arrays(__func__, (Given[]){GIVEN(x), GIVEN(y), GIVEN(dy), GIVEN(dx)}, 3, &call));
    TRY(describe_lrn(__func__, normDesc, lrnMode, &call));
    return queue_call(__func__, handle, &call, alpha, beta);
}
// NOLINTEND(readability-function-size)
