/* Conversions. The IR's cast has one rule for each pair of types; ONNX's options for the narrow
 * ones are arithmetic around it. */
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

typedef enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST } PowerRounding;

/* Moves the nearest power of two to its neighbour, where it lies on the wrong side of `x`. */
static IrValue direct_rounding(IrBuilder *b, IrValue x, IrValue nearest, bool is_up)
{
    IrValue back = ir_cast(b, nearest, ir_dtype(b, x));
    IrValue is_wrong = ir_binary(b, IR_LT, is_up ? back : x, is_up ? x : back);
    IrValue code = ir_bitcast(b, nearest, DTYPE_U8);
    code = ir_binary(b, is_up ? IR_ADD : IR_SUB, code, ir_cast(b, is_wrong, DTYPE_U8));
    return ir_bitcast(b, code, DTYPE_F8E8M0);
}

static IrValue to_power_of_two(IrBuilder *b, const OnnxNode *node, IrValue x, bool saturates)
{
    static const char *const modes[] = {"up", "down", "nearest", NULL};
    PowerRounding rounding = (PowerRounding)onnx_choice(b, node, "round_mode", modes);
    IrValue held = onnx_saturate(b, x, DTYPE_F8E8M0);
    if (!saturates) {
        IrValue is_within = ir_binary(b, IR_EQ, held, x);
        held = onnx_keep_where(b, is_within, x, NAN);
    }
    IrValue nearest = ir_cast(b, held, DTYPE_F8E8M0);
    return rounding == ROUND_NEAREST ? nearest
                                     : direct_rounding(b, held, nearest, rounding == ROUND_UP);
}

/* A float that holds `x` exactly, or closely enough to round to the same few bits. */
static IrValue as_wide_float(IrBuilder *b, IrValue x)
{
    DType dtype = ir_dtype(b, x);
    return ir_cast(b, x, dtype != DTYPE_F32 && dtype_size(dtype) >= 4 ? DTYPE_F64 : DTYPE_F32);
}

static IrValue convert(IrBuilder *b, const OnnxNode *node, DType to)
{
    IrValue x = node->inputs[0];
    DType from = ir_dtype(b, x);
    bool saturates = onnx_flag(b, node, "saturate", true);
    if (from == to || !dtype_is_storage(to))
        return ir_cast(b, x, to);
    if (to == DTYPE_F8E8M0)
        return to_power_of_two(b, node, as_wide_float(b, x), saturates);
    if (dtype_is_float(to) && saturates)
        x = onnx_saturate(b, as_wide_float(b, x), to);
    /* ONNX rounds a float on its way to 4 or 2 bits, and keeps the low bits of the integer. */
    if (dtype_is_integer(to) && dtype_is_float(from))
        x = ir_cast(b, ir_unary(b, IR_ROUND, ir_widen(b, x)), DTYPE_I32);
    return ir_cast(b, x, to);
}

static IrValue lower_cast(IrBuilder *b, const OnnxNode *node)
{
    return convert(b, node, onnx_dtype(b, node, "to", DTYPE_F32));
}

static IrValue lower_cast_like(IrBuilder *b, const OnnxNode *node)
{
    return convert(b, node, ir_dtype(b, node->inputs[1]));
}

/* A bool is a byte that is 0 or 1. */
static IrValue lower_bit_cast(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    DType from = ir_dtype(b, x), to = onnx_dtype(b, node, "to", from);
    if (dtype_bits(from) != dtype_bits(to))
        return ir_fail(b, "%s has %d bits, but %s has %d", dtype_name(from), dtype_bits(from),
                       dtype_name(to), dtype_bits(to));
    if (from == DTYPE_BOOL)
        x = ir_cast(b, x, DTYPE_U8);
    return ir_cast(b, ir_bitcast(b, x, to == DTYPE_BOOL ? DTYPE_U8 : to), to);
}

static const OnnxOperator operators[] = {
    {"BitCast", lower_bit_cast, 1, 1, "to!", .note = "Any byte but zero is true."},
    {"Cast", lower_cast, 1, 1, "round_mode saturate to!",
     .note = "A float is rounded to even on its way to a 4- or 2-bit integer, and then wraps. To "
             "wider integers it is truncated and saturates."},
    {"CastLike", lower_cast_like, 2, 2, "round_mode saturate"},
};
const OnnxOperatorGroup onnx_casts = {"Conversions", operators, COUNT_OF(operators)};
