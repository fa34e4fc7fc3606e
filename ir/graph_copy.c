/* Copies what the passes change in place: the graph's lists, its nodes and their inputs. */
#include <assert.h>

#include "ir/graph.h"

/* Gives an array, which still points at another graph's items, items of its own. */
#define OWN_ITEMS(arena, array)                                                 \
    ((array)->capacity = (array)->count,                                        \
     (array)->items = arena_copy(arena, (array)->items, (size_t)(array)->count, \
                                 sizeof(__typeof__(*(array)->items))),          \
     (array)->items != NULL)

static IrNode *copy_node(Arena *arena, const IrNode *node)
{
    IrNode *copy = arena_copy(arena, node, 1, sizeof *node);
    if (copy)
        copy->inputs = arena_copy(arena, node->inputs, (size_t)node->input_count, sizeof(IrValue));
    return copy && copy->inputs ? copy : NULL;
}

IrGraph *ir_graph_copy(const IrGraph *graph, Error *error)
{
    assert(!graph->taps.count);
    IrGraph *copy = ir_graph_create(error);
    if (!copy)
        return NULL;
    *copy = (IrGraph){.name = graph->name,
                      .nodes = graph->nodes,
                      .scope = graph->scope,
                      .outputs = graph->outputs,
                      .scales = graph->scales,
                      .system = graph->system,
                      .lengths = graph->lengths,
                      .ports = graph->ports,
                      .notes = graph->notes,
                      .model = graph->model};
    Arena *arena = &copy->arena;
    bool ok = OWN_ITEMS(arena, &copy->nodes) && OWN_ITEMS(arena, &copy->outputs) &&
              OWN_ITEMS(arena, &copy->scales) && OWN_ITEMS(arena, &copy->lengths) &&
              OWN_ITEMS(arena, &copy->ports) && OWN_ITEMS(arena, &copy->notes) &&
              OWN_ITEMS(arena, &copy->model.nodes) && OWN_ITEMS(arena, &copy->system.splits);
    for (IrValue v = 0; v < copy->nodes.count && ok; v++) {
        copy->nodes.items[v] = copy_node(arena, ir_graph_node(graph, v));
        ok = copy->nodes.items[v] != NULL;
    }
    if (ok)
        return copy;
    ir_graph_destroy(copy);
    error_no_memory(error);
    return NULL;
}
