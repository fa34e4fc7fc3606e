/* Looking each coordinate up in an iota wraps a negative one, and catches one that is out of range
 * even where the offset would not be. */
#include "compiler/onnx/indices.h"

#include "compiler/onnx/compose.h"

IrValue onnx_flatten_tuples(IrBuilder *b, IrValue tuples, IrValue x, int first)
{
    int depth = (int)ir_dim(b, tuples, 2);
    if (depth == 1)
        return tuples;
    IrValue offsets = IR_NONE;
    for (int i = 0; i < depth; i++) {
        IrValue range = onnx_coordinate(b, x, first + i);
        range = ir_reshape(b, range, SHAPE(1, ir_dim(b, x, first + i), 1));
        IrValue coordinate = ir_gather(b, range, ir_slice_axis(b, tuples, 2, i, 1, 1), 1);
        if (i)
            offsets =
                ir_binary(b, IR_MUL, offsets, onnx_count_along(b, x, 1u << (first + i), DTYPE_I64));
        offsets = i ? ir_binary(b, IR_ADD, offsets, coordinate) : coordinate;
    }
    return offsets;
}
