// The functions that run programs: packing, and the call itself.
//
// Each does what is the same for every version, and then leaves the rest to a function of the
// version's own: SCOPE.pack, SCOPE.check or SCOPE.call.
#include "aot/cpu/glue.h"
#include "support/table.h"

#include <inttypes.h>
#include <string.h>

// A version's functions take these. %head begins the area that they write.
static const char VERSION_PARAMETERS[] =
    "ptr %head, ptr %weights, ptr %pool, ptr %inputs, ptr %buffers, ptr %extents";

// Data.

// Returns the data's symbol, which make_bundle defines. All versions and routines share equal data.
static const char *add_data(Glue *glue, Code contents) {
    return job_format(glue->job, "@%s.baked.%d", glue->build->request->prefix,
                      baked_data_add(glue->job, &glue->data, contents));
}

static void point_at_baked(Glue *glue, const Routine *routine, const bool *reads) {
    FOR_EACH (port, routine->ports)
        if (port->kind == PORT_BAKED && reads[port_index])
            glue_store(glue, "ptr", "%buffers", port_index, add_data(glue, port->baked));
}

// The stamp hashes the code and the baked data, so that another build's packed weights are refused.
static int64_t packed_stamp(const CpuRoutine *built) {
    const Routine *routine = built->routine;
    Text text = {.job = routine->graph->job};
    FOR_EACH (version, built->versions) {
        text_print(&text, "%s\n", version->scope);
        loop_print(&text, version->program);
    }
    uint64_t stamp = hash_string(text_string(&text));
    FOR_EACH (port, routine->ports)
        for (size_t i = 0; i < port->baked.size; i++)
            stamp = hash_mix(stamp, (unsigned char)port->baked.bytes[i]);
    return (int64_t)stamp;
}

// The functions of one version.

static const char *at_offset(Glue *glue, const char *head, const Size *offset) {
    return glue_value(glue, "getelementptr i8, ptr %s, i64 %s", head,
                      print_size(&glue->printer, offset));
}

// Defines the task that a pool calls, which runs the program's function on one thread of a %Team.
static void define_task(Glue *glue, const CpuVersion *version, const LoopFunction *function) {
    const char *name = job_format(glue->job, "%s.%s", version->scope, function->name);
    glue_line(glue, "declare void @%s(ptr, i64, i64)", name);
    glue_begin(
        glue,
        job_format(glue->job,
                   "internal void @%s.task(ptr %%team, i32 %%thread, i32 %%threads) alwaysinline",
                   name));
    glue_line(glue, "%%frame = alloca %%Frame\n%%member = alloca %%Member");
    glue_line(glue, "call void @team.join(ptr %%team, i32 %%threads, ptr %%frame, ptr %%member)");
    glue_line(glue, "%%number = sext i32 %%thread to i64\n%%count = sext i32 %%threads to i64");
    glue_line(glue, "call void @%s(ptr %%frame, i64 %%number, i64 %%count)", name);
    glue_end(glue, "void", "");
}

static void begin_for_version(Glue *glue, const CpuVersion *version, const char *name) {
    glue_begin(glue, job_format(glue->job, "internal i32 @%s.%s(%s) alwaysinline", version->scope,
                                name, VERSION_PARAMETERS));
    glue_line(glue, "%%team = alloca %%Team");
}

static void require_room(Glue *glue, const Size *bytes, BuiltStatus status) {
    const char *needed = glue_bytes(&glue->printer, bytes);
    glue_refuse_unless(glue, glue_fits(glue), BUILT_BAD_SIZE);
    const char *room = glue_value(glue, "call i64 @area.room(ptr %%head)");
    glue_refuse_unless(glue, glue_value(glue, "icmp sge i64 %s, %s", room, needed), status);
}

static void fill_team(Glue *glue, const char *scratch, const char *prepared, const char *faults) {
    const char *words[] = {"%buffers", "%inputs", scratch, prepared,
                           faults,     "null",    "null",  "%pool"};
    _Static_assert(offsetof(Frame, interrupted) == (COUNT_OF(words) - 1) * sizeof(void *),
                   "as %Team");
    for (int i = 0; i < COUNT_OF(words); i++)
        glue_store(glue, "ptr", "%team", i, words[i]);
}

