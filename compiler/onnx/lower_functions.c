/* Roots, exponentials, and circular and hyperbolic functions. Those that are not scalar operations
 * are written so that they neither cancel near zero nor overflow before their result does. */
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

static IrValue lower_function(IrBuilder *b, const OnnxNode *node)
{
    return ir_unary(b, node->op->op, node->inputs[0]);
}

static IrValue lower_tan(IrBuilder *b, const OnnxNode *node)
{
    IrValue sine = ir_unary(b, IR_SIN, node->inputs[0]);
    return ir_binary(b, IR_DIV, sine, ir_unary(b, IR_COS, node->inputs[0]));
}

/* h + 1 / 4h, where h = exp(|x|) / 2 is formed from exp(|x| / 2). */
static IrValue lower_cosh(IrBuilder *b, const OnnxNode *node)
{
    IrValue root = ir_unary(b, IR_EXP, onnx_scale(b, ir_unary(b, IR_ABS, node->inputs[0]), 0.5));
    IrValue half = ir_binary(b, IR_MUL, onnx_scale(b, root, 0.5), root);
    IrValue other = ir_binary(b, IR_DIV, ir_number(b, ir_dtype(b, half), 0.25), half);
    return ir_binary(b, IR_ADD, half, other);
}

static IrValue lower_sinh(IrBuilder *b, const OnnxNode *node)
{
    IrValue ratio = ir_unary(b, IR_TANH, node->inputs[0]);
    return ir_binary(b, IR_MUL, ratio, lower_cosh(b, node));
}

/* log1p(excess), or log(2x) where x is so large that they agree and `excess` may overflow. */
static IrValue inverse_hyperbolic(IrBuilder *b, IrValue x, IrValue excess)
{
    IrValue is_moderate = ir_binary_number(b, IR_LT, x, 0x1p28);
    IrValue near = ir_unary(b, IR_LOG1P, excess);
    IrValue far = ir_binary_number(b, IR_ADD, ir_unary(b, IR_LOG, x), M_LN2);
    return ir_select(b, is_moderate, near, far);
}

/* log(a + sqrt(a^2 + 1)) = log1p(a + a^2 / (sqrt(a^2 + 1) + 1)), for a = |x|. */
static IrValue lower_asinh(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], size = ir_unary(b, IR_ABS, x), square = onnx_square(b, x);
    IrValue root = ir_unary(b, IR_SQRT, ir_binary_number(b, IR_ADD, square, 1));
    IrValue rest = ir_binary(b, IR_DIV, square, ir_binary_number(b, IR_ADD, root, 1));
    IrValue result = inverse_hyperbolic(b, size, ir_binary(b, IR_ADD, size, rest));
    IrValue is_negative = ir_binary_number(b, IR_LT, x, 0);
    return ir_select(b, is_negative, ir_unary(b, IR_NEG, result), result);
}

/* log1p(x - 1 + sqrt(x - 1) sqrt(x + 1)). */
static IrValue lower_acosh(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], below = ir_binary_number(b, IR_SUB, x, 1);
    IrValue root_above = ir_unary(b, IR_SQRT, ir_binary_number(b, IR_ADD, x, 1));
    IrValue root = ir_binary(b, IR_MUL, ir_unary(b, IR_SQRT, below), root_above);
    return inverse_hyperbolic(b, x, ir_binary(b, IR_ADD, below, root));
}

static IrValue lower_atanh(IrBuilder *b, const OnnxNode *node)
{
    IrValue above = ir_unary(b, IR_LOG1P, node->inputs[0]);
    IrValue below = ir_unary(b, IR_LOG1P, ir_unary(b, IR_NEG, node->inputs[0]));
    return onnx_scale(b, ir_binary(b, IR_SUB, above, below), 0.5);
}

static const OnnxOperator operators[] = {
    {"Acos", lower_function, 1, 1, .op = IR_ACOS}, {"Acosh", lower_acosh, 1, 1, .is_wide = true},
    {"Asin", lower_function, 1, 1, .op = IR_ASIN}, {"Asinh", lower_asinh, 1, 1, .is_wide = true},
    {"Atan", lower_function, 1, 1, .op = IR_ATAN}, {"Atanh", lower_atanh, 1, 1, .is_wide = true},
    {"Cos", lower_function, 1, 1, .op = IR_COS},   {"Cosh", lower_cosh, 1, 1, .is_wide = true},
    {"Erf", lower_function, 1, 1, .op = IR_ERF},   {"Exp", lower_function, 1, 1, .op = IR_EXP},
    {"Log", lower_function, 1, 1, .op = IR_LOG},   {"Sin", lower_function, 1, 1, .op = IR_SIN},
    {"Sinh", lower_sinh, 1, 1, .is_wide = true},   {"Sqrt", lower_function, 1, 1, .op = IR_SQRT},
    {"Tan", lower_tan, 1, 1, .is_wide = true},     {"Tanh", lower_function, 1, 1, .op = IR_TANH},
};
const OnnxOperatorGroup onnx_functions = {"Functions", operators, COUNT_OF(operators)};
