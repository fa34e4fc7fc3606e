#include "compiler/onnx/window.h"

#include <inttypes.h>

/* Times MAX_ELEMENTS, this still leaves room for a few additions. */
enum { MAX_STEP = 1 << 20 };
/* A window doubles the spatial axes, and groups add two more. */
enum { MAX_SPATIAL_RANK = (MAX_RANK - 4) / 2 };

static void check_values(IrBuilder *b, const char *name, IrInts list, int64_t lowest,
                         int64_t highest)
{
    for (int i = 0; i < list.count; i++) {
        if (list.items[i] < lowest || list.items[i] > highest)
            ir_fail(b, "%s holds %" PRId64 ", but its values must be from %" PRId64 " to %" PRId64,
                    name, list.items[i], lowest, highest);
    }
}

void onnx_window_list(IrBuilder *b, const OnnxNode *node, const char *name, int count,
                      int64_t lowest, int64_t *values)
{
    IrInts list = onnx_ints(b, node, name);
    check_values(b, name, list, lowest, MAX_ELEMENTS);
    bool is_given = list.count && onnx_check_count(b, name, list.count, count);
    for (int i = 0; i < count; i++)
        values[i] = is_given ? list.items[i] : lowest;
}

static void take_sizes_from_weights(IrBuilder *b, const OnnxNode *node, IrValue weights,
                                    IrWindow *window)
{
    bool is_stated = onnx_ints(b, node, "kernel_shape").count > 0;
    onnx_check_rank(b, node, 1, window->rank + 2, window->rank + 2);
    for (int i = 0; i < window->rank; i++) {
        int64_t size = ir_dim(b, weights, 2 + i);
        if (size == 0 || (is_stated && window->sizes[i] != size))
            ir_fail(b, "the weights, of shape %s, are empty or contradict kernel_shape",
                    onnx_shape_text(node->model, ir_shape(b, weights)));
        window->sizes[i] = size;
    }
}

IrWindow onnx_read_steps(IrBuilder *b, const OnnxNode *node, int rank)
{
    if (rank < 1 || rank > MAX_SPATIAL_RANK)
        return ir_fail(b, "a window must have 1 to %d axes", MAX_SPATIAL_RANK), (IrWindow){0};
    IrWindow window = {rank};
    int64_t pads[2 * MAX_SPATIAL_RANK];
    onnx_window_list(b, node, "strides", rank, 1, window.strides);
    onnx_window_list(b, node, "dilations", rank, 1, window.dilations);
    onnx_window_list(b, node, "pads", 2 * rank, 0, pads);
    check_values(b, "strides", (IrInts){rank, window.strides}, 1, MAX_STEP);
    check_values(b, "dilations", (IrInts){rank, window.dilations}, 1, MAX_STEP);
    bool is_automatic = onnx_auto_pad(b, node) != ONNX_PAD_GIVEN;
    for (int i = 0; i < rank; i++) {
        window.before[i] = pads[i];
        window.after[i] = pads[rank + i];
        if (is_automatic && (window.before[i] || window.after[i]))
            ir_fail(b, "pads and auto_pad cannot be used together");
    }
    return onnx_failed(b) ? (IrWindow){0} : window;
}

IrWindow onnx_read_window(IrBuilder *b, const OnnxNode *node, IrValue weights)
{
    if (!onnx_check_rank(b, node, 0, 3, 2 + MAX_SPATIAL_RANK))
        return (IrWindow){0};
    IrWindow window = onnx_read_steps(b, node, ir_rank(b, node->inputs[0]) - 2);
    int rank = window.rank;
    onnx_window_list(b, node, "kernel_shape", rank, 1, window.sizes);
    if (weights != IR_NONE)
        take_sizes_from_weights(b, node, weights, &window);
    else
        onnx_check_count(b, "kernel_shape", onnx_ints(b, node, "kernel_shape").count, rank);
    return onnx_failed(b) ? (IrWindow){0} : window;
}

OnnxAutoPad onnx_auto_pad(IrBuilder *b, const OnnxNode *node)
{
    static const char *const modes[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
    return (OnnxAutoPad)onnx_choice(b, node, "auto_pad", modes);
}

void onnx_share_padding(IrWindow *window, int axis, int64_t total, OnnxAutoPad mode)
{
    total = max_i64(total, 0);
    window->before[axis] = mode == ONNX_PAD_SAME_UPPER ? total / 2 : total - total / 2;
    window->after[axis] = total - window->before[axis];
}

void onnx_pad_automatically(IrBuilder *b, const OnnxNode *node, IrWindow *window)
{
    OnnxAutoPad mode = onnx_auto_pad(b, node);
    for (int i = 0; i < window->rank && mode >= ONNX_PAD_SAME_UPPER; i++) {
        int64_t size = ir_dim(b, node->inputs[0], 2 + i);
        int64_t last_start = (ceil_div(size, window->strides[i]) - 1) * window->strides[i];
        onnx_share_padding(window, i, last_start + onnx_window_extent(window, i) - size, mode);
    }
}
