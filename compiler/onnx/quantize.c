/* Reads scales and zero points, and writes out the arithmetic between integers and reals. */
#include "compiler/onnx/quantize.h"

#include <inttypes.h>

#include "compiler/onnx/compose.h"

static bool is_single(const IrBuilder *b, IrValue x)
{
    return onnx_elements(b, x, ~0u) == 1;
}

/* Spares the usual zero point of 0 its arithmetic. */
static bool is_zero(IrBuilder *b, IrValue x)
{
    const IrNode *node = ir_node(b, x);
    if (x == IR_NONE || !node->is_constant || node->is_absent)
        return x == IR_NONE;
    while (node->op == IR_RESHAPE)
        node = ir_node(b, node->inputs[0]);
    if (node->op != IR_CONSTANT)
        return false;
    const uint8_t *bytes = node->data;
    for (int64_t i = 0, count = ir_type_bytes(&node->type); i < count; i++) {
        if (bytes[i])
            return false;
    }
    return true;
}

/* The rank is raised first, so that no reshape stands between the cast and its user. */
static IrValue cast_for(IrBuilder *b, IrValue parameter, IrValue x)
{
    if (ir_rank(b, parameter))
        parameter = ir_raise_rank(b, parameter, ir_rank(b, x));
    return ir_cast(b, parameter, ir_dtype(b, x));
}

IrValue onnx_centre(IrBuilder *b, IrValue q, IrValue zero, DType dtype)
{
    IrValue x = ir_cast(b, q, dtype);
    return is_zero(b, zero) ? x : onnx_apply(b, IR_SUB, x, cast_for(b, zero, x));
}

IrValue onnx_dequantize(IrBuilder *b, IrValue q, OnnxQuantization by)
{
    IrValue x = onnx_centre(b, q, by.zero, ir_dtype(b, q) == DTYPE_I32 ? DTYPE_I32 : DTYPE_F32);
    x = ir_cast(b, x, DTYPE_F32);
    return onnx_apply(b, IR_MUL, x, cast_for(b, by.scale, x));
}

/* A cast to an integer saturates by itself. */
IrValue onnx_round_to(IrBuilder *b, IrValue x, IrValue zero, DType dtype)
{
    if (!dtype_is_float(dtype))
        x = ir_unary(b, IR_ROUND, x);
    if (!is_zero(b, zero))
        x = onnx_apply(b, IR_ADD, x, cast_for(b, zero, x));
    return ir_cast(b, dtype_is_float(dtype) ? onnx_saturate(b, x, dtype) : x, dtype);
}

IrValue onnx_quantize(IrBuilder *b, IrValue x, OnnxQuantization by, DType dtype)
{
    return onnx_round_to(b, onnx_apply(b, IR_DIV, x, cast_for(b, by.scale, x)), by.zero, dtype);
}

/* All zeros would give a scale of 0, and take 1 as in ONNX Runtime. */
IrValue onnx_quantize_dynamically(IrBuilder *b, IrValue x, uint32_t axes, OnnxQuantization *chosen)
{
    x = ir_cast(b, x, DTYPE_F32);
    IrValue high = ir_binary_number(b, IR_MAX, ir_reduce(b, IR_MAX, x, axes), 0);
    IrValue low = ir_binary_number(b, IR_MIN, ir_reduce(b, IR_MIN, x, axes), 0);
    IrValue step = onnx_divide(b, ir_binary(b, IR_SUB, high, low), UINT8_MAX);
    IrValue is_flat = ir_binary(b, IR_EQ, high, low);
    chosen->scale = ir_select(b, is_flat, ir_number(b, DTYPE_F32, 1), step);
    IrValue steps_below = ir_binary(b, IR_DIV, ir_unary(b, IR_NEG, low), chosen->scale);
    chosen->zero = onnx_round_to(b, steps_below, IR_NONE, DTYPE_U8);
    return onnx_quantize(b, x, *chosen, DTYPE_U8);
}

/* Parameters. */

IrValue onnx_single_parameter(IrBuilder *b, const OnnxNode *node, int index)
{
    return onnx_input(node, index) == IR_NONE ? IR_NONE : onnx_scalar_input(b, node, index);
}

