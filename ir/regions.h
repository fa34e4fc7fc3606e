/* The rules of branches and loops in the graph IR, and questions about them. */
#ifndef KILN_IR_REGIONS_H
#define KILN_IR_REGIONS_H

#include "ir/graph.h"

/* Whether a node that stands in `scope` may read an earlier value. */
bool ir_scope_sees(const IrScope *scope, const IrGraph *graph, IrValue value);

/* Checks that a node of a sound type may stand in `scope` as `value`, gives the number of regions
 * that it lies in, and moves the scope past it. */
bool ir_scope_admit(IrScope *scope, const IrGraph *graph, const IrNode *node, IrValue value,
                    int *depth, Error *error);

/* Such a node gives no tensor. */
static inline bool ir_bounds_region(const IrNode *node)
{
    return node->op == IR_IF || node->op == IR_ELSE || node->op == IR_LOOP || node->op == IR_END;
}

/* Whether it is the `else` or `end` of the region that `opening` opened. */
static inline bool ir_closes(const IrNode *node, IrValue opening)
{
    return (node->op == IR_ELSE || node->op == IR_END) && node->inputs[0] == opening;
}

static inline int64_t ir_loop_limit(const IrNode *loop)
{
    return loop->attributes[0].items[0];
}

static inline bool ir_ends_loop(const IrGraph *graph, const IrNode *end)
{
    return end->op == IR_END && ir_graph_node(graph, end->inputs[0])->op == IR_LOOP;
}

/* Whether the pair from input `pair` of a loop's end on replaces one row in each turn. */
static inline bool ir_is_stacked(const IrGraph *graph, const IrNode *end, int pair)
{
    return ir_graph_node(graph, end->inputs[pair + 1])->type.shape.rank <
           ir_graph_node(graph, end->inputs[pair])->type.shape.rank;
}

int ir_result_count(const IrGraph *graph, const IrNode *end);
/* The carried value that a result is the last of, or what the second branch gives for it. */
IrValue ir_result_source(const IrGraph *graph, const IrNode *result);

#endif
