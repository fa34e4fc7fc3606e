/* Each activation is a formula, and a row that gives its parameters' names and defaults. */
#include "compiler/onnx/activation.h"

#include <math.h>
#include <stdio.h>
#include <strings.h>

#include "compiler/onnx/compose.h"

IrValue onnx_replace_negative(IrBuilder *b, IrValue x, IrValue replacement)
{
    return ir_select(b, ir_binary_number(b, IR_LT, x, 0), replacement, x);
}

static IrValue affine(IrBuilder *b, IrValue x, const double *p)
{
    return ir_binary_number(b, IR_ADD, onnx_scale(b, x, p[0]), p[1]);
}

static IrValue clip(IrBuilder *b, IrValue x, const double *p)
{
    return onnx_clamp(b, x, p[0], p[1]);
}

static IrValue relu(IrBuilder *b, IrValue x, const double *p)
{
    (void)p;
    return ir_binary_number(b, IR_MAX, x, 0);
}

static IrValue leaky_relu(IrBuilder *b, IrValue x, const double *p)
{
    return onnx_replace_negative(b, x, onnx_scale(b, x, p[0]));
}

static IrValue thresholded_relu(IrBuilder *b, IrValue x, const double *p)
{
    IrValue threshold = ir_number(b, ir_dtype(b, x), p[0]);
    return onnx_keep_where(b, ir_binary(b, IR_LT, threshold, x), x, 0);
}

/* alpha (exp(x / width) - 1) below zero, and x above. */
static IrValue exponential_unit(IrBuilder *b, IrValue x, double alpha, double width)
{
    IrValue curve = ir_unary(b, IR_EXPM1, onnx_divide(b, x, width));
    return onnx_replace_negative(b, x, onnx_scale(b, curve, alpha));
}

static IrValue celu(IrBuilder *b, IrValue x, const double *p)
{
    return exponential_unit(b, x, p[0], p[0]);
}

static IrValue scaled_elu(IrBuilder *b, IrValue x, const double *p)
{
    return onnx_scale(b, exponential_unit(b, x, p[0], 1), p[1]);
}

static IrValue scaled_tanh(IrBuilder *b, IrValue x, const double *p)
{
    return onnx_scale(b, ir_unary(b, IR_TANH, onnx_scale(b, x, p[1])), p[0]);
}

/* 1 + exp(-slope x). Where that overflows, dividing by it gives the right limit. */
static IrValue logistic_divisor(IrBuilder *b, IrValue x, double slope)
{
    IrValue exponent = slope == 1 ? ir_unary(b, IR_NEG, x) : onnx_scale(b, x, -slope);
    return ir_binary_number(b, IR_ADD, ir_unary(b, IR_EXP, exponent), 1);
}

static IrValue sigmoid(IrBuilder *b, IrValue x, const double *p)
{
    (void)p;
    return onnx_reciprocal(b, logistic_divisor(b, x, 1));
}

IrValue onnx_swish(IrBuilder *b, IrValue x, double slope)
{
    return ir_binary(b, IR_DIV, x, logistic_divisor(b, x, slope));
}

static IrValue swish(IrBuilder *b, IrValue x, const double *p)
{
    return onnx_swish(b, x, p[0]);
}

static IrValue hard_sigmoid(IrBuilder *b, IrValue x, const double *p)
{
    return onnx_clamp(b, affine(b, x, p), 0, 1);
}

static IrValue hard_swish(IrBuilder *b, IrValue x, const double *p)
{
    return ir_binary(b, IR_MUL, x, hard_sigmoid(b, x, p));
}

/* log(1 + exp(x)) = max(x, 0) + log1p(exp(-|x|)), which cannot overflow. */
static IrValue scaled_softplus(IrBuilder *b, IrValue x, const double *p)
{
    x = onnx_scale(b, x, p[1]);
    IrValue decay = ir_unary(b, IR_EXP, ir_unary(b, IR_NEG, ir_unary(b, IR_ABS, x)));
    IrValue rounding = ir_unary(b, IR_LOG1P, decay);
    return onnx_scale(b, ir_binary(b, IR_ADD, relu(b, x, p), rounding), p[0]);
}

static IrValue mish(IrBuilder *b, IrValue x, const double *p)
{
    return ir_binary(b, IR_MUL, x, ir_unary(b, IR_TANH, scaled_softplus(b, x, p)));
}

static IrValue softsign(IrBuilder *b, IrValue x, const double *p)
{
    (void)p;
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

IrValue onnx_gelu(IrBuilder *b, IrValue x, bool uses_tanh)
{
    IrValue curve =
        uses_tanh ? approximate_erf(b, x) : ir_unary(b, IR_ERF, onnx_scale(b, x, M_SQRT1_2));
    IrValue gate = ir_binary_number(b, IR_ADD, curve, 1);
    return ir_binary(b, IR_MUL, onnx_scale(b, x, 0.5), gate);
}

/* A parameter without an attribute is fixed. Defaults are f32, as attributes are. */
static const OnnxActivation activations[] = {
    {"Affine", affine, {"alpha", "beta"}, {1, 0}},
    {"Celu", celu, {"alpha"}, {1}},
    {"Clip", clip, {"min", "max"}, {-INFINITY, INFINITY}},
    {"Elu", scaled_elu, {"alpha"}, {1, 1}},
    {"HardSigmoid", hard_sigmoid, {"alpha", "beta"}, {0.2f, 0.5}},
    {"HardSwish", hard_swish, {NULL}, {1.0 / 6, 0.5}},
    {"LeakyRelu", leaky_relu, {"alpha"}, {0.01f}},
    {"Mish", mish, {NULL}, {1, 1}},
    {"ParametricSoftplus", scaled_softplus, {"alpha", "beta"}, {1, 1}},
    {"Relu", relu},
    {"ScaledTanh", scaled_tanh, {"alpha", "beta"}, {1, 1}},
    {"Selu", scaled_elu, {"alpha", "gamma"}, {1.67326324f, 1.05070099f}},
    {"Sigmoid", sigmoid},
    {"Softplus", scaled_softplus, {NULL}, {1, 1}},
    {"Softsign", softsign},
    {"Swish", swish, {"alpha"}, {1}},
    {"Tanh", scaled_tanh, {NULL}, {1, 1}},
    {"ThresholdedRelu", thresholded_relu, {"alpha"}, {1}},
};

OnnxActivation onnx_find_activation(IrBuilder *b, const OnnxNode *node, const char *name)
{
    for (int i = 0; i < COUNT_OF(activations); i++) {
        if (strcasecmp(activations[i].name, name) == 0)
            return activations[i];
    }
    onnx_unsupported(b, "the activation %s is unknown", onnx_quote(node->model, name));
    return activations[0];
}

OnnxActivation onnx_read_activation(IrBuilder *b, const OnnxNode *node, const char *name,
                                    const char *prefix)
{
    OnnxActivation activation = onnx_find_activation(b, node, name);
    for (int i = 0; i < ONNX_MAX_PARAMETERS && activation.attributes[i]; i++) {
        char attribute[32];
        snprintf(attribute, sizeof attribute, "%s%s", prefix, activation.attributes[i]);
        activation.parameters[i] = onnx_real(b, node, attribute, activation.parameters[i]);
    }
    return activation;
}
