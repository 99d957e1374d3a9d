#include "passes/graph/conditions.h"

#include "ir/graph/rewrite.h"

Node *build_flag(Graph *graph, Node *bools) {
    Node *all = build_reduce(graph, OP_AMIN, bools, (1U << bools->shape.rank) - 1);
    return build_reshape(graph, all, (Shape){0});
}

Node *build_either(Graph *graph, Node *flag, Node *then, Node *otherwise) {
    return build_ternary(graph, OP_SELECT, build_broadcast(graph, flag, then->shape), then,
                         otherwise);
}

typedef struct {
    Condition *conditions;
    bool *is_needed;
    Condition user; // of the need at hand
} Search;

static void need(Node *node, void *data) {
    const Search *search = data;
    Condition *own = &search->conditions[node->id];
    bool agrees = own->flag == search->user.flag && own->value == search->user.value;
    *own = agrees || !search->is_needed[node->id] ? search->user : (Condition){0};
    search->is_needed[node->id] = true;
}

static const Node *flag_of(const Node *node) {
    if (node->op != OP_SELECT)
        return NULL;
    const Node *flag = behind_views(node->in[0]);
    return shape_last_dim(&flag->shape) < 0 ? flag : NULL;
}

static void note_check(Node *node, void *found) {
    *(bool *)found |= node->op == OP_CHECK;
}

static bool can_be_skipped(const Node *scan, const Node *flag) {
    bool checks = false;
    region_walk(scan->body, note_check, &checks);
    return !checks && flag->id < scan->id && region_contains(flag->region, scan->region);
}

static void search_region(Search *search, const Region *region) {
    search->user = (Condition){0};
    FOR_EACH (output, region->outputs)
        if (output->region == region)
            need(output, search);
    FOR_EACH_REVERSED (node, region->nodes) {
        Condition *own = &search->conditions[node->id];
        if (node->body && own->flag && !can_be_skipped(node, own->flag))
            *own = (Condition){0};
        const Node *flag = flag_of(node);
        for (int i = 0; i < node->in_count && flag; i++) {
            search->user = i ? (Condition){flag, i == 1} : *own;
            need(node->in[i], search);
        }
        search->user = *own;
        if (!flag)
            node_visit_needs(node, need, search);
        if (node->body)
            search_region(search, node->body);
    }
}

const Condition *find_conditions(const Graph *graph) {
    Search search = {.conditions = NEW_ARRAY(graph->job, Condition, graph->node_count),
                     .is_needed = NEW_ARRAY(graph->job, bool, graph->node_count)};
    search_region(&search, graph->body);
    return search.conditions;
}
