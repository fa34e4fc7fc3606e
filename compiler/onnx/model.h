/* A model file, unpacked but not yet interpreted. */
#ifndef KILN_COMPILER_ONNX_MODEL_H
#define KILN_COMPILER_ONNX_MODEL_H

#include "compiler/onnx/import.h"
#include "onnx.pb-c.h"
#include "support/table.h"
#include "support/wire_tensor.h"

typedef struct {
    const char *name;
    const Onnx__TensorSpan *span;
} OnnxInitializer;

/* The caller gives the first two members, and frees the arena whether or not loading succeeds. */
typedef struct {
    const char *path;
    MappedFile file;
    Arena arena; /* for all that is not needed after the import */
    const Onnx__Model *proto;
    const Onnx__Graph *graph;
    int64_t opset; /* of the default domain; 0 if the model names none */
    ARRAY(OnnxInitializer) initializers;
    Table initializer_indices; /* by name */
    Table data_files;          /* by location: the index among the files of the IR graph */
} OnnxModel;

bool onnx_model_load(OnnxModel *model, Error *error);

bool onnx_is_default_domain(const char *domain);
/* The index of the initializer of that name, or TABLE_MISSING. */
int64_t onnx_find_initializer(const OnnxModel *model, const char *name);
bool onnx_parse_tensor(const OnnxModel *model, const Onnx__TensorSpan *span, WireTensor *tensor,
                       Error *error);
bool onnx_read_port(OnnxModel *model, const Onnx__ValueInfo *value, OnnxPort *port, Error *error);

/* The name of the node at `index` in its graph, or one such as Conv_12 if it has none. */
const char *onnx_node_name(OnnxModel *model, const Onnx__Node *node, int index);

/* For messages. The strings live in the model's arena, and are "?" when memory runs out. */
const char *onnx_keep_text(OnnxModel *model, Text *text); /* frees `text` */
const char *onnx_quote(OnnxModel *model, const char *name);
const char *onnx_shape_text(OnnxModel *model, Shape shape);

/* Puts the name and operator of one of the graph's nodes in front of the error. Returns false. */
bool onnx_blame_node(OnnxModel *model, int index, Error *error);

#endif
