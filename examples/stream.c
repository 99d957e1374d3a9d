// Runs a small recurrence over a whole sequence, and then again one step a call.
#include <fusec/fusec.h>
#include <stdio.h>
#include <stdlib.h>

static const char source[] = "fn smooth(x: [T, C], h: [C], rate: [C]) -> (y, h_n) {\n"
                             "  y = scan(xt in x) { h = lerp(h, xt, rate); yield h }\n"
                             "  return y, h\n"
                             "}\n";

static void check(fusec_status status) {
    if (status != FUSEC_OK) {
        fprintf(stderr, "%s\n", fusec_error_message());
        exit(1);
    }
}

static DLTensor floats(void *data, int rank, int64_t *shape) {
    return (DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, NULL, 0};
}

int main(void) {
    fusec_module *module = NULL;
    fusec_function *smooth = NULL;
    check(fusec_module_parse(source, "smooth.fuse", &module));
    check(fusec_function_create(module, "smooth", NULL, &smooth));

    // The whole sequence in one call.
    float x[3][2] = {{8, 8}, {8, 8}, {0, 0}}, rate[2] = {0.5F, 0.25F};
    float h[2][2] = {{0, 0}}, y[3][2];
    int64_t sequence[] = {3, 2}, channels[] = {2};
    DLTensor in[] = {floats(x, 2, sequence), floats(h[0], 1, channels), floats(rate, 1, channels)};
    DLTensor out[] = {floats(y, 2, sequence), floats(h[1], 1, channels)};
    fusec_argument arguments[] = {
        {FUSEC_ARG_TENSOR, .tensor = &in[0]},
        {FUSEC_ARG_TENSOR, .tensor = &in[1]},
        {FUSEC_ARG_TENSOR, .tensor = &in[2], .name = "rate"},
    };
    check(fusec_call(smooth, arguments, 3, out, 2));
    printf("at once: %g %g\n", y[2][0], y[2][1]);

    // Bind the rates and plan for one step. The state goes back and forth between two buffers.
    fusec_function *bound = NULL;
    fusec_plan *step = NULL;
    sequence[0] = 1;
    check(fusec_function_bind(smooth, &arguments[2], 1, &bound));
    check(fusec_plan_create(bound, arguments, 2, &step));
    for (int t = 0; t < 3; t++) {
        const void *inputs[] = {x[t], h[t % 2]};
        void *outputs[] = {y[t], h[(t + 1) % 2]};
        check(fusec_plan_run(step, inputs, outputs, NULL));
        printf("step %d: %g %g\n", t, y[t][0], y[t][1]);
    }

    fusec_plan_free(step);
    fusec_function_free(bound);
    fusec_function_free(smooth);
    fusec_module_free(module);
    return 0;
}
