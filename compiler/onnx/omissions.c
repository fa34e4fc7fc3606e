/* A node that is left out gives blocked values, which leave its readers out too, unless an input
 * can stand in for them. Only the main graph has names for such inputs. */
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

/* By a node that is needed. The search starts where a sorted graph has the reader. */
static bool is_read(const OnnxNode *node, const char *name)
{
    const OnnxBody *body = node->scope->body;
    for (int n = 1; n < body->step_count; n++) {
        const OnnxStep *step = &body->steps[(node->index + n) % body->step_count];
        for (int i = 0; i < onnx_read_count(step); i++) {
            if (strcmp(onnx_read_name(step, i), name) == 0 &&
                onnx_makes_any(body, step, node->scope->is_needed))
                return true;
        }
    }
    return false;
}

/* IR_NONE if the type or the shape is not known. */
static IrValue stand_in(const OnnxNode *node, const char *name)
{
    IrBuilder *b = &node->scope->importer->builder;
    const OnnxInput *input = onnx_find_input(&node->scope->importer->inputs, name);
    b->origins = (IrOrigins){0};
    if (input && input->port.dtype && shape_is_valid(&input->port.shape))
        return onnx_emit_input(b, input, input->port.shape);
    if (!node->op || !node->op->states_shape)
        return IR_NONE;
    IrValue like = onnx_input(node, 0);
    if (like > IR_NONE)
        return ir_input(b, name, onnx_dtype(b, node, "dtype", ir_dtype(b, like)),
                        ir_shape(b, like));
    if (!onnx_has(node, "shape"))
        return IR_NONE;
    Shape shape = onnx_shape_of_list(b, onnx_ints(b, node, "shape"));
    return ir_input(b, name, onnx_dtype(b, node, "dtype", DTYPE_F32), shape);
}

/* Returns the output's name if only its shape is missing for its readers to be timed, or NULL. */
static const char *replace_output(const OnnxNode *node, int index)
{
    const char *name = node->proto->output[index];
    if (node->scope->owner || !is_read(node, name))
        return NULL;
    IrValue x = stand_in(node, name);
    if (x == IR_NONE)
        return name;
    node->outputs[index] = x;
    return NULL;
}

void onnx_leave_out_if_blocked(const OnnxNode *node, bool are_listed)
{
    OnnxImporter *importer = node->scope->importer;
    if (importer->open_regions || importer->blind != IR_NONE)
        return;
    IrValue block = IR_NONE;
    const char *shapeless = NULL;
    for (int i = 0; i < node->output_count; i++) {
        if (onnx_kind(node->outputs[i]) == ONNX_BLOCKED && onnx_needs_output(node, i)) {
            block = node->outputs[i];
            const char *name = replace_output(node, i);
            shapeless = shapeless ? shapeless : name;
        }
    }
    if (block == IR_NONE || are_listed)
        return;
    OnnxLeftOut left_out = {refusal_of(node, onnx_block_of(importer, block)), block};
    left_out.refusal.shapeless = left_out.refusal.is_follower ? NULL : shapeless;
    if (!ARRAY_PUSH(&node->model->arena, &importer->left_out, left_out) || !keep_operands(node))
        error_no_memory(importer->builder.error);
}
