/* The plainest model of a narrow precision, for the interpreter. */
#include "passes/precision.h"
#include "passes/rewrite.h"

static IrValue rounded(IrBuilder *b, IrValue x, DType format)
{
    return ir_cast(b, ir_cast(b, x, format), DTYPE_F32);
}

static IrValue round_product(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    DType format = *(const DType *)rewrite_context(rewriter);
    if (!precision_lowers(b->graph, node))
        return IR_NONE;
    IrValue inputs[2];
    for (int i = 0; i < 2; i++)
        inputs[i] = rounded(b, node->inputs[i], format);
    /* A sum that is never stored narrow does not overflow. */
    IrValue sum = rewrite_with_inputs(b, node, inputs);
    return rounded(b, sum, format == DTYPE_F16 ? DTYPE_TF32 : format);
}

bool precision_imitate(IrGraph *graph, DType format, Error *error)
{
    static const Rule rules[] = {{RULE_ANY_OP, round_product}};
    RuleSet set = {rules, COUNT_OF(rules), .max_rounds = 1, .context = &format};
    return rewrite_graph(graph, &set, error);
}
