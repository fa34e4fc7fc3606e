/* ONNX Runtime's QLinear operators other than the products. Each is a float operator between a
 * dequantization and a quantization. An operand is followed by its scale and its zero point. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/delegate.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/quantize.h"
#include "compiler/onnx/window.h"

enum { OPERAND_INPUTS = 3 };

static IrValue read_real(IrBuilder *b, const OnnxNode *node, int index)
{
    IrValue q = onnx_required_input(b, node, index);
    onnx_check_zero_point(b, node, index + 2, q);
    return onnx_dequantize(b, q, onnx_per_tensor(b, node, index + 1));
}

/* The output's scale is at `index`, and its type is that of the operand at `like`. */
static IrValue write_real(IrBuilder *b, const OnnxNode *node, IrValue y, int index, int like)
{
    onnx_check_zero_point(b, node, index + 1, node->inputs[like]);
    return onnx_quantize(b, y, onnx_per_tensor(b, node, index), ir_dtype(b, node->inputs[like]));
}

static IrValue lower_binary(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = read_real(b, node, 0);
    return write_real(b, node, ir_binary(b, node->op->op, x, read_real(b, node, 3)), 6, 0);
}

static IrValue lower_where(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = read_real(b, node, 1);
    return write_real(b, node, ir_select(b, node->inputs[0], x, read_real(b, node, 4)), 7, 1);
}

/* The float operator has the rest of the name. */
static IrValue lower_unary(IrBuilder *b, const OnnxNode *node)
{
    const char *name = node->proto->op_type + strlen("QLinear");
    bool is_last = onnx_flag(b, node, "channels_last", false);
    IrValue x = read_real(b, node, 0);
    OnnxOperand operand = {0, is_last ? onnx_channels_first(b, x) : x};
    IrValue y = write_real(b, node, onnx_lower_as(b, node, name, &operand, 1), 3, 0);
    return is_last ? onnx_channels_last(b, y) : y;
}

static IrValue lower_softmax(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = read_real(b, node, 0);
    int rank = ir_rank(b, x);
    bool is_old = onnx_int(b, node, "opset", 0) < 13;
    int axis = onnx_axis(b, node, -1, rank);
    return write_real(b, node, ir_softmax(b, x, onnx_axis_range(axis, is_old ? rank : axis + 1)), 3,
                      0);
}

/* A mean of integers often lies halfway between two, so the sum is exact and is scaled once. */
static IrValue lower_global_average_pool(IrBuilder *b, const OnnxNode *node)
{
    onnx_check_rank(b, node, 0, 3, MAX_RANK);
    onnx_check_zero_point(b, node, 2, node->inputs[0]);
    bool is_last = onnx_flag(b, node, "channels_last", false);
    OnnxQuantization from = onnx_per_tensor(b, node, 1), to = onnx_per_tensor(b, node, 3);
    IrValue q = is_last ? node->inputs[0] : onnx_channels_last(b, node->inputs[0]);
    uint32_t space = onnx_axis_range(1, ir_rank(b, q) - 1);
    IrValue sum = ir_reduce(b, IR_ADD, onnx_centre(b, q, from.zero, DTYPE_I32), space);
    IrValue divisor = onnx_scale(b, to.scale, (double)onnx_elements(b, q, space));
    IrValue scale = ir_binary(b, IR_DIV, from.scale, divisor);
    IrValue y = ir_binary(b, IR_MUL, ir_cast(b, sum, DTYPE_F32), scale);
    y = onnx_round_to(b, y, to.zero, ir_dtype(b, q));
    return is_last ? y : onnx_channels_first(b, y);
}

/* The output's parameters come first. Each part is quantized as it is written into its slice. */
static IrValue lower_concat(IrBuilder *b, const OnnxNode *node)
{
    int count = (node->input_count - 2) / OPERAND_INPUTS;
    if (2 + count * OPERAND_INPUTS != node->input_count)
        return ir_fail(b, "each tensor must be followed by its scale and its zero point");
    IrValue *parts = onnx_alloc(b, node, count, sizeof *parts);
    for (int i = 0; parts && i < count; i++)
        parts[i] = write_real(b, node, read_real(b, node, 2 + i * OPERAND_INPUTS), 0, 2);
    int axis = onnx_axis(b, node, 0, ir_rank(b, node->inputs[2]));
    return parts ? ir_concat(b, parts, count, axis) : IR_NONE;
}

static IrValue lower_nhwc_max_pool(IrBuilder *b, const OnnxNode *node)
{
    OnnxOperand operand = {0, onnx_channels_first(b, node->inputs[0])};
    return onnx_channels_last(b, onnx_lower_as(b, node, "MaxPool", &operand, 1));
}

static const OnnxOperator operators[] = {
    {"com.microsoft.NhwcMaxPool", lower_nhwc_max_pool, 1, 1, ONNX_POOL_ATTRIBUTES},
    {"com.microsoft.QLinearAdd", lower_binary, 2, 8, .op = IR_ADD},
    {"com.microsoft.QLinearAveragePool", lower_unary, 2, 5,
     ONNX_POOL_ATTRIBUTES " channels_last count_include_pad"},
    {"com.microsoft.QLinearConcat", lower_concat, 5, ONNX_MANY, "axis!"},
    {"com.microsoft.QLinearGlobalAveragePool", lower_global_average_pool, 5, 5, "channels_last"},
    {"com.microsoft.QLinearLeakyRelu", lower_unary, 2, 5, "alpha"},
    {"com.microsoft.QLinearMul", lower_binary, 2, 8, .op = IR_MUL},
    {"com.microsoft.QLinearReduceMean", lower_unary, 2, 5, "axes keepdims"},
    {"com.microsoft.QLinearSigmoid", lower_unary, 2, 5},
    {"com.microsoft.QLinearSoftmax", lower_softmax, 2, 5, "axis opset!"},
    {"com.microsoft.QLinearWhere", lower_where, 9, 9},
};
const OnnxOperatorGroup onnx_qlinear = {"Other operators on quantized tensors", operators,
                                        COUNT_OF(operators)};
