/* For an operator that is a standard one on other operands. */
#ifndef KILN_COMPILER_ONNX_DELEGATE_H
#define KILN_COMPILER_ONNX_DELEGATE_H

#include "compiler/onnx/node.h"

typedef struct {
    int source;    /* the node's input that it is made from, which messages name */
    IrValue value; /* IR_NONE to omit it */
} OnnxOperand;

/* The first output of the standard operator `name`, on these operands and the node's attributes. */
IrValue onnx_lower_as(IrBuilder *b, const OnnxNode *node, const char *name,
                      const OnnxOperand *operands, int count);

#endif
