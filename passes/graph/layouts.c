// Lets work on a transposed value run in the order in which its elements lie in memory.
//
// Later passes take the last dimension for the contiguous one. So an op that would read across
// memory gets its operands with their contiguous dimension last, and its result is turned back.
// Where the next op does the same, the two turns cancel.
#include "passes/graph/passes.h"
#include "passes/policy.h"

enum { ANY_DIM = -1 };

typedef struct {
    const Target *target;
    int *contiguous; // by old id: the dimension along which a node is quickest to read
} Layouts;

static int of_parameter(const Graph *graph, const Node *param) {
    const Size *const *strides = graph->parameters.items[param->attr.index].strides;
    for (int d = param->shape.rank - 1; strides && d >= 0; d--)
        if (size_is(size_resolve(strides[d]), 1) && !size_is(param->shape.dims[d], 1))
            return d;
    return shape_last_dim(&param->shape);
}

// Operands that disagree leave the usual order.
static int of_map(const Layouts *layouts, const Node *node) {
    int dim = ANY_DIM;
    for (int i = 0; i < node->in_count; i++) {
        int own = layouts->contiguous[node->in[i]->id];
        if (own != ANY_DIM && dim != ANY_DIM && own != dim)
            return shape_last_dim(&node->shape);
        dim = own == ANY_DIM ? dim : own;
    }
    return dim;
}

static int contiguous_dim(const Layouts *layouts, const Graph *graph, const Node *node) {
    OpClass class = op_info(node->op)->class;
    if (node->op == OP_PARAM)
        return of_parameter(graph, node);
    if (class == CLASS_LEAF || node->op == OP_BROADCAST)
        return ANY_DIM;
    if (class == CLASS_MAP)
        return of_map(layouts, node);
    int dim = node->in_count ? layouts->contiguous[node->in[0]->id] : ANY_DIM;
    for (int d = 0; node->op == OP_PERMUTE && d < node->shape.rank; d++)
        if (node->attr.order[d] == dim)
            return d;
    return node->op == OP_SLICE ? dim : shape_last_dim(&node->shape);
}

// Vectors along a short dimension would be mostly empty.
static bool is_across_memory(const Layouts *layouts, const Node *node) {
    int dim = layouts->contiguous[node->id];
    return dim != ANY_DIM && dim < shape_last_dim(&node->shape) &&
           size_estimate(node->shape.dims[dim]) * dtype_bytes(node->dtype) >=
               layouts->target->vector_bytes;
}

static Node *turned(Graph *graph, Node *x, const int *order) {
    if (x->op == OP_CONST || x->op == OP_SIZE)
        return graph_append_like(graph, x, NULL, build_permute(graph, x, order)->shape);
    int both[MAX_RANK];
    for (int d = 0; d < x->shape.rank; d++)
        both[d] = x->op == OP_PERMUTE ? x->attr.order[order[d]] : order[d];
    return build_permute(graph, x->op == OP_PERMUTE ? x->in[0] : x, both);
}

static Node *with_dim_last(Rewriter *rewriter, const Node *old, int dim) {
    Graph *graph = rewriter->graph;
    int rank = old->shape.rank, order[MAX_RANK] = {0}, back[MAX_RANK] = {0};
    Node model = *old, *in[3];
    model.attr.axes = 0;
    for (int d = 0; d < rank; d++) {
        order[d] = d == rank - 1 ? dim : d + (d >= dim);
        back[order[d]] = d;
        model.shape.dims[d] = old->shape.dims[order[d]];
        model.attr.axes |= (old->attr.axes >> order[d] & 1) << d;
    }
    for (int i = 0; i < old->in_count; i++)
        in[i] = turned(graph, rewritten(rewriter, old->in[i]), order);
    return build_permute(graph, graph_append_like(graph, &model, in, model.shape), back);
}

static Node *visit(Rewriter *rewriter, const Node *old) {
    const Layouts *layouts = rewriter->data;
    OpClass class = op_info(old->op)->class;
    const Node *walked = class == CLASS_REDUCE ? old->in[0] : old;
    bool turns = old->region->depth == 0 && (class == CLASS_MAP || class == CLASS_REDUCE) &&
                 is_across_memory(layouts, walked);
    return turns ? with_dim_last(rewriter, old, layouts->contiguous[walked->id])
                 : rewrite_copy(rewriter, old);
}

// Only a reduction gains: it decides the order of a kernel's loops, and of what they store.
static bool reduces_across_memory(const Layouts *layouts, const Region *region) {
    FOR_EACH (node, region->nodes)
        if (op_info(node->op)->class == CLASS_REDUCE && is_across_memory(layouts, node->in[0]))
            return true;
    return false;
}

void pass_layouts(Graph *graph, const Target *target) {
    if (!target->policy->follows_layouts)
        return;
    Layouts layouts = {target, NEW_ARRAY(graph->job, int, graph->node_count)};
    FOR_EACH (node, graph->body->nodes)
        layouts.contiguous[node->id] = contiguous_dim(&layouts, graph, node);
    if (!reduces_across_memory(&layouts, graph->body))
        return;
    rewrite_graph(graph, visit, &layouts);
    pass_dce(graph, target);
}
