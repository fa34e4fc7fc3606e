/* Rewrites the products of one scaled precision, as quantize_plan.h decides.
 *
 * Weights have a scale for each result. Where a value's quantized form is its only one, each reader
 * that needs the real numbers dequantizes it for itself, since fusion would store a shared copy. */
#include <math.h>

#include "ir/regions.h"
#include "passes/match.h"
#include "passes/narrow.h"
#include "passes/outliers.h"
#include "passes/quantize.h"
#include "passes/quantize_fold.h"
#include "passes/quantize_plan.h"

/* The quantized form of a value of the new graph. */
typedef struct {
    const Grid *grid; /* NULL if it has none */
    IrValue q;
    bool is_only_form;
    NarrowOperand per_token; /* its scale is 0 until it is made */
} Twin;

typedef struct {
    Precision precision;
    const PassContext *context;
    const QuantizedValue *values;
    Arena arena;
    ARRAY(Twin) twins;
    Twin spare; /* stands in after a failure */
} Quantizer;

/* The pointer lasts until the next call. */
static Twin *twin_of(Quantizer *z, IrBuilder *b, IrValue wide)
{
    while (z->twins.count <= wide && !error_failed(b->error)) {
        if (!ARRAY_PUSH(&z->arena, &z->twins, (Twin){0}))
            error_no_memory(b->error);
    }
    z->spare = (Twin){0};
    return error_failed(b->error) ? &z->spare : &z->twins.items[wide];
}

/* What each channel's integers are multiplied by. */
static IrValue steps_of(IrBuilder *b, const Grid *grid, double step)
{
    if (!grid->factors)
        return ir_number(b, DTYPE_F32, step);
    IrValue factors = ir_constant(b, DTYPE_F32, SHAPE(grid->channel_count), grid->factors);
    return ir_binary_number(b, IR_MUL, factors, step);
}

static IrValue inverse_steps(IrBuilder *b, const Grid *grid)
{
    IrValue one = ir_number(b, DTYPE_F32, 1);
    return ir_binary(b, IR_DIV, one, steps_of(b, grid, grid->step));
}

/* Fixed point tells a zero point from a bias by the rounding between them. */
static IrValue quantize(const Quantizer *z, IrBuilder *b, IrValue x, const Grid *grid)
{
    IrValue factor = inverse_steps(b, grid);
    if (grid->zero && pass_has_floats(z->context)) {
        IrValue operands[] = {x, factor, ir_number(b, DTYPE_F32, (double)grid->zero)};
        return ir_saturate(b, ir_elementwise(b, IR_MULADD, operands), grid->dtype);
    }
    x = ir_binary(b, IR_MUL, x, factor);
    if (!pass_has_floats(z->context))
        x = ir_unary(b, IR_ROUND, x);
    if (grid->zero)
        x = ir_binary_number(b, IR_ADD, x, (double)grid->zero);
    return ir_saturate(b, x, grid->dtype);
}

static IrValue dequantize(IrBuilder *b, IrValue q, const Grid *grid)
{
    IrValue x = ir_cast(b, q, DTYPE_F32);
    x = ir_binary(b, IR_MUL, x, steps_of(b, grid, grid->step));
    return grid->zero ? ir_binary(b, IR_ADD, x, steps_of(b, grid, (double)-grid->zero * grid->step))
                      : x;
}

static IrValue quantized_form(Quantizer *z, IrBuilder *b, IrValue x, const Grid *grid)
{
    Twin twin = *twin_of(z, b, x);
    if (twin.grid == grid && ir_scope_sees(&b->graph->scope, b->graph, twin.q))
        return twin.q;
    IrValue q = quantize(z, b, x, grid);
    *twin_of(z, b, x) = (Twin){grid, q, .per_token = twin.per_token};
    return q;
}

/* This stands for the value until its readers have made their own, and is then dead. */
static IrValue keep_only(Quantizer *z, IrBuilder *b, IrValue q, const Grid *grid)
{
    IrValue wide = dequantize(b, q, grid);
    *twin_of(z, b, wide) = (Twin){grid, q, true};
    return wide;
}

static IrValue on_real_operands(Quantizer *z, IrBuilder *b, const IrNode *node)
{
    IrValue *inputs = rewrite_copy_inputs(b, node);
    for (int i = 0; inputs && i < node->input_count; i++) {
        Twin twin = *twin_of(z, b, inputs[i]);
        if (i && node->inputs[i] == node->inputs[i - 1])
            inputs[i] = inputs[i - 1];
        else if (twin.is_only_form)
            inputs[i] = dequantize(b, twin.q, twin.grid);
    }
    return rewrite_with_inputs(b, node, inputs);
}

