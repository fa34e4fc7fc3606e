/* Recognise: finds the layers that exporters write as several operators, and gives each its one
 * cheapest form. A rule fires only where the formula is the same, whatever its constants are, and
 * its steps serve nothing else. Rounding may change. */
#include "passes/recognise.h"

#include "passes/pass.h"

static const Rule formulas[] = {
    {IR_DIV, recognise_softmax},
    {IR_MUL, recognise_softmax},
    {IR_SOFTMAX, recognise_shifted_softmax},
    {IR_MATMUL, recognise_weighted_sum},
    {IR_DIV, recognise_norm},
    {IR_MUL, recognise_norm},
    {IR_ADD, recognise_folded_norm},
    {IR_DIV, recognise_gate},
    {IR_MUL, recognise_gate},
    {IR_MUL, recognise_rotated_half},
    {IR_CONCAT, recognise_rotated_pairs},
};

static IrValue recognise(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    DType dtype = node->type.dtype;
    if (node->is_constant || !dtype_is_float(dtype) || dtype_is_storage(dtype) ||
        shape_elements(&node->type.shape) == 0)
        return IR_NONE;
    IrValue value = rewrite_try_rules(b, node, rewriter, formulas, COUNT_OF(formulas));
    /* A number in the formula may have had the larger shape. */
    return value == IR_NONE ? IR_NONE : ir_broadcast(b, value, node->type.shape);
}

bool pass_recognise(IrModule *module, const PassContext *context, Error *error)
{
    static const Rule rules[] = {{RULE_ANY_OP, recognise}};
    return rewrite_once(module->graph, rules, COUNT_OF(rules), context, error);
}
