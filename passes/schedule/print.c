// A schedule for people: as text, and as a drawing.
#include "ir/graph/text.h"
#include "passes/schedule/schedule.h"

static void print_buffer(Text *text, const Buffer *buffer) {
    text_print(text, buffer_is_callers(buffer) ? "%s" : "%s.%d", buffer->name, buffer->id);
}

static void print_place(Text *text, Place place) {
    print_buffer(text, place.buffer);
    text_print(text, "[");
    for (int d = 0; d < place.buffer->shape.rank; d++) {
        text_print(text, "%s", d ? ", " : "");
        if (d == 0 && place.buffer->in_place)
            text_print(text, "0");
        else
            size_print(text, place.index[d]);
    }
    text_print(text, "]");
}

static void print_operands(Text *text, Term *const *in, int count) {
    for (int i = 0; i < count && in[i]; i++)
        text_print(text, "%s%%%d", i ? ", " : " ", in[i]->id);
}

static void print_term(Text *text, const Term *term) {
    text_print(text, "%%%d = ", term->id);
    if (term->kind == TERM_CONST) {
        scalar_print(text, term->node->dtype, term->node->attr.value);
    } else if (term->kind == TERM_INDEX) {
        size_print(text, term->size);
    } else if (term->kind == TERM_LOAD) {
        print_place(text, term->place);
    } else if (term->kind == TERM_PRODUCT) {
        text_print(text, "dot ");
        print_place(text, term->product->scalar->place);
        text_print(text, ", ");
        print_buffer(text, term->product->panel.buffer);
        text_print(text, " column %d", term->column);
    } else {
        text_print(text, "%s",
                   term->kind == TERM_MAP ? op_info(term->node->op)->name : term->variable->name);
        print_operands(text, term->in, COUNT_OF(term->in));
    }
}

static void print_effect(Text *text, const Effect *effect) {
    if (effect->kind != EFFECT_CHECK) {
        print_place(text, effect->place);
        text_print(text, effect->kind == EFFECT_STORE ? " <-" : " <- ");
    }
    text_print(text, "%s",
               effect->kind == EFFECT_STORE ? ""
               : effect->kind == EFFECT_ADD ? "sum in memory"
               : effect->greatest           ? "sum of shifted exp"
                                            : op_info(effect->node->op)->name);
    print_operands(text, effect->in, effect->kind == EFFECT_REDUCE ? 2 : 1);
}

static void print_stage_head(Text *text, const Stage *stage) {
    const LoopNest *nest = &stage->nest;
    if (stage->call)
        text_print(text, "library %s",
                   stage->call->op == OP_DOT ? "product" : stage->call->attr.text);
    else
        text_print(text, "%s", stage->kind == STAGE_PACK ? "pack" : "stage");
    for (int a = 0; a < stage->axis_count; a++) {
        text_print(text, "%s%s%s < ", a ? ", " : " ", stage->axes[a].reduced ? "reduce " : "",
                   stage->axes[a].position->name);
        size_print(text, stage->axes[a].extent);
    }
    if (nest->group > 1)
        text_print(text, "; %d threads a point", nest->group);
    if (nest->lane_level >= 0 && !stage->call)
        text_print(text, "; %d lanes along %s", nest->lanes ? nest->lanes : nest->tail_lanes,
                   nest->levels[nest->lane_level].axis->position->name);
    if (nest->stacked_rows)
        text_print(text, " for each of %d rows", nest->stacked_rows);
    if (nest->transposed.count)
        text_print(text, "; loads transposed from %s",
                   nest->levels[nest->count - 1].axis->position->name);
}

static const char *const recurrences[RECURRENCE_COUNT] = {"", "", ", cooperative", ", stepwise"};

static void print_launch_head(Text *text, const Item *kernel) {
    static const char *const teams[] = {[TEAM_BLOCK] = "a block a tile",
                                        [TEAM_THREAD] = "a thread a tile",
                                        [TEAM_DEVICE] = "all blocks"};
    text_print(text, "kernel of %d threads, %s%s", kernel->distribution.block_threads,
               teams[kernel->distribution.team], kernel->tiled_axes.count ? " of " : "");
}

