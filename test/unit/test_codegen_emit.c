// The instructions of loop IR that are not elementwise, on every target that can run here.
#include "ir/element.h"
#include "test/unit/kernel.h"

#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static Inst *buffer(LoopBuilder *b, DType dtype, int index) {
    return append_leaf(b, INST_BUFFER, dtype, index);
}

static Inst *input(LoopBuilder *b, int index) {
    return append_leaf(b, INST_INPUT, DTYPE_I64, index);
}

static void store_at(LoopBuilder *b, Inst *address, int64_t offset, Inst *value) {
    loop_store(b, address, loop_index(b, offset), value, NULL);
}

static Inst *first_lanes(LoopBuilder *b, Inst *count, int lanes) {
    Inst *ramp = loop_ramp(b, (ValueType){DTYPE_I32, lanes});
    return loop_binary(b, OP_LT, ramp, loop_cast(b, count, DTYPE_I32));
}

// The end of a page that a forbidden one follows.
static char *map_guarded_page(void) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *start = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(start != MAP_FAILED);
    assert_int_equal(mprotect(start + page, page, PROT_NONE), 0);
    return start + page;
}

// Copies inputs[0] elements from buffer 0 to buffer 1, and all that it loaded to buffer 2.
static LoopProgram *masked_copy(Job *job, DType dtype, int lanes) {
    LoopBuilder b = start_program(job);
    Inst *zero = loop_index(&b, 0), *mask = first_lanes(&b, input(&b, 0), lanes);
    Inst *value = loop_load(&b, buffer(&b, dtype, 0), zero, lanes, mask);
    loop_store(&b, buffer(&b, dtype, 1), zero, value, mask);
    store_at(&b, buffer(&b, dtype, 2), 0, value);
    return b.program;
}

static void check_masked_copy(Entry *entry, DType dtype, int lanes, char *from, char *to) {
    for (int count = 0; count <= lanes; count++) {
        size_t bytes = (size_t)count * (size_t)dtype_bytes(dtype);
        alignas(8) char wanted[64 * 8] = {0}, loaded[64 * 8];
        for (size_t i = 0; i < bytes; i++)
            wanted[i] = (char)(dtype == DTYPE_BOOL ? i % 3 != 1 : i % 61 + 1);
        memcpy(from - bytes, wanted, bytes);
        memset(to - bytes, 0x7f, bytes);
        run_kernel(entry, (void *[]){from - bytes, to - bytes, loaded}, count);
        assert_memory_equal(to - bytes, wanted, bytes);
        assert_memory_equal(loaded, wanted, (size_t)lanes * (size_t)dtype_bytes(dtype));
    }
}

static void masks_stop_at_the_end_of_a_page(Job *job) {
    char *from = map_guarded_page(), *to = map_guarded_page();
    Targets targets = runnable_targets(job);
    static const int widths[] = {1, 4, 32};
    FOR_EACH (target, targets)
        for (DType dtype = 0; dtype < (DType)DTYPE_COUNT; dtype++)
            for (int i = 0; i < COUNT_OF(widths); i++)
                check_masked_copy(load_program(masked_copy(job, dtype, widths[i]), target).run,
                                  dtype, widths[i], from, to);
}

enum { LANES = 32, ACTIVE = 27, MIDDLE = 128 };

// first + lane * stride, with a stride that the emitter can see or one that it cannot.
static Inst *strided(LoopBuilder *b, int64_t stride, bool visible) {
    Inst *step = visible ? loop_index(b, stride) : input(b, 0);
    Inst *ramp = loop_ramp(b, (ValueType){DTYPE_I64, LANES});
    return loop_binary(b, OP_ADD, loop_index(b, MIDDLE), loop_binary(b, OP_MUL, step, ramp));
}

static void check_stride(Job *job, const Target *target, DType dtype, int stride, bool visible) {
    LoopBuilder b = start_program(job);
    Inst *offsets = strided(&b, stride, visible);
    Inst *mask = first_lanes(&b, loop_index(&b, ACTIVE), LANES);
    store_at(&b, buffer(&b, dtype, 1), 0,
             loop_load(&b, buffer(&b, dtype, 0), offsets, LANES, NULL));
    Inst *first = loop_load(&b, buffer(&b, dtype, 0), loop_index(&b, 0), LANES, NULL);
    loop_store(&b, buffer(&b, dtype, 2), offsets, first, mask);

    alignas(8) char source[2 * MIDDLE * 8], gathered[LANES * 8];
    alignas(8) char scattered[sizeof source] = {0}, wanted[sizeof source] = {0};
    size_t size = (size_t)dtype_bytes(dtype);
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (char)(i % 113);
    run_kernel(load_program(b.program, target).run, (void *[]){source, gathered, scattered},
               stride);
    for (int lane = 0; lane < LANES; lane++) {
        size_t at = (size_t)(MIDDLE + lane * stride) * size;
        assert_memory_equal(gathered + lane * size, source + at, size);
        if (lane < ACTIVE) // of lanes that collide, the last wins
            memcpy(wanted + at, source + lane * size, size);
    }
    assert_memory_equal(scattered, wanted, sizeof wanted);
}

