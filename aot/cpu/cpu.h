// The parts of a build for a CPU. For use within this folder.
#pragma once

#include "aot/header.h"
#include "aot/reads.h"
#include "codegen/llvm/bundle.h"
#include "ir/loop/fold_ranges.h"
#include "passes/pipeline.h"

// An area is the caller's scratch or packed weights. Once aligned, it begins with a %Head.
enum { AREA_ALIGNMENT = 64, HEAD_BYTES = 64 };

// These are the levels of the x86-64 instruction set. Other architectures have only the first.
typedef enum { LEVEL_BASELINE = 1, LEVEL_V3 = 3, LEVEL_V4 = 4 } IsaLevel;

// One version of a routine, compiled for one level of processor. A call picks the best that runs.
typedef struct {
    const char *scope; // begins the names of its symbols
    const Target *target;
    IsaLevel level; // the least that it needs
    const Graph *graph;
    const Schedule *schedule;
    const LoopProgram *program;

    // These say for each port whether a run reads its buffer, and whether preparing does.
    const bool *run_reads, *prepare_reads;

    // Scratch is a head, faults, copies, and the program's own. An argument has a place for a copy
    // if a result may be given its memory, and the program does not allow for that.
    const Size *const *copy_offsets; // by port, or NULL
    const Size *own_offset, *scratch_bytes;

    // Packed weights are a head, inputs by slot, what is prepared, and the weights that a run
    // reads.
    const Size *const *weight_offsets; // by port, or NULL
    const Size *prepared_offset, *packed_bytes;

    Code baked; // what is prepared, if that needs no weights of the caller's
} CpuVersion;

// A routine's functions in C. One that it does not have is without a name.
typedef struct {
    CFunction scratch_bytes, result_counts, packed_bytes, pack, call, check, unchecked, parallel;
} Interface;

// Where a kept state is in the caller's struct, in words of 64 bits.
typedef struct {
    int64_t word, counter;
    const Size *steps; // that a call adds to the counter; NULL if there is none
} KeptPlace;

typedef struct {
    const Routine *routine;
    Interface interface;
    const Range *inputs;        // by slot: what a call is checked to have, and the code relies on
    VEC(CpuVersion *) versions; // by rising level
    KeptPlace *kept;            // by port
    int64_t state_words;
} CpuRoutine;

typedef struct {
    Job *job;
    const BuildRequest *request;
    int threads;
    const Target *baseline; // for the code that chooses among the versions
    VEC(const Target *) targets;
    CFunction init;
    VEC(CpuRoutine *) routines;

    // A shared library also exports each function with this after its name, and its header has
    // callers ask for that. So libraries with one prefix are told apart by their files' names.
    const char *link_suffix; // or NULL
} CpuBuild;

typedef VEC(const char *) Symbols;

// cpu.c: whether the target's shared libraries are ELF's.
bool has_shared_objects(const Target *target);

// These give the names of one routine's functions, and of all the header's.
void add_symbols(Job *job, Symbols *symbols, const Interface *all);
Symbols exported_symbols(const CpuBuild *build);

// compile.c
IsaLevel target_level(const Target *target);
CpuRoutine *compile_routine(const CpuBuild *build, const Routine *routine);

// bake.c: runs the version's work on the baked weights now, on this machine.
Code bake(const Routine *routine, const CpuVersion *version);

// glue_state.c. A state may be taken to a processor that runs another version, so all must lay it
// out alike. The first marks the ports on which they differ, and tells whether there was any.
bool unify_kept_layouts(const CpuRoutine *built);
void lay_out_state(CpuRoutine *built);

// interface.c
const char *state_type(const Routine *routine); // the name of its struct
CFunction init_function(Job *job, const char *prefix);
Interface make_interface(const Routine *routine, bool takes_threads);

// glue.c: the programs and their data, with the functions of the interface.
Bundle make_bundle(const CpuBuild *build);

// header.c: without `compiled`, it only checks the names.
OutputFile cpu_header(const CpuBuild *build, const CompiledBundle *compiled);

// report.c: the most that any version needs in any call, or -1 if that has no bound.
int64_t bytes_for_any_call(const CpuRoutine *built, bool of_packed);
// Gives 0 without `compiled`.
int64_t stack_bytes(const CpuRoutine *built, const CompiledBundle *compiled);
const char *summarise(const CpuBuild *build, const CompiledBundle *compiled);
const char *software_arithmetic_note(const CpuBuild *build); // or NULL

// archive.c and shared_library.c. `name` is the file's, without its folder.
Code make_archive(Job *job, ObjectFormat format, Code object, Symbols symbols);
Code link_shared_library(Job *job, Code object, const char *name);
