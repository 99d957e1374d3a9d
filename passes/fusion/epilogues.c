// Making a product part of the stage that uses it, so that the stage is its epilogue.
#include "passes/fusion/fusion.h"
#include "passes/graph/products.h"
#include "passes/schedule/loop_nest.h"
#include "passes/schedule/view_index.h"

#include <math.h>
#include <string.h>

static unsigned axes_in(const Stage *stage, const Size *size) {
    unsigned axes = 0;
    for (int a = 0; a < stage->axis_count; a++)
        axes |= (unsigned)size_mentions(size, stage->axes[a].position) << a;
    return axes;
}

// The axes that the use's index follows in the dimensions along which this operand varies.
static unsigned operand_axes(const Term *use, int operand) {
    unsigned axes = 0;
    for (int d = 0; d < use->node->shape.rank; d++)
        if (!size_is(use->node->in[operand]->shape.dims[d], 1))
            axes |= axes_in(use->stage, use->index[d]);
    return axes;
}

ProductPlan plan_product(const Fusion *fusion, const Node *dot) {
    const Target *target = fusion->schedule->target;
    const Item *scan = fusion->scope->scan;
    return target->policy->plan_product(target, dot, scan ? &scan->recurrence : NULL);
}

bool stage_takes_product(const Fusion *fusion, const Stage *stage, const Node *dot) {
    return stage->kind == STAGE_PLAIN && !stage_reduces(stage) && stage->axis_count > 0 &&
           fusion->drafts.items[stage->id].scope == fusion->scope &&
           (stage->products.count == 0 || stage->products.items[0]->dot->dtype == dot->dtype);
}

const char *why_not_column(const Fusion *fusion, const Term *use) {
    const Stage *stage = use->stage;
    const Node *dot = use->node;
    if (use->addressed)
        return "another product reads it";
    if (!stage_takes_product(fusion, stage, dot))
        return stage_reduces(stage) ? "a reduction reads it" : "it is read in another loop";
    int panel = dot_panel(dot), last = stage->axis_count - 1;
    unsigned rows = 0;
    for (int d = 0; d < dot->shape.rank; d++) {
        rows |= size_is(dot->in[panel]->shape.dims[d], 1) ? axes_in(stage, use->index[d]) : 0;
        FOR_EACH (lookup, fusion->drafts.items[stage->id].lookups)
            if (size_mentions(use->index[d], lookup->variable))
                return "it is read through an index";
    }
    if (!(operand_axes(use, panel) >> last & 1) || operand_axes(use, !panel) >> last & 1 ||
        rows & operand_axes(use, panel))
        return "it is not read along its rows";
    double wanted = fmin(target_lanes(fusion->schedule->target, dot->dtype) / 4.0,
                         size_estimate(dot->shape.dims[dot_lane_dim(dot)]));
    return size_estimate(stage->axes[last].extent) < wanted
               ? "it is read in pieces too narrow for vectors"
               : NULL;
}

// The index in an operand of one term of the use's sum.
static const Size **operand_index(Fusion *fusion, const Term *use, int operand,
                                  const Size **depth) {
    const Shape *shape = &use->node->in[operand]->shape;
    const Size **index = index_copy(fusion->sizes, NULL, shape->rank);
    for (int d = 0; d < shape->rank; d++)
        if (!size_is(shape->dims[d], 1))
            index[d] = use->node->attr.axes >> d & 1 ? *depth++ : use->index[d];
    return index;
}

static const Size **scalar_index(Fusion *fusion, const Term *use, const Product *product) {
    const Size **depth = index_copy(fusion->sizes, NULL, product->depth_count);
    for (int k = 0; k < product->depth_count; k++)
        depth[k] = product->depth[k].position->size;
    return operand_index(fusion, use, !dot_panel(use->node), depth);
}

