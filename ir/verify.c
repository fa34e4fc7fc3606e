/* Checks a whole graph. */
#include "ir/ports.h"
#include "ir/regions.h"
#include "ir/types.h"

static bool verify_node(const IrGraph *graph, IrValue value, IrScope *scope, Error *error)
{
    const IrNode *node = ir_graph_node(graph, value);
    bool is_constant = ir_may_be_constant(node);
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] < 0 || node->inputs[i] >= value)
            return error_set(error, ERROR_INPUT, "input %d is not an earlier value", i);
        is_constant &= ir_graph_node(graph, node->inputs[i])->is_constant;
    }
    IrType type;
    int depth;
    if (!ir_infer_type(graph, node, &type, error) ||
        !ir_scope_admit(scope, graph, node, value, &depth, error))
        return false;
    if (node->depth != (is_constant ? 0 : depth))
        return error_set(error, ERROR_INPUT, "it is wrong about its regions");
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
    IrScope scope = {0};
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        if (!verify_node(graph, v, &scope, error))
            return error_prefix(error, "%%%d", v);
    }
    if (scope.depth)
        return error_set(error, ERROR_INPUT, "the region of %%%d has no end",
                         scope.openings[scope.depth - 1]);
    for (int i = 0; i < graph->outputs.count; i++) {
        IrValue value = graph->outputs.items[i].value;
        if (value < 0 || value >= graph->nodes.count || ir_graph_node(graph, value)->depth)
            return error_set(error, ERROR_INPUT, "output %d is not a value", i);
    }
    return ir_verify_ports(graph, error);
}
