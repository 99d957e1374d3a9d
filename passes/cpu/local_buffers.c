// Moves each buffer that stays within a kernel to its thread's own memory, where it is only one
// tile large, and the smallest states to registers. It also pads the rows that would crowd the
// cache.
#include "passes/cpu/cpu.h"
#include "support/memory.h"

enum { MOST_IN_REGISTERS = 32 }; // buffers, of a cache line or two each

// Streams this many bytes apart, or a multiple of it, crowd into a few sets of a cache.
enum { CROWDING_STRIDE = 1024 };

// Padding.

static bool is_affine(const Stage *stage, Place place) {
    for (int d = 0; d < place.buffer->shape.rank; d++)
        for (int a = 0; a < stage->axis_count; a++)
            if (!size_stride(place.index[d], stage->axes[a].position))
                return false;
    return true;
}

// The dimension of the buffer's rows: the last but one that is not 1. It is -1 if there is none.
static int row_dim(const Buffer *buffer) {
    int d = buffer->shape.rank;
    for (int found = 0; found < 2 && d >= 0;)
        found += --d >= 0 && !size_is(buffer->shape.dims[d], 1);
    return d;
}

static const Size *uncrowded(const Size *stride, int64_t line) {
    const Size *crowding = size_constant(stride->pool, CROWDING_STRIDE / CACHE_LINE * line);
    return size_is(size_mod(stride, crowding), 0) ? size_plus(stride, line) : stride;
}

static void pad(Buffer *buffer, int dim) {
    if (!buffer_is_callers(buffer))
        buffer->padding = (Padding){dim, CACHE_LINE / dtype_bytes(buffer->dtype), uncrowded};
}

// A register tile reads several rows of each operand at once. But a library, or an access through a
// reshape, relies on a buffer being dense.
static void pad_operands(Stages stages) {
    FOR_EACH (stage, stages) {
        FOR_EACH (product, stage->products) {
            Buffer *scalars = product->scalar->place.buffer, *panel = product->panel.buffer;
            pad(scalars, row_dim(scalars));
            pad(panel, panel->shape.rank - product->depth_count - 2);
        }
    }
    FOR_EACH (stage, stages)
        FOR_EACH (access, stage->accesses)
            if (stage->call || !is_affine(stage, access->place))
                access->place.buffer->padding = (Padding){0};
}

// Memory spaces.

typedef struct {
    Schedule *schedule;
    const BufferUse *uses;
    bool *is_weighed; // by buffer id
    int in_registers;
    const Size *thread_bytes; // that the kernel at hand has taken
} Placing;

// With its state in a register, a tiny recurrence never waits for memory. The state of a scan over
// blocks of steps is seldom touched, so it gets no register.
static bool suits_registers(const Buffer *buffer, const Size *bytes) {
    return buffer->in_place && !buffer->scan->scan->attr.block && size_is_constant(bytes) &&
           bytes->constant > 0 && bytes->constant <= 2 * (int64_t)CACHE_LINE;
}

static void place(Placing *placing, const Item *kernel, Buffer *buffer) {
    Schedule *schedule = placing->schedule;
    bool is_tiled = kernel->tiled_axes.count > 0;
    if (is_tiled && !placing->uses[buffer->id].is_read)
        return;
    buffer_lay_out_tile(schedule->graph, buffer, kernel);
    const Size *bytes = size_round_up(buffer->bytes, SCRATCH_ALIGNMENT);
    if (suits_registers(buffer, bytes) && placing->in_registers++ < MOST_IN_REGISTERS) {
        buffer->space = MEMORY_REGISTERS;
        buffer->bytes = bytes;
    } else if (is_tiled) {
        buffer->space = MEMORY_THREAD;
        buffer->byte_offset = placing->thread_bytes;
        placing->thread_bytes = size_add(placing->thread_bytes, bytes);
        schedule->thread_bytes = size_max(schedule->thread_bytes, placing->thread_bytes);
    }
}

static void place_in_kernel(Placing *placing, const Item *kernel) {
    placing->thread_bytes = size_constant(placing->schedule->sizes, 0);
    Stages stages = item_stages(placing->schedule->job, kernel);
    FOR_EACH (stage, stages) {
        FOR_EACH (access, stage->accesses) {
            Buffer *buffer = access->place.buffer;
            if (buffer_is_in_scratch(buffer) && placing->uses[buffer->id].kernels == 1 &&
                !placing->is_weighed[buffer->id])
                place(placing, kernel, buffer);
            placing->is_weighed[buffer->id] = true;
        }
    }
}

void cpu_place_buffers(Schedule *schedule) {
    Job *job = schedule->job;
    Item run = {.body = schedule->run};
    pad_operands(item_stages(job, &run));
    Placing placing = {schedule, find_buffer_uses(schedule),
                       NEW_ARRAY(job, bool, schedule->buffers.count), 0, NULL};
    Items kernels = item_kernels(job, &run);
    FOR_EACH (kernel, kernels)
        place_in_kernel(&placing, kernel);
}
