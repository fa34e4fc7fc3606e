/* Which inputs of a model are state, and what the usual form of a KV cache implies for the sizes
 * that the user has left open. */
#ifndef KILN_COMPILER_ONNX_CACHES_H
#define KILN_COMPILER_ONNX_CACHES_H

#include "compiler/onnx/bindings.h"

/* The most tokens that one run takes, unless the user says otherwise. */
enum { ONNX_USUAL_PREFILL = 512 };

/* Marks the inputs that are state, and names the graph. The dimensions are bound, and the shapes
 * not yet. */
bool onnx_find_caches(OnnxModel *model, const OnnxBody *body, const OnnxBindings *bindings,
                      OnnxInputs *inputs, Error *error);
/* Once the shapes are bound too, makes a cache's open batch 1. */
void onnx_complete_caches(OnnxInputs *inputs);

#endif
