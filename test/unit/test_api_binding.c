// Functions with bound arguments, and streaming through them.
#include "test/unit/api.h"

#include <stdlib.h>
#include <string.h>

static void leaves_the_other_parameters(void **state) {
    (void)state;
    fusec_function *function =
        function_from("fn f(a, x, const act, b) { return a * act(x) + b }", (fusec_options){0});
    fusec_function *once = NULL, *twice = NULL;
    char act[] = "abs";
    assert_ok(fusec_function_bind(
        function, ARGS({FUSEC_ARG_FLOAT, .real = 3}, {FUSEC_ARG_CONSTANT, .text = act, "act"}),
        &once));
    act[0] = '\0';
    fusec_function_free(function);
    assert_int_equal(fusec_function_parameter_count(once), 2);
    assert_string_equal(fusec_function_parameter_name(once, 1), "b");
    assert_error(fusec_function_bind(once, ARGS({FUSEC_ARG_NONE, .name = "a"}), &twice),
                 FUSEC_ERROR_ARGUMENT, "'a' of 'f' is already bound");

    float in[] = {-1, 2}, bias[] = {10, 20}, out[2];
    DLTensor x = F32(in, 2), b = F32(bias, 2);
    assert_ok(fusec_function_bind(once, ARGS({FUSEC_ARG_OMITTED, .name = NULL}, ARG(b)), &twice));
    fusec_function_free(once);
    assert_ok(fusec_call(twice, ARGS(ARG(x)), &F32(out, 2), 1));
    assert_close(out, (float[]){13, 26}, 2);
    fusec_function_free(twice);
}

static void shares_code_but_not_weights(void **state) {
    (void)state;
    fusec_function *function = function_from(gru_source, (fusec_options){.no_disk_cache = 1});
    Gru grus[] = {gru_create(6, 2, 5, 24), gru_create(6, 2, 5, 24)};
    for (int i = 0; i < 72 * 24; i++)
        grus[1].w_hh[i] *= -1;
    fusec_function *bound[] = {gru_bind(function, &grus[0]), gru_bind(function, &grus[1])};
    for (int i = 0; i < 4; i++) {
        assert_ok(gru_call(bound[i % 2], &grus[i % 2]));
        gru_check(&grus[i % 2]);
    }

    // Binding again picks up a change, even at the same address.
    fusec_function_free(bound[0]);
    grus[0].w_hh[0] += 1;
    bound[0] = gru_bind(function, &grus[0]);
    assert_ok(gru_call(bound[0], &grus[0]));
    gru_check(&grus[0]);
    assert_int_equal(fusec_function_counter(function, FUSEC_COUNTER_COMPILATIONS), 1);

    for (int i = 0; i < 2; i++) {
        fusec_function_free(bound[i]);
        gru_free(&grus[i]);
    }
    fusec_function_free(function);
}

static void binds_weights_with_any_strides(void **state) {
    (void)state;
    fusec_function *function =
        function_from("fn f(x, w) { return linear(x, w) }", (fusec_options){0});
    float in[] = {1, 10}, weights[] = {1, 2, 3, 4, 5, 6, 7, 8}, out[3];
    const float expected[][3] = {{41, 52, 63}, {51, 62, 73}};
    for (int i = 0; i < 2; i++) {
        DLTensor x = F32(in, 1, 2), w = F32(weights, 3, 2);
        w.strides = (int64_t[]){1, 3 + i};
        fusec_function *bound = NULL;
        assert_ok(fusec_function_bind(function, ARGS(NAMED("w", w)), &bound));
        assert_ok(fusec_call(bound, ARGS(ARG(x)), &F32(out, 1, 3), 1));
        assert_close(out, expected[i], 3);
        fusec_function_free(bound);
    }
    fusec_function_free(function);
}

// Feeds the whole sequence through in blocks, and returns the outputs.
static float *stream(fusec_function *bound, const Gru *gru, int64_t block) {
    int64_t state = gru->batch * gru->hidden;
    float *y = random_floats(gru->steps * state, 0), *states = random_floats(2 * state, 0);
    Gru part = *gru;
    for (int64_t t = 0; t < gru->steps; t += block) {
        part.steps = gru->steps - t < block ? gru->steps - t : block;
        part.x = gru->x + t * gru->batch * gru->inputs;
        part.y = y + t * state;
        part.h_n = states + t / block % 2 * state;
        assert_ok(gru_call(bound, &part));
        part.h = part.h_n;
    }
    assert_memory_equal(part.h_n, gru->h_n, (size_t)state * sizeof(float));
    free(states);
    return y;
}

static void streams_with_the_bits_of_one_call(void **state) {
    (void)state;
    const int64_t sizes[][3] = {{1, 16, 16}, {3, 37, 50}, {16, 64, 128}};
    const int64_t blocks[] = {1, 2, 7, 64};
    for (int i = 0; i < COUNT(sizes); i++) {
        fusec_function *function = function_from(gru_source, (fusec_options){.threads = 2});
        Gru gru = gru_create(71, sizes[i][0], sizes[i][1], sizes[i][2]);
        fusec_function *bound = gru_bind(function, &gru);
        assert_ok(gru_call(bound, &gru));
        gru_check(&gru);
        for (int j = 0; j < COUNT(blocks); j++) {
            float *y = stream(bound, &gru, blocks[j]);
            assert_true(memcmp(y, gru.y, (size_t)(71 * gru.batch * gru.hidden) * sizeof *y) == 0);
            free(y);
        }
        assert_int_equal(fusec_function_counter(bound, FUSEC_COUNTER_VARIANTS), 1);
        fusec_function_free(bound);
        fusec_function_free(function);
        gru_free(&gru);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaves_the_other_parameters),
        cmocka_unit_test(shares_code_but_not_weights),
        cmocka_unit_test(binds_weights_with_any_strides),
        cmocka_unit_test(streams_with_the_bits_of_one_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
