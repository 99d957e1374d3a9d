// Loop IR: structured loops over scalars and vectors, with every scheduling choice made.
//
// An instruction is its own value, and can be used after it in its block and the blocks within.
// What changes from one iteration to the next lives in a variable or in memory.
//
// On a GPU each function is a kernel, which every thread of every block runs, and "the threads" are
// those of one block. Lanes are then a thread's own. ir/loop/launch_plan.h says how the kernels are
// launched.
#pragma once

#include "ir/ops.h"
#include "ir/size/size.h"
#include "support/vec.h"

// One lane is a scalar. Lanes are a power of two, and may fill several registers: that is how a
// loop is unrolled with its iterations interleaved.
typedef struct {
    DType dtype;
    int lanes;
} ValueType;

typedef enum {
#define MACHINE_OP(NAME, ...) MACHINE_##NAME,
#include "ir/loop/machine_ops.def"
#undef MACHINE_OP
} MachineOp;

typedef enum {
#define INST(NAME, ...) INST_##NAME,
#include "ir/loop/instructions.def"
#undef INST
} InstKind;

// The traits of an instruction, as bits.
enum {
    GIVES_VALUE = 1 << 0,
    IS_INDEX = 1 << 1,   // its value is a scalar i64
    IS_ADDRESS = 1 << 2, // its value is where some elements are
    HAS_INDEX = 1 << 3,  // it uses Inst.index
    HAS_BODY = 1 << 4,
    HAS_EFFECT = 1 << 5, // it is needed even if nothing uses its value
    CPU_ONLY = 1 << 6,
    GPU_ONLY = 1 << 7,
    GIVES_INDEX = GIVES_VALUE | IS_INDEX,
    GIVES_ADDRESS = GIVES_VALUE | IS_ADDRESS,
};

typedef struct {
    const char *name;
    int least_operands, most_operands;
    unsigned traits;
} InstInfo;

enum { DRAWS_A_BLOCK = 4 }; // the generator gives this many random numbers at once

typedef struct Inst Inst;
typedef struct LoopFunction LoopFunction;
typedef VEC(Inst *) Block;

struct Inst {
    InstKind kind;
    int id; // below LoopProgram.inst_count, for side tables
    ValueType type;
    int in_count;
    Inst *in[4];
    Op op;
    MachineOp machine_op;
    int64_t index;
    // Of a GPU's vector access: it is known to start at a multiple of its own size. Of `random`:
    // its lanes have one seed and stream, and consecutive positions from a multiple of
    // DRAWS_A_BLOCK.
    bool aligned;
    // Of a gather or a scatter: its mask has lane 0, and the lanes that it turns off may load
    // anything.
    bool has_first_lane;
    bool is_small;         // of a scalar i64: 32 bits hold it, with room to spare
    bool may_flush;        // of a product's fma: it may use vectors that always flush subnormals
    bool is_interruptible; // of a loop: it ends early once Frame.interrupted is set
    Scalar value;
    const int *order; // of a pick
    Block body, otherwise;
    const LoopFunction *callee;
    const char *comment; // for readers of the printed form, or NULL
};

// On a CPU every function has the type of an Entry of ir/loop/frame.h.
struct LoopFunction {
    const char *name;
    Block body;
    int threads, on_chip_bytes; // of a GPU's kernel: what each block has
    // Each run of so many blocks is a team, for `arrive` and `wait`; or 0. Unless the teams are
    // clusters the launch is cooperative, as it is with grid barriers: all its blocks run at once.
    int team_blocks;
    bool is_cluster, is_cooperative;
    bool uses_mma;
};

typedef struct {
    Job *job;
    int inst_count;
    VEC(LoopFunction *) functions; // a callee comes before its callers
    LoopFunction *run;             // named "fusec_run"
    // Named "fusec_prepare", or NULL. It fills Frame.prepared from the bound parameters alone, once
    // before any run. It is given the same inputs and scratch as a run, but no other buffers.
    LoopFunction *prepare;
    // With n of these (ir/library.h), a call runs `run` n + 1 times, with a library call between.
    // It then takes one more input after the graph's own: how many library calls are done.
    VEC(const struct LibraryCall *) library_calls;
    const Size *shared_bytes, *thread_bytes, *prepared_bytes;
    const Size *useful_threads;    // at least 1; more than this would only slow a run down
    const Size *work;              // of a CPU's run, roughly, in operations on single elements
    VEC(const char *) fault_texts; // as the text of a `check`
    // On a GPU this stands for `run`, `prepare` and `library_calls`. There `thread_bytes` is 0.
    const struct LaunchPlan *plan;
} LoopProgram;

// Appends instructions to `block`.
typedef struct {
    LoopProgram *program;
    Block *block;
} LoopBuilder;

LoopFunction *loop_add_function(LoopProgram *program, const char *name);

// The raw form: appends a copy of `model` with a new id.
Inst *loop_append(LoopBuilder *builder, const Inst *model);

Inst *loop_const(LoopBuilder *builder, ValueType type, Scalar value);
Inst *loop_index(LoopBuilder *builder, int64_t value);      // a scalar i64
Inst *loop_splat(LoopBuilder *builder, Inst *x, int lanes); // x itself, if it has these lanes
Inst *loop_ramp(LoopBuilder *builder, ValueType type);
Inst *loop_extract(LoopBuilder *builder, Inst *x, int first, int lanes);
Inst *loop_zip(LoopBuilder *builder, Inst *even, Inst *odd);
Inst *loop_pick(LoopBuilder *builder, Inst *a, Inst *b, const int *order, int lanes);

// These splat a scalar operand that meets a vector.
Inst *loop_map(LoopBuilder *builder, Op op, Inst *const *operands); // any but cast
Inst *loop_unary(LoopBuilder *builder, Op op, Inst *x);
Inst *loop_binary(LoopBuilder *builder, Op op, Inst *a, Inst *b);
Inst *loop_ternary(LoopBuilder *builder, Op op, Inst *a, Inst *b, Inst *c);
Inst *loop_cast(LoopBuilder *builder, Inst *x, DType dtype);
Inst *loop_machine(LoopBuilder *builder, MachineOp op, DType dtype, Inst *const *operands);

Inst *loop_load(LoopBuilder *builder, Inst *address, Inst *offset, int lanes, Inst *mask);
Inst *loop_load_words(LoopBuilder *builder, Inst *address, Inst *offset, ValueType type);
void loop_store(LoopBuilder *builder, Inst *address, Inst *offset, Inst *value, Inst *mask);

Inst *loop_variable(LoopBuilder *builder, Inst *first);
Inst *loop_get(LoopBuilder *builder, Inst *variable);
void loop_set(LoopBuilder *builder, Inst *variable, Inst *value);

// The caller fills the blocks, by pointing a builder at them.
Inst *loop_for(LoopBuilder *builder, Inst *begin, Inst *end, int64_t step);
Inst *loop_if(LoopBuilder *builder, Inst *condition);

const InstInfo *inst_info(InstKind kind);
bool inst_is(const Inst *inst, unsigned traits); // whether it has any of them

const char *machine_op_name(MachineOp op);
int machine_op_arity(MachineOp op);

// The text says all that decides the machine code, so it can key a cache.
void loop_print(Text *text, const LoopProgram *program);
