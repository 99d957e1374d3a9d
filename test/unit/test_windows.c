// The derivatives of convolution, pooling and LRN, by finite differences.
#include "test/unit/derivatives.h"

#include <math.h>

static void check(const char *source, List arguments, int order) {
    check_derivatives(function_on(FUSEC_DEVICE_REF, source), arguments, order);
    check_derivatives(function_on(FUSEC_DEVICE_CPU, source), arguments, 1);
}

static void differentiates_a_convolution_again_and_again(void **state) {
    (void)state;
    check("fn f(x, w, b) { return sin(conv1d(x, w, b, padding='same', dilation=3)) }",
          LIST(FLOATS(2, 2, 5), FLOATS(3, 2, 2), FLOATS(3)), 2);
    check("fn f(x, w) { return sin(conv2d(x, w, none, (2, 1), (1, 0), groups=2)) }",
          LIST(FLOATS(2, 4, 3), FLOATS(4, 1, 3, 2)), 2);
    check("fn f(x, w) { return sin(conv1d(x, w, stride=2)) }", LIST(FLOATS(1, 4), FLOATS(1, 1, 2)),
          3);
}

static void differentiates_pooling_twice(void **state) {
    (void)state;
    check("fn f(x) { return sin(max_pool2d(x, (3, 2), (2, 1), 1, ceil_mode=true)) }",
          LIST(FLOATS(1, 2, 4, 3)), 2);
    check("fn f(x) { return sin(avg_pool2d(x, (3, 2), (2, 1), 1, true, false)) }",
          LIST(FLOATS(1, 2, 4, 3)), 2);
}

static void differentiates_a_response_norm_in_its_constants_too(void **state) {
    (void)state;
    check("fn f(x, a) { return local_response_norm(x, 4, a[0] ** 2, a[1], 2 + a[2]) }",
          LIST(FLOATS(2, 5, 2), FLOATS(3)), 2);
}

static const char recurrence[] =
    "fn cell(xt, h, u, w) {"
    "  a = conv1d(xt, u, stride=2, padding=1) + conv1d(h, w, padding=1, groups=2)\n"
    "  return tanh(max_pool1d(a, 3, 1, 1) + avg_pool1d(local_response_norm(a, 2, 0.5), 3, 1, 1))"
    "}\n"
    "fn f(x, h, u, w, n) {"
    "  y = scan(xt in x, lengths=n) { h = cell(xt, h, u, w); yield h }\n"
    "  return y, h"
    "}";

static List recurrence_arguments(void) {
    static const int64_t lengths[] = {3, 1};
    List arguments = LIST(FLOATS(3, 2, 1, 6), FLOATS(2, 2, 3), FLOATS(2, 1, 3), FLOATS(2, 1, 3));
    return joined(arguments, LIST(INTEGERS(lengths, 2)));
}

static void differentiates_windows_in_a_scan_with_lengths(void **state) {
    (void)state;
    check(recurrence, recurrence_arguments(), 1);
}

static void keeps_a_scans_padding_out_of_the_gradients(void **state) {
    (void)state;
    Derived derived =
        derive(function_on(FUSEC_DEVICE_CPU, recurrence), (fusec_gradient_options){0});
    List arguments = recurrence_arguments();
    List incoming = incoming_for(call(derived.function, arguments));
    List expected = gradients_by_whole(&derived, arguments, incoming);
    for (int step = 1; step < 3; step++)
        for (int i = 0; i < 6; i++)
            elements(arguments.items[0])[(2 * step + 1) * 6 + i] = NAN;
    assert_same(gradients_by_whole(&derived, arguments, incoming), expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        DERIVATIVES_TEST(differentiates_a_convolution_again_and_again),
        DERIVATIVES_TEST(differentiates_pooling_twice),
        DERIVATIVES_TEST(differentiates_a_response_norm_in_its_constants_too),
        DERIVATIVES_TEST(differentiates_windows_in_a_scan_with_lengths),
        DERIVATIVES_TEST(keeps_a_scans_padding_out_of_the_gradients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
