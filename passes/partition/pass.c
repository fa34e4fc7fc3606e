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

/* Two sums in a row, over a group and then across such groups, are one over all their chips. */
static IrValue join_sums(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    const IrNode *first = ir_node(b, node->inputs[0]);
    if (first->op != IR_ALL_REDUCE || rewrite_is_shared(rewriter, node->inputs[0]))
        return IR_NONE;
    ChipGroup within = ir_group(first->attributes), across = ir_group(node->attributes);
    if (within.stride * within.size != across.stride)
        return IR_NONE;
    return ir_collective(b, IR_ALL_REDUCE, first->inputs[0],
                         (ChipGroup){within.stride, within.size * across.size}, ALGORITHM_AUTO);
}

static void note_whole_products(IrGraph *graph, const NodePlan *plans, ParallelKind kind,
                                Error *error)
{
    int products = 0, whole = 0;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        products += partition_is_product(ir_graph_node(graph, v));
        whole += partition_is_product(ir_graph_node(graph, v)) && !plan_is_split(&plans[v]);
    }
    if (2 * whole > products)
        ir_note(&(IrBuilder){graph, error},
                "%s parallelism cannot split %d of the %d products, so several chips compute each",
                kind == PARALLEL_DATA ? "data" : "tensor", whole, products);
}

static bool share_out(IrGraph *graph, ParallelKind kind, ChipGroup group,
                      const PassContext *context, Error *error)
{
    if (group.size == 1)
        return true;
    Arena arena = {0};
    const NodePlan *plans = partition_choose(graph, kind, group.size, context, &arena, error);
    if (plans)
        note_whole_products(graph, plans, kind, error);
    bool ok = plans && partition_apply(graph, plans, group, error);
    arena_free(&arena);
    return ok && rewrite_drop_dead(graph, true, error);
}

/* Where the chips do not divide the heads, teams of them take whole heads, and each team then
 * splits what it can of its share. */
static bool share_tensors(IrGraph *graph, const PassContext *context, Error *error)
{
    static const Rule padding[] = {{IR_MATMUL, pad_columns}}, sums[] = {{IR_ALL_REDUCE, join_sums}};
    const int *ways = &context->parallelism.ways[PARALLEL_TENSOR];
    if (*ways == 1)
        return true;
    if (!rewrite_once(graph, padding, COUNT_OF(padding), ways, error))
        return false;
    ChipGroup all = parallelism_group(&context->parallelism, PARALLEL_TENSOR);
    int64_t teams = partition_ways_of_heads(graph, all.size, error);
    if (!teams)
        return false;
    ChipGroup team = {all.stride, all.size / teams};
    return share_out(graph, PARALLEL_TENSOR, (ChipGroup){team.stride * team.size, teams}, context,
                     error) &&
           share_out(graph, PARALLEL_TENSOR, team, context, error) &&
           (team.size == 1 || rewrite_once(graph, sums, COUNT_OF(sums), NULL, error));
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
           share_out(graph, PARALLEL_DATA, parallelism_group(parallelism, PARALLEL_DATA), context,
                     error) &&
           share_tensors(graph, context, error) &&
           (parallelism->ways[PARALLEL_PIPELINE] == 1 ||
            partition_keep_stage(graph, context, error));
}
