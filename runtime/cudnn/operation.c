#include "runtime/cudnn/operation.h"

#include <string.h>

static const struct {
    const char *name;
    WindowKind kind;
    ConvArray computed;
    int images, output;
} weightless[] = {
    {"max_pool", WINDOW_MAXIMUM, CONV_OUTPUT, 0, POSITION_RESULT},
    {"max_pool_backward", WINDOW_MAXIMUM, CONV_IMAGES, 0, 1},
    {"avg_pool", WINDOW_AVERAGE, CONV_OUTPUT, 0, POSITION_RESULT},
    {"avg_pool_backward", WINDOW_AVERAGE, CONV_IMAGES, POSITION_RESULT, 0},
    {"local_response_norm", WINDOW_LRN, CONV_OUTPUT, 0, POSITION_RESULT},
    {"local_response_norm_backward", WINDOW_LRN, CONV_IMAGES, 0, 1},
};

// The settings are lists of `rank`: the kernel, stride, dilation and padding before, and at
// `after` the padding after. Returns what follows that.
static const int64_t *read_window(WindowOperation *operation, const int64_t *settings, int rank,
                                  const int64_t *after) {
    int *lists[] = {operation->kernel, operation->stride, operation->dilation, operation->before};
    int first = rank == 1;
    operation->rank = first + rank;
    operation->kernel[0] = operation->stride[0] = operation->dilation[0] = 1;
    for (int d = 0; d < rank; d++) {
        for (int i = 0; i < COUNT_OF(lists); i++)
            lists[i][first + d] = (int)settings[i * rank + d];
        operation->after[first + d] = (int)after[d];
    }
    return after + rank;
}

static void read_convolution(WindowOperation *operation, const ConvolutionForm *form,
                             const int64_t *settings) {
    int64_t rank = form->convolution.rank;
    operation->kind = WINDOW_CONVOLUTION;
    operation->computed = (ConvArray)form->convolution.computed;
    memcpy(operation->positions, form->positions, sizeof form->positions);
    operation->groups = (int)form->convolution.groups;
    read_window(operation, settings + 1, (int)rank, form->convolution.after);
}

static void read_pooling(WindowOperation *operation, Integers settings) {
    int64_t rank = settings.count / 4;
    const int64_t *flags =
        read_window(operation, settings.items, (int)rank, settings.items + 3 * rank);
    operation->ceil_mode = (int)flags[0];
    operation->counts_padding = operation->kind == WINDOW_AVERAGE && flags[1];
}

static double real_setting(Integers settings, int at) {
    return (Scalar){.integer = settings.items[at]}.real;
}

static void read_lrn(WindowOperation *operation, Integers settings) {
    operation->rank = 2;
    operation->lrn_size = (int)settings.items[0];
    operation->has_lrn_numbers = settings.count > 1;
    if (!operation->has_lrn_numbers)
        return;
    operation->alpha = real_setting(settings, 1);
    operation->beta = real_setting(settings, 2);
    operation->k = real_setting(settings, 3);
}

bool window_operation_read(const char *name, Integers settings, WindowOperation *operation) {
    memset(operation, 0, sizeof *operation);
    ConvolutionForm form;
    if (convolution_form(name, settings, &form)) {
        read_convolution(operation, &form, settings.items);
        return true;
    }
    for (int i = 0; i < COUNT_OF(weightless); i++) {
        if (strcmp(weightless[i].name, name) != 0)
            continue;
        operation->kind = weightless[i].kind;
        operation->computed = weightless[i].computed;
        operation->positions[CONV_IMAGES] = weightless[i].images;
        operation->positions[CONV_WEIGHT] = POSITION_NONE;
        operation->positions[CONV_OUTPUT] = weightless[i].output;
        (operation->kind == WINDOW_LRN ? read_lrn : read_pooling)(operation, settings);
        return true;
    }
    return false;
}