static void gathers_and_scatters(Job *job) {
    static const DType dtypes[] = {DTYPE_U8, DTYPE_BF16, DTYPE_F32, DTYPE_I64};
    static const int strides[] = {-3, 0, 1, 4};
    Targets targets = runnable_targets(job);
    FOR_EACH (target, targets)
        for (int d = 0; d < COUNT_OF(dtypes); d++) {
            check_stride(job, target, dtypes[d], -2, false);
            for (int s = 0; s < COUNT_OF(strides); s++)
                check_stride(job, target, dtypes[d], strides[s], true);
        }
}

// The sum of inputs[0] floats, by a wide accumulator that is then folded in halves.
static LoopProgram *wide_sum(Job *job, int lanes) {
    LoopBuilder b = start_program(job);
    Inst *sum = loop_variable(&b, loop_const(&b, (ValueType){DTYPE_F32, lanes}, (Scalar){0}));
    Inst *i = loop_for(&b, loop_index(&b, 0), input(&b, 0), lanes);
    LoopBuilder body = builder_of(&b, &i->body);
    Inst *array = buffer(&body, DTYPE_F32, 0);
    Inst *ahead = loop_binary(&body, OP_ADD, i, loop_index(&body, (int64_t)1 << 40));
    loop_append(&body, &(Inst){.kind = INST_PREFETCH, .in_count = 2, .in = {array, ahead}});
    Inst *mask = first_lanes(&body, loop_binary(&body, OP_SUB, input(&body, 0), i), lanes);
    Inst *x = loop_load(&body, array, i, lanes, mask);
    loop_set(&body, sum, loop_binary(&body, OP_ADD, loop_get(&body, sum), x));

    Inst *total = loop_get(&b, sum);
    for (int half = lanes / 2; half; half /= 2)
        total = loop_binary(&b, OP_ADD, loop_extract(&b, total, 0, half),
                            loop_extract(&b, total, half, half));
    store_at(&b, buffer(&b, DTYPE_F32, 1), 0, total);
    return b.program;
}

static void loops_and_variables(Job *job) {
    float values[200], sum = 0;
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = (float)i + 1;
    Targets targets = runnable_targets(job);
    FOR_EACH (target, targets) {
        Entry *entry = load_program(wide_sum(job, 64), target).run;
        for (int count = -1; count <= COUNT_OF(values); count++) {
            run_kernel(entry, (void *[]){values, &sum}, count);
            assert_int_equal((int)sum, count * (count + 1) / 2);
        }
    }
}

static void extracts_across_registers(Job *job) {
    Targets targets = runnable_targets(job);
    FOR_EACH (target, targets) {
        LoopBuilder b = start_program(job);
        Inst *ramp = loop_ramp(&b, (ValueType){DTYPE_I32, 64});
        store_at(&b, buffer(&b, DTYPE_I32, 0), 0, loop_extract(&b, ramp, 13, 32));
        int32_t got[32];
        run_kernel(load_program(b.program, target).run, (void *[]){got}, 0);
        for (int i = 0; i < 32; i++)
            assert_int_equal(got[i], 13 + i);
    }
}

static void half_constants(Job *job) {
    Targets targets = runnable_targets(job);
    FOR_EACH (target, targets)
        for (DType dtype = DTYPE_F16; dtype <= DTYPE_BF16; dtype++) {
            LoopBuilder b = start_program(job);
            Inst *value = loop_const(&b, (ValueType){dtype, 2}, (Scalar){.real = -1.5});
            store_at(&b, buffer(&b, dtype, 0), 0, value);
            uint16_t got[2];
            run_kernel(load_program(b.program, target).run, (void *[]){got}, 0);
            assert_true(element_load(dtype, &got[1]).real == -1.5);
        }
}

static Inst *area(LoopBuilder *b, InstKind kind, int64_t bytes) {
    Inst *offset = loop_index(b, bytes);
    return loop_append(
        b, &(Inst){.kind = kind, .type = {DTYPE_I64, 1}, .in_count = 1, .in = {offset}});
}

