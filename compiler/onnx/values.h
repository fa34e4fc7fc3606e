/* The named values of a model's graph, and an order in which its nodes can make them. */
#ifndef KILN_COMPILER_ONNX_VALUES_H
#define KILN_COMPILER_ONNX_VALUES_H

#include "compiler/onnx/bindings.h"

enum { ONNX_NO_PRODUCER = -1 };

typedef struct {
    const char *name;
    int producer;  /* the index of a node; none for an input or an initializer */
    IrValue value; /* IR_NONE until it is imported */
} OnnxValue;

/* Starts zeroed, and lives in the model's arena. */
typedef struct {
    ARRAY(OnnxValue) all;
    Table indices;
    ARRAY(int) order; /* of the nodes: the file's, except that producers come before their users */
} OnnxValues;

/* Refuses a value that is defined twice or never, and a cycle. */
bool onnx_resolve_values(OnnxModel *model, const OnnxInputs *inputs, OnnxValues *values,
                         Error *error);

/* NULL for the empty name, which marks an omitted operand, and for one that nothing defines. */
OnnxValue *onnx_find_value(const OnnxValues *values, const char *name);

#endif
