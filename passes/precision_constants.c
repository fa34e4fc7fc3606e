/* Weights stay recipes, so their range is bounded from what they are made of, and a recipe is
 * evaluated here only if that bound is too loose. */
#include "passes/precision_constants.h"

#include <math.h>
#include <stdlib.h>

#include "ir/factors.h"
#include "ir/interpreter.h"
#include "passes/decompose.h"
#include "passes/packing.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

/* How far into a recipe it is worth looking. */
enum { MAX_STEPS = 8 };

enum { MAGNITUDE_BITS = 0x7fffffff, INFINITY_BITS = 0x7f800000 };

/* The largest finite magnitude. Magnitudes are ordered as their bits are. */
static double peak_of(const char *data, int64_t count)
{
    int32_t peak = 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, data + i * (int64_t)sizeof bits, sizeof bits);
        bits &= MAGNITUDE_BITS;
        bits &= -(bits < INFINITY_BITS);
        peak = bits > peak ? bits : peak;
    }
    return scalar_to_double((Scalar){DTYPE_F32, (uint64_t)peak});
}

/* Gives the finite element of the largest magnitude. */
static double evaluate_peak(IrBuilder *b, IrValue x)
{
    float *data = malloc((size_t)ir_type_bytes(&ir_node(b, x)->type) + 1), peak = 0;
    int64_t count = ir_elements(b, x);
    if (!data)
        error_no_memory(b->error);
    else if (ir_evaluate_constant(b->graph, x, data, b->error))
        for (int64_t i = 0; i < count; i++)
            peak = isfinite(data[i]) && fabsf(data[i]) > fabsf(peak) ? data[i] : peak;
    free(data);
    return peak;
}

/* Whether it has just the values of its input, so that the two have one range. */
static bool only_rearranges(const IrNode *node)
{
    return ir_has_trait(node, IR_VIEW) && node->op != IR_PAD && node->op != IR_SLICE;
}

static bool is_small_integer(DType dtype)
{
    return dtype_size(dtype) == 1 && !dtype_is_float(dtype);
}

/* No finite element is larger than this, but for the rounding of products. */
static double bound(IrBuilder *b, IrValue x, int steps)
{
    const IrNode *node = ir_node(b, x);
    if (node->op == IR_CONSTANT)
        return peak_of(node->data, ir_elements(b, x));
    if (steps && node->op == IR_MUL) {
        double first = bound(b, node->inputs[0], steps / 2);
        return first * bound(b, node->inputs[1], steps / 2);
    }
    if (steps && node->op == IR_SUB) {
        double first = bound(b, node->inputs[0], steps / 2);
        return first + bound(b, node->inputs[1], steps / 2);
    }
    if (node->op == IR_CAST && is_small_integer(ir_dtype(b, node->inputs[0])))
        return UINT8_MAX;
    if (steps && only_rearranges(node))
        return bound(b, node->inputs[0], steps - 1);
    return fabs(evaluate_peak(b, x));
}

static double largest_finite(DType format)
{
    return format == DTYPE_F16 ? 0x1.ffcp15 : format == DTYPE_BF16 ? 0x1.fep127 : 0x1.ffcp127;
}

/* Infinities are kept, since the model has them too. */
static IrValue clamp(IrBuilder *b, IrValue x, double largest)
{
    IrValue is_finite = ir_binary_number(b, IR_LT, ir_unary(b, IR_ABS, x), INFINITY);
    IrValue clamped = ir_binary_number(b, IR_MIN, x, largest);
    return ir_select(b, is_finite, ir_binary_number(b, IR_MAX, clamped, -largest), x);
}

static IrValue narrow_in_range(IrBuilder *b, IrValue x, DType format)
{
    double largest = largest_finite(format);
    if (ir_node(b, x)->is_absent || bound(b, x, MAX_STEPS) <= largest)
        return ir_cast(b, x, format);
    double peak = evaluate_peak(b, x);
    if (isfinite(scalar_to_double(scalar_from_double(format, peak))))
        return ir_cast(b, x, format);
    if (format != DTYPE_F16)
        return ir_cast(b, clamp(b, x, largest), format);
    return ir_fail(b,
                   "its constant operand holds %g, which overflows f16 (at most %g); use "
                   "--precision bf16, which has the range of f32",
                   peak, largest);
}

/* Views come after the cast: kernels read through those that repeat elements, and the others then
 * move fewer bytes. */
static IrValue narrow_under_views(IrBuilder *b, IrValue x, DType format, int steps)
{
    const IrNode *node = ir_node(b, x);
    if (!steps || !only_rearranges(node))
        return narrow_in_range(b, x, format);
    IrValue source = narrow_under_views(b, node->inputs[0], format, steps - 1);
    return rewrite_with_inputs(b, node, &source);
}

/* A scalar is folded, because it may be the fill of a pad. */
IrValue precision_narrow_constant(IrBuilder *b, IrValue x, DType format)
{
    IrValue narrow = narrow_under_views(b, x, format, MAX_STEPS);
    if (ir_rank(b, x) == 0 && !ir_node(b, x)->is_absent)
        ir_constant_data(b, narrow);
    return narrow;
}

/* The constant that the device will compute from copied bytes, or IR_NONE. */
static IrValue recipe_of_kept(IrBuilder *b, IrValue x, int *steps)
{
    const IrNode *node = ir_node(b, x);
    if (node->is_constant)
        return x;
    if (--*steps < 0 || !(ir_has_trait(node, IR_VIEW | IR_ELEMENTWISE) || node->op == IR_GATHER))
        return IR_NONE;
    IrValue inputs[SCALAR_MAX_OPERANDS] = {IR_NONE};
    for (int i = 0; i < node->input_count; i++) {
        if ((inputs[i] = recipe_of_kept(b, node->inputs[i], steps)) == IR_NONE)
            return IR_NONE;
    }
    return node->op == IR_COPY ? inputs[0] : rewrite_with_inputs(b, node, inputs);
}

void precision_check_kept(IrBuilder *b, IrValue x, DType format)
{
    IrValue recipe =
        format == DTYPE_F16 ? recipe_of_kept(b, x, &(int){PASS_MAX_KEPT_STEPS}) : IR_NONE;
    if (recipe != IR_NONE && ir_is_constant(b, recipe))
        narrow_in_range(b, recipe, format);
}

void precision_check_scaled(IrBuilder *b, const IrNode *matmul, DType format)
{
    Factors factors = ir_factors(b->graph->nodes.items, matmul);
    for (int side = 0; side < 2 && format == DTYPE_F16 && !factors_are_sparse(&factors); side++) {
        IrValue x = matmul->inputs[side];
        if (!factors_are_scaled(&factors, side) || !ir_is_constant(b, x))
            continue;
        x = packing_unpack(b, x, ir_rank(b, x) - 1 - side);
        precision_check_kept(b, decompose_scaling(b, matmul, side, x), format);
    }
}
