/* Quantization as arithmetic: a real number is (q - zero point) * scale.
 *
 * Lowerings write that out literally, products included. The pass `narrow` knows the form that
 * onnx_centre and onnx_dequantize emit, and multiplies the bytes themselves. */
#ifndef KILN_COMPILER_ONNX_QUANTIZE_H
#define KILN_COMPILER_ONNX_QUANTIZE_H

#include "compiler/onnx/node.h"

/* Both broadcast against the tensor that they belong to. */
typedef struct {
    IrValue scale; /* a float; IR_NONE where an operator has none */
    IrValue zero;  /* IR_NONE for zero */
} OnnxQuantization;

/* q - zero, in `dtype`. */
IrValue onnx_centre(IrBuilder *b, IrValue q, IrValue zero, DType dtype);
/* Gives f32. */
IrValue onnx_dequantize(IrBuilder *b, IrValue q, OnnxQuantization by);
/* Rounds an f32 that is already divided by its scale, adds the zero point, and saturates. */
IrValue onnx_round_to(IrBuilder *b, IrValue x, IrValue zero, DType dtype);
IrValue onnx_quantize(IrBuilder *b, IrValue x, OnnxQuantization by, DType dtype);
/* To u8, with the scale and zero point that cover the range of `x` along `axes`, and 0. */
IrValue onnx_quantize_dynamically(IrBuilder *b, IrValue x, uint32_t axes, OnnxQuantization *chosen);

/* An operand that has one value, at rank 0; IR_NONE if it is omitted. */
IrValue onnx_single_parameter(IrBuilder *b, const OnnxNode *node, int index);
/* An operand that has one value, or one for each index of `x` along `axis`, ready to broadcast
 * against `x`; IR_NONE if it is omitted. */
IrValue onnx_axis_parameter(IrBuilder *b, const OnnxNode *node, int index, IrValue x, int axis);
/* The single scale at `index`, and the zero point after it. */
OnnxQuantization onnx_per_tensor(IrBuilder *b, const OnnxNode *node, int index);
/* Fails unless the operand at `index` is omitted, or has the type of `q`. */
void onnx_check_zero_point(IrBuilder *b, const OnnxNode *node, int index, IrValue q);

/* Each `size` elements along `axis` share a scale and a zero point. The last block may be short. */
typedef struct {
    int axis;
    int64_t size;
} OnnxBlocks;

/* Splits the axis into blocks and places, padding the last block, and readies the parameters to
 * broadcast against that. They have one value, or the rank of `x` and one for each block. */
IrValue onnx_split_blocks(IrBuilder *b, const OnnxNode *node, IrValue x, OnnxBlocks blocks,
                          OnnxQuantization *by);
/* Undoes that, for a tensor that had `shape`. */
IrValue onnx_join_blocks(IrBuilder *b, IrValue x, OnnxBlocks blocks, Shape shape);
IrValue onnx_dequantize_blocks(IrBuilder *b, const OnnxNode *node, IrValue q, OnnxBlocks blocks,
                               OnnxQuantization by);

/* The product of the centred operands, as NumPy's matmul: in i32, or f32 if either is a float. */
IrValue onnx_centred_product(IrBuilder *b, IrValue x, IrValue x_zero, IrValue y, IrValue y_zero);

#endif
