/* A product of the graph as support/factors.h sees it. `nodes` are the graph's. */
#ifndef KILN_IR_FACTORS_H
#define KILN_IR_FACTORS_H

#include "ir/graph.h"
#include "support/factors.h"

/* Of several inputs that are the same part, it has the type of the last. */
Factors ir_factors(IrNode *const *nodes, const IrNode *product);

/* How many elements along K each stored one of an operand stands for. */
static inline int64_t ir_operand_span(const Factors *factors, int side)
{
    const DType *types = factors->types[side];
    return types[FACTOR_POSITIONS] ? SPARSE_GROUP / SPARSE_KEPT
                                   : dtype_packing(types[FACTOR_VALUES]);
}

/* The shape of a matmul's operand once it is unpacked or expanded. */
Shape ir_operand_shape(IrNode *const *nodes, const IrNode *matmul, int side);

/* The length of its sums. */
static inline int64_t ir_matmul_depth(IrNode *const *nodes, const IrNode *matmul)
{
    Shape left = ir_operand_shape(nodes, matmul, 0);
    return left.dims[left.rank - 1];
}

/* The operand that an input of a matmul is, or belongs to, and which part of it. */
static inline int ir_input_side(const IrNode *matmul, int index)
{
    return index < 2 ? index : ir_scale_fields(matmul, index)[IR_SCALE_OPERAND] != 0;
}

static inline FactorPart ir_input_part(const IrNode *matmul, int index)
{
    return index < 2 ? FACTOR_VALUES
                     : (FactorPart)(FACTOR_SCALE + ir_scale_fields(matmul, index)[IR_SCALE_KIND]);
}

#endif
