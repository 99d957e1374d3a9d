#include "test/gpu/driver/grid.h"

#include "test/gpu/driver/fiber.h"
#include "test/gpu/driver/memory.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef enum { READY, IN_SHUFFLE, AT_WARP_BARRIER, AT_BARRIER, POLLING, FINISHED } State;

typedef struct {
    Fiber fiber;
    State state;
    int lane; // whose value it wants
    unsigned mask;
    WaitSite site;
    unsigned long long given, got;
} Thread;

typedef struct {
    uint64_t number;
    Thread *threads;
    char *shared;
    bool has_released, is_polling;
} Block;

Surroundings surroundings;

static struct {
    const Launch *launch;
    Machine *machine;
    int thread_count;
    Dim3 thread_places[MOST_THREADS];
    uint64_t order;
    Block *block;
    Thread *thread;
} grid;

static bool has_failed(void) {
    return running_context()->failure != CUDA_SUCCESS;
}

// What a thread calls.

static void pause_thread(State state) {
    settle_store();
    grid.thread->state = state;
    fiber_yield(&grid.thread->fiber);
}

void fail_thread(CUresult failure, const char *format, ...) {
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    char *lines = source_lines(grid.launch->function->module);
    fail_task(failure, "block %" PRIu64 ", thread %d: %s%s", grid.block->number,
              surroundings.now.thread, reason, lines);
    free(lines);
    pause_thread(FINISHED);
    abort();
}

static void run_thread(void) {
    grid.launch->function->entry->run(grid.launch->parameters);
    pause_thread(FINISHED);
}

static void leave_array(void) {
    fail_thread(CUDA_ERROR_ILLEGAL_ADDRESS, "an index is outside one of the thread's own arrays");
}

static void barrier(WaitSite site, int is_of_warp) {
    grid.thread->site = site;
    pause_thread(is_of_warp ? AT_WARP_BARRIER : AT_BARRIER);
}

static unsigned long long shuffle(WaitSite site, unsigned mask, unsigned long long value,
                                  int lane) {
    Thread *thread = grid.thread;
    int own = grid.machine->lane;
    if (lane < 0 || lane >= WARP || !(mask >> own & 1) || !(mask >> lane & 1) ||
        surroundings.now.thread - own + lane >= grid.thread_count)
        fail_thread(CUDA_ERROR_LAUNCH_FAILED, "a shuffle with lane %d, which takes no part", lane);
    thread->site = site;
    thread->mask = mask;
    thread->given = value;
    thread->lane = lane;
    pause_thread(IN_SHUFFLE);
    return thread->got;
}

static void release(void) {
    grid.block->has_released = true;
}

static void poll(void) {
    grid.block->is_polling = true;
    pause_thread(POLLING);
}

static const Services services = {check_access, leave_array, barrier, shuffle, release, poll};

// Warps.

// The turn-th of `count` to run: forward or backward, and from another start in each launch.
static uint64_t in_turn(uint64_t turn, uint64_t count) {
    uint64_t place = grid.order & 2 ? (turn + (grid.order >> 2)) % count : turn;
    return grid.order & 1 ? count - 1 - place : place;
}

static void resume(int number) {
    Thread *thread = grid.thread = &grid.block->threads[number];
    if (!thread->fiber.stack)
        fiber_start(&thread->fiber, run_thread);
    grid.machine->thread = grid.thread_places[number];
    grid.machine->lane = number % WARP;
    grid.machine->stack = thread->fiber.stack;
    surroundings.now.thread = number;
    fiber_resume(&thread->fiber);
    if (thread->state == FINISHED)
        fiber_end(&thread->fiber);
}

static bool wait_together(const Thread *a, const Thread *b) {
    return a->state == b->state && a->site.line == b->site.line &&
           a->site.caller == b->site.caller && (a->state != IN_SHUFFLE || a->mask == b->mask);
}

