// Contracts a * b + c to fma where nothing else uses the product. Any other product is marked as
// rounded, so that all its users see one value however often fusion computes it.
#include "passes/passes.h"

static bool is_contractible(const int *uses, const Node *node, const Node *user) {
    return node->op == OP_MUL && !node->attr.rounded && uses[node->id] == 1 &&
           node->region == user->region;
}

static Node *contract(Rewriter *rewriter, const Node *sum, int side) {
    Graph *graph = rewriter->graph;
    Node *a = rewritten(rewriter, sum->in[side]->in[0]);
    Node *b = rewritten(rewriter, sum->in[side]->in[1]);
    Node *c = rewritten(rewriter, sum->in[!side]);
    Node **negated = side ? &a : &c;
    if (sum->op == OP_SUB)
        *negated = build_unary(graph, OP_NEG, *negated);
    return build_ternary(graph, OP_FMA, a, b, c);
}

static Node *visit(Rewriter *rewriter, const Node *old) {
    const int *uses = rewriter->data;
    bool is_sum = (old->op == OP_ADD || old->op == OP_SUB) && dtype_is_float(old->dtype);
    for (int side = 0; side < 2 && is_sum; side++)
        if (is_contractible(uses, old->in[side], old))
            return contract(rewriter, old, side);
    Node *node = rewrite_copy(rewriter, old);
    node->attr.rounded |= old->op == OP_MUL && dtype_is_float(old->dtype) && uses[old->id] > 1;
    return node;
}

void pass_contract(Graph *graph, const Target *target) {
    (void)target;
    rewrite_graph(graph, visit, graph_count_uses(graph));
}
