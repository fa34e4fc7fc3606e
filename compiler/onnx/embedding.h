/* ONNX Runtime's EmbedLayerNormalization, which its quantized form shares. */
#ifndef KILN_COMPILER_ONNX_EMBEDDING_H
#define KILN_COMPILER_ONNX_EMBEDDING_H

#include "compiler/onnx/node.h"

/* The float values of the node's input `index`: the rows at `ids`, or all if that is IR_NONE. */
typedef IrValue OnnxEmbeddingReader(IrBuilder *b, const OnnxNode *node, int index, IrValue ids);

/* Reads inputs 0 to 7 and the attribute epsilon, and fills in the further outputs. `positions` may
 * be omitted. */
IrValue onnx_embed_and_normalise(IrBuilder *b, const OnnxNode *node, OnnxEmbeddingReader *read,
                                 IrValue positions);

#endif
