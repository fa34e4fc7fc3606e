#include "compiler/onnx/omissions.h"

static OnnxRefusal refusal_of(const OnnxNode *node, const OnnxBlock *block)
{
    const OnnxObstacle *first = block->first;
    const char *path = onnx_node_path(node);
    if (first && first->refusal.node && strcmp(first->refusal.node, path) == 0)
        return first->refusal;
    return (OnnxRefusal){
        path, onnx_full_name(node->model, node->proto->domain, node->proto->op_type),
        onnx_format(node->model, "it depends on %s", first ? first->place : "an unknown shape"),
        .is_follower = true};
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
    OnnxLeftOut left_out = {refusal_of(node, onnx_block_of(importer, block)), block};
    if (!ARRAY_PUSH(&node->model->arena, &importer->left_out, left_out) || !keep_operands(node))
        error_no_memory(importer->builder.error);
}
