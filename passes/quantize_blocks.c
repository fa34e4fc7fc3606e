/* Rewrites the products whose scales lie along the sum, and so are operands of the product.
 *
 * Activations are quantized too only where the matrix unit has the format. Otherwise it converts
 * the weights as it loads them, and the pass `precision` gives the activations 16 bits. */
#include <math.h>

#include "ir/regions.h"
#include "passes/decompose.h"
#include "passes/outliers.h"
#include "passes/packing.h"
#include "passes/quantize.h"
#include "passes/rewrite.h"
#include "targets/format.h"

/* With fewer terms, as in a depthwise conv, the scales would take back most of what is saved. */
enum { LEAST_DEPTH = 16 };
enum { F32_EXPONENT_BITS = 0x7f800000 };

typedef struct {
    IrScaled operand;
    IrValue factor; /* of the whole tensor, or IR_NONE */
} Blocked;

static bool is_blocked(const IrBuilder *b, const IrNode *node, const PassContext *context)
{
    Precision precision = precision_of_node(&context->precision, node);
    if (!quantize_is_candidate(b->graph, node) ||
        (precision_info[precision].kind != PRECISION_BLOCKED &&
         !quantize_is_for_weights(context->target, precision)))
        return false;
    int last = node->type.shape.rank - 1;
    IrValue right = node->inputs[1];
    int64_t depth = node->op == IR_CONV ? ir_elements(b, right) / ir_dim(b, right, last)
                                        : ir_dim(b, right, last - 1);
    return depth >= LEAST_DEPTH && (ir_is_constant(b, node->inputs[0]) || ir_is_constant(b, right));
}

static IrValue conv_as_matmul(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    return is_blocked(b, node, rewrite_context(rewriter)) ? decompose_conv(b, node, (Share){0})
                                                          : IR_NONE;
}

/* Pads an axis with zeros to whole blocks, and makes it two: blocks, and places in them. */
static IrValue split_blocks(IrBuilder *b, IrValue x, int axis, int64_t block)
{
    int64_t depth = ir_dim(b, x, axis);
    x = ir_pad_axis(b, x, axis, 0, round_up(depth, block) - depth, (Scalar){DTYPE_F32});
    Shape runs = packing_runs(ir_shape(b, x), axis, block);
    return ir_reshape(b, x, SHAPE(runs.dims[0] * runs.dims[1], block, runs.dims[3]));
}

enum { PLACES = 1 << 1 }; /* that axis of the split tensor */

/* The element of the largest magnitude takes the lowest integer, whatever its sign, so that every
 * integer is used. */
static IrValue integer_scales(IrBuilder *b, IrValue blocks, const PrecisionInfo *format)
{
    IrValue high = ir_reduce(b, IR_MAX, blocks, PLACES), low = ir_reduce(b, IR_MIN, blocks, PLACES);
    IrValue extreme = ir_select(b, ir_binary(b, IR_LT, high, ir_unary(b, IR_NEG, low)), low, high);
    double lowest = scalar_to_double(scalar_lowest(format->elements));
    IrValue scales = ir_binary_number(b, IR_DIV, extreme, lowest);
    IrValue is_tiny = ir_binary_number(b, IR_LT, ir_unary(b, IR_ABS, scales), 0x1p-126);
    return ir_cast(b, ir_select(b, is_tiny, ir_number(b, DTYPE_F32, 1), scales), format->scales);
}

/* The OCP Microscaling Formats' rule: the power of two at or below the peak, over the largest
 * power of two that the elements have. */
static IrValue power_scales(IrBuilder *b, IrValue blocks, const PrecisionInfo *format)
{
    int exponent;
    frexp(quantize_largest(format->elements), &exponent);
    IrValue bits = ir_bitcast(b, quantize_peaks(b, blocks, PLACES), DTYPE_I32);
    IrValue power = ir_bitcast(b, ir_binary_number(b, IR_AND, bits, F32_EXPONENT_BITS), DTYPE_F32);
    power = ir_binary_number(b, IR_MUL, power, ldexp(1, 1 - exponent));
    return ir_cast(b, ir_binary_number(b, IR_MAX, power, 0x1p-126), format->scales);
}

/* NVFP4 has a factor for the tensor, which brings its blocks' scales into the range of e4m3. */
static IrValue tensor_factor(IrBuilder *b, IrValue x, const PrecisionInfo *format,
                             const PassContext *context)
{
    double top = quantize_largest(format->elements) * quantize_largest(format->scales);
    if (!ir_is_constant(b, x)) {
        const ValueRange *range = ranges_of_node(context->ranges, ir_node(b, x));
        double peak = range && pass_is_calibrated(context) ? range_peak(range) : 0;
        return ir_number(b, DTYPE_F32, peak > 0x1p-100 ? 2 * peak / top : 1);
    }
    IrValue rows = ir_reshape(b, ir_cast(b, x, DTYPE_F32),
                              SHAPE(ir_elements(b, x) / ir_dim(b, x, ir_rank(b, x) - 1),
                                    ir_dim(b, x, ir_rank(b, x) - 1)));
    IrValue peak = ir_reshape(b, quantize_peaks(b, quantize_peaks(b, rows, 1), 2), (Shape){0});
    IrValue factor = ir_binary_number(b, IR_MAX, ir_binary_number(b, IR_DIV, peak, top), 0x1p-100);
    if (!ir_node(b, x)->is_absent)
        ir_constant_data(b, factor);
    return factor;
}

static IrValue fraction_scales(IrBuilder *b, IrValue blocks, const PrecisionInfo *format)
{
    const double least = 0x1p-9; /* of e4m3 */
    IrValue scales = ir_binary_number(b, IR_DIV, quantize_peaks(b, blocks, PLACES),
                                      quantize_largest(format->elements));
    return ir_saturate(b, ir_binary_number(b, IR_MAX, scales, least), format->scales);
}

