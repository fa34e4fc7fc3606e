/* Selects the elements at which flags are set. How many is known only as the model runs. */
#ifndef KILN_COMPILER_ONNX_SELECTION_H
#define KILN_COMPILER_ONNX_SELECTION_H

#include "compiler/onnx/operators.h"

/* The i64 positions of the true elements of a bool vector, in order. */
IrValue onnx_find_true(IrBuilder *b, const OnnxNode *node, IrValue flags);

OnnxLowering onnx_lower_suppression;

#endif
