/* Elementwise arithmetic, comparison, logic and conversion. */
#include <float.h>
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

/* Before opset 7 the second operand could be aligned with a given axis of the first. */
static IrValue second_operand(IrBuilder *b, const OnnxNode *node)
{
    int rank = ir_rank(b, node->inputs[0]);
    if (!onnx_flag(b, node, "broadcast", false) || !onnx_has(node, "axis"))
        return node->inputs[1];
    return onnx_place_at(b, node->inputs[1], onnx_axis(b, node, 0, rank), rank);
}

static IrValue lower_unary(IrBuilder *b, const OnnxNode *node)
{
    return ir_unary(b, node->op->op, node->inputs[0]);
}

static IrValue lower_binary(IrBuilder *b, const OnnxNode *node)
{
    return ir_binary(b, node->op->op, node->inputs[0], second_operand(b, node));
}

static IrValue lower_swapped(IrBuilder *b, const OnnxNode *node)
{
    return ir_binary(b, node->op->op, second_operand(b, node), node->inputs[0]);
}

static IrValue lower_fold(IrBuilder *b, const OnnxNode *node)
{
    IrValue result = node->inputs[0];
    for (int i = 1; i < node->input_count; i++)
        result = ir_binary(b, node->op->op, result, node->inputs[i]);
    return result;
}

static IrValue lower_mean(IrBuilder *b, const OnnxNode *node)
{
    return onnx_divide(b, lower_fold(b, node), node->input_count);
}

/* A type that holds a base and an exponent of different types. */
static DType power_type(DType base, DType exponent)
{
    if (dtype_is_float(base))
        return exponent == DTYPE_F64 ? DTYPE_F64 : dtype_accumulator(base);
    return dtype_is_float(exponent) ? DTYPE_F64 : DTYPE_I64;
}

static IrValue lower_pow(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], y = second_operand(b, node);
    DType dtype = ir_dtype(b, x);
    DType common = dtype == ir_dtype(b, y) ? dtype : power_type(dtype, ir_dtype(b, y));
    x = ir_cast(b, x, common);
    return ir_cast(b, ir_binary(b, IR_POW, x, ir_cast(b, y, common)), dtype);
}

/* Without `fmod` the result takes the sign of the divisor. */
static IrValue lower_mod(IrBuilder *b, const OnnxNode *node)
{
    IrValue y = node->inputs[1], rest = ir_binary(b, IR_REM, node->inputs[0], y);
    if (onnx_flag(b, node, "fmod", false) || dtype_info[ir_dtype(b, y)].kind == DTYPE_KIND_UNSIGNED)
        return rest;
    IrValue is_negative = ir_binary_number(b, IR_LT, rest, 0);
    IrValue signs_differ = ir_binary(b, IR_XOR, is_negative, ir_binary_number(b, IR_LT, y, 0));
    IrValue wraps = ir_binary(b, IR_AND, signs_differ, ir_binary_number(b, IR_NE, rest, 0));
    return ir_select(b, wraps, ir_binary(b, IR_ADD, rest, y), rest);
}

static IrValue lower_bit_shift(IrBuilder *b, const OnnxNode *node)
{
    bool is_right = onnx_choice(b, node, "direction", (const char *[]){"LEFT", "RIGHT", NULL});
    return ir_binary(b, is_right ? IR_SHR : IR_SHL, node->inputs[0], node->inputs[1]);
}

static IrValue lower_reciprocal(IrBuilder *b, const OnnxNode *node)
{
    return onnx_reciprocal(b, node->inputs[0]);
}

/* Zeros and NaNs pass through. */
static IrValue lower_sign(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], zero = ir_number(b, ir_dtype(b, x), 0);
    IrValue is_negative = ir_binary(b, IR_LT, x, zero), is_positive = ir_binary(b, IR_LT, zero, x);
    IrValue rest = ir_select(b, is_negative, ir_number(b, ir_dtype(b, x), -1), x);
    return ir_select(b, is_positive, ir_number(b, ir_dtype(b, x), 1), rest);
}

static IrValue lower_is_nan(IrBuilder *b, const OnnxNode *node)
{
    return ir_binary(b, IR_NE, node->inputs[0], node->inputs[0]);
}

static IrValue lower_is_inf(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = ir_widen(b, node->inputs[0]);
    bool positive = onnx_flag(b, node, "detect_positive", true);
    bool negative = onnx_flag(b, node, "detect_negative", true);
    if (!dtype_is_float(ir_dtype(b, x)) || (!positive && !negative))
        return onnx_filled_like(b, DTYPE_BOOL, x, 0);
    if (positive && negative)
        x = ir_unary(b, IR_ABS, x);
    return ir_binary_number(b, IR_EQ, x, positive ? INFINITY : -INFINITY);
}

