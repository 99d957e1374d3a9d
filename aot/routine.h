// A routine is a built function as its callers see it, whatever the target: its sizes and tensors.
#pragma once

#include "aot/build.h"
#include "ir/graph/signature.h"

typedef enum {
    PORT_ARGUMENT, // given to each call
    PORT_WEIGHT,   // given once, to be packed
    PORT_BAKED,
    PORT_RESULT,
    PORT_KEPT, // the parameter or the result of a KeptState
} PortKind;

// A port is a parameter or a result of a routine. It is dense and row-major, unless it is kept.
typedef struct {
    PortKind kind;
    const TensorSpec *spec; // in the routine's signature
    const Size *bytes;
    const char *c_name;   // such as in_x or out_y, and unique in its routine
    Code baked;           // the elements of a PORT_BAKED
    bool is_replaceable;  // a result may be given this argument's memory
    bool is_never_a_ring; // of one that is kept: it stays in order between calls
} Port;

// A run-time size, or an integer argument, on which sizes may depend too.
typedef struct {
    const Atom *symbol;
    const char *c_name; // as dim_T, or that of the integer's port
    bool is_integer;
    bool shapes_weights;
} FreeInput;

typedef struct {
    const char *name; // in C, with the prefix
    const BuildRequest *request;
    const FunctionRequest *function;
    bool is_backward; // it also takes incoming gradients, and also gives gradients

    // What follows speaks of this graph's sizes. Its slots are those of routine_graph's.
    const Graph *graph;
    VEC(FreeInput *) inputs; // sizes, then integers; every other input follows from these
    Signature signature;     // it has only the guards that cannot be proved
    VEC(Port *) ports;       // the signature's parameters and then its results, as in Frame.buffers
    bool has_weights, has_state;
    const int64_t *most_of_inputs; // by slot, as the guards have it; INT64_MAX for no bound
} Routine;

typedef VEC(Routine *) Routines;

// Each function, followed by its backward one if that is asked for.
Routines make_routines(Job *job, const BuildRequest *request);

// A new graph, for the pipeline to change. Its weights and what is baked are bound.
Graph *routine_graph(const Routine *routine);

// Whether the caller passes the port's one element, and not its address.
bool port_is_by_value(const Port *port);

// Whether the caller gives the port to the function that packs weights, or else to the call itself.
bool port_is_given(const Port *port, bool packing);

// Whether the port is an argument in memory, with the result's type and shape.
bool port_is_like(const Port *port, const TensorSpec *result);

const Size *shape_bytes(SizePool *pool, DType dtype, const Shape *shape);

// Returns the position of the data in the list, to which it is added unless equal data is there.
typedef VEC(Code) BakedData;
int baked_data_add(Job *job, BakedData *list, Code data);

// weights.c

// Whether a scan's number of steps depends on an input of this shape.
bool shape_counts_steps(const Graph *graph, const Shape *shape);

// Tells for each parameter of the graph whether a scan multiplies by it in every step.
const bool *default_weights(const Graph *graph);
