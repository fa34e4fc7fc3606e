/* Elementwise activation functions. */
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

static IrValue replace_negative(IrBuilder *b, IrValue x, IrValue replacement)
{
    return ir_select(b, ir_binary_number(b, IR_LT, x, 0), replacement, x);
}

static IrValue lower_relu(IrBuilder *b, const OnnxNode *node)
{
    return ir_binary_number(b, IR_MAX, node->inputs[0], 0);
}

static IrValue lower_leaky_relu(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    return replace_negative(b, x, onnx_scale(b, x, onnx_real(b, node, "alpha", 0.01)));
}

/* Before opset 7 a vector of slopes has one for each channel. */
static IrValue lower_prelu(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], slope = node->inputs[1];
    if (node->opset < 7 && ir_rank(b, slope) == 1 && ir_rank(b, x) > 1)
        slope = onnx_place_at(b, slope, 1, ir_rank(b, x));
    return replace_negative(b, x, onnx_apply(b, IR_MUL, x, slope));
}

static IrValue lower_thresholded_relu(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    IrValue threshold = ir_number(b, ir_dtype(b, x), onnx_real(b, node, "alpha", 1));
    IrValue passes = ir_binary(b, IR_LT, threshold, x);
    return ir_select(b, passes, x, ir_number(b, ir_dtype(b, x), 0));
}

static IrValue lower_shrink(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = onnx_to_real(b, node->inputs[0]);
    double limit = onnx_real(b, node, "lambd", 0.5), bias = onnx_real(b, node, "bias", 0);
    IrValue is_low = ir_binary_number(b, IR_LT, x, -limit);
    IrValue is_high = ir_binary(b, IR_LT, ir_number(b, ir_dtype(b, x), limit), x);
    IrValue lowered = ir_binary_number(b, IR_SUB, x, bias);
    IrValue rest = ir_select(b, is_high, lowered, ir_number(b, ir_dtype(b, x), 0));
    return ir_select(b, is_low, ir_binary_number(b, IR_ADD, x, bias), rest);
}

/* alpha (exp(x / width) - 1) below zero, and x above. */
static IrValue exponential_unit(IrBuilder *b, IrValue x, double alpha, double width)
{
    IrValue curve = ir_unary(b, IR_EXPM1, onnx_divide(b, x, width));
    return replace_negative(b, x, onnx_scale(b, curve, alpha));
}

static IrValue lower_elu(IrBuilder *b, const OnnxNode *node)
{
    return exponential_unit(b, node->inputs[0], onnx_real(b, node, "alpha", 1), 1);
}

static IrValue lower_celu(IrBuilder *b, const OnnxNode *node)
{
    double alpha = onnx_real(b, node, "alpha", 1);
    return exponential_unit(b, node->inputs[0], alpha, alpha);
}

static IrValue lower_selu(IrBuilder *b, const OnnxNode *node)
{
    double alpha = onnx_real(b, node, "alpha", 1.6732632423543772);
    double gamma = onnx_real(b, node, "gamma", 1.0507009873554805);
    return onnx_scale(b, exponential_unit(b, node->inputs[0], alpha, 1), gamma);
}

/* 1 + exp(-slope x). Where that overflows, dividing by it gives the right limit. */
static IrValue logistic_divisor(IrBuilder *b, IrValue x, double slope)
{
    IrValue exponent = slope == 1 ? ir_unary(b, IR_NEG, x) : onnx_scale(b, x, -slope);
    return ir_binary_number(b, IR_ADD, ir_unary(b, IR_EXP, exponent), 1);
}

static IrValue lower_sigmoid(IrBuilder *b, const OnnxNode *node)
{
    return onnx_reciprocal(b, logistic_divisor(b, node->inputs[0], 1));
}

static IrValue lower_swish(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    return ir_binary(b, IR_DIV, x, logistic_divisor(b, x, onnx_real(b, node, "alpha", 1)));
}

static IrValue hard_sigmoid(IrBuilder *b, IrValue x, double alpha, double beta)
{
    IrValue line = ir_binary_number(b, IR_ADD, onnx_scale(b, x, alpha), beta);
    return ir_binary_number(b, IR_MIN, ir_binary_number(b, IR_MAX, line, 0), 1);
}

