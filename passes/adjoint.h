// The backward walk over one region, which the files of differentiation share.
//
// It appends the backward nodes to the graph, where they use the forward ones freely. What is then
// saved and what is computed again is decided afterwards (passes/saving.h).
#ifndef FUSEC_PASSES_ADJOINT_H
#define FUSEC_PASSES_ADJOINT_H

#include "passes/passes.h"

// By node id: whether the node depends on a wanted parameter in a way that has a gradient.
typedef VEC(bool) Activity;

// A term of a node's gradient. With `via`, it is the gradient of that slice or result of the node.
typedef struct {
    Node *value;
    const Node *via;
} Contribution;
typedef VEC(Contribution) Contributions;

typedef struct {
    Graph *graph;
    Activity *activity;
    const Region *region;
    Contributions *contributions; // by id, for the nodes that there were at the start
    Nodes outside;                // those of enclosing regions that have any
} Adjoint;

// For the current region.
Adjoint adjoint_create(Graph *graph, Activity *activity);

void set_active(Job *job, Activity *activity, const Node *node);
void spread_activity(Job *job, Activity *activity, const Region *region);
bool is_active(const Adjoint *adjoint, const Node *node);

// Gradients of f16 and bf16 values are f32.
DType gradient_dtype(const Node *node);
Node *zero_gradient(Graph *graph, const Node *node);

// Adds a term to the node's gradient, if the node is active.
void contribute(Adjoint *adjoint, Node *node, Node *value);
void contribute_via(Adjoint *adjoint, const Node *via, Node *value);

// The sum of the terms so far: for the node, or for one of its results. NULL if there are none.
Node *gradient_of(Adjoint *adjoint, const Node *node);
Node *gradient_of_result(Adjoint *adjoint, const Node *owner, int index);
Node *or_zero(Graph *graph, Node *gradient, const Node *node);

// Passes the gradients back through these nodes, last first.
void adjoint_run(Adjoint *adjoint, Nodes nodes);

// A rewriter that copies nodes into the current region, and leaves what they take from the
// regions around `body` as it is.
Rewriter copier_create(Graph *graph, const Region *body, Visit *visit, void *data);

// passes/gradient_rules.c. For an op with a body, `gradient` is NULL.
void apply_gradient_rule(Adjoint *adjoint, Node *node, Node *gradient);

// passes/gradient_scan.c.
void differentiate_scan(Adjoint *adjoint, Node *scan);

#endif
