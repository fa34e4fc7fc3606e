/* Normalisations. Those that take their statistics from the input use the IR's norm. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

static double epsilon(IrBuilder *b, const OnnxNode *node)
{
    return onnx_real(b, node, "epsilon", 1e-5);
}

static IrValue deviation(IrBuilder *b, const OnnxNode *node, IrValue variance)
{
    return ir_unary(b, IR_SQRT, ir_binary_number(b, IR_ADD, variance, epsilon(b, node)));
}

static IrValue variance_about(IrBuilder *b, IrValue x, IrValue mean, uint32_t axes)
{
    return onnx_mean(b, onnx_square(b, ir_binary(b, IR_SUB, x, mean)), axes);
}

/* An operand with a value for each element of the `count` axes of `x` from 1 on, shaped and typed
 * to meet `x`. */
static IrValue per_channel(IrBuilder *b, const OnnxNode *node, int index, IrValue x, int count)
{
    Shape shape = ir_shape(b, x), given = ir_shape(b, node->inputs[index]);
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d >= 1 && d <= count ? shape.dims[d] : 1;
    if (shape_elements(&given) != shape_elements(&shape))
        return ir_fail(b, "its input %s has the shape %s, but must have %" PRId64 " elements",
                       onnx_quote(node->model, node->proto->input[index]),
                       onnx_shape_text(node->model, given), shape_elements(&shape));
    return ir_reshape(b, ir_cast(b, node->inputs[index], ir_dtype(b, x)), shape);
}

/* Gives output `index - 2` the running statistic of input `index`, moved towards `current`, and
 * output `index` the current one. */
static void update_statistic(IrBuilder *b, const OnnxNode *node, int index, IrValue current)
{
    double momentum = onnx_real(b, node, "momentum", 0.9);
    IrValue running = node->inputs[index];
    current = ir_reshape(b, current, ir_shape(b, running));
    IrValue kept = onnx_scale(b, ir_cast(b, running, ir_dtype(b, current)), momentum);
    IrValue added = onnx_scale(b, current, 1 - momentum);
    IrValue moved = ir_binary(b, IR_ADD, kept, added);
    onnx_set_output(node, index - 2, ir_cast(b, moved, ir_dtype(b, running)));
    onnx_set_output(node, index, ir_cast(b, current, ir_dtype(b, running)));
}

/* In inference this is x * s + t for constants s and t, which a convolution can absorb. */
static IrValue lower_batch_norm(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = ir_widen(b, node->inputs[0]), y;
    int rank = ir_rank(b, x), count = onnx_flag(b, node, "spatial", true) ? 1 : rank - 1;
    IrValue scale = per_channel(b, node, 1, x, count), shift = per_channel(b, node, 2, x, count);
    IrValue mean = per_channel(b, node, 3, x, count), variance = per_channel(b, node, 4, x, count);
    bool has_statistics = false;
    for (int i = 1; i < node->output_count; i++)
        has_statistics |= onnx_wants_output(node, i);
    if (onnx_flag(b, node, "training_mode", node->opset < 14 && has_statistics)) {
        uint32_t axes = onnx_axis_range(0, rank) & ~onnx_axis_range(1, 1 + count);
        mean = onnx_mean(b, x, axes);
        update_statistic(b, node, 3, mean);
        update_statistic(b, node, 4, variance_about(b, x, mean, axes));
        y = ir_binary(b, IR_MUL, ir_norm(b, x, axes, epsilon(b, node), true), scale);
    } else if (has_statistics) {
        return ir_fail(b, "it has running statistics as outputs, but is not in training_mode");
    } else {
        scale = ir_binary(b, IR_DIV, scale, deviation(b, node, variance));
        shift = ir_binary(b, IR_SUB, shift, ir_binary(b, IR_MUL, mean, scale));
        y = ir_binary(b, IR_MUL, x, scale);
    }
    return ir_cast(b, ir_binary(b, IR_ADD, y, shift), ir_dtype(b, node->inputs[0]));
}