static const char *task_name(Glue *glue, const CpuVersion *version, const LoopFunction *function) {
    return job_format(glue->job, "@%s.%s.task", version->scope, function->name);
}

static void define_version_pack(Glue *glue, const Routine *routine, const CpuVersion *version) {
    const LoopFunction *prepare = version->program->prepare;
    if (prepare)
        define_task(glue, version, prepare);
    begin_for_version(glue, version, "pack");
    require_room(glue, version->packed_bytes, BUILT_BAD_PACKED);
    for (int i = 0; i < routine->ports.count; i++)
        if (version->weight_offsets[i])
            glue_line(glue, "call void @tensor.copy(ptr %%buffers, ptr %%extents, i64 %d, ptr %s)",
                      i, at_offset(glue, "%head", version->weight_offsets[i]));
    if (prepare) {
        point_at_baked(glue, routine, version->prepare_reads);
        fill_team(glue, "null", at_offset(glue, "%head", version->prepared_offset), "null");
        glue_line(glue, "call void %s(ptr %%team, i32 0, i32 1)",
                  task_name(glue, version, prepare));
    }
    glue_end(glue, "i32", "0");
}

// Returns the address of what is prepared.
static const char *point_at_fixed(Glue *glue, const Routine *routine, const CpuVersion *version) {
    point_at_baked(glue, routine, version->run_reads);
    if (!routine->has_weights)
        return version->baked.bytes ? add_data(glue, version->baked) : "null";
    for (int i = 0; i < routine->ports.count; i++)
        if (version->weight_offsets[i])
            glue_store(glue, "ptr", "%buffers", i,
                       at_offset(glue, "%weights", version->weight_offsets[i]));
    return at_offset(glue, "%weights", version->prepared_offset);
}

static void define_version_check(Glue *glue, const CpuVersion *version) {
    begin_for_version(glue, version, "check");
    print_size(&glue->printer, version->program->useful_threads);
    require_room(glue, version->scratch_bytes, BUILT_BAD_SCRATCH);
    glue_end(glue, "i32", "0");
}

static void define_version_call(Glue *glue, const Routine *routine, const CpuVersion *version) {
    const LoopProgram *program = version->program;
    define_task(glue, version, program->run);
    begin_for_version(glue, version, "call");
    const char *threads = print_size(&glue->printer, program->useful_threads);
    for (int i = 0; i < routine->ports.count; i++)
        if (version->copy_offsets[i])
            glue_line(glue,
                      "call void @tensor.rescue(ptr %%buffers, ptr %%extents, i64 %d, i64 %d, "
                      "i64 %d, ptr %s)",
                      i, routine->graph->parameters.count, routine->ports.count,
                      at_offset(glue, "%head", version->copy_offsets[i]));

    const char *faults = glue_value(glue, "getelementptr i8, ptr %%head, i64 %d", HEAD_BYTES);
    const char *scratch = at_offset(glue, "%head", version->own_offset);
    fill_team(glue, scratch, point_at_fixed(glue, routine, version), faults);
    const char *task = task_name(glue, version, program->run);
    glue_value(glue, "call i1 @team.take_faults(ptr %s, i64 %s)", faults, threads);
    glue_line(glue, "br i1 %s, label %%done, label %%alone\nalone:",
              glue_value(glue, "call i1 @team.launch(ptr %%pool, ptr %s, ptr %%team, i64 %s)", task,
                         threads));
    glue_line(glue, "call void %s(ptr %%team, i32 0, i32 1)\nbr label %%done\ndone:", task);
    const char *failed =
        glue_value(glue, "call i1 @team.take_faults(ptr %s, i64 %s)", faults, threads);
    glue_end(glue, "i32",
             glue_value(glue, "select i1 %s, i32 %d, i32 %d", failed, BUILT_BAD_DATA, BUILT_OK));
}

// The exported functions.

