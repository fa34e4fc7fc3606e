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
        int64_t size = ir_dim(b, x, first + i);
        IrValue range = ir_coordinate(b, size, 1, 3);
        IrValue coordinate = ir_gather(b, range, ir_slice_axis(b, tuples, 2, i, 1, 1), 1);
        offsets =
            i ? ir_binary(b, IR_ADD, onnx_scale(b, offsets, (double)size), coordinate) : coordinate;
    }
    return offsets;
}
