/* Finds the files that hold external data of a model, so that no command overwrites one or misses
 * a change. The walk follows the schema's descriptors, and so reaches every tensor, used or not. */
#include <stdlib.h>

#include "compiler/onnx/model.h"

typedef struct {
    OnnxModel *model;
    OnnxFileTest *test;
    void *context;
    Table seen; /* locations, in the source that is being walked */
} Search;

static bool is_in_wanted_file(Search *search, const Onnx__TensorSpan *span)
{
    OnnxModel *model = search->model;
    WireTensor tensor;
    Error ignored = {0}; /* whoever needs the tensor meets the error again */
    bool is_external = onnx_parse_tensor(model, span, &tensor, &ignored) && tensor.is_external;
    error_clear(&ignored);
    const char *location = is_external
                               ? arena_substring(&model->arena, (const char *)tensor.location.data,
                                                 tensor.location.size)
                               : NULL;
    if (!location || table_get_name(&search->seen, location) != TABLE_MISSING)
        return false;
    table_put_name(&search->seen, &model->arena, location, 0);
    char *path = file_beside(model->sources.items[span->source].path, location);
    bool is_wanted = path && search->test(search->context, path);
    free(path);
    return is_wanted;
}

static bool holds_match(Search *search, const ProtobufCMessage *message)
{
    const ProtobufCMessageDescriptor *schema = message->descriptor;
    if (schema == &onnx__tensor_span__descriptor)
        return is_in_wanted_file(search, (const Onnx__TensorSpan *)message);
    for (unsigned f = 0; f < schema->n_fields; f++) {
        const ProtobufCFieldDescriptor *field = &schema->fields[f];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        const void *member = (const char *)message + field->offset;
        const void *quantifier = (const char *)message + field->quantifier_offset;
        bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        const ProtobufCMessage *const *items =
            is_list ? *(const ProtobufCMessage *const *const *)member : member;
        for (size_t i = 0; i < (is_list ? *(const size_t *)quantifier : 1); i++) {
            if (items[i] && holds_match(search, items[i]))
                return true;
        }
    }
    return false;
}

bool onnx_find_data_file(const char *path, OnnxNames libraries, OnnxFileTest *test, void *context)
{
    Error ignored = {0};
    OnnxModel model = {0};
    IrGraph *owner = ir_graph_create(&ignored);
    bool is_found = false,
         is_loaded = owner && onnx_model_load(&model, owner, path, libraries, &ignored);
    for (int i = 0; is_loaded && i < model.sources.count && !is_found; i++)
        is_found = holds_match(&(Search){&model, test, context}, model.sources.items[i].message);
    arena_free(&model.arena);
    ir_graph_destroy(owner);
    error_clear(&ignored);
    return is_found;
}

static bool is_candidate(void *candidate, const char *path)
{
    return file_is_same(path, candidate);
}

bool onnx_has_data_in(const char *path, OnnxNames libraries, const char *candidate)
{
    return onnx_find_data_file(path, libraries, is_candidate, (void *)candidate);
}
