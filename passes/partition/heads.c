/* Attention works apart only on whole heads. A product here counts as attention if it has batch
 * dimensions and neither operand is weights. */
#include "passes/partition/partition.h"

bool partition_is_looked_up(const IrGraph *graph, const bool *is_weight, IrValue value)
{
    const IrNode *lookup = ir_graph_node(graph, ir_behind_views(graph, value));
    return lookup->op == IR_GATHER && is_weight[lookup->inputs[0]];
}

bool partition_is_attention(const IrGraph *graph, const bool *is_weight, const IrNode *node)
{
    return node->op == IR_MATMUL && node->type.shape.rank > 2 && !is_weight[node->inputs[0]] &&
           !is_weight[node->inputs[1]] &&
           !partition_is_looked_up(graph, is_weight, node->inputs[1]);
}

/* The products of attention for which no chip has all the keys or values; -1 on failure. */
static int count_shared_out(const IrGraph *graph, const bool *is_weight, int64_t ways, Error *error)
{
    Arena arena = {0};
    const NodePlan *plans =
        partition_choose(graph, PARALLEL_TENSOR, ways, &(PassContext){0}, &arena, error);
    int count = plans ? 0 : -1;
    for (IrValue v = 0; plans && v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (!partition_is_attention(graph, is_weight, node))
            continue;
        const NodePlan *from = &plans[node->inputs[1]];
        count += split_keeps_heads(from->result, node) && !from->is_gathered &&
                 split_equal(from->result, plans[v].operands[1]);
    }
    arena_free(&arena);
    return count;
}

int64_t partition_ways_of_heads(const IrGraph *graph, int64_t ways, Error *error)
{
    Arena arena = {0};
    const bool *is_weight = partition_find_weights(graph, &arena);
    int products = 0, most = 0;
    int64_t best = ways;
    for (IrValue v = 0; is_weight && v < graph->nodes.count; v++)
        products += partition_is_attention(graph, is_weight, ir_graph_node(graph, v));
    if (!is_weight)
        error_no_memory(error);
    for (int64_t part = ways; part > 1 && most < products && !error_failed(error); part--) {
        int count = ways % part ? 0 : count_shared_out(graph, is_weight, part, error);
        if (count > most)
            most = count, best = part;
    }
    arena_free(&arena);
    return error_failed(error) ? 0 : best;
}
