/* The plainest model of a narrow precision, for the interpreter. */
#include "ir/types.h"
#include "passes/precision.h"
#include "passes/rewrite.h"

static IrValue rounded(IrBuilder *b, IrValue x, DType format)
{
    return ir_cast(b, ir_cast(b, x, format), DTYPE_F32);
}

static IrValue round_product(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    DType format = precision_rounding(rewrite_context(rewriter), b->graph, node);
    if (!format)
        return IR_NONE;
    IrValue *inputs = rewrite_copy_inputs(b, node);
    bool is_mixed = ir_read_type(b->graph, node);
    for (int i = 0; inputs && i < 2; i++) {
        if (ir_dtype(b, inputs[i]) == DTYPE_F32)
            inputs[i] = (is_mixed ? ir_cast : rounded)(b, inputs[i], format);
    }
    /* A sum that is never stored narrow does not overflow. */
    IrValue sum = rewrite_with_inputs(b, node, inputs);
    return rounded(b, sum, format == DTYPE_F16 ? DTYPE_TF32 : format);
}

bool precision_imitate(IrGraph *graph, const PassContext *context, Error *error)
{
    static const Rule rules[] = {{RULE_ANY_OP, round_product}};
    return rewrite_once(graph, rules, COUNT_OF(rules), context, error);
}
