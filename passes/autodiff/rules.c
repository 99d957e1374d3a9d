// The gradient rules that ir/ops.def names. In each, z is the node, a and b are its operands, and
// dz is its gradient. A rule may build a gradient that nobody wants; dead code removal drops it.
#include "passes/autodiff/adjoint.h"
#include "passes/autodiff/gradient.h"

#include <math.h>

typedef struct {
    Adjoint *adjoint;
    Graph *graph;
    Node *z, *a, *b, *dz;
} Rule;

static Node *number(Rule r, double value) {
    return build_like(r.graph, r.dz, value);
}

static Node *unary(Rule r, Op op, Node *x) {
    return build_unary(r.graph, op, x);
}

static Node *binary(Rule r, Op op, Node *x, Node *y) {
    return build_binary(r.graph, op, x, y);
}

static Node *times(Rule r, Node *x, Node *y) {
    return binary(r, OP_MUL, x, y);
}

static Node *where(Rule r, Node *condition, Node *x, Node *y) {
    return build_ternary(r.graph, OP_SELECT, condition, x, y);
}

static void give(Rule r, Node *operand, Node *gradient) {
    contribute(r.adjoint, operand, gradient);
}

// For a function of one operand.
static void slope_is(Rule r, Node *slope) {
    give(r, r.a, times(r, r.dz, slope));
}

// Elementwise.

static void rule_neg(Rule r) {
    give(r, r.a, unary(r, OP_NEG, r.dz));
}

static void rule_abs(Rule r) {
    Node *zero = number(r, 0);
    Node *if_not_positive = where(r, binary(r, OP_LT, r.a, zero), unary(r, OP_NEG, r.dz), zero);
    give(r, r.a, where(r, binary(r, OP_LT, zero, r.a), r.dz, if_not_positive));
}

static void rule_sqrt(Rule r) {
    give(r, r.a, binary(r, OP_DIV, times(r, r.dz, number(r, 0.5)), r.z));
}

static void rule_exp(Rule r) {
    slope_is(r, r.z);
}

static void rule_expm1(Rule r) {
    slope_is(r, binary(r, OP_ADD, r.z, number(r, 1)));
}

static void rule_log(Rule r) {
    give(r, r.a, binary(r, OP_DIV, r.dz, r.a));
}

static void rule_log1p(Rule r) {
    give(r, r.a, binary(r, OP_DIV, r.dz, binary(r, OP_ADD, r.a, number(r, 1))));
}

static void rule_sin(Rule r) {
    slope_is(r, unary(r, OP_COS, r.a));
}

static void rule_cos(Rule r) {
    slope_is(r, unary(r, OP_NEG, unary(r, OP_SIN, r.a)));
}

static void rule_erf(Rule r) {
    Node *bell = unary(r, OP_EXP, unary(r, OP_NEG, times(r, r.a, r.a)));
    slope_is(r, times(r, bell, number(r, M_2_SQRTPI)));
}

static void rule_tanh(Rule r) {
    slope_is(r, binary(r, OP_SUB, number(r, 1), times(r, r.z, r.z)));
}

static void rule_sigmoid(Rule r) {
    slope_is(r, times(r, r.z, binary(r, OP_SUB, number(r, 1), r.z)));
}

static void rule_cast(Rule r) {
    give(r, r.a, build_cast(r.graph, r.dz, gradient_dtype(r.a)));
}

static void rule_add(Rule r) {
    give(r, r.a, r.dz);
    give(r, r.b, r.dz);
}

static void rule_sub(Rule r) {
    give(r, r.a, r.dz);
    give(r, r.b, unary(r, OP_NEG, r.dz));
}

static void rule_mul(Rule r) {
    give(r, r.a, times(r, r.dz, r.b));
    give(r, r.b, times(r, r.dz, r.a));
}

static void rule_fma(Rule r) {
    rule_mul(r);
    give(r, r.z->in[2], r.dz);
}

static void rule_div(Rule r) {
    Node *da = binary(r, OP_DIV, r.dz, r.b);
    give(r, r.a, da);
    give(r, r.b, unary(r, OP_NEG, times(r, da, r.z)));
}

static void rule_mod(Rule r) {
    give(r, r.a, r.dz);
    give(r, r.b, unary(r, OP_NEG, times(r, r.dz, binary(r, OP_FLOORDIV, r.a, r.b))));
}

