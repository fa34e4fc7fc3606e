/* A node knows only how deep it lies. That is enough, since regions nest in one list: a value is in
 * an open region if it is later than the opening at its own depth. */
#include "ir/regions.h"

bool ir_scope_sees(const IrScope *scope, const IrGraph *graph, IrValue value)
{
    int depth = ir_graph_node(graph, value)->depth;
    return !depth || (depth <= scope->depth && value > scope->openings[depth - 1]);
}

/* Whether a node's first input is the mark of a region, and not a tensor. */
static bool names_region(const IrNode *node)
{
    return ir_has_trait(node, IR_CONTROL) && !ir_has_trait(node, IR_ACROSS) && node->op != IR_IF &&
           node->op != IR_LOOP;
}

/* The results of an end follow it in order, so that each has one node. */
static bool follows_its_end(const IrGraph *graph, const IrNode *result, IrValue value)
{
    const IrNode *before = ir_graph_node(graph, value - 1);
    return result->inputs[0] == value - 1 ||
           (before->op == IR_RESULT && before->inputs[0] == result->inputs[0] &&
            before->attributes[0].items[0] < result->attributes[0].items[0]);
}

static bool ends_every_carried_value(const IrGraph *graph, const IrNode *end, IrValue value)
{
    int count = 0;
    for (IrValue v = end->inputs[IR_END_LOOP]; v < value; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        count += node->op == IR_CARRIED && node->inputs[0] == end->inputs[IR_END_LOOP];
    }
    return count == ir_result_count(graph, end);
}

static const char *check_region(const IrScope *scope, const IrGraph *graph, const IrNode *node,
                                IrValue value)
{
    if (node->op == IR_RESULT)
        return follows_its_end(graph, node, value) ? NULL : "results follow their end, in order";
    IrValue opening = node->inputs[0];
    int outside = ir_graph_node(graph, opening)->depth;
    if (outside >= scope->depth || scope->openings[outside] != opening)
        return "its region is not open";
    if (node->op != IR_TURN && node->op != IR_ROW && outside + 1 != scope->depth)
        return "a region inside its own is still open";
    if ((node->op == IR_CARRIED || node->op == IR_ROW) &&
        ir_graph_node(graph, node->inputs[1])->depth > outside)
        return "its second input must come from outside the loop";
    return !ir_ends_loop(graph, node) || ends_every_carried_value(graph, node, value)
               ? NULL
               : "a carried value has no next";
}

static const char *check_place(const IrScope *scope, const IrGraph *graph, const IrNode *node,
                               IrValue value)
{
    for (int i = names_region(node); i < node->input_count; i++) {
        if (ir_bounds_region(ir_graph_node(graph, node->inputs[i])))
            return "the mark of a region is no tensor";
        if (!ir_scope_sees(scope, graph, node->inputs[i]))
            return "an input lies in a region that has ended";
    }
    if (node->op == IR_INPUT && scope->depth)
        return "an input cannot lie in a region";
    if ((node->op == IR_IF || node->op == IR_LOOP) && scope->depth == IR_MAX_DEPTH)
        return "branches and loops nest at most 32 deep";
    return names_region(node) ? check_region(scope, graph, node, value) : NULL;
}

bool ir_scope_admit(IrScope *scope, const IrGraph *graph, const IrNode *node, IrValue value,
                    int *depth, Error *error)
{
    const char *problem = check_place(scope, graph, node, value);
    if (problem)
        return error_set(error, ERROR_INPUT, "%s: %s", ir_op_info[node->op].name, problem);
    *depth = scope->depth -= node->op == IR_ELSE || node->op == IR_END;
    if (ir_bounds_region(node) && node->op != IR_END)
        scope->openings[scope->depth++] = value;
    return true;
}

int ir_result_count(const IrGraph *graph, const IrNode *end)
{
    return ir_ends_loop(graph, end) ? (end->input_count - IR_END_PAIRS) / 2 : end->input_count - 1;
}

IrValue ir_result_source(const IrGraph *graph, const IrNode *result)
{
    const IrNode *end = ir_graph_node(graph, result->inputs[0]);
    int64_t index = result->attributes[0].items[0];
    return end->inputs[ir_ends_loop(graph, end) ? IR_END_PAIRS + 2 * index : 1 + index];
}