static void fail_divergence(const Thread *waiting, const Thread *other) {
    char where[64] = "has finished";
    if (other->state != FINISHED)
        snprintf(where, sizeof where, "waits elsewhere, in line %d", other->site.line);
    fail_task(CUDA_ERROR_LAUNCH_FAILED,
              "block %" PRIu64
              ": a divergent %s: thread %td waits, and thread %td %s\n    at %s:%d",
              grid.block->number, waiting->state == IN_SHUFFLE ? "shuffle" : "barrier",
              waiting - grid.block->threads, other - grid.block->threads, where,
              grid.launch->function->module->source_path, waiting->site.line);
}

// Completes one shuffle of the warp. False if none waits, or if none can be completed.
static bool complete_shuffle(Thread *warp, int lanes) {
    const Thread *waiting = NULL, *absent = NULL;
    for (int first = 0; first < lanes; first++) {
        if (warp[first].state != IN_SHUFFLE)
            continue;
        waiting = &warp[first];
        absent = NULL;
        for (int i = 0; i < lanes && !absent; i++)
            if (waiting->mask >> i & 1 && !wait_together(waiting, &warp[i]))
                absent = &warp[i];
        for (int i = 0; i < lanes && !absent; i++) {
            if (waiting->mask >> i & 1) {
                warp[i].got = warp[warp[i].lane].given;
                warp[i].state = READY;
            }
        }
        if (!absent)
            return true;
    }
    if (waiting)
        fail_divergence(waiting, absent);
    return false;
}

static void wake(Thread *threads, int count, State state) {
    for (int i = 0; i < count; i++)
        if (threads[i].state == state)
            threads[i].state = READY;
}

// False if none of the threads waits so, or if the launch has failed because only some do.
static bool pass_barrier(Thread *threads, int count, State state) {
    const Thread *waiting = threads, *end = threads + count;
    while (waiting < end && waiting->state != state)
        waiting++;
    if (waiting == end || has_failed())
        return false;
    for (const Thread *other = threads; other < end; other++) {
        if (!wait_together(waiting, other)) {
            fail_divergence(waiting, other);
            return false;
        }
    }
    wake(threads, count, state);
    surroundings.now.span++;
    return true;
}

static void run_warp(int first) {
    int lanes = grid.thread_count - first < WARP ? grid.thread_count - first : WARP;
    int start = (int)in_turn(0, (uint64_t)lanes), step = grid.order & 1 ? lanes - 1 : 1;
    const CUresult *failure = &running_context()->failure;
    Thread *warp = &grid.block->threads[first];
    surroundings.now.warp_start = ++surroundings.now.span;
    do {
        for (int turn = 0, lane = start; turn < lanes && !*failure; turn++) {
            if (warp[lane].state == READY)
                resume(first + lane);
            lane += lane + step < lanes ? step : step - lanes;
        }
    } while (!*failure &&
             (complete_shuffle(warp, lanes) || pass_barrier(warp, lanes, AT_WARP_BARRIER)));
}

// Blocks.

static Dim3 place_in(Dim3 size, uint64_t number) {
    return (Dim3){(unsigned)(number % size.x), (unsigned)(number / size.x % size.y),
                  (unsigned)(number / size.x / size.y)};
}

// Until it finishes or waits for other blocks.
static void run_block(Block *block) {
    uint64_t warps = (uint64_t)(grid.thread_count + WARP - 1) / WARP;
    grid.block = block;
    grid.machine->block = place_in(grid.launch->grid_size, block->number);
    grid.machine->shared = surroundings.shared = block->shared;
    surroundings.now.block_start = surroundings.now.span + 1;
    if (block->is_polling)
        wake(block->threads, grid.thread_count, POLLING);
    block->has_released = block->is_polling = false;
    do {
        surroundings.now.barrier_start = surroundings.now.span + 1;
        for (uint64_t turn = 0; turn < warps; turn++)
            run_warp((int)in_turn(turn, warps) * WARP);
    } while (!block->is_polling && pass_barrier(block->threads, grid.thread_count, AT_BARRIER));
}

