// The stand-in for cuDNN. The expected values were worked out by hand; the conformance cases check
// it on more shapes.
#include "test/gpu/tests/fixture.h"

#include <cudnn.h>

static const float one = 1, zero = 0;

static struct {
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t convolution;
    cudnnPoolingDescriptor_t pooling;
    cudnnLRNDescriptor_t lrn;
} d;

static int create_descriptors(void **state) {
    (void)state;
    return cudnnCreateTensorDescriptor(&d.x) || cudnnCreateTensorDescriptor(&d.y) ||
           cudnnCreateFilterDescriptor(&d.w) || cudnnCreateConvolutionDescriptor(&d.convolution) ||
           cudnnCreatePoolingDescriptor(&d.pooling) || cudnnCreateLRNDescriptor(&d.lrn);
}

// One image, of one row.
static void set_shape(cudnnTensorDescriptor_t tensor, int channels, int width) {
    OK(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, channels, 1,
                                  width));
}

// From four elements to two, by two taps and a stride of two.
static void describe_convolution(cudnnConvolutionMode_t mode, cudnnMathType_t math) {
    OK(cudnnCreate(&d.handle));
    set_shape(d.x, 1, 4);
    set_shape(d.y, 1, 2);
    OK(cudnnSetFilter4dDescriptor(d.w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, 1, 1, 2));
    OK(cudnnSetConvolution2dDescriptor(d.convolution, 0, 0, 1, 2, 1, 1, mode, CUDNN_DATA_FLOAT));
    OK(cudnnSetConvolutionMathType(d.convolution, math));
}

static cudnnStatus_t convolve(cudnnConvolutionFwdAlgo_t algorithm, void *y) {
    return cudnnConvolutionForward(d.handle, &one, d.x, FLOATS(1, 2, 3, 4), d.w,
                                   FLOATS(1.0001f, 10), d.convolution, algorithm, NULL, 0, &zero,
                                   d.y, y);
}

static void convolves(void **state) {
    (void)state;
    void *y = FLOATS(0, 0), *dx = FLOATS(0, 0, 0, 0), *dw = FLOATS(100, 200);
    describe_convolution(CUDNN_CONVOLUTION, CUDNN_DEFAULT_MATH);
    OK(convolve(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, y));
    ASSERT_FLOATS(y, 12, 34);
    describe_convolution(CUDNN_CROSS_CORRELATION, CUDNN_FMA_MATH);
    OK(convolve(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, y));
    ASSERT_FLOATS(y, 21.0001f, 43.0003f);
    OK(cudnnConvolutionBackwardData(d.handle, &one, d.w, FLOATS(1, 10), d.y, FLOATS(2, 3),
                                    d.convolution, CUDNN_CONVOLUTION_BWD_DATA_ALGO_0, NULL, 0,
                                    &zero, d.x, dx));
    ASSERT_FLOATS(dx, 2, 20, 3, 30);
    OK(cudnnConvolutionBackwardFilter(d.handle, &one, d.x, FLOATS(1, 2, 3, 4), d.y, FLOATS(2, 3),
                                      d.convolution, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, NULL, 0,
                                      &one, d.w, dw));
    ASSERT_FLOATS(dw, 111, 216);
}

static void refuses_bad_convolutions(void **state) {
    (void)state;
    void *y = FLOATS(0);
    describe_convolution(CUDNN_CROSS_CORRELATION, CUDNN_FMA_MATH);
    REFUSED(convolve(CUDNN_CONVOLUTION_FWD_ALGO_FFT, y), CUDNN_STATUS_NOT_SUPPORTED, "FFT cannot");
    REFUSED(convolve(CUDNN_CONVOLUTION_FWD_ALGO_GEMM, y), CUDNN_STATUS_BAD_PARAM, "workspace");
    set_shape(d.y, 1, 1);
    REFUSED(convolve(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, y), CUDNN_STATUS_BAD_PARAM,
            "size 3 of the output should be 2");
    set_shape(d.y, 1, 2);
    OK(convolve(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, y));
    REFUSED(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, "y needs 8 bytes");
}

static void assert_pools(cudnnPoolingMode_t mode, const float *expected_y,
                         const float *expected_dx) {
    void *x = FLOATS(-2, 6, 4), *y = FLOATS(0, 0), *dx = FLOATS(0, 0, 0);
    OK(cudnnSetPooling2dDescriptor(d.pooling, mode, CUDNN_PROPAGATE_NAN, 1, 2, 0, 1, 1, 2));
    OK(cudnnPoolingForward(d.handle, d.pooling, &one, d.x, x, &zero, d.y, y));
    assert_floats(y, expected_y, 2);
    OK(cudnnPoolingBackward(d.handle, d.pooling, &one, d.y, y, d.y, FLOATS(2, 8), d.x, x, &zero,
                            d.x, dx));
    assert_floats(dx, expected_dx, 3);
}

static void pools(void **state) {
    (void)state;
    OK(cudnnCreate(&d.handle));
    set_shape(d.x, 1, 3);
    set_shape(d.y, 1, 2);
    assert_pools(CUDNN_POOLING_MAX_DETERMINISTIC, (float[]){-2, 6}, (float[]){2, 8, 0});
    assert_pools(CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING, (float[]){-1, 5}, (float[]){1, 4, 4});
    assert_pools(CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING, (float[]){-2, 5}, (float[]){2, 4, 4});
    set_shape(d.y, 2, 2);
    REFUSED(cudnnPoolingForward(d.handle, d.pooling, &one, d.x, FLOATS(0), &zero, d.y, FLOATS(0)),
            CUDNN_STATUS_BAD_PARAM, "channels");
}

// y0 = x0 / (1 + x0^2 + x1^2), and y1 = x1 / (1 + x1^2).
static void normalizes(void **state) {
    (void)state;
    const cudnnLRNMode_t mode = CUDNN_LRN_CROSS_CHANNEL_DIM1;
    void *x = FLOATS(1, 2), *y = FLOATS(0, 0), *dx = FLOATS(0, 0);
    OK(cudnnCreate(&d.handle));
    set_shape(d.x, 2, 1);
    assert_int_not_equal(cudnnSetLRNDescriptor(d.lrn, 17, 2, 1, 1), CUDNN_STATUS_SUCCESS);
    OK(cudnnSetLRNDescriptor(d.lrn, 2, 2, 1, 1));
    OK(cudnnLRNCrossChannelForward(d.handle, d.lrn, mode, &one, d.x, x, &zero, d.x, y));
    ASSERT_FLOATS(y, 1 / 6.0f, 2 / 5.0f);
    OK(cudnnLRNCrossChannelBackward(d.handle, d.lrn, mode, &one, d.x, y, d.x, FLOATS(1, 1), d.x, x,
                                    &zero, d.x, dx));
    ASSERT_FLOATS(dx, 4 / 36.0f, -4 / 36.0f - 3 / 25.0f);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        GPU_TEST(convolves),
        GPU_TEST(refuses_bad_convolutions),
        GPU_TEST(pools),
        GPU_TEST(normalizes),
    };
    return cmocka_run_group_tests(tests, create_descriptors, NULL);
}
