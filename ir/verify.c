/* Checks a whole graph. */
#include "ir/types.h"

static bool verify_node(const IrGraph *graph, IrValue value, Error *error)
{
    const IrNode *node = ir_graph_node(graph, value);
    bool is_constant = node->op != IR_INPUT;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] < 0 || node->inputs[i] >= value)
            return error_set(error, ERROR_INPUT, "input %d is not an earlier value", i);
        is_constant &= ir_graph_node(graph, node->inputs[i])->is_constant;
    }
    IrType type;
    if (!ir_infer_type(graph, node, &type, error))
        return false;
    if (!ir_type_equal(&type, &node->type))
        return error_set(error, ERROR_INPUT, "its type is not the one that its op gives");
    if (is_constant != node->is_constant)
        return error_set(error, ERROR_INPUT, "it is wrong about being constant");
    if (node->op == IR_CONSTANT ? !node->data != node->is_absent
                                : node->op == IR_INPUT && !node->name)
        return error_set(error, ERROR_INPUT, "it lacks its data or its name");
    if (node->fused_into && (node->fused_into <= value || node->fused_into >= graph->nodes.count))
        return error_set(error, ERROR_INPUT, "it is not fused into a later value");
    return true;
}

bool ir_verify(const IrGraph *graph, Error *error)
{
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        if (!verify_node(graph, v, error))
            return error_prefix(error, "%%%d", v);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        IrValue value = graph->outputs.items[i].value;
        if (value < 0 || value >= graph->nodes.count)
            return error_set(error, ERROR_INPUT, "output %d is not a value", i);
    }
    return true;
}
