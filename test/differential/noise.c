// Makes the interpreter err as compiled code may, by docs/numerics.md. How far a few such runs
// stray from the exact one shows what rounding can explain, however the program amplifies it.
#include "test/differential/harness.h"

#include "ir/interpret_run.h"

#include <float.h>
#include <math.h>
#include <string.h>

static uint64_t noise_seed;

void harness_set_noise(uint64_t seed) {
    noise_seed = seed;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
WRAP(run_node);

static bool adds_up(Op op) {
    return op == OP_SUM || op == OP_DOT || op == OP_SCATTER_ADD;
}

// In units of epsilon times the result, or for a sum times that of its terms' magnitudes.
static double allowed_error(Op op) {
    switch (op) {
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
    case OP_FMA:
    case OP_SQRT: return 1;
    case OP_EXP:
    case OP_EXPM1:
    case OP_LOG:
    case OP_LOG1P:
    case OP_SIN:
    case OP_COS:
    case OP_ERF:
    case OP_TANH:
    case OP_SIGMOID:
    case OP_POW: return 4;
    default: return adds_up(op) ? 4 : 0;
    }
}

// In [-1, 1]. Equal values get equal errors, so that ties stay ties.
static double draw(double value) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits ^= noise_seed * 0x9e3779b97f4a7c15;
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
    return (double)(int64_t)bits / 0x1p63;
}

static Array magnitudes(Run *run, const Array *array) {
    Array out = array_new(&run->heap, array->dtype, array->dims);
    Lines lines = lines_of(out.dims);
    FOR_EACH_INDEX (start, lines.starts) {
        Line to = array_line(&out, &lines, &start), from = array_line(array, &lines, &start);
        for (int64_t i = 0; i < lines.length; i++)
            line_set(to, i, (Scalar){.real = fabs(line_get(from, i).real)});
    }
    return out;
}

// Runs the node on the magnitudes of its operands.
static Array sum_of_magnitudes(Run *run, const Node *node) {
    int count = node->op == OP_DOT && node->in[0] != node->in[1] ? 2 : 1;
    Array originals[2];
    for (int i = 0; i < count; i++) {
        originals[i] = run->values[node->in[i]->id];
        run->values[node->in[i]->id] = magnitudes(run, &originals[i]);
    }
    __real_run_node(run, node);
    for (int i = 0; i < count; i++) {
        array_release(&run->values[node->in[i]->id]);
        run->values[node->in[i]->id] = originals[i];
    }
    return run->values[node->id];
}

static double disturbed(const Node *node, double value, double scale) {
    bool single = node->dtype == DTYPE_F32;
    if (!isfinite(value) || !isfinite(scale))
        return value;
    // A subnormal is flushed in one place, and lives on inside an fma in another.
    double least = single ? FLT_MIN : DBL_MIN;
    if (fabs(value) < least && ((noise_seed & 1) || draw(value) > 0))
        return value * 0;
    if (node->op == OP_SIN || node->op == OP_COS)
        scale = 1;
    double rounding = allowed_error(node->op) * (single ? FLT_EPSILON : DBL_EPSILON) * scale;
    double flushed_term = adds_up(node->op) ? least : 0;
    return scale == 0 ? value : value + draw(value) * (rounding + flushed_term);
}

void __wrap_run_node(Run *run, const Node *node) {
    if (!noise_seed || allowed_error(node->op) == 0 || !dtype_is_float(node->dtype)) {
        __real_run_node(run, node);
        return;
    }
    Array scales = adds_up(node->op) ? sum_of_magnitudes(run, node) : (Array){0};
    __real_run_node(run, node);
    const Array *out = &run->values[node->id];
    Lines lines = lines_of(out->dims);
    FOR_EACH_INDEX (start, lines.starts) {
        Line values = array_line(out, &lines, &start);
        Line sizes = adds_up(node->op) ? array_line(&scales, &lines, &start) : values;
        for (int64_t i = 0; i < lines.length; i++) {
            double noisy = disturbed(node, line_get(values, i).real, line_get(sizes, i).real);
            line_set(values, i, (Scalar){.real = noisy});
        }
    }
    array_release(&scales);
}
// NOLINTEND(bugprone-reserved-identifier)
