/* The discrete Fourier transform, as matrix products. */
#ifndef KILN_COMPILER_ONNX_FOURIER_H
#define KILN_COMPILER_ONNX_FOURIER_H

#include "compiler/onnx/node.h"

enum { ONNX_LONGEST_TRANSFORM = 1 << 26 };

typedef struct {
    IrValue real, imaginary; /* the second is IR_NONE where it is all zeros */
} OnnxComplex;

/* Transforms the last axis, whose size is from 1 to ONNX_LONGEST_TRANSFORM. Neither direction
 * divides by that. Both parts of the result are there. */
OnnxComplex onnx_fourier(IrBuilder *b, OnnxComplex x, bool is_inverse);

#endif
