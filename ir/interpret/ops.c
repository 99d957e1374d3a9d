// The meaning of each op on whole arrays, as ir/ops.def words it.
#include "ir/element.h"
#include "ir/interpret/run.h"
#include "ir/interpret/scalar.h"

static const Array *operand(const Run *run, const Node *node, int position) {
    return &run->values[node->in[position]->id];
}

static Array zeros(Run *run, const Node *node) {
    return array_new(&run->heap, node->dtype, run_dims(run, node));
}

static Array filled(Run *run, const Node *node, Scalar value) {
    Index none = {0};
    Array one = array_new(&run->heap, node->dtype, none);
    array_set(&one, &none, value);
    return array_broadcast(one, run_dims(run, node));
}

static Array iota(Run *run, const Node *node) {
    Array out = zeros(run, node);
    FOR_EACH_INDEX (index, out.dims)
        array_set(&out, &index, (Scalar){.integer = index.at[node->attr.dim]});
    return out;
}

static Array elementwise(Run *run, const Node *node) {
    Array out = zeros(run, node);
    DType from = node->in[node->in_count - 1]->dtype;
    Lines lines = lines_of(out.dims);
    FOR_EACH_INDEX (start, lines.starts) {
        Line target = array_line(&out, &lines, &start), sources[3];
        for (int k = 0; k < node->in_count; k++)
            sources[k] = array_line(operand(run, node, k), &lines, &start);
        for (int64_t i = 0; i < lines.length; i++) {
            Scalar in[3] = {0};
            for (int k = 0; k < node->in_count; k++)
                in[k] = line_get(sources[k], i);
            line_set(target, i, interpret_scalar(node->op, from, node->dtype, in));
        }
    }
    return out;
}

static Array reshape(Run *run, const Node *node) {
    const Array *in = operand(run, node, 0);
    bool copies = !array_is_dense(in);
    Array dense = copies ? array_new(&run->heap, in->dtype, in->dims) : array_share(*in);
    if (copies)
        array_copy(&dense, in);
    Array out = array_over(dense.data, dense.dtype, run_dims(run, node));
    out.offset = dense.offset;
    out.block = dense.block;
    return out;
}

// The operand's elements with the node's dimensions. The strides are yet to be put right.
static Array view(Run *run, const Node *node) {
    Array out = array_share(*operand(run, node, 0));
    out.dims = run_dims(run, node);
    return out;
}

static Array broadcast(Run *run, const Node *node) {
    return array_share(array_broadcast(*operand(run, node, 0), run_dims(run, node)));
}

static Array permute(Run *run, const Node *node) {
    Array out = view(run, node);
    for (int d = 0; d < out.dims.rank; d++)
        out.strides[d] = operand(run, node, 0)->strides[node->attr.order[d]];
    return out;
}

// A step that is never taken may be too large to multiply by.
static void take_steps(Array *array, int dim, int64_t step) {
    array->strides[dim] = array->dims.at[dim] > 1 ? array->strides[dim] * step : 0;
}

static Array slice(Run *run, const Node *node) {
    Array out = view(run, node);
    if (out.dims.at[node->attr.dim] > 0)
        out.offset += run_size(run, node->attr.size) * out.strides[node->attr.dim];
    take_steps(&out, node->attr.dim, node->attr.step);
    return out;
}

static Array unfold(Run *run, const Node *node) {
    Array out = view(run, node);
    out.strides[out.dims.rank - 1] = out.strides[node->attr.dim];
    take_steps(&out, node->attr.dim, node->attr.step);
    return out;
}

static Array concat(Run *run, const Node *node) {
    Array out = zeros(run, node);
    int dim = node->attr.dim;
    int64_t start = 0;
    for (int i = 0; i < node->in_count; i++) {
        const Array *in = operand(run, node, i);
        Array part = array_slice(out, dim, start, in->dims.at[dim]);
        array_copy(&part, in);
        start += in->dims.at[dim];
    }
    return out;
}

// `index`, moved along the node's dimension to where its second operand points.
static Index indexed(const Run *run, const Node *node, Index index, int64_t limit) {
    int64_t position = array_get(operand(run, node, 1), &index).integer;
    index.at[node->attr.dim] = position < 0 ? 0 : position >= limit ? limit - 1 : position;
    return index;
}

static Array gather(Run *run, const Node *node) {
    Array out = zeros(run, node);
    const Array *table = operand(run, node, 0);
    int64_t limit = table->dims.at[node->attr.dim];
    if (limit == 0)
        return out;
    FOR_EACH_INDEX (index, out.dims) {
        Index source = indexed(run, node, index, limit);
        array_set(&out, &index, array_get(table, &source));
    }
    return out;
}

static Array scatter_add(Run *run, const Node *node) {
    Array out = zeros(run, node);
    int64_t limit = out.dims.at[node->attr.dim];
    if (limit == 0)
        return out;
    const Array *values = operand(run, node, 0);
    Array sums = array_new(&run->heap, dtype_is_float(out.dtype) ? DTYPE_F64 : DTYPE_I64, out.dims);
    FOR_EACH_INDEX (index, values->dims) {
        Index target = indexed(run, node, index, limit);
        Scalar in[3] = {array_get(&sums, &target), array_get(values, &index)};
        array_set(&sums, &target,
                  node->attr.overwrites ? in[1]
                                        : interpret_scalar(OP_ADD, sums.dtype, sums.dtype, in));
    }
    array_copy(&out, &sums);
    array_release(&sums);
    return out;
}

