// A schedule is the form between graph IR and loop IR, in which the passes make their choices. It
// is a tree of three kinds of item:
//
//   stage   One loop nest. A value that stays within a stage never reaches memory.
//   scan    A loop over time around other items.
//   kernel  Stages and scans that run back to back on one tile of the axes that they all share.
//           Each tile goes to one team of threads. A buffer that stays within a kernel needs to be
//           only a tile large.
//
// Fusion makes the stages and scans. The passes that a target lists in its policy then group them
// into kernels and fill in the rest.
#pragma once

#include "passes/pipeline.h"
#include "passes/schedule/stage.h"

typedef VEC(Item *) Items;

// An axis that all the stages of a kernel share, and how it is cut into tiles.
struct TiledAxis {
    const Size *extent;
    VEC(Axis *) axes; // one of each stage, in order
    const Size *tile;
    const TiledAxis *within; // what is cut is a tile of this, the same axis of the scan around it
    int64_t most_tiles;      // a bound on their count, where sizes cannot prove one; or 0
    const Atom *number;      // of the tile; its limit is their count
    const Size *start, *length;
};
typedef VEC(TiledAxis *) TiledAxes;

typedef enum { ITEM_STAGE, ITEM_SCAN, ITEM_KERNEL } ItemKind;

// After grouping, every stage is within one kernel. A scan is either within a kernel too, or has
// kernels in its body.
struct Item {
    ItemKind kind;
    Stage *stage;

    const Node *scan;
    const Atom *step; // its position in its sequences
    RecurrencePlan recurrence;

    Items body; // of a scan or a kernel
    // Of a kernel; with none, it is one tile. A scan that teams of blocks run has them too: each
    // team takes a tile, and each of its kernels then cuts at most one axis, a tile for each block.
    TiledAxes tiled_axes;
    Distribution distribution;
    bool is_paired, joins; // it shares the device with another item; and that is the one before it

    bool waits;             // a barrier of the team that runs the item comes first
    bool ends_with_barrier; // one of the team that runs its body ends each step or tile
};

struct Schedule {
    Job *job;
    SizePool *sizes;
    Graph *graph;
    const Target *target;
    Buffers buffers;
    int stage_count;
    Items prepare; // runs once, when parameters are bound
    Items run;
    bool is_synchronized;
    const Size *shared_bytes, *thread_bytes, *prepared_bytes;
};

typedef void SchedulePass(Schedule *schedule);

// The passes that the targets share. Each is in the file of its name.
Schedule *schedule_fuse(Graph *graph, const Target *target); // in passes/fusion/
SchedulePass schedule_hoist_packing;
SchedulePass schedule_in_place;
SchedulePass schedule_synchronize; // once each kernel has its team
SchedulePass schedule_allocate;    // once there are barriers, and each buffer has its space

// Fails the job with an internal error, unless all that the passes have filled in so far is sound.
void schedule_verify(const Schedule *schedule);

// Building and asking, in passes/schedule/schedule.c.

Item *item_create(Job *job, Item model);
Buffer *buffer_create(Schedule *schedule, const char *name, DType dtype, Shape shape);

// Each of these lists what is within the item, or is the item, in the order in which it runs.
Stages item_stages(Job *job, const Item *item);
Stages item_preloads(Job *job, const Item *item);
Items item_kernels(Job *job, Item *item);

// An item whose body is all of `prepare` and then all of `run`.
Item *schedule_whole(const Schedule *schedule);

bool item_has_scan(const Item *item);
// Whether it is a scan at whose every step all the threads around it meet.
bool item_steps_together(const Item *item);
const Stage *item_library_call(const Item *item); // that the item is or consists of; or NULL
bool items_conflict(Job *job, const Item *a, const Item *b);
// For two kernels of a scan that teams of blocks run: whether one block may need what another did
// in `earlier`, in the same step or else in a step before.
bool blocks_conflict(Job *job, const Item *scan, const Item *earlier, const Item *later,
                     bool across_steps);
double item_panel_bytes(Job *job, const Item *item);
const Size *item_work(SizePool *pool, const Item *item);
const Size *item_parallel_work(SizePool *pool, const Item *item); // in kernels that have tiled axes
const Size *item_serial_work(SizePool *pool, const Item *item);   // in the others, on any data

// How many of a scan's iterations come before the one at `step`.
const Size *scan_progress(const Item *scan);

// Which kernels use a buffer.
typedef struct {
    int kernels;
    const Item *kernel, *writer; // the last to use it, and the last to write it
    bool is_read;
} BufferUse;

const BufferUse *find_buffer_uses(const Schedule *schedule); // by buffer id
