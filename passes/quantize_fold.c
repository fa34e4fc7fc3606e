#include "passes/quantize_fold.h"

#include "passes/match.h"

/* value * factor + offset, with constants for the last two. The offset may be IR_NONE. */
typedef struct {
    IrValue value, factor, offset;
} Term;

/* The node of `x`, if nothing else needs it and it works element by element. */
static const IrNode *absorbable(const IrBuilder *b, IrValue x, const Rewriter *rewriter)
{
    const IrNode *node = ir_node(b, x);
    return ir_has_trait(node, IR_ELEMENTWISE) && !rewrite_is_shared(rewriter, x) &&
                   node->depth == b->graph->scope.depth
               ? node
               : NULL;
}

/* The side of a binary op's constant, if the other has the result's shape; or -1. */
static int constant_side(const IrBuilder *b, const IrNode *node)
{
    if (!node || node->input_count != 2)
        return -1;
    for (int side = 1; side >= !(scalar_op_info[node->op].traits & SCALAR_COMMUTES); side--) {
        if (ir_is_constant(b, node->inputs[side]) &&
            shape_equal(&node->type.shape, &ir_node(b, node->inputs[1 - side])->type.shape))
            return side;
    }
    return -1;
}

static void add_offset(IrBuilder *b, Term *term, IrOp op, IrValue constant)
{
    IrValue part = ir_binary(b, IR_MUL, ir_cast(b, constant, DTYPE_F32), term->factor);
    if (term->offset == IR_NONE)
        term->offset = op == IR_SUB ? ir_unary(b, IR_NEG, part) : part;
    else
        term->offset = ir_binary(b, op, term->offset, part);
}

static bool is_scaled_sum(const IrBuilder *b, const IrNode *node)
{
    return node && node->op == IR_MULADD && ir_is_constant(b, node->inputs[1]) &&
           ir_is_constant(b, node->inputs[2]) &&
           shape_equal(&node->type.shape, &ir_node(b, node->inputs[0])->type.shape);
}

/* A sum of integers is followed by its correction for a zero point. */
static bool absorb(IrBuilder *b, Term *term, const Rewriter *rewriter)
{
    const IrNode *node = absorbable(b, term->value, rewriter);
    if (is_scaled_sum(b, node)) {
        ir_add_origins(b, node->origins);
        add_offset(b, term, IR_ADD, node->inputs[2]);
        *term = (Term){node->inputs[0], ir_binary(b, IR_MUL, term->factor, node->inputs[1]),
                       term->offset};
        return true;
    }
    bool is_cast = node && node->op == IR_CAST && ir_dtype(b, node->inputs[0]) == DTYPE_I32;
    node = is_cast ? absorbable(b, node->inputs[0], rewriter) : node;
    int side = constant_side(b, node);
    if (!node || side < 0 ||
        (node->op != IR_SUB && (is_cast || (node->op != IR_ADD && node->op != IR_MUL))))
        return false;
    if (is_cast && !ir_match(b, node->inputs[0], IR_MATMUL) &&
        !ir_match(b, node->inputs[0], IR_CONV))
        return false;
    ir_add_origins(b, node->origins);
    if (node->op == IR_MUL)
        term->factor = ir_binary(b, IR_MUL, term->factor, node->inputs[side]);
    else
        add_offset(b, term, node->op, node->inputs[side]);
    term->value = ir_cast(b, node->inputs[1 - side], DTYPE_F32);
    return true;
}

static IrValue emit_term(IrBuilder *b, Term term)
{
    if (term.offset == IR_NONE)
        return ir_binary(b, IR_MUL, term.value, term.factor);
    return ir_elementwise(b, IR_MULADD, (IrValue[]){term.value, term.factor, term.offset});
}

static IrValue fold_sum(IrBuilder *b, Term term, const Rewriter *rewriter)
{
    while (absorb(b, &term, rewriter))
        continue;
    const IrNode *sum = absorbable(b, term.value, rewriter);
    if (!sum || sum->op != IR_ADD)
        return emit_term(b, term);
    ir_add_origins(b, sum->origins);
    Term parts[] = {{sum->inputs[0], term.factor, term.offset}, {sum->inputs[1], term.factor}};
    while (absorb(b, &parts[0], rewriter))
        continue;
    parts[1].offset = parts[0].offset;
    while (absorb(b, &parts[1], rewriter))
        continue;
    parts[0].offset = emit_term(b, parts[1]);
    return emit_term(b, parts[0]);
}

/* Whether x is a max or a min of `*inner` with a number that saturating makes needless. */
static bool is_needless_bound(IrBuilder *b, IrValue x, IrValue factor, double zero, DType dtype,
                              const Rewriter *rewriter, IrValue *inner)
{
    const IrNode *node = absorbable(b, x, rewriter);
    double bound, number = 1;
    if (!node || (node->op != IR_MAX && node->op != IR_MIN) || constant_side(b, node) < 0 ||
        (*inner = match_with_number(b, node, node->op, &bound)) == IR_NONE ||
        (bound != 0 && !match_number(b, factor, &number)))
        return false;
    bound = bound * number + zero;
    return node->op == IR_MAX ? bound < scalar_to_double(scalar_lowest(dtype)) + 0.5
                              : bound > scalar_to_double(scalar_highest(dtype)) - 0.5;
}

IrValue quantize_folding(IrBuilder *b, IrValue x, IrValue factor, double zero, DType dtype,
                         const Rewriter *rewriter)
{
    for (IrValue inner; is_needless_bound(b, x, factor, zero, dtype, rewriter, &inner); x = inner)
        ir_add_origins(b, ir_node(b, x)->origins);
    IrValue offset = zero != 0 ? ir_number(b, DTYPE_F32, zero) : IR_NONE;
    const IrNode *node = absorbable(b, x, rewriter);
    double bound;
    IrValue inner =
        constant_side(b, node) >= 0 ? match_with_number(b, node, IR_MAX, &bound) : IR_NONE;
    if (inner == IR_NONE || bound != 0)
        return ir_saturate(b, fold_sum(b, (Term){x, factor, offset}, rewriter), dtype);
    x = fold_sum(b, (Term){inner, factor, offset}, rewriter);
    return ir_saturate(b, ir_binary_number(b, IR_MAX, x, zero), dtype);
}

IrValue quantize_fold_constants(IrBuilder *b, IrValue x, const Rewriter *rewriter)
{
    Term term = {x, ir_number(b, DTYPE_F32, 1), IR_NONE};
    int absorbed = 0;
    while (absorb(b, &term, rewriter))
        absorbed++;
    const IrNode *cast = ir_match(b, term.value, IR_CAST);
    const IrNode *sum = cast ? ir_node(b, cast->inputs[0]) : ir_node(b, term.value);
    bool is_narrow = (sum->op == IR_MATMUL || sum->op == IR_CONV) &&
                     dtype_size(ir_dtype(b, sum->inputs[0])) <= 2;
    if (absorbed < 2 || !is_narrow)
        return x;
    IrValue folded = emit_term(b, term);
    if (!error_failed(b->error))
        b->graph->nodes.items[folded]->range = ir_node(b, x)->range;
    return folded;
}
