#include "passes/rebuild.h"

#include "passes/rewrite.h"

bool rebuild_start(Rebuild *r, IrGraph *graph, Error *error)
{
    *r = (Rebuild){{graph, error},
                   graph->nodes.items,
                   graph->nodes.count,
                   ARENA_NEW(&graph->arena, IrValue, graph->nodes.count)};
    if (!r->values)
        return error_no_memory(error);
    for (IrValue v = 0; v < r->old_count; v++)
        r->values[v] = IR_NONE;
    memset(&graph->nodes, 0, sizeof graph->nodes);
    return true;
}

void rebuild_copy(Rebuild *r, IrValue old)
{
    if (r->values[old] != IR_NONE)
        return;
    const IrNode *node = r->old[old];
    r->scratch.count = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!ARRAY_PUSH(&r->b.graph->arena, &r->scratch, r->values[node->inputs[i]]))
            error_no_memory(r->b.error);
    }
    IrBuilder b = {r->b.graph, r->b.error, node->origins};
    r->values[old] = rewrite_with_inputs(&b, node, r->scratch.items);
}

IrValue rebuild_value(Rebuild *r, IrValue old)
{
    for (; r->old[old]->is_constant && r->values[old] == IR_NONE && r->next_constant <= old;
         r->next_constant++) {
        if (r->old[r->next_constant]->is_constant)
            rebuild_copy(r, r->next_constant);
    }
    return r->values[old];
}

bool rebuild_finish(Rebuild *r)
{
    IrGraph *graph = r->b.graph;
    return !error_failed(r->b.error) && rewrite_renumber_outputs(graph, r->values, r->b.error) &&
           rewrite_drop_dead(graph, true, r->b.error);
}