/* The grid of a carrier's operands, if those have no other form. */
static const Grid *only_grid(Quantizer *z, IrBuilder *b, const IrNode *node)
{
    const Grid *grid = twin_of(z, b, node->inputs[0])->grid;
    for (int i = 0; i < quantize_carried_count(node); i++) {
        const Twin *twin = twin_of(z, b, node->inputs[i]);
        grid = twin->is_only_form && twin->grid == grid ? grid : NULL;
    }
    return grid;
}

static IrValue carry(Quantizer *z, IrBuilder *b, const IrNode *node, const Grid *grid)
{
    bool is_only_form = only_grid(z, b, node) || !ir_has_trait(node, IR_VIEW);
    IrValue *inputs = rewrite_copy_inputs(b, node);
    for (int i = 0; inputs && i < node->input_count; i++) {
        if (node->op != IR_PAD || i == 0)
            inputs[i] = quantized_form(z, b, inputs[i], grid);
        else
            inputs[i] = ir_scalar(b, match_equals(b, inputs[i], 0)
                                         ? scalar_from_int(grid->dtype, grid->zero)
                                         : scalar_lowest(grid->dtype));
    }
    IrValue q = rewrite_with_inputs(b, node, inputs);
    if (is_only_form)
        return keep_only(z, b, q, grid);
    IrValue wide = on_real_operands(z, b, node);
    *twin_of(z, b, wide) = (Twin){grid, q};
    return wide;
}

static NarrowOperand activation(Quantizer *z, IrBuilder *b, IrValue x, const Grid *grid)
{
    NarrowOperand operand = {quantized_form(z, b, x, grid), IR_NONE};
    if (grid->zero)
        operand.zero = ir_number(b, grid->dtype, (double)grid->zero);
    operand.scale = ir_number(b, DTYPE_F32, grid->step);
    return operand;
}

/* The largest magnitude of a row's elements. They give half of the bits that the sums lack. */
static double token_top(const Quantizer *z, const IrBuilder *b, const IrNode *product)
{
    double top = quantize_largest(precision_info[z->precision].elements);
    double terms = (double)ir_dim(b, product->inputs[0], product->type.shape.rank - 1);
    return z->precision == PRECISION_INT8
               ? fmax(fmin(floor(sqrt(grid_sum_limit(z->context) / terms)), top), 1)
               : top;
}

static NarrowOperand per_token(Quantizer *z, IrBuilder *b, const IrNode *product)
{
    IrValue x = product->inputs[0];
    NarrowOperand operand = twin_of(z, b, x)->per_token;
    if (operand.scale && ir_scope_sees(&b->graph->scope, b->graph, operand.q))
        return operand;
    DType dtype = precision_info[z->precision].elements;
    operand.zero = IR_NONE;
    operand.scale = quantize_symmetric_scale(b, x, quantize_summed_axes(product, 0), dtype);
    double growth = quantize_largest(dtype) / token_top(z, b, product);
    if (growth > 1)
        operand.scale = ir_binary_number(b, IR_MUL, operand.scale, growth);
    IrValue inverse = rewrite_reciprocal(b, operand.scale);
    operand.q = ir_saturate(b, ir_binary(b, IR_MUL, x, inverse), dtype);
    return twin_of(z, b, x)->per_token = operand;
}

/* With these the sums fit: the calibrated ones, or for small weights any, though rounding may
 * double those. `other` is NULL for scales by token, with which any must. */
static IrValue least_scales(const Quantizer *z, IrBuilder *b, const IrNode *product, int index,
                            IrValue w, const Grid *other)
{
    double top = other ? quantize_largest(other->dtype) : token_top(z, b, product);
    IrValue sums =
        ir_reduce(b, IR_ADD, ir_unary(b, IR_ABS, w), quantize_summed_axes(product, index));
    IrValue for_any = ir_binary_number(b, IR_MUL, sums, 2 * (top + 1) / grid_sum_limit(z->context));
    if (!other)
        return for_any;
    return ir_binary_number(b, IR_MIN, for_any,
                            grid_least_sum_step(product, z->context, b->error) / other->step);
}

/* Several constants are made from the scale, so it is worked out now if calibration has read the
 * weights anyway. */
static NarrowOperand weights(Quantizer *z, IrBuilder *b, const IrNode *product, int index,
                             const QuantizedValue *plan)
{
    const Grid *other = plan->operands[1 - index];
    IrValue w = product->inputs[index];
    DType dtype = precision_info[z->precision].elements;
    if (other && other->factors)
        w = ir_binary(b, IR_MUL, w,
                      ir_constant(b, DTYPE_F32, SHAPE(other->channel_count, 1), other->factors));
    IrValue scale = quantize_symmetric_scale(b, w, quantize_summed_axes(product, index), dtype);
    if (plan->may_overflow)
        scale = ir_binary(b, IR_MAX, scale, least_scales(z, b, product, index, w, other));
    if (pass_is_calibrated(z->context) && !ir_node(b, w)->is_absent)
        ir_constant_data(b, scale);
    return (NarrowOperand){ir_saturate(b, ir_binary(b, IR_DIV, w, scale), dtype), IR_NONE, scale};
}

