/* What lowering precision may be expected to do to a model's results. */
#ifndef KILN_PASSES_PRECISION_H
#define KILN_PASSES_PRECISION_H

#include "ir/graph.h"

/* A matmul that sums nothing stays wide: that is how positions become the angles of a rotary
 * embedding, and bf16 cannot count beyond 256. */
static inline bool precision_lowers(const IrGraph *graph, const IrNode *node)
{
    if ((node->op != IR_MATMUL && node->op != IR_CONV) || node->input_count != 2 ||
        node->is_constant)
        return false;
    const IrType *left = &ir_graph_node(graph, node->inputs[0])->type;
    return left->dtype == DTYPE_F32 &&
           (node->op == IR_CONV || left->shape.dims[left->shape.rank - 1] > 1);
}

/* Rounds the operands and the result of each f32 product to `format`, and leaves all types as they
 * are. It shares with the pass only which products those are, so that it can be the measure of
 * that. */
bool precision_imitate(IrGraph *graph, DType format, Error *error);

#endif
