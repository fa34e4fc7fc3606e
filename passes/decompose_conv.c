/* Turns convolutions into products. */
#include "passes/decompose.h"
#include "passes/rewrite.h"

/* [N, space..., C] -> [N, positions..., C, taps...] */
static IrValue conv_windows(IrBuilder *b, const IrNode *conv)
{
    IrValue x = conv->inputs[0];
    IrWindow window = rewrite_conv_window(b, conv);
    return ir_window(b, x, 1, &window, (Scalar){ir_dtype(b, x), 0});
}

/* The conv's result with other dimensions in place of its channels. */
static Shape at_each_position(const IrNode *conv, Shape tail)
{
    return rewrite_with_tail(conv->type.shape, conv->type.shape.rank - 1, tail);
}

static IrValue multiply(IrBuilder *b, IrValue x, IrValue weights, Share useful)
{
    IrValue operands[] = {x, ir_raise_rank(b, weights, ir_rank(b, x))};
    int64_t share[] = {useful.part, useful.whole};
    return ir_emit(b, &(IrNode){IR_MATMUL, .input_count = 2, .inputs = operands,
                                .attributes[IR_MATMUL_USEFUL] = {useful.whole ? 2 : 0, share}});
}

/* A conv is a matmul of its patches, with the groups as a batch. The patches are views that a
 * kernel reads through, so they are never stored, and K walks the flattened (taps, channel). */
IrValue decompose_conv(IrBuilder *b, const IrNode *node, Share useful)
{
    IrValue x = conv_windows(b, node), weights = node->inputs[1];
    int last = node->type.shape.rank - 1;
    int64_t groups = node->attributes[IR_CONV_GROUPS].items[0];
    int64_t outputs = node->type.shape.dims[last], inputs = ir_dim(b, weights, last - 1);
    int64_t depth = ir_elements(b, weights) / outputs;
    if (groups == 1) {
        x = ir_move_axis(b, x, last, ir_rank(b, x) - 1);
        x = ir_reshape(b, x, at_each_position(node, SHAPE(depth)));
        return multiply(b, x, ir_reshape(b, weights, SHAPE(depth, outputs)), useful);
    }
    x = ir_reshape(b, x, at_each_position(node, SHAPE(groups, inputs, depth / inputs)));
    x = ir_move_axis(b, x, last + 1, last + 2);
    x = ir_reshape(b, x, at_each_position(node, SHAPE(groups, 1, depth)));
    weights = ir_move_axis(b, ir_reshape(b, weights, SHAPE(depth, groups, outputs / groups)), 1, 0);
    return ir_reshape(b, multiply(b, x, weights, useful), node->type.shape);
}
