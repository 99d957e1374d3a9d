// The axes along which a run of stages and scans falls into independent pieces. This is the
// legality of a kernel; each target's kernels.c and tile.c weigh the costs.
#pragma once

#include "passes/schedule/schedule.h"

// A kernel of the two runs of items, with all the tiled axes that they allow, outermost first.
Item *kernel_of(const Schedule *schedule, Items first, Items second);

// Tiling starts with one tile that has everything, shrinks it, and ends by numbering the tiles.
void start_tiles(const Item *kernel);
void clear_tiles(Job *job, const Item *item); // after tiles that were only tried
double tile_estimate(const Axis *axis);       // of its extent within a tile
const Size *tile_count(const TiledAxis *tiled);
void number_tiles(const Schedule *schedule, const Item *kernel);

// What a tiled axis is to the stages of its kernel.
typedef struct {
    bool columns; // the lanes of a product
    bool rows;    // the rows of a product, which share a panel
    bool lanes;   // the innermost axis of the heaviest stage
    bool streams; // in that stage each position along it is a stream of memory, an element a step
    bool turns;   // it is not those lanes, and some stage transposes what it reads along it
} AxisRole;

AxisRole axis_role(SizePool *pool, Stages stages, const TiledAxis *tiled);