static Product *new_product(Fusion *fusion, const Term *use) {
    const Node *dot = use->node;
    Product *product = NEW(fusion->job, Product);
    product->dot = dot;
    product->plan = plan_product(fusion, dot);
    for (int d = 0; d < dot->shape.rank; d++) {
        const Size *extent = dot->in[0]->shape.dims[d];
        if (!(dot->attr.axes >> d & 1) || size_is(extent, 1))
            continue;
        const Atom *position = size_new_variable(
            fusion->sizes, job_format(fusion->job, "k%d", product->depth_count), extent);
        product->depth[product->depth_count++] =
            (Axis){.position = position, .extent = extent, .reduced = true};
    }
    product->scalar = ask_for_scalar(fusion, use->stage, dot, scalar_index(fusion, use, product));
    VEC_PUSH(fusion->job, use->stage->products, product);
    return product;
}

static Product *product_for(Fusion *fusion, const Term *use) {
    size_t bytes = (size_t)use->node->shape.rank * sizeof(Size *);
    FOR_EACH (product, use->stage->products)
        if (product->dot == use->node &&
            memcmp(scalar_index(fusion, use, product), product->scalar->index, bytes) == 0)
            return product;
    return new_product(fusion, use);
}

static bool follows_step(const Product *product, const Atom *step) {
    const Node *panel = product->dot->in[dot_panel(product->dot)];
    const Stage *stage = product->scalar->stage;
    for (int a = 0; a < stage->axis_count; a++)
        if (product->panel_axes >> a & 1 && size_mentions(stage->axes[a].extent, step))
            return true;
    for (int d = 0; d < panel->shape.rank; d++)
        FOR_EACH (use, product->columns)
            if (!size_is(panel->shape.dims[d], 1) && size_mentions(use->index[d], step))
                return true;
    return false;
}

// The outermost scope in which the panel can be packed.
static Scope *packing_scope(const Fusion *fusion, const Product *product) {
    const Region *home = product->dot->in[dot_panel(product->dot)]->region;
    Scope *scope = fusion->scope;
    while (scope->region != home && !follows_step(product, scope->scan->step))
        scope = scope->outer;
    return scope;
}

// A panel's dimensions, as the stage that packs it and the product that reads it each index them.
typedef struct {
    Shape shape;
    const Size *written[MAX_RANK], *read[MAX_RANK];
    const Size *for_axis[MAX_AXES]; // the packing stage's index for each axis of the product's
    const Stage *user;
} Layout;

static void add_dim(Layout *layout, const Size *size, const Size *written, const Size *read) {
    layout->shape = shape_insert(layout->shape, layout->shape.rank, size);
    layout->written[layout->shape.rank - 1] = written;
    layout->read[layout->shape.rank - 1] = read;
}

static const Size *in_packing_stage(const Atom *symbol, void *data) {
    const Layout *layout = data;
    for (int a = 0; a < layout->user->axis_count; a++)
        if (layout->user->axes[a].position == symbol)
            return layout->for_axis[a];
    return NULL;
}

// Gives the packing stage's index along each axis of the depth, for the first term of a word.
static const Size **add_depth(Fusion *fusion, Stage *stage, Product *product, Layout *layout) {
    const Size **index = index_copy(fusion->sizes, NULL, product->depth_count);
    for (int k = 0; k < product->depth_count; k++) {
        int terms = k == product->depth_count - 1 ? product->plan.word_terms : 1;
        const Size *words =
            size_ceil_div(product->depth[k].extent, size_constant(fusion->sizes, terms));
        const Size *word = add_axis(fusion, stage, words, false);
        product->word = terms == 1 ? product->depth[k].position
                                   : size_new_variable(fusion->sizes, "word", words);
        add_dim(layout, words, word, product->word->size);
        index[k] = size_times(word, terms);
    }
    return index;
}

// A last word that is short is filled up with the last term again.
static const Size **term_of_word(Fusion *fusion, const Product *product, const Size **first,
                                 int term) {
    const Size **index = index_copy(fusion->sizes, first, product->depth_count);
    int last = product->depth_count - 1;
    if (term == 0)
        return index;
    const Size *extent = product->depth[last].extent;
    index[last] = size_plus(first[last], term);
    if (!is_multiple(extent, product->plan.word_terms))
        index[last] = size_min(index[last], size_plus(extent, -1));
    return index;
}

