/* LSTM, for its quantized form to share. */
#ifndef KILN_COMPILER_ONNX_RECURRENCE_H
#define KILN_COMPILER_ONNX_RECURRENCE_H

#include "compiler/onnx/node.h"

/* Multiplies the matrix `x` by one direction of the weights in the node's input `index`, which is 1
 * for the input's and 2 for the state's. The result is [rows, 4 * hidden], in the type of `x`. */
typedef IrValue OnnxGateProduct(IrBuilder *b, const OnnxNode *node, IrValue x, int index,
                                int direction);

/* Reads LSTM's attributes and its other inputs, and fills in the further outputs. */
IrValue onnx_lower_lstm(IrBuilder *b, const OnnxNode *node, OnnxGateProduct *product);

#endif
