// The cell of gru_selu.fuse, made through the builder API and run on a short sequence.
#include <fusec/fusec.h>

#include <math.h>
#include <stdio.h>

enum { STEPS = 20, BATCH = 2, INPUTS = 8, HIDDEN = 16 };

// `r, z, n = chunk(linear(x, w, bias), 3)`
static void split_gates(fusec_builder *b, fusec_expr *const *gates, fusec_expr *x, fusec_expr *w,
                        fusec_expr *bias) {
    fusec_expr *product = fusec_expr_call(b, "linear", FUSEC_LIST(x, w, bias));
    fusec_build_assign(b, fusec_expr_tuple(b, 3, gates),
                       fusec_expr_call(b, "chunk", FUSEC_LIST(product, fusec_expr_int(b, 3))));
}

// `name = activation(left + right)`
static fusec_expr *gate(fusec_builder *b, const char *name, const char *activation,
                        fusec_expr *left, fusec_expr *right) {
    fusec_expr *sum = fusec_expr_binary(b, left, "+", right);
    return fusec_build_let(b, name, fusec_expr_call(b, activation, FUSEC_LIST(sum)));
}

static fusec_status build_gru(fusec_module **module) {
    fusec_builder *b = fusec_builder_create("gru_selu");
    fusec_build_fn(b, "gru_selu");
    fusec_expr *x = fusec_build_parameter(b, "x", "[T, B, I]", NULL);
    fusec_expr *h = fusec_build_parameter(b, "h", "[B, H]", NULL);
    fusec_expr *w_ih = fusec_build_parameter(b, "w_ih", "[3*H, I]", NULL);
    fusec_expr *w_hh = fusec_build_parameter(b, "w_hh", "[3*H, H]", NULL);
    fusec_expr *b_ih = fusec_build_parameter(b, "b_ih", "[3*H]", NULL);
    fusec_expr *b_hh = fusec_build_parameter(b, "b_hh", "[3*H]", NULL);
    fusec_build_result_name(b, "y");
    fusec_build_result_name(b, "h_n");

    fusec_expr *y = fusec_expr_name(b, "y");
    fusec_build_scan(b, y, NULL, NULL);
    fusec_expr *xt = fusec_build_sequence(b, "xt", x);
    fusec_expr *from_x[] = {fusec_expr_name(b, "xr"), fusec_expr_name(b, "xz"),
                            fusec_expr_name(b, "xn")};
    fusec_expr *from_h[] = {fusec_expr_name(b, "hr"), fusec_expr_name(b, "hz"),
                            fusec_expr_name(b, "hn")};
    split_gates(b, from_x, xt, w_ih, b_ih);
    split_gates(b, from_h, h, w_hh, b_hh);
    fusec_expr *r = gate(b, "r", "sigmoid", from_x[0], from_h[0]);
    fusec_expr *z = gate(b, "z", "sigmoid", from_x[1], from_h[1]);
    fusec_expr *n = gate(b, "n", "selu", from_x[2], fusec_expr_binary(b, r, "*", from_h[2]));
    fusec_expr *kept = fusec_expr_binary(b, fusec_expr_binary(b, h, "-", n), "*", z);
    fusec_build_assign(b, h, fusec_expr_binary(b, kept, "+", n));
    fusec_build_yield(b, h);
    fusec_build_end(b);

    fusec_build_return(b, fusec_expr_tuple(b, FUSEC_LIST(y, h)));
    fusec_build_end(b);
    return fusec_builder_finish(b, module);
}

// Describes `data` as a tensor, and fills it with small numbers.
static DLTensor tensor(float *data, int rank, int64_t *shape) {
    int64_t count = 1;
    for (int d = 0; d < rank; d++)
        count *= shape[d];
    for (int64_t i = 0; i < count; i++)
        data[i] = 0.3F * sinf((float)(i + count));
    return (DLTensor){.data = data,
                      .device = {kDLCPU, 0},
                      .ndim = rank,
                      .dtype = {kDLFloat, 32, 1},
                      .shape = shape};
}

static fusec_status run_gru(fusec_function *gru) {
    static float x[STEPS * BATCH * INPUTS], h[BATCH * HIDDEN];
    static float w_ih[3 * HIDDEN * INPUTS], w_hh[3 * HIDDEN * HIDDEN];
    static float b_ih[3 * HIDDEN], b_hh[3 * HIDDEN];
    static float y[STEPS * BATCH * HIDDEN], h_n[BATCH * HIDDEN];
    const int64_t gates = (int64_t)3 * HIDDEN;
    DLTensor inputs[] = {
        tensor(x, 3, (int64_t[]){STEPS, BATCH, INPUTS}),
        tensor(h, 2, (int64_t[]){BATCH, HIDDEN}),
        tensor(w_ih, 2, (int64_t[]){gates, INPUTS}),
        tensor(w_hh, 2, (int64_t[]){gates, HIDDEN}),
        tensor(b_ih, 1, (int64_t[]){gates}),
        tensor(b_hh, 1, (int64_t[]){gates}),
    };
    DLTensor results[] = {tensor(y, 3, (int64_t[]){STEPS, BATCH, HIDDEN}),
                          tensor(h_n, 2, (int64_t[]){BATCH, HIDDEN})};
    fusec_argument arguments[6];
    for (int i = 0; i < 6; i++)
        arguments[i] = (fusec_argument){.kind = FUSEC_ARG_TENSOR, .tensor = &inputs[i]};

    fusec_status status = fusec_call(gru, arguments, 6, results, 2);
    if (status == FUSEC_OK)
        printf("h_n[0, :4] = %.3f %.3f %.3f %.3f\n", h_n[0], h_n[1], h_n[2], h_n[3]);
    return status;
}

int main(void) {
    fusec_module *module = NULL;
    fusec_function *gru = NULL;
    fusec_status status = build_gru(&module);
    if (status == FUSEC_OK)
        status = fusec_function_create(module, "gru_selu", NULL, &gru);
    if (status == FUSEC_OK)
        status = run_gru(gru);
    if (status != FUSEC_OK)
        (void)fprintf(stderr, "%s\n", fusec_error_message());
    fusec_function_free(gru);
    fusec_module_free(module);
    return status != FUSEC_OK;
}
