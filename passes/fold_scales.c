/* Fold scales: a multiplication of activations by a number moves to where it costs nothing. That is
 * a factor that is constant or smaller, the bias of a product, with which it makes a muladd, or
 * weights. Divisions become multiplications. Rounding changes. */
#include <math.h>

#include "ir/types.h"
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/sensitivity.h"

enum { MAX_STEPS = 24, MAX_DIVISORS = 4096 };

typedef struct {
    const Rewriter *rewriter;
    double factor;
    int steps;
} Fold;

/* Applied earlier, such a factor makes nothing overflow, and costs f16 little of its range. */
static bool may_move(double factor)
{
    return fabs(factor) >= 0x1p-4 && fabs(factor) <= 1;
}

static bool has_safe_reciprocal(double divisor)
{
    return fabs(divisor) >= 0x1p-64 && fabs(divisor) <= 0x1p64;
}

/* Emits a node like `node`, with its origins too. */
static IrValue replace_inputs(IrBuilder *b, const IrNode *node, const IrValue *inputs)
{
    IrOrigins origins = b->origins;
    b->origins = node->origins;
    ir_add_origins(b, origins);
    IrValue value = rewrite_with_inputs(b, node, inputs);
    b->origins = origins;
    return value;
}

static IrValue replace_input(IrBuilder *b, const IrNode *node, int index, IrValue input)
{
    IrValue inputs[2] = {node->inputs[0], node->inputs[node->input_count - 1]};
    inputs[index] = input;
    return input == IR_NONE ? IR_NONE : replace_inputs(b, node, inputs);
}

static IrValue scale(IrBuilder *b, const Fold *fold, IrValue x)
{
    return ir_binary_number(b, IR_MUL, x, fold->factor);
}

static IrValue absorb(IrBuilder *b, Fold *fold, IrValue x);

static IrValue absorb_in_either(IrBuilder *b, Fold *fold, const IrNode *node)
{
    IrValue value = IR_NONE;
    for (int i = 0; i < 2 && value == IR_NONE; i++)
        value = replace_input(b, node, i, absorb(b, fold, node->inputs[i]));
    return value;
}

static IrValue absorb_in_mul(IrBuilder *b, Fold *fold, const IrNode *node)
{
    for (int i = 1; i >= 0; i--) {
        IrValue x = node->inputs[i];
        if (ir_is_constant(b, x) || ir_elements(b, x) < shape_elements(&node->type.shape))
            return replace_input(b, node, i, scale(b, fold, x));
    }
    return absorb_in_either(b, fold, node);
}

static bool is_bias_of(const IrNode *bias, const IrNode *product)
{
    return bias->is_constant && (product->op == IR_MATMUL || product->op == IR_CONV);
}

/* Scaling the terms of any other sum could spoil a subtraction that was exact. */
static IrValue absorb_in_sum(IrBuilder *b, Fold *fold, const IrNode *node)
{
    IrValue terms[2];
    for (int i = 0; i < 2; i++) {
        const IrNode *term = ir_node(b, node->inputs[i]), *other = ir_node(b, node->inputs[1 - i]);
        terms[i] = is_bias_of(term, other) || is_bias_of(other, term)
                       ? scale(b, fold, node->inputs[i])
                       : absorb(b, fold, node->inputs[i]);
        if (terms[i] == IR_NONE)
            return IR_NONE;
    }
    return replace_inputs(b, node, terms);
}

static bool keeps_its_type(const IrBuilder *b, const IrNode *product)
{
    return match_is_plain_product(b, product) &&
           ir_dtype(b, product->inputs[0]) == product->type.dtype;
}

/* Weights that another node reads too would be in the program twice. */
static IrValue absorb_in_product(IrBuilder *b, Fold *fold, const IrNode *node)
{
    if (!keeps_its_type(b, node))
        return IR_NONE;
    for (int i = 0; i < 2; i++) {
        IrValue x = node->inputs[i];
        if (ir_is_constant(b, x) && !rewrite_is_shared(fold->rewriter, x) &&
            !ir_match(b, x, IR_BROADCAST))
            return replace_input(b, node, i, scale(b, fold, x));
    }
    return absorb_in_either(b, fold, node);
}