static IrValue lower_hard_sigmoid(IrBuilder *b, const OnnxNode *node)
{
    double alpha = onnx_real(b, node, "alpha", 0.2), beta = onnx_real(b, node, "beta", 0.5);
    return hard_sigmoid(b, node->inputs[0], alpha, beta);
}

static IrValue lower_hard_swish(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    return ir_binary(b, IR_MUL, x, hard_sigmoid(b, x, 1.0 / 6, 0.5));
}

/* log(1 + exp(x)) = max(x, 0) + log1p(exp(-|x|)), which cannot overflow. */
static IrValue lower_softplus(IrBuilder *b, const OnnxNode *node)
{
    IrValue decay = ir_unary(b, IR_EXP, ir_unary(b, IR_NEG, ir_unary(b, IR_ABS, node->inputs[0])));
    IrValue rounding = ir_unary(b, IR_LOG1P, decay);
    return ir_binary(b, IR_ADD, lower_relu(b, node), rounding);
}

static IrValue lower_mish(IrBuilder *b, const OnnxNode *node)
{
    return ir_binary(b, IR_MUL, node->inputs[0], ir_unary(b, IR_TANH, lower_softplus(b, node)));
}

static IrValue lower_softsign(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    return ir_binary(b, IR_DIV, x, ir_binary_number(b, IR_ADD, ir_unary(b, IR_ABS, x), 1));
}

/* tanh(sqrt(2 / pi) (x + 0.044715 x^3)), which stands in for erf(x / sqrt(2)). */
static IrValue approximate_erf(IrBuilder *b, IrValue x)
{
    const double slope = M_2_SQRTPI * M_SQRT1_2;
    IrValue cubic = onnx_scale(b, onnx_square(b, x), 0.044715 * slope);
    IrValue factor = ir_binary_number(b, IR_ADD, cubic, slope);
    return ir_unary(b, IR_TANH, ir_binary(b, IR_MUL, x, factor));
}

static IrValue lower_gelu(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    bool is_tanh = onnx_choice(b, node, "approximate", (const char *[]){"none", "tanh", NULL});
    IrValue curve =
        is_tanh ? approximate_erf(b, x) : ir_unary(b, IR_ERF, onnx_scale(b, x, M_SQRT1_2));
    IrValue gate = ir_binary_number(b, IR_ADD, curve, 1);
    return ir_binary(b, IR_MUL, onnx_scale(b, x, 0.5), gate);
}

static const OnnxOperator operators[] = {
    {"Celu", lower_celu, 1, 1, "alpha", .is_wide = true},
    {"Elu", lower_elu, 1, 1, "alpha", .is_wide = true},
    {"Gelu", lower_gelu, 1, 1, "approximate", .is_wide = true},
    {"HardSigmoid", lower_hard_sigmoid, 1, 1, "alpha beta", .is_wide = true},
    {"HardSwish", lower_hard_swish, 1, 1, .is_wide = true},
    {"LeakyRelu", lower_leaky_relu, 1, 1, "alpha", .is_wide = true},
    {"Mish", lower_mish, 1, 1, .is_wide = true},
    {"PRelu", lower_prelu, 2, 2},
    {"Relu", lower_relu, 1, 1},
    {"Selu", lower_selu, 1, 1, "alpha gamma", .is_wide = true},
    {"Shrink", lower_shrink, 1, 1, "bias lambd", .is_wide = true},
    {"Sigmoid", lower_sigmoid, 1, 1, .is_wide = true},
    {"Softplus", lower_softplus, 1, 1, .is_wide = true},
    {"Softsign", lower_softsign, 1, 1, .is_wide = true},
    {"Swish", lower_swish, 1, 1, "alpha", .is_wide = true},
    {"ThresholdedRelu", lower_thresholded_relu, 1, 1, "alpha", .is_wide = true},
};
const OnnxOperatorGroup onnx_activations = {"Activations", operators, COUNT_OF(operators)};
