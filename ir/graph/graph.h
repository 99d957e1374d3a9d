// Graph IR: one function over whole tensors, in SSA form, with every call inlined.
//
// A region lists its nodes in an order in which they can run. A body may use any earlier node of
// the regions around it. Nodes do not change once built; a pass builds new ones
// (ir/graph/rewrite.h).
#pragma once

#include "ir/ops.h"
#include "ir/size/size.h"
#include "support/table.h"
#include "support/vec.h"

// The language allows 8. Products and passes add a few dimensions of their own.
enum { MAX_RANK = 14 };

typedef struct {
    int rank;
    const Size *dims[MAX_RANK];
} Shape;

// Where in the user's own text a node comes from. The file is NULL when unknown.
typedef struct {
    const char *file;
    int line, column;
    const char *operation; // what is called or differentiated there; NULL if it is the node's op
    bool in_gradient;
} Location;

typedef struct Node Node;
typedef struct Region Region;
typedef VEC(Node *) Nodes;
typedef VEC(int64_t) Integers;

// ir/ops.def says which of these an op has, and what they mean. The rest are zero.
typedef struct {
    int index;
    int dim;
    unsigned axes; // a bit for each dimension
    unsigned char order[MAX_RANK];
    bool rounded, reverse, lengths, gradual, overwrites;
    int states;
    int64_t step;
    Scalar value;
    const Size *size;
    const Size *block;
    const Atom *counter; // goes with `block`
    const char *text;
    Integers settings;
} Attributes;

// scan
//   operands      initial states (`states` of them), sequences, then i64[B] if `lengths`
//   body params   states, then one step of each sequence
//   body outputs  next states, then yielded values
//   results       last states, then the yielded values, stacked in the order of the sequences
// `size` is the number of steps. With `lengths`, row b keeps its states and yields zeros from step
// lengths[b] on, and a check in the body does not apply to it there.
// With `gradual`, it and its gradients keep subnormal numbers: see passes/graph/flushing.h.
// With `block`, which only passes make, the body runs once for each block of that many steps, and
// `counter` is the block's number. A parameter or a yielded value that has the rank of its whole
// sequence is the block's part of it; any other is one item, of a sequence with one for each block.
//
// custom_grad
//   operands      values (`states` of them), then the arguments that they were computed from
//   body params   the results, then their incoming gradients
//   body outputs  a gradient for each argument
//   results       the values, unchanged
// All of these are floats. The body runs only when differentiating.
struct Node {
    Op op;
    int id; // below Graph.node_count, for side tables
    DType dtype;
    // Of an f32 node whose type in the language is f16 or bf16: that type. A product may round its
    // operands and its result to it, and a gradient may save the value in it. A pass may forget it.
    DType narrow;
    Shape shape;
    int in_count;
    Node **in;
    Attributes attr;
    Region *body;
    Region *region; // the one that holds this node
    Location location;
    const char *name; // what the user called it, or NULL
};

struct Region {
    Region *parent;
    int depth; // 0 for the function's own
    Nodes params;
    Nodes nodes; // the params are among them
    Nodes outputs;
};

// A state that the caller keeps but never reads. Its parameter and its result are one piece of
// memory, which the code may lay out as it likes. All zero bytes must mean a state of zeros.
typedef struct {
    int result;
    const Atom *steps_before; // how many its scan took in earlier calls, modulo RING_PERIOD
} KeptState;

enum { RING_PERIOD = 1 << 28 };

// A parameter of the function. Its node is body->params.items[i].
typedef struct {
    const char *name;
    int argument;               // which of the caller's arguments it is; for the caller's use
    bool bound;                 // it is the same in every call, so work on it can be done once
    const Size *const *strides; // in elements; NULL when dense and row-major
    bool optional;              // a call may give none for it, which reads as zeros
    KeptState kept;             // without `steps_before` if it is none
} Parameter;

typedef enum {
    INPUT_DIM,
    INPUT_STRIDE,
    INPUT_VALUE,
    INPUT_GIVEN, // 1 if the argument is a tensor, and 0 if it is none
    INPUT_STEPS, // see KeptState; only built code has it
} InputKind;

