/* The fused float layers that ONNX Runtime's optimisers write. Each is taken apart again, since the
 * passes decide what to fuse for the machine at hand. */
#include <inttypes.h>

#include "compiler/onnx/activation.h"
#include "compiler/onnx/compose.h"
#include "compiler/onnx/delegate.h"
#include "compiler/onnx/embedding.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/sized.h"

/* Lowers the node as the standard operator `name`, with its first two inputs replaced. */
static IrValue lower_as(IrBuilder *b, const OnnxNode *node, const char *name, IrValue x, IrValue y)
{
    OnnxOperand operands[] = {{0, x}, {1, y}, {2, onnx_input(node, 2)}};
    return onnx_lower_as(b, node, name, operands, COUNT_OF(operands));
}

/* Products. */

/* Adds the fourth input, and applies an activation whose parameters come as a list. */
static IrValue finish_conv(IrBuilder *b, const OnnxNode *node, IrValue y)
{
    IrValue sum = onnx_add_optional(b, ir_widen(b, y), onnx_input(node, 3));
    const char *name = onnx_string(b, node, "activation");
    if (*name) {
        OnnxActivation activation = onnx_find_activation(b, node, name);
        OnnxReals given = onnx_reals(b, node, "activation_params");
        for (int i = 0; i < min_i64(given.count, ONNX_MAX_PARAMETERS) && activation.attributes[i];
             i++)
            activation.parameters[i] = given.items[i];
        sum = onnx_activate(b, activation, sum);
    }
    return ir_cast(b, sum, ir_dtype(b, y));
}

static IrValue lower_fused_conv(IrBuilder *b, const OnnxNode *node)
{
    return finish_conv(b, node, lower_as(b, node, "Conv", node->inputs[0], node->inputs[1]));
}

static IrValue convolve_channels_last(IrBuilder *b, const OnnxNode *node, IrValue weights)
{
    IrValue y = lower_as(b, node, "Conv", onnx_channels_first(b, node->inputs[0]), weights);
    return finish_conv(b, node, onnx_channels_last(b, y));
}

static IrValue lower_nhwc_conv(IrBuilder *b, const OnnxNode *node)
{
    return convolve_channels_last(b, node, onnx_channels_first(b, node->inputs[1]));
}

static IrValue lower_nhwc_fused_conv(IrBuilder *b, const OnnxNode *node)
{
    return convolve_channels_last(b, node, node->inputs[1]);
}

static IrValue lower_fused_gemm(IrBuilder *b, const OnnxNode *node)
{
    IrValue y = lower_as(b, node, "Gemm", node->inputs[0], node->inputs[1]);
    const char *name = onnx_string(b, node, "activation");
    if (!*name)
        return y;
    OnnxActivation activation = onnx_read_activation(b, node, name, "activation_");
    return ir_cast(b, onnx_activate(b, activation, ir_widen(b, y)), ir_dtype(b, y));
}

/* Transposing the batch takes [M, batch..., K] to [batch..., M, K]. A vector stays as it is. */
static IrValue matmul_operand(IrBuilder *b, const OnnxNode *node, int index, const char *batch,
                              const char *matrix)
{
    IrValue x = node->inputs[index];
    int rank = ir_rank(b, x);
    if (onnx_flag(b, node, batch, false) && rank > 2)
        x = ir_move_axis(b, x, 0, rank - 2);
    return onnx_flag(b, node, matrix, false) && rank > 1 ? ir_move_axis(b, x, rank - 1, rank - 2)
                                                         : x;
}

static IrValue lower_fused_matmul(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = matmul_operand(b, node, 0, "transBatchA", "transA");
    IrValue y = matmul_operand(b, node, 1, "transBatchB", "transB");
    IrValue sum = onnx_matmul(b, x, y);
    return ir_cast(b, onnx_scale(b, sum, onnx_real(b, node, "alpha", 1)), ir_dtype(b, x));
}

/* Activations. The row's op is the curve of a Gelu: erf or tanh. */

static IrValue lower_biased_gelu(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = onnx_add_optional(b, node->inputs[0], onnx_input(node, 1));
    return onnx_gelu(b, x, node->op->op == IR_TANH);
}

