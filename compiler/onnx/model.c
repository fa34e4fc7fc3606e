/* Unpacks a model, and says what a file is when it is not one. */
#include "compiler/onnx/model.h"

#include "compiler/onnx/scan.h"
#include "targets/program.h"

typedef struct {
    size_t offset;
    const char *magic, *description;
} Lookalike;

#define WEB_PAGE "an HTML page, not a model; download the raw file instead"
#define EXPORT_IT ", not an ONNX model; export the model to ONNX first"

static const Lookalike lookalikes[] = {
    {0, "version https://git-lfs", "a Git LFS pointer, not a model; fetch it with `git lfs pull`"},
    {0, "<!DOCTYPE", WEB_PAGE},
    {0, "<!doctype", WEB_PAGE},
    {0, "<html", WEB_PAGE},
    {0, "PK\3\4", "a zip archive, such as a PyTorch checkpoint" EXPORT_IT},
    {0, "\x80\x02", "a Python pickle, such as an old PyTorch checkpoint" EXPORT_IT},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model" EXPORT_IT},
    {0, "GGUF", "a GGUF file" EXPORT_IT},
    {4, "TFL3", "a TensorFlow Lite model" EXPORT_IT},
    {8, "{\"", "a safetensors file" EXPORT_IT},
    {4, "ORTM", "in ONNX Runtime's own format; use the .onnx file that it was made from"},
    {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
    {0, "\x93NUMPY", "a NumPy array, not a model"},
};

/* NULL if the file is of no kind that is known here. */
static const char *recognise(const MappedFile *file)
{
    if (file->size == 0)
        return "empty";
    if (program_has_magic(file->data, file->size))
        return "a compiled Kiln program, not an ONNX model";
    size_t blank = 0;
    while (blank < file->size && file->data[blank] == '\n')
        blank++;
    for (int i = 0; i < COUNT_OF(lookalikes); i++) {
        size_t offset = lookalikes[i].offset ? lookalikes[i].offset : blank;
        size_t length = strlen(lookalikes[i].magic);
        if (offset + length <= file->size &&
            memcmp(file->data + offset, lookalikes[i].magic, length) == 0)
            return lookalikes[i].description;
    }
    return NULL;
}

/* Rewords the failure to read a file by what the file seems to be. */
static bool explain(const MappedFile *file, Error *error)
{
    if (error->code != ERROR_INPUT)
        return false;
    const char *description = recognise(file);
    if (description) {
        error_clear(error);
        return error_set(error, ERROR_INPUT, "the file is %s", description);
    }
    const uint8_t ir_version_tag = 0x08; /* which every exporter writes first */
    return error_prefix(error, file->data[0] == ir_version_tag ? "the model is truncated or damaged"
                                                               : "the file is not an ONNX model");
}

static void *allocate(void *arena, size_t size)
{
    return arena_alloc(arena, size, 1);
}

static void leave_to_arena(void *arena, void *pointer)
{
    (void)arena, (void)pointer;
}

static bool unpack(OnnxModel *model, Error *error)
{
    Text lean = {0};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &model->arena};
    if (onnx_scan((WireBytes){model->file.data, model->file.size}, &lean, error))
        model->proto =
            onnx__model__unpack(&allocator, lean.length, (const uint8_t *)text_string(&lean));
    text_free(&lean);
    if (!model->proto)
        return error_no_memory(error); /* the scan has ruled out every other cause */
    model->graph = model->proto->graph;
    return model->graph || error_set(error, ERROR_INPUT, "it holds no graph");
}

static const char *tensor_name(OnnxModel *model, WireBytes name)
{
    Text text = {0};
    onnx_put_string(&text, name);
    const char *kept = text.failed ? NULL : arena_string(&model->arena, text_string(&text));
    text_free(&text);
    return kept;
}

