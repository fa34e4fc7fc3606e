/* A value is sensitive if it reaches a step, the edge of a function's domain or an angle: floor(x /
 * 3), a quantization, sqrt(a * a - b * b). Sums end the search, since the order of their terms is
 * free and their last bits are never exact. */
#include "passes/sensitivity.h"

#include <stdlib.h>

#include "passes/match.h"

typedef struct {
    const Rule *rules;
    int rule_count;
    const bool *is_sensitive;
} Guarded;

static bool magnifies(const IrGraph *graph, const IrNode *node, int input)
{
    switch (node->op) {
    case IR_SATURATE:
    case IR_CAST: return !dtype_is_float(node->type.dtype) || dtype_is_storage(node->type.dtype);
    case IR_NE: return node->inputs[0] != node->inputs[1];
    case IR_DIV: return input == 1 && ir_graph_node(graph, node->inputs[1])->op == IR_SUB;
    case IR_EQ:
    case IR_LT:
    case IR_LE:
    case IR_FLOOR:
    case IR_CEIL:
    case IR_ROUND:
    case IR_REM:
    case IR_BITCAST:
    case IR_SORT:
    case IR_SQRT:
    case IR_POW:
    case IR_LOG:
    case IR_LOG1P:
    case IR_ASIN:
    case IR_ACOS:
    case IR_SIN:
    case IR_COS: return true;
    default: return ir_has_trait(node, IR_CONTROL); /* a later turn may do any of those */
    }
}

static bool sums(const IrNode *node)
{
    return node->op == IR_MATMUL || node->op == IR_CONV || node->op == IR_NORM ||
           node->op == IR_SOFTMAX || ir_reduces_by(node, IR_ADD);
}

static IrValue apply_guarded(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    const Guarded *guarded = rewrite_context(rewriter);
    if (node->is_constant || !match_is_wide_float(node->type.dtype) ||
        guarded->is_sensitive[rewrite_old_value(rewriter)])
        return IR_NONE;
    return rewrite_try_rules(b, node, rewriter, guarded->rules, guarded->rule_count);
}

void sensitivity_find(const IrGraph *graph, bool *is_sensitive)
{
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        for (int i = 0; i < node->input_count; i++)
            is_sensitive[node->inputs[i]] |=
                magnifies(graph, node, i) || (is_sensitive[v] && !sums(node));
    }
}

bool sensitivity_rewrite(IrGraph *graph, const Rule *rules, int rule_count, Error *error)
{
    bool *is_sensitive = calloc((size_t)graph->nodes.count + 1, sizeof *is_sensitive);
    if (!is_sensitive)
        return error_no_memory(error);
    sensitivity_find(graph, is_sensitive);
    static const Rule rule = {RULE_ANY_OP, apply_guarded};
    Guarded guarded = {rules, rule_count, is_sensitive};
    bool ok = rewrite_once(graph, &rule, 1, &guarded, error);
    free(is_sensitive);
    return ok;
}
