/* Narrow: a product of dequantized integers becomes a product of the integers, in bytes, and one
 * of 8-bit floats likewise.
 *
 * An operand is (cast(q) - cast(z)) * s in f32, or cast(q) - cast(z) in i32, perhaps under views.
 * Where z and s do not vary along the sum,
 *
 *     sum (x - zx) (y - zy) = sum x y - zx sum y - zy sum (x - zx)
 *
 * and the scales follow. In i32 that is exact. In f32 it rounds less often than the original. */
#include "passes/narrow.h"

#include "ir/types.h"
#include "passes/dequantized.h"
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

/* A longer sum of products of centred bytes may not fit an i32. */
enum { MAX_EXACT_DEPTH = INT32_MAX / (255 * 255) };

static bool varies_only_along(const IrBuilder *b, IrValue parameter, uint32_t axes)
{
    for (int d = 0; d < ir_rank(b, parameter); d++) {
        if (ir_dim(b, parameter, d) != 1 && !(axes >> d & 1))
            return false;
    }
    return true;
}

/* Matches an operand whose parameters vary along `axes` at most. */
static bool match(IrBuilder *b, IrValue x, uint32_t axes, NarrowOperand *found)
{
    Dequantized parts;
    if (!dequantized_match(b, x, &parts) || parts.block > 1 ||
        !varies_only_along(b, parts.zero, axes) || !varies_only_along(b, parts.scale, axes))
        return false;
    *found = (NarrowOperand){parts.q, parts.zero, parts.scale};
    DType dtype = ir_dtype(b, found->q);
    if (dtype_is_float(dtype))
        return dtype_is_f8(dtype) && found->zero == IR_NONE;
    if (dtype_is_storage(dtype))
        found->q = ir_cast(b, found->q, DTYPE_I8);
    return found->zero == IR_NONE || ir_dtype(b, found->zero) == dtype;
}

static bool are_alike(const IrBuilder *b, NarrowOperand x, NarrowOperand y)
{
    return dtype_is_float(ir_dtype(b, x.q)) == dtype_is_float(ir_dtype(b, y.q));
}

static bool may_narrow(const IrBuilder *b, const IrNode *node, int64_t depth)
{
    DType dtype = ir_dtype(b, node->inputs[0]);
    return !node->is_constant && match_is_plain_product(b, node) && depth > 0 &&
           (dtype == DTYPE_I32 || (dtype == DTYPE_F32 && depth <= MAX_EXACT_DEPTH));
}

static IrValue centred(IrBuilder *b, NarrowOperand x)
{
    IrValue wide = ir_cast(b, x.q, DTYPE_I32);
    return x.zero == IR_NONE ? wide : ir_binary(b, IR_SUB, wide, ir_cast(b, x.zero, DTYPE_I32));
}

static IrValue times_zero(IrBuilder *b, IrValue sums, IrValue zero)
{
    return ir_binary(b, IR_MUL, sums, ir_cast(b, zero, DTYPE_I32));
}

/* Takes zx sum y from `sum`. */
static IrValue correct_for_left(IrBuilder *b, IrValue sum, NarrowOperand x, NarrowOperand y,
                                uint32_t axes)
{
    if (x.zero == IR_NONE)
        return sum;
    IrValue totals = ir_reduce(b, IR_ADD, ir_cast(b, y.q, DTYPE_I32), axes);
    return ir_binary(b, IR_SUB, sum, times_zero(b, totals, x.zero));
}

static IrValue apply_scales(IrBuilder *b, const IrNode *node, IrValue sum, NarrowOperand x,
                            NarrowOperand y)
{
    IrValue scale = x.scale == IR_NONE ? y.scale : x.scale;
    if (x.scale != IR_NONE && y.scale != IR_NONE)
        scale = ir_binary(b, IR_MUL, x.scale, y.scale);
    sum = ir_cast(b, sum, node->type.dtype);
    return scale == IR_NONE ? sum : ir_binary(b, IR_MUL, sum, scale);
}

/* A pad's fill is a constant, so a zero point that is not takes a select. */
static IrValue pad_with_zero_point(IrBuilder *b, NarrowOperand x, const IrWindow *window)
{
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    Shape plane = ir_shape(b, x.q);
    plane.dims[0] = plane.dims[plane.rank - 1] = 1;
    memcpy(before + 1, window->before, (size_t)window->rank * sizeof(int64_t));
    memcpy(after + 1, window->after, (size_t)window->rank * sizeof(int64_t));
    Scalar fill = {DTYPE_I8};
    bool is_known = ir_is_uniform(b, x.zero, &fill);
    DType dtype = ir_dtype(b, x.q);
    IrValue padded = ir_pad(b, x.q, before, after, scalar_from_int(dtype, scalar_to_int(fill)));
    if (is_known || padded == x.q)
        return padded;
    IrValue is_inside = ir_broadcast(b, ir_number(b, DTYPE_BOOL, 1), plane);
    is_inside = ir_pad(b, is_inside, before, after, (Scalar){DTYPE_BOOL});
    return ir_select(b, is_inside, padded, ir_cast(b, x.zero, dtype));
}

