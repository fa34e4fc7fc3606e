/* Operators that cut tensors apart, join them and pad them. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/sized.h"

typedef struct {
    int64_t start, count, step;
} Span;

static int64_t clamp_index(int64_t index, int64_t size, int64_t lowest, int64_t highest)
{
    return min_i64(max_i64(index < 0 ? index + size : index, lowest), highest);
}

/* Bounds and steps may be as large as an i64 holds. */
static Span resolve_span(int64_t start, int64_t end, int64_t step, int64_t size)
{
    step = max_i64(min_i64(step, MAX_ELEMENTS), -MAX_ELEMENTS);
    start = clamp_index(start, size, 0, step > 0 ? size : size - 1);
    end = step > 0 ? clamp_index(end, size, 0, size) : clamp_index(end, size, -1, size - 1);
    int64_t distance = step > 0 ? end - start : start - end;
    return (Span){start, max_i64(ceil_div(distance, abs_i64(step)), 0), step};
}

static IrValue lower_slice(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    Shape shape = ir_shape(b, x);
    IrInts starts = onnx_ints_or_input(b, node, "starts", 1);
    IrInts ends = onnx_ints_or_input(b, node, "ends", 2);
    IrInts listed = onnx_ints_or_input(b, node, "axes", 3), steps = onnx_constant_ints(b, node, 4);
    OnnxAxes axes = onnx_axes_or_all(b, listed, shape.rank);
    if (onnx_input(node, 1) == IR_NONE && !onnx_has(node, "starts"))
        return ir_fail(b, "the starts are missing");
    int count = listed.count ? listed.count : (int)min_i64(starts.count, shape.rank);
    if (!onnx_check_count(b, "starts", starts.count, count) ||
        !onnx_check_count(b, "ends", ends.count, count) ||
        (steps.count && !onnx_check_count(b, "steps", steps.count, count)))
        return IR_NONE;
    int64_t firsts[MAX_RANK] = {0}, strides[MAX_RANK];
    for (int d = 0; d < shape.rank; d++)
        strides[d] = 1;
    for (int i = 0; i < count; i++) {
        int d = axes.items[i];
        int64_t step = steps.count ? steps.items[i] : 1;
        if (step == 0)
            return ir_fail(b, "a step is zero");
        Span span = resolve_span(starts.items[i], ends.items[i], step, shape.dims[d]);
        firsts[d] = span.start;
        strides[d] = span.step;
        shape.dims[d] = span.count;
    }
    return ir_slice(b, x, firsts, strides, shape);
}

/* Without sizes the parts are equal, but for a smaller last one from opset 18 on. */
static IrValue lower_split(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int axis = onnx_axis(b, node, 0, ir_rank(b, x)), count = node->output_count;
    IrInts sizes = onnx_ints_or_input(b, node, "split", 1);
    int64_t total = ir_dim(b, x, axis), left = total;
    if (onnx_int(b, node, "num_outputs", count) != count || (sizes.count && sizes.count != count))
        return ir_fail(b, "the number of parts is not that of the outputs, %d", count);
    if (!sizes.count && node->opset < 18 && total % count)
        return ir_fail(b, "%" PRId64 " elements do not split into %d equal parts", total, count);
    for (int i = 0; i < count; i++) {
        int64_t size = sizes.count ? sizes.items[i] : min_i64(ceil_div(total, count), left);
        if (size < 0 || size > left || (i == count - 1 && size != left))
            return ir_fail(b, "the sizes of the parts do not add up to %" PRId64, total);
        node->outputs[i] = ir_slice_axis(b, x, axis, total - left, size, 1);
        left -= size;
    }
    return node->outputs[0];
}

/* Parts without elements are left out, unless all are such: exporters give them any shape. */
static IrValue lower_concat(IrBuilder *b, const OnnxNode *node)
{
    int count = 0;
    IrValue *parts = onnx_alloc(b, node, node->input_count, sizeof *parts);
    for (int i = 0; parts && i < node->input_count; i++) {
        if (onnx_elements(b, node->inputs[i], ~0u) > 0)
            parts[count++] = node->inputs[i];
    }
    if (count == 0) {
        parts = node->inputs;
        count = node->input_count;
    }
    return ir_concat(b, parts, count, onnx_axis(b, node, 0, ir_rank(b, parts[0])));
}

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } PadMode;

/* The `count` elements from `start` on of an axis that repeats for ever in both directions. */
static IrValue slice_periodic(IrBuilder *b, IrValue period, int axis, int64_t start, int64_t count)
{
    int64_t size = ir_dim(b, period, axis), first = start - floor_div(start, size) * size;
    IrValue repeated = onnx_tile_axis(b, period, axis, ceil_div(first + count, size));
    return ir_slice_axis(b, repeated, axis, first, count, 1);
}

/* The `count` elements that a mode puts before or after an axis. */
static IrValue margin(IrBuilder *b, IrValue x, int axis, PadMode mode, int64_t count,
                      bool is_before)
{
    int64_t size = ir_dim(b, x, axis);
    if (size == 0)
        return ir_fail(b, "axis %d is empty, so it has no elements to pad with", axis);
    if (mode == PAD_EDGE || size == 1) {
        Shape shape = ir_shape(b, x);
        shape.dims[axis] = count;
        return ir_broadcast(b, ir_slice_axis(b, x, axis, is_before ? 0 : size - 1, 1, 1), shape);
    }
    if (mode == PAD_REFLECT && count < size)
        return ir_slice_axis(b, x, axis, is_before ? count : size - 2, count, -1);
    if (mode == PAD_REFLECT)
        x = ir_concat(b, (IrValue[]){x, ir_slice_axis(b, x, axis, size - 2, size - 2, -1)}, 2,
                      axis);
    return slice_periodic(b, x, axis, is_before ? -count : size, count);
}

