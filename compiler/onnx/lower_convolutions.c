/* Convolutions. The IR's has its channels last, so each stands between two transposes, which the
 * layout pass cancels against those of its neighbours.
 *
 * A transposed convolution puts x[i] * w[k] at position i * stride + k. Write a position as
 * q * stride + phase and a tap as t * stride + phase: then position (q, phase) is the sum over t of
 * x[q - t] * w[t, phase]. That is an ordinary convolution with stride 1 and reversed taps, with the
 * phases as extra output channels, so nothing is spent on the zeros of a dilated input. Where the
 * phases have different taps, each is a convolution of its own. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/window.h"

/* The third input, in the type of the sum. */
static IrValue read_bias(IrBuilder *b, const OnnxNode *node, int64_t channels)
{
    Shape shape = ir_shape(b, node->inputs[2]);
    if (!shape_equal(&shape, &SHAPE(channels)))
        return ir_fail(b, "the bias has the shape %s, but there are %" PRId64 " output channels",
                       onnx_shape_text(node->model, shape), channels);
    return ir_cast(b, node->inputs[2], dtype_accumulator(ir_dtype(b, node->inputs[2])));
}

static IrValue fail_channels(IrBuilder *b, const OnnxNode *node, int64_t groups)
{
    return ir_fail(b, "weights of shape %s do not suit an input of shape %s with group=%" PRId64,
                   onnx_shape_text(node->model, ir_shape(b, node->inputs[1])),
                   onnx_shape_text(node->model, ir_shape(b, node->inputs[0])), groups);
}

static IrValue lower_conv(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], weights = node->inputs[1];
    IrWindow window = onnx_read_window(b, node, weights);
    onnx_pad_automatically(b, node, &window);
    int64_t groups = onnx_count(b, node, "group"), channels = ir_dim(b, weights, 0);
    if (channels % groups || ir_dim(b, x, 1) % groups ||
        ir_dim(b, x, 1) / groups != ir_dim(b, weights, 1))
        return fail_channels(b, node, groups);
    int64_t order[MAX_RANK] = {0}; /* [O, C / groups, taps...] to [taps..., C / groups, O] */
    for (int i = 0; i < window.rank; i++)
        order[i] = 2 + i;
    order[window.rank] = 1;
    weights = ir_transpose(b, weights, order);
    IrValue sum = ir_conv(b, onnx_channels_last(b, x), weights, &window, groups);
    if (onnx_input(node, 2) != IR_NONE)
        sum = ir_binary(b, IR_ADD, sum, read_bias(b, node, channels));
    return onnx_channels_first(b, ir_cast(b, sum, ir_dtype(b, x)));
}

typedef struct {
    IrWindow given; /* `before` is what is cropped from the start of the full result */
    IrWindow inner; /* of the ordinary convolution */
    int64_t groups;
    int64_t sizes[MAX_RANK];  /* of the output */
    int64_t starts[MAX_RANK]; /* of the output, in the interleaved phases */
} Transposed;

static void choose_output_sizes(IrBuilder *b, const OnnxNode *node, Transposed *conv)
{
    IrWindow *window = &conv->given;
    OnnxAutoPad mode = onnx_auto_pad(b, node);
    int64_t extra[MAX_RANK], stated[MAX_RANK];
    onnx_window_list(b, node, "output_padding", window->rank, 0, extra);
    /* Some exporters put the batch and channels in front. */
    int skipped = onnx_ints(b, node, "output_shape").count == window->rank + 2 ? 2 : 0;
    onnx_window_list(b, node, "output_shape", window->rank + skipped, 0, stated);
    for (int i = 0; i < window->rank; i++) {
        int64_t size = ir_dim(b, node->inputs[0], 2 + i), stride = window->strides[i];
        int64_t full = (size - 1) * stride + onnx_window_extent(window, i) + extra[i];
        int64_t wanted = stated[skipped + i];
        if (wanted || mode >= ONNX_PAD_SAME_UPPER)
            onnx_share_padding(window, i, full - (wanted ? wanted : size * stride), mode);
        conv->sizes[i] = wanted ? wanted : full - window->before[i] - window->after[i];
        if (conv->sizes[i] < 1)
            ir_fail(b, "the pads leave no output along axis %d", 2 + i);
    }
}

/* Pads the input just enough for the ordinary convolution to reach every output position. */
static void plan_inner_window(const IrBuilder *b, IrValue x, Transposed *conv)
{
    const IrWindow *given = &conv->given;
    IrWindow *inner = &conv->inner;
    inner->rank = given->rank;
    for (int i = 0; i < given->rank; i++) {
        int64_t stride = given->strides[i], first = given->before[i];
        int64_t reach = ceil_div(onnx_window_extent(given, i), stride) - 1;
        int64_t last = first + conv->sizes[i] - 1;
        inner->strides[i] = 1;
        inner->dilations[i] = given->dilations[i];
        inner->before[i] = max_i64(reach - first / stride, 0);
        inner->after[i] = max_i64(last / stride + 1 - ir_dim(b, x, 2 + i), 0);
        conv->starts[i] = first - (reach - inner->before[i]) * stride;
    }
}

