// Transposed loads as loop IR; see Transposed in passes/schedule/stage.h.
//
// Each group has a tile on the stack, [position][element of the run][lane]. A whole tile is read a
// square at a time, which registers transpose. The rest is gathered.
#include "passes/cpu/lowering.h"

#include <string.h>

enum { LARGEST_SIDE = 16, PIECE_BYTES = 16 };

static const Level *innermost(const Lowering *lowering) {
    return &lowering->stage->nest.levels[lowering->stage->nest.count - 1];
}

// Shuffles are quickest within pieces of a register, so the squares are of that size, and a
// register holds a row of several.
static int piece_lanes(const Lowering *lowering, const Transposed *group) {
    int most = PIECE_BYTES / dtype_bytes(group->loads[0]->place.buffer->dtype);
    return most < lowering->stage->nest.side ? most : lowering->stage->nest.side;
}

// In each piece, one half of a's lanes in turn with the same half of b's.
static Inst *interleave(LoopBuilder *builder, Inst *a, Inst *b, int piece, int half) {
    int lanes = a->type.lanes, order[LARGEST_SIDE];
    for (int i = 0; i < lanes; i++)
        order[i] = i % 2 * lanes + i / piece * piece + half * piece / 2 + i % piece / 2;
    return loop_pick(builder, a, b, order, lanes);
}

// Each round interleaves the first half of the rows with the second.
static void transpose(LoopBuilder *builder, Inst **rows, int piece) {
    for (int round = 1; round < piece; round *= 2) {
        Inst *next[LARGEST_SIDE];
        for (int i = 0; i < piece; i++)
            next[i] = interleave(builder, rows[i / 2], rows[(i + piece) / 2], piece, i % 2);
        memcpy(rows, next, (size_t)piece * sizeof(Inst *));
    }
}

typedef struct {
    Inst *address, *first, *stride; // the lanes' elements are a stride apart
    int piece;
} Source;

// One row of each of the squares that lie side by side in so many lanes.
static Inst *load_pieces(Lowering *lowering, const Source *source, int row, int lanes) {
    LoopBuilder *builder = &lowering->builder;
    if (lanes == source->piece) {
        Inst *distance = index_op(lowering, OP_MUL, source->stride, row);
        return loop_load(builder, source->address,
                         loop_binary(builder, OP_ADD, source->first, distance), lanes, NULL);
    }
    int order[LARGEST_SIDE];
    for (int i = 0; i < lanes; i++)
        order[i] = i;
    Inst *low = load_pieces(lowering, source, row, lanes / 2);
    return loop_pick(builder, low, load_pieces(lowering, source, row + lanes / 2, lanes / 2), order,
                     lanes);
}

// For the lanes from `lane` on, and a piece's worth of elements from `element` on.
static void move_squares(Lowering *lowering, const Transposed *group, Inst *tile, Inst *lane,
                         Inst *element) {
    LoopBuilder *builder = &lowering->builder;
    Place place = group->loads[0]->place;
    const Size *first = place_offset(lowering->schedule->sizes, place);
    Source source = {.address = lower_address(lowering, place.buffer),
                     .stride = lower_size(lowering, size_stride(first, lowering->lane_variable)),
                     .piece = piece_lanes(lowering, group)};
    Inst *from = loop_binary(builder, OP_ADD, lower_size(lowering, first), element),
         *rows[LARGEST_SIDE];
    source.first =
        loop_binary(builder, OP_ADD, from, loop_binary(builder, OP_MUL, lane, source.stride));
    for (int i = 0; i < source.piece; i++)
        rows[i] = load_pieces(lowering, &source, i, lowering->stage->nest.side);
    transpose(builder, rows, source.piece);
    Inst *to =
        loop_binary(builder, OP_ADD, index_op(lowering, OP_MUL, element, lowering->lanes), lane);
    for (int i = 0; i < source.piece; i++)
        loop_store(builder, tile, index_op(lowering, OP_ADD, to, (int64_t)i * lowering->lanes),
                   rows[i], NULL);
}