static void pack_element(Fusion *fusion, Stage *stage, const Term *use, const Size **depth,
                         Layout *layout) {
    const Node *panel = use->node->in[dot_panel(use->node)];
    const Size **index = operand_index(fusion, use, dot_panel(use->node), depth);
    for (int d = 0; d < panel->shape.rank; d++)
        index[d] = size_map(fusion->sizes, index[d], in_packing_stage, layout);
    Place place = {use->product->panel.buffer,
                   index_copy(fusion->sizes, layout->written, layout->shape.rank)};
    add_effect(fusion, stage,
               (Effect){.kind = EFFECT_STORE,
                        .node = panel,
                        .in = {ask_for(fusion, stage, panel, index, false)},
                        .place = place});
}

// A panel is [batch axes..., vector, column, depth axes..., lane], so each column's vectors are
// one stream, whatever tile reads them. Each lane holds a word. The sums of lanes past the end are
// never stored, so those may hold anything.
static void pack(Fusion *fusion, Product *product) {
    const Stage *user = product->scalar->stage;
    const ProductPlan *plan = &product->plan;
    Stage *stage = new_stage(fusion, packing_scope(fusion, product), STAGE_PACK);
    stage->word_terms = plan->word_terms;
    Layout layout = {.user = user};
    int last = user->axis_count - 1;
    for (int a = 0; a < last; a++) {
        if (product->panel_axes >> a & 1) {
            layout.for_axis[a] = add_axis(fusion, stage, user->axes[a].extent, false);
            add_dim(&layout, user->axes[a].extent, layout.for_axis[a],
                    user->axes[a].position->size);
        }
    }
    const Size *zero = size_constant(fusion->sizes, 0),
               *lanes = size_constant(fusion->sizes, plan->panel_lanes),
               *width = user->axes[last].extent;
    const Size *vectors = size_ceil_div(width, lanes),
               *columns = size_constant(fusion->sizes, product->columns.count);
    const Size *vector = add_axis(fusion, stage, vectors, false), *first = size_mul(vector, lanes);
    product->vector = size_new_variable(fusion->sizes, "vector", vectors);
    product->column = size_new_variable(fusion->sizes, "column", columns);
    add_dim(&layout, vectors, vector, product->vector->size);
    int column_dim = layout.shape.rank;
    add_dim(&layout, columns, NULL, product->column->size);
    const Size **depth = add_depth(fusion, stage, product, &layout);
    const Size *lane =
        plan->panel_lanes == 1
            ? zero
            : add_axis(fusion, stage, size_min(lanes, size_sub(width, first)), false);
    add_dim(&layout, size_times(lanes, plan->word_terms), NULL, zero);
    layout.for_axis[last] = size_add(first, lane);

    product->panel =
        (Place){buffer_create(fusion->schedule, "panel", plan->operand_dtype, layout.shape),
                index_copy(fusion->sizes, layout.read, layout.shape.rank)};
    FOR_EACH (use, product->columns) {
        layout.written[column_dim] = size_constant(fusion->sizes, use_index);
        for (int term = 0; term < plan->word_terms; term++) {
            layout.written[layout.shape.rank - 1] =
                size_plus(size_times(lane, plan->word_terms), term);
            pack_element(fusion, stage, use, term_of_word(fusion, product, depth, term), &layout);
        }
    }
}

void make_columns(Fusion *fusion, Terms uses) {
    FOR_EACH (use, uses) {
        use->kind = TERM_PRODUCT;
        use->product = product_for(fusion, use);
        use->column = use->product->columns.count;
        use->product->panel_axes |= operand_axes(use, dot_panel(use->node));
        VEC_PUSH(fusion->job, use->product->columns, use);
    }
    FOR_EACH (use, uses)
        if (use->column == 0)
            pack(fusion, use->product);
}
