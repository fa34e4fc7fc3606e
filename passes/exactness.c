#include "passes/exactness.h"

#include "passes/sensitivity.h"

static void mark_stored_wide(Exactness *values, const IrGraph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++)
        values[graph->outputs.items[i].value].is_exact = true;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        values[v].is_exact |= node->op == IR_INPUT || ir_has_trait(node, IR_CONTROL);
        for (int i = 0; i < node->input_count && ir_has_trait(node, IR_CONTROL); i++)
            values[node->inputs[i]].is_exact = true;
    }
}

static void mark_logits(Exactness *values, const IrGraph *graph)
{
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        bool passes_on = node->op == IR_ADD || node->op == IR_SUB || node->op == IR_MUL ||
                         node->op == IR_SELECT || ir_has_trait(node, IR_VIEW);
        for (int i = 0; i < node->input_count; i++)
            values[node->inputs[i]].is_logit |=
                node->op == IR_SOFTMAX || (passes_on && values[v].is_logit);
        values[v].is_exact |= values[v].is_logit;
    }
}

Exactness *exactness_find(const IrGraph *graph, Arena *arena)
{
    bool *is_sensitive = ARENA_NEW(arena, bool, graph->nodes.count);
    Exactness *values = ARENA_NEW(arena, Exactness, graph->nodes.count);
    if (!is_sensitive || !values)
        return NULL;
    sensitivity_find(graph, is_sensitive);
    for (IrValue v = 0; v < graph->nodes.count; v++)
        values[v].is_exact = is_sensitive[v];
    mark_stored_wide(values, graph);
    mark_logits(values, graph);
    return values;
}
