// Turns a schedule into loop IR: kernels, scans and barriers here, stages in lower_stage.c.
#include "passes/cpu/lowering.h"

// A thread is worth waking for this much work.
enum { WORK_A_THREAD = 300000 };

// A thread needs this much if the serial work is as large, since data must then cross between
// cores.
enum { WORK_A_THREAD_BESIDE_SERIAL = 4000000 };

static void lower_items(Lowering *lowering, Items items);

static void lower_scan(Lowering *lowering, const Item *scan) {
    CpuLowering *cpu = on_cpu(lowering);
    Inst *outer_iteration = cpu->iteration, *outer_flushes = cpu->flushes_states;
    if (scan->recurrence.flushes_states)
        cpu->flushes_states = has_none_subnormal(lowering, given_numbers(lowering->schedule, scan));
    Outside outside = enter_steps(lowering, scan);
    cpu->iteration = VEC_LAST(*outside.block);
    lower_items(lowering, scan->body);
    cpu->iteration = outer_iteration;
    cpu->flushes_states = outer_flushes;
    if (scan->ends_with_barrier)
        lower_plain(lowering, INST_BARRIER);
    leave(lowering, outside);
}

// Where a thread's run of consecutive tiles starts.
static Inst *share_start(Lowering *lowering, Inst *tiles, Inst *thread) {
    LoopBuilder *builder = &lowering->builder;
    Inst *threads = lower_plain(lowering, INST_THREADS);
    Inst *scaled = loop_binary(builder, OP_ADD, loop_binary(builder, OP_MUL, tiles, thread),
                               index_op(lowering, OP_ADD, threads, -1));
    return loop_binary(builder, OP_FLOORDIV, scaled, threads);
}

static void enter_tiles(Lowering *lowering, TiledAxes tiled_axes) {
    Inst *tiles = lower_size(lowering, count_tiles(lowering->schedule->sizes, tiled_axes));
    Inst *thread = lower_plain(lowering, INST_THREAD);
    Inst *begin = share_start(lowering, tiles, thread);
    Inst *number = loop_for(&lowering->builder, begin,
                            share_start(lowering, tiles, index_op(lowering, OP_ADD, thread, 1)), 1);
    number->comment = "this thread's tiles";
    number->is_interruptible = lowering->schedule->target->is_interruptible;
    enter(lowering, &number->body);
    bind_tile(lowering, tiled_axes, number);
}

// Lanes that are masked off are computed too, and must not hold what makes that slow.
static void clear_registers(Lowering *lowering, const Item *kernel) {
    LoopBuilder *builder = &lowering->builder;
    bool *is_clear = NEW_ARRAY(lowering->job, bool, lowering->schedule->buffers.count);
    Stages stages = item_stages(lowering->job, kernel);
    FOR_EACH (stage, stages) {
        FOR_EACH (access, stage->accesses) {
            const Buffer *buffer = access->place.buffer;
            if (buffer->space != MEMORY_REGISTERS || !stage->nest.tail_masked ||
                is_clear[buffer->id])
                continue;
            is_clear[buffer->id] = true;
            ValueType type = {buffer->dtype,
                              (int)buffer->bytes->constant / dtype_bytes(buffer->dtype)};
            loop_store(builder, lower_address(lowering, buffer), loop_index(builder, 0),
                       loop_const(builder, type, (Scalar){0}), NULL);
        }
    }
}

static void lower_kernel(Lowering *lowering, const Item *kernel) {
    Outside outside = enter(lowering, lowering->builder.block);
    clear_registers(lowering, kernel);
    if (kernel->tiled_axes.count)
        enter_tiles(lowering, kernel->tiled_axes);
    else
        enter(lowering, &loop_if(&lowering->builder,
                                 index_op(lowering, OP_EQ, lower_plain(lowering, INST_THREAD), 0))
                             ->body);
    lower_items(lowering, kernel->body);
    leave(lowering, outside);
}

// Conditions.

static bool has_barriers(const Item *item) {
    bool any = item->ends_with_barrier;
    FOR_EACH (inner, item->body)
        any |= inner->waits || has_barriers(inner);
    return any;
}

// A stage of the item, if they all have one condition and no barrier would be skipped; else NULL.
static const Stage *conditional_stage(Job *job, const Item *item) {
    Stages stages = item_stages(job, item);
    FOR_EACH (stage, stages) {
        StageCondition own = stage->condition, first = stages.items[0]->condition;
        if (!own.flag || own.flag->node != first.flag->node || own.value != first.value)
            return NULL;
    }
    return stages.count && !has_barriers(item) ? stages.items[0] : NULL;
}

static Block *where_condition_holds(Lowering *lowering, const Stage *stage) {
    const Term *flag = stage->condition.flag;
    Outside outside = enter(lowering, lowering->builder.block);
    begin_stage(lowering, stage);
    lower_terms(lowering, 0, terms_behind(lowering->job, flag));
    Inst *choice = loop_if(&lowering->builder, lowering->values[flag->id]);
    leave(lowering, outside);
    return stage->condition.value ? &choice->body : &choice->otherwise;
}

