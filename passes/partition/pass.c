#include "passes/partition/partition.h"
#include "passes/rewrite.h"

bool *partition_find_weights(const IrGraph *graph, Arena *arena)
{
    bool *is_weight = ARENA_NEW(arena, bool, graph->nodes.count);
    for (IrValue v = 0; is_weight && v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        is_weight[v] = ir_may_be_constant(node) || node->op == IR_COPY;
        for (int i = 0; i < node->input_count; i++)
            is_weight[v] &= is_weight[node->inputs[i]];
    }
    return is_weight;
}

/* A wide matrix that the chips cannot share equally, as that of a vocabulary of 50,257, gets a few
 * columns of zeros. */
static IrValue pad_columns(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    enum { LEAST_COLUMNS_EACH = 64 };
    int64_t ways = *(const int *)rewrite_context(rewriter);
    int last = node->type.shape.rank - 1;
    int64_t columns = node->type.shape.dims[last], padded = round_up(columns, ways);
    IrValue weights = node->inputs[1];
    if (node->is_constant || node->depth || node->input_count > 2 || !ir_is_constant(b, weights) ||
        padded == columns || columns < LEAST_COLUMNS_EACH * ways || ir_useful_share(node).whole)
        return IR_NONE;
    IrNode wider = *node;
    wider.attributes[IR_MATMUL_USEFUL] = IR_INTS(columns, padded);
    weights = ir_pad_axis(b, weights, last, 0, padded - columns, (Scalar){ir_dtype(b, weights)});
    return ir_slice_axis(b, rewrite_with_inputs(b, &wider, (IrValue[]){node->inputs[0], weights}),
                         last, 0, columns, 1);
}

static bool share_out(IrGraph *graph, ParallelKind kind, const PassContext *context, Error *error)
{
    static const Rule rules[] = {{IR_MATMUL, pad_columns}};
    ChipGroup group = parallelism_group(&context->parallelism, kind);
    RuleSet padding = {rules, COUNT_OF(rules), 1, .context = &context->parallelism.ways[kind]};
    if (group.size == 1)
        return true;
    if (kind == PARALLEL_TENSOR && !rewrite_graph(graph, &padding, error))
        return false;
    Arena arena = {0};
    const NodePlan *plans = partition_choose(graph, kind, group.size, context, &arena, error);
    int products = 0, whole = 0;
    for (IrValue v = 0; plans && v < graph->nodes.count; v++) {
        products += partition_is_product(ir_graph_node(graph, v));
        whole += partition_is_product(ir_graph_node(graph, v)) && !plan_is_split(&plans[v]);
    }
    if (2 * whole > products)
        ir_note(&(IrBuilder){graph, error},
                "%s parallelism cannot split %d of the %d products, so every chip computes those",
                kind == PARALLEL_DATA ? "data" : "tensor", whole, products);
    bool ok = plans && partition_apply(graph, plans, group, error);
    arena_free(&arena);
    return ok && rewrite_drop_dead(graph, true, error);
}

bool pass_partition(IrModule *module, const PassContext *context, Error *error)
{
    IrGraph *graph = module->graph;
    const Parallelism *parallelism = &context->parallelism;
    if (parallelism->chips < 2)
        return true;
    if (graph->system.chips > 1)
        return error_set(error, ERROR_INPUT, "this graph is already for %d chips",
                         graph->system.chips);
    if (graph->taps.count)
        return error_set(error, ERROR_UNSUPPORTED, "intermediate values are kept only on one chip");
    graph->system.chips = parallelism->chips;
    return rewrite_drop_dead(graph, true, error) &&
           share_out(graph, PARALLEL_DATA, context, error) &&
           share_out(graph, PARALLEL_TENSOR, context, error) &&
           (parallelism->ways[PARALLEL_PIPELINE] == 1 ||
            partition_keep_stage(graph, context, error));
}
