// The arrays of a schedule, and where their elements are.
#pragma once

#include "ir/graph/graph.h"
#include "passes/schedule/distribution.h"

typedef struct Item Item;

typedef enum {
    BUFFER_PARAMETER,
    BUFFER_RESULT,
    BUFFER_PREPARED,  // computed once from bound parameters, and kept from call to call
    BUFFER_TEMPORARY, // lives within one call
} BufferRole;

// Gaps along one dimension, which keep its rows from competing for a cache set or a memory bank.
typedef struct {
    int dim;
    int64_t unit;                                           // in elements, for `widen`
    const Size *(*widen)(const Size *stride, int64_t unit); // NULL for no gaps
} Padding;

typedef struct Buffer {
    int id; // the parameters and the results come first, as in Frame.buffers
    BufferRole role;
    MemorySpace space;
    const char *name;
    DType dtype;
    Shape shape;

    // A scan's state has two copies, which the steps use in turn. Dimension 0 picks one.
    const Item *scan;
    bool in_place; // the two copies share their memory, as a ring's always do
    // Any other buffer may get two copies too, so that a step can begin while the last still reads.
    const Size *turn; // picks one; or NULL

    // The layout: element i is at the sum of (i[d] - origin[d]) * strides[d].
    Padding padding;
    const Size *strides[MAX_RANK], *origin[MAX_RANK], *turn_stride;
    const Size *bytes;
    const Size *byte_offset; // within its space; the caller's buffers and registers have none
} Buffer;
typedef VEC(Buffer *) Buffers;

// An element of a buffer.
typedef struct {
    Buffer *buffer;
    const Size **index;
} Place;

// In bytes. Every buffer in scratch or in prepared memory starts at a multiple of it.
enum { SCRATCH_ALIGNMENT = 64 };

bool buffer_is_callers(const Buffer *buffer);    // a parameter or a result
bool buffer_is_kept_ring(const Buffer *buffer);  // a result that holds a ring from call to call
bool buffer_is_in_scratch(const Buffer *buffer); // a temporary that all threads see

// Sets the strides and the bytes for keeping this much of the buffer.
void buffer_lay_out(const Graph *graph, Buffer *buffer, Shape kept);

// The same for the part that one tile of the kernel touches, if no other kernel uses the buffer.
void buffer_lay_out_tile(const Graph *graph, Buffer *buffer, const Item *kernel);

bool place_mentions(Place place, const Atom *variable);
const Size *place_offset(SizePool *pool, Place place); // in elements, once it is laid out