static IrValue pad_from_itself(IrBuilder *b, IrValue x, PadMode mode, const int64_t *before,
                               const int64_t *after)
{
    for (int d = 0; d < ir_rank(b, x); d++) {
        IrValue parts[3];
        int count = 0;
        if (before[d])
            parts[count++] = margin(b, x, d, mode, before[d], true);
        parts[count++] = x;
        if (after[d])
            parts[count++] = margin(b, x, d, mode, after[d], false);
        x = ir_concat(b, parts, count, d);
    }
    return x;
}

/* The IR pads with a constant, so a value that is known only at run time is selected afterwards. */
static IrValue pad_with_value(IrBuilder *b, const OnnxNode *node, IrValue x, const int64_t *before,
                              const int64_t *after)
{
    Scalar fill = scalar_from_double(ir_dtype(b, x), onnx_real(b, node, "value", 0));
    if (onnx_input(node, 2) == IR_NONE)
        return ir_pad(b, x, before, after, fill);
    if (ir_is_constant(b, node->inputs[2]) || sized_axes(b, x))
        return ir_pad(b, x, before, after, onnx_constant_scalar(b, node, 2));
    IrValue everywhere = onnx_filled(b, DTYPE_BOOL, ir_shape(b, x), 1);
    IrValue is_inside = ir_pad(b, everywhere, before, after, (Scalar){DTYPE_BOOL});
    IrValue padded = ir_pad(b, x, before, after, fill);
    return ir_select(b, is_inside, padded, onnx_scalar_input(b, node, 2));
}

/* Applies the negative amounts of an axis, and leaves them zero. */
static IrValue crop(IrBuilder *b, IrValue x, int axis, int64_t *before, int64_t *after)
{
    int64_t size = ir_dim(b, x, axis);
    if (min_i64(*before, *after) < -size || max_i64(*before, *after) > MAX_ELEMENTS ||
        min_i64(*before, 0) + min_i64(*after, 0) < -size)
        return ir_fail(b, "the pads %" PRId64 " and %" PRId64 " are too large for axis %d", *before,
                       *after, axis);
    if (min_i64(*before, *after) < 0 && sized_axes(b, x) >> axis & 1)
        return onnx_unsupported(b, "it cannot crop an axis whose size varies");
    int64_t start = max_i64(-*before, 0), count = size - start + min_i64(*after, 0);
    *before = max_i64(*before, 0);
    *after = max_i64(*after, 0);
    return ir_slice_axis(b, x, axis, start, count, 1);
}

static IrValue lower_pad(IrBuilder *b, const OnnxNode *node)
{
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
    PadMode mode = (PadMode)onnx_choice(b, node, "mode", modes);
    IrValue x = node->inputs[0];
    IrInts pads = onnx_ints_or_input(b, node, "pads", 1);
    OnnxAxes axes = onnx_axes_or_all(b, onnx_constant_ints(b, node, 3), ir_rank(b, x));
    if (!onnx_check_count(b, "pads", pads.count, 2 * axes.count))
        return IR_NONE;
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < axes.count; i++) {
        int d = axes.items[i];
        before[d] = pads.items[i];
        after[d] = pads.items[axes.count + i];
        x = crop(b, x, d, &before[d], &after[d]);
    }
    return mode == PAD_CONSTANT ? pad_with_value(b, node, x, before, after)
                                : pad_from_itself(b, x, mode, before, after);
}

/* An odd element is cropped from the end of an axis, or added there. */
static IrValue lower_center_crop_pad(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    IrInts sizes = onnx_constant_ints(b, node, 1);
    OnnxAxes axes = onnx_axes_or_all(b, onnx_ints(b, node, "axes"), ir_rank(b, x));
    onnx_check_count(b, "shape", sizes.count, axes.count);
    for (int i = 0; i < axes.count && !onnx_failed(b); i++) {
        int d = axes.items[i];
        if (sizes.items[i] < 0)
            return ir_fail(b, "the size %" PRId64 " is negative", sizes.items[i]);
        int64_t change = sizes.items[i] - ir_dim(b, x, d), before = change / 2,
                after = change - before;
        x = crop(b, x, d, &before, &after);
        x = ir_pad_axis(b, x, d, before, after, (Scalar){ir_dtype(b, x)});
    }
    return x;
}

static const OnnxOperator operators[] = {
    {"CenterCropPad", lower_center_crop_pad, 2, 2, "axes"},
    {"Concat", lower_concat, 1, ONNX_MANY, "axis!"},
    {"Pad", lower_pad, 1, 4, "mode pads value", .note = "Negative pads crop before others add."},
    {"Slice", lower_slice, 1, 5, "axes ends starts"},
    {"Split", lower_split, 1, 2, "axis num_outputs split", .extra_outputs = ONNX_MANY},
};
const OnnxOperatorGroup onnx_slices = {"Slicing, joining and padding", operators,
                                       COUNT_OF(operators)};
