// What the files that turn a CPU's schedule into loop IR share.
#pragma once

#include "passes/cpu/cpu.h"
#include "passes/lower/lowering.h"

// The rows that the values at hand hold side by side.
typedef struct {
    int rows; // 0 where they are not stacked
    Inst *first;
    bool is_whole; // they are all of the tile's, so there is no loop over them
} Stack;

typedef struct {
    Lowering lowering; // first, so that on_cpu can find the rest

    Subnormals subnormals; // the floating-point mode here: kept or flushed
    Inst *flushes_states;  // within a scan that may: whether it does; else NULL
    Inst *iteration;       // of the innermost scan, or NULL
    bool is_conditional;   // the condition of all the stages here has been tested

    // The stage being lowered.
    Inst **sums;   // by product: where its sums for the rows at hand are
    Inst **tiles;  // by group of transposed loads, or by effect: likewise
    Inst *band[2]; // where the band at hand begins and ends
    Inst *row_in_tile;
    Stack stack;
    bool is_usual; // none of the stage's rare conditions holds here
    int branch;    // on the stage's skip: which operand its selects give here; 0 outside
} CpuLowering;

static inline CpuLowering *on_cpu(Lowering *lowering) {
    return (CpuLowering *)lowering;
}

// Stages: passes/cpu/lower_stage.c.

void lower_stage(Lowering *lowering, const Stage *stage);
Inst *known_value(Lowering *lowering, const Term *term); // for LoweringRules

// Products: passes/cpu/lower_product.c.

// How many rows the stage's tiles have, with the lanes at hand.
int tile_rows(const Lowering *lowering);

// Sums every product for up to that many rows, from `first` to before `end`. Both are NULL for a
// stage without rows. With `wanted`, nothing is summed where that is false.
void lower_products(Lowering *lowering, Inst *first, Inst *end, Inst *wanted);
Inst *load_column(Lowering *lowering, const Term *term);

// The position of a loop over a stage's panels, which may run backwards; see LoopNest.alternates.
Inst *panel_position(Lowering *lowering, Inst *loop);

// Transposed loads: passes/cpu/lower_transposes.c.

// Reads them for the innermost loop's positions from `begin` to before `end`.
void lower_transposes(Lowering *lowering, Inst *begin, Inst *end);
Inst *load_transposed(Lowering *lowering, const Term *term); // NULL if it is none of them

// Sums along short rows: passes/cpu/lower_folds.c.

void begin_folds(Lowering *lowering);
void leave_partial_sums(Lowering *lowering); // in place of end_reductions
void end_folds(Lowering *lowering, Inst *first_row);

// Stacked rows: passes/cpu/lower_stacks.c.

Inst *load_stacked(Lowering *lowering, const Term *term); // NULL if it is lowered as any other is
void lower_stacked_effects(Lowering *lowering);           // with their reductions' two ends

// The floating-point mode: passes/cpu/lower_float_mode.c.

// The one to set on entry to these items.
Subnormals first_float_mode(const Schedule *schedule, Items items);

Inst *has_none_subnormal(Lowering *lowering, Buffers numbers);

// The value to store in this place: flushed, if that is a state of a scan that flushes those.
Inst *flushed_if_state(Lowering *lowering, Place place, Inst *value);

// Gives a block that runs in this mode; but with subnormals kept if one of the numbers is one.
Block *begin_float_mode(Lowering *lowering, Subnormals mode, Buffers numbers);