static bool index_initializer(OnnxModel *model, const Onnx__TensorSpan *span, Error *error)
{
    WireTensor tensor;
    bool is_intact = onnx_parse_tensor(model, span, &tensor, error);
    const char *name = tensor_name(model, tensor.name);
    if (!name)
        return error_no_memory(error);
    if (!is_intact)
        return error_prefix(error, "initializer %s at byte %zu", onnx_quote(model, name),
                            (size_t)span->offset);
    if (onnx_find_initializer(model, name) != TABLE_MISSING)
        return error_set(error, ERROR_INPUT, "two initializers are named %s",
                         onnx_quote(model, name));
    return (table_put_name(&model->initializer_indices, &model->arena, name,
                           model->initializers.count) &&
            ARRAY_PUSH(&model->arena, &model->initializers, (OnnxInitializer){name, span})) ||
           error_no_memory(error);
}

bool onnx_model_load(OnnxModel *model, Error *error)
{
    if (!unpack(model, error))
        return explain(&model->file, error);
    for (size_t i = 0; i < model->proto->n_opset_import; i++) {
        if (onnx_is_default_domain(model->proto->opset_import[i]->domain))
            model->opset = model->proto->opset_import[i]->version;
    }
    for (size_t i = 0; i < model->graph->n_initializer; i++) {
        if (!index_initializer(model, model->graph->initializer[i], error))
            return false;
    }
    return true;
}

bool onnx_is_default_domain(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

int64_t onnx_find_initializer(const OnnxModel *model, const char *name)
{
    return table_get_name(&model->initializer_indices, name);
}

bool onnx_parse_tensor(const OnnxModel *model, const Onnx__TensorSpan *span, WireTensor *tensor,
                       Error *error)
{
    WireBytes message = {model->file.data + span->offset, span->size};
    return wire_tensor_parse(message, tensor, error);
}

static const char *type_name(const Onnx__Type *type)
{
    if (!type)
        return "undefined";
    if (type->tensor_type)
        return wire_tensor_type_name(type->tensor_type->elem_type);
    if (type->sequence_type || type->map_type)
        return type->map_type ? "map" : "sequence";
    if (type->optional_type || type->sparse_tensor_type)
        return type->optional_type ? "optional" : "sparse tensor";
    return "undefined";
}

bool onnx_read_port(OnnxModel *model, const Onnx__ValueInfo *value, OnnxPort *port, Error *error)
{
    *port = (OnnxPort){.name = value->name, .type = type_name(value->type), .shape.rank = -1};
    const Onnx__TensorType *type = value->type ? value->type->tensor_type : NULL;
    if (type && dtype_is_valid(type->elem_type))
        port->dtype = (DType)type->elem_type;
    if (!type || !type->shape)
        return true;
    if (type->shape->n_dim > MAX_RANK)
        return error_set(error, ERROR_UNSUPPORTED, "%s has more than %d dimensions",
                         onnx_quote(model, value->name), MAX_RANK);
    port->shape.rank = (int)type->shape->n_dim;
    for (int d = 0; d < port->shape.rank; d++) {
        const Onnx__Dimension *dim = type->shape->dim[d];
        port->shape.dims[d] = dim->has_dim_value ? max_i64(dim->dim_value, -1) : -1;
        /* Some converters call every open size "?", without meaning that they are equal. */
        if (port->shape.dims[d] < 0 && *dim->dim_param && strcmp(dim->dim_param, "?") != 0)
            port->symbols[d] = dim->dim_param;
    }
    return true;
}

const char *onnx_node_name(OnnxModel *model, const Onnx__Node *node, int index)
{
    if (*node->name)
        return node->name;
    Text text = {0};
    text_format(&text, "%s_%d", node->op_type, index);
    return onnx_keep_text(model, &text);
}

const char *onnx_keep_text(OnnxModel *model, Text *text)
{
    const char *kept = text->failed ? NULL : arena_string(&model->arena, text_string(text));
    text_free(text);
    return kept ? kept : "?";
}

const char *onnx_quote(OnnxModel *model, const char *name)
{
    Text text = {0};
    text_quote(&text, name);
    return onnx_keep_text(model, &text);
}

const char *onnx_shape_text(OnnxModel *model, Shape shape)
{
    Text text = {0};
    shape_print(&text, &shape);
    return onnx_keep_text(model, &text);
}

bool onnx_blame_node(OnnxModel *model, int index, Error *error)
{
    const Onnx__Node *node = model->graph->node[index];
    return error_prefix(error, "node %s (%s)",
                        onnx_quote(model, onnx_node_name(model, node, index)), node->op_type);
}
