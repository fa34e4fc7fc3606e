/* Activation functions, which are operators of their own and which others name in attributes. */
#ifndef KILN_COMPILER_ONNX_ACTIVATION_H
#define KILN_COMPILER_ONNX_ACTIVATION_H

#include "compiler/onnx/node.h"

enum { ONNX_MAX_PARAMETERS = 2 };

typedef struct {
    const char *name;
    IrValue (*formula)(IrBuilder *b, IrValue x, const double *parameters);
    const char *attributes[ONNX_MAX_PARAMETERS]; /* of the parameters; NULL beyond the last */
    double parameters[ONNX_MAX_PARAMETERS];
} OnnxActivation;

/* With its default parameters. Case does not matter. An unknown name is an error. */
OnnxActivation onnx_find_activation(IrBuilder *b, const OnnxNode *node, const char *name);
/* Takes the parameters from the node's attributes, whose names start with `prefix`. */
OnnxActivation onnx_read_activation(IrBuilder *b, const OnnxNode *node, const char *name,
                                    const char *prefix);

static inline IrValue onnx_activate(IrBuilder *b, OnnxActivation activation, IrValue x)
{
    return activation.formula(b, x, activation.parameters);
}

/* x where it is not negative. */
IrValue onnx_replace_negative(IrBuilder *b, IrValue x, IrValue replacement);
/* x sigmoid(slope x) */
IrValue onnx_swish(IrBuilder *b, IrValue x, double slope);
IrValue onnx_gelu(IrBuilder *b, IrValue x, bool uses_tanh);

#endif