static void fill_by_squares(Lowering *lowering, const Transposed *group, Inst *tile, Inst *begin) {
    LoopBuilder *builder = &lowering->builder;
    int side = lowering->stage->nest.side;
    Outside outside = enter(lowering, builder->block);
    bind_variable(lowering, innermost(lowering)->axis->position, begin);
    Inst *lane =
        loop_for(builder, loop_index(builder, 0), loop_index(builder, lowering->lanes), side);
    enter(lowering, &lane->body);
    for (int element = 0; element < side * group->run; element += piece_lanes(lowering, group))
        move_squares(lowering, group, tile, lane, loop_index(builder, element));
    leave(lowering, outside);
}

static Inst *offset_in_tile(Lowering *lowering, const Transposed *group, Inst *position,
                            int element) {
    Inst *run = index_op(lowering, OP_MUL, position, (int64_t)group->run * lowering->lanes);
    return index_op(lowering, OP_ADD, run, (int64_t)element * lowering->lanes);
}

static void fill_by_gathers(Lowering *lowering, const Transposed *group, Inst *tile, Inst *begin,
                            Inst *end) {
    const Atom *variable = innermost(lowering)->axis->position;
    Outside outside = enter_loop(lowering, variable, begin, end, 1);
    Inst *position =
        loop_binary(&lowering->builder, OP_SUB, lower_size(lowering, variable->size), begin);
    for (int i = 0; i < group->run; i++)
        loop_store(&lowering->builder, tile, offset_in_tile(lowering, group, position, i),
                   load_place(lowering, group->loads[i]->place), NULL);
    leave(lowering, outside);
}

// NULL if it never is.
static Inst *is_whole_tile(Lowering *lowering, Inst *begin, Inst *end) {
    LoopBuilder *builder = &lowering->builder;
    int side = lowering->stage->nest.side;
    if (lowering->lanes < side)
        return NULL;
    Inst *is_whole = loop_binary(builder, OP_EQ, index_op(lowering, OP_ADD, begin, side), end);
    if (!lowering->mask)
        return is_whole;
    return loop_binary(builder, OP_AND, is_whole,
                       loop_extract(builder, lowering->mask, lowering->lanes - 1, 1));
}

void lower_transposes(Lowering *lowering, Inst *begin, Inst *end) {
    LoopBuilder *builder = &lowering->builder;
    const LoopNest *nest = &lowering->stage->nest;
    Inst **tiles = on_cpu(lowering)->tiles =
        NEW_ARRAY(lowering->job, Inst *, nest->transposed.count);
    FOR_EACH (group, nest->transposed)
        tiles[group_index] = loop_append(
            builder, &(Inst){.kind = INST_STACK,
                             .type = {group->loads[0]->place.buffer->dtype, 1},
                             .index = (int64_t)nest->side * group->run * lowering->lanes,
                             .comment = "transposed"});
    Inst *is_whole = is_whole_tile(lowering, begin, end);
    Inst *choice = is_whole ? loop_if(builder, is_whole) : NULL;
    Outside outside = enter(lowering, choice ? &choice->otherwise : builder->block);
    FOR_EACH (group, nest->transposed)
        fill_by_gathers(lowering, group, tiles[group_index], begin, end);
    if (choice) {
        enter(lowering, &choice->body);
        FOR_EACH (group, nest->transposed)
            fill_by_squares(lowering, group, tiles[group_index], begin);
    }
    leave(lowering, outside);
}

Inst *load_transposed(Lowering *lowering, const Term *term) {
    const CpuLowering *cpu = on_cpu(lowering);
    FOR_EACH (group, lowering->stage->nest.transposed)
        for (int i = 0; i < group->run; i++)
            if (group->loads[i] == term)
                return loop_load(&lowering->builder, cpu->tiles[group_index],
                                 offset_in_tile(lowering, group, cpu->row_in_tile, i),
                                 lowering->lanes, NULL);
    return NULL;
}