// `prepare` leaves inputs[1] in the prepared area. A callee of `run` takes it through a stack tile
// to the scratch area, beside the thread's number or, for thread 0, the count of threads.
static LoopProgram *relay(Job *job) {
    LoopProgram *program = NEW(job, LoopProgram);
    program->job = job;
    LoopFunction *callee = loop_add_function(program, "relay");
    LoopBuilder b = {program, &callee->body};
    Inst *tile = append_leaf(&b, INST_STACK, DTYPE_I64, 8), *scratch = area(&b, INST_SCRATCH, 128);
    Inst *thread = append_leaf(&b, INST_THREAD, DTYPE_I64, 0);
    Inst *prepared = loop_load(&b, area(&b, INST_PREPARED, 64), loop_index(&b, 0), 1, NULL);
    store_at(&b, tile, 0, loop_splat(&b, prepared, 8));
    store_at(&b, scratch, 0, loop_load(&b, tile, thread, 1, NULL));
    Inst *branch = loop_if(&b, loop_binary(&b, OP_EQ, thread, loop_index(&b, 0)));
    b.block = &branch->body;
    store_at(&b, scratch, 1, append_leaf(&b, INST_THREADS, DTYPE_I64, 0));
    b.block = &branch->otherwise;
    store_at(&b, scratch, 1, thread);

    program->prepare = loop_add_function(program, "fusec_prepare");
    b.block = &program->prepare->body;
    store_at(&b, area(&b, INST_PREPARED, 64), 0, input(&b, 1));
    program->run = loop_add_function(program, "fusec_run");
    b.block = &program->run->body;
    loop_append(&b, &(Inst){.kind = INST_CALL, .callee = callee});
    loop_append(&b, &(Inst){.kind = INST_BARRIER});
    return program;
}

static void note_barrier(void *data, int64_t thread) {
    *(int64_t *)data = thread;
}

static void frames_calls_and_barriers(Job *job) {
    Target host = backend_host_target(job);
    LoadedCode code = load_program(relay(job), &host);
    alignas(64) int64_t scratch[24] = {0}, prepared[16] = {0};
    int64_t waited = -1;
    Frame frame = {.inputs = (int64_t[]){1, 77},
                   .scratch = (char *)scratch,
                   .prepared = (char *)prepared,
                   .barrier = note_barrier,
                   .barrier_data = &waited};
    code.prepare(&frame, 0, 1);
    assert_int_equal(prepared[8], 77);
    code.run(&frame, 0, 1);
    assert_memory_equal(&scratch[16], ((int64_t[]){77, 1}), 16);
    assert_int_equal(waited, -1);
    code.run(&frame, 5, 6);
    assert_memory_equal(&scratch[16], ((int64_t[]){77, 5}), 16);
    assert_int_equal(waited, 5);
    assert_non_null(
        strstr(backend_compile(relay(job), &host, CODE_LLVM_IR).bytes, "call void @relay"));
}

// Faults 2, then 3, for each of 64 values that is negative, with the value and its position.
static LoopProgram *refuse_negatives(Job *job, int lanes) {
    LoopBuilder b = start_program(job);
    Inst *i = loop_for(&b, loop_index(&b, 0), loop_index(&b, 64), lanes);
    b.block = &i->body;
    Inst *x = loop_load(&b, buffer(&b, DTYPE_I64, 0), i, lanes, NULL);
    Inst *position = loop_binary(&b, OP_ADD, i, loop_ramp(&b, x->type));
    Inst *failed = loop_binary(&b, OP_LT, x, loop_index(&b, 0));
    for (int number = 2; number <= 3; number++)
        loop_append(&b, &(Inst){.kind = INST_FAULT,
                                .index = number,
                                .in_count = 3,
                                .in = {failed, x, position}});
    return b.program;
}

static void the_first_fault_is_kept(Job *job) {
    Targets targets = runnable_targets(job);
    FOR_EACH (target, targets)
        for (int lanes = 1; lanes <= 64; lanes *= 4) {
            Entry *entry = load_program(refuse_negatives(job, lanes), target).run;
            int64_t values[64] = {0};
            Fault faults[2] = {0}, wanted[2] = {0};
            Frame frame = {.buffers = (void *[]){values}, .faults = faults};
            entry(&frame, 1, 2);
            assert_memory_equal(faults, wanted, sizeof wanted);
            values[41] = -7;
            values[42] = values[63] = -8;
            entry(&frame, 1, 2);
            wanted[1] = (Fault){2, {-7, 41}};
            assert_memory_equal(faults, wanted, sizeof wanted);
        }
}

