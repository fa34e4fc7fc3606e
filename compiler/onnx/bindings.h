/* Fixes the shape of each input of a model, from what the model declares and the user binds. */
#ifndef KILN_COMPILER_ONNX_BINDINGS_H
#define KILN_COMPILER_ONNX_BINDINGS_H

#include "compiler/onnx/model.h"

typedef struct {
    OnnxPort port;          /* with no size left open */
    const Tensor *constant; /* NULL unless the user has bound one */
} OnnxInput;

typedef ARRAY(OnnxInput) OnnxInputs;

/* Lists the inputs in order. One that has an initializer counts only if a constant replaces it. */
bool onnx_bind_inputs(OnnxModel *model, const OnnxBindings *bindings, OnnxInputs *inputs,
                      Error *error);

/* Appends ` FLAG NAME=VALUE`, with the name quoted if a shell would need that. */
void onnx_print_flag(Text *text, const char *flag, const char *name, const char *value);

#endif
