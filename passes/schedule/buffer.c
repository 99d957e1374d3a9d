#include "passes/schedule/buffer.h"

#include "passes/schedule/schedule.h"

const MemorySpaceInfo *memory_space_info(MemorySpace space) {
    static const MemorySpaceInfo spaces[] = {
#define MEMORY_SPACE(NAME, name, team) {name, team},
#include "passes/schedule/memory_spaces.def"
#undef MEMORY_SPACE
    };
    return &spaces[space];
}

bool buffer_is_callers(const Buffer *buffer) {
    return buffer->role == BUFFER_PARAMETER || buffer->role == BUFFER_RESULT;
}

bool buffer_is_kept_ring(const Buffer *buffer) {
    return buffer->role == BUFFER_RESULT && buffer->scan;
}

bool buffer_is_in_scratch(const Buffer *buffer) {
    return buffer->role == BUFFER_TEMPORARY && buffer->space == MEMORY_DEVICE;
}

static void take_callers_strides(const Graph *graph, Buffer *buffer) {
    const Size *const *strides = graph->parameters.items[buffer->id].strides;
    for (int d = 0; d < buffer->shape.rank && strides; d++)
        buffer->strides[d] = size_resolve(strides[d]);
}

void buffer_lay_out(const Graph *graph, Buffer *buffer, Shape kept) {
    const Size *elements = size_constant(graph->sizes, 1);
    for (int d = kept.rank - 1; d >= 0; d--) {
        if (buffer->padding.widen && d == buffer->padding.dim)
            elements = buffer->padding.widen(elements, buffer->padding.unit);
        bool single = buffer->in_place && d == 0;
        buffer->strides[d] = single ? size_constant(graph->sizes, 0) : elements;
        elements = single ? elements : size_mul(elements, size_ceiling(kept.dims[d]));
    }
    if (buffer->role == BUFFER_PARAMETER)
        take_callers_strides(graph, buffer);
    buffer->bytes = size_times(elements, dtype_bytes(buffer->dtype));
    if (buffer->turn) {
        buffer->turn_stride = size_round_up(elements, SCRATCH_ALIGNMENT);
        buffer->bytes = size_times(buffer->turn_stride, 2 * (int64_t)dtype_bytes(buffer->dtype));
    }
}

static void narrow_to_tile(const Stage *stage, Place place, Shape *kept) {
    for (const Axis *axis = stage->axes; axis < stage->axes + stage->axis_count; axis++) {
        for (int d = 0; d < kept->rank && axis->tiled; d++) {
            if (place.index[d] == axis->position->size) {
                kept->dims[d] = axis->tiled->tile;
                place.buffer->origin[d] = axis->tiled->start;
            }
        }
    }
}

// All accesses within a kernel index the same dimension by each tiled axis, so the writes tell all.
void buffer_lay_out_tile(const Graph *graph, Buffer *buffer, const Item *kernel) {
    Shape kept = buffer->shape;
    Stages stages = item_stages(graph->job, kernel);
    FOR_EACH (stage, stages)
        FOR_EACH (access, stage->accesses)
            if (access->writes && access->place.buffer == buffer)
                narrow_to_tile(stage, access->place, &kept);
    buffer_lay_out(graph, buffer, kept);
}

bool place_mentions(Place place, const Atom *variable) {
    for (int d = 0; d < place.buffer->shape.rank; d++)
        if (size_mentions(place.index[d], variable))
            return true;
    return false;
}

const Size *place_offset(SizePool *pool, Place place) {
    const Buffer *buffer = place.buffer;
    const Size *offset =
        buffer->turn ? size_mul(buffer->turn, buffer->turn_stride) : size_constant(pool, 0);
    for (int d = 0; d < buffer->shape.rank; d++) {
        const Size *index =
            buffer->origin[d] ? size_sub(place.index[d], buffer->origin[d]) : place.index[d];
        offset = size_add(offset, size_mul(index, buffer->strides[d]));
    }
    return offset;
}