// Where a call finds the value of an input symbol. Graph.inputs is in order of slots.
typedef struct {
    Atom *symbol;
    InputKind kind;
    int argument; // as Parameter.argument
    int dim;
} Input;

typedef enum { GUARD_ZERO, GUARD_NONZERO, GUARD_NONNEGATIVE } GuardKind;

// A fact about the inputs on which the graph relies. A call must test every one first.
typedef struct {
    GuardKind kind;
    const Size *size;
    Location location;
} Guard;

// A decision of a pass, for `fusec explain`.
typedef struct {
    const char *topic; // "hoisted", "fused", "not fused", "saved", ...
    const char *text;
    Location location;
} Note;

typedef struct {
    Job *job;
    SizePool *sizes;
    const char *name;
    Region *body;
    int node_count;
    VEC(Parameter) parameters;
    VEC(const char *) result_names; // of body->outputs; results are dense and row-major
    const char
        *result_form; // the tuples that the source returned them in, as in "(.(..))"; or NULL
    VEC(Input) inputs;
    VEC(Guard) guards;
    Table required; // of those guards that were added by requiring them, to add each once
    VEC(Note) notes;

    // Where new nodes go, and what location they get.
    Region *current;
    Location location;
} Graph;

Graph *graph_create(Job *job, const char *name);

// The function's signature. `least` is the symbol's lower bound.
Atom *graph_add_input(Graph *graph, const char *name, int64_t least, InputKind kind, int argument,
                      int dim);
Node *graph_add_parameter(Graph *graph, Parameter parameter, DType dtype, Shape shape);
void graph_add_result(Graph *graph, const char *name, Node *value);

// Each returns false if the fact is false by proof or for the hints. Either answer holds from here
// on: it is proved, or has become a guard. So the guards partition the calls, and any call that
// passes them would have made this very graph, which is what lets separately compiled forward and
// backward functions agree.
bool graph_require_equal(Graph *graph, const Size *a, const Size *b);
bool graph_require_unequal(Graph *graph, const Size *a, const Size *b);
bool graph_require_at_most(Graph *graph, const Size *a, const Size *b);

// The same; but false, and with no guard, if there are no hints to go by.
bool graph_is_at_most(Graph *graph, const Size *a, const Size *b);

// Makes the size a constant, by a guard on its hint. False if it has none.
bool graph_pin(Graph *graph, const Size *size, int64_t *value);

// For these values of the inputs, by slot.
bool guard_holds(const Guard *guard, const int64_t *inputs);

void graph_note(Graph *graph, const char *topic, const Node *about, const char *format, ...)
    PRINTF_LIKE(4, 5);

// Opens a body inside the current region and makes it current; graph_close_region goes back. A
// body that is then given to no node is simply dropped.
Region *graph_open_region(Graph *graph);
void graph_close_region(Graph *graph);
Node *graph_add_region_param(Graph *graph, DType dtype, Shape shape);

// Appends a node like `model` to the current region, with its sizes resolved. This is the raw
// form; ir/graph/build.h has a function for each op.
Node *graph_append(Graph *graph, const Node *model);

// Shapes.
bool shape_equal(const Shape *a, const Shape *b);
const Size *shape_elements(SizePool *pool, const Shape *shape);
double shape_estimate(const Shape *shape); // of its elements
int shape_last_dim(const Shape *shape);    // that is not 1; or -1
Shape shape_with(Shape shape, int dim, const Size *size);
Shape shape_insert(Shape shape, int dim, const Size *size);
Shape shape_remove(Shape shape, int dim);

// The parts of a scan.
int scan_sequence_count(const Node *scan);
int scan_yield_count(const Node *scan);
const Size *scan_iterations(const Node *scan);  // how often the body runs
const Size *scan_block_steps(const Node *scan); // in the block numbered `counter`

// Whether a parameter or a yielded value of a scan is a block's part of `whole`.
bool scan_is_block_of(const Node *part, const Node *whole);

// Whether `inner` is `outer` or lies within it.
bool region_contains(const Region *outer, const Region *inner);
