// Where a product reads the operand that is not packed: as it lies, or from a copy.
//
// In a weight's gradient, each term of a sum is in another row of that operand. Those rows leave
// the cache if they are very many, or if they are the caller's, which no padding spreads over its
// sets. Such an operand is transposed first, a tile at a time.
#include "ir/graph/rewrite.h"
#include "passes/fusion/fusion.h"
#include "passes/graph/products.h"
#include "passes/schedule/view_index.h"

enum { LONG_SIDE = 128 }; // of a product, for a copy of its operand to cost little
enum { DEEP = 768 };      // a line for each of so many terms is more than the nearest cache holds

// The dimension along the rows of such an operand, or -1 if it is none.
static int dim_across_terms(const Fusion *fusion, const Node *dot) {
    const Node *scalars = dot->in[!dot_panel(dot)];
    const Target *target = fusion->schedule->target;
    double least_depth = is_callers(behind_views(scalars)) ? LONG_SIDE : DEEP;
    if (!target->policy->has_register_tiles || scalars->region != dot->region ||
        2 * shape_estimate(&scalars->shape) * dtype_bytes(scalars->dtype) <=
            (double)target->l2_bytes ||
        size_estimate(dot_depth(dot, fusion->sizes)) < least_depth ||
        size_estimate(dot->shape.dims[dot_lane_dim(dot)]) < LONG_SIDE)
        return -1;
    for (int d = 0; d < scalars->shape.rank; d++)
        if (!(dot->attr.axes >> d & 1) && size_estimate(scalars->shape.dims[d]) >= LONG_SIDE &&
            is_contiguous(fusion->schedule->graph, scalars, d))
            return d;
    return -1;
}

// Copies the operand so that this dimension comes first, and gives the load from that copy.
static Term *turned_scalar(Fusion *fusion, Stage *user, const Node *scalars, int dim,
                           const Size **index) {
    int rank = scalars->shape.rank;
    Shape shape = shape_insert(shape_remove(scalars->shape, dim), 0, scalars->shape.dims[dim]);
    Buffer *buffer = buffer_create(fusion->schedule, "turned", scalars->dtype, shape);
    Stage *copy = new_stage_over(fusion, STAGE_CLOSED, &shape, 0);
    Place written = {buffer, own_index(fusion, copy, &shape)},
          read = {buffer, index_copy(fusion->sizes, NULL, rank)};
    const Size **source = index_copy(fusion->sizes, NULL, rank);
    for (int d = 0; d < rank; d++) {
        int turned = d == dim ? 0 : d + (d < dim);
        source[d] = written.index[turned];
        read.index[turned] = index[d];
    }
    add_effect(fusion, copy,
               (Effect){.kind = EFFECT_STORE,
                        .node = scalars,
                        .in = {ask_for(fusion, copy, scalars, source, false)},
                        .place = written});
    Term load = {
        .kind = TERM_LOAD, .id = -1, .stage = user, .node = scalars, .index = index, .place = read};
    return job_copy(fusion->job, &load, 1, sizeof load);
}

Term *ask_for_scalar(Fusion *fusion, Stage *stage, const Node *dot, const Size **index) {
    const Node *scalars = dot->in[!dot_panel(dot)];
    int dim = dim_across_terms(fusion, dot);
    return dim >= 0 ? turned_scalar(fusion, stage, scalars, dim, index)
                    : ask_for(fusion, stage, scalars, index, true);
}