/* Scales and shifts by inputs 1 and 2, which have a value for each index along axis 1. */
static IrValue apply_affine(IrBuilder *b, const OnnxNode *node, IrValue x)
{
    IrValue scaled = ir_binary(b, IR_MUL, x, per_channel(b, node, 1, x, 1));
    return ir_binary(b, IR_ADD, scaled, per_channel(b, node, 2, x, 1));
}

static IrValue lower_instance_norm(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    onnx_check_rank(b, node, 0, 3, MAX_RANK);
    uint32_t space = onnx_axis_range(2, ir_rank(b, x));
    return apply_affine(b, node, ir_norm(b, x, space, epsilon(b, node), true));
}

/* The first input in the type of the statistics, which is never narrower than f32 or itself. */
static IrValue stashed_input(IrBuilder *b, const OnnxNode *node)
{
    DType stash = onnx_dtype(b, node, "stash_type", DTYPE_F32);
    if (!dtype_is_float(stash))
        return ir_fail(b, "stash_type is %s, but must be a float", dtype_name(stash));
    return stash == DTYPE_F64 ? ir_cast(b, node->inputs[0], stash) : ir_widen(b, node->inputs[0]);
}

/* The scale and shift are for each group in opset 18, and for each channel from 21 on. */
static IrValue lower_group_norm(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = stashed_input(b, node);
    int64_t groups = onnx_count(b, node, "num_groups"), channels = ir_dim(b, x, 1);
    if (!onnx_check_rank(b, node, 0, 2, MAX_RANK - 1) || channels % groups)
        return ir_fail(b, "%" PRId64 " channels do not form %" PRId64 " groups", channels, groups);
    IrValue y = onnx_replace_axes(b, x, 1, 1, SHAPE(groups, channels / groups));
    y = ir_norm(b, y, onnx_axis_range(2, ir_rank(b, y)), epsilon(b, node), true);
    if (node->opset < 21)
        return ir_reshape(b, apply_affine(b, node, y), ir_shape(b, x));
    return apply_affine(b, node, ir_reshape(b, y, ir_shape(b, x)));
}

static uint32_t trailing_axes(IrBuilder *b, const OnnxNode *node)
{
    int rank = ir_rank(b, node->inputs[0]);
    return onnx_axis_range(onnx_axis(b, node, -1, rank), rank);
}

static void output_statistics(IrBuilder *b, const OnnxNode *node, IrValue x, uint32_t axes)
{
    DType stash = onnx_dtype(b, node, "stash_type", DTYPE_F32);
    IrValue mean = onnx_mean(b, x, axes);
    node->outputs[1] = ir_cast(b, mean, stash);
    if (onnx_wants_output(node, 2)) {
        IrValue centred = ir_binary(b, IR_SUB, x, mean);
        IrValue factor = onnx_inverse_deviation(b, centred, axes, epsilon(b, node));
        node->outputs[2] = ir_cast(b, factor, stash);
    }
}

static IrValue lower_layer_norm(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = stashed_input(b, node);
    uint32_t axes = trailing_axes(b, node);
    if (onnx_wants_output(node, 1) || onnx_wants_output(node, 2))
        output_statistics(b, node, x, axes);
    IrValue y = ir_norm(b, x, axes, epsilon(b, node), true);
    y = onnx_apply(b, IR_MUL, y, ir_cast(b, node->inputs[1], ir_dtype(b, x)));
    return onnx_add_optional(b, y, onnx_input(node, 2));
}

/* The result has the type of the scale. */
static IrValue lower_rms_norm(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = stashed_input(b, node), scale = node->inputs[1];
    uint32_t axes = trailing_axes(b, node);
    IrValue y = ir_norm(b, x, axes, epsilon(b, node), false);
    y = onnx_apply(b, IR_MUL, y, ir_cast(b, scale, ir_dtype(b, x)));
    return ir_cast(b, y, ir_dtype(b, scale));
}

