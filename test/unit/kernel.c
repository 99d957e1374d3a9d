#include "test/unit/kernel.h"

#include "codegen/features.h"
#include "codegen/math/expand.h"
#include "ir/verify.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

// Of the test that is running.
static Jit *jit;
static VEC(LoadedCode) loaded;

static void start_test(Job *job, void *test) {
    jit = jit_create(job);
    loaded = (__typeof__(loaded)){0};
    ((JobTest *)test)->function(job);
    for (int i = 0; i < loaded.count; i++)
        jit_unload(jit, &loaded.items[i]);
    jit_destroy(jit);
}

void run_in_job(void **state) {
    Job *job = job_create();
    if (job_run(job, start_test, *state) != FAILURE_NONE)
        fail_msg("%s", job_message(job));
    job_destroy(job);
}

static void add_target(Job *job, Targets *targets, Target target) {
    VEC_PUSH(job, *targets, job_copy(job, &target, 1, sizeof target));
}

Targets runnable_targets(Job *job) {
    Targets targets = {0};
    Target host = backend_host_target(job);
    add_target(job, &targets, host);
    if (target_features(&host).avx512)
        add_target(job, &targets, backend_named_target(job, NULL, "x86-64-v3"));
    Target baseline = backend_named_target(job, host.triple, NULL);
    add_target(job, &targets, baseline);
    baseline.vector_bytes = 0;
    add_target(job, &targets, baseline);
    return targets;
}

LoopBuilder start_program(Job *job) {
    LoopProgram *program = NEW(job, LoopProgram);
    program->job = job;
    program->run = loop_add_function(program, "fusec_run");
    return (LoopBuilder){program, &program->run->body};
}

Inst *append_leaf(LoopBuilder *builder, InstKind kind, DType dtype, int64_t index) {
    return loop_append(builder, &(Inst){.kind = kind, .type = {dtype, 1}, .index = index});
}

LoopBuilder builder_of(const LoopBuilder *outer, Block *block) {
    return (LoopBuilder){outer->program, block};
}

LoadedCode load_program(const LoopProgram *program, const Target *target) {
    loop_verify(program, FAILURE_PROGRAM);
    loop_verify(math_expand(program, target), FAILURE_INTERNAL);
    VEC_PUSH(program->job, loaded,
             jit_load(program->job, jit, backend_compile(program, target, CODE_OBJECT)));
    return VEC_LAST(loaded);
}

DType operand_dtype(Map map, int index) {
    return map.op == OP_SELECT && index == 0 ? DTYPE_BOOL : map.from;
}

LoopProgram *map_program(Job *job, Map map) {
    LoopBuilder top = start_program(job);
    Inst *count = append_leaf(&top, INST_INPUT, DTYPE_I64, 0);
    Inst *i = loop_for(&top, loop_index(&top, 0), count, map.lanes);
    LoopBuilder body = builder_of(&top, &i->body);
    Inst *in[3] = {0};
    int arity = op_info(map.op)->arity;
    for (int k = 0; k < arity; k++) {
        Inst *buffer = append_leaf(&body, INST_BUFFER, operand_dtype(map, k), 1 + k);
        in[k] = loop_load(&body, buffer, i, map.lanes, NULL);
    }
    if (map.constant)
        in[arity - 1] = loop_const(&body, (ValueType){map.from, 1}, *map.constant);
    Inst *result =
        map.op == OP_CAST ? loop_cast(&body, in[0], map.to) : loop_map(&body, map.op, in);
    loop_store(&body, append_leaf(&body, INST_BUFFER, map.to, 0), i, result, NULL);
    return top.program;
}

void run_kernel(Entry *entry, void *const *buffers, int64_t input) {
    entry(&(Frame){.buffers = buffers, .inputs = &input}, 0, 1);
}

void set_flushing(bool on) {
#ifdef __x86_64__
    const unsigned bits = 0x8040;
    _mm_setcsr(on ? _mm_getcsr() | bits : _mm_getcsr() & ~bits);
#else
    __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)on << 24));
#endif
}

// SplitMix64.
uint64_t next_random(uint64_t *state) {
    uint64_t x = *state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}
