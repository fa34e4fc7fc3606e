#include "compiler/onnx/omissions.h"

static const char *reason_for(const OnnxNode *node, const OnnxBlock *block)
{
    const OnnxObstacle *first = block->first;
    if (!first)
        return "it depends on a shape that is not known";
    if (first->refusal.node && strcmp(first->refusal.node, onnx_node_path(node)) == 0)
        return first->refusal.reason;
    return onnx_format(node->model, "it depends on %s", first->place);
}

/* Otherwise the work before the node would be dropped with it. */
static bool keep_operands(const OnnxNode *node)
{
    OnnxImporter *importer = node->scope->importer;
    const OnnxStep *step = onnx_step_of(node);
    for (int i = 0; i < onnx_read_count(step); i++) {
        const char *name = onnx_read_name(step, i);
        IrOutput kept = {onnx_format(node->model, "%s%s", node->scope->path, name),
                         onnx_use_value(node->scope, name)};
        if (!ARRAY_PUSH(&node->model->arena, &importer->kept, kept))
            return false;
    }
    return true;
}

static IrValue replace_output(const OnnxNode *node, int index)
{
    OnnxImporter *importer = node->scope->importer;
    const OnnxInput *input =
        node->scope->owner ? NULL : onnx_find_input(&importer->inputs, node->proto->output[index]);
    if (!input || !input->port.dtype || !shape_is_valid(&input->port.shape))
        return node->outputs[index];
    importer->builder.origins = (IrOrigins){0};
    return onnx_emit_input(&importer->builder, input, input->port.shape);
}

void onnx_leave_out_if_blocked(const OnnxNode *node, bool are_listed)
{
    OnnxImporter *importer = node->scope->importer;
    if (importer->open_regions || importer->blind != IR_NONE)
        return;
    IrValue block = IR_NONE;
    for (int i = 0; i < node->output_count; i++) {
        if (onnx_kind(node->outputs[i]) == ONNX_BLOCKED && onnx_needs_output(node, i)) {
            block = node->outputs[i];
            node->outputs[i] = replace_output(node, i);
        }
    }
    if (block == IR_NONE || are_listed)
        return;
    const Onnx__Node *proto = node->proto;
    OnnxLeftOut left_out = {{onnx_node_path(node),
                             onnx_full_name(node->model, proto->domain, proto->op_type),
                             reason_for(node, onnx_block_of(importer, block))},
                            block};
    if (!ARRAY_PUSH(&node->model->arena, &importer->left_out, left_out) || !keep_operands(node))
        error_no_memory(importer->builder.error);
}