// As in PyTorch, a ** 0 is flat in a, and 0 ** b is flat in b where it is finite.
static void rule_pow(Rule r) {
    Node *zero = number(r, 0);
    Node *lower_power = binary(r, OP_POW, r.a, binary(r, OP_SUB, r.b, number(r, 1)));
    give(r, r.a,
         where(r, binary(r, OP_EQ, r.b, zero), zero, times(r, r.dz, times(r, r.b, lower_power))));
    Node *flat = binary(r, OP_AND, binary(r, OP_EQ, r.a, zero), binary(r, OP_LE, zero, r.b));
    give(r, r.b, times(r, r.dz, where(r, flat, zero, times(r, r.z, unary(r, OP_LOG, r.a)))));
}

// Ties share equally.
static void rule_extreme(Rule r) {
    Node *share = where(r, binary(r, OP_EQ, r.a, r.b), times(r, r.dz, number(r, 0.5)), r.dz);
    Node *less = binary(r, OP_LT, r.a, r.b), *greater = binary(r, OP_LT, r.b, r.a);
    give(r, r.a, where(r, r.z->op == OP_MAX ? less : greater, number(r, 0), share));
    give(r, r.b, where(r, r.z->op == OP_MAX ? greater : less, number(r, 0), share));
}

static void rule_select(Rule r) {
    give(r, r.z->in[1], where(r, r.a, r.dz, number(r, 0)));
    give(r, r.z->in[2], where(r, r.a, number(r, 0), r.dz));
}

// Views and moves.

static void rule_reshape(Rule r) {
    give(r, r.a, build_reshape(r.graph, r.dz, r.a->shape));
}

// The dimensions in which `small` was broadcast to `large`.
static unsigned grown_dims(const Shape *small, const Shape *large) {
    unsigned dims = 0;
    for (int d = 0; d < small->rank; d++)
        dims |= (unsigned)(size_is(small->dims[d], 1) && !size_is(large->dims[d], 1)) << d;
    return dims;
}

static void rule_broadcast(Rule r) {
    give(r, r.a, build_reduce(r.graph, OP_SUM, r.dz, grown_dims(&r.a->shape, &r.z->shape)));
}

static void rule_permute(Rule r) {
    int inverse[MAX_RANK];
    for (int d = 0; d < r.z->shape.rank; d++)
        inverse[r.z->attr.order[d]] = d;
    give(r, r.a, build_permute(r.graph, r.dz, inverse));
}

// Each element's index along `dim`, times the op's step.
static Node *stepped_index(Rule r, Shape shape, int dim) {
    Node *step = build_const(r.graph, DTYPE_I64, shape, (Scalar){.integer = r.z->attr.step});
    return times(r, build_iota(r.graph, shape, dim), step);
}

static void rule_slice(Rule r) {
    const Attributes *attr = &r.z->attr;
    const Size *count = r.z->shape.dims[attr->dim], *size = r.a->shape.dims[attr->dim];
    if (size_is(count, 0))
        return;
    if (attr->step == 1) {
        contribute_via(r.adjoint, r.z, r.dz);
    } else if (attr->step == -1 && size_equal(count, size)) {
        give(r, r.a, build_slice(r.graph, r.dz, attr->dim, attr->size, count, -1));
    } else {
        Node *index = binary(r, OP_ADD, stepped_index(r, r.z->shape, attr->dim),
                             build_size(r.graph, r.z->shape, attr->size));
        give(r, r.a, build_scatter_add(r.graph, r.dz, attr->dim, index, size));
    }
}

// Windows overlap, so their elements are laid end to end and scattered.
static void rule_unfold(Rule r) {
    int dim = r.z->attr.dim, last = r.a->shape.rank, order[MAX_RANK];
    for (int d = 0; d <= last; d++)
        order[d] = d <= dim ? d : d == dim + 1 ? last : d - 1;
    Node *windows = build_permute(r.graph, r.dz, order);
    Node *index = binary(r, OP_ADD, stepped_index(r, windows->shape, dim),
                         build_iota(r.graph, windows->shape, dim + 1));
    Shape flat = shape_with(r.a->shape, dim, size_mul(r.z->shape.dims[dim], r.z->shape.dims[last]));
    give(r, r.a,
         build_scatter_add(r.graph, build_reshape(r.graph, windows, flat), dim,
                           build_reshape(r.graph, index, flat), r.a->shape.dims[dim]));
}

