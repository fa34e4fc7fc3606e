/* Unpacks a model and its operator libraries, and says what a file is when it is neither. */
#include "compiler/onnx/model.h"

#include <ctype.h>

#include "compiler/onnx/scan.h"
#include "support/lookalike.h"
#include "targets/program.h"

/* A serialised model or function has a control character among its first few bytes. */
static bool is_text(const MappedFile *file)
{
    enum { LOOKED_AT = 1024 };
    for (size_t i = 0; i < file->size && i < LOOKED_AT; i++) {
        if (file->data[i] < ' ' && !isspace(file->data[i]))
            return false;
    }
    return true;
}

/* Rewords the failure to read a file by what the file seems to be. */
static bool explain(const MappedFile *file, Error *error)
{
    if (error->code != ERROR_INPUT)
        return false;
    static const Lookalike program = {"a compiled Kiln program",
                                      "give the model that it was made from"};
    const Lookalike *other =
        program_has_magic(file->data, file->size) ? &program : lookalike_of(file);
    static const Lookalike text = {"text", "if it is in ONNX's text format, parse it with "
                                           "onnx.parser and save what SerializeToString gives"};
    other = !other && is_text(file) ? &text : other;
    if (other)
        error_clear(error);
    if (!file->size)
        return error_set(error, ERROR_INPUT, "the file is empty");
    if (other)
        return error_set(error, ERROR_INPUT, "the file is %s, not an ONNX model; %s", other->kind,
                         other->fix ? other->fix : "export the model to ONNX first");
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

/* NULL on failure. */
static void *unpack(OnnxModel *model, int source, const ProtobufCMessageDescriptor *message,
                    Error *error)
{
    const MappedFile *file = &model->sources.items[source].file;
    Text lean = {0};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &model->arena};
    void *unpacked = NULL;
    if (onnx_scan((WireBytes){file->data, file->size}, message, source, &lean, error))
        unpacked = protobuf_c_message_unpack(message, &allocator, lean.length,
                                             (const uint8_t *)text_string(&lean));
    text_free(&lean);
    if (!unpacked)
        error_no_memory(error); /* the scan has ruled out every other cause */
    model->sources.items[source].message = unpacked;
    return unpacked;
}

static void put_function_key(Text *key, const char *domain, const char *name, const char *overload)
{
    domain = onnx_is_default_domain(domain) ? "" : domain;
    text_append(key, domain, strlen(domain) + 1);
    text_append(key, name, strlen(name) + 1);
    text_add(key, overload);
}

/* Of two files that define a function, the earlier wins. */
static bool add_function(OnnxModel *model, const Onnx__Function *proto, int source, Error *error)
{
    Text key = {0};
    put_function_key(&key, proto->domain, proto->name, proto->overload);
    OnnxFunction function = {proto, onnx_full_name(model, proto->domain, proto->name), source};
    int64_t earlier =
        key.failed ? TABLE_MISSING : table_get(&model->function_indices, key.data, key.length);
    if (earlier != TABLE_MISSING && model->functions.items[earlier].source == source)
        error_set(error, ERROR_INPUT, "the function %s is defined twice",
                  onnx_quote(model, function.name));
    else if (earlier == TABLE_MISSING &&
             (key.failed ||
              !table_put(&model->function_indices, &model->arena, key.data, key.length,
                         model->functions.count) ||
              !ARRAY_PUSH(&model->arena, &model->functions, function)))
        error_no_memory(error);
    text_free(&key);
    return !error_failed(error);
}

const OnnxFunction *onnx_find_function(const OnnxModel *model, const Onnx__Node *node)
{
    if (!model->functions.count)
        return NULL;
    Text key = {0};
    put_function_key(&key, node->domain, node->op_type, node->overload);
    int64_t index =
        key.failed ? TABLE_MISSING : table_get(&model->function_indices, key.data, key.length);
    text_free(&key);
    return index == TABLE_MISSING ? NULL : &model->functions.items[index];
}

static bool read_model(OnnxModel *model, int index, Error *error)
{
    OnnxSource *source = &model->sources.items[index];
    const Onnx__Model *proto = source->proto =
        unpack(model, index, &onnx__model__descriptor, error);
    if (proto && !proto->graph && !(index > 0 && proto->n_functions))
        error_set(error, ERROR_INPUT, "it holds no graph");
    if (!proto || error_failed(error))
        return explain(&source->file, error);
    if (index > 0 && !proto->n_functions)
        return error_set(error, ERROR_INPUT, "it holds no functions");
    for (size_t i = 0; i < proto->n_functions; i++) {
        if (!add_function(model, proto->functions[i], index, error))
            return false;
    }
    return true;
}

