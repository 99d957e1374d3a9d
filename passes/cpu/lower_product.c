// Products as loop IR.
//
// A register tile sums some rows by some vectors of the panel, over the whole depth and in order.
// Each element's bits so do not depend on how many rows there are. The sums go to a small buffer on
// the stack, [row][column][lane], from which the epilogue reads a row at a time; it is then
// compiled once, whatever heights the tiles have.
#include "passes/cpu/register_tile.h"

static const RegisterTiles *tiles_at_hand(const Lowering *lowering, const Product *product) {
    return lowering->in_tail ? &product->plan.tail_tiles : &product->plan.tiles;
}

int tile_rows(const Lowering *lowering) {
    return tiles_at_hand(lowering, lowering->stage->products.items[0])->shapes[0].rows;
}

Inst *panel_position(Lowering *lowering, Inst *loop) {
    LoopBuilder *builder = &lowering->builder;
    if (!lowering->stage->nest.alternates || !on_cpu(lowering)->iteration)
        return loop;
    Inst *last = index_op(lowering, OP_ADD, loop->in[1], -loop->index);
    Inst *mirrored =
        loop_binary(builder, OP_SUB, loop_binary(builder, OP_ADD, loop->in[0], last), loop);
    Inst *is_odd =
        index_op(lowering, OP_NE, index_op(lowering, OP_AND, on_cpu(lowering)->iteration, 1), 0);
    return loop_ternary(builder, OP_SELECT, is_odd, mirrored, loop);
}

static void sum_short_word(Lowering *lowering, const Tile *tile, Inst *word, const Size *terms) {
    if (size_is(terms, 0))
        return;
    Outside outside = enter(lowering, lowering->builder.block);
    bind_variable(lowering, tile->product->word, word);
    lower_multiply_add(lowering, tile, (int)terms->constant);
    leave(lowering, outside);
}

// Whether one loop can run over this axis of the depth and the next, since memory does not tell
// them apart.
static bool runs_on(SizePool *pool, const Product *product, int k) {
    if (k + 1 == product->depth_count || product->plan.word_terms > 1)
        return false;
    const Size *offsets[] = {place_offset(pool, product->scalar->place),
                             place_offset(pool, product->panel)};
    for (int i = 0; i < COUNT_OF(offsets); i++) {
        const Size *inner = size_stride(offsets[i], product->depth[k + 1].position);
        if (!inner || size_stride(offsets[i], product->depth[k].position) !=
                          size_mul(inner, product->depth[k + 1].extent))
            return false;
    }
    return true;
}

static void sum_over_depth(Lowering *lowering, const Tile *tile, int k) {
    const Product *product = tile->product;
    if (k == product->depth_count) {
        lower_multiply_add(lowering, tile, product->plan.word_terms);
        return;
    }
    const Size *extent = product->depth[k].extent;
    for (; runs_on(extent->pool, product, k); k++) {
        bind_variable(lowering, product->depth[k].position, loop_index(&lowering->builder, 0));
        extent = size_mul(extent, product->depth[k + 1].extent);
    }
    const Size *terms =
        size_constant(extent->pool, k == product->depth_count - 1 ? product->plan.word_terms : 1);
    Inst *words = lower_size(lowering, size_div(extent, terms));
    Inst *loop =
        loop_for(&lowering->builder, loop_index(&lowering->builder, 0), words, tile->chains);
    Outside outside = enter(lowering, &loop->body);
    Tile link = *tile;
    link.chains = 1;
    for (int chain = 0; chain < tile->chains;
         chain++, link.sums += (ptrdiff_t)tile->rows * tile->width) {
        bind_variable(lowering, depth_variable(product, k),
                      index_op(lowering, OP_ADD, loop, chain));
        sum_over_depth(lowering, &link, k + 1);
    }
    leave(lowering, outside);
    sum_short_word(lowering, tile, words, size_mod(extent, terms));
}

// Adds up `count` chains of one sum, in pairs.
static Inst *total_of(LoopBuilder *builder, const Tile *tile, int sum, int first, int count) {
    if (count == 1)
        return loop_get(builder, tile->sums[first * tile->rows * tile->width + sum]);
    Inst *low = total_of(builder, tile, sum, first, count / 2);
    return loop_binary(builder, OP_ADD, low,
                       total_of(builder, tile, sum, first + count / 2, count / 2));
}

static void store_sums(Lowering *lowering, const Tile *tile) {
    LoopBuilder *builder = &lowering->builder;
    int64_t columns = tile->product->columns.count;
    for (int r = 0; r < tile->width; r++) {
        Inst *number = index_op(lowering, OP_ADD, tile->first, r);
        Inst *column = index_op(lowering, OP_MUL, index_op(lowering, OP_MOD, number, columns),
                                lowering->lanes);
        Inst *lane = index_op(lowering, OP_MUL, index_op(lowering, OP_FLOORDIV, number, columns),
                              tile->lanes);
        Inst *offset = loop_binary(builder, OP_ADD, column, lane);
        for (int row = 0; row < tile->rows; row++)
            loop_store(builder, tile->sums_in_memory,
                       index_op(lowering, OP_ADD, offset, row * columns * lowering->lanes),
                       total_of(builder, tile, row * tile->width + r, 0, tile->chains), NULL);
    }
}