// Items.

static void lower_in_its_mode(Lowering *lowering, const Item *item) {
    Subnormals around = on_cpu(lowering)->subnormals;
    bool flushes = around == SUBNORMALS_KEPT && item_subnormals(item) == SUBNORMALS_FLUSHED;
    Outside outside =
        enter(lowering, flushes ? begin_float_mode(lowering, SUBNORMALS_FLUSHED,
                                                   given_numbers(lowering->schedule, item))
                                : lowering->builder.block);
    if (item->kind == ITEM_STAGE)
        lower_stage(lowering, item->stage);
    else
        (item->kind == ITEM_SCAN ? lower_scan : lower_kernel)(lowering, item);
    leave(lowering, outside);
    on_cpu(lowering)->subnormals = around;
}

static void lower_item(Lowering *lowering, const Item *item) {
    CpuLowering *cpu = on_cpu(lowering);
    const Stage *tested = cpu->is_conditional ? NULL : conditional_stage(lowering->job, item);
    Outside outside =
        enter(lowering, tested ? where_condition_holds(lowering, tested) : lowering->builder.block);
    cpu->is_conditional |= tested != NULL;
    lower_in_its_mode(lowering, item);
    cpu->is_conditional &= !tested;
    leave(lowering, outside);
}

static void lower_items(Lowering *lowering, Items items) {
    FOR_EACH (item, items) {
        if (item->waits)
            lower_plain(lowering, INST_BARRIER);
        lower_item(lowering, item);
    }
}

static bool calls_a_library(Items items) {
    FOR_EACH (item, items)
        if (item_library_call(item))
            return true;
    return false;
}

// The host runs the entry point again after each library call, and tells it how many are done. This
// opens the branch for the code that follows the calls so far.
static Block *begin_region(Lowering *lowering, Block *entry) {
    enter(lowering, entry);
    Inst *done = lower_plain(lowering, INST_INPUT);
    done->index = lowering->schedule->graph->inputs.count;
    return &loop_if(&lowering->builder,
                    index_op(lowering, OP_EQ, done, lowering->builder.program->library_calls.count))
                ->body;
}

// Each item is a function of its own, since LLVM's time grows faster than a function's length.
static LoopFunction *lower_entry(Lowering *lowering, const char *name, Items items) {
    LoopProgram *program = lowering->builder.program;
    Block whole = {0};
    enter(lowering, &whole);
    Block *body =
        begin_float_mode(lowering, first_float_mode(lowering->schedule, items), (Buffers){0});
    Block *region = calls_a_library(items) ? begin_region(lowering, body) : body;
    FOR_EACH (item, items) {
        if (item_library_call(item)) {
            VEC_PUSH(lowering->job, program->library_calls,
                     lower_library_call(lowering->job, item_library_call(item)));
            region = begin_region(lowering, body);
            continue;
        }
        LoopFunction *part =
            loop_add_function(program, job_format(lowering->job, "%s_%d", name, item_index));
        enter_function(lowering, part);
        lower_item(lowering, item);
        enter(lowering, region);
        if (item->waits && region->count)
            lower_plain(lowering, INST_BARRIER);
        loop_append(&lowering->builder, &(Inst){.kind = INST_CALL, .callee = part});
    }
    LoopFunction *entry = loop_add_function(program, name);
    entry->body = whole;
    return entry;
}

static const Size *useful_threads(const Schedule *schedule) {
    SizePool *pool = schedule->sizes;
    const Size *work = item_parallel_work(pool, &(Item){.body = schedule->run});
    const Size *serial = item_serial_work(pool, &(Item){.body = schedule->run});
    const Size *worth =
        size_max(size_div(size_sub(work, serial), size_constant(pool, WORK_A_THREAD)),
                 size_div(work, size_constant(pool, WORK_A_THREAD_BESIDE_SERIAL)));
    return size_max(size_constant(pool, 1),
                    size_min(size_constant(pool, schedule->target->threads), worth));
}

LoopProgram *cpu_lower(const Schedule *schedule) {
    static const LoweringRules rules = {.known_value = known_value,
                                        .before_store = flushed_if_state};
    CpuLowering cpu = {.lowering = begin_program(schedule, &rules)};
    LoopProgram *program = cpu.lowering.builder.program;
    program->useful_threads = useful_threads(schedule);
    program->work = item_work(schedule->sizes, &(Item){.body = schedule->run});
    if (schedule->prepare.count)
        program->prepare = lower_entry(&cpu.lowering, "fusec_prepare", schedule->prepare);
    program->run = lower_entry(&cpu.lowering, "fusec_run", schedule->run);
    return program;
}