IrValue onnx_axis_parameter(IrBuilder *b, const OnnxNode *node, int index, IrValue x, int axis)
{
    IrValue parameter = onnx_input(node, index);
    if (parameter == IR_NONE || is_single(b, parameter))
        return onnx_single_parameter(b, node, index);
    Shape shape = ir_shape(b, parameter);
    if (!shape_equal(&shape, &SHAPE(ir_dim(b, x, axis))))
        return ir_fail(b, "its input %s has the shape %s, but must hold one value or %" PRId64,
                       onnx_quote(node->model, node->proto->input[index]),
                       onnx_shape_text(node->model, shape), ir_dim(b, x, axis));
    return onnx_place_at(b, parameter, axis, ir_rank(b, x));
}

OnnxQuantization onnx_per_tensor(IrBuilder *b, const OnnxNode *node, int index)
{
    onnx_required_input(b, node, index);
    IrValue scale = ir_cast(b, onnx_single_parameter(b, node, index), DTYPE_F32);
    return (OnnxQuantization){scale, onnx_single_parameter(b, node, index + 1)};
}

void onnx_check_zero_point(IrBuilder *b, const OnnxNode *node, int index, IrValue q)
{
    IrValue zero = onnx_input(node, index);
    if (zero != IR_NONE && ir_dtype(b, zero) != ir_dtype(b, q))
        ir_fail(b, "its zero point %s holds %s, but the quantized values are %s",
                onnx_quote(node->model, node->proto->input[index]), dtype_name(ir_dtype(b, zero)),
                dtype_name(ir_dtype(b, q)));
}

/* Blocks. */

/* The numbers of blocks and of places in each. One block needs no padding. */
static Shape block_sizes(int64_t size, OnnxBlocks blocks)
{
    return SHAPE(ceil_div(size, blocks.size), min_i64(size, blocks.size));
}

static IrValue per_block(IrBuilder *b, const OnnxNode *node, IrValue parameter, IrValue x,
                         OnnxBlocks blocks)
{
    if (parameter == IR_NONE)
        return IR_NONE;
    if (is_single(b, parameter))
        return ir_reshape(b, parameter, (Shape){0});
    Shape found = ir_shape(b, parameter), expected = ir_shape(b, x);
    int64_t count = ceil_div(expected.dims[blocks.axis], blocks.size);
    expected.dims[blocks.axis] = count;
    bool fits = found.rank == expected.rank;
    for (int d = 0; d < found.rank && fits; d++)
        fits = found.dims[d] == expected.dims[d] || (found.dims[d] == 1 && d != blocks.axis);
    if (!fits)
        return ir_fail(b, "blocks of %" PRId64 " need scales and zero points of shape %s, not %s",
                       blocks.size, onnx_shape_text(node->model, expected),
                       onnx_shape_text(node->model, found));
    return onnx_replace_axes(b, parameter, blocks.axis, 1, SHAPE(count, 1));
}

IrValue onnx_split_blocks(IrBuilder *b, const OnnxNode *node, IrValue x, OnnxBlocks blocks,
                          OnnxQuantization *by)
{
    by->scale = per_block(b, node, by->scale, x, blocks);
    by->zero = per_block(b, node, by->zero, x, blocks);
    int64_t size = ir_dim(b, x, blocks.axis);
    Shape sizes = block_sizes(size, blocks);
    x = ir_pad_axis(b, x, blocks.axis, 0, shape_elements(&sizes) - size, (Scalar){ir_dtype(b, x)});
    return onnx_replace_axes(b, x, blocks.axis, 1, sizes);
}

IrValue onnx_join_blocks(IrBuilder *b, IrValue x, OnnxBlocks blocks, Shape shape)
{
    x = onnx_merge_axes(b, x, blocks.axis, 2);
    return ir_slice_axis(b, x, blocks.axis, 0, shape.dims[blocks.axis], 1);
}

IrValue onnx_dequantize_blocks(IrBuilder *b, const OnnxNode *node, IrValue q, OnnxBlocks blocks,
                               OnnxQuantization by)
{
    IrValue split = onnx_split_blocks(b, node, q, blocks, &by);
    return onnx_join_blocks(b, onnx_dequantize(b, split, by), blocks, ir_shape(b, q));
}

IrValue onnx_centred_product(IrBuilder *b, IrValue x, IrValue x_zero, IrValue y, IrValue y_zero)
{
    bool is_real = dtype_is_float(ir_dtype(b, x)) || dtype_is_float(ir_dtype(b, y));
    x = onnx_centre(b, x, x_zero, is_real ? DTYPE_F32 : DTYPE_I32);
    return onnx_matmul(b, x, onnx_centre(b, y, y_zero, ir_dtype(b, x)));
}
