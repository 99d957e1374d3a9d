// One GRU or LSTM layer of oneDNN 2 or 3 for inference, with its weights reordered beforehand.
// onednn_engine.py builds and calls it, in a process of its own that a failure may end.
#include <dnnl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) check(call, #call)

// The arguments of the primitive. A GRU leaves out those of the cell.
enum { X, H, W_IH, W_HH, BIAS, Y, H_N, GRU_ARGUMENTS, C = GRU_ARGUMENTS, C_N, LSTM_ARGUMENTS };

typedef struct {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[LSTM_ARGUMENTS];
    int argument_count;
} Layer;

#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t Layout;
#else
typedef const dnnl_memory_desc_t *Layout;
#endif

static void check(dnnl_status_t status, const char *call) {
    if (status != dnnl_success) {
        fprintf(stderr, "oneDNN gave status %d for %s\n", status, call);
        exit(1);
    }
}

// The few descriptions that a process makes are never freed.
static Layout make_layout(int rank, const dnnl_dims_t sizes, dnnl_format_tag_t tag) {
#if DNNL_VERSION_MAJOR >= 3
    dnnl_memory_desc_t layout;
    CHECK(dnnl_memory_desc_create_with_tag(&layout, rank, sizes, dnnl_f32, tag));
#else
    dnnl_memory_desc_t *layout = malloc(sizeof *layout);
    CHECK(dnnl_memory_desc_init_by_tag(layout, rank, sizes, dnnl_f32, tag));
#endif
    return layout;
}

static dnnl_primitive_desc_t describe(dnnl_engine_t engine, bool lstm, const Layout *of) {
    const dnnl_prop_kind_t kind = dnnl_forward_inference;
    const dnnl_rnn_direction_t way = dnnl_unidirectional_left2right;
    dnnl_primitive_desc_t plan;
#if DNNL_VERSION_MAJOR >= 3
    if (lstm)
        CHECK(dnnl_lstm_forward_primitive_desc_create(&plan, engine, kind, way, of[X], of[H], of[C],
                                                      of[W_IH], of[W_HH], NULL, NULL, of[BIAS],
                                                      of[Y], of[H_N], of[C_N], 0, NULL));
    else
        CHECK(dnnl_lbr_gru_forward_primitive_desc_create(&plan, engine, kind, way, of[X], of[H],
                                                         of[W_IH], of[W_HH], of[BIAS], of[Y],
                                                         of[H_N], 0, NULL));
#else
    dnnl_rnn_desc_t rnn;
    if (lstm)
        CHECK(dnnl_lstm_forward_desc_init(&rnn, kind, way, of[X], of[H], of[C], of[W_IH], of[W_HH],
                                          of[BIAS], of[Y], of[H_N], of[C_N], 0));
    else
        CHECK(dnnl_lbr_gru_forward_desc_init(&rnn, kind, way, of[X], of[H], of[W_IH], of[W_HH],
                                             of[BIAS], of[Y], of[H_N], 0));
    CHECK(dnnl_primitive_desc_create(&plan, &rnn, NULL, engine, NULL));
#endif
    return plan;
}

static dnnl_memory_t make_memory(const Layer *layer, Layout layout, void *data) {
    dnnl_memory_t memory;
    CHECK(dnnl_memory_create(&memory, layout, layer->engine, data));
    return memory;
}

// A copy of PyTorch's weights, in the layout that the primitive wants.
static dnnl_memory_t reorder(const Layer *layer, const dnnl_dims_t sizes, float *weights,
                             Layout wanted) {
    Layout given = make_layout(5, sizes, dnnl_ldgoi);
    dnnl_exec_arg_t arguments[] = {
        {DNNL_ARG_FROM, make_memory(layer, given, weights)},
        {DNNL_ARG_TO, make_memory(layer, wanted, DNNL_MEMORY_ALLOCATE)},
    };
    dnnl_primitive_desc_t plan;
    dnnl_primitive_t primitive;
    CHECK(dnnl_reorder_primitive_desc_create(&plan, given, layer->engine, wanted, layer->engine,
                                             NULL));
    CHECK(dnnl_primitive_create(&primitive, plan));
    CHECK(dnnl_primitive_execute(primitive, layer->stream, 2, arguments));
    CHECK(dnnl_stream_wait(layer->stream));
    dnnl_primitive_destroy(primitive);
    dnnl_primitive_desc_destroy(plan);
    dnnl_memory_destroy(arguments[0].memory);
    return arguments[1].memory;
}

