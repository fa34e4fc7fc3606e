/* Softmaxes, and the form matmul(softmax(x), v) in which attention can be tiled. */
#include <math.h>

#include "ir/types.h"
#include "passes/recognise.h"

/* x - max(x) along `axes` -> x. JAX starts its maximum from -inf. */
static IrValue match_shifted(const IrBuilder *b, IrValue shifted, uint32_t axes)
{
    const IrNode *sub = ir_match(b, shifted, IR_SUB);
    if (!sub)
        return IR_NONE;
    double start;
    uint32_t found;
    IrValue peak = match_with_number(b, ir_node(b, sub->inputs[1]), IR_MAX, &start);
    peak = peak != IR_NONE && start == -INFINITY ? peak : sub->inputs[1];
    IrValue x = match_reduction(b, peak, IR_MAX, &found);
    return x == sub->inputs[0] && found == axes ? x : IR_NONE;
}

static IrValue match_softmax(const IrBuilder *b, IrValue powers, IrValue total, uint32_t *axes)
{
    DType dtype = ir_dtype(b, powers);
    const IrNode *exp = ir_match(b, powers, IR_EXP);
    IrValue summed = match_reduction(b, match_uncast(b, total, dtype), IR_ADD, axes);
    if (!exp || summed == IR_NONE || match_uncast(b, summed, dtype) != powers)
        return IR_NONE;
    return match_shifted(b, exp->inputs[0], *axes);
}

/* e / sum(e) or e * (1 / sum(e)), for e = exp(x - max(x)). Without the shift it is another
 * function, which overflows. */
IrValue recognise_softmax(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    for (int side = 0; side < (node->op == IR_MUL ? 2 : 1); side++) {
        IrValue total = node->inputs[1 - side];
        if (node->op == IR_MUL && (total = match_reciprocal(b, total)) == IR_NONE)
            continue;
        uint32_t axes;
        IrValue x = match_softmax(b, node->inputs[side], total, &axes);
        if (x != IR_NONE && MATCH_CLAIM(b, node, rewriter, x))
            return ir_softmax(b, x, axes);
    }
    return IR_NONE;
}

/* softmax(x - max(x)) -> softmax(x), which shifts by itself. */
IrValue recognise_shifted_softmax(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    IrValue x = match_shifted(b, node->inputs[0], ir_axis_mask(node->attributes[0]));
    return x != IR_NONE && MATCH_CLAIM(b, node, rewriter, x) ? rewrite_with_inputs(b, node, &x)
                                                             : IR_NONE;
}

/* select(p != p, 0, p) -> p */
static IrValue match_guard(const IrBuilder *b, const IrNode *node)
{
    const IrNode *test = node->op == IR_SELECT ? ir_match(b, node->inputs[0], IR_NE) : NULL;
    if (!test || test->inputs[0] != node->inputs[2] || test->inputs[1] != node->inputs[2] ||
        !match_equals(b, node->inputs[1], 0) ||
        ir_elements(b, node->inputs[2]) != shape_elements(&node->type.shape))
        return IR_NONE;
    return node->inputs[2];
}

/* What may stand between a softmax of rows and its product. */
typedef struct {
    IrValue softmax;
    bool is_reshaped, is_guarded;
    int cast_count;
} Weights;

static bool match_weights(const IrBuilder *b, IrValue x, Weights *weights)
{
    enum { MAX_STEPS = 4 };
    int64_t length = ir_dim(b, x, ir_rank(b, x) - 1);
    *weights = (Weights){0};
    for (int step = 0; step < MAX_STEPS && !ir_match(b, x, IR_SOFTMAX); step++) {
        const IrNode *node = ir_node(b, x);
        weights->is_reshaped |= node->op == IR_RESHAPE;
        weights->is_guarded |= node->op == IR_SELECT;
        weights->cast_count += node->op == IR_CAST;
        x = node->op == IR_RESHAPE || node->op == IR_CAST ? node->inputs[0] : match_guard(b, node);
        if (x == IR_NONE)
            return false;
    }
    weights->softmax = x;
    const IrNode *softmax = ir_match(b, x, IR_SOFTMAX);
    int last = ir_rank(b, x) - 1;
    return softmax && last >= 0 && weights->cast_count <= 1 && ir_dim(b, x, last) == length &&
           ir_axis_mask(softmax->attributes[0]) == 1u << last;
}

/* A row of a softmax is all NaNs or has none. So a NaN in the unguarded product comes from such
 * a row, which the guard makes a sum of 0 * v; or from a column of `v` that is not finite, for
 * which that sum is a NaN too. */
static IrValue guarded_product(IrBuilder *b, IrValue p, IrValue v)
{
    IrValue zeros = ir_binary_number(b, IR_MUL, ir_widen(b, v), 0);
    zeros = ir_reduce(b, IR_ADD, zeros, 1u << (ir_rank(b, v) - 2));
    IrValue y = ir_matmul(b, p, v); /* later than the sum, so that the select joins its kernel */
    return ir_select(b, ir_binary(b, IR_NE, y, y), zeros, y);
}

/* Moves a reshape of the weights in front of their softmax, and a guard against NaNs behind their
 * product. That takes a pass over the values, so it pays only if they are no more than the
 * weights. */
IrValue recognise_weighted_sum(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    IrValue given = node->inputs[0], v = node->inputs[1];
    Weights weights;
    if (!match_is_plain_product(b, node) || dtype_is_storage(ir_dtype(b, v)) ||
        !match_weights(b, given, &weights) ||
        (weights.is_guarded ? ir_elements(b, v) > ir_elements(b, given) : !weights.is_reshaped))
        return IR_NONE;
    const IrNode *softmax = ir_node(b, weights.softmax);
    if (!MATCH_CLAIM(b, node, rewriter, softmax->inputs[0], v))
        return IR_NONE;
    IrOrigins origins = b->origins;
    b->origins = softmax->origins;
    IrValue p = ir_reshape(b, softmax->inputs[0], ir_shape(b, given));
    p = ir_cast(b, ir_softmax(b, p, 1u << (ir_rank(b, given) - 1)), ir_dtype(b, given));
    b->origins = origins;
    return (weights.is_guarded ? guarded_product : ir_matmul)(b, p, v);
}