/* A vector of zeros stays as it is. */
static IrValue lower_lp_norm(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int axis = onnx_axis(b, node, -1, ir_rank(b, x));
    IrValue norm = onnx_lp_norm(b, x, 1u << axis, onnx_int(b, node, "p", 2));
    IrValue is_zero = ir_binary_number(b, IR_EQ, norm, 0);
    IrValue divisor = ir_select(b, is_zero, ir_number(b, ir_dtype(b, norm), 1), norm);
    return ir_binary(b, IR_DIV, x, divisor);
}

/* ONNX adds its fixed epsilon outside the root, so this is not the IR's norm. */
static IrValue lower_mean_variance_norm(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    IrInts listed = onnx_has(node, "axes") ? onnx_ints(b, node, "axes") : IR_INTS(0, 2, 3);
    uint32_t axes = onnx_axis_mask(b, listed, ir_rank(b, x));
    IrValue centred = ir_binary(b, IR_SUB, x, onnx_mean(b, x, axes));
    IrValue spread = ir_unary(b, IR_SQRT, onnx_mean(b, onnx_square(b, centred), axes));
    return ir_binary(b, IR_DIV, centred, ir_binary_number(b, IR_ADD, spread, 1e-9));
}

/* x / (bias + alpha * the mean square of the neighbouring channels)^beta. */
static IrValue lower_lrn(IrBuilder *b, const OnnxNode *node)
{
    onnx_check_rank(b, node, 0, 2, MAX_RANK - 1);
    IrValue x = onnx_channels_last(b, node->inputs[0]);
    int rank = ir_rank(b, x);
    int64_t size = onnx_count(b, node, "size");
    IrWindow window = {1, {size}, {1}, {1}, .before = {(size - 1) / 2}, .after = {size / 2}};
    IrValue near = ir_window(b, x, rank - 1, &window, (Scalar){ir_dtype(b, x)});
    IrValue sum = ir_reduce(b, IR_ADD, onnx_square(b, near), 1u << rank);
    sum = ir_reshape(b, sum, ir_shape(b, x));
    sum = onnx_scale(b, sum, onnx_real(b, node, "alpha", 1e-4) / (double)size);
    sum = ir_binary_number(b, IR_ADD, sum, onnx_real(b, node, "bias", 1));
    IrValue factor = ir_binary_number(b, IR_POW, sum, -onnx_real(b, node, "beta", 0.75));
    return onnx_channels_first(b, ir_binary(b, IR_MUL, x, factor));
}

static const OnnxOperator operators[] = {
    {"BatchNormalization", lower_batch_norm, 5, 5, "epsilon is_test momentum spatial training_mode",
     .extra_outputs = 4,
     .note = "Before opset 14 the outputs decide whether it trains, whatever `is_test` says. The "
             "fifth is the variance, where ONNX Runtime gives the inverse deviation."},
    {"GroupNormalization", lower_group_norm, 3, 3, "epsilon num_groups! stash_type",
     .is_wide = true},
    {"InstanceNormalization", lower_instance_norm, 3, 3, "epsilon", .is_wide = true},
    {"LRN", lower_lrn, 1, 1, "alpha beta bias size!", .is_wide = true},
    {"LayerNormalization", lower_layer_norm, 2, 3, "axis epsilon stash_type", .is_wide = true,
     .extra_outputs = 2},
    {"LpNormalization", lower_lp_norm, 1, 1, "axis p", .is_wide = true},
    {"MeanVarianceNormalization", lower_mean_variance_norm, 1, 1, "axes", .is_wide = true},
    {"RMSNormalization", lower_rms_norm, 2, 2, "axis epsilon stash_type"},
};
const OnnxOperatorGroup onnx_normalisations = {"Normalisations", operators, COUNT_OF(operators)};