/* What a product gives where every position of its input holds `mean`. */
static IrValue respond(IrBuilder *b, const IrNode *product, IrValue mean, IrValue w)
{
    if (product->op == IR_MATMUL)
        return ir_matmul(b, mean, w);
    int rank = product->type.shape.rank;
    int64_t groups = product->attributes[IR_CONV_GROUPS].items[0];
    int64_t depth = ir_dim(b, w, rank - 2), results = ir_dim(b, w, rank - 1);
    w = ir_reduce(b, IR_ADD, w, (1u << (rank - 2)) - 1);
    w = ir_reshape(b, w, SHAPE(depth, groups, results / groups));
    w = ir_transpose(b, w, (int64_t[]){1, 0, 2});
    IrValue sums = ir_matmul(b, ir_reshape(b, mean, SHAPE(groups, 1, depth)), w);
    Shape shape = product->type.shape;
    for (int d = 0; d < rank - 1; d++)
        shape.dims[d] = 1;
    return ir_reshape(b, sums, shape);
}

static IrValue correct_for_mean(IrBuilder *b, const IrNode *node, IrValue mean, const Grid *grid,
                                NarrowOperand w)
{
    IrValue exact = respond(b, node, mean, node->inputs[1]);
    if (grid && grid->factors)
        mean = ir_binary(b, IR_DIV, mean, steps_of(b, grid, 1));
    IrValue sums = respond(b, node, mean, ir_cast(b, w.q, DTYPE_F32));
    return ir_binary(b, IR_SUB, exact, ir_binary(b, IR_MUL, sums, w.scale));
}

static IrValue multiply(Quantizer *z, IrBuilder *b, const IrNode *node, const QuantizedValue *plan)
{
    NarrowOperand operands[2];
    if (plan->may_overflow && z->precision == PRECISION_INT8)
        ir_note(b, "the accumulator is too short for the largest sums, so operands may get fewer "
                   "than 8 bits");
    for (int i = 0; i < 2; i++) {
        if (plan->operands[i])
            operands[i] = activation(z, b, node->inputs[i], plan->operands[i]);
        else if (i == 0 && plan->is_per_token)
            operands[i] = per_token(z, b, node);
        else
            operands[i] = weights(z, b, node, i, plan);
    }
    IrValue result = narrow_product(b, node, operands[0], operands[1]);
    IrValue mean = z->precision == PRECISION_INT16
                       ? IR_NONE
                       : outliers_find_mean(b, node, plan->input, z->context);
    if (mean != IR_NONE)
        result = ir_binary(b, IR_ADD, result,
                           correct_for_mean(b, node, mean, plan->operands[0], operands[1]));
    if (!error_failed(b->error))
        b->graph->nodes.items[result]->range = node->range;
    return result;
}

/* Nothing may stand among a region's own nodes, so their readers quantize them. */
static IrValue lower(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    Quantizer *z = rewrite_context(rewriter);
    const QuantizedValue *plan = &z->values[rewrite_old_value(rewriter)];
    if (node->is_constant || node->op == IR_INPUT || ir_has_trait(node, IR_CONTROL))
        return IR_NONE;
    const Grid *grid = plan->grid;
    if (plan->is_carrier && !grid && (grid = only_grid(z, b, node)) && grid->factors &&
        !ranges_keeps_channels(b->graph, node))
        grid = NULL;
    if (plan->is_carrier && grid)
        return carry(z, b, node, grid);
    IrValue x = plan->is_product ? multiply(z, b, node, plan) : on_real_operands(z, b, node);
    if (!grid || plan->is_exact)
        return pass_has_floats(z->context) && node->type.dtype == DTYPE_F32
                   ? quantize_fold_constants(b, x, rewriter)
                   : x;
    if (!pass_has_floats(z->context))
        return keep_only(z, b, quantize(z, b, x, grid), grid);
    IrValue factor = inverse_steps(b, grid);
    return keep_only(
        z, b, quantize_folding(b, x, factor, (double)grid->zero, grid->dtype, rewriter), grid);
}

bool quantize_scaled(IrGraph *graph, Precision precision, const PassContext *context, Error *error)
{
    static const Rule rule = {RULE_ANY_OP, lower};
    Quantizer quantizer = {precision, context}, *z = &quantizer;
    z->values = quantize_plan(graph, precision, context, &z->arena, error);
    bool ok = z->values && rewrite_once(graph, &rule, 1, z, error);
    arena_free(&z->arena);
    return ok;
}
