/* The operators that quantize and dequantize. A scale covers the tensor, a slice of it along an
 * axis, or a block of such a slice. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/quantize.h"

typedef struct {
    IrValue x; /* split into blocks, if it has any */
    OnnxQuantization by;
    OnnxBlocks blocks; /* of size 0 if there are none */
} Operands;

static Operands read_operands(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    Operands in = {x, {node->inputs[1], onnx_input(node, 2)}};
    if (onnx_elements(b, in.by.scale, ~0u) == 1) {
        in.by.scale = onnx_single_parameter(b, node, 1);
        in.by.zero = onnx_single_parameter(b, node, 2);
        return in;
    }
    int axis = onnx_axis(b, node, 1, ir_rank(b, x));
    if (onnx_int(b, node, "block_size", 0)) {
        in.blocks = (OnnxBlocks){axis, onnx_count(b, node, "block_size")};
        in.x = onnx_split_blocks(b, node, x, in.blocks, &in.by);
    } else {
        in.by.scale = onnx_axis_parameter(b, node, 1, x, axis);
        in.by.zero = onnx_axis_parameter(b, node, 2, x, axis);
    }
    return in;
}

static IrValue restore_shape(IrBuilder *b, const OnnxNode *node, const Operands *in, IrValue y)
{
    return in->blocks.size ? onnx_join_blocks(b, y, in->blocks, ir_shape(b, node->inputs[0])) : y;
}

/* A type attribute, in which 0 means that it is not set. */
static DType optional_dtype(IrBuilder *b, const OnnxNode *node, const char *name, DType fallback)
{
    return onnx_int(b, node, name, 0) ? onnx_dtype(b, node, name, fallback) : fallback;
}

static DType float_attribute(IrBuilder *b, const OnnxNode *node, const char *name, DType usual)
{
    bool is_usable = dtype_is_float(usual) && !dtype_is_storage(usual);
    DType dtype = optional_dtype(b, node, name, is_usable ? usual : DTYPE_F32);
    if (!dtype_is_float(dtype) || dtype_is_storage(dtype))
        ir_fail(b, "%s is %s, but must be a float of 16 bits or more", name, dtype_name(dtype));
    return dtype;
}

static IrValue lower_quantize(IrBuilder *b, const OnnxNode *node)
{
    Operands in = read_operands(b, node);
    DType implied = in.by.zero == IR_NONE ? DTYPE_U8 : ir_dtype(b, in.by.zero);
    DType to = optional_dtype(b, node, "output_dtype", implied);
    if (!dtype_is_storage(to) && !(dtype_is_integer(to) && dtype_size(to) <= 2))
        return ir_fail(b, "it cannot quantize to %s", dtype_name(to));
    /* Only from opset 23 on does ONNX say that the scale's type is the division's. */
    bool is_stated = node->opset >= 23 && onnx_is_default_domain(node->proto->domain);
    DType usual = is_stated ? ir_dtype(b, in.by.scale) : DTYPE_F32;
    IrValue x = ir_cast(b, in.x, float_attribute(b, node, "precision", usual));
    x = ir_widen(b, ir_binary(b, IR_DIV, x, ir_cast(b, in.by.scale, ir_dtype(b, x))));
    if (dtype_is_float(to) && !onnx_flag(b, node, "saturate", true)) {
        if (in.by.zero != IR_NONE)
            x = ir_binary(b, IR_ADD, x, ir_cast(b, in.by.zero, ir_dtype(b, x)));
        x = ir_cast(b, x, to);
    } else {
        x = onnx_round_to(b, x, in.by.zero, to);
    }
    onnx_check_zero_point(b, node, 2, x);
    return restore_shape(b, node, &in, x);
}

static IrValue lower_dequantize(IrBuilder *b, const OnnxNode *node)
{
    onnx_check_zero_point(b, node, 2, node->inputs[0]);
    Operands in = read_operands(b, node);
    DType to = float_attribute(b, node, "output_dtype", ir_dtype(b, in.by.scale));
    return restore_shape(b, node, &in, ir_cast(b, onnx_dequantize(b, in.x, in.by), to));
}

static IrValue lower_dynamic_quantize(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    OnnxQuantization chosen;
    IrValue y = onnx_quantize_dynamically(b, x, onnx_axis_range(0, ir_rank(b, x)), &chosen);
    onnx_set_output(node, 1, ir_reshape(b, chosen.scale, (Shape){0}));
    onnx_set_output(node, 2, ir_reshape(b, chosen.zero, (Shape){0}));
    return y;
}

static const OnnxOperator operators[] = {
    {"DequantizeLinear", lower_dequantize, 2, 3, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", lower_dynamic_quantize, 1, 1, .extra_outputs = 2,
     .note = "The scale of all zeros is 1."},
    {"QuantizeLinear", lower_quantize, 2, 3, "axis block_size output_dtype precision saturate",
     .note = "Before opset 23 it divides in `f32`. A NaN gives the integer 0."},
    {"com.microsoft.DequantizeLinear", lower_dequantize, 2, 3, "axis"},
    {"com.microsoft.QuantizeLinear", lower_quantize, 2, 3, "axis"},
};
const OnnxOperatorGroup onnx_quantization = {"Quantization", operators, COUNT_OF(operators)};
