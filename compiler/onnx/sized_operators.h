/* Which operators take sizes that vary, and the lowerings of those that compute with sizes. */
#ifndef KILN_COMPILER_ONNX_SIZED_OPERATORS_H
#define KILN_COMPILER_ONNX_SIZED_OPERATORS_H

#include "compiler/onnx/operators.h"

/* Whether an operand's size varies, or its elements are such sizes. */
bool onnx_meets_sizes(const IrBuilder *b, const OnnxNode *node);
/* Takes the place of the operator's own lowering for such a node. */
OnnxLowering onnx_lower_sized;

/* lower_sized.c */
OnnxLowering onnx_sized_shape, onnx_sized_size, onnx_sized_reshape, onnx_sized_expand,
    onnx_sized_constant_of_shape, onnx_sized_range, onnx_sized_slice, onnx_sized_split,
    onnx_sized_tile, onnx_sized_top_k, onnx_sized_if;
/* lower_sized_batches.c */
OnnxLowering onnx_sized_resize, onnx_sized_recurrence;

#endif
