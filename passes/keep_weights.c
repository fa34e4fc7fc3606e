/* Keep weights: where a product's operand or a gather's table is a constant that is made from
 * bytes, such as weights of 8 or 4 bits with their scales, the program holds the bytes and the
 * device does the rest.
 *
 * A product takes dequantized weights as they were, with their scales. Any other recipe runs on the
 * lanes. A copy is never a constant, so one between the bytes and their recipe ends the folding
 * there. */
#include "ir/types.h"
#include "passes/decompose.h"
#include "passes/dequantized.h"
#include "passes/match.h"
#include "passes/rewrite.h"

/* Whether a value is bytes that are stored as they are: neither widened nor unpacked. */
static bool is_plain_bytes(const IrBuilder *b, IrValue x)
{
    const IrNode *node = ir_node(b, x);
    if (dtype_size(node->type.dtype) != 1 || node->type.dtype == DTYPE_BOOL)
        return false;
    while (ir_has_trait(node, IR_VIEW) && node->op != IR_BROADCAST)
        node = ir_node(b, node->inputs[0]);
    return node->op == IR_CONSTANT || node->op == IR_CAST;
}

/* Returns `x` if no such bytes go into it. */
static IrValue compute_on_device(IrBuilder *b, IrValue x, int *steps)
{
    const IrNode *node = ir_node(b, x);
    if (!node->is_constant || ir_type_bytes(&node->type) < PASS_MIN_KEPT_BYTES || --*steps < 0)
        return x;
    if (is_plain_bytes(b, x))
        return ir_unary(b, IR_COPY, x);
    if (!ir_has_trait(node, IR_VIEW | IR_ELEMENTWISE) && node->op != IR_GATHER)
        return x;
    IrValue inputs[SCALAR_MAX_OPERANDS];
    bool has_changed = false;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = compute_on_device(b, node->inputs[i], steps);
        has_changed |= inputs[i] != node->inputs[i];
    }
    return has_changed ? rewrite_with_inputs(b, node, inputs) : x;
}

static IrValue keep_operands(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    if (node->is_constant || !match_is_plain_product(b, node) ||
        dtype_size(ir_dtype(b, node->inputs[0])) == 1)
        return IR_NONE;
    IrValue inputs[2];
    for (int i = 0; i < 2; i++)
        inputs[i] = compute_on_device(b, node->inputs[i], &(int){PASS_MAX_KEPT_STEPS});
    bool has_changed = inputs[0] != node->inputs[0] || inputs[1] != node->inputs[1];
    return has_changed ? rewrite_with_inputs(b, node, inputs) : IR_NONE;
}

/* The node that every element of `x` comes from, through views. */
static const IrNode *source_of(const IrBuilder *b, IrValue x)
{
    const IrNode *node = ir_node(b, x);
    while (ir_has_trait(node, IR_VIEW) && node->op != IR_PAD)
        node = ir_node(b, node->inputs[0]);
    return node;
}

/* Fields that were masked out of bytes get the type of their width, so that they are packed again.
 */
static IrValue with_own_width(IrBuilder *b, IrValue q)
{
    const IrNode *node = source_of(b, q);
    Scalar mask;
    if (node->op != IR_AND || node->type.dtype != DTYPE_U8 ||
        !ir_is_uniform(b, node->inputs[1], &mask) || mask.bits > low_bits(4))
        return q;
    return ir_cast(b, q, mask.bits > low_bits(2) ? DTYPE_U4 : DTYPE_U2);
}

/* Unsigned values around the middle of their range become signed ones, without a zero point. */
static void drop_middle(IrBuilder *b, Dequantized *found)
{
    static const DType types[][2] = {
        {DTYPE_U8, DTYPE_I8}, {DTYPE_U4, DTYPE_I4}, {DTYPE_U2, DTYPE_I2}};
    Scalar zero;
    if (found->zero == IR_NONE || !ir_is_uniform(b, found->zero, &zero))
        return;
    for (int i = 0; i < COUNT_OF(types); i++) {
        double middle = 1 << (dtype_bits(types[i][0]) - 1);
        if (ir_dtype(b, found->q) != types[i][0] || scalar_to_double(zero) != middle)
            continue;
        IrValue centred = ir_binary_number(b, IR_SUB, ir_cast(b, found->q, DTYPE_I16), middle);
        found->q = ir_cast(b, centred, types[i][1]);
        found->zero = IR_NONE;
    }
}

