/* Muladd: a product that only a sum reads becomes one operation with it, which a lane does in one
 * cycle. The product is then not rounded. */
#include "passes/pass.h"
#include "passes/sensitivity.h"

/* A product that is repeated over the sum is cheaper as it is. */
static const IrNode *match_product(const IrBuilder *b, const IrNode *sum, int side,
                                   const Rewriter *rewriter)
{
    const IrNode *mul = ir_match(b, sum->inputs[side], IR_MUL);
    return mul && !mul->is_constant && mul->depth == sum->depth &&
                   !rewrite_is_shared(rewriter, sum->inputs[side]) &&
                   shape_equal(&mul->type.shape, &sum->type.shape)
               ? mul
               : NULL;
}

/* A difference needs a constant to take its sign. */
static bool negate(IrBuilder *b, IrValue *x)
{
    if (!ir_is_constant(b, *x))
        return false;
    *x = ir_unary(b, IR_NEG, *x);
    return true;
}

static IrValue fuse_product(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    for (int side = 0; side < 2; side++) {
        const IrNode *mul = match_product(b, node, side, rewriter);
        if (!mul)
            continue;
        IrValue x[] = {mul->inputs[0], mul->inputs[1], node->inputs[1 - side]};
        if (node->op == IR_SUB && !(side ? negate(b, &x[1]) || negate(b, &x[0]) : negate(b, &x[2])))
            continue;
        b->origins = mul->origins;
        ir_add_origins(b, node->origins);
        return ir_elementwise(b, IR_MULADD, x);
    }
    return IR_NONE;
}

bool pass_muladd(IrModule *module, const PassContext *context, Error *error)
{
    (void)context;
    static const Rule rules[] = {{IR_ADD, fuse_product}, {IR_SUB, fuse_product}};
    return sensitivity_rewrite(module->graph, rules, COUNT_OF(rules), error);
}
