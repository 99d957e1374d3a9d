#include "passes/graph/flushing.h"

#include "ir/graph/rewrite.h"
#include "passes/policy.h"

#include <float.h>
#include <math.h>

// In elements of state. So many independent chains hide the latency of flushing it.
enum { WIDE_STEP = 64 };

bool computes_floats(const Node *node) {
    return op_info(node->op)->class == CLASS_MAP && node->op != OP_SELECT &&
           dtype_is_float(node->in[0]->dtype);
}

// Ops that only add and choose, as those of `cumsum` do, cannot make a state decay.
static bool only_adds(const Node *node) {
    Op op = node->op;
    return op == OP_ADD || op == OP_SUB || op == OP_NEG || op == OP_ABS || op == OP_MIN ||
           op == OP_MAX || op == OP_CAST;
}

static bool can_shrink(const Node *node) {
    return node->op == OP_DOT
               ? dtype_is_float(node->dtype)
               : computes_floats(node) && !only_adds(node) && !op_is_comparison(node->op);
}

// Such as sqrt(H), whose operand cannot be subnormal.
static bool is_of_a_size(const Node *node) {
    const Node *operand = node->in[0];
    return node->in_count == 1 &&
           (operand->op == OP_CONST ||
            (operand->op == OP_CAST && !dtype_is_float(operand->in[0]->dtype)));
}

bool is_fragile(const Node *node) {
    Op op = node->op;
    bool is_gentle = op == OP_TANH || op == OP_SIGMOID || op == OP_EXP || op == OP_EXPM1 ||
                     op == OP_LOG1P || op == OP_SIN || op == OP_COS || op == OP_ERF;
    return computes_floats(node) && !is_of_a_size(node) &&
           (node->dtype == DTYPE_BOOL || !(only_adds(node) || is_gentle));
}

// Scans.

static bool is_param_or_cast(const Node *node) {
    return node->op == OP_PARAM || (node->op == OP_CAST && node->in[0]->op == OP_PARAM);
}

// Such as `cumprod`: one state takes in one sequence, and nothing else scales it.
static bool is_running_total(const Node *scan) {
    if (scan->attr.states != 1 || scan_sequence_count(scan) != 1)
        return false;
    FOR_EACH (node, scan->body->nodes) {
        bool scales = node->op == OP_MUL || node->op == OP_DIV || node->op == OP_FMA ||
                      node->op == OP_POW || node->op == OP_DOT;
        for (int i = 0; scales && i < node->in_count; i++)
            if (node->op != OP_MUL || node->in[i]->region != scan->body ||
                !is_param_or_cast(node->in[i]))
                return false;
        if (node->body)
            return false;
    }
    return true;
}

// A scan over blocks may be no more than a deep product, so only steps count.
static bool can_decay(const Node *scan, bool in_steps) {
    if (scan->attr.gradual || is_running_total(scan))
        return false;
    in_steps |= !scan->attr.block;
    FOR_EACH (node, scan->body->nodes)
        if (node->op == OP_SCAN ? can_decay(node, in_steps) : in_steps && can_shrink(node))
            return true;
    return false;
}

bool scan_can_decay(const Node *scan) {
    return can_decay(scan, false);
}

static void note_if_subnormal(Node *node, void *found) {
    if (node->op != OP_CONST || !dtype_is_float(node->dtype))
        return;
    double size = fabs(node->attr.value.real);
    *(bool *)found |= size > 0 && size < (node->dtype == DTYPE_F64 ? DBL_MIN : FLT_MIN);
}

static void mark(Node *node, void *flushing) {
    ((bool *)flushing)[node->id] = true;
}

// A subnormal constant may reach a scan by any path, so one anywhere turns flushing off.
const bool *find_flushing(const Graph *graph, const Target *target) {
    bool *flushing = NEW_ARRAY(graph->job, bool, graph->node_count), has_subnormal = false;
    region_walk(graph->body, note_if_subnormal, &has_subnormal);
    FOR_EACH (node, graph->body->nodes) {
        if (node->op == OP_SCAN && !has_subnormal && target->policy->flushes_subnormals &&
            scan_can_decay(node)) {
            mark(node, flushing);
            region_walk(node->body, mark, flushing);
        }
    }
    return flushing;
}

static void note_if_product(Node *node, void *found) {
    *(bool *)found |= node->op == OP_DOT;
}

// A step with a product is slow enough that storing the fragile work costs little. A narrow step is
// bound by the latency of its state, which flushing by instructions would lengthen.
bool takes_fragile_work(const Node *scan) {
    bool has_product = false;
    region_walk(scan->body, note_if_product, &has_product);
    double elements = 0;
    for (int i = 0; i < scan->attr.states; i++)
        elements += shape_estimate(&scan->in[i]->shape);
    return !has_product && (scan->attr.states == 0 || elements >= WIDE_STEP);
}
