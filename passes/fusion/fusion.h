// What the files of the fusion pass share.
//
// Fusion walks each region backwards. When it reaches a node it knows every term that asks for it,
// and every place that it must be written to. It then either computes the node within those
// terms' stages, which asks for its operands in turn, or gives it a home in memory.
#pragma once

#include "passes/graph/conditions.h"
#include "passes/policy.h"
#include "support/table.h"

// A region being fused. Its items are listed last first, so a higher rank runs earlier.
typedef struct Scope {
    struct Scope *outer;
    const Region *region;
    const Item *scan;    // NULL at the top
    int rank;            // of the scan, in the outer scope
    bool flushes;        // its steps flush subnormals, and take in no work that must keep them
    Condition condition; // of its scan, or else of one around that
    Items items;
} Scope;

// What fusion knows of a stage.
typedef struct {
    Scope *scope;
    int rank;
    int term_count;
    Terms lookups;
    bool is_bound; // it holds only such nodes, so that it can run once, when binding
} Draft;

// A place for a node's elements. Its index speaks of Fusion.positions.
typedef struct {
    Place place;
    int deadline; // it is read by the item of this rank; -1 if by none in the scope
} Destination;

// A state that shifts along one dimension; see passes/fusion/rings.c.
typedef struct {
    const Node *state, *fresh; // the body's parameter, and the elements that a step adds
    int dim;
    int64_t length, capacity;
    int64_t shift;         // of the window in a step; negative if the new elements go in front
    const KeptState *kept; // if the ring itself is what the caller keeps; else NULL
} Ring;

// Where one of a scan's states or yielded sequences lives.
typedef struct {
    Place place;
    int rank;
    const Ring *ring; // or NULL
    Place last;       // where a state's last value is copied to, if it is
} Outcome;

// What fusion knows of a node.
typedef struct {
    Terms uses;
    VEC(Destination) destinations;
    Outcome *outcomes;    // of a scan
    const Node *in_place; // of a concat: the part that its first destination has already
    int tree_cost;        // of computing an element from what is in memory anyway
    double statistics;    // how many elements the largest reduction that it follows from has
    bool is_bound;        // it is computed from bound parameters and constants alone
} Demand;

typedef struct {
    Schedule *schedule;
    Job *job;
    SizePool *sizes;
    const Size *positions[MAX_RANK]; // variables that stand for any index of a node
    Demand *demands;                 // by node id
    const int *uses;                 // likewise
    const bool *flushing;            // likewise; see passes/graph/flushing.h
    const Condition *conditions;     // likewise
    VEC(Draft) drafts;               // by stage id
    Table terms;
    Scope *scope;
} Fusion;

// Stages, terms and buffers: passes/fusion/stages.c.

Place new_home(Fusion *fusion, const Node *node);
Place place_at(Fusion *fusion, Place home, const Size *const *index);

// Adds a stage to run before all that the scope has so far.
Stage *new_stage(Fusion *fusion, Scope *scope, StageKind kind);
void run_only_if(Fusion *fusion, Stage *stage, Condition condition);
const Size *add_axis(Fusion *fusion, Stage *stage, const Size *extent, bool reduced);

// A stage with an axis for each dimension that is not 1; `reduced` has a bit for each dimension.
Stage *new_stage_over(Fusion *fusion, StageKind kind, const Shape *shape, unsigned reduced);
bool stage_covers(const Stage *stage, const Shape *shape);
const Size **own_index(Fusion *fusion, const Stage *stage, const Shape *shape);

// The stage's term for the node at this index. Its kind is decided when the node is reached.
Term *ask_for(Fusion *fusion, Stage *stage, const Node *node, const Size **index, bool addressed);
Term *new_lookup(Fusion *fusion, Term *index, const Size *limit);
void add_effect(Fusion *fusion, Stage *stage, Effect effect);

// The rank, in the current scope, of the item that holds the stage.
int rank_here(const Fusion *fusion, const Stage *stage);

// How many times over the node would be computed, if each of its uses computed it.
double repetition(const Fusion *fusion, const Node *node);

// Orders the stage's terms and lists its accesses.
void finish_stage(Fusion *fusion, Stage *stage);

// Products: passes/fusion/epilogues.c.

ProductPlan plan_product(const Fusion *fusion, const Node *dot); // of one in the current scope
bool stage_takes_product(const Fusion *fusion, const Stage *stage, const Node *dot);

// Why this use cannot be a column of a register tile, or NULL if it can.
const char *why_not_column(const Fusion *fusion, const Term *use);
void make_columns(Fusion *fusion, Terms uses);

// passes/fusion/scalars.c: a load of the operand that is not packed.
Term *ask_for_scalar(Fusion *fusion, Stage *stage, const Node *dot, const Size **index);

// passes/fusion/library_calls.c.
void fuse_library_call(Fusion *fusion, const Node *node);
// Such a node is a dot, or the cast of one that the library can round its result for.
bool is_library_product(const Fusion *fusion, const Node *node);
void fuse_library_product(Fusion *fusion, const Node *node);

// Rings: passes/fusion/rings.c.

const Ring *find_ring(const Fusion *fusion, const Node *scan, int state); // or NULL
Buffer *ring_buffer(Fusion *fusion, const Ring *ring);
// Of a window that begins at this element of the state, after so many steps.
Place ring_place(Fusion *fusion, const Ring *ring, Buffer *buffer, const Size *steps,
                 int64_t start);
void place_windows(Fusion *fusion, const Ring *ring, Buffer *buffer, const Size *steps);

// Reductions and scatters: passes/fusion/reductions.c. It calls back into passes/fusion/fusion.c.

void fuse_reduction(Fusion *fusion, const Node *node);
void fuse_scatter(Fusion *fusion, const Node *node);

// What a stage is wanted for.
typedef struct {
    const Node *node;
    const Shape *shape;
    unsigned reduced;
    int deadline;
} Request;

// A recent stage of the same extents that runs in time, so that the two share their loads. If there
// is none, the first gives NULL and the second a new one.
Stage *find_sibling(const Fusion *fusion, Request request);
Stage *sibling_stage(Fusion *fusion, Request request);

Term *own_term(Fusion *fusion, Stage *stage, const Node *node); // at each of the stage's points
void store_term(Fusion *fusion, Term *value, Place place);

enum { CHEAP = 3 }; // a value that costs no more than this is computed again, not stored

// Scans: passes/fusion/scans.c. It calls back into passes/fusion/fusion.c.

void fuse_result(Fusion *fusion, const Node *result);
void fuse_scan(Fusion *fusion, const Node *scan);
void fuse_state(Fusion *fusion, const Node *param);
void compute_step(Fusion *fusion, Term *use); // of a sequence's parameter

// Fuses the current scope, and gives its items in the order in which they run.
Items fuse_scope(Fusion *fusion);
void send_to(Fusion *fusion, const Node *node, Destination destination);

// Makes `home` where the node's uses load it from, and copies it to its destinations from there.
void settle_in(Fusion *fusion, const Node *node, Place home);

// For a node that cannot be computed an element at a time: where it is to be put, and by when.
Destination settle_whole(Fusion *fusion, const Node *node);

// The node's first destination, which is taken off the list, or else a new buffer.
Destination take_home(Fusion *fusion, const Node *node);