// The elements of `in` that a reduction or a product folds into the result at `index`.
static Array fibre(Array in, unsigned axes, const Index *index) {
    for (int d = 0; d < in.dims.rank; d++) {
        if (axes >> d & 1)
            continue;
        if (in.dims.at[d] != 1)
            in.offset += index->at[d] * in.strides[d];
        in.dims.at[d] = 1;
    }
    return in;
}

static long double sum_of_reals(const Array *a, const Array *b) {
    long double sum = 0;
    Lines lines = lines_of(a->dims);
    FOR_EACH_INDEX (start, lines.starts) {
        Line x = array_line(a, &lines, &start), y = b ? array_line(b, &lines, &start) : x;
        for (int64_t i = 0; i < lines.length; i++)
            sum += (long double)line_get(x, i).real * (b ? line_get(y, i).real : 1);
    }
    return sum;
}

// The sum of a's elements, each multiplied by b's if there is a `b`.
static Scalar sum_of(const Array *a, const Array *b) {
    if (dtype_is_float(a->dtype))
        return (Scalar){.real = element_round(a->dtype, sum_of_reals(a, b))};
    uint64_t sum = 0;
    FOR_EACH_INDEX (index, a->dims)
        sum += (uint64_t)array_get(a, &index).integer *
               (uint64_t)(b ? array_get(b, &index).integer : 1);
    return (Scalar){.integer = (int64_t)sum};
}

static Scalar combined(const Array *array, Op reduction) {
    DType dtype = array->dtype;
    Scalar in[3] = {reduction_identity(reduction, dtype)};
    FOR_EACH_INDEX (index, array->dims) {
        in[1] = array_get(array, &index);
        in[0] = interpret_scalar(reduction_combiner(reduction), dtype, dtype, in);
    }
    return in[0];
}

static Array part_of(Array array, int dim, int64_t part, int64_t size) {
    int64_t left = array.dims.at[dim] - part * size;
    return array_slice(array, dim, part * size, left < 0 ? 0 : left < size ? left : size);
}

static Array reduce(Run *run, const Node *node) {
    Array out = zeros(run, node);
    int first = node->attr.axes ? __builtin_ctz(node->attr.axes) : -1;
    FOR_EACH_INDEX (index, out.dims) {
        Array terms = fibre(*operand(run, node, 0), node->attr.axes, &index);
        if (first >= 0 && out.dims.at[first] > 1)
            terms = part_of(terms, first, index.at[first], run_size(run, node->attr.size));
        array_set(&out, &index,
                  node->op == OP_SUM ? sum_of(&terms, NULL) : combined(&terms, node->op));
    }
    return out;
}

static Array dot(Run *run, const Node *node) {
    Array out = zeros(run, node);
    FOR_EACH_INDEX (index, out.dims) {
        Array a = fibre(*operand(run, node, 0), node->attr.axes, &index);
        Array b = fibre(*operand(run, node, 1), node->attr.axes, &index);
        array_set(&out, &index, sum_of(&a, &b));
    }
    return out;
}

static void pass_values_through(Run *run, const Node *node) {
    FOR_EACH (result, run->plans[node->id].results)
        run->values[result->id] = array_share(*operand(run, node, result->attr.index));
}

// Makes a case label of each elementwise op in the table, and nothing of the others.
#define OP(NAME, name, class, ...) IF_##class(case OP_##NAME:)
#define IF_MAP(label) label
#define IF_LEAF(label)
#define IF_VIEW(label)
#define IF_MOVE(label)
#define IF_REDUCE(label)
#define IF_PRODUCT(label)
#define IF_CONTROL(label)
#define IF_EFFECT(label)

void run_node(Run *run, const Node *node) {
    Array *out = &run->values[node->id];
    switch (node->op) {
#include "ir/ops.def"
        *out = elementwise(run, node);
        break;
    case OP_CONST: *out = filled(run, node, node->attr.value); break;
    case OP_SIZE:
        *out = filled(run, node, (Scalar){.integer = run_size(run, node->attr.size)});
        break;
    case OP_IOTA: *out = iota(run, node); break;
    case OP_LIBRARY: // only the CPU's passes make one
        job_fail(run->heap.job, FAILURE_INTERNAL,
                 "internal error: a library call cannot be interpreted");
    case OP_COMPOSITE:
    case OP_SAVED:
    case OP_RESHAPE: *out = reshape(run, node); break;
    case OP_BROADCAST: *out = broadcast(run, node); break;
    case OP_PERMUTE: *out = permute(run, node); break;
    case OP_SLICE: *out = slice(run, node); break;
    case OP_UNFOLD: *out = unfold(run, node); break;
    case OP_CONCAT: *out = concat(run, node); break;
    case OP_GATHER: *out = gather(run, node); break;
    case OP_SCATTER_ADD: *out = scatter_add(run, node); break;
    case OP_SUM:
    case OP_AMAX:
    case OP_AMIN: *out = reduce(run, node); break;
    case OP_DOT: *out = dot(run, node); break;
    case OP_SCAN: run_scan(run, node); break;
    case OP_CUSTOM_GRAD: pass_values_through(run, node); break;
    case OP_CHECK: run_check(run, node); break;
    case OP_PARAM:
    case OP_RESULT: break; // already set, by the caller or by the op with the body
    }
}
