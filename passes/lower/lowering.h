// Turning a schedule into loop IR: the part that all targets share. Each target's own lower.c walks
// the items and opens the loops.
#pragma once

#include "passes/schedule/schedule.h"
#include "support/table.h"

typedef struct {
    const Atom *variable;
    Inst *value;
    Block *block;
    Table *sizes;        // those lowered so far whose innermost variable is this one
    const Size *in_tile; // of a position: its tile's start plus a variable within the tile; or NULL
} Binding;

// A running reduction.
typedef struct {
    Inst *main, *tail;   // variables, for the two loops over the lanes' level
    Inst *total, *error; // of a long sum: the blocks so far, and what adding them lost
    Inst *greatest;      // with Effect.greatest: the value that `main` is relative to so far
} Accumulator;

typedef struct Lowering Lowering;

// What a target changes in the shared code. A function may be NULL.
typedef struct {
    // The term's value if the target has it at hand, or else NULL.
    Inst *(*known_value)(Lowering *lowering, const Term *term);
    Inst *(*before_store)(Lowering *lowering, Place place, Inst *value); // gives what is stored
    bool names_values;    // each gets its name in the user's source as a comment
    bool marks_alignment; // of vector accesses; see Inst.aligned
    bool prefetches_scalars;
} LoweringRules;

struct Lowering {
    const Schedule *schedule;
    const LoweringRules *rules;
    Job *job;
    LoopBuilder builder;
    VEC(Binding) bindings; // innermost last; the first has no variable, and is the function's
    Inst **addresses;      // by buffer id, in this function

    // The stage being lowered.
    const Stage *stage;
    Inst **values;             // by term id
    Accumulator *accumulators; // by effect

    // Within the loop over the lanes' level, whose variable is bound to the first lane's position.
    const Level *lane_level; // the first lane is a multiple of `lanes` past its beginning
    const Atom *lane_variable;
    int lanes;
    Inst *mask; // NULL when all lanes are wanted
    bool in_tail;
};

// What entering a block changes, for leaving it again.
typedef struct {
    Block *block;
    int binding_count;
} Outside;

// Steps, tiles and library calls: passes/lower/program.c.

Lowering begin_program(const Schedule *schedule, const LoweringRules *rules); // without functions
Inst *lower_plain(Lowering *lowering, InstKind kind); // an instruction without operands
Outside enter_steps(Lowering *lowering, const Item *scan);
const Size *count_tiles(SizePool *pool, TiledAxes tiled_axes);
void bind_tile(Lowering *lowering, TiledAxes tiled_axes, Inst *number);
const struct LibraryCall *lower_library_call(Job *job, const Stage *stage);

// Sizes and addresses: passes/lower/addresses.c.

void enter_function(Lowering *lowering, LoopFunction *function);
void bind_variable(Lowering *lowering, const Atom *variable, Inst *value);
Outside enter(Lowering *lowering, Block *block);
void leave(Lowering *lowering, Outside outside);

// Opens a loop of this variable, and enters it.
Outside enter_loop(Lowering *lowering, const Atom *variable, Inst *begin, Inst *end, int64_t step);

// For the first lane; and for every lane, as a scalar if they are all the same. Each part of a
// size is computed once, where its innermost variable is bound.
Inst *lower_size(Lowering *lowering, const Size *size);
Inst *lower_lanes(Lowering *lowering, const Size *size);

// Whether the lanes have consecutive values of the size, from a multiple of `of`.
bool lanes_count_from_multiple(const Lowering *lowering, const Size *size, int of);

Inst *index_op(Lowering *lowering, Op op, Inst *a, int64_t b);
Inst *lower_address(Lowering *lowering, const Buffer *buffer);

// Of the lanes at hand. A load gives a scalar if they all read one element.
Inst *load_place(Lowering *lowering, Place place);
void store_place(Lowering *lowering, Place place, Inst *value);

// Reductions: passes/lower/reductions.c.

// How many iterations of the innermost level a long sum adds up before it folds them into its
// total; 0 if the stage has no such sum.
int64_t reduction_block(const Stage *stage);
void begin_reductions(Lowering *lowering);
Inst *added_to(Lowering *lowering, Inst *before, const Effect *effect); // one more term of it
void accumulate(Lowering *lowering, int effect);
Inst *fold_lanes(LoopBuilder *builder, Op op, Inst *value, int lanes); // by halves, to that many
Inst *reduced_to_lanes(Lowering *lowering, int effect, int lanes);     // of one that is not long
void end_reduction_block(Lowering *lowering);
void end_reductions(Lowering *lowering); // stores each one's result

// What this thread has reduced, with as many lanes as the results have. With Effect.greatest it
// needs that effect's final result.
Inst *reduced_value(Lowering *lowering, int effect, Inst *greatest);

// A stage's points: passes/lower/terms.c.

void begin_stage(Lowering *lowering, const Stage *stage);

// The terms that belong inside just this many loops; with `wanted`, only those marked there.
void lower_terms(Lowering *lowering, int depth, const bool *wanted);
void lower_effect(Lowering *lowering, int index);
void lower_effects(Lowering *lowering);