/* Splits an axis of taps into reversed taps and phases. */
static IrValue split_phases(IrBuilder *b, IrValue weights, int axis, int64_t stride)
{
    Shape split = SHAPE(ir_dim(b, weights, axis) / stride, stride);
    return onnx_reverse_axis(b, onnx_replace_axes(b, weights, axis, 1, split), axis);
}

/* From [C, O / groups, taps...] to [taps..., C / groups, (groups, phases..., O / groups)]. */
static IrValue phase_weights(IrBuilder *b, IrValue weights, const Transposed *conv)
{
    int rank = conv->given.rank;
    for (int i = rank - 1; i >= 0; i--)
        weights = split_phases(b, weights, 2 + i, conv->given.strides[i]);
    Shape grouped = SHAPE(conv->groups, ir_dim(b, weights, 0) / conv->groups);
    weights = onnx_replace_axes(b, weights, 0, 1, grouped);
    int64_t order[MAX_RANK] = {0}; /* of [groups, C / groups, O / groups, (taps, phases)...] */
    for (int i = 0; i < rank; i++) {
        order[i] = 3 + 2 * i;
        order[rank + 2 + i] = 4 + 2 * i;
    }
    order[rank] = 1;
    order[2 * rank + 2] = 2;
    return onnx_merge_axes(b, ir_transpose(b, weights, order), rank + 1, rank + 2);
}

/* [groups, phases..., O / groups]: how the output channels of the ordinary convolution divide. */
static Shape phase_channels(const Transposed *conv, int64_t group_channels)
{
    Shape shape = {conv->given.rank + 2, {conv->groups}};
    for (int i = 0; i < conv->given.rank; i++)
        shape.dims[1 + i] = conv->given.strides[i];
    shape.dims[shape.rank - 1] = group_channels;
    return shape;
}

/* The bias is added before the phases are interleaved, so that it fuses with the convolution. */
static IrValue phase_bias(IrBuilder *b, const OnnxNode *node, Shape channels)
{
    Shape shape = channels;
    for (int d = 1; d < shape.rank - 1; d++)
        shape.dims[d] = 1;
    IrValue bias = ir_reshape(b, read_bias(b, node, shape_elements(&shape)), shape);
    return onnx_merge_axes(b, ir_broadcast(b, bias, channels), 0, channels.rank);
}

/* From [N, positions..., (groups, phases..., O / groups)] to the cropped [N, space..., O]. */
static IrValue interleave_phases(IrBuilder *b, IrValue y, const Transposed *conv, Shape channels)
{
    int rank = conv->given.rank;
    int64_t order[MAX_RANK] = {0};
    Shape shape = {rank + 2, {ir_dim(b, y, 0)}};
    for (int i = 0; i < rank; i++) {
        order[1 + 2 * i] = 1 + i;
        order[2 + 2 * i] = rank + 2 + i;
        shape.dims[1 + i] = ir_dim(b, y, 1 + i) * conv->given.strides[i];
    }
    order[2 * rank + 1] = rank + 1;
    order[2 * rank + 2] = 2 * rank + 2;
    shape.dims[rank + 1] = conv->groups * channels.dims[rank + 1];
    y = ir_transpose(b, onnx_replace_axes(b, y, rank + 1, 1, channels), order);
    y = ir_reshape(b, y, shape);
    for (int i = 0; i < rank; i++)
        y = ir_slice_axis(b, y, 1 + i, conv->starts[i], conv->sizes[i], 1);
    return y;
}

static IrValue convolve_all_phases(IrBuilder *b, const OnnxNode *node, Transposed *conv)
{
    IrValue x = node->inputs[0], weights = node->inputs[1];
    plan_inner_window(b, x, conv);
    Shape channels = phase_channels(conv, ir_dim(b, weights, 1));
    weights = phase_weights(b, weights, conv);
    IrValue sum = ir_conv(b, onnx_channels_last(b, x), weights, &conv->inner, conv->groups);
    if (onnx_failed(b))
        return IR_NONE;
    if (onnx_input(node, 2) != IR_NONE)
        sum = ir_binary(b, IR_ADD, sum, phase_bias(b, node, channels));
    return interleave_phases(b, ir_cast(b, sum, ir_dtype(b, x)), conv, channels);
}

/* Narrows the input and the reversed weights, both with channels last, to what the outputs
 * `phase`, `phase` + stride, ... of one axis use. False if that is nothing. */