/* In the type that the model stores it in, with an element for each of `count` blocks. */
static IrValue as_extra(IrBuilder *b, IrValue x, int rank, int axis, int64_t count)
{
    if (x == IR_NONE)
        return x;
    const IrNode *node = source_of(b, x);
    DType stored = node->op == IR_CAST ? ir_dtype(b, node->inputs[0]) : DTYPE_NONE;
    if (ir_dtype(b, x) == DTYPE_F32 && dtype_is_wide(stored))
        x = ir_cast(b, x, stored);
    Shape shape = ir_shape(b, x = ir_raise_rank(b, x, rank));
    shape.dims[axis] = count;
    return ir_broadcast(b, x, shape);
}

static bool match_weights(IrBuilder *b, IrValue x, Dequantized *found)
{
    return ir_is_constant(b, x) && dtype_is_wide(ir_dtype(b, x)) &&
           ir_elements(b, x) >= PASS_MIN_KEPT_BYTES && dequantized_match(b, x, found);
}

static IrValue scale_in_matmul(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    if (node->is_constant || !match_is_plain_product(b, node) || ir_useful_share(node).whole)
        return IR_NONE;
    int side = ir_is_constant(b, node->inputs[1]), rank = node->type.shape.rank;
    int axis = rank - 1 - side;
    Dequantized found;
    if (!match_weights(b, node->inputs[side], &found) || (found.block > 1 && found.axis != axis))
        return IR_NONE;
    found.q = with_own_width(b, found.q);
    drop_middle(b, &found);
    int64_t count = max_i64(ir_dim(b, found.scale, axis), ir_dim(b, found.zero, axis));
    IrScaled sides[] = {ir_unscaled(node->inputs[0]), ir_unscaled(node->inputs[1])};
    sides[side] = (IrScaled){found.q, as_extra(b, found.scale, rank, axis, count),
                             .block = count > 1 ? found.block : ir_dim(b, found.q, axis)};
    sides[side].zero = as_extra(b, found.zero, rank, axis, count);
    return ir_scaled_matmul(b, sides[0], sides[1]);
}

/* Only a matmul has scales, so the conv becomes one now. */
static IrValue scale_in_conv(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    if (node->is_constant || !ir_elements(b, node->inputs[0]) ||
        !match_weights(b, node->inputs[1], &(Dequantized){0}))
        return IR_NONE;
    const IrNode *product = ir_node(b, decompose_conv(b, node, (Share){0}));
    product = product->op == IR_RESHAPE ? ir_node(b, product->inputs[0]) : product;
    IrValue scaled = scale_in_matmul(b, product, rewriter);
    return scaled == IR_NONE ? IR_NONE : ir_reshape(b, scaled, node->type.shape);
}

/* Gathers from the bytes that `table` is made of, and then does to them what made it. That works
 * for a chain of ops whose other operands are single values. Otherwise gives IR_NONE. */
static IrValue gather_first(IrBuilder *b, const IrNode *gather, IrValue table, int steps)
{
    const IrNode *node = ir_node(b, table);
    if (is_plain_bytes(b, table)) {
        table = ir_reshape(b, table, ir_shape(b, gather->inputs[0]));
        return rewrite_with_inputs(b, gather, (IrValue[]){table, gather->inputs[1]});
    }
    if (steps == 0 || (node->op != IR_RESHAPE && !ir_has_trait(node, IR_ELEMENTWISE)))
        return IR_NONE;
    IrValue inputs[SCALAR_MAX_OPERANDS] = {IR_NONE};
    for (int i = 1; i < node->input_count; i++) {
        if (ir_elements(b, node->inputs[i]) != 1)
            return IR_NONE;
        inputs[i] = ir_reshape(b, node->inputs[i], (Shape){0});
    }
    inputs[0] = gather_first(b, gather, node->inputs[0], steps - 1);
    return inputs[0] == IR_NONE || node->op == IR_RESHAPE ? inputs[0]
                                                          : rewrite_with_inputs(b, node, inputs);
}

static IrValue keep_table(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    IrValue table = node->inputs[0];
    bool is_widened = ir_is_constant(b, table) && dtype_size(node->type.dtype) > 1;
    return is_widened && !node->is_constant && ir_elements(b, table) >= PASS_MIN_KEPT_BYTES
               ? gather_first(b, node, table, PASS_MAX_KEPT_STEPS)
               : IR_NONE;
}

static const Rule rules[] = {{IR_MATMUL, scale_in_matmul},
                             {IR_CONV, scale_in_conv},
                             {IR_MATMUL, keep_operands},
                             {IR_CONV, keep_operands},
                             {IR_GATHER, keep_table}};

bool pass_keep_weights(IrModule *module, const PassContext *context, Error *error)
{
    (void)context;
    return rewrite_once(module->graph, rules, COUNT_OF(rules), NULL, error);
}
