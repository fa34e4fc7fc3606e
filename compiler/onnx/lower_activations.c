/* Elementwise activation functions. */
#include "compiler/onnx/activation.h"
#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

static IrValue lower_activation(IrBuilder *b, const OnnxNode *node)
{
    return onnx_activate(b, onnx_read_activation(b, node, node->op->name, ""), node->inputs[0]);
}

/* Before opset 7 a vector with a slope for each channel lies along the channels. */
static IrValue lower_prelu(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], slope = node->inputs[1];
    if (node->opset < 7 && ir_rank(b, slope) == 1 && ir_rank(b, x) > 1 &&
        ir_dim(b, slope, 0) == ir_dim(b, x, 1))
        slope = onnx_place_at(b, slope, 1, ir_rank(b, x));
    return onnx_replace_negative(b, x, onnx_apply(b, IR_MUL, x, slope));
}

static IrValue lower_shrink(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = onnx_to_real(b, node->inputs[0]);
    double limit = onnx_real(b, node, "lambd", 0.5), bias = onnx_real(b, node, "bias", 0);
    IrValue is_low = ir_binary_number(b, IR_LT, x, -limit);
    IrValue is_high = ir_binary(b, IR_LT, ir_number(b, ir_dtype(b, x), limit), x);
    IrValue lowered = ir_binary_number(b, IR_SUB, x, bias);
    IrValue rest = onnx_keep_where(b, is_high, lowered, 0);
    return ir_select(b, is_low, ir_binary_number(b, IR_ADD, x, bias), rest);
}

static IrValue lower_gelu(IrBuilder *b, const OnnxNode *node)
{
    bool uses_tanh = onnx_choice(b, node, "approximate", (const char *[]){"none", "tanh", NULL});
    return onnx_gelu(b, node->inputs[0], uses_tanh);
}

static const OnnxOperator operators[] = {
    {"Celu", lower_activation, 1, 1, "alpha", .is_wide = true},
    {"Elu", lower_activation, 1, 1, "alpha", .is_wide = true},
    {"Gelu", lower_gelu, 1, 1, "approximate", .is_wide = true},
    {"HardSigmoid", lower_activation, 1, 1, "alpha beta", .is_wide = true},
    {"HardSwish", lower_activation, 1, 1, .is_wide = true},
    {"LeakyRelu", lower_activation, 1, 1, "alpha", .is_wide = true},
    {"Mish", lower_activation, 1, 1, .is_wide = true},
    {"PRelu", lower_prelu, 2, 2},
    {"Relu", lower_activation, 1, 1},
    {"Selu", lower_activation, 1, 1, "alpha gamma", .is_wide = true},
    {"Shrink", lower_shrink, 1, 1, "bias lambd", .is_wide = true},
    {"Sigmoid", lower_activation, 1, 1, .is_wide = true},
    {"Softplus", lower_activation, 1, 1, .is_wide = true},
    {"Softsign", lower_activation, 1, 1, .is_wide = true},
    {"Swish", lower_activation, 1, 1, "alpha", .is_wide = true},
    {"ThresholdedRelu", lower_activation, 1, 1, "alpha", .is_wide = true},
};
const OnnxOperatorGroup onnx_activations = {"Activations", operators, COUNT_OF(operators)};
