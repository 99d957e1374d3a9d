// Compiles a routine to loop IR for one processor, and lays out the caller's memory for it.
#include "aot/cpu/cpu.h"
#include "codegen/features.h"

IsaLevel target_level(const Target *target) {
    if (target_features(target).avx512)
        return LEVEL_V4;
    return target_has(target, "avx2") ? LEVEL_V3 : LEVEL_BASELINE;
}

// Returns where the room begins.
static const Size *reserve(const Size **total, const Size *bytes) {
    const Size *offset = *total;
    *total = size_add(offset, size_round_up(bytes, AREA_ALIGNMENT));
    return offset;
}

static const Size *parameter_bytes(const Graph *graph, int index) {
    const Node *param = graph->body->params.items[index];
    return shape_bytes(graph->sizes, param->dtype, &param->shape);
}

static bool needs_copy(const Routine *routine, const Schedule *schedule, int parameter) {
    for (int i = 0; i < routine->signature.results.count; i++)
        if (routine->signature.results.items[i].may_replace[parameter] &&
            !schedule_result_can_stream_over(schedule, i, parameter))
            return true;
    return false;
}

static void lay_out_scratch(CpuVersion *version, const Routine *routine, const Schedule *schedule) {
    const Graph *graph = version->graph;
    const LoopProgram *program = version->program;
    const Size **offsets = NEW_ARRAY(graph->job, const Size *, routine->ports.count);
    const Size *total = size_constant(graph->sizes, HEAD_BYTES);
    reserve(&total, size_constant(graph->sizes, version->target->threads * (int64_t)sizeof(Fault)));
    for (int i = 0; i < graph->parameters.count; i++)
        if (version->run_reads[i] && needs_copy(routine, schedule, i))
            offsets[i] = reserve(&total, parameter_bytes(graph, i));
    version->copy_offsets = offsets;
    version->own_offset = total;
    version->scratch_bytes = size_add(size_add(total, program->shared_bytes),
                                      size_mul(program->useful_threads, program->thread_bytes));
}

static void lay_out_packed(CpuVersion *version, const Routine *routine) {
    const Graph *graph = version->graph;
    const Size **offsets = NEW_ARRAY(graph->job, const Size *, routine->ports.count);
    const Size *total = size_constant(graph->sizes, HEAD_BYTES);
    reserve(&total, size_constant(graph->sizes, graph->inputs.count * (int64_t)sizeof(int64_t)));
    version->prepared_offset = reserve(&total, version->program->prepared_bytes);
    FOR_EACH (port, routine->ports)
        if (port->kind == PORT_WEIGHT && version->run_reads[port_index])
            offsets[port_index] = reserve(&total, parameter_bytes(graph, port_index));
    version->weight_offsets = offsets;
    version->packed_bytes = total;
}

// Twice this fits 32 bits, which leaves room for a loop's last step past its end.
enum { SMALL_INDEX = (1 << 30) - 1 };

static CpuVersion *compile_version(const CpuRoutine *built, const Target *target) {
    const Routine *routine = built->routine;
    Job *job = routine->graph->job;
    Compilation compiled = pipeline_compile(routine_graph(routine), target);
    loop_fold_ranges(compiled.program, (RunLimits){built->inputs, target->threads, SMALL_INDEX});
    Reads preparing = find_reads(routine, compiled.program->prepare);
    JOB_ASSERT(job, !preparing.scratch);
    CpuVersion *version = NEW(job, CpuVersion);
    *version = (CpuVersion){
        .scope = job_format(job, "%s.%s", routine->name, target->cpu),
        .target = target,
        .level = target_level(target),
        .graph = compiled.graph,
        .schedule = compiled.schedule,
        .program = compiled.program,
        .run_reads = find_reads(routine, compiled.program->run).buffers,
        .prepare_reads = preparing.buffers,
    };
    lay_out_scratch(version, routine, compiled.schedule);
    lay_out_packed(version, routine);
    if (compiled.program->prepare && !routine->has_weights)
        version->baked = bake(routine, version);
    return version;
}

// A 32-bit processor cannot hold a tensor with a larger dimension, unless the tensor is empty.
static int64_t most_addressable(const Routine *routine, const Atom *symbol) {
    int64_t most = INT64_MAX;
    FOR_EACH (port, routine->ports) {
        const Monomial *term = port->bytes->terms;
        if (port->bytes->count != 1 || port->bytes->constant < 0 || term->coefficient < 0)
            continue;
        for (int f = 0; f < term->degree; f++)
            if (term->factors[f] == symbol && INT32_MAX / term->coefficient < most)
                most = INT32_MAX / term->coefficient;
    }
    return most;
}

static const Range *input_ranges(const Routine *routine, const Platform *platform) {
    Range *ranges = NEW_ARRAY(routine->graph->job, Range, routine->graph->inputs.count);
    for (int slot = 0; slot < routine->graph->inputs.count; slot++)
        ranges[slot] = routine->graph->inputs.items[slot].kind == INPUT_STEPS
                           ? (Range){0, RING_PERIOD - 1}
                           : (Range){INT64_MIN, INT64_MAX};
    FOR_EACH (input, routine->inputs) {
        if (input->is_integer)
            continue;
        int64_t most = routine->most_of_inputs[input->symbol->slot];
        int64_t addressable =
            platform->pointer_bytes < 8 ? most_addressable(routine, input->symbol) : INT64_MAX;
        ranges[input->symbol->slot] = (Range){0, addressable < most ? addressable : most};
    }
    return ranges;
}

static bool all_stream(const CpuRoutine *built, int result, int parameter) {
    FOR_EACH (version, built->versions)
        if (!schedule_result_can_stream_over(version->schedule, result, parameter))
            return false;
    return true;
}

// A sequence of any length may be replaced too, if that needs no copy.
static void allow_streaming_in_place(const CpuRoutine *built) {
    const Routine *routine = built->routine;
    for (int i = 0; !routine->is_backward && i < routine->signature.results.count; i++) {
        const TensorSpec *result = &routine->signature.results.items[i];
        if (routine->ports.items[routine->graph->parameters.count + i]->kind == PORT_KEPT)
            continue;
        FOR_EACH (port, routine->ports)
            if (port_is_like(port, result) && all_stream(built, i, port_index))
                result->may_replace[port_index] = port->is_replaceable = true;
    }
}

CpuRoutine *compile_routine(const CpuBuild *build, const Routine *routine) {
    CpuRoutine *built = NEW(build->job, CpuRoutine);
    *built = (CpuRoutine){.routine = routine,
                          .inputs = input_ranges(routine, backend_platform(build->baseline))};
    do {
        built->versions.count = 0;
        FOR_EACH (target, build->targets)
            VEC_PUSH(build->job, built->versions, compile_version(built, target));
    } while (unify_kept_layouts(built));
    allow_streaming_in_place(built);
    lay_out_state(built);
    built->interface = make_interface(routine, build->threads > 0);
    return built;
}
