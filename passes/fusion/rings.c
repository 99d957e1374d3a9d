// Keeps a state that shifts, such as a delay line, in a ring. A step then writes only what is new,
// and the window over the ring moves on.
//
// A *window* is a concat of one end of the state and the new elements. The next state is a window,
// or a slice of one.
#include "passes/fusion/fusion.h"
#include "passes/schedule/loop_nest.h"
#include "passes/schedule/view_index.h"

#include <math.h>

// A ring is read by gathers, so it pays for a long state of which a step reads little. If nothing
// has to put it in order, it also pays wherever there are enough channels for vectors.
enum { LEAST_LENGTH = 8, STATE_OVER_READS = 3, MANY_CHANNELS = 8 };

static bool is_plain_slice(const Node *node, int dim) {
    return node->op == OP_SLICE && node->attr.dim == dim && node->attr.step == 1 &&
           size_is_constant(node->attr.size);
}

// Whether the node is a window, and if so where it starts, counted from the state's first element.
static bool is_window(const Ring *ring, const Node *node, int64_t *start) {
    int dim = ring->dim, kept = ring->shift < 0;
    if (node->op != OP_CONCAT || node->attr.dim != dim || node->in_count != 2 ||
        node->in[!kept] != ring->fresh || !size_is_constant(node->shape.dims[dim]))
        return false;
    const Node *part = node->in[kept];
    bool is_sliced = is_plain_slice(part, dim);
    if ((is_sliced ? part->in[0] : part) != ring->state)
        return false;
    int64_t first = is_sliced ? part->attr.size->constant : 0;
    *start = kept ? ring->shift : first;
    return kept ? first == 0 : size_is(size_plus(part->shape.dims[dim], first), ring->length);
}

// The ring that has this operand of the next state's concat as its new elements, if that is one.
static bool is_ring(Ring *ring, const Node *next, int fresh) {
    const Node *window = next->op == OP_SLICE ? next->in[0] : next;
    if (window->op != OP_CONCAT || window->in_count != 2 || window->region != ring->state->region)
        return false;
    int dim = ring->dim = window->attr.dim;
    ring->fresh = window->in[fresh];
    const Size *length = ring->state->shape.dims[dim], *count = ring->fresh->shape.dims[dim];
    if (!size_is_constant(length) || !size_is_constant(count) ||
        count->constant > length->constant || length->constant + count->constant > RING_PERIOD ||
        (next != window && !is_plain_slice(next, dim)))
        return false;
    ring->length = length->constant;
    ring->shift = fresh ? count->constant : -count->constant;
    ring->capacity = power_of_two_above((double)(ring->length + count->constant), RING_PERIOD);
    int64_t start = 0;
    return is_window(ring, window, &start) &&
           start + (next == window ? 0 : next->attr.size->constant) == ring->shift;
}

// How many of the state's elements a step reads.
static double count_reads(const Fusion *fusion, const Ring *ring, const Node *next) {
    const Region *body = ring->state->region;
    double *reads = NEW_ARRAY(fusion->job, double, fusion->schedule->graph->node_count);
    FOR_EACH (output, body->outputs)
        reads[output->id] += output_index == ring->state->attr.index && output == next
                                 ? 0
                                 : shape_estimate(&output->shape);
    FOR_EACH_REVERSED (node, body->nodes) {
        if (node->body)
            return INFINITY;
        bool passes_on =
            op_info(node->op)->class == CLASS_VIEW || is_window(ring, node, &(int64_t){0});
        for (int i = 0; i < node->in_count; i++)
            reads[node->in[i]->id] += passes_on               ? reads[node->id]
                                      : node->op == OP_GATHER ? shape_estimate(&node->shape)
                                                              : shape_estimate(&node->in[i]->shape);
    }
    return reads[ring->state->id];
}

// Nothing else may read the first value, which is then nowhere in order.
static const KeptState *as_kept(const Fusion *fusion, const Node *scan, int state) {
    const Graph *graph = fusion->schedule->graph;
    const Node *first = scan->in[state];
    if (scan->region->depth > 0 || first->op != OP_PARAM || fusion->uses[first->id] > 1)
        return NULL;
    const KeptState *kept = &graph->parameters.items[first->attr.index].kept;
    const Node *last = kept->steps_before ? graph->body->outputs.items[kept->result] : NULL;
    return last && last->op == OP_RESULT && last->in[0] == scan && last->attr.index == state ? kept
                                                                                             : NULL;
}

static bool pays(const Fusion *fusion, const Ring *ring, const Node *next) {
    double elements = shape_estimate(&ring->state->shape), length = (double)ring->length;
    if (ring->kept && elements >= MANY_CHANNELS * length)
        return true;
    return length >= fmax(LEAST_LENGTH, STATE_OVER_READS * fabs((double)ring->shift)) &&
           STATE_OVER_READS * count_reads(fusion, ring, next) <= elements;
}

const Ring *find_ring(const Fusion *fusion, const Node *scan, int state) {
    Ring ring = {.state = scan->body->params.items[state], .kept = as_kept(fusion, scan, state)};
    const Node *next = scan->body->outputs.items[state];
    if (!fusion->schedule->target->policy->has_rings ||
        (!is_ring(&ring, next, 1) && !is_ring(&ring, next, 0)) || !pays(fusion, &ring, next))
        return NULL;
    graph_note(fusion->schedule->graph, "ring", scan,
               "the state '%s' shifts, so a step writes only what is new",
               ring.state->name ? ring.state->name : "state");
    return job_copy(fusion->job, &ring, 1, sizeof ring);
}

// The ring's own dimension comes first, so that what one step wrote is contiguous.
Buffer *ring_buffer(Fusion *fusion, const Ring *ring) {
    Schedule *schedule = fusion->schedule;
    const Node *state = ring->state;
    Shape shape = shape_insert(shape_remove(state->shape, ring->dim), 0,
                               size_constant(fusion->sizes, ring->capacity));
    Buffer *buffer =
        ring->kept
            ? schedule->buffers.items[schedule->graph->parameters.count + ring->kept->result]
            : buffer_create(schedule, state->name ? state->name : "state", state->dtype, shape);
    buffer->shape = shape_insert(shape, 0, size_constant(fusion->sizes, 2));
    buffer->in_place = true;
    return buffer;
}

Place ring_place(Fusion *fusion, const Ring *ring, Buffer *buffer, const Size *steps,
                 int64_t start) {
    int64_t wrap = ring->shift < 0 ? ring->capacity : 0;
    if (ring->kept)
        steps = size_add(steps, ring->kept->steps_before->size);
    const Size *position =
        size_add(size_times(steps, ring->shift + wrap), fusion->positions[ring->dim]);
    const Size **index = index_copy(fusion->sizes, NULL, buffer->shape.rank);
    index[1] =
        size_mod(size_plus(position, start + wrap), size_constant(fusion->sizes, ring->capacity));
    for (int d = 0; d < ring->state->shape.rank; d++)
        if (d != ring->dim)
            index[d + 1 + (d < ring->dim)] = fusion->positions[d];
    return (Place){buffer, index};
}

void place_windows(Fusion *fusion, const Ring *ring, Buffer *buffer, const Size *steps) {
    FOR_EACH (node, ring->state->region->nodes) {
        Demand *demand = &fusion->demands[node->id];
        int64_t start = 0;
        if (!is_window(ring, node, &start) || demand->in_place)
            continue;
        demand->in_place = node->in[ring->shift < 0];
        send_to(fusion, node, (Destination){ring_place(fusion, ring, buffer, steps, start), -1});
    }
}