/* A scaled format that the matrix unit lacks has one block, and so a scale for each result. */
static Blocked quantize_blocks(IrBuilder *b, IrValue x, int axis, const PrecisionInfo *format,
                               const PassContext *context)
{
    Shape shape = ir_shape(b, x), whole = shape;
    int64_t depth = shape.dims[axis], group = context->precision.group_size;
    int64_t block = format->kind == PRECISION_SCALED ? depth
                    : format->block                  ? format->block
                                    : min_i64(group ? group : PRECISION_DEFAULT_GROUP, depth);
    IrValue factor =
        format->scales == DTYPE_F8E4M3FN ? tensor_factor(b, x, format, context) : IR_NONE;
    x = ir_cast(b, x, DTYPE_F32);
    IrValue blocks =
        split_blocks(b, factor == IR_NONE ? x : ir_binary(b, IR_DIV, x, factor), axis, block);
    IrValue scales = !format->scales ? quantize_symmetric_scale(b, blocks, PLACES, format->elements)
                     : format->scales == DTYPE_F8E8M0 ? power_scales(b, blocks, format)
                     : factor != IR_NONE              ? fraction_scales(b, blocks, format)
                                                      : integer_scales(b, blocks, format);
    IrValue q = ir_binary(b, IR_DIV, blocks, ir_cast(b, scales, DTYPE_F32));
    whole.dims[axis] = round_up(depth, block);
    q = ir_reshape(b, ir_saturate(b, q, format->elements), whole);
    shape.dims[axis] = ceil_div(depth, block);
    scales = ir_reshape(b, scales, shape);
    return (Blocked){{ir_slice_axis(b, q, axis, 0, depth, 1), scales, IR_NONE, block}, factor};
}

/* The products that read one input follow each other, and share its smoothed form. */
typedef struct {
    const PassContext *context;
    IrValue input, factors, smoothed; /* the last */
} Blocker;

static IrValue smooth_operands(IrBuilder *b, const IrNode *node, Blocker *blocker, IrValue *inputs)
{
    IrValue x = inputs[0];
    if (blocker->input != x || !ir_scope_sees(&b->graph->scope, b->graph, blocker->smoothed)) {
        IrValue factors = outliers_find_factors(b, node, blocker->context);
        if (factors == IR_NONE)
            return IR_NONE;
        IrValue inverses = rewrite_reciprocal(b, factors);
        blocker->input = x, blocker->factors = factors;
        blocker->smoothed =
            ir_cast(b, ir_binary(b, IR_MUL, ir_cast(b, x, DTYPE_F32), inverses), ir_dtype(b, x));
    }
    IrValue column = ir_reshape(b, blocker->factors, SHAPE(ir_elements(b, blocker->factors), 1));
    inputs[0] = blocker->smoothed;
    inputs[1] = ir_binary(b, IR_MUL, ir_cast(b, inputs[1], DTYPE_F32), column);
    return blocker->factors;
}

static IrValue multiply(IrBuilder *b, Blocked x, Blocked y)
{
    IrValue sum = ir_scaled_matmul(b, x.operand, y.operand);
    IrValue factor = x.factor == IR_NONE ? y.factor : x.factor;
    if (x.factor != IR_NONE && y.factor != IR_NONE)
        factor = ir_binary(b, IR_MUL, factor, y.factor);
    return factor == IR_NONE ? sum : ir_binary(b, IR_MUL, sum, factor);
}

static IrValue multiply_blocks(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    Blocker *blocker = rewrite_context(rewriter);
    const PassContext *context = blocker->context;
    if (!is_blocked(b, node, context))
        return IR_NONE;
    const PrecisionInfo *format = &precision_info[precision_of_node(&context->precision, node)];
    bool is_native =
        context->target && format_find(context->target, format_from_name(format->name));
    if (!is_native && dtype_is_float(format->elements))
        ir_note(b, "the machine has no %s format, so only weights are in it", format->name);
    IrValue inputs[] = {node->inputs[0], node->inputs[1]};
    IrValue factors = is_native || ir_is_constant(b, inputs[0])
                          ? IR_NONE
                          : smooth_operands(b, node, blocker, inputs);
    Blocked operands[2];
    for (int i = 0; i < 2; i++) {
        IrValue x = inputs[i];
        operands[i] = is_native || ir_is_constant(b, x)
                          ? quantize_blocks(b, x, node->type.shape.rank - 1 - i, format, context)
                          : (Blocked){ir_unscaled(x), IR_NONE};
    }
    IrValue sum = multiply(b, operands[0], operands[1]);
    const ValueRange *range = ranges_of_channels(context->ranges, b->graph, node->inputs[0]);
    IrValue mean = outliers_find_mean(b, node, range, context);
    if (mean == IR_NONE)
        return sum;
    IrValue exact = ir_matmul(b, mean, ir_cast(b, node->inputs[1], DTYPE_F32));
    mean = factors == IR_NONE ? mean : ir_binary(b, IR_DIV, mean, factors);
    IrValue rounded = multiply(b, (Blocked){ir_unscaled(mean), IR_NONE}, operands[1]);
    return ir_binary(b, IR_ADD, sum, ir_binary(b, IR_SUB, exact, rounded));
}

bool quantize_blocked(IrGraph *graph, const PassContext *context, Error *error)
{
    static const Rule rules[] = {{IR_CONV, conv_as_matmul}, {IR_MATMUL, multiply_blocks}};
    Blocker blocker = {context, IR_NONE, IR_NONE, IR_NONE};
    return rewrite_once(graph, &rules[0], 1, context, error) &&
           rewrite_once(graph, &rules[1], 1, &blocker, error);
}