static void lower_tiles(Lowering *lowering, Tile tile) {
    LoopBuilder *builder = &lowering->builder;
    const Product *product = tile.product;
    int registers = product->columns.count * lowering->lanes / tile.lanes;
    Inst *vector =
        index_op(lowering, OP_FLOORDIV, lower_size(lowering, lowering->lane_variable->size),
                 product->plan.panel_lanes);

    Outside outside = enter(lowering, builder->block);
    bind_variable(lowering, product->vector, vector);
    tile.first = loop_index(builder, 0);
    if (tile.width < registers) {
        tile.first = loop_for(builder, tile.first, loop_index(builder, registers), tile.width);
        enter(lowering, &tile.first->body);
        tile.first = panel_position(lowering, tile.first);
    }
    bind_variable(lowering, product->column, tile.first);
    tile.sums = NEW_ARRAY(lowering->job, Inst *, tile.chains * tile.rows * tile.width);
    for (int i = 0; i < tile.chains * tile.rows * tile.width; i++)
        tile.sums[i] = loop_variable(
            builder,
            loop_const(builder, (ValueType){product->plan.sum_dtype, tile.lanes}, (Scalar){0}));
    sum_over_depth(lowering, &tile, 0);
    store_sums(lowering, &tile);
    leave(lowering, outside);
}

// Sums register tile number `height` of each product. With `last`, rows past that one repeat it.
static void lower_height(Lowering *lowering, int height, Inst *first, Inst *last) {
    const Product *any = lowering->stage->products.items[0];
    int rows = tiles_at_hand(lowering, any)->shapes[height].rows, lanes = any->plan.panel_lanes;
    Tile tile = {.rows = rows, .lanes = lowering->lanes < lanes ? lowering->lanes : lanes};
    for (int row = 0; row < rows && first; row++) {
        Inst *position = index_op(lowering, OP_ADD, first, row);
        tile.row_positions[row] =
            last && row ? loop_binary(&lowering->builder, OP_MIN, position, last) : position;
    }
    FOR_EACH (product, lowering->stage->products) {
        tile.product = product;
        tile.width = tiles_at_hand(lowering, product)->shapes[height].width;
        tile.chains = tiles_at_hand(lowering, product)->shapes[height].chains;
        tile.sums_in_memory = on_cpu(lowering)->sums[product_index];
        lower_tiles(lowering, tile);
    }
}

void lower_products(Lowering *lowering, Inst *first, Inst *end, Inst *wanted) {
    LoopBuilder *builder = &lowering->builder;
    RegisterTiles heights = *tiles_at_hand(lowering, lowering->stage->products.items[0]);
    on_cpu(lowering)->sums = NEW_ARRAY(lowering->job, Inst *, lowering->stage->products.count);
    FOR_EACH (product, lowering->stage->products) {
        int64_t elements =
            (int64_t)heights.shapes[0].rows * product->columns.count * lowering->lanes;
        on_cpu(lowering)->sums[product_index] =
            loop_append(builder, &(Inst){.kind = INST_STACK,
                                         .type = {product->plan.sum_dtype, 1},
                                         .index = elements,
                                         .comment = "sums"});
    }
    Inst *last = heights.exact ? NULL : index_op(lowering, OP_ADD, end, -1);
    Outside outside = enter(lowering, wanted ? &loop_if(builder, wanted)->body : builder->block);
    for (int h = 0; h < heights.count - 1; h++) {
        Inst *taller = loop_binary(
            builder, OP_LT, index_op(lowering, OP_ADD, first, heights.shapes[h + 1].rows), end);
        Inst *choice = loop_if(builder, taller);
        enter(lowering, &choice->body);
        lower_height(lowering, h, first, last);
        enter(lowering, &choice->otherwise);
    }
    lower_height(lowering, heights.count - 1, first, last);
    leave(lowering, outside);
}

Inst *load_column(Lowering *lowering, const Term *term) {
    int which = 0;
    while (lowering->stage->products.items[which] != term->product)
        which++;
    Inst *row = index_op(lowering, OP_MUL, on_cpu(lowering)->row_in_tile,
                         (int64_t)term->product->columns.count * lowering->lanes);
    Inst *offset = index_op(lowering, OP_ADD, row, (int64_t)term->column * lowering->lanes);
    return loop_load(&lowering->builder, on_cpu(lowering)->sums[which], offset, lowering->lanes,
                     NULL);
}