static IrValue lower_gemm_fast_gelu(IrBuilder *b, const OnnxNode *node)
{
    IrValue sum = onnx_matmul(b, node->inputs[0], node->inputs[1]);
    IrValue y = onnx_gelu(b, onnx_add_optional(b, sum, onnx_input(node, 2)), true);
    return ir_cast(b, y, ir_dtype(b, node->inputs[0]));
}

static IrValue lower_quick_gelu(IrBuilder *b, const OnnxNode *node)
{
    return onnx_swish(b, node->inputs[0], onnx_real(b, node, "alpha", 1.702));
}

static IrValue lower_bias_split_gelu(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = onnx_add_optional(b, node->inputs[0], node->inputs[1]);
    int last = ir_rank(b, x) - 1;
    int64_t half = ir_dim(b, x, last) / 2;
    if (ir_dim(b, x, last) % 2)
        return ir_fail(b, "the last axis must have an even size");
    IrValue gate = onnx_gelu(b, ir_slice_axis(b, x, last, half, half, 1), false);
    return ir_binary(b, IR_MUL, ir_slice_axis(b, x, last, 0, half, 1), gate);
}

static IrValue lower_bias_add(IrBuilder *b, const OnnxNode *node)
{
    return onnx_add_optional(b, onnx_add_optional(b, node->inputs[0], node->inputs[1]),
                             node->inputs[2]);
}

/* Normalisations. */

#define LAYER_EPSILON 1e-12

static IrValue scale_and_shift(IrBuilder *b, IrValue x, IrValue scale, IrValue shift)
{
    return onnx_add_optional(b, onnx_apply(b, IR_MUL, x, ir_cast(b, scale, ir_dtype(b, x))), shift);
}

/* Outputs 1 and 2 are the mean, which is 0 unless `is_centred`, and the inverse deviation. */
static IrValue skip_norm(IrBuilder *b, const OnnxNode *node, IrValue shift, IrValue bias,
                         bool is_centred)
{
    DType dtype = ir_dtype(b, node->inputs[0]);
    if (!onnx_check_rank(b, node, 0, 1, MAX_RANK))
        return IR_NONE;
    uint32_t last = 1u << (ir_rank(b, node->inputs[0]) - 1);
    double epsilon = onnx_real(b, node, "epsilon", LAYER_EPSILON);
    IrValue sum = onnx_add_optional(b, ir_widen(b, node->inputs[0]), node->inputs[1]);
    sum = onnx_add_optional(b, sum, bias);
    if (onnx_wants_output(node, 1) || onnx_wants_output(node, 2)) {
        IrValue mean = onnx_mean(b, sum, last);
        mean = is_centred ? mean : onnx_filled_like(b, ir_dtype(b, mean), mean, 0);
        IrValue factor = onnx_inverse_deviation(b, ir_binary(b, IR_SUB, sum, mean), last, epsilon);
        onnx_set_output(node, 1, ir_cast(b, mean, DTYPE_F32));
        onnx_set_output(node, 2, ir_cast(b, factor, DTYPE_F32));
    }
    if (onnx_wants_output(node, 3))
        node->outputs[3] = ir_cast(b, sum, dtype);
    IrValue y = ir_norm(b, sum, last, epsilon, is_centred);
    return ir_cast(b, scale_and_shift(b, y, node->inputs[2], shift), dtype);
}

static IrValue lower_skip_layer_norm(IrBuilder *b, const OnnxNode *node)
{
    return skip_norm(b, node, onnx_input(node, 3), onnx_input(node, 4), true);
}

static IrValue lower_skip_rms_norm(IrBuilder *b, const OnnxNode *node)
{
    return skip_norm(b, node, IR_NONE, onnx_input(node, 3), false);
}

static IrValue lower_simplified_layer_norm(IrBuilder *b, const OnnxNode *node)
{
    if (onnx_wants_output(node, 1)) {
        IrValue x = ir_widen(b, node->inputs[0]);
        uint32_t axes = onnx_axis_range(onnx_axis(b, node, -1, ir_rank(b, x)), ir_rank(b, x));
        IrValue factor = onnx_inverse_deviation(b, x, axes, onnx_real(b, node, "epsilon", 1e-5));
        node->outputs[1] = ir_cast(b, factor, onnx_dtype(b, node, "stash_type", DTYPE_F32));
    }
    return lower_as(b, node, "RMSNormalization", node->inputs[0], node->inputs[1]);
}