/* Field 1 comes first in both, and is a function's name but a model's version number. */
static bool read_library(OnnxModel *model, int index, Error *error)
{
    const MappedFile *file = &model->sources.items[index].file;
    const uint8_t name_tag = 0x0a;
    if (!file->size || file->data[0] != name_tag)
        return read_model(model, index, error);
    const Onnx__Function *function = unpack(model, index, &onnx__function__descriptor, error);
    if (function && !function->n_output) {
        error_set(error, ERROR_INPUT, "it holds a function without outputs");
        function = NULL;
    }
    return function ? add_function(model, function, index, error) : explain(file, error);
}

static bool add_source(OnnxModel *model, IrGraph *owner, const char *path, Error *error)
{
    OnnxSource source = {path};
    return ir_graph_map_file(owner, path, &source.file, error) &&
           (ARRAY_PUSH(&model->arena, &model->sources, source) || error_no_memory(error));
}

bool onnx_model_load(OnnxModel *model, IrGraph *owner, const char *path, OnnxNames libraries,
                     Error *error)
{
    if (!add_source(model, owner, path, error))
        return false;
    if (!read_model(model, 0, error))
        return error_prefix(error, "%s", path);
    model->proto = model->sources.items[0].proto;
    model->graph = model->proto->graph;
    for (int i = 0; i < libraries.count; i++) {
        if (!add_source(model, owner, libraries.items[i], error))
            return false;
        if (!read_library(model, i + 1, error))
            return error_prefix(error, "the operator library %s", libraries.items[i]);
    }
    return true;
}

static int64_t find_opset(Onnx__OperatorSet *const *sets, size_t count, const char *domain)
{
    int64_t version = 0;
    for (size_t i = 0; i < count; i++) {
        if (onnx_is_default_domain(domain) ? onnx_is_default_domain(sets[i]->domain)
                                           : strcmp(domain, sets[i]->domain) == 0)
            version = sets[i]->version;
    }
    return version;
}

int64_t onnx_opset(const OnnxModel *model, const OnnxFunction *function, const char *domain)
{
    const Onnx__Model *home = function ? model->sources.items[function->source].proto : NULL;
    int64_t version = 0;
    if (function)
        version =
            find_opset(function->proto->opset_import, function->proto->n_opset_import, domain);
    if (!version && home)
        version = find_opset(home->opset_import, home->n_opset_import, domain);
    return version ? version
                   : find_opset(model->proto->opset_import, model->proto->n_opset_import, domain);
}

bool onnx_is_default_domain(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

const char *onnx_full_name(OnnxModel *model, const char *domain, const char *name)
{
    return onnx_is_default_domain(domain) ? name : onnx_format(model, "%s.%s", domain, name);
}

bool onnx_parse_tensor(const OnnxModel *model, const Onnx__TensorSpan *span, WireTensor *tensor,
                       Error *error)
{
    WireBytes message = {model->sources.items[span->source].file.data + span->offset, span->size};
    return wire_tensor_parse(message, tensor, error);
}

bool onnx_sparse_shape(const Onnx__SparseTensor *sparse, Shape *shape, Error *error)
{
    if (sparse->n_dims > MAX_RANK)
        return error_set(error, ERROR_UNSUPPORTED, "it has more than %d dimensions", MAX_RANK);
    for (*shape = (Shape){0}; shape->rank < (int)sparse->n_dims; shape->rank++)
        shape->dims[shape->rank] = sparse->dims[shape->rank];
    if (!shape_is_valid(shape))
        return error_set(error, ERROR_INPUT, "its shape is negative or too large");
    return sparse->values || error_set(error, ERROR_INPUT, "it has no values");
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

const Onnx__Type *onnx_present_type(const Onnx__Type *type)
{
    return type && type->optional_type ? type->optional_type->elem_type : type;
}

bool onnx_read_port(OnnxModel *model, const char *name, const Onnx__Type *declared, OnnxPort *port,
                    Error *error)
{
    declared = onnx_present_type(declared);
    *port = (OnnxPort){.name = name, .type = type_name(declared), .shape.rank = -1};
    const Onnx__TensorType *type = declared ? declared->tensor_type : NULL;
    port->is_sequence = declared && declared->sequence_type;
    port->is_untyped = !declared || (type && !type->elem_type);
    if (type && dtype_is_onnx(type->elem_type))
        port->dtype = (DType)type->elem_type;
    if (!type || !type->shape)
        return true;
    if (type->shape->n_dim > MAX_RANK)
        return error_set(error, ERROR_UNSUPPORTED, "%s has more than %d dimensions",
                         onnx_quote(model, name), MAX_RANK);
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