static bool select_phase(IrBuilder *b, Transposed *conv, int i, int64_t phase, IrValue *x,
                         IrValue *weights)
{
    const IrWindow *given = &conv->given;
    int64_t stride = given->strides[i], dilation = given->dilations[i],
            common = gcd_i64(stride, dilation);
    int64_t position = phase + given->before[i], tap = given->sizes[i] - 1;
    while (tap >= 0 && (position - tap * dilation) % stride)
        tap--;
    if (tap < 0)
        return false;
    int64_t taps = tap / (stride / common) + 1, first = (position - tap * dilation) / stride;
    int64_t end = first + ceil_div(conv->sizes[i], stride) + (taps - 1) * (dilation / common);
    int64_t low = max_i64(first, 0), high = min_i64(end, ir_dim(b, *x, 1 + i));
    if (low >= high)
        return false;
    conv->inner.strides[i] = 1;
    conv->inner.dilations[i] = dilation / common;
    conv->inner.before[i] = low - first;
    conv->inner.after[i] = end - high;
    *x = ir_slice_axis(b, *x, 1 + i, low, high - low, 1);
    *weights = ir_slice_axis(b, *weights, i, given->sizes[i] - 1 - tap, taps, stride / common);
    return true;
}

static IrValue convolve_phase(IrBuilder *b, const OnnxNode *node, Transposed *conv,
                              const int64_t *phases, IrValue x, IrValue weights)
{
    int rank = conv->inner.rank = conv->given.rank;
    Shape shape = ir_shape(b, x);
    shape.dims[rank + 1] = ir_dim(b, weights, rank + 1);
    bool has_taps = true;
    for (int i = 0; i < rank; i++) {
        shape.dims[1 + i] = ceil_div(conv->sizes[i], conv->given.strides[i]);
        has_taps = has_taps && select_phase(b, conv, i, phases[i], &x, &weights);
    }
    IrValue sum = has_taps ? ir_conv(b, x, weights, &conv->inner, conv->groups)
                           : ir_number(b, dtype_accumulator(ir_dtype(b, x)), 0);
    if (onnx_input(node, 2) != IR_NONE)
        sum = ir_binary(b, IR_ADD, sum, read_bias(b, node, shape.dims[rank + 1]));
    return ir_broadcast(b, ir_cast(b, sum, ir_dtype(b, x)), shape);
}

static IrValue convolve_each_phase(IrBuilder *b, const OnnxNode *node, Transposed *conv)
{
    enum { MAX_PHASES = 1 << 16 };
    Shape phases = {conv->given.rank};
    Transposed unstrided = *conv, joined = *conv;
    for (int i = 0; i < phases.rank; i++) {
        joined.given.strides[i] = phases.dims[i] = min_i64(conv->given.strides[i], conv->sizes[i]);
        unstrided.given.strides[i] = 1;
    }
    if (!shape_is_valid(&phases) || shape_elements(&phases) > MAX_PHASES)
        return ir_fail(b, "the strides multiply to more than %d", MAX_PHASES);
    IrValue *parts = ARENA_NEW(&b->graph->arena, IrValue, shape_elements(&phases));
    if (!parts)
        return ir_no_memory(b);
    IrValue x = onnx_channels_last(b, node->inputs[0]),
            weights = phase_weights(b, node->inputs[1], &unstrided);
    int64_t index[MAX_RANK] = {0};
    int count = 0;
    do
        parts[count++] = convolve_phase(b, node, conv, index, x, weights);
    while (shape_next(&phases, phases.rank, index));
    joined.groups = 1; /* each part holds all the groups of one phase */
    Shape channels = phase_channels(&joined, ir_dim(b, weights, phases.rank + 1));
    return interleave_phases(b, ir_concat(b, parts, count, phases.rank + 1), &joined, channels);
}

static IrValue lower_conv_transpose(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], weights = node->inputs[1];
    Transposed conv = {.given = onnx_read_window(b, node, weights)};
    conv.groups = onnx_count(b, node, "group");
    if (ir_dim(b, x, 1) != ir_dim(b, weights, 0) || ir_dim(b, x, 1) % conv.groups)
        return fail_channels(b, node, conv.groups);
    choose_output_sizes(b, node, &conv);
    if (onnx_failed(b))
        return IR_NONE;
    bool are_alike = true;
    for (int i = 0; i < conv.given.rank; i++) {
        int64_t stride = conv.given.strides[i];
        are_alike &=
            stride == 1 || (conv.given.sizes[i] % stride == 0 && conv.given.dilations[i] == 1);
    }
    return onnx_channels_first(
        b, (are_alike ? convolve_all_phases : convolve_each_phase)(b, node, &conv));
}

static const OnnxOperator operators[] = {
    {"Conv", lower_conv, 2, 3, ONNX_CONV_ATTRIBUTES},
    {"ConvTranspose", lower_conv_transpose, 2, 3,
     ONNX_CONV_ATTRIBUTES " output_padding output_shape",
     .note = "It becomes ordinary convolutions, whose multiply-adds at the borders include those "
             "on padding, as `Conv`'s do."},
};
const OnnxOperatorGroup onnx_convolutions = {"Convolutions", operators, COUNT_OF(operators)};
