/* A model and its operator libraries, unpacked but not yet interpreted. */
#ifndef KILN_COMPILER_ONNX_MODEL_H
#define KILN_COMPILER_ONNX_MODEL_H

#include "compiler/onnx/import.h"
#include "onnx.pb-c.h"
#include "support/table.h"
#include "support/wire_tensor.h"

typedef struct {
    const char *path;
    MappedFile file;
    const ProtobufCMessage *message;
    const Onnx__Model *proto; /* the same, but NULL for a library that is one bare function */
    Table data_files;         /* by location: the index among the files of the IR graph */
} OnnxSource;

typedef struct {
    const Onnx__Function *proto;
    const char *name; /* as onnx_full_name gives it */
    int source;
} OnnxFunction;

typedef struct OnnxBody OnnxBody;

/* Starts zeroed. The caller frees the arena whether or not loading succeeds. */
typedef struct {
    Arena arena;               /* for all that is not needed after the import */
    ARRAY(OnnxSource) sources; /* the model's file, and then the libraries */
    const Onnx__Model *proto;
    const Onnx__Graph *graph;
    ARRAY(OnnxFunction) functions;
    Table function_indices;
    ARRAY(OnnxBody *) bodies; /* of the graphs and functions that have been read so far */
    Table body_indices;
    /* The inputs that failed nodes would need at compile time, in the order of their failures. */
    ARRAY(const char *) awaited;
    bool awaits_turn;   /* the latest would need what changes from one turn of a loop to the next */
    bool lacks_weights; /* as in the bindings */
    bool has_lost_text; /* for want of memory, so that a name may be wrong */
} OnnxModel;

/* `owner` keeps the files mapped. An error names its file. */
bool onnx_model_load(OnnxModel *model, IrGraph *owner, const char *path, OnnxNames libraries,
                     Error *error);

bool onnx_is_default_domain(const char *domain);
/* An operator's name, with its domain and a dot in front unless that is the default one. */
const char *onnx_full_name(OnnxModel *model, const char *domain, const char *name);
/* The version of a domain within a function, or in the main graph if that is NULL. 0 if no file
 * names one. */
int64_t onnx_opset(const OnnxModel *model, const OnnxFunction *function, const char *domain);
/* NULL if the node calls none. */
const OnnxFunction *onnx_find_function(const OnnxModel *model, const Onnx__Node *node);

bool onnx_parse_tensor(const OnnxModel *model, const Onnx__TensorSpan *span, WireTensor *tensor,
                       Error *error);
/* Also checks that it has values. */
bool onnx_sparse_shape(const Onnx__SparseTensor *sparse, Shape *shape, Error *error);
/* What an optional type holds; any other type, or NULL, stays as it is. */
const Onnx__Type *onnx_present_type(const Onnx__Type *type);
bool onnx_read_port(OnnxModel *model, const char *name, const Onnx__Type *declared, OnnxPort *port,
                    Error *error);

/* The name of the node at `index` in its graph, or one such as Conv_12 if it has none. */
const char *onnx_node_name(OnnxModel *model, const Onnx__Node *node, int index);

/* For messages. The strings live in the model's arena, and are "?" when memory runs out. */
const char *onnx_keep_text(OnnxModel *model, Text *text); /* frees `text` */
const char *onnx_format(OnnxModel *model, const char *format, ...) PRINTF_LIKE(2);
const char *onnx_quote(OnnxModel *model, const char *name);
const char *onnx_shape_text(OnnxModel *model, Shape shape);
/* Such as: node "Conv_12" (Conv) */
const char *onnx_node_text(OnnxModel *model, const Onnx__Node *node, int index);

/* These move strings, which may be NULL, into another arena. False when memory runs out. */
bool onnx_copy_string(Arena *arena, const char **string);
bool onnx_copy_refusal(Arena *arena, OnnxRefusal *refusal);

#endif
