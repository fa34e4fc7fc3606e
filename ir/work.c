/* One walk over the nodes, with a tally for each region that is open. */
#include "ir/work.h"

#include <stdlib.h>

#include "ir/factors.h"
#include "ir/regions.h"

typedef struct {
    int64_t macs;
    int64_t other_side; /* of a branch */
} Tally;

static int64_t add(int64_t a, int64_t b)
{
    return __builtin_add_overflow(a, b, &a) ? INT64_MAX : a;
}

static int64_t multiply(int64_t a, int64_t b)
{
    return __builtin_mul_overflow(a, b, &a) ? INT64_MAX : a;
}

static int64_t macs_of(const IrGraph *graph, const IrNode *node)
{
    if (node->is_constant ||
        (node->op != IR_MATMUL && node->op != IR_CONV && node->op != IR_ATTENTION))
        return 0;
    Shape right = node->op == IR_MATMUL ? ir_operand_shape(graph->nodes.items, node, 1)
                                        : ir_graph_node(graph, node->inputs[1])->type.shape;
    int64_t macs = shape_elements(&node->type.shape);
    for (int d = node->op == IR_CONV ? 0 : right.rank - 2; d < right.rank - 1; d++)
        macs = multiply(macs, right.dims[d]);
    return share_of(macs, ir_useful_share(node));
}

static int64_t region_macs(const IrGraph *graph, const IrNode *end, Tally tally)
{
    if (!ir_ends_loop(graph, end))
        return max_i64(tally.macs, tally.other_side);
    int64_t limit = ir_loop_limit(ir_graph_node(graph, end->inputs[IR_END_LOOP]));
    return limit == IR_NO_LIMIT ? tally.macs : multiply(tally.macs, limit);
}

bool ir_count_macs(const IrGraph *graph, int64_t *macs, Error *error)
{
    int *uses = ir_count_uses(graph, error);
    if (!uses)
        return false;
    Tally tallies[IR_MAX_DEPTH + 1] = {0};
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        Tally *here = &tallies[node->depth];
        if (node->op == IR_IF || node->op == IR_LOOP)
            here[1] = (Tally){0};
        else if (node->op == IR_ELSE)
            here[1] = (Tally){.other_side = here[1].macs};
        else if (node->op == IR_END)
            here->macs = add(here->macs, region_macs(graph, node, here[1]));
        else if (uses[v])
            here->macs = add(here->macs, macs_of(graph, node));
    }
    free(uses);
    *macs = tallies[0].macs;
    return true;
}