static void rule_concat(Rule r) {
    int dim = r.z->attr.dim;
    const Size *start = size_constant(r.graph->sizes, 0);
    for (int i = 0; i < r.z->in_count; i++) {
        const Size *count = r.z->in[i]->shape.dims[dim];
        give(r, r.z->in[i], build_slice(r.graph, r.dz, dim, start, count, 1));
        start = size_add(start, count);
    }
}

static void rule_gather(Rule r) {
    Node *index = r.b->op == OP_BROADCAST ? r.b->in[0] : r.b;
    contribute_scattered(r.adjoint, r.a, r.dz, r.z->attr.dim, index);
}

static void rule_scatter_add(Rule r) {
    give(r, r.a, build_gather(r.graph, r.dz, r.z->attr.dim, r.b));
}

// Reductions and products.

static void rule_sum(Rule r) {
    JOB_ASSERT(r.graph->job, !r.z->attr.size);
    give(r, r.a, build_broadcast(r.graph, r.dz, r.a->shape));
}

// Ties share equally.
static void rule_extremum(Rule r) {
    JOB_ASSERT(r.graph->job, !r.z->attr.size);
    Node *chosen = binary(r, OP_EQ, r.a, build_broadcast(r.graph, r.z, r.a->shape));
    Node *count =
        build_reduce(r.graph, OP_SUM, build_cast(r.graph, chosen, r.z->dtype), r.z->attr.axes);
    Node *share = build_broadcast(r.graph, binary(r, OP_DIV, r.dz, count), r.a->shape);
    give(r, r.a, where(r, chosen, share, build_like(r.graph, share, 0)));
}

static void give_product(Rule r, Node *operand, Node *other) {
    Node *dot = build_dot_like(r.graph, r.z, r.dz, other, grown_dims(&operand->shape, &r.z->shape));
    dot->attr.rounded = dot->narrow != 0;
    give(r, operand, dot);
}

static void rule_dot(Rule r) {
    give_product(r, r.a, r.b);
    give_product(r, r.b, r.a);
}

// Ops with a body.

static void rule_result(Rule r) {
    contribute_via(r.adjoint, r.z, r.dz);
}

static void rule_scan(Rule r) {
    differentiate_scan(r.adjoint, r.z);
}

// The body gets the op's own results, so that a second derivative also follows the definition.
static void rule_custom_grad(Rule r) {
    const Region *body = r.z->body;
    int values = r.z->attr.states;
    Rewriter copier = copier_create(r.graph, body, rewrite_copy, NULL);
    for (int i = 0; i < values; i++) {
        copier.map[body->params.items[i]->id] = build_result(r.graph, r.z, i);
        copier.map[body->params.items[values + i]->id] =
            or_zero(r.graph, gradient_of_result(r.adjoint, r.z, i), r.z->in[i]);
    }
    rewrite_nodes(&copier, body);
    FOR_EACH (output, body->outputs)
        give(r, r.z->in[values + output_index], rewritten(&copier, output));
}

// Each op has a rule, or a reason to have none.
#define rule_leaf NULL, "it has no operands"
#define rule_discrete NULL, "it gives no float, or takes none"
#define rule_flat NULL, "its slope is zero wherever it has one"
#define rule_late NULL, "it is made only after differentiation"
#define rule_stop NULL, "stopping the gradient is its purpose"

static const struct {
    void (*apply)(Rule);
    const char *reason;
} rules[OP_COUNT] = {
#define OP(NAME, name, class, arity, types, cost, attributes, shape_rule, gradient_rule) \
    {.apply = rule_##gradient_rule},
#include "ir/ops.def"
#undef OP
};

const char *op_without_gradient(Op op) {
    return rules[op].reason;
}

void apply_gradient_rule(Adjoint *adjoint, Node *node, Node *gradient) {
    Node *a = node->in_count > 0 ? node->in[0] : NULL, *b = node->in_count > 1 ? node->in[1] : NULL;
    rules[node->op].apply((Rule){adjoint, adjoint->graph, node, a, b, gradient});
}
