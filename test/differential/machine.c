// Pretends to be another machine, on which small programs are tiled, blocked and threaded.
#include "test/differential/harness.h"

#include "codegen/llvm/backend.h"
#include "passes/gpu/gpu.h"
#include "passes/graph/passes.h"
#include "passes/linear/linear.h"
#include "passes/schedule/schedule.h"
#include "runtime/cache/variant_cache.h"
#include "test/differential/narrow.h"
#include "test/differential/plans.h"

#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
WRAP(backend_host_target);
WRAP(pipeline_compile);
WRAP(pass_linear);
WRAP(item_work);
WRAP(item_parallel_work);
WRAP(compiler_make_variant);
WRAP(variant_cache_prepared);
WRAP(LLVMTargetMachineOptionsSetCodeGenOptLevel);

static Machine machine = {.cache_divisor = 1, .slowness = 1, .skipped = ""};

// The quick path's own selector, which the library never uses, folds the load of one float into an
// instruction that reads four.
__attribute__((constructor)) static void turn_off_fast_selection(void) {
    LLVMParseCommandLineOptions(2, (const char *[]){"differential", "-fast-isel=0"}, "");
}

void harness_set_machine(const Machine *wanted) {
    machine = *wanted;
}

bool harness_can_run(const char *cpu) {
#ifdef __x86_64__
    return strcmp(cpu, "x86-64") == 0 ||
           (strcmp(cpu, "sandybridge") == 0 && __builtin_cpu_supports("avx")) ||
           (strcmp(cpu, "haswell") == 0 && __builtin_cpu_supports("avx2"));
#else
    (void)cpu;
    return false;
#endif
}

Target __wrap_backend_host_target(Job *job) {
    Target target = machine.cpu ? backend_named_target(job, NULL, machine.cpu)
                                : __real_backend_host_target(job);
    target.dots = machine.dots ? machine.dots : target.dots;
    target.l1_bytes /= machine.cache_divisor;
    target.l2_bytes /= machine.cache_divisor;
    return target;
}

void __wrap_LLVMTargetMachineOptionsSetCodeGenOptLevel(LLVMTargetMachineOptionsRef options,
                                                       LLVMCodeGenOptLevel level) {
    level = machine.optimized ? level : LLVMCodeGenLevelNone;
    __real_LLVMTargetMachineOptionsSetCodeGenOptLevel(options, level);
}

const Size *__wrap_item_work(SizePool *pool, const Item *item) {
    return size_times(__real_item_work(pool, item), machine.slowness);
}

const Size *__wrap_item_parallel_work(SizePool *pool, const Item *item) {
    return size_times(__real_item_parallel_work(pool, item), machine.slowness);
}

// Differentiation runs some of the same passes, and needs them.
static bool is_compiling;

#define OPTIONAL_PASS(name)                                       \
    WRAP(pass_##name);                                            \
    void __wrap_pass_##name(Graph *graph, const Target *target) { \
        if (!is_compiling || !strstr(machine.skipped, #name))     \
            __real_pass_##name(graph, target);                    \
    }

OPTIONAL_PASS(simplify)
OPTIONAL_PASS(cse)
OPTIONAL_PASS(invariants)
OPTIONAL_PASS(block)
OPTIONAL_PASS(hoist)
OPTIONAL_PASS(sink)
OPTIONAL_PASS(layouts)
OPTIONAL_PASS(split)
OPTIONAL_PASS(contract)

static ChunkLimits chunk_limits(const Target *target, int64_t width, int components) {
    (void)width, (void)components;
    if (machine.chunk_count && !target->gpu)
        return (ChunkLimits){.count = machine.chunk_count, .few_steps = 16 * machine.chunk_count};
    return (ChunkLimits){.lanes = machine.chunk_lanes, .few_steps = 1};
}

void __wrap_pass_linear(Graph *graph, const Target *target) {
    Policy policy = *target->policy;
    Target pretended = *target;
    if (machine.chunk_lanes || (machine.chunk_count && !target->gpu))
        policy.chunk_limits = chunk_limits;
    pretended.policy = &policy;
    __real_pass_linear(graph, &pretended);
}

static const Target *pretended_gpu(Job *job, const Target *target) {
    Target *smaller = job_copy(job, target, 1, sizeof *target);
    Gpu *gpu = job_copy(job, target->gpu, 1, sizeof *gpu);
    gpu->on_chip_bytes = EXCHANGE_BYTES + (int)on_chip_budget(gpu) / machine.cache_divisor;
    gpu->withheld |= machine.withheld;
    smaller->gpu = gpu;
    smaller->libraries = machine.lacks_libraries ? NULL : target->libraries;
    return smaller;
}

Compilation __wrap_pipeline_compile(Graph *graph, const Target *target) {
    if (target->gpu)
        target = pretended_gpu(graph->job, target);
    is_compiling = true;
    Compilation compilation = __real_pipeline_compile(graph, target);
    is_compiling = false;
    if (target->gpu)
        plans_note(&compilation);
    compilation.program->useful_threads = size_constant(compilation.graph->sizes, target->threads);
    return compilation;
}

fusec_status __wrap_compiler_make_variant(Compiler *compiler, CallArgs args,
                                          const Specializations *earlier, Variant *variant) {
    args.any_incoming |= machine.any_incoming && !compiler->settings.interpret;
    narrow_set_purpose(compiler->settings.interpret, compiler->source.round_count > 0);
    return __real_compiler_make_variant(compiler, args, earlier, variant);
}

typedef struct {
    fusec_status (*fill)(const void *, char *);
    const void *data;
    int64_t bytes;
} Preparation;

static fusec_status poison_and_fill(const void *data, char *prepared) {
    const Preparation *preparation = data;
    if (preparation->bytes > 0)
        memset(prepared, 0xff, (size_t)preparation->bytes);
    return preparation->fill(preparation->data, prepared);
}

fusec_status __wrap_variant_cache_prepared(VariantCache *cache, const Variant *variant,
                                           FunctionId member, int64_t bytes,
                                           fusec_status (*fill)(const void *, char *),
                                           const void *data, char **prepared) {
    return __real_variant_cache_prepared(cache, variant, member, bytes, poison_and_fill,
                                         &(Preparation){fill, data, bytes}, prepared);
}
// NOLINTEND(bugprone-reserved-identifier)