// Calls the highest version that %level allows, and leaves what that returns in %status.
static void dispatch(Glue *glue, const CpuRoutine *built, const char *name) {
    Text outcomes = {.job = glue->job};
    FOR_EACH_REVERSED (version, built->versions) {
        int n = version_index;
        if (n > 0)
            glue_line(glue, "br i1 %s, label %%version.%d, label %%below.%d",
                      glue_value(glue, "icmp sge i64 %%level, %d", version->level), n, n);
        else
            glue_line(glue, "br label %%version.0");
        glue_line(glue, "version.%d:", n);
        text_print(
            &outcomes, "%s[%s, %%version.%d]", outcomes.length ? ", " : "",
            glue_value(glue, "call i32 @%s.%s(%s)", version->scope, name, VERSION_PARAMETERS), n);
        glue_line(glue, "br label %%done\n%s:", n ? job_format(glue->job, "below.%d", n) : "done");
    }
    glue_line(glue, "%%status = phi i32 %s", text_string(&outcomes));
}

static const char *llvm_type_of(const CFunction *function, const Port *port) {
    const CParameter *parameter = function->parameters.items;
    while (strcmp(parameter->name, port->c_name) != 0)
        parameter++;
    return parameter->llvm_type;
}

// Makes %inputs, %extents and %buffers, in which a tensor that is not given is empty.
static void make_arrays(Glue *glue, const CpuRoutine *built, bool packing) {
    const Routine *routine = built->routine;
    const CFunction *function = &built->interface.call;
    glue_line(glue, "%%buffers = alloca [%d x ptr]", routine->ports.count + 1);
    FOR_EACH (port, routine->ports) {
        const char *given = job_format(glue->job, "%%%s", port->c_name), *address = given;
        if (!packing && port_is_by_value(port)) {
            address = glue_value(glue, "alloca i64, align 8");
            glue_line(glue, "store %s %s, ptr %s", llvm_type_of(function, port), given, address);
        }
        glue_store(glue, "ptr", "%buffers", port_index,
                   port_is_given(port, packing) ? address : "null");
    }
    glue_check_sizes(glue, built, packing);
}

static void check_arrays(Glue *glue, const CpuRoutine *built, bool packing) {
    make_arrays(glue, built, packing);
    glue_refuse_unless(glue, glue_fits(glue), BUILT_BAD_SIZE);
    print_address_checks(&glue->printer, built->routine, packing);
    glue_refuse_unless(glue, glue_fits(glue), BUILT_BAD_POINTER);
}

static bool takes_memory(const Routine *routine, int index) {
    const Port *port = index < routine->ports.count ? routine->ports.items[index] : NULL;
    if (port && port->kind == PORT_KEPT)
        return index == state_port(routine);
    return !port || (port->kind != PORT_BAKED && !port_is_by_value(port));
}

// Tests each pair in turn, which is several times as fast as the loop of @tensor.any_overlap.
static const char *any_pair_overlaps(Glue *glue, const Routine *routine) {
    int first = routine->graph->parameters.count;
    const char *any = "false";
    for (int i = first; i <= routine->ports.count; i++) {
        for (int j = 0; j < i; j++) {
            if (!takes_memory(routine, i) || !takes_memory(routine, j))
                continue;
            const char *clashes =
                glue_value(glue,
                           "call i1 @tensor.clashes(ptr %%buffers, ptr %%extents, "
                           "ptr @%s.replaces, i64 %d, i64 %d, i64 %d)",
                           routine->name, i, j, first);
            any = glue_value(glue, "or i1 %s, %s", any, clashes);
        }
    }
    return any;
}

// The loop is kept where it saves much code: for many tensors, and on a small device.
static bool spells_out_pairs(const Glue *glue, const Routine *routine) {
    enum { MOST_TENSORS = 12 };
    int tensors = 0;
    for (int i = 0; i <= routine->ports.count; i++)
        tensors += takes_memory(routine, i);
    return tensors <= MOST_TENSORS && backend_platform(glue->build->baseline)->pointer_bytes == 8;
}

// The area counts as one more result.
static void require_apart(Glue *glue, const Routine *routine, const char *area, const char *bytes,
                          bool packing) {
    int count = routine->ports.count;
    glue_store(glue, "ptr", "%buffers", count, area);
    glue_store(glue, "i64", "%extents", count, bytes);
    const char *overlap =
        !packing && spells_out_pairs(glue, routine)
            ? any_pair_overlaps(glue, routine)
            : glue_value(
                  glue,
                  "call i1 @tensor.any_overlap(ptr %%buffers, ptr %%extents, ptr @%s.replaces, "
                  "i64 %d, i64 %d)",
                  routine->name, routine->graph->parameters.count, count + 1);
    glue_refuse_unless(glue, glue_value(glue, "xor i1 %s, true", overlap), BUILT_BAD_POINTER);
}

