/* Layer norms and RMS norms. The statistics are matched first, and say what the rest must be. */
#include <math.h>

#include "passes/recognise.h"

typedef struct {
    const IrBuilder *b;
    DType dtype;
    uint32_t axes;
    double epsilon;
    IrValue gain;    /* that is folded into the inverse deviation, or IR_NONE */
    IrValue squared; /* the value whose mean square is taken, if the formula has one */
    IrValue x, mean; /* IR_NONE unless it is a variance */
} Norm;

static IrValue uncast(const Norm *n, IrValue x)
{
    return match_uncast(n->b, x, n->dtype);
}

/* mean(x) -> x. The first mean sets the axes, and the others must agree. */
static IrValue match_mean(Norm *n, IrValue mean)
{
    double factor;
    uint32_t axes;
    IrValue sum = match_scaled(n->b, ir_node(n->b, uncast(n, mean)), &factor);
    IrValue x = sum == IR_NONE ? IR_NONE : match_reduction(n->b, uncast(n, sum), IR_ADD, &axes);
    if (x == IR_NONE || ir_elements(n->b, x) == 0 || (n->axes && axes != n->axes))
        return IR_NONE;
    int64_t count = ir_elements(n->b, x) / ir_elements(n->b, sum);
    double rounding = n->dtype == DTYPE_F64 ? 0x1p-52 : 0x1p-23;
    if (!(fabs(factor * (double)count - 1) <= rounding))
        return IR_NONE;
    n->axes = axes;
    return x;
}

static IrValue match_square(const Norm *n, IrValue square)
{
    const IrNode *mul = ir_match(n->b, uncast(n, square), IR_MUL);
    return mul && mul->inputs[0] == mul->inputs[1] ? mul->inputs[0] : IR_NONE;
}

static bool is_mean_of(Norm *n, IrValue mean, IrValue x)
{
    IrValue found = match_mean(n, mean);
    return found != IR_NONE && uncast(n, found) == uncast(n, x);
}

/* x - mean(x) -> x */
static IrValue match_centred(Norm *n, IrValue centred)
{
    const IrNode *sub = ir_match(n->b, centred, IR_SUB);
    return sub && is_mean_of(n, sub->inputs[1], sub->inputs[0]) ? sub->inputs[0] : IR_NONE;
}

/* mean(x^2) - mean(x)^2, perhaps kept from falling below zero. */
static bool match_moments(Norm *n, IrValue variance)
{
    double least;
    IrValue clipped = match_with_number(n->b, ir_node(n->b, variance), IR_MAX, &least);
    const IrNode *sub =
        ir_match(n->b, clipped != IR_NONE && least == 0 ? clipped : variance, IR_SUB);
    if (!sub)
        return false;
    n->x = match_square(n, match_mean(n, sub->inputs[0]));
    n->mean = match_square(n, sub->inputs[1]);
    return n->x != IR_NONE && is_mean_of(n, n->mean, n->x);
}

/* A mean square or a variance, plus epsilon. */
static bool match_spread(Norm *n, IrValue spread)
{
    IrValue variance = match_with_number(n->b, ir_node(n->b, spread), IR_ADD, &n->epsilon);
    if (variance == IR_NONE)
        return false;
    n->squared = match_square(n, match_mean(n, variance));
    if (n->squared == IR_NONE)
        return match_moments(n, variance);
    n->x = match_centred(n, n->squared);
    n->mean = n->x == IR_NONE ? IR_NONE : ir_node(n->b, n->squared)->inputs[1];
    return true;
}

static bool match_power(Norm *n, IrValue power, double exponent)
{
    const IrNode *node = ir_node(n->b, uncast(n, power));
    bool is_power = node->op == IR_POW ? match_equals(n->b, node->inputs[1], exponent)
                                       : node->op == IR_SQRT && exponent == 0.5;
    n->axes = 0;
    return is_power && match_spread(n, uncast(n, node->inputs[0]));
}

static bool match_inverse(Norm *n, IrValue inverse)
{
    IrValue root = match_reciprocal(n->b, uncast(n, inverse));
    return root == IR_NONE ? match_power(n, inverse, -0.5) : match_power(n, root, 0.5);
}

/* The inverse deviation, perhaps times a gain. */
static bool match_scale(Norm *n, IrValue scale)
{
    const IrNode *node = ir_node(n->b, scale);
    if (match_inverse(n, scale))
        return true;
    for (int side = 0; side < 2; side++) {
        if (node->op == IR_MUL
                ? match_inverse(n, node->inputs[side])
                : node->op == IR_DIV && side == 1 && match_power(n, node->inputs[1], 0.5)) {
            n->gain = node->inputs[1 - side];
            return true;
        }
    }
    return false;
}

static Norm start(const IrBuilder *b, const IrNode *node)
{
    return (Norm){b, node->type.dtype, .gain = IR_NONE};
}

static IrValue emit_norm(IrBuilder *b, const Norm *n, IrValue x, bool is_centred)
{
    IrValue y = ir_norm(b, x, n->axes, n->epsilon, is_centred);
    return n->gain == IR_NONE ? y : ir_binary(b, IR_MUL, y, n->gain);
}

/* d / deviation or d * scale, where d is what was squared, or x - mean(x). */
IrValue recognise_norm(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    for (int side = 0; side < (node->op == IR_MUL ? 2 : 1); side++) {
        Norm n = start(b, node);
        IrValue d = node->inputs[side], other = node->inputs[1 - side];
        if (!(node->op == IR_MUL ? match_scale(&n, other) : match_power(&n, other, 0.5)))
            continue;
        IrValue x = match_centred(&n, d);
        if (x != IR_NONE && n.x != IR_NONE && uncast(&n, x) == uncast(&n, n.x) &&
            MATCH_CLAIM(b, node, rewriter, x, n.gain))
            return emit_norm(b, &n, x, true);
        if (n.squared != IR_NONE && uncast(&n, d) == uncast(&n, n.squared) &&
            MATCH_CLAIM(b, node, rewriter, d, n.gain))
            return emit_norm(b, &n, d, false);
    }
    return IR_NONE;
}

static bool is_product_of(const IrBuilder *b, IrValue product, IrValue x, IrValue y)
{
    const IrNode *mul = ir_match(b, product, IR_MUL);
    return mul && ((mul->inputs[0] == x && mul->inputs[1] == y) ||
                   (mul->inputs[0] == y && mul->inputs[1] == x));
}

/* x * scale + (shift - mean(x) * scale), as TensorFlow has it. */
IrValue recognise_folded_norm(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    for (int i = 0; i < 4; i++) {
        const IrNode *scaled = ir_match(b, node->inputs[i / 2], IR_MUL);
        const IrNode *offset = ir_match(b, node->inputs[1 - i / 2], IR_SUB);
        if (!scaled || !offset)
            continue;
        Norm n = start(b, node);
        IrValue x = scaled->inputs[i % 2], scale = scaled->inputs[1 - i % 2];
        if (match_scale(&n, scale) && n.x == x &&
            is_product_of(b, offset->inputs[1], n.mean, scale) &&
            MATCH_CLAIM(b, node, rewriter, x, n.gain, offset->inputs[0]))
            return ir_binary(b, IR_ADD, emit_norm(b, &n, x, true), offset->inputs[0]);
    }
    return IR_NONE;
}