// A tile of 6 rows by 4 registers, addressed as naively as a scheduler may.
static LoopProgram *product_tile(Job *job) {
    enum { ROWS = 6, COLUMNS = 64 };
    LoopBuilder b = start_program(job);
    Inst *sums[ROWS];
    for (int row = 0; row < ROWS; row++)
        sums[row] = loop_variable(&b, loop_const(&b, (ValueType){DTYPE_F32, COLUMNS}, (Scalar){0}));
    Inst *k = loop_for(&b, loop_index(&b, 0), input(&b, 0), 1);
    LoopBuilder body = builder_of(&b, &k->body);
    for (int row = 0; row < ROWS; row++) {
        Inst *at = loop_binary(&body, OP_MUL, k, loop_index(&body, COLUMNS));
        Inst *weights = loop_load(&body, buffer(&body, DTYPE_F32, 1), at, COLUMNS, NULL);
        at = loop_binary(&body, OP_MUL, loop_index(&body, row), input(&body, 0));
        at = loop_binary(&body, OP_ADD, at, k);
        Inst *x = loop_load(&body, buffer(&body, DTYPE_F32, 0), at, 1, NULL);
        loop_set(&body, sums[row],
                 loop_ternary(&body, OP_FMA, x, weights, loop_get(&body, sums[row])));
    }
    for (int row = 0; row < ROWS; row++)
        store_at(&b, buffer(&b, DTYPE_F32, 2), row * COLUMNS, loop_get(&b, sums[row]));
    return b.program;
}

static int occurrences(const char *text, const char *word) {
    int count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

static void accumulators_stay_in_registers(Job *job) {
    Target target = backend_named_target(job, NULL, "skylake-avx512");
    const char *assembly = backend_compile(product_tile(job), &target, CODE_ASSEMBLY).bytes;
    assert_int_equal(occurrences(assembly, "vfmadd"), 24);
    assert_int_equal(occurrences(assembly, "vbroadcastss\t("), 6);
    assert_int_equal(occurrences(assembly, "(%rsp)") + occurrences(assembly, "ymm"), 0);
}

static void columns_are_gathered_with_short_indices(Job *job) {
    LoopBuilder b = start_program(job);
    Inst *column = loop_for(&b, loop_index(&b, 0), input(&b, 0), 1);
    b.block = &column->body;
    Inst *rows = loop_ramp(&b, (ValueType){DTYPE_I64, 16});
    Inst *at = loop_binary(&b, OP_ADD, loop_binary(&b, OP_MUL, rows, loop_index(&b, 100)), column);
    Inst *x = loop_load(&b, buffer(&b, DTYPE_F32, 0), at, 16, NULL);
    loop_store(&b, buffer(&b, DTYPE_F32, 1), at, x, NULL);
    Target target = backend_named_target(job, NULL, "skylake-avx512");
    const char *assembly = backend_compile(b.program, &target, CODE_ASSEMBLY).bytes;
    assert_int_equal(occurrences(assembly, "vgatherdps"), 1);
    assert_int_equal(occurrences(assembly, "vscatterdps"), 1);
}

static void only_fma_is_fused(Job *job) {
    LoopBuilder b = start_program(job);
    Inst *array = buffer(&b, DTYPE_F32, 0);
    Inst *x = loop_load(&b, array, loop_index(&b, 0), 4, NULL);
    store_at(&b, array, 0, loop_binary(&b, OP_ADD, loop_binary(&b, OP_MUL, x, x), x));
    Target x86 = backend_named_target(job, NULL, "haswell");
    Target arm = backend_named_target(job, NULL, "neoverse-n1");
    assert_non_null(strstr(backend_compile(b.program, &x86, CODE_ASSEMBLY).bytes, "vmulps"));
    assert_non_null(strstr(backend_compile(b.program, &arm, CODE_ASSEMBLY).bytes, "fmul"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        JOB_TEST(masks_stop_at_the_end_of_a_page),
        JOB_TEST(gathers_and_scatters),
        JOB_TEST(loops_and_variables),
        JOB_TEST(extracts_across_registers),
        JOB_TEST(half_constants),
        JOB_TEST(frames_calls_and_barriers),
        JOB_TEST(the_first_fault_is_kept),
        JOB_TEST(accumulators_stay_in_registers),
        JOB_TEST(columns_are_gathered_with_short_indices),
        JOB_TEST(only_fma_is_fused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