static void require_area(Glue *glue, const char *head, BuiltStatus status) {
    glue_refuse_unless(glue, glue_value(glue, "icmp ne ptr %s, null", head), status);
}

// Where packed weights keep the value of an input.
static const char *kept_input(Glue *glue, const FreeInput *input) {
    return glue_value(glue, "getelementptr i64, ptr %%weights, i64 %d",
                      HEAD_BYTES / (int)sizeof(int64_t) + input->symbol->slot);
}

static void define_pack(Glue *glue, const CpuRoutine *built, int64_t stamp) {
    const Routine *routine = built->routine;
    glue_begin_exported(glue, &built->interface.pack);
    check_arrays(glue, built, true);
    require_apart(glue, routine, "%packed", glue_value(glue, "ptrtoint ptr %%bytes to i64"), true);
    glue_line(glue, "%%level = call i64 @machine.level()");
    glue_refuse_unless(
        glue, glue_value(glue, "icmp sge i64 %%level, %d", built->versions.items[0]->level),
        BUILT_BAD_PROCESSOR);
    glue_line(glue, "%%head = call ptr @area.claim(ptr %%packed, ptr %%bytes, i64 %d, i64 %%level)",
              HEAD_BYTES);
    require_area(glue, "%head", BUILT_BAD_PACKED);
    glue_line(glue, "call void @area.shrink(ptr %%head, i64 %s)",
              glue_most_bytes(glue, built, true));
    glue_line(glue, "%%weights = freeze ptr %%head\n%%pool = freeze ptr null");
    dispatch(glue, built, "pack");
    glue_line(glue, "br i1 %s, label %%stamp, label %%fail\nfail:\nret i32 %%status\nstamp:",
              glue_value(glue, "icmp eq i32 %%status, %d", BUILT_OK));
    FOR_EACH (input, routine->inputs)
        if (input->shapes_weights)
            glue_line(glue, "store i64 %%%s, ptr %s", input->c_name, kept_input(glue, input));
    glue_line(glue, "store i64 %" PRId64 ", ptr %%head", stamp);
    glue_end(glue, "i32", "0");
}

static void require_same(Glue *glue, const char *a, const char *b) {
    glue_refuse_unless(glue, glue_value(glue, "icmp eq i64 %s, %s", a, b), BUILT_BAD_PACKED);
}

static void open_weights(Glue *glue, const Routine *routine, int64_t stamp) {
    glue_line(glue, "%%weights = call ptr @area.open(ptr %%packed, i64 %" PRId64 ")", stamp);
    require_area(glue, "%weights", BUILT_BAD_PACKED);
    require_same(glue, "%level", glue_value(glue, "call i64 @area.level(ptr %%weights)"));
    FOR_EACH (input, routine->inputs)
        if (input->shapes_weights)
            require_same(glue, job_format(glue->job, "%%%s", input->c_name),
                         glue_value(glue, "load i64, ptr %s", kept_input(glue, input)));
}

// The packed weights stand in for the first weight's tensor, so that no result can overlap them.
static void guard_weights(Glue *glue, const Routine *routine) {
    int first = 0;
    while (routine->ports.items[first]->kind != PORT_WEIGHT)
        first++;
    glue_store(glue, "ptr", "%buffers", first, "%weights");
    glue_store(glue, "i64", "%extents", first,
               glue_value(glue, "call i64 @area.room(ptr %%weights)"));
}

typedef struct {
    int64_t scratch, packed;
} Stamps;

