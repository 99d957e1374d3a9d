// A stage is one loop nest. At each point it evaluates terms, which are nodes of the graph at an
// index, and has effects, which write some of them to buffers.
#pragma once

#include "passes/schedule/buffer.h"
#include "passes/schedule/plans.h"

typedef struct Product Product;
typedef struct Stage Stage;
typedef struct Term Term;
typedef struct TiledAxis TiledAxis;
typedef VEC(Stage *) Stages;
typedef VEC(Term *) Terms;

typedef struct {
    const Atom *position;
    const Size *extent;     // may depend on the positions of earlier axes
    bool reduced;           // its iterations add to the same elements
    const Size *part;       // of a sum in memory, which a tile must not cut; or NULL
    const TiledAxis *tiled; // the kernel's axis that this one is, or NULL
} Axis;

typedef enum {
    TERM_SAME,    // in[0], under another name; none is left once a stage is finished
    TERM_CONST,   // the node's value
    TERM_INDEX,   // `size`
    TERM_MAP,     // the node's op on `in`
    TERM_LOAD,    // `place`
    TERM_LOOKUP,  // in[0], clamped below `size`; other indices speak of it as `variable`
    TERM_PRODUCT, // column number `column` of `product`
} TermKind;

struct Term {
    TermKind kind;
    int id; // within the stage, once it is finished
    Stage *stage;
    const Node *node;
    const Size **index;
    bool addressed; // it must come straight from memory
    Term *in[3];
    Place place;
    const Size *size;
    const Size *ahead; // of a load: it also prefetches this many elements further on; or NULL
    Buffer *held;      // of a load that is made early: where each thread keeps it; or NULL
    const Atom *variable;
    Product *product;
    int column;
    unsigned axes; // those that it varies along, a bit each
};

// A `dot` within the stage that uses it. One operand, the panel, is packed beforehand, and the
// other is read a scalar at a time. Each use of the dot that shares those scalars is a column, as a
// cell's gates are, and all columns are summed together.
struct Product {
    const Node *dot;
    ProductPlan plan;
    int depth_count;
    Axis depth[MAX_RANK]; // the axes that it sums over
    Term *scalar;         // a load
    Terms columns;
    Place panel; // its index also has the variables below
    const Atom *vector, *column;
    const Atom *word;    // along the last axis of the depth; its position, if a word is one term
    unsigned panel_axes; // those of the stage that the panel varies along, a bit each
};

typedef enum {
    EFFECT_STORE,
    EFFECT_REDUCE,  // over the stage's reduced axes
    EFFECT_ADD,     // to its place, which makes a sum over the axes that the place does not follow
    EFFECT_SCATTER, // likewise, but through a lookup
    EFFECT_CHECK,
} EffectKind;

typedef struct Effect {
    EffectKind kind;
    const Node *node;
    Term *in[3]; // the value; then a scatter's lookup, or a check's details
    Place place;
    // Of a sum: it adds up exp(value - greatest), where that is this earlier effect's result.
    const struct Effect *greatest;
    const Size *done; // of a sum in memory that nothing has cleared: how many terms it has had
} Effect;

typedef struct {
    Place place;
    bool reads, writes;
} Access;

// One loop of a nest. It may stand for several adjacent axes that memory does not tell apart.
typedef struct {
    const Axis *axis;
    unsigned axes;
    const Size *begin, *length;
} Level;

enum { MAX_AXES = MAX_RANK + 1 };

enum { LONGEST_RUN = 4 };

// Loads that are contiguous along a stage's innermost loop, and not along its vectors. In each
// iteration they read a run of neighbouring elements, one each.
typedef struct {
    int run;
    const Term *loads[LONGEST_RUN];
} Transposed;
typedef VEC(Transposed *) Transposes;

// How a stage's axes become loops and vectors. The reduced levels come last.
typedef struct {
    int count, first_reduced;
    Level levels[MAX_AXES];
    int lane_level; // -1 for scalar code
    int lanes;      // of that level's main loop; 0 if it has none
    int tail_lanes; // of the loop over what is left; 0 if nothing can be
    bool tail_masked;
    bool has_rows;   // the last level runs over the rows of the products' tiles
    bool alternates; // in odd steps the panels are read from the end, which is still in cache
    Transposes transposed;
    int side;        // of the squares in which those are read
    int folded_rows; // so many short rows fold the lanes of their sums together; or 0
    // The last level is one vector, and each value holds so many such rows side by side; or 0.
    int stacked_rows;
    // With `has_bands`, a loop over bands of a few positions of one level goes around an outer one.
    bool has_bands;
    int banded_level, band_around;

    // How many of the team's threads share one point's reduction or products. They are either
    // neighbours, or else neighbouring threads have neighbouring points.
    int group;
    bool group_is_adjacent;
} LoopNest;

// What a stage leaves out where a condition is false. The flags are by term id.
typedef struct {
    const Term *condition; // the same in all lanes
    bool *decides;         // the condition needs it
    bool *remains;         // it is needed all the same
    bool skips_products;   // a register tile whose rows are all false is not summed
} Skip;

typedef enum {
    STAGE_PLAIN, // other work of the same extents may join it
    STAGE_CLOSED,
    STAGE_START,  // gives a state its first value, just before the scan
    STAGE_FINISH, // copies a state's last value out, just after the scan
    STAGE_PACK,
    // `call` does the work. A composite has only accesses: the operands, then the result. A dot has
    // axes, and one effect of its two loads.
    STAGE_LIBRARY,
} StageKind;

// What work needs of the floating-point mode, as bits. See passes/graph/flushing.h.
typedef enum {
    SUBNORMALS_EITHER, // it only moves floats
    SUBNORMALS_KEPT,
    SUBNORMALS_FLUSHED,
    SUBNORMALS_MIXED, // of an item whose stages differ
} Subnormals;

// A stage of a scan that only one value of a select needs; see passes/graph/conditions.h.
typedef struct {
    Term *flag; // NULL if the stage always runs
    bool value; // for which it runs
} StageCondition;

struct Stage {
    int id;
    StageKind kind;
    int axis_count;
    Axis axes[MAX_AXES];
    Terms terms; // each after those that it needs
    VEC(Effect *) effects;
    VEC(Product *) products;
    VEC(Access *) accesses;
    LoopNest nest;
    StageCondition condition;
    const Skip *skip; // or NULL
    Terms rare;       // conditions that hold in one step at most; the others get code without them
    const Node *call;
    int word_terms; // of a packing stage: each run of so many stores fills one word
    Subnormals subnormals;
};

void stage_add_access(Job *job, Stage *stage, Access access);

// Whether either writes a buffer that the other touches.
bool stages_conflict(const Stage *a, const Stage *b);
bool stages_write(Stages stages, const Buffer *buffer); // whether any does
bool stage_reduces(const Stage *stage);
bool term_mentions(const Term *term, const Atom *variable); // in its place or its size
bool term_follows_lookup(const Term *term);                 // likewise
const bool *terms_behind(Job *job, const Term *root);       // by id: it, and all that it needs
unsigned stage_panel_axes(const Stage *stage);
double stage_panel_bytes(const Stage *stage);

// A rough count of operations on single elements, for weighing work against its overheads.
int stage_cost(const Stage *stage); // of one point, without its products
const Size *stage_work(SizePool *pool, const Stage *stage);