static IrValue lower_where(IrBuilder *b, const OnnxNode *node)
{
    return ir_elementwise(b, IR_SELECT, node->inputs);
}

/* A bound is an attribute before opset 11, whose default is the end of f32's range, and an operand
 * from then on. */
static IrValue clip_side(IrBuilder *b, const OnnxNode *node, IrValue x, IrOp op, const char *name,
                         int index)
{
    bool has_default =
        node->opset < 11 && onnx_input(node, index) == IR_NONE && dtype_is_float(ir_dtype(b, x));
    if (onnx_has(node, name) || has_default)
        x = ir_binary_number(b, op, x, onnx_real(b, node, name, op == IR_MAX ? -FLT_MAX : FLT_MAX));
    if (onnx_input(node, index) != IR_NONE)
        x = ir_binary(b, op, x, onnx_scalar_input(b, node, index));
    return x;
}

static IrValue lower_clip(IrBuilder *b, const OnnxNode *node)
{
    IrValue raised = clip_side(b, node, node->inputs[0], IR_MAX, "min", 1);
    return clip_side(b, node, raised, IR_MIN, "max", 2);
}

#define OLD_BROADCAST "axis broadcast"

static const OnnxOperator operators[] = {
    {"Abs", lower_unary, 1, 1, .op = IR_ABS},
    {"Add", lower_binary, 2, 2, OLD_BROADCAST, IR_ADD},
    {"And", lower_binary, 2, 2, OLD_BROADCAST, IR_AND},
    {"BitShift", lower_bit_shift, 2, 2, "direction!"},
    {"BitwiseAnd", lower_binary, 2, 2, .op = IR_AND},
    {"BitwiseNot", lower_unary, 1, 1, .op = IR_NOT},
    {"BitwiseOr", lower_binary, 2, 2, .op = IR_OR},
    {"BitwiseXor", lower_binary, 2, 2, .op = IR_XOR},
    {"Ceil", lower_unary, 1, 1, .op = IR_CEIL},
    {"Clip", lower_clip, 1, 3, "max min",
     .note =
         "An omitted bound is the end of `f32`'s range before opset 11, and none from then on."},
    {"Div", lower_binary, 2, 2, OLD_BROADCAST, IR_DIV, .note = "An integer over zero is zero."},
    {"Equal", lower_binary, 2, 2, OLD_BROADCAST, IR_EQ},
    {"Floor", lower_unary, 1, 1, .op = IR_FLOOR},
    {"Greater", lower_swapped, 2, 2, OLD_BROADCAST, IR_LT},
    {"GreaterOrEqual", lower_swapped, 2, 2, .op = IR_LE},
    {"IsInf", lower_is_inf, 1, 1, "detect_negative detect_positive"},
    {"IsNaN", lower_is_nan, 1, 1},
    {"Less", lower_binary, 2, 2, OLD_BROADCAST, IR_LT},
    {"LessOrEqual", lower_binary, 2, 2, .op = IR_LE},
    {"Max", lower_fold, 1, ONNX_MANY, .op = IR_MAX},
    {"Mean", lower_mean, 1, ONNX_MANY, .op = IR_ADD, .is_wide = true},
    {"Min", lower_fold, 1, ONNX_MANY, .op = IR_MIN},
    {"Mod", lower_mod, 2, 2, "fmod"},
    {"Mul", lower_binary, 2, 2, OLD_BROADCAST, IR_MUL},
    {"Neg", lower_unary, 1, 1, .op = IR_NEG},
    {"Not", lower_unary, 1, 1, .op = IR_NOT},
    {"Or", lower_binary, 2, 2, OLD_BROADCAST, IR_OR},
    {"Pow", lower_pow, 2, 2, OLD_BROADCAST},
    {"Reciprocal", lower_reciprocal, 1, 1},
    {"Round", lower_unary, 1, 1, .op = IR_ROUND},
    {"Sign", lower_sign, 1, 1},
    {"Sub", lower_binary, 2, 2, OLD_BROADCAST, IR_SUB},
    {"Sum", lower_fold, 1, ONNX_MANY, .op = IR_ADD, .is_wide = true},
    {"Where", lower_where, 3, 3},
    {"Xor", lower_binary, 2, 2, OLD_BROADCAST, IR_XOR},
};
const OnnxOperatorGroup onnx_arithmetic = {"Arithmetic and logic", operators, COUNT_OF(operators)};