// ROUTINE.check takes the call's parameters, and returns the status of its checks.
static void define_check(Glue *glue, const CpuRoutine *built, Stamps stamps) {
    const Routine *routine = built->routine;
    glue_begin(glue, job_format(glue->job, "internal i32 @%s.check(%s)", routine->name,
                                glue_parameters(glue, &built->interface.call)));
    check_arrays(glue, built, false);
    glue_line(glue, "%%head = call ptr @area.open(ptr %%scratch, i64 %" PRId64 ")", stamps.scratch);
    require_area(glue, "%head", BUILT_BAD_SCRATCH);
    glue_line(glue, "%%level = call i64 @area.level(ptr %%head)");
    if (routine->has_weights) {
        open_weights(glue, routine, stamps.packed);
        guard_weights(glue, routine);
    } else {
        glue_line(glue, "%%weights = freeze ptr null");
    }
    if (routine->has_state)
        glue_check_state(glue, built);
    require_apart(glue, routine, "%head", glue_value(glue, "call i64 @area.room(ptr %%head)"),
                  false);
    glue_line(glue, "%%pool = freeze ptr null");
    dispatch(glue, built, "check");
    glue_end(glue, "i32", "%status");
}

// Gives the parameters of ROUTINE.run: the call's, and a pool if the build has threads.
static const char *run_parameters(Glue *glue, const CpuRoutine *built, const char *pool) {
    const char *own = glue_parameters(glue, &built->interface.call);
    return built->interface.parallel.name ? job_format(glue->job, "%s, ptr %s", own, pool) : own;
}

// Nothing reads %fits here, so the checks of the sizes fall away.
static void define_run(Glue *glue, const CpuRoutine *built) {
    glue_begin(glue, job_format(glue->job, "internal i32 @%s.run(%s)", built->routine->name,
                                run_parameters(glue, built, "%pool")));
    make_arrays(glue, built, false);
    glue_open_state(glue, built);
    glue_line(glue, "%%head = call ptr @area.head(ptr %%scratch)");
    glue_line(glue, "%%level = call i64 @area.level(ptr %%head)");
    glue_line(glue, "%%weights = %s",
              built->routine->has_weights ? "call ptr @area.head(ptr %packed)" : "freeze ptr null");
    if (!built->interface.parallel.name)
        glue_line(glue, "%%pool = freeze ptr null");
    dispatch(glue, built, "call");
    glue_end(glue, "i32", "%status");
}

static void define_entry(Glue *glue, const CpuRoutine *built, const CFunction *entry) {
    const Interface *all = &built->interface;
    const char *name = built->routine->name;
    glue_begin_exported(glue, entry);
    if (entry != &all->unchecked) {
        glue_line(glue, "%%status = call i32 @%s.check(%s)", name,
                  glue_parameters(glue, &all->call));
        if (entry == &all->check) {
            glue_end(glue, "i32", "%status");
            return;
        }
        glue_line(glue, "br i1 %s, label %%run, label %%fail\nfail:\nret i32 %%status\nrun:",
                  glue_value(glue, "icmp eq i32 %%status, %d", BUILT_OK));
    }
    const char *parameters =
        run_parameters(glue, built, entry == &all->parallel ? "%pool" : "null");
    glue_end(glue, "i32", glue_value(glue, "tail call i32 @%s.run(%s)", name, parameters));
}

void glue_define_calls(Glue *glue, const CpuRoutine *built, int64_t scratch_stamp) {
    const Routine *routine = built->routine;
    Stamps stamps = {scratch_stamp, routine->has_weights ? packed_stamp(built) : 0};
    const Signature *signature = &routine->signature;
    glue_line(glue, "@%s.replaces = internal constant [%d x i8] [%s]", routine->name,
              (signature->results.count + 1) * signature->parameters.count + 1,
              replacement_table(routine, "i8 "));

    FOR_EACH (version, built->versions) {
        VEC_PUSH(glue->job, glue->bundle.programs,
                 (BundledProgram){version->scope, version->program, version->target});
        define_version_check(glue, version);
        define_version_call(glue, routine, version);
        if (routine->has_weights)
            define_version_pack(glue, routine, version);
    }
    if (routine->has_weights)
        define_pack(glue, built, stamps.packed);
    define_check(glue, built, stamps);
    define_run(glue, built);
    const Interface *all = &built->interface;
    const CFunction *entries[] = {&all->call, &all->check, &all->unchecked, &all->parallel};
    for (int i = 0; i < COUNT_OF(entries); i++)
        if (entries[i]->name)
            define_entry(glue, built, entries[i]);
}
