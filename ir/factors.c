#include "ir/factors.h"

Factors ir_factors(IrNode *const *nodes, const IrNode *product)
{
    Factors factors = {.block = 1};
    for (int i = 0; i < product->input_count; i++)
        factors.types[ir_input_side(product, i)][ir_input_part(product, i)] =
            nodes[product->inputs[i]]->type.dtype;
    return factors;
}

Shape ir_operand_shape(IrNode *const *nodes, const IrNode *matmul, int side)
{
    Factors factors = ir_factors(nodes, matmul);
    Shape shape = nodes[matmul->inputs[side]]->type.shape;
    shape.dims[shape.rank - 1 - side] *= ir_operand_span(&factors, side);
    return shape;
}
