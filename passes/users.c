#include "passes/users.h"

#include "passes/rewrite.h"

/* Counts the uses, or with `items` lists them. Each list is filled from its end. */
static void visit_uses(const IrGraph *graph, int *ends, IrValue *items)
{
    for (int i = 0; i < graph->outputs.count; i++) {
        int *end = &ends[graph->outputs.items[i].value];
        items ? (items[--*end] = USER_OUTPUT) : ++*end;
    }
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        for (int i = 0; i < node->input_count; i++) {
            int *end = &ends[node->inputs[i]];
            items ? (items[--*end] = v) : ++*end;
        }
    }
}

bool users_find(Users *users, IrGraph *graph, Arena *arena, Error *error)
{
    if (!rewrite_drop_dead(graph, true, error))
        return false;
    int count = graph->nodes.count;
    *users = (Users){graph->nodes.items, count, ARENA_NEW(arena, int, count + 1),
                     .stretches = ARENA_NEW(arena, int, count)};
    if (!users->starts || !users->stretches)
        return error_no_memory(error);
    visit_uses(graph, users->starts, NULL);
    for (int v = 0, stretch = 0; v < count; v++) {
        users->starts[v + 1] += users->starts[v];
        stretch += ir_has_trait(users->nodes[v], IR_CONTROL);
        users->stretches[v] = stretch;
    }
    users->items = ARENA_NEW(arena, IrValue, users->starts[count]);
    if (!users->items)
        return error_no_memory(error);
    visit_uses(graph, users->starts, users->items);
    return true;
}

bool users_read_in_place(const Users *users, IrValue value)
{
    bool do_so = true;
    for (int i = 0; i < users_count(users, value) && do_so; i++) {
        IrValue user = users_of(users, value)[i];
        IrOp op = user == USER_OUTPUT ? IR_COPY : users->nodes[user]->op;
        do_so = op == IR_CONV || op == IR_PAD || op == IR_WINDOW;
    }
    return do_so;
}
