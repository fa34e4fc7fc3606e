/* The strings of an import: names and pieces of messages, which live in the model's arena. */
#include "compiler/onnx/model.h"

const char *onnx_node_name(OnnxModel *model, const Onnx__Node *node, int index)
{
    return *node->name ? node->name : onnx_format(model, "%s_%d", node->op_type, index);
}

const char *onnx_keep_text(OnnxModel *model, Text *text)
{
    const char *kept = text_keep(text, &model->arena);
    model->has_lost_text |= !kept;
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

const char *onnx_format(OnnxModel *model, const char *format, ...)
{
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&text, format, arguments);
    va_end(arguments);
    return onnx_keep_text(model, &text);
}

const char *onnx_node_text(OnnxModel *model, const Onnx__Node *node, int index)
{
    Text text = {0};
    text_add(&text, "node ");
    text_quote(&text, onnx_node_name(model, node, index));
    text_add(&text, " (");
    text_escape(&text, node->op_type);
    text_add(&text, ")");
    return onnx_keep_text(model, &text);
}

bool onnx_copy_string(Arena *arena, const char **string)
{
    return !*string || (*string = arena_string(arena, *string));
}

bool onnx_copy_refusal(Arena *arena, OnnxRefusal *refusal)
{
    return onnx_copy_string(arena, &refusal->node) && onnx_copy_string(arena, &refusal->op) &&
           onnx_copy_string(arena, &refusal->reason) &&
           onnx_copy_string(arena, &refusal->shapeless);
}
