#include "passes/dequantized.h"

#include "passes/rewrite.h"

enum { MAX_VIEWS = 12 };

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
        double value = scalar_load_double(node->type.dtype, node->data, i);
        if (scalar_to_double(scalar_from_double(dtype, value)) != value)
            return IR_NONE;
    }
    return ir_cast(b, x, dtype);
}

static bool match_arithmetic(IrBuilder *b, IrValue x, Dequantized *found)
{
    *found = (Dequantized){.block = 1};
    found->scale = ir_dtype(b, x) == DTYPE_F32 ? peel(b, &x, IR_MUL) : IR_NONE;
    found->zero = peel(b, &x, IR_SUB);
    const IrNode *cast = ir_match(b, x, IR_CAST);
    if (!cast)
        return false;
    found->q = cast->inputs[0];
    DType stored = ir_dtype(b, found->q);
    if (!dtype_is_narrow(stored) || dtype_is_packed(stored) ||
        (cast->type.dtype != DTYPE_F32 &&
         (cast->type.dtype != DTYPE_I32 || dtype_is_float(stored))))
        return false;
    IrValue zero = found->zero == IR_NONE ? IR_NONE : before_cast(b, found->zero, stored);
    found->zero = zero == IR_NONE ? found->zero : zero;
    return true;
}

/* The shape that both parameters broadcast to. */
static Shape grid_of(const IrBuilder *b, const Dequantized *found)
{
    Shape grid = ir_shape(b, found->q);
    for (int d = 0; d < grid.rank; d++)
        grid.dims[d] = max_i64(ir_dim(b, found->scale, d), ir_dim(b, found->zero, d));
    return grid;
}

/* A reshape, as it acts on the parameters. */
typedef struct {
    Shape from, to;     /* of the values */
    Shape grid, result; /* what the parameters are broadcast to, and then reshaped to */
    int axis;
    int64_t block;
} Reshaping;

/* For dimensions from `i` to below `i_end` that become those from `j` to below `j_end`. Where the
 * parameters do not vary along the last few, those make a block. */
static bool follow_group(Reshaping *r, const Dequantized *found, int i, int i_end, int j, int j_end)
{
    int64_t run = 1;
    int last = i_end - 1;
    for (; last >= i && r->grid.dims[last] == 1; last--)
        run *= r->from.dims[last];
    for (int d = j; d < j_end && last < i; d++)
        r->result.dims[d] = 1;
    if (last < i)
        return true;
    if (found->block > 1 && found->axis >= i && found->axis < i_end) {
        if (found->axis != last || (i_end - i > 1 && r->from.dims[last] % found->block))
            return false;
        run *= found->block;
    }
    for (int d = i; d < last; d++)
        r->grid.dims[d] = r->from.dims[d];
    if (run == 1)
        return true;
    bool is_only_block = j_end - j == 1 && r->block == 1;
    r->result.dims[r->axis = j] = ceil_div(r->to.dims[j], r->block = run);
    return is_only_block;
}

static bool follow_reshape(Reshaping *r, const Dequantized *found)
{
    for (int i = 0, j = 0; i < r->from.rank && j < r->to.rank;) {
        if (r->from.dims[i] == 1 || r->to.dims[j] == 1) {
            i += r->from.dims[i] == 1;
            j += r->to.dims[j] == 1;
            continue;
        }
        int first = i, first_result = j;
        for (int64_t taken = r->from.dims[i++], made = r->to.dims[j++]; taken != made;) {
            if (taken < made)
                taken *= r->from.dims[i++];
            else
                made *= r->to.dims[j++];
        }
        if (!follow_group(r, found, first, i, first_result, j))
            return false;
    }
    return true;
}

/* Only for one that drops the ends of dimensions, as of a last block that was padded. */
static IrValue follow_slice(IrBuilder *b, const IrNode *slice, const Dequantized *found, IrValue x)
{
    const int64_t *starts = slice->attributes[IR_SLICE_STARTS].items;
    const int64_t *steps = slice->attributes[IR_SLICE_STEPS].items;
    Shape shape = ir_shape(b, x);
    for (int d = 0; d < shape.rank; d++) {
        if (starts[d] || steps[d] != 1)
            return IR_NONE;
        int64_t size = ceil_div(slice->type.shape.dims[d], d == found->axis ? found->block : 1);
        shape.dims[d] = min_i64(shape.dims[d], size);
    }
    return ir_slice(b, x, starts, steps, shape);
}

/* Takes the values through a view, and makes the parameters suit that if it can. */
static bool follow_view(IrBuilder *b, const IrNode *view, Dequantized *found)
{
    Reshaping r = {ir_shape(b, found->q), view->type.shape, grid_of(b, found), view->type.shape,
                   .block = 1};
    bool reshapes = view->op == IR_RESHAPE && shape_elements(&r.to) && follow_reshape(&r, found);
    IrValue *parameters[] = {&found->zero, &found->scale};
    for (int i = 0; i < COUNT_OF(parameters); i++) {
        IrValue x = *parameters[i];
        if (x == IR_NONE)
            continue;
        if (ir_elements(b, x) == 1)
            x = ir_reshape(b, x, (Shape){0});
        else if (reshapes)
            x = ir_reshape(b, ir_broadcast(b, x, r.grid), r.result);
        else if (view->op == IR_TRANSPOSE)
            x = rewrite_with_inputs(b, view, &x);
        else
            x = view->op == IR_SLICE ? follow_slice(b, view, found, x) : IR_NONE;
        if ((*parameters[i] = x) == IR_NONE)
            return false;
    }
    for (int d = 0; d < r.to.rank && view->op == IR_TRANSPOSE; d++)
        r.axis = view->attributes[0].items[d] == found->axis ? d : r.axis;
    found->axis = view->op == IR_SLICE ? found->axis : r.axis;
    found->block = view->op == IR_SLICE || view->op == IR_TRANSPOSE ? found->block : r.block;
    found->q = rewrite_with_inputs(b, view, &found->q);
    return true;
}

static bool match_views(IrBuilder *b, IrValue x, int views, Dequantized *found)
{
    const IrNode *node = ir_node(b, x);
    bool rounds = node->op == IR_CAST && dtype_is_wide(node->type.dtype) &&
                  ir_dtype(b, node->inputs[0]) == DTYPE_F32;
    if (!rounds && (!ir_has_trait(node, IR_VIEW) || node->op == IR_PAD))
        return match_arithmetic(b, x, found);
    return views > 0 && match_views(b, node->inputs[0], views - 1, found) &&
           (rounds || follow_view(b, node, found));
}

bool dequantized_match(IrBuilder *b, IrValue x, Dequantized *found)
{
    return match_views(b, x, MAX_VIEWS, found);
}
