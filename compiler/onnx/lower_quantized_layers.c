/* ONNX Runtime's quantized layers. Each is the float layer, but for how it reads its weights. */
#include "compiler/onnx/attention.h"
#include "compiler/onnx/compose.h"
#include "compiler/onnx/embedding.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/quantize.h"
#include "compiler/onnx/recurrence.h"

static IrValue lower_attention(IrBuilder *b, const OnnxNode *node)
{
    enum { BIAS = 2, INPUT_SCALE, WEIGHT_SCALE, MASK, INPUT_ZERO, WEIGHT_ZERO, PAST };
    IrValue x = node->inputs[0], weights = node->inputs[1];
    if (!onnx_check_rank(b, node, 0, 3, 3) || !onnx_check_rank(b, node, 1, 2, 2))
        return IR_NONE;
    onnx_check_zero_point(b, node, INPUT_ZERO, x);
    onnx_check_zero_point(b, node, WEIGHT_ZERO, weights);
    OnnxQuantization by = {onnx_single_parameter(b, node, INPUT_SCALE)};
    by.zero = onnx_single_parameter(b, node, INPUT_ZERO);
    x = onnx_dequantize(b, x, by);
    by.scale = onnx_axis_parameter(b, node, WEIGHT_SCALE, weights, 1);
    by.zero = onnx_axis_parameter(b, node, WEIGHT_ZERO, weights, 1);
    IrValue sum = ir_matmul(b, x, onnx_dequantize(b, weights, by));
    sum = onnx_add_optional(b, sum, node->inputs[BIAS]);
    OnnxSelfAttention operands = {.packed = ir_cast(b, sum, ir_dtype(b, node->inputs[BIAS])),
                                  .mask = onnx_input(node, MASK),
                                  .past = onnx_input(node, PAST),
                                  .bias = IR_NONE,
                                  .past_length = IR_NONE};
    return onnx_self_attention(b, node, operands);
}

/* The five tensors' scales follow the mask, in the same order, and then their zero points. */
static IrValue read_embedding(IrBuilder *b, const OnnxNode *node, int index, IrValue ids)
{
    enum { TO_SCALE = 6, TO_ZERO = 11 };
    IrValue q = onnx_required_input(b, node, index);
    onnx_required_input(b, node, index + TO_SCALE);
    onnx_check_zero_point(b, node, index + TO_ZERO, q);
    OnnxQuantization by = {onnx_single_parameter(b, node, index + TO_SCALE)};
    by.zero = onnx_single_parameter(b, node, index + TO_ZERO);
    return onnx_dequantize(b, ids == IR_NONE ? q : onnx_take(b, q, onnx_forbid_negative(b, ids), 0),
                           by);
}

static IrValue lower_embed_layer_norm(IrBuilder *b, const OnnxNode *node)
{
    return onnx_embed_and_normalise(b, node, read_embedding, IR_NONE);
}

/* One value, or one for each column. */
static IrValue gate_parameter(IrBuilder *b, const OnnxNode *node, int index, IrValue weights,
                              int direction)
{
    IrValue parameter = onnx_required_input(b, node, index);
    Shape shape = SHAPE(ir_dim(b, weights, 0), ir_dim(b, weights, 2));
    shape.rank = ir_rank(b, parameter) == 1 ? 1 : 2;
    return onnx_check_shape(b, node, index, shape) ? onnx_pick(b, parameter, 0, direction)
                                                   : IR_NONE;
}

/* The weights are [directions, depth, 4 * hidden]. The whole input has one scale, and so has the
 * state of each turn. */
static IrValue multiply_gates(IrBuilder *b, const OnnxNode *node, IrValue x, int index,
                              int direction)
{
    int scale = 6 + 2 * index, zero = scale + 1;
    IrValue weights = node->inputs[index];
    onnx_check_rank(b, node, index, 3, 3);
    onnx_check_zero_point(b, node, zero, weights);
    OnnxQuantization by;
    IrValue q = onnx_quantize_dynamically(b, x, onnx_axis_range(0, 2), &by);
    x = onnx_dequantize(b, q, by);
    by.scale = gate_parameter(b, node, scale, weights, direction);
    by.zero = gate_parameter(b, node, zero, weights, direction);
    return ir_matmul(b, x, onnx_dequantize(b, onnx_pick(b, weights, 0, direction), by));
}

static IrValue lower_lstm(IrBuilder *b, const OnnxNode *node)
{
    return onnx_lower_lstm(b, node, multiply_gates);
}

static const OnnxOperator operators[] = {
    {"com.microsoft.DynamicQuantizeLSTM", lower_lstm, 3, 12,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget",
     .extra_outputs = 2},
    {"com.microsoft.QAttention", lower_attention, 5, 9,
     "do_rotary mask_filter_value num_heads! past_present_share_buffer scale unidirectional",
     .extra_outputs = 1},
    {"com.microsoft.QEmbedLayerNormalization", lower_embed_layer_norm, 1, 18, "epsilon",
     .extra_outputs = 1},
};
const OnnxOperatorGroup onnx_quantized_layers = {"Quantized layers", operators,
                                                 COUNT_OF(operators)};