/* The sum of x - zx over the window and the group of each of the conv's results. */
static IrValue window_totals(IrBuilder *b, const IrNode *conv, NarrowOperand x,
                             const IrWindow *window)
{
    int64_t groups = conv->attributes[IR_CONV_GROUPS].items[0];
    int rank = conv->type.shape.rank;
    Shape from = ir_shape(b, x.q), to = conv->type.shape;
    from.dims[from.rank++] = from.dims[rank - 1] / groups;
    to.dims[to.rank++] = 1;
    from.dims[rank - 1] = to.dims[rank - 1] = groups;
    IrValue totals = ir_reduce(b, IR_ADD, ir_reshape(b, centred(b, x), from), 1u << rank);
    totals = ir_window(b, totals, 1, window, (Scalar){DTYPE_I32});
    totals = ir_reduce(b, IR_ADD, totals, ((1u << window->rank) - 1) << (rank + 1));
    totals = ir_reshape(b, totals, to);
    to.dims[rank] = conv->type.shape.dims[rank - 1] / groups;
    return ir_reshape(b, ir_broadcast(b, totals, to), conv->type.shape);
}

static IrValue multiply(IrBuilder *b, const IrNode *node, NarrowOperand x, NarrowOperand y)
{
    uint32_t columns = 1u << (node->type.shape.rank - 1);
    IrValue sum = correct_for_left(b, ir_matmul(b, x.q, y.q), x, y, columns >> 1);
    if (y.zero == IR_NONE)
        return sum;
    IrValue totals = ir_reduce(b, IR_ADD, centred(b, x), columns);
    return ir_binary(b, IR_SUB, sum, times_zero(b, totals, y.zero));
}

static IrValue convolve(IrBuilder *b, const IrNode *node, NarrowOperand x, NarrowOperand y)
{
    IrWindow window = rewrite_conv_window(b, node), own = window;
    IrValue image = x.zero == IR_NONE ? x.q : pad_with_zero_point(b, x, &window);
    if (x.zero != IR_NONE) {
        memset(own.before, 0, sizeof own.before);
        memset(own.after, 0, sizeof own.after);
    }
    IrValue sum = ir_conv(b, image, y.q, &own, node->attributes[IR_CONV_GROUPS].items[0]);
    sum = correct_for_left(b, sum, x, y, (1u << (node->type.shape.rank - 1)) - 1);
    if (y.zero == IR_NONE)
        return sum;
    return ir_binary(b, IR_SUB, sum, times_zero(b, window_totals(b, node, x, &window), y.zero));
}

IrValue narrow_product(IrBuilder *b, const IrNode *node, NarrowOperand x, NarrowOperand y)
{
    return apply_scales(b, node, (node->op == IR_CONV ? convolve : multiply)(b, node, x, y), x, y);
}

static IrValue narrow_matmul(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    int last = node->type.shape.rank - 1;
    uint32_t columns = 1u << last, rows = columns >> 1;
    NarrowOperand x, y;
    if (!may_narrow(b, node, ir_dim(b, node->inputs[0], last)) ||
        !match(b, node->inputs[0], ~columns, &x) || !match(b, node->inputs[1], ~rows, &y) ||
        !are_alike(b, x, y))
        return IR_NONE;
    return narrow_product(b, node, x, y);
}

static IrValue narrow_conv(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    int last = node->type.shape.rank - 1;
    int64_t weights = shape_elements(&ir_node(b, node->inputs[1])->type.shape);
    NarrowOperand x, y;
    if (!may_narrow(b, node, weights ? weights / node->type.shape.dims[last] : 0) ||
        2 * last + 1 > MAX_RANK || !match(b, node->inputs[0], 0, &x) ||
        !match(b, node->inputs[1], 1u << last, &y) || !are_alike(b, x, y))
        return IR_NONE;
    return narrow_product(b, node, x, y);
}

static const Rule rules[] = {{IR_MATMUL, narrow_matmul}, {IR_CONV, narrow_conv}};

bool pass_narrow(IrModule *module, const PassContext *context, Error *error)
{
    (void)context;
    return rewrite_once(module->graph, rules, COUNT_OF(rules), NULL, error);
}