static void print_head(Text *text, const Item *item) {
    if (item->stage) {
        print_stage_head(text, item->stage);
    } else if (item->scan) {
        text_print(text, "scan %s < ", item->step->name);
        size_print(text, scan_iterations(item->scan));
        text_print(text, "%s%s", item->scan->attr.reverse ? ", reversed" : "",
                   recurrences[item->recurrence.kind]);
        if (item->distribution.team == TEAM_BLOCKS)
            text_print(text, ", %s of %d blocks%s",
                       item->recurrence.residence.is_cluster ? "clusters" : "teams",
                       item->distribution.team_blocks,
                       item->tiled_axes.count ? ", each a tile of " : "");
    } else if (item->distribution.block_threads) {
        print_launch_head(text, item);
    } else {
        text_print(text, "kernel %s",
                   item->tiled_axes.count    ? "in tiles of "
                   : item_library_call(item) ? "of a library"
                                             : "on one thread");
    }
    FOR_EACH (tiled, item->tiled_axes) {
        text_print(text, "%s", tiled_index ? ", " : "");
        size_print(text, tiled->tile);
        text_print(text, " of ");
        size_print(text, tiled->extent);
    }
}

static void print_fragments(Text *text, const Fragments *fragments) {
    text_print(text, "; %s; %d x %d %s, each %d x %d fragments of %d units x %d terms",
               fragments->uses_mma ? "mma" : "fma", fragments->unit_workers,
               fragments->depth_workers, fragments->uses_mma ? "warps" : "threads",
               fragments->unit_fragments, fragments->depth_fragments, fragments->fragment_units,
               fragments->fragment_terms);
    if (fragments->group > 1)
        text_print(text, "; %d join by shuffles", fragments->group);
}

static void print_plan(Text *text, const Product *product) {
    const ProductPlan *plan = &product->plan;
    text_print(text, "product with %s",
               plan->preload                 ? "preloaded "
               : plan->fragments.is_resident ? "resident "
                                             : "");
    print_buffer(text, product->panel.buffer);
    text_print(text, ": %s summed in %s", dtype_name(plan->operand_dtype),
               dtype_name(plan->sum_dtype));
    if (plan->word_terms > 1)
        text_print(text, "; %d terms a word, %s", plan->word_terms,
                   plan->dot ? "in one instruction" : "widened");
    if (plan->method == PRODUCT_IN_GROUPS)
        text_print(text, "; %d lanes along the depth", plan->depth_lanes);
    if (plan->method == PRODUCT_IN_FRAGMENTS)
        print_fragments(text, &plan->fragments);
    const RegisterTiles *tiles = plan->tiles.count ? &plan->tiles : &plan->tail_tiles;
    for (int i = 0; i < tiles->count; i++)
        text_print(text, "%s%d x %d", i ? ", " : "; register tiles ", tiles->shapes[i].rows,
                   tiles->shapes[i].width);
    text_print(text, "\n");
}

static void print_stage_body(Text *text, const Stage *stage, int depth) {
    FOR_EACH (product, stage->products) {
        text_indent(text, depth);
        print_plan(text, product);
    }
    if (stage->condition.flag) {
        text_indent(text, depth);
        text_print(text, "runs %s %%%d\n", stage->condition.value ? "if" : "unless",
                   stage->condition.flag->id);
    }
    if (stage->skip) {
        text_indent(text, depth);
        text_print(text, "skips %s unless %%%d\n",
                   stage->skip->skips_products ? "its products" : "work",
                   stage->skip->condition->id);
    }
    FOR_EACH (term, stage->terms) {
        text_indent(text, depth);
        print_term(text, term);
        text_print(text, "\n");
    }
    FOR_EACH_REVERSED (effect, stage->effects) {
        text_indent(text, depth);
        print_effect(text, effect);
        text_print(text, "\n");
    }
}

static void print_barrier(Text *text, int depth) {
    text_indent(text, depth);
    text_print(text, "barrier\n");
}

static void print_items(Text *text, Items items, int depth) {
    FOR_EACH (item, items) {
        if (item->waits)
            print_barrier(text, depth);
        text_indent(text, depth);
        text_print(text, "%s", item->joins ? "and beside it " : "");
        print_head(text, item);
        text_print(text, " {\n");
        if (item->stage)
            print_stage_body(text, item->stage, depth + 1);
        print_items(text, item->body, depth + 1);
        if (item->ends_with_barrier)
            print_barrier(text, depth + 1);
        text_indent(text, depth);
        text_print(text, "}\n");
    }
}

