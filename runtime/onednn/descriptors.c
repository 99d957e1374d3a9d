#include "runtime/onednn/descriptors.h"

// The settings in oneDNN's form, in which a dilation counts the gaps between taps.
typedef struct {
    dnnl_dims_t stride, gaps, before, after;
} Window;

#define WINDOW(w) (w)->stride, (w)->gaps, (w)->before, (w)->after

#if DNNL_VERSION_MAJOR == 2

static dnnl_status_t make_layout(dnnl_memory_desc_t *owned, int rank, const dnnl_dims_t dims,
                                 dnnl_format_tag_t tag, Layout *layout) {
    *layout = owned;
    return dnnl->memory_desc_init_by_tag(owned, rank, dims, dnnl_f32, tag);
}

static dnnl_status_t make_primitive(const Descriptors *d, ConvArray computed, const Window *window,
                                    dnnl_primitive_desc_t *primitive) {
    Layout x = d->open[CONV_IMAGES], w = d->open[CONV_WEIGHT], y = d->open[CONV_OUTPUT];
    dnnl_alg_kind_t direct = dnnl_convolution_direct;
    dnnl_convolution_desc_t op;
    if (computed == CONV_OUTPUT)
        DNNL_TRY(dnnl->dilated_convolution_forward_desc_init(&op, dnnl_forward_training, direct, x,
                                                             w, NULL, y, WINDOW(window)));
    else if (computed == CONV_IMAGES)
        DNNL_TRY(dnnl->dilated_convolution_backward_data_desc_init(&op, direct, x, w, y,
                                                                   WINDOW(window)));
    else
        DNNL_TRY(dnnl->dilated_convolution_backward_weights_desc_init(&op, direct, x, w, NULL, y,
                                                                      WINDOW(window)));
    return dnnl->primitive_desc_create(primitive, &op, dnnl->attributes, dnnl->engine, d->forward);
}

static void release_layouts(Descriptors *descriptors) {
    (void)descriptors;
}

#else

static dnnl_status_t make_layout(dnnl_memory_desc_t *owned, int rank, const dnnl_dims_t dims,
                                 dnnl_format_tag_t tag, Layout *layout) {
    DNNL_TRY(dnnl->memory_desc_create_with_tag(owned, rank, dims, dnnl_f32, tag));
    *layout = *owned;
    return dnnl_success;
}

static dnnl_status_t make_primitive(const Descriptors *d, ConvArray computed, const Window *window,
                                    dnnl_primitive_desc_t *primitive) {
    Layout x = d->open[CONV_IMAGES], w = d->open[CONV_WEIGHT], y = d->open[CONV_OUTPUT];
    dnnl_alg_kind_t direct = dnnl_convolution_direct;
    if (computed == CONV_OUTPUT)
        return dnnl->convolution_forward_primitive_desc_create(
            primitive, dnnl->engine, dnnl_forward_training, direct, x, w, NULL, y, WINDOW(window),
            dnnl->attributes);
    if (computed == CONV_IMAGES)
        return dnnl->convolution_backward_data_primitive_desc_create(
            primitive, dnnl->engine, direct, x, w, y, WINDOW(window), d->forward, dnnl->attributes);
    return dnnl->convolution_backward_weights_primitive_desc_create(primitive, dnnl->engine, direct,
                                                                    x, w, NULL, y, WINDOW(window),
                                                                    d->forward, dnnl->attributes);
}

static void release_layouts(Descriptors *descriptors) {
    for (int i = 0; i < descriptors->owned_count; i++)
        dnnl->memory_desc_destroy(descriptors->owned[i]);
}

#endif

static dnnl_format_tag_t row_major(int rank) {
    return rank == 3 ? dnnl_abc : rank == 4 ? dnnl_abcd : rank == 5 ? dnnl_abcde : dnnl_abcdef;
}

// A weight in groups has a dimension for them.
static dnnl_status_t make_layouts(Descriptors *d, const Convolution *convolution, ConvArray array) {
    int grouped = array == CONV_WEIGHT && convolution->groups > 1;
    int rank = grouped + 2 + (int)convolution->rank;
    dnnl_dims_t dims = {convolution->groups};
    for (int i = grouped; i < rank; i++)
        dims[i] = convolution->dims[array][i - grouped];
    if (grouped)
        dims[1] /= convolution->groups;
    DNNL_TRY(
        make_layout(&d->owned[d->owned_count++], rank, dims, row_major(rank), &d->dense[array]));
    return make_layout(&d->owned[d->owned_count++], rank, dims, dnnl_format_tag_any,
                       &d->open[array]);
}

dnnl_status_t descriptors_make(Descriptors *descriptors, const Convolution *convolution) {
    Window window = {0};
    for (int i = 0; i < convolution->rank; i++) {
        window.stride[i] = convolution->stride[i];
        window.gaps[i] = convolution->dilation[i] - 1;
        window.before[i] = convolution->before[i];
        window.after[i] = convolution->after[i];
    }
    for (ConvArray array = 0; array < CONV_ARRAY_COUNT; array++)
        DNNL_TRY(make_layouts(descriptors, convolution, array));
    if (convolution->computed != CONV_OUTPUT)
        DNNL_TRY(make_primitive(descriptors, CONV_OUTPUT, &window, &descriptors->forward));
    return make_primitive(descriptors, convolution->computed, &window, &descriptors->primitive);
}

void descriptors_release(Descriptors *descriptors) {
    dnnl->primitive_desc_destroy(descriptors->primitive);
    dnnl->primitive_desc_destroy(descriptors->forward);
    release_layouts(descriptors);
}
