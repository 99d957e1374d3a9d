#include "passes/attention/match.h"

#include "ir/graph/rewrite.h"

enum { MOST_FACTORS = 16 }; // which bounds the search

typedef struct {
    Job *job;
    const Node *scan, *state, *next;
    unsigned *follows;
    Match match;
} Matching;

static unsigned follows_of(const Matching *matching, const Node *node) {
    return node->region == matching->scan->body ? matching->follows[node->id] : 0;
}

// Dimensions.

static Factor as_it_is(const Node *node) {
    Factor factor = {.node = node};
    for (int d = 0; d < node->shape.rank; d++)
        factor.dims.of[d] = size_is(node->shape.dims[d], 1) ? NO_DIM : d;
    return factor;
}

static unsigned dims_of(Factor factor) {
    unsigned dims = 0;
    for (int d = 0; d < factor.node->shape.rank; d++)
        dims |= factor.dims.of[d] == NO_DIM ? 0 : 1U << factor.dims.of[d];
    return dims;
}

// Of an op that keeps each dimension in its place.
static Factor operand_of(Factor factor, int operand) {
    factor.divides ^= factor.node->op == OP_DIV && operand == 1;
    factor.node = factor.node->in[operand];
    for (int d = 0; d < factor.node->shape.rank; d++)
        if (size_is(factor.node->shape.dims[d], 1))
            factor.dims.of[d] = NO_DIM;
    return factor;
}

static Factor before_permute(Factor factor) {
    Factor source = {.node = factor.node->in[0], .divides = factor.divides};
    for (int d = 0; d < factor.node->shape.rank; d++)
        source.dims.of[factor.node->attr.order[d]] = factor.dims.of[d];
    return source;
}

// It has no node unless the reshape only adds or drops dimensions of size 1.
static Factor before_reshape(Factor factor) {
    Factor source = as_it_is(factor.node->in[0]);
    source.divides = factor.divides;
    const Shape *from = &source.node->shape, *to = &factor.node->shape;
    for (int d = 0, at = 0; d < from->rank; d++) {
        if (source.dims.of[d] == NO_DIM)
            continue;
        while (at < to->rank && size_is(to->dims[at], 1))
            at++;
        if (at == to->rank || to->dims[at] != from->dims[d])
            return (Factor){0};
        source.dims.of[d] = factor.dims.of[at++];
    }
    return source;
}

static Factor behind_plain_views(Factor factor) {
    for (;;) {
        Op op = factor.node->op;
        Factor source = op == OP_BROADCAST ? operand_of(factor, 0)
                        : op == OP_PERMUTE ? before_permute(factor)
                        : op == OP_RESHAPE ? before_reshape(factor)
                                           : (Factor){0};
        if (!source.node)
            return factor;
        factor = source;
    }
}

// Factors.

static bool has_elements_of(const Node *a, const Shape *b) {
    SizePool *pool = b->dims[0]->pool;
    return shape_elements(pool, &a->shape) == shape_elements(pool, b);
}

// A dot of one term is an outer product.
static bool multiplies(const Node *node) {
    if (node->op != OP_DOT)
        return node->op == OP_MUL || node->op == OP_DIV;
    Shape domain = dot_domain(node->in[0], node->in[1]);
    return shape_equal(&domain, &node->shape);
}

// Takes products apart for as long as they are as large as the state.
static Factors factors_of(const Matching *matching, Factor root) {
    Factors factors = {0};
    VEC_PUSH(matching->job, factors, root);
    for (int i = 0; i < factors.count && factors.count <= MOST_FACTORS;) {
        Factor factor = factors.items[i] = behind_plain_views(factors.items[i]);
        if (!multiplies(factor.node) || !has_elements_of(factor.node, &matching->state->shape)) {
            i++;
            continue;
        }
        factors.items[i] = operand_of(factor, 0);
        VEC_PUSH(matching->job, factors, operand_of(factor, 1));
    }
    for (int i = 0; i < factors.count; i++)
        for (int d = 0; d < MAX_RANK && factors.items[i].node->op == OP_CONST; d++)
            factors.items[i].dims.of[d] = NO_DIM;
    return factors;
}

// Takes the one factor that is this node off the list. It has no node if there is none.
static Factor take(Factors *factors, const Node *node) {
    for (int i = 0; i < factors->count; i++) {
        Factor factor = factors->items[i];
        if (factor.node == node && !factor.divides) {
            factors->items[i] = factors->items[--factors->count];
            return factor;
        }
    }
    return (Factor){0};
}

static unsigned value_dim(const Matching *matching) {
    return 1U << (matching->state->shape.rank - 1 - matching->match.is_transposed);
}

static unsigned key_dim(const Matching *matching) {
    return 1U << (matching->state->shape.rank - 2 + matching->match.is_transposed);
}