/* x times the factor with no more operations than x, or IR_NONE. */
static IrValue absorb(IrBuilder *b, Fold *fold, IrValue x)
{
    const IrNode *node = ir_node(b, x);
    if (node->is_constant || --fold->steps < 0 || rewrite_is_shared(fold->rewriter, x) ||
        node->depth != b->graph->scope.depth)
        return IR_NONE;
    switch (node->op) {
    case IR_RESHAPE:
    case IR_TRANSPOSE:
    case IR_BROADCAST: return replace_input(b, node, 0, absorb(b, fold, node->inputs[0]));
    case IR_MUL: return absorb_in_mul(b, fold, node);
    case IR_ADD:
    case IR_SUB: return absorb_in_sum(b, fold, node);
    case IR_MATMUL:
    case IR_CONV: return absorb_in_product(b, fold, node);
    default: return IR_NONE;
    }
}

static IrValue fold_into(IrBuilder *b, const Rewriter *rewriter, IrValue x, double factor)
{
    return may_move(factor) ? absorb(b, &(Fold){rewriter, factor, MAX_STEPS}, x) : IR_NONE;
}

static IrValue fold_scale(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    double factor;
    IrValue x = match_scaled(b, node, &factor);
    if (x == IR_NONE || ir_elements(b, x) != shape_elements(&node->type.shape))
        return IR_NONE;
    IrValue scaled = fold_into(b, rewriter, x, factor);
    return scaled == IR_NONE ? IR_NONE : ir_reshape(b, scaled, node->type.shape);
}

/* A square root is never so small or so large that its reciprocal is denormal or overflows. */
static bool inverts_safely(IrBuilder *b, IrValue divisor)
{
    double number;
    const IrNode *node = ir_node(b, divisor);
    IrValue inner = match_with_number(b, node, IR_MAX, &number);
    if (inner == IR_NONE)
        inner = match_with_number(b, node, IR_ADD, &number);
    if (node->op == IR_SQRT ||
        (ir_match(b, inner, IR_SQRT) && number > 0 && has_safe_reciprocal(number)))
        return true;
    if (node->op != IR_CONSTANT || !node->data || ir_elements(b, divisor) > MAX_DIVISORS)
        return false;
    bool is_safe = true;
    for (int64_t i = 0; i < ir_elements(b, divisor); i++)
        is_safe &= has_safe_reciprocal(scalar_load_double(node->type.dtype, node->data, i));
    return is_safe;
}

/* x / d -> x * (1 / d), where d is repeated at least twice. */
static IrValue multiply_by_reciprocal(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    IrValue divisor = node->inputs[1];
    if (ir_elements(b, divisor) == shape_elements(&node->type.shape) || !inverts_safely(b, divisor))
        return IR_NONE;
    return ir_binary(b, IR_MUL, node->inputs[0], rewrite_reciprocal(b, divisor));
}

/* The scale of an operand that could not absorb it goes to the other operand. It never goes to the
 * result, since it may be what keeps that from overflowing. */
static IrValue move_across_product(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    if (!keeps_its_type(b, node) || ir_is_constant(b, node->inputs[0]) ||
        ir_is_constant(b, node->inputs[1]))
        return IR_NONE;
    for (int i = 0; i < 2; i++) {
        double factor;
        const IrNode *mul = ir_node(b, node->inputs[i]);
        IrValue operands[2];
        operands[i] = match_scaled(b, mul, &factor);
        Shape shape = ir_shape(b, operands[i]);
        if (operands[i] == IR_NONE || !may_move(factor) ||
            rewrite_is_shared(rewriter, node->inputs[i]) || !shape_equal(&shape, &mul->type.shape))
            continue;
        IrOrigins origins = b->origins;
        ir_add_origins(b, mul->origins);
        if ((operands[1 - i] = fold_into(b, rewriter, node->inputs[1 - i], factor)) != IR_NONE)
            return rewrite_with_inputs(b, node, operands);
        b->origins = origins;
    }
    return IR_NONE;
}

bool pass_fold_scales(IrModule *module, const PassContext *context, Error *error)
{
    static const Rule rules[] = {{IR_MUL, fold_scale},
                                 {IR_DIV, fold_scale},
                                 {IR_DIV, multiply_by_reciprocal},
                                 {IR_MATMUL, move_across_product}};
    /* An operand without its scale might not fit f16. */
    int count = COUNT_OF(rules) - precision_mentions(&context->precision, PRECISION_F16);
    return sensitivity_rewrite(module->graph, rules, count, error);
}
