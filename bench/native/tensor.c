#include "tensor.h"

#include "report.h"

#include <math.h>
#include <string.h>

// The description comes first in a tensor's allocation, in a whole number of cache lines.
enum { HEADER_BYTES = 128 };

typedef struct {
    DLTensor tensor;
    int64_t shape[MAX_RANK];
} Header;

_Static_assert(sizeof(Header) <= HEADER_BYTES, "the data must start after the header");

typedef enum { AS_IS, SCALED, BY_FAN_IN, BY_CLASSES, BY_STEPS } Scaling;

// Elements are uniform from `low` to `high`, times the scaling; an integer is that rounded down.
typedef struct {
    const char *name;
    DLDataType dtype;
    Scaling scaling;
    double low, high;
} Kind;

static const Kind kinds[] = {
    {"input", {kDLFloat, 32, 1}, SCALED, -1, 1},
    {"bias", {kDLFloat, 32, 1}, SCALED, -0.1, 0.1},
    {"wide", {kDLFloat, 32, 1}, AS_IS, -4, 4},
    {"weight", {kDLFloat, 32, 1}, BY_FAN_IN, -1, 1},
    {"gain", {kDLFloat, 32, 1}, AS_IS, 0.9, 1.1},
    {"decay", {kDLFloat, 32, 1}, AS_IS, 0.5, 0.95},
    {"negative", {kDLFloat, 32, 1}, AS_IS, -2, -0.1},
    {"flag", {FUSEC_DL_BOOL, 8, 1}, AS_IS, 0, 1.02},
    {"class", {kDLInt, 64, 1}, BY_CLASSES, 0, 1},
    {"length", {kDLInt, 64, 1}, BY_STEPS, 0.9, 1},
    {"seed", {kDLInt, 64, 1}, AS_IS, 0, 1e6},
};

int64_t tensor_count(const DLTensor *tensor) {
    int64_t count = 1;
    for (int i = 0; i < tensor->ndim; i++)
        count *= tensor->shape[i];
    return count;
}

size_t tensor_bytes(const DLTensor *tensor) {
    return (size_t)tensor_count(tensor) * tensor->dtype.bits / 8;
}

DLTensor *tensor_like(const DLTensor *model) {
    Header *header = allocate(HEADER_BYTES + tensor_bytes(model));
    for (int i = 0; i < model->ndim; i++)
        header->shape[i] = model->shape[i];
    header->tensor = (DLTensor){.data = (char *)header + HEADER_BYTES,
                                .device = {kDLCPU, 0},
                                .ndim = model->ndim,
                                .dtype = model->dtype,
                                .shape = header->shape};
    return &header->tensor;
}

void tensor_fill(DLTensor *tensor, double low, double high, uint64_t seed) {
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        seed = seed * 6364136223846793005U + 1442695040888963407U;
        double value = low + (high - low) * 0x1p-32 * (double)(uint32_t)(seed >> 32);
        if (tensor->dtype.code == kDLFloat)
            ((float *)tensor->data)[i] = (float)value;
        else if (tensor->dtype.code == kDLInt)
            ((int64_t *)tensor->data)[i] = (int64_t)value;
        else
            ((uint8_t *)tensor->data)[i] = value >= 1;
    }
}

bool tensor_is_finite(const DLTensor *tensor) {
    if (tensor->dtype.code != kDLFloat || tensor->dtype.bits != 32)
        return true;
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
        if (!isfinite(((const float *)tensor->data)[i]))
            return false;
    return true;
}

static const Kind *read_kind(const char *spec) {
    const char *name = strchr(spec, '=');
    for (int i = 0; name && i < COUNT_OF(kinds); i++) {
        size_t length = strlen(kinds[i].name);
        if (!strncmp(name + 1, kinds[i].name, length) && name[1 + length] == '[')
            return &kinds[i];
    }
    die("the argument '%s' is of no known kind", spec);
}

static double last_size(const DLTensor *tensor) {
    return tensor->ndim ? (double)tensor->shape[tensor->ndim - 1] : 1;
}

static double scaling_factor(Scaling scaling, const DLTensor *tensor, const DLTensor *first,
                             double scale) {
    switch (scaling) {
    case AS_IS: break;
    case SCALED: return scale;
    case BY_FAN_IN: return 1 / sqrt(last_size(tensor));
    case BY_CLASSES: return last_size(first);
    case BY_STEPS: return (double)first->shape[0];
    }
    return 1;
}

static uint64_t hash(const char *text) {
    uint64_t value = 0;
    for (; *text; text++)
        value = value * 31 + (unsigned char)*text;
    return value;
}

DLTensor *tensor_from_spec(const Workload *workload, const char *spec, const DLTensor *first,
                           double scale) {
    const Kind *kind = read_kind(spec);
    int64_t shape[MAX_RANK];
    DLTensor model = {.dtype = kind->dtype, .shape = shape};
    for (const char *at = strchr(spec, '[') + 1; *at != ']' && model.ndim < MAX_RANK;
         at += *at == ',')
        shape[model.ndim++] = workload_evaluate(workload, &at);

    DLTensor *tensor = tensor_like(&model);
    double factor = scaling_factor(kind->scaling, tensor, first ? first : tensor, scale);
    tensor_fill(tensor, kind->low * factor, kind->high * factor, hash(spec));
    return tensor;
}
