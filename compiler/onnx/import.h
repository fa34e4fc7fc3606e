/* Reads an ONNX model into the graph IR. */
#ifndef KILN_COMPILER_ONNX_IMPORT_H
#define KILN_COMPILER_ONNX_IMPORT_H

#include "ir/graph.h"

typedef struct {
    const char *name; /* of a symbolic dimension */
    int64_t size;
} OnnxDimBinding;

typedef struct {
    const char *input;
    Shape shape;
} OnnxShapeBinding;

typedef struct {
    const char *input;
    Tensor value; /* copied */
} OnnxConstantBinding;

/* A binding that names nothing in the model, or contradicts it, is an error. */
typedef struct {
    const OnnxDimBinding *dims;
    const OnnxShapeBinding *shapes;
    const OnnxConstantBinding *constants;
    int dim_count, shape_count, constant_count;
} OnnxBindings;

/* Large tensors are borrowed from the file, which the graph keeps mapped. */
IrGraph *onnx_import(const char *path, const OnnxBindings *bindings, Error *error);

/* An input or output as the model declares it. */
typedef struct {
    const char *name;
    const char *type;              /* such as "f32", or ONNX's name for a type that Kiln lacks */
    DType dtype;                   /* DTYPE_NONE for such a type */
    Shape shape;                   /* the rank, or a size, is -1 where the model leaves it open */
    const char *symbols[MAX_RANK]; /* the name of an open size, or NULL */
} OnnxPort;

typedef struct {
    const char *name; /* with its domain in front, unless that is the default one */
    int64_t count;
    bool is_supported;
} OnnxOperatorUse;

/* What a model holds, read without importing it. */
typedef struct {
    const char *producer;
    int64_t opset, node_count, parameter_count, parameter_bytes;
    ARRAY(OnnxPort) inputs, outputs;  /* initializers do not count as inputs */
    ARRAY(OnnxOperatorUse) operators; /* sorted by name */
} OnnxSummary;

bool onnx_summarize(const char *path, Arena *arena, OnnxSummary *summary, Error *error);

/* Appends the Markdown page that lists the supported operators. */
void onnx_print_operator_reference(Text *text);

#endif