// `sizes` has the steps, batch, input and hidden sizes. `data` has the arguments before Y, and C.
Layer *layer_create(int gates, const dnnl_dim_t sizes[4], float *const data[]) {
    static const int names[] = {
        DNNL_ARG_SRC_LAYER,    DNNL_ARG_SRC_ITER,   DNNL_ARG_WEIGHTS_LAYER,
        DNNL_ARG_WEIGHTS_ITER, DNNL_ARG_BIAS,       DNNL_ARG_DST_LAYER,
        DNNL_ARG_DST_ITER,     DNNL_ARG_SRC_ITER_C, DNNL_ARG_DST_ITER_C,
    };
    dnnl_dim_t steps = sizes[0], batch = sizes[1], input = sizes[2], hidden = sizes[3];
    dnnl_dims_t weights[] = {{1, 1, input, gates, hidden}, {1, 1, hidden, gates, hidden}};
    Layout layouts[LSTM_ARGUMENTS] = {
        [X] = make_layout(3, (dnnl_dims_t){steps, batch, input}, dnnl_tnc),
        [H] = make_layout(4, (dnnl_dims_t){1, 1, batch, hidden}, dnnl_ldnc),
        [W_IH] = make_layout(5, weights[0], dnnl_format_tag_any),
        [W_HH] = make_layout(5, weights[1], dnnl_format_tag_any),
        [BIAS] = make_layout(4, (dnnl_dims_t){1, 1, 4, hidden}, dnnl_ldgo),
        [Y] = make_layout(3, (dnnl_dims_t){steps, batch, hidden}, dnnl_tnc),
    };
    layouts[H_N] = layouts[C] = layouts[C_N] = layouts[H];

    Layer *layer = calloc(1, sizeof *layer);
    CHECK(layer ? dnnl_engine_create(&layer->engine, dnnl_cpu, 0) : dnnl_out_of_memory);
    CHECK(dnnl_stream_create(&layer->stream, layer->engine, dnnl_stream_default_flags));
    dnnl_primitive_desc_t plan = describe(layer->engine, gates == 4, layouts);
    CHECK(dnnl_primitive_create(&layer->primitive, plan));

    layer->argument_count = gates == 4 ? LSTM_ARGUMENTS : GRU_ARGUMENTS;
    for (int i = 0; i < layer->argument_count; i++) {
        dnnl_exec_arg_t *argument = &layer->arguments[i];
        argument->arg = names[i];
        if (i == W_IH || i == W_HH)
            argument->memory =
                reorder(layer, weights[i - W_IH], data[i],
                        dnnl_primitive_desc_query_md(plan, dnnl_query_weights_md, i - W_IH));
        else
            argument->memory = make_memory(layer, layouts[i],
                                           i < Y    ? data[i]
                                           : i == C ? data[Y]
                                                    : NULL);
    }
    dnnl_primitive_desc_destroy(plan);
    return layer;
}

void layer_run(const Layer *layer, float *y, float *h_n, float *c_n) {
    CHECK(dnnl_memory_set_data_handle(layer->arguments[Y].memory, y));
    CHECK(dnnl_memory_set_data_handle(layer->arguments[H_N].memory, h_n));
    if (layer->argument_count == LSTM_ARGUMENTS)
        CHECK(dnnl_memory_set_data_handle(layer->arguments[C_N].memory, c_n));
    CHECK(dnnl_primitive_execute(layer->primitive, layer->stream, layer->argument_count,
                                 layer->arguments));
    CHECK(dnnl_stream_wait(layer->stream));
}

void layer_free(Layer *layer) {
    for (int i = 0; i < layer->argument_count; i++)
        dnnl_memory_destroy(layer->arguments[i].memory);
    dnnl_primitive_destroy(layer->primitive);
    dnnl_stream_destroy(layer->stream);
    dnnl_engine_destroy(layer->engine);
    free(layer);
}