// A factor of the outer product that runs along V goes to the values. The inverse of a gate would
// be rounded alike in every step.
static bool add_factors(Matching *matching, Factors factors, AttentionInput input) {
    for (int i = 0; i < factors.count; i++) {
        Factor factor = factors.items[i];
        bool is_value = dims_of(factor) & value_dim(matching);
        if (follows_of(matching, factor.node) || (factor.divides && input == GATE) ||
            (is_value && (input != KEY || dims_of(factor) & key_dim(matching))))
            return false;
        VEC_PUSH(matching->job, matching->match.factors[is_value ? VALUE : input], factor);
    }
    return true;
}

// The step.

static bool match_update(Matching *matching) {
    Factor next = as_it_is(matching->next);
    Factors terms[] = {factors_of(matching, operand_of(next, 0)),
                       factors_of(matching, operand_of(next, 1))};
    matching->match.subtracts = matching->next->op == OP_SUB;
    for (int kept = 0; kept < (matching->match.subtracts ? 1 : 2); kept++) {
        Factor state = take(&terms[kept], matching->state);
        for (int d = 0; state.node && d < state.node->shape.rank; d++)
            if (state.dims.of[d] != next.dims.of[d])
                return false;
        if (state.node)
            return add_factors(matching, terms[kept], GATE) &&
                   add_factors(matching, terms[!kept], KEY);
    }
    return false;
}

// From the dimensions of the output's terms to those of the state, which `next` has among them.
static Factor in_state_dims(Factor factor, Factor next) {
    Factor renamed = factor;
    for (int d = 0; d < factor.node->shape.rank; d++)
        for (int own = 0; own < next.node->shape.rank; own++)
            if (factor.dims.of[d] != NO_DIM && factor.dims.of[d] == next.dims.of[own])
                renamed.dims.of[d] = own;
    return renamed;
}

static bool match_output(Matching *matching, const Node *output) {
    Node terms = *output;
    if (output->op == OP_DOT)
        terms.shape = dot_domain(output->in[0], output->in[1]);
    Factor root = as_it_is(output->op == OP_DOT ? &terms : output->in[0]);
    Factors factors = factors_of(matching, root);
    Factor next = take(&factors, matching->next);
    if (!next.node || dims_of(next) != dims_of(root))
        return false;
    for (int i = 0; i < factors.count; i++)
        factors.items[i] = in_state_dims(factors.items[i], next);
    matching->match.output = in_state_dims(as_it_is(output), next);
    unsigned summed = dims_of(as_it_is(matching->next)) & ~dims_of(matching->match.output);
    matching->match.is_transposed = summed >> (matching->state->shape.rank - 1);
    return summed == key_dim(matching) && add_factors(matching, factors, QUERY);
}

// Dependence.

typedef struct {
    const Matching *matching;
    unsigned follows;
} Inheriting;

static void inherit(Node *need, void *data) {
    Inheriting *inheriting = data;
    inheriting->follows |= follows_of(inheriting->matching, need);
}

static bool sums_state(const Node *node, unsigned follows) {
    return follows & FOLLOWS_STATE &&
           (node->op == OP_SUM || (node->op == OP_DOT && !multiplies(node)));
}

// Gives the first sum over the state, which is taken for the output; or NULL.
static const Node *follow_state(const Matching *matching) {
    const Node *output = NULL;
    FOR_EACH (node, matching->scan->body->nodes) {
        Inheriting inheriting = {matching, node == matching->state ? FOLLOWS_STATE : 0};
        node_visit_needs(node, inherit, &inheriting);
        output = !output && sums_state(node, inheriting.follows) ? node : output;
        matching->follows[node->id] = node == output ? FOLLOWS_OUTPUT : inheriting.follows;
    }
    return output;
}

// What follows from the output must be able to run for all steps at once, after the scan.
static bool state_stands_apart(const Matching *matching) {
    const Region *body = matching->scan->body;
    FOR_EACH (output, body->outputs) {
        unsigned barred = output_index < matching->scan->attr.states
                              ? FOLLOWS_STATE | FOLLOWS_OUTPUT
                              : FOLLOWS_STATE;
        if (output_index != matching->match.state && follows_of(matching, output) & barred)
            return false;
    }
    FOR_EACH (node, body->nodes)
        if (follows_of(matching, node) && (node->body || node->op == OP_CHECK))
            return false;
    return true;
}

static bool match_state(Matching *matching) {
    const Shape *shape = &matching->state->shape;
    if (shape->rank < 2 || size_is(shape->dims[shape->rank - 1], 1) ||
        size_is(shape->dims[shape->rank - 2], 1) ||
        (matching->next->op != OP_ADD && matching->next->op != OP_SUB))
        return false;
    const Node *output = follow_state(matching);
    return output && state_stands_apart(matching) && match_output(matching, output) &&
           match_update(matching);
}

const Match *match_attention(Job *job, const Node *scan, unsigned *follows) {
    for (int i = 0; i < scan->attr.states; i++) {
        Matching matching = {
            job,     scan,        scan->body->params.items[i], scan->body->outputs.items[i],
            follows, {.state = i}};
        if (match_state(&matching))
            return job_copy(job, &matching.match, 1, sizeof matching.match);
    }
    return NULL;
}
