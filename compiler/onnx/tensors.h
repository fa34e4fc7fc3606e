/* Turns a model's tensors into constants of the IR. */
#ifndef KILN_COMPILER_ONNX_TENSORS_H
#define KILN_COMPILER_ONNX_TENSORS_H

#include "compiler/onnx/model.h"
#include "ir/builder.h"

/* The builder's graph must keep the model's file mapped. It maps external data too. */
IrValue onnx_import_tensor(IrBuilder *b, OnnxModel *model, const Onnx__TensorSpan *span,
                           const char *name);
/* The constant is dense. */
IrValue onnx_import_sparse_tensor(IrBuilder *b, OnnxModel *model, const Onnx__SparseTensor *sparse);

#endif
