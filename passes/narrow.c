/* Narrow: a product of dequantized integers becomes a product of the integers, in bytes.
 *
 * An operand is (cast(q) - cast(z)) * s in f32, or cast(q) - cast(z) in i32, perhaps under views.
 * Where z and s do not vary along the sum,
 *
 *     sum (x - zx) (y - zy) = sum x y - zx sum y - zy sum (x - zx)
 *
 * and the scales follow. In i32 that is exact. In f32 it rounds less often than the original. */
#include "passes/pass.h"
#include "passes/rewrite.h"

/* A longer sum of products of centred bytes may not fit an i32. */
enum { MAX_EXACT_DEPTH = INT32_MAX / (255 * 255), MAX_VIEWS = 8 };

/* The zero point and the scale have rank 0 or that of q, and may be IR_NONE. */
typedef struct {
    IrValue q, zero, scale;
} Quantized;

static bool is_single(const IrBuilder *b, IrValue x)
{
    return ir_elements(b, x) == 1;
}

static bool is_cast_of_bytes(const IrBuilder *b, IrValue x)
{
    const IrNode *cast = ir_match(b, x, IR_CAST);
    DType from = cast ? ir_dtype(b, cast->inputs[0]) : DTYPE_F32;
    return dtype_is_integer(from) && dtype_size(from) == 1;
}

/* Steps from op(x, parameter) to x, unless the parameter changes the shape. */
static IrValue peel(IrBuilder *b, IrValue *x, IrOp op)
{
    const IrNode *node = ir_match(b, *x, op);
    if (!node || !shape_equal(&node->type.shape, &ir_node(b, node->inputs[0])->type.shape))
        return IR_NONE;
    *x = node->inputs[0];
    return node->inputs[1];
}

/* `x` as a value of `dtype`, if it is a cast of one, or a constant into which that was folded. */
static IrValue before_cast(IrBuilder *b, IrValue x, DType dtype)
{
    const IrNode *node = ir_node(b, x);
    if (node->op == IR_CAST)
        return ir_dtype(b, node->inputs[0]) == dtype ? node->inputs[0] : IR_NONE;
    if (node->op != IR_CONSTANT || node->is_absent)
        return IR_NONE;
    for (int64_t i = 0, count = shape_elements(&node->type.shape); i < count; i++) {
        double value = scalar_to_double(scalar_load(node->type.dtype, node->data, i));
        if (scalar_to_double(scalar_from_double(dtype, value)) != value)
            return IR_NONE;
    }
    return ir_cast(b, x, dtype);
}

static bool match_arithmetic(IrBuilder *b, IrValue x, Quantized *found)
{
    found->scale = ir_dtype(b, x) == DTYPE_F32 ? peel(b, &x, IR_MUL) : IR_NONE;
    IrValue zero = peel(b, &x, IR_SUB);
    if (!is_cast_of_bytes(b, x))
        return false;
    found->q = ir_node(b, x)->inputs[0];
    found->zero = zero == IR_NONE ? zero : before_cast(b, zero, ir_dtype(b, found->q));
    return zero == IR_NONE || found->zero != IR_NONE;
}

static bool raises_rank(const IrBuilder *b, const IrNode *view)
{
    const Shape *to = &view->type.shape;
    int added = to->rank - ir_rank(b, view->inputs[0]);
    for (int d = 0; d < to->rank; d++) {
        if (to->dims[d] != ir_dim(b, view->inputs[0], d - added))
            return false;
    }
    return view->op == IR_RESHAPE && added >= 0;
}

/* Makes a parameter suit the view of its tensor, if it can. */
static bool follow_view(IrBuilder *b, const IrNode *view, IrValue *parameter)
{
    if (*parameter == IR_NONE)
        return true;
    if (is_single(b, *parameter))
        *parameter = ir_reshape(b, *parameter, (Shape){0});
    else if (view->op == IR_TRANSPOSE)
        *parameter = rewrite_with_inputs(b, view, parameter);
    else if (raises_rank(b, view))
        *parameter = ir_raise_rank(b, *parameter, view->type.shape.rank);
    else
        return false;
    return true;
}

static bool match_views(IrBuilder *b, IrValue x, int views, Quantized *found)
{
    const IrNode *node = ir_node(b, x);
    if (!ir_has_trait(node, IR_VIEW) || node->op == IR_PAD)
        return match_arithmetic(b, x, found);
    if (views == 0 || !match_views(b, node->inputs[0], views - 1, found) ||
        !follow_view(b, node, &found->zero) || !follow_view(b, node, &found->scale))
        return false;
    found->q = rewrite_with_inputs(b, node, &found->q);
    return true;
}

static bool varies_only_along(const IrBuilder *b, IrValue parameter, uint32_t axes)
{
    for (int d = 0; d < ir_rank(b, parameter); d++) {
        if (ir_dim(b, parameter, d) != 1 && !(axes >> d & 1))
            return false;
    }
    return true;
}

/* Matches an operand whose parameters vary along `axes` at most. */
static bool match(IrBuilder *b, IrValue x, uint32_t axes, Quantized *found)
{
    if (!match_views(b, x, MAX_VIEWS, found) || !varies_only_along(b, found->zero, axes) ||
        !varies_only_along(b, found->scale, axes))
        return false;
    if (dtype_is_storage(ir_dtype(b, found->q)))
        found->q = ir_cast(b, found->q, DTYPE_I8);
    return true;
}