/* The number of tokens that the mask keeps in each batch, or zeros if there is none. */
static IrValue mask_lengths(IrBuilder *b, const OnnxNode *node)
{
    IrValue mask = onnx_input(node, 7);
    if (mask == IR_NONE)
        return sized_fit(b, ir_constant(b, DTYPE_I32, SHAPE(1), &(int32_t){0}), 0,
                         sized_size(b, node->inputs[0], 0), 0);
    IrValue is_kept = ir_cast(b, ir_binary_number(b, IR_EQ, mask, 1), DTYPE_I32);
    return onnx_drop_axes(b, ir_reduce(b, IR_ADD, is_kept, 1u << 1), 1u << 1);
}

IrValue onnx_embed_and_normalise(IrBuilder *b, const OnnxNode *node, OnnxEmbeddingReader *read,
                                 IrValue positions)
{
    enum { WORDS = 2, POSITIONS, SEGMENTS, SCALE, SHIFT };
    IrValue ids = node->inputs[0], segments = onnx_input(node, 1);
    for (int i = WORDS; i <= SHIFT; i++) {
        int rank = i < SCALE ? 2 : 1;
        if ((i != SEGMENTS || segments != IR_NONE) && onnx_required_input(b, node, i) != IR_NONE)
            onnx_check_rank(b, node, i, rank, rank);
    }
    if (!onnx_check_rank(b, node, 0, 2, 2) || !onnx_check_shape(b, node, 7, ir_shape(b, ids)))
        return IR_NONE;
    Size length = sized_size(b, ids, 1);
    int64_t most = size_range(b, length).most;
    if (positions == IR_NONE && most > ir_dim(b, node->inputs[POSITIONS], 0))
        return ir_fail(b, "there are no embeddings for %" PRId64 " positions", most);
    positions = positions == IR_NONE ? sized_iota(b, length) : positions;
    IrValue words = read(b, node, WORDS, ids), sum = ir_widen(b, words);
    sum = onnx_add_optional(b, sum, read(b, node, POSITIONS, positions));
    if (segments != IR_NONE)
        sum = onnx_add_optional(b, sum, read(b, node, SEGMENTS, segments));
    if (onnx_wants_output(node, 1))
        node->outputs[1] = mask_lengths(b, node);
    if (onnx_wants_output(node, 2))
        node->outputs[2] = ir_cast(b, sum, ir_dtype(b, words));
    IrValue y = ir_norm(b, sum, 1u << 2, onnx_real(b, node, "epsilon", LAYER_EPSILON), true);
    IrValue scale = read(b, node, SCALE, IR_NONE), shift = read(b, node, SHIFT, IR_NONE);
    return ir_cast(b, scale_and_shift(b, y, scale, shift), ir_dtype(b, words));
}

static IrValue read_embedding(IrBuilder *b, const OnnxNode *node, int index, IrValue ids)
{
    return ids == IR_NONE ? node->inputs[index]
                          : onnx_take(b, node->inputs[index], onnx_forbid_negative(b, ids), 0);
}

static IrValue lower_embed_layer_norm(IrBuilder *b, const OnnxNode *node)
{
    return onnx_embed_and_normalise(b, node, read_embedding, onnx_input(node, 8));
}

/* `x` is [N, H, W, C]. */
static IrValue normalise_groups(IrBuilder *b, const OnnxNode *node, IrValue x)
{
    int64_t groups = onnx_count(b, node, "groups"), channels = ir_dim(b, x, 3);
    if (channels % groups)
        return ir_fail(b, "%" PRId64 " channels do not form %" PRId64 " groups", channels, groups);
    IrValue y = onnx_replace_axes(b, x, 3, 1, SHAPE(groups, channels / groups));
    y = ir_norm(b, y, onnx_axis_range(1, 3) | 1u << 4, onnx_real(b, node, "epsilon", 1e-5), true);
    y = scale_and_shift(b, ir_reshape(b, y, ir_shape(b, x)), node->inputs[1], node->inputs[2]);
    return onnx_flag(b, node, "activation", false) ? onnx_swish(b, y, 1) : y;
}

