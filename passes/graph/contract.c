// Contracts a * b + c to fma where nothing else uses the product. Any other product is marked as
// rounded, so that all its users see one value however often fusion computes it.
#include "passes/graph/passes.h"

// By old id.
typedef struct {
    const int *uses;
    int *lateness; // the longest chain of operations from a state; 0 if there is none
} Contracting;

// An outer product that has been spelled out reaches its sum through a reshape.
static const Node *behind_reshape(const int *uses, const Node *node) {
    return node->op == OP_RESHAPE && uses[node->id] == 1 ? node->in[0] : node;
}

static bool is_contractible(const int *uses, const Node *node, const Node *user) {
    node = behind_reshape(uses, node);
    return node->op == OP_MUL && !node->attr.rounded && uses[node->id] == 1 &&
           node->region == user->region;
}

static Node *contract(Rewriter *rewriter, const Node *sum, int side) {
    Graph *graph = rewriter->graph;
    const Contracting *facts = rewriter->data;
    const Node *product = behind_reshape(facts->uses, sum->in[side]);
    Shape shape = sum->in[side]->shape;
    Node *a = build_reshape(graph, rewritten(rewriter, product->in[0]), shape);
    Node *b = build_reshape(graph, rewritten(rewriter, product->in[1]), shape);
    Node *c = rewritten(rewriter, sum->in[!side]);
    Node **negated = side ? &a : &c;
    if (sum->op == OP_SUB)
        *negated = build_unary(graph, OP_NEG, *negated);
    return build_ternary(graph, OP_FMA, a, b, c);
}

// Turns a + -b into a - b, with its operands in `in`. `simplify` leaves the first form for a state.
static Node as_difference(const Node *sum, const int *uses, Node **in) {
    bool subtracts = sum->op == OP_ADD && sum->in[1]->op == OP_NEG && uses[sum->in[1]->id] == 1;
    in[0] = sum->in[0];
    in[1] = subtracts ? sum->in[1]->in[0] : sum->in[1];
    return (Node){.op = subtracts ? OP_SUB : sum->op, .in = in};
}

static void note_lateness(int *lateness, const Node *node) {
    for (int i = 0; node->op != OP_SCAN && i < node->in_count; i++)
        if (lateness[node->in[i]->id] && lateness[node->in[i]->id] >= lateness[node->id])
            lateness[node->id] = lateness[node->in[i]->id] + 1;
    for (int i = 0; node->op == OP_SCAN && i < node->attr.states; i++)
        lateness[node->body->params.items[i]->id] = 1;
}

// Of two products, the one that waits longer for a state is contracted: the other is ready by then.
static Node *visit(Rewriter *rewriter, const Node *old) {
    const Contracting *facts = rewriter->data;
    note_lateness(facts->lateness, old);
    if ((old->op == OP_ADD || old->op == OP_SUB) && dtype_is_float(old->dtype)) {
        Node *in[2], sum = as_difference(old, facts->uses, in);
        int later = facts->lateness[in[1]->id] > facts->lateness[in[0]->id];
        for (int i = 0; i < 2; i++)
            if (is_contractible(facts->uses, in[later ^ i], old))
                return contract(rewriter, &sum, later ^ i);
    }
    Node *node = rewrite_copy(rewriter, old);
    node->attr.rounded |=
        old->op == OP_MUL && dtype_is_float(old->dtype) && facts->uses[old->id] > 1;
    return node;
}

void pass_contract(Graph *graph, const Target *target) {
    (void)target;
    Contracting facts = {graph_count_uses(graph), NEW_ARRAY(graph->job, int, graph->node_count)};
    rewrite_graph(graph, visit, &facts);
}
