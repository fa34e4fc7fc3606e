/* Describes a model without lowering it, so that one which Kiln refuses can still be inspected. */
#include "compiler/onnx/census.h"

/* Moves a string from the model's arena into the caller's. */
static bool keep(Arena *arena, const char **string, Error *error)
{
    return !*string || (*string = arena_string(arena, *string)) || error_no_memory(error);
}

static bool read_port(OnnxModel *model, const Onnx__ValueInfo *value, Arena *arena, OnnxPort *port,
                      Error *error)
{
    bool ok = onnx_read_port(model, value, port, error) && keep(arena, &port->name, error);
    for (int d = 0; d < MAX_RANK && ok; d++)
        ok = keep(arena, &port->symbols[d], error);
    return ok;
}

static bool list_ports(OnnxModel *model, Arena *arena, OnnxSummary *summary, Error *error)
{
    const Onnx__Graph *graph = model->graph;
    OnnxPort port;
    for (size_t i = 0; i < graph->n_input; i++) {
        if (onnx_find_initializer(model, graph->input[i]->name) != TABLE_MISSING)
            continue;
        if (!read_port(model, graph->input[i], arena, &port, error) ||
            !ARRAY_PUSH(arena, &summary->inputs, port))
            return error_no_memory(error);
    }
    for (size_t i = 0; i < graph->n_output; i++) {
        if (!read_port(model, graph->output[i], arena, &port, error) ||
            !ARRAY_PUSH(arena, &summary->outputs, port))
            return error_no_memory(error);
    }
    return true;
}

static bool list_operators(OnnxModel *model, Arena *arena, OnnxSummary *summary, Error *error)
{
    OnnxCensus census = {0};
    if (!onnx_take_census(model, &census, error))
        return false;
    for (int i = 0; i < census.entries.count; i++) {
        const OnnxCensusEntry *entry = &census.entries.items[i];
        OnnxOperatorUse use = {entry->name, entry->nodes.count, entry->op != NULL};
        if (!keep(arena, &use.name, error) || !ARRAY_PUSH(arena, &summary->operators, use))
            return error_no_memory(error);
        summary->node_count += use.count;
    }
    return true;
}

static bool count_parameters(const OnnxModel *model, OnnxSummary *summary, Error *error)
{
    for (int i = 0; i < model->initializers.count; i++) {
        WireTensor tensor;
        if (!onnx_parse_tensor(model, model->initializers.items[i].span, &tensor, error))
            return false;
        int64_t count = shape_elements(&tensor.shape);
        if (__builtin_add_overflow(summary->parameter_count, count, &summary->parameter_count) ||
            __builtin_add_overflow(summary->parameter_bytes, wire_tensor_bytes(tensor.type, count),
                                   &summary->parameter_bytes))
            return error_set(error, ERROR_INPUT, "the initializers are too large to count");
    }
    return true;
}

static const char *producer(OnnxModel *model)
{
    const char *name = model->proto->producer_name, *version = model->proto->producer_version;
    Text text = {0};
    text_add(&text, name ? name : "");
    if (version && *version)
        text_format(&text, "%s%s", text.length ? " " : "", version);
    return onnx_keep_text(model, &text);
}

static bool summarize(OnnxModel *model, Arena *arena, OnnxSummary *summary, Error *error)
{
    *summary = (OnnxSummary){.producer = producer(model), .opset = model->opset};
    return keep(arena, &summary->producer, error) && list_ports(model, arena, summary, error) &&
           list_operators(model, arena, summary, error) && count_parameters(model, summary, error);
}

bool onnx_summarize(const char *path, Arena *arena, OnnxSummary *summary, Error *error)
{
    OnnxModel model = {.path = path};
    if (!file_map(&model.file, path, error))
        return false;
    bool ok = onnx_model_load(&model, error) && summarize(&model, arena, summary, error);
    arena_free(&model.arena);
    file_unmap(&model.file);
    return ok || error_prefix(error, "%s", path);
}