static void describe_buffer(Text *text, const Buffer *buffer) {
    print_buffer(text, buffer);
    text_print(text, ": ");
    Shape shape = buffer->scan ? shape_remove(buffer->shape, 0) : buffer->shape;
    type_print(text, buffer->dtype, &shape);
    if (buffer->turn)
        text_print(text, ", in two copies");
    if (buffer->scan)
        text_print(text, ", state %s", buffer->in_place ? "in place" : "in two copies");
}

void schedule_print(Text *text, const Schedule *schedule) {
    static const char *const roles[] = {"parameter", "result", "prepared"};
    FOR_EACH (buffer, schedule->buffers) {
        text_print(text, "%s ",
                   buffer->role == BUFFER_TEMPORARY ? memory_space_info(buffer->space)->name
                                                    : roles[buffer->role]);
        describe_buffer(text, buffer);
        text_print(text, "\n");
    }
    if (schedule->prepare.count) {
        text_print(text, "once {\n");
        print_items(text, schedule->prepare, 1);
        text_print(text, "}\n");
    }
    print_items(text, schedule->run, 0);
}

static void draw_label(Text *text, const Text *label) {
    text_print(text, "label=");
    text_quote(text, text_string(label));
}

static void draw_stage(Text *text, const Item *item) {
    const Stage *stage = item->stage;
    Text label = {.job = text->job};
    print_head(&label, item);
    int shown = 0;
    FOR_EACH (term, stage->terms)
        if (term->kind == TERM_MAP || term->kind == TERM_PRODUCT)
            text_print(&label, "%s%s", shown++ % 8 ? " " : "\n", op_info(term->node->op)->name);
    FOR_EACH (effect, stage->effects)
        if (effect->kind != EFFECT_STORE)
            text_print(&label, "\n%s", op_info(effect->node->op)->name);
    text_print(text, "stage%d [shape=box, style=filled, fillcolor=white, ", stage->id);
    draw_label(text, &label);
    text_print(text, "];\n");
}

static void draw_items(Text *text, Items items, int *clusters) {
    FOR_EACH (item, items) {
        if (item->stage) {
            draw_stage(text, item);
            continue;
        }
        Text label = {.job = text->job};
        print_head(&label, item);
        text_print(text, "subgraph cluster%d {\nstyle=\"rounded,filled\"; fillcolor=%s; ",
                   (*clusters)++, item->scan ? "lightyellow" : "lightblue");
        draw_label(text, &label);
        text_print(text, ";\n");
        draw_items(text, item->body, clusters);
        text_print(text, "}\n");
    }
}

static void draw_accesses(Text *text, Items items) {
    Stages stages = item_stages(text->job, &(Item){.body = items});
    FOR_EACH (stage, stages) {
        FOR_EACH (access, stage->accesses) {
            if (access->reads)
                text_print(text, "buffer%d -> stage%d;\n", access->place.buffer->id, stage->id);
            if (access->writes)
                text_print(text, "stage%d -> buffer%d;\n", stage->id, access->place.buffer->id);
        }
    }
}

void schedule_print_dot(Text *text, const Schedule *schedule) {
    text_print(text, "strict digraph fused {\nfontname=Helvetica; node [fontname=Helvetica];\n");
    FOR_EACH (buffer, schedule->buffers) {
        Text label = {.job = text->job};
        describe_buffer(&label, buffer);
        text_print(text, "buffer%d [style=%s, ", buffer->id,
                   buffer->space != MEMORY_DEVICE ? "dashed"
                   : buffer_is_callers(buffer)    ? "bold"
                                                  : "solid");
        draw_label(text, &label);
        text_print(text, "];\n");
    }
    int clusters = 0;
    Items items = schedule_whole(schedule)->body;
    draw_items(text, items, &clusters);
    draw_accesses(text, items);
    text_print(text, "}\n");
}

int schedule_kernel_count(const Schedule *schedule) {
    return item_kernels(schedule->job, &(Item){.body = schedule->run}).count;
}
