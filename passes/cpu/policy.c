#include "passes/cpu/cpu.h"
#include "passes/graph/products.h"

// Reductions in parts: a long one with too few results to share among the threads, and one down the
// columns of a large array.

enum { LONG_REDUCTION = 1 << 15, PARTS_A_THREAD = 4, RESULTS_A_THREAD = 32 };

// Columns are reduced a few vectors at a time, so each row is a stream of memory. Only so many
// streams are fetched ahead.
enum { STREAMS = 16, LONG_ROW_BYTES = 512 };

static bool strides_through_memory(const Node *node, const Target *target) {
    const Shape *shape = &node->in[0]->shape;
    double bytes = dtype_bytes(node->dtype),
           rows = shape_estimate(shape) / shape_estimate(&node->shape);
    return node->attr.axes >> (shape->rank - 1) == 0 && rows >= STREAMS * STREAMS &&
           shape_estimate(&node->shape) * bytes >= LONG_ROW_BYTES &&
           shape_estimate(shape) * bytes > 2 * (double)target->l2_bytes;
}

static bool starves_threads(const Node *node, const Target *target) {
    const Shape *shape = &node->in[0]->shape;
    // Rows are shared one by one, but columns only a few vectors at a time.
    bool keeps_columns = !(node->attr.axes >> (shape->rank - 1) & 1);
    double shares = shape_estimate(&node->shape) / (keeps_columns ? RESULTS_A_THREAD : 1);
    bool is_long = shape_estimate(shape) >= LONG_REDUCTION ||
                   !size_is_constant(size_ceiling(shape_elements(shape->dims[0]->pool, shape)));
    return shares < target->threads && is_long &&
           size_estimate(shape->dims[__builtin_ctz(node->attr.axes)]) >= target->threads;
}

static const Size *part_length(const Target *target, const Node *node, int dim) {
    const Size *length = node->in[0]->shape.dims[dim];
    SizePool *pool = length->pool;
    if (strides_through_memory(node, target)) {
        double rows_a_step = shape_estimate(&node->in[0]->shape) / shape_estimate(&node->shape) /
                             size_estimate(length);
        return size_constant(pool, rows_a_step < STREAMS ? STREAMS / (int)rows_a_step : 1);
    }
    if (target->threads == 1 || !starves_threads(node, target))
        return NULL;
    return size_max(
        size_constant(pool, 1),
        size_ceil_div(length, size_constant(pool, (int64_t)PARTS_A_THREAD * target->threads)));
}

// Linear recurrences in chunks. Each step then runs twice, once in f64, which the chunks that share
// a vector only make up for. So the gain is from the threads.

enum {
    CHUNKS_A_THREAD = 4,      // each is a stream of memory for every sequence
    LEAST_ELEMENTS = 1 << 16, // of a sequence that is worth waking threads for
    MOST_LANES = 8,
    LEAST_STEPS_A_CHUNK = 128,
};

// On one thread, chunks of two lanes take up to 1.6 times as long as the steps in order, those of
// one lane twice, and others up to 4 times. A wider step is bound by memory, which they read twice.
static bool gains_from_chunks(const Target *target, int64_t width, int components) {
    int least_threads = width > 2 || components > 2 ? 8 : width == 2 ? 2 : 4;
    return width > 0 && width <= MOST_LANES && target->threads >= least_threads;
}

static ChunkLimits chunk_limits(const Target *target, int64_t width, int components) {
    if (!gains_from_chunks(target, width, components))
        return (ChunkLimits){0};
    int64_t fit = target_lanes(target, DTYPE_F32) / width;
    int count = target->threads * (int)(fit > CHUNKS_A_THREAD ? CHUNKS_A_THREAD
                                        : fit > 1             ? fit
                                                              : 1);
    return (ChunkLimits){.count = count,
                         .few_steps = (int)(LEAST_ELEMENTS / width) + count * LEAST_STEPS_A_CHUNK};
}

// Plans.

// Grouping takes the scan out of its kernel if that would starve the threads.
static RecurrencePlan plan_recurrence(const Target *target, const Node *scan,
                                      const RecurrencePlan *around) {
    (void)target, (void)scan, (void)around;
    return (RecurrencePlan){.kind = RECURRENCE_BLOCK};
}

// passes/products/operands.c has given the operands the types that the target's instruction takes.
static Dot dot_for(const Node *scalar) {
    return scalar->dtype == DTYPE_I16    ? DOT_I16
           : scalar->dtype == DTYPE_U8   ? DOT_U8
           : scalar->dtype == DTYPE_I8   ? DOT_I8
           : scalar->dtype == DTYPE_BF16 ? DOT_BF16
                                         : 0;
}

// The code for a last word that is short must know how short.
static bool comes_in_words(const Node *dot, int terms) {
    const Shape *shape = &dot->in[0]->shape;
    for (int d = shape->rank - 1; d >= 0; d--)
        if (dot->attr.axes >> d & 1 && !size_is(shape->dims[d], 1))
            return size_is_constant(
                size_mod(shape->dims[d], size_constant(shape->dims[d]->pool, terms)));
    return false;
}

// Even without an instruction for them, a pair of bf16 is quicker to widen than two single ones.
static ProductPlan plan_product(const Target *target, const Node *dot,
                                const RecurrencePlan *around) {
    (void)around;
    const Node *panel = dot->in[dot_panel(dot)], *scalar = dot->in[!dot_panel(dot)];
    int lanes = target_lanes(target, dot->dtype);
    int terms = dot_for(scalar)                           ? 4 / dtype_bytes(scalar->dtype)
                : panel->dtype == DTYPE_BF16 && lanes > 1 ? 2
                                                          : 1;
    bool has_words = terms > 1 && comes_in_words(dot, terms);
    return (ProductPlan){.method = PRODUCT_IN_REGISTER_TILES,
                         .operand_dtype = panel->dtype,
                         .sum_dtype = dot->dtype,
                         .panel_lanes = lanes,
                         .word_terms = has_words ? terms : 1,
                         .dot = has_words ? dot_for(scalar) : 0};
}

static SchedulePass *const passes[] = {
    schedule_hoist_packing,    // moves the packing of weights out of the way
    schedule_in_place,         // finds the states that need only one copy
    cpu_group,                 // makes the kernels
    cpu_tile,                  // sizes their tiles
    schedule_synchronize,      // places the barriers
    cpu_place_buffers,         // gives each buffer its memory space
    schedule_allocate,         // lays out scratch
    cpu_vectorize,             // orders each stage's loops, and picks the one for vectors
    cpu_choose_register_tiles, // completes the plans of products
    cpu_find_branches,         // finds work that can be skipped
    cpu_prefetch,              // marks loads that fetch ahead
    cpu_choose_float_modes,    // says where subnormal numbers are flushed
    NULL,
};

const Policy cpu_policy = {
    .blocks_steps = true,
    .has_register_tiles = true,
    .follows_layouts = true,
    .rows_that_fill_a_tile = 8,
    .part_length = part_length,
    .chunk_limits = chunk_limits,
    .flushes_subnormals = true,
    .sums_in_memory = true,
    .skips_scans = true,
    .has_rings = true,
    .yields_transposed = true,
    .copies_last_states = false,
    .plan_recurrence = plan_recurrence,
    .plan_product = plan_product,
    .passes = passes,
    .most_between_barriers = 32, // which bounds the time to look for conflicts
    .lower = cpu_lower,
};
