/* The attributes that convolutions and pools share. */
#ifndef KILN_COMPILER_ONNX_WINDOW_H
#define KILN_COMPILER_ONNX_WINDOW_H

#include "compiler/onnx/node.h"

#define ONNX_CONV_ATTRIBUTES "auto_pad dilations pads strides group kernel_shape"
#define ONNX_POOL_ATTRIBUTES "auto_pad dilations pads strides ceil_mode kernel_shape!"

typedef enum {
    ONNX_PAD_GIVEN,
    ONNX_PAD_VALID,
    ONNX_PAD_SAME_UPPER,
    ONNX_PAD_SAME_LOWER
} OnnxAutoPad;

/* Reads a list of `count` values of at least `lowest`, or repeats `lowest` if it is absent. */
void onnx_window_list(IrBuilder *b, const OnnxNode *node, const char *name, int count,
                      int64_t lowest, int64_t *values);

/* The window over the axes of the first input after its batch and channels, with `pads` as given.
 * The sizes come from `weights` unless that is IR_NONE. The values are small enough to multiply a
 * size by a stride or dilation without overflow. On failure the rank is 0. */
IrWindow onnx_read_window(IrBuilder *b, const OnnxNode *node, IrValue weights);

/* The same without sizes, along `rank` axes. On failure the rank is 0. */
IrWindow onnx_read_steps(IrBuilder *b, const OnnxNode *node, int rank);

OnnxAutoPad onnx_auto_pad(IrBuilder *b, const OnnxNode *node);
/* Shares `total` between the ends of an axis. The odd one goes last only for SAME_UPPER. */
void onnx_share_padding(IrWindow *window, int axis, int64_t total, OnnxAutoPad mode);
/* Applies `auto_pad` to a window that slides over the first input. */
void onnx_pad_automatically(IrBuilder *b, const OnnxNode *node, IrWindow *window);

/* The distance that a window spans along an axis. */
static inline int64_t onnx_window_extent(const IrWindow *window, int axis)
{
    return (window->sizes[axis] - 1) * window->dilations[axis] + 1;
}

/* The number of positions at which it fits whole into an axis of that size, with its padding. */
static inline int64_t onnx_window_positions(const IrWindow *window, int axis, int64_t size)
{
    int64_t room =
        size + window->before[axis] + window->after[axis] - onnx_window_extent(window, axis);
    return room < 0 ? 0 : room / window->strides[axis] + 1;
}

#endif
