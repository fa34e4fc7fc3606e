/* Folds a scale or a shift of each channel, which is what a batch norm is, into the conv before it:
 *
 *     (conv(x, w) + bias) * s -> conv(x, w * s) + bias * s
 *     (conv(x, w) + bias) + t -> conv(x, w) + (bias + t)
 *
 * One op on activations goes away, and the new constants are recipes. Rounding changes. */
#include <math.h>

#include "passes/pass.h"
#include "passes/simplify.h"

/* transpose(conv + bias), where the bias and the transpose may be missing. */
typedef struct {
    IrValue conv, bias;
    const IrNode *transpose;
    IrOrigins bias_origins;
} ConvChain;

/* Whether `x` is a constant that varies along `axis` at most. */
static bool is_per_channel(const IrBuilder *b, IrValue x, int axis, int64_t channels)
{
    int64_t count = ir_elements(b, x);
    return ir_is_constant(b, x) &&
           (count == 1 || (count == channels && ir_dim(b, x, axis) == count));
}

static bool match_chain(const IrBuilder *b, IrValue x, const Rewriter *rewriter, ConvChain *chain)
{
    *chain = (ConvChain){.bias = IR_NONE, .transpose = ir_match(b, x, IR_TRANSPOSE)};
    if (chain->transpose && !rewrite_is_shared(rewriter, x))
        x = chain->transpose->inputs[0];
    const IrNode *add = ir_match(b, x, IR_ADD);
    if (add && !rewrite_is_shared(rewriter, x)) {
        x = add->inputs[0];
        chain->bias = add->inputs[1];
        chain->bias_origins = add->origins;
    }
    chain->conv = x;
    const IrNode *conv = ir_match(b, x, IR_CONV);
    if (!conv || rewrite_is_shared(rewriter, x) || !ir_is_constant(b, conv->inputs[1]) ||
        !dtype_is_float(conv->type.dtype) || ir_dtype(b, conv->inputs[1]) != conv->type.dtype)
        return false;
    int last = conv->type.shape.rank - 1;
    return chain->bias == IR_NONE || is_per_channel(b, chain->bias, last, ir_dim(b, x, last));
}

static int channel_axis(const IrBuilder *b, const ConvChain *chain)
{
    int last = ir_rank(b, chain->conv) - 1, axis = last;
    while (chain->transpose && chain->transpose->attributes[0].items[axis] != last)
        axis--;
    return axis;
}

/* A huge scale could overflow the weights, where the model itself stays finite. */
static bool is_moderate(IrBuilder *b, IrValue x)
{
    const double largest = 0x1p24;
    const void *data = ir_node(b, x)->is_absent ? NULL : ir_constant_data(b, x);
    for (int64_t i = 0; data && i < ir_elements(b, x); i++) {
        if (!(fabs(scalar_load_double(ir_dtype(b, x), data, i)) <= largest))
            return false;
    }
    return !error_failed(b->error);
}

static IrValue fold(IrBuilder *b, IrOp op, ConvChain chain, IrValue constant)
{
    const IrNode *conv = ir_node(b, chain.conv);
    IrOrigins origins = b->origins;
    b->origins = conv->origins;
    ir_add_origins(b, chain.bias_origins);
    ir_add_origins(b, origins);
    IrValue vector = ir_reshape(b, constant, SHAPE(ir_elements(b, constant)));
    IrValue x = chain.conv;
    if (op == IR_MUL)
        x = rewrite_with_inputs(
            b, conv, (IrValue[]){conv->inputs[0], ir_binary(b, IR_MUL, conv->inputs[1], vector)});
    if (chain.bias != IR_NONE)
        x = ir_binary(b, IR_ADD, x, ir_binary(b, op, chain.bias, vector));
    return chain.transpose ? ir_transpose(b, x, chain.transpose->attributes[0].items) : x;
}

IrValue simplify_into_conv(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    /* Scaled weights may well leave the range of f16. */
    const PassContext *context = rewrite_context(rewriter);
    if (node->op == IR_MUL && precision_mentions(&context->precision, PRECISION_F16))
        return IR_NONE;
    for (int side = 0; side < 2; side++) {
        IrValue x = node->inputs[side], constant = node->inputs[1 - side];
        ConvChain chain;
        if (!match_chain(b, x, rewriter, &chain) || (node->op == IR_ADD && chain.bias == IR_NONE))
            continue;
        int axis = channel_axis(b, &chain);
        if (is_per_channel(b, constant, axis, ir_dim(b, x, axis)) && is_moderate(b, constant))
            return fold(b, node->op, chain, constant);
    }
    return IR_NONE;
}
