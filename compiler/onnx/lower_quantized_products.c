/* Products and convolutions of quantized operands. The sum is exact in i32, and one factor takes it
 * to the result's scale, as in ONNX Runtime, so that both round alike. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/delegate.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/quantize.h"
#include "compiler/onnx/window.h"

/* Where a factor's values and zero point are among the inputs. */
typedef struct {
    int values, zero;
} Factor;

static IrValue read_values(IrBuilder *b, const OnnxNode *node, Factor factor)
{
    IrValue q = node->inputs[factor.values];
    DType dtype = ir_dtype(b, q);
    if (dtype_bits(dtype) != 8 || dtype == DTYPE_BOOL)
        ir_fail(b, "its input %s holds %s, but must hold numbers of 8 bits",
                onnx_quote(node->model, node->proto->input[factor.values]), dtype_name(dtype));
    onnx_check_zero_point(b, node, factor.zero, q);
    return q;
}

/* A scale or zero point of the rows of a left operand, or the columns of a right one. */
static IrValue matrix_parameter(IrBuilder *b, const OnnxNode *node, int index, IrValue q,
                                bool is_right)
{
    IrValue parameter = onnx_input(node, index);
    int rank = ir_rank(b, parameter);
    if (ir_rank(b, q) < 2 || onnx_elements(b, parameter, ~0u) == 1)
        return onnx_single_parameter(b, node, index);
    if (rank == 1)
        return onnx_axis_parameter(b, node, index, q, ir_rank(b, q) - 2 + is_right);
    if (ir_dim(b, parameter, rank - 1 - is_right) != 1)
        return ir_fail(b, "its input %s varies along the axis that is summed",
                       onnx_quote(node->model, node->proto->input[index]));
    return parameter;
}

static IrValue multiply(IrBuilder *b, const OnnxNode *node, Factor left, Factor right)
{
    IrValue x = read_values(b, node, left), y = read_values(b, node, right);
    IrValue x_zero = matrix_parameter(b, node, left.zero, x, false);
    return onnx_centred_product(b, x, x_zero, y, matrix_parameter(b, node, right.zero, y, true));
}

/* An operand's scale, to broadcast against the product, which lacks an axis if `other` is a vector.
 */
static IrValue product_scale(IrBuilder *b, const OnnxNode *node, int index, IrValue q,
                             IrValue other, bool is_right)
{
    IrValue scale = ir_cast(b, matrix_parameter(b, node, index, q, is_right), DTYPE_F32);
    if (ir_rank(b, other) != 1 || ir_rank(b, scale) < 2)
        return scale;
    return onnx_drop_axes(b, scale, 1u << (ir_rank(b, scale) - 1 - is_right));
}

static IrValue rescale(IrBuilder *b, IrValue sum, IrValue scale)
{
    return onnx_apply(b, IR_MUL, ir_cast(b, sum, DTYPE_F32), scale);
}

/* To the output's scale at `index`, and its zero point after that. */
static IrValue requantize(IrBuilder *b, const OnnxNode *node, IrValue sum, IrValue scale, int index)
{
    OnnxQuantization to = onnx_per_tensor(b, node, index);
    IrValue x = rescale(b, sum, ir_binary(b, IR_DIV, scale, to.scale));
    return onnx_round_to(b, x, to.zero,
                         ir_dtype(b, to.zero != IR_NONE ? to.zero : node->inputs[0]));
}

static IrValue lower_matmul_integer(IrBuilder *b, const OnnxNode *node)
{
    return multiply(b, node, (Factor){0, 2}, (Factor){1, 3});
}

static IrValue lower_qlinear_matmul(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], y = node->inputs[3];
    IrValue sum = multiply(b, node, (Factor){0, 2}, (Factor){3, 5});
    IrValue scale = product_scale(b, node, 1, x, y, false);
    scale = ir_binary(b, IR_MUL, scale, product_scale(b, node, 4, y, x, true));
    return requantize(b, node, sum, scale, 6);
}

static IrValue lower_matmul_to_float(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], y = node->inputs[1];
    IrValue sum = multiply(b, node, (Factor){0, 4}, (Factor){1, 5});
    IrValue scale = product_scale(b, node, 2, x, y, false);
    scale = ir_binary(b, IR_MUL, scale, product_scale(b, node, 3, y, x, true));
    sum = onnx_add_optional(b, rescale(b, sum, scale), onnx_input(node, 6));
    return ir_cast(b, sum, ir_dtype(b, node->inputs[2]));
}

