#include "passes/gpu/kernels.h"
#include "passes/graph/products.h"

#include <math.h>

enum { FIRST_BF16_ARCH = 80 };

// A long reduction is done in parts if it has too few results for all multiprocessors. A block
// takes a row, or a warp's vectors of columns.
static const Size *part_length(const Target *target, const Node *node, int dim) {
    const Gpu *gpu = target->gpu;
    const GpuFigures *figures = gpu_figures(gpu);
    const Shape *shape = &node->in[0]->shape;
    SizePool *pool = shape->dims[dim]->pool;
    bool keeps_columns = !(node->attr.axes >> (shape->rank - 1) & 1);
    double blocks =
        ceil(shape_estimate(&node->shape) / (keeps_columns ? figures->columns_a_block : 1));
    const Size *each = size_constant(pool, 1);
    for (int d = 0; d < shape->rank; d++)
        each = node->attr.axes >> d & 1 ? size_mul(each, size_ceiling(shape->dims[d])) : each;
    double block_elements = shape_estimate(shape) / fmax(1, blocks);
    // Within a scan, parts would cost each step a launch or a grid barrier.
    bool is_long = size_is_constant(each) || node->region->depth > 0
                       ? block_elements > figures->long_reduction
                       : true;
    if (blocks < 1 || blocks >= gpu->multiprocessors || !is_long)
        return NULL;
    double slice = block_elements / size_estimate(shape->dims[dim]);
    const Size *parts = size_constant(
        pool, (int64_t)ceil(figures->parts_a_multiprocessor * gpu->multiprocessors / blocks));
    return size_max(size_constant(pool, (int64_t)ceil(figures->elements_a_block / fmax(1, slice))),
                    size_ceil_div(shape->dims[dim], parts));
}

// Before sm_80, neither cuBLAS nor the tensor cores have bf16.
static bool multiplies_narrow(const Target *target, DType dtype) {
    return dtype == DTYPE_F16 || target->gpu->arch >= FIRST_BF16_ARCH;
}

// One who chooses how scans run gets them as they are written.
static ChunkLimits chunk_limits(const Target *target, int64_t width, int components) {
    (void)width, (void)components;
    const Gpu *gpu = target->gpu;
    const GpuFigures *figures = gpu_figures(gpu);
    if (gpu->recurrence != RECURRENCE_AUTO)
        return (ChunkLimits){0};
    return (ChunkLimits){.lanes = (int64_t)gpu->multiprocessors * figures->resident_threads,
                         .few_steps = figures->few_linear_steps};
}

static ProductPlan plan_product(const Target *target, const Node *dot,
                                const RecurrencePlan *around) {
    bool calls_library = around ? around->calls_library_products : target->libraries != NULL;
    const Node *panel = dot->in[dot_panel(dot)], *other = dot->in[!dot_panel(dot)];
    return (ProductPlan){
        .method = calls_library ? PRODUCT_IN_LIBRARY : PRODUCT_IN_GROUPS,
        .library = calls_library ? "cuBLAS" : NULL,
        .operand_dtype = calls_library && dtype_is_half(other->dtype) ? other->dtype : panel->dtype,
        .sum_dtype = dot->dtype,
        .word_terms = 1,
        .panel_lanes = 1}; // a thread's lanes run along the depth instead
}

static SchedulePass *const passes[] = {
    gpu_merge_exponentials, // takes a softmax's two reductions in one pass
    gpu_make_matrices,      // copies the operands that cuBLAS cannot read as they are
    schedule_hoist_packing, // moves the packing of weights out of the way
    schedule_in_place,      // finds the states that need only one copy
    gpu_group,              // makes the kernels, and completes the plans of recurrences
    gpu_tile,               // gives each kernel its team and its tiles
    schedule_synchronize,   // places the barriers
    gpu_place_on_chip,      // gives each buffer its memory space
    schedule_allocate,      // lays out scratch
    gpu_distribute,         // shares each stage's points among the team's threads
    gpu_prefetch,           // marks the loads that are made early
    NULL,
};

const Policy gpu_policy = {
    .blocks_steps = false, // the larger a product is, the faster it runs
    .masks_parts = true,   // a stage of its own would make a team meet once more
    .rows_that_fill_a_tile = INT32_MAX,
    .part_length = part_length,
    .multiplies_narrow = multiplies_narrow,
    .chunk_limits = chunk_limits,
    .flushes_subnormals = false, // they cost a GPU nothing
    .copies_last_states = true,  // so that the states can stay on chip
    .plan_recurrence = gpu_plan_recurrence,
    .plan_product = plan_product,
    .passes = passes,
    .most_between_barriers = 1, // each launch waits for the one before it anyway
    .lower = gpu_lower,
};