static bool may_narrow(const IrBuilder *b, const IrNode *node, int64_t depth)
{
    DType dtype = ir_dtype(b, node->inputs[0]);
    return !node->is_constant && node->input_count == 2 && depth > 0 &&
           (dtype == DTYPE_I32 || (dtype == DTYPE_F32 && depth <= MAX_EXACT_DEPTH));
}

static IrValue centred(IrBuilder *b, Quantized x)
{
    IrValue wide = ir_cast(b, x.q, DTYPE_I32);
    return x.zero == IR_NONE ? wide : ir_binary(b, IR_SUB, wide, ir_cast(b, x.zero, DTYPE_I32));
}

static IrValue times_zero(IrBuilder *b, IrValue sums, IrValue zero)
{
    return ir_binary(b, IR_MUL, sums, ir_cast(b, zero, DTYPE_I32));
}

/* Takes zx sum y from `sum`. */
static IrValue correct_for_left(IrBuilder *b, IrValue sum, Quantized x, Quantized y, uint32_t axes)
{
    if (x.zero == IR_NONE)
        return sum;
    IrValue totals = ir_reduce(b, IR_ADD, ir_cast(b, y.q, DTYPE_I32), axes);
    return ir_binary(b, IR_SUB, sum, times_zero(b, totals, x.zero));
}

static IrValue apply_scales(IrBuilder *b, const IrNode *node, IrValue sum, Quantized x, Quantized y)
{
    IrValue scale = x.scale == IR_NONE ? y.scale : x.scale;
    if (x.scale != IR_NONE && y.scale != IR_NONE)
        scale = ir_binary(b, IR_MUL, x.scale, y.scale);
    sum = ir_cast(b, sum, node->type.dtype);
    return scale == IR_NONE ? sum : ir_binary(b, IR_MUL, sum, scale);
}

static IrValue narrow_matmul(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    int last = node->type.shape.rank - 1;
    uint32_t columns = 1u << last, rows = columns >> 1;
    Quantized x, y;
    if (!may_narrow(b, node, ir_dim(b, node->inputs[0], last)) ||
        !match(b, node->inputs[0], ~columns, &x) || !match(b, node->inputs[1], ~rows, &y))
        return IR_NONE;
    IrValue sum = correct_for_left(b, ir_matmul(b, x.q, y.q), x, y, rows);
    if (y.zero != IR_NONE) {
        IrValue totals = ir_reduce(b, IR_ADD, centred(b, x), columns);
        sum = ir_binary(b, IR_SUB, sum, times_zero(b, totals, y.zero));
    }
    return apply_scales(b, node, sum, x, y);
}

/* A pad's fill is a constant, so a zero point that is not takes a select. */
static IrValue pad_with_zero_point(IrBuilder *b, Quantized x, const IrWindow *window)
{
    int64_t before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    Shape plane = ir_shape(b, x.q);
    plane.dims[0] = plane.dims[plane.rank - 1] = 1;
    memcpy(before + 1, window->before, (size_t)window->rank * sizeof(int64_t));
    memcpy(after + 1, window->after, (size_t)window->rank * sizeof(int64_t));
    Scalar fill = {DTYPE_I8};
    bool is_known = x.zero == IR_NONE || ir_is_uniform(b, x.zero, &fill);
    DType dtype = ir_dtype(b, x.q);
    IrValue padded = ir_pad(b, x.q, before, after, scalar_from_int(dtype, scalar_to_int(fill)));
    if (is_known || padded == x.q)
        return padded;
    IrValue is_inside = ir_broadcast(b, ir_number(b, DTYPE_BOOL, 1), plane);
    is_inside = ir_pad(b, is_inside, before, after, (Scalar){DTYPE_BOOL});
    return ir_select(b, is_inside, padded, ir_cast(b, x.zero, dtype));
}

/* The sum of x - zx over the window and the group of each of the conv's results. */
static IrValue window_totals(IrBuilder *b, const IrNode *conv, Quantized x, const IrWindow *window)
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

static IrValue narrow_conv(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    int last = node->type.shape.rank - 1;
    uint32_t outputs = 1u << last;
    int64_t weights = shape_elements(&ir_node(b, node->inputs[1])->type.shape);
    Quantized x, y;
    if (!may_narrow(b, node, weights ? weights / node->type.shape.dims[last] : 0) ||
        2 * last + 1 > MAX_RANK || !match(b, node->inputs[0], 0, &x) ||
        !match(b, node->inputs[1], outputs, &y))
        return IR_NONE;
    IrWindow window = rewrite_conv_window(b, node), unpadded = window;
    memset(unpadded.before, 0, sizeof unpadded.before);
    memset(unpadded.after, 0, sizeof unpadded.after);
    IrValue sum = ir_conv(b, pad_with_zero_point(b, x, &window), y.q, &unpadded,
                          node->attributes[IR_CONV_GROUPS].items[0]);
    sum = correct_for_left(b, sum, x, y, outputs - 1);
    if (y.zero != IR_NONE)
        sum = ir_binary(b, IR_SUB, sum, times_zero(b, window_totals(b, node, x, &window), y.zero));
    return apply_scales(b, node, sum, x, y);
}

static const Rule rules[] = {{IR_MATMUL, narrow_matmul}, {IR_CONV, narrow_conv}};

bool pass_narrow(IrModule *module, const PassContext *context, Error *error)
{
    (void)context;
    return rewrite_graph(module->graph, &(RuleSet){rules, COUNT_OF(rules), .max_rounds = 1}, error);
}