static IrValue lower_dynamic_matmul(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], y = read_values(b, node, (Factor){1, 3});
    OnnxQuantization by;
    x = onnx_quantize_dynamically(b, x, onnx_axis_range(0, ir_rank(b, x)), &by);
    IrValue sum = onnx_centred_product(b, x, by.zero, y, matrix_parameter(b, node, 3, y, true));
    IrValue scale = ir_reshape(b, by.scale, (Shape){0});
    scale = ir_binary(b, IR_MUL, scale, product_scale(b, node, 2, y, x, true));
    return onnx_add_optional(b, rescale(b, sum, scale), onnx_input(node, 4));
}

static IrValue gemm_operand(IrBuilder *b, const OnnxNode *node, Factor factor, const char *flag)
{
    onnx_check_rank(b, node, factor.values, 2, 2);
    IrValue q = read_values(b, node, factor);
    return onnx_flag(b, node, flag, false) ? ir_move_axis(b, q, 0, 1) : q;
}

static IrValue lower_qgemm(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = gemm_operand(b, node, (Factor){0, 2}, "transA");
    IrValue y = gemm_operand(b, node, (Factor){3, 5}, "transB");
    OnnxQuantization by = onnx_per_tensor(b, node, 1);
    IrValue sum = onnx_centred_product(b, x, by.zero, y, onnx_axis_parameter(b, node, 5, y, 1));
    sum = onnx_add_optional(b, sum, onnx_input(node, 6));
    IrValue scale = onnx_scale(b, by.scale, onnx_real(b, node, "alpha", 1));
    scale = ir_binary(b, IR_MUL, scale, onnx_axis_parameter(b, node, 4, y, 1));
    return onnx_input(node, 7) == IR_NONE ? rescale(b, sum, scale)
                                          : requantize(b, node, sum, scale, 7);
}

/* Padding the centred input with 0 is padding the input with its zero point. */
static IrValue convolve(IrBuilder *b, const OnnxNode *node, Factor input, Factor weights, int bias)
{
    IrValue x = read_values(b, node, input), w = read_values(b, node, weights);
    if (onnx_flag(b, node, "channels_last", false))
        x = onnx_channels_first(b, x);
    x = onnx_centre(b, x, onnx_single_parameter(b, node, input.zero), DTYPE_I32);
    w = onnx_centre(b, w, onnx_axis_parameter(b, node, weights.zero, w, 0), DTYPE_I32);
    OnnxOperand operands[] = {
        {input.values, x}, {weights.values, w}, {bias, onnx_input(node, bias)}};
    return onnx_lower_as(b, node, "Conv", operands, COUNT_OF(operands));
}

static IrValue lower_conv_integer(IrBuilder *b, const OnnxNode *node)
{
    return convolve(b, node, (Factor){0, 2}, (Factor){1, 3}, 4);
}

static IrValue lower_qlinear_conv(IrBuilder *b, const OnnxNode *node)
{
    IrValue sum = convolve(b, node, (Factor){0, 2}, (Factor){3, 5}, 8);
    IrValue scale = onnx_scalar_input(b, node, 1);
    scale = ir_binary(b, IR_MUL, scale, onnx_axis_parameter(b, node, 4, sum, 1));
    IrValue y = requantize(b, node, sum, scale, 6);
    return onnx_flag(b, node, "channels_last", false) ? onnx_channels_last(b, y) : y;
}

static const OnnxOperator operators[] = {
    {"ConvInteger", lower_conv_integer, 2, 4, ONNX_CONV_ATTRIBUTES},
    {"MatMulInteger", lower_matmul_integer, 2, 4},
    {"QLinearConv", lower_qlinear_conv, 8, 9, ONNX_CONV_ATTRIBUTES},
    {"QLinearMatMul", lower_qlinear_matmul, 8, 8, .note = "8-bit floats are multiplied as `f32`."},
    {"com.microsoft.DynamicQuantizeMatMul", lower_dynamic_matmul, 3, 5},
    {"com.microsoft.MatMulIntegerToFloat", lower_matmul_to_float, 4, 7},
    {"com.microsoft.QGemm", lower_qgemm, 6, 9, "alpha transA transB"},
    {"com.microsoft.QLinearConv", lower_qlinear_conv, 8, 9, ONNX_CONV_ATTRIBUTES " channels_last"},
};
const OnnxOperatorGroup onnx_quantized_products = {"Quantized products", operators,
                                                   COUNT_OF(operators)};