static void begin_block(Block *block, uint64_t number) {
    block->number = number;
    poison(block->shared, grid.launch->shared_bytes);
    wake(block->threads, grid.thread_count, FINISHED);
}

// Grids.

// A grid barrier is where every block has made a release, and then polls with an acquire.
static bool pass_grid_barrier(const Block *blocks, uint64_t count) {
    const Block *polling = NULL, *absent = NULL;
    for (const Block *block = blocks; block < blocks + count; block++) {
        polling = block->is_polling ? block : polling;
        absent = block->is_polling && block->has_released ? absent : block;
    }
    if (!polling)
        return false;
    if (count < volume(grid.launch->grid_size))
        fail_task(CUDA_ERROR_LAUNCH_FAILED, "a grid barrier, in a launch that is not cooperative");
    else if (absent)
        fail_task(CUDA_ERROR_LAUNCH_FAILED,
                  "block %" PRIu64 " waits for ever at a grid barrier: block %" PRIu64 " %s",
                  polling->number, absent->number,
                  absent->is_polling ? "is not let through" : "has finished");
    surroundings.now.grid_start = surroundings.now.span + 1;
    return !has_failed();
}

static void run_together(Block *blocks, uint64_t count) {
    do {
        for (uint64_t i = 0; i < count && !has_failed(); i++)
            run_block(&blocks[i]);
    } while (!has_failed() && pass_grid_barrier(blocks, count));
}

static void begin_grid(const Launch *launch) {
    static uint64_t launch_count;
    static Shadow shared_shadow[(256 << 10) / SHADOWED_BYTES];
    grid.launch = launch;
    grid.thread_count = (int)volume(launch->block_size);
    for (int i = 0; i < grid.thread_count; i++)
        grid.thread_places[i] = place_in(launch->block_size, (uint64_t)i);
    if (launch_count == 0)
        launch_count = (uint64_t)setting("GPU_SIM_SEED", 0);
    launch_count++;
    grid.order = launch_count * 0x9E3779B1u >> 8 << 2 | launch_count % 4;
    grid.machine = launch->function->module->machine;
    grid.machine->grid_size = launch->grid_size;
    grid.machine->block_size = launch->block_size;
    grid.machine->services = &services;
    surroundings.device = running_context()->device;
    surroundings.shared_bytes = launch->shared_bytes;
    surroundings.shared_shadow = shared_shadow;
    surroundings.now.launch_start = surroundings.now.grid_start = surroundings.now.span + 1;
}

void run_launch(const void *data) {
    const Launch *launch = data;
    gpu_sim_trace("kernel", "%s blocks=%" PRIu64 " threads=%" PRIu64 " shared=%u%s",
                  launch->function->name, volume(launch->grid_size), volume(launch->block_size),
                  launch->shared_bytes, launch->is_cooperative ? " cooperative" : "");
    begin_grid(launch);
    uint64_t total = volume(launch->grid_size), together = launch->is_cooperative ? total : 1;
    size_t thread_count = together * (size_t)grid.thread_count;
    size_t shared_stride = (launch->shared_bytes + 15) / 16 * 16;
    Block *blocks = must_allocate(together * sizeof(Block));
    Thread *threads = must_allocate(thread_count * sizeof(Thread));
    char *shared = must_allocate(together * shared_stride);
    for (uint64_t i = 0; i < together; i++)
        blocks[i] = (Block){.threads = threads + i * (size_t)grid.thread_count,
                            .shared = shared + i * shared_stride};
    for (uint64_t first = 0; first < total && !has_failed(); first += together) {
        for (uint64_t i = 0; i < together; i++)
            begin_block(&blocks[i], in_turn(first + i, total));
        run_together(blocks, together);
    }
    for (size_t i = 0; i < thread_count; i++)
        fiber_end(&threads[i].fiber);
    free(blocks);
    free(threads);
    free(shared);
}