/* GroupNorm is SkipGroupNorm without the last two inputs. */
static IrValue lower_group_norm(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], skip = onnx_input(node, 3);
    if (!onnx_check_rank(b, node, 0, 4, 4))
        return IR_NONE;
    DType dtype = ir_dtype(b, x);
    int axis = onnx_flag(b, node, "channels_last", true) ? 3 : 1;
    if (skip != IR_NONE)
        skip = ir_rank(b, skip) == 2 ? onnx_replace_axes(b, skip, 1, 0, SHAPE(1, 1))
                                     : ir_move_axis(b, skip, axis, 3);
    x = onnx_add_optional(b, ir_widen(b, ir_move_axis(b, x, axis, 3)), skip);
    x = onnx_add_optional(b, x, onnx_input(node, 4));
    if (onnx_wants_output(node, 1))
        node->outputs[1] = ir_move_axis(b, ir_cast(b, x, dtype), 3, axis);
    return ir_move_axis(b, ir_cast(b, normalise_groups(b, node, x), dtype), 3, axis);
}

#define CONV_ATTRIBUTES "auto_pad dilations group kernel_shape pads strides"
#define GROUP_ATTRIBUTES "activation! channels_last epsilon groups!"

static const OnnxOperator operators[] = {
    {"com.microsoft.BiasAdd", lower_bias_add, 3, 3, .is_wide = true},
    {"com.microsoft.BiasGelu", lower_biased_gelu, 2, 2, .op = IR_ERF, .is_wide = true},
    {"com.microsoft.BiasSplitGelu", lower_bias_split_gelu, 2, 2, .is_wide = true},
    {"com.microsoft.EmbedLayerNormalization", lower_embed_layer_norm, 1, 9,
     "epsilon mask_index_type", .extra_outputs = 2},
    {"com.microsoft.FastGelu", lower_biased_gelu, 1, 2, .op = IR_TANH, .is_wide = true},
    {"com.microsoft.FusedConv", lower_fused_conv, 2, 4,
     "activation activation_params " CONV_ATTRIBUTES},
    {"com.microsoft.FusedGemm", lower_fused_gemm, 2, 3,
     "activation activation_alpha activation_beta activation_gamma alpha beta transA transB"},
    {"com.microsoft.FusedMatMul", lower_fused_matmul, 2, 2,
     "alpha transA transB transBatchA transBatchB"},
    {"com.microsoft.Gelu", lower_biased_gelu, 1, 1, .op = IR_ERF, .is_wide = true},
    {"com.microsoft.GemmFastGelu", lower_gemm_fast_gelu, 2, 3},
    {"com.microsoft.GroupNorm", lower_group_norm, 3, 3, GROUP_ATTRIBUTES},
    {"com.microsoft.NhwcConv", lower_nhwc_conv, 2, 3, CONV_ATTRIBUTES,
     .note = "The weights have their channels last too, as the optimiser writes them."},
    {"com.microsoft.NhwcFusedConv", lower_nhwc_fused_conv, 2, 4,
     "activation activation_params " CONV_ATTRIBUTES},
    {"com.microsoft.QuickGelu", lower_quick_gelu, 1, 1, "alpha", .is_wide = true},
    {"com.microsoft.SkipGroupNorm", lower_group_norm, 4, 5, GROUP_ATTRIBUTES, .extra_outputs = 1},
    {"com.microsoft.SkipLayerNormalization", lower_skip_layer_norm, 3, 5, "epsilon",
     .extra_outputs = 3},
    {"com.microsoft.SkipSimplifiedLayerNormalization", lower_skip_rms_norm, 3, 4, "epsilon",
     .extra_outputs = 3},
    {"com.microsoft.TransposeMatMul", lower_fused_matmul, 2, 2, "alpha transA transB"},
    {"SimplifiedLayerNormalization", lower_simplified_layer_norm, 2, 2, "axis epsilon stash_type",
     .extra_outputs = 1, .is_nonstandard = true},
};
const OnnxOperatorGroup onnx_runtime_layers = {"ONNX Runtime's fused layers", operators,
                                               COUNT_OF(operators)};
