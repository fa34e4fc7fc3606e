#ifndef KILN_COMPILER_ONNX_EINSUM_H
#define KILN_COMPILER_ONNX_EINSUM_H

#include "compiler/onnx/operators.h"

OnnxLowering onnx_lower_einsum;

#endif
