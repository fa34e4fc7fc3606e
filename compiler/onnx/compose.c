#include "compiler/onnx/compose.h"
#include "compiler/onnx/sized.h"
#include "support/index.h"

#include <inttypes.h>

int64_t onnx_elements(const IrBuilder *b, IrValue x, uint32_t axes)
{
    int64_t product = 1;
    for (int d = 0; d < ir_rank(b, x); d++)
        product *= axes >> d & 1 ? ir_dim(b, x, d) : 1;
    return product;
}

IrValue onnx_count_along(IrBuilder *b, IrValue x, uint32_t axes, DType dtype)
{
    if (!(sized_axes(b, x) & axes))
        return ir_number(b, dtype, (double)onnx_elements(b, x, axes));
    return ir_cast(b, size_value(b, sized_elements(b, x, axes)), dtype);
}

IrValue onnx_replace_axes(IrBuilder *b, IrValue x, int first, int count, Shape sizes)
{
    Shape shape = {ir_rank(b, x) - count + sizes.rank};
    if (onnx_failed(b))
        return IR_NONE;
    if (shape.rank > MAX_RANK)
        return onnx_unsupported(b, "it needs a tensor of more than %d dimensions", MAX_RANK);
    for (int d = 0; d < shape.rank; d++) {
        bool is_new = d >= first && d < first + sizes.rank;
        shape.dims[d] =
            is_new ? sizes.dims[d - first] : ir_dim(b, x, d < first ? d : d - sizes.rank + count);
    }
    return ir_reshape(b, x, shape);
}

IrValue onnx_merge_axes(IrBuilder *b, IrValue x, int first, int count)
{
    int64_t size = onnx_elements(b, x, onnx_axis_range(first, first + count));
    return onnx_replace_axes(b, x, first, count, SHAPE(size));
}

IrValue onnx_drop_axes(IrBuilder *b, IrValue x, uint32_t axes)
{
    Shape shape = {0};
    for (int d = 0; d < ir_rank(b, x); d++) {
        if (!(axes >> d & 1))
            shape.dims[shape.rank++] = ir_dim(b, x, d);
    }
    return ir_reshape(b, x, shape);
}

IrValue onnx_place_at(IrBuilder *b, IrValue x, int axis, int rank)
{
    if (rank > MAX_RANK)
        return onnx_unsupported(b, "it needs a tensor of more than %d dimensions", MAX_RANK);
    if (axis + ir_rank(b, x) > rank)
        return ir_fail(b, "an operand of rank %d does not fit at axis %d of rank %d", ir_rank(b, x),
                       axis, rank);
    Shape shape = {rank};
    for (int d = 0; d < rank; d++)
        shape.dims[d] = ir_dim(b, x, d - axis);
    return ir_reshape(b, x, shape);
}

IrValue onnx_coordinate(IrBuilder *b, IrValue x, int axis)
{
    if (sized_varies(b, x, axis)) {
        IrValue places = sized_refit(b, ir_iota(b, ir_dim(b, x, axis)), 0, sized_size(b, x, axis),
                                     ir_dim(b, x, axis));
        return onnx_place_at(b, places, axis, ir_rank(b, x));
    }
    return ir_coordinate(b, ir_dim(b, x, axis), axis, ir_rank(b, x));
}

IrValue onnx_fit_axis(IrBuilder *b, IrValue x, int axis, int64_t size, double fill)
{
    int64_t kept = min_i64(size, ir_dim(b, x, axis));
    x = ir_slice_axis(b, x, axis, 0, kept, 1);
    if (onnx_failed(b))
        return IR_NONE;
    return ir_pad_axis(b, x, axis, 0, size - kept, scalar_from_double(ir_dtype(b, x), fill));
}

IrValue onnx_reverse_axis(IrBuilder *b, IrValue x, int axis)
{
    return ir_slice_axis(b, x, axis, ir_dim(b, x, axis) - 1, ir_dim(b, x, axis), -1);
}

/* Broadcasts along a new axis at `position`, which is just before or after `axis`. */
static IrValue repeat(IrBuilder *b, IrValue x, int axis, int position, int64_t times)
{
    if (times == 1)
        return x;
    x = onnx_replace_axes(b, x, position, 0, SHAPE(1));
    if (onnx_failed(b))
        return IR_NONE;
    Shape shape = ir_shape(b, x);
    shape.dims[position] = times;
    return onnx_merge_axes(b, ir_broadcast(b, x, shape), axis, 2);
}

IrValue onnx_tile_axis(IrBuilder *b, IrValue x, int axis, int64_t times)
{
    return repeat(b, x, axis, axis, times);
}

IrValue onnx_repeat_elements(IrBuilder *b, IrValue x, int axis, int64_t times)
{
    return repeat(b, x, axis, axis + 1, times);
}

IrValue onnx_pick(IrBuilder *b, IrValue x, int axis, int64_t index)
{
    return onnx_replace_axes(b, ir_slice_axis(b, x, axis, index, 1, 1), axis, 1, (Shape){0});
}

/* The input gains sizes of 1 where the indices have their other axes, so that the result needs no
 * reshape. */
IrValue onnx_take(IrBuilder *b, IrValue x, IrValue indices, int axis)
{
    Shape shape = ir_shape(b, indices), spread = {(int)max_i64(shape.rank, 1)};
    for (int d = 0; d < spread.rank; d++)
        spread.dims[d] = d ? 1 : ir_dim(b, x, axis);
    x = onnx_replace_axes(b, x, axis, 1, spread);
    IrValue y = ir_gather(b, x, onnx_place_at(b, indices, axis, ir_rank(b, x)), axis);
    return onnx_replace_axes(b, y, axis, spread.rank, shape);
}

IrValue onnx_forbid_negative(IrBuilder *b, IrValue x)
{
    if (!dtype_is_integer(ir_dtype(b, x)))
        return ir_fail(b, "an index or length is %s, but must be an integer",
                       dtype_name(ir_dtype(b, x)));
    x = ir_cast(b, x, DTYPE_I64);
    IrValue is_negative = ir_binary_number(b, IR_LT, x, 0);
    return ir_select(b, is_negative, ir_scalar(b, scalar_from_int(DTYPE_I64, INDEX_NEGATIVE)), x);
}

IrValue onnx_wrap_negative(IrBuilder *b, IrValue x, int64_t size)
{
    x = ir_cast(b, x, DTYPE_I64);
    IrValue is_negative = ir_binary_number(b, IR_LT, x, 0);
    return ir_select(b, is_negative, ir_binary_number(b, IR_ADD, x, (double)size), x);
}

/* A lookup in an iota does the checking. */
IrValue onnx_checked_below(IrBuilder *b, IrValue x, Size limit)
{
    x = onnx_forbid_negative(b, x);
    return onnx_take(b, sized_iota(b, limit), x, 0);
}

IrValue onnx_checked_index(IrBuilder *b, IrValue x, int64_t limit)
{
    return onnx_checked_below(b, x, size_number(limit));
}

IrValue onnx_filled(IrBuilder *b, DType dtype, Shape shape, double value)
{
    return ir_broadcast(b, ir_number(b, dtype, value), shape);
}

IrValue onnx_filled_like(IrBuilder *b, DType dtype, IrValue like, double value)
{
    IrValue x = onnx_filled(b, dtype, ir_shape(b, like), value);
    return sized_axes(b, like) ? sized_label(b, x, sized_note(b, like)->dims) : x;
}

IrValue onnx_channels_last(IrBuilder *b, IrValue x)
{
    return ir_move_axis(b, x, 1, ir_rank(b, x) - 1);
}

IrValue onnx_channels_first(IrBuilder *b, IrValue x)
{
    return ir_move_axis(b, x, ir_rank(b, x) - 1, 1);
}

/* A vector is a row on the left and a column on the right, and loses that axis again. */
IrValue onnx_matmul(IrBuilder *b, IrValue x, IrValue y)
{
    bool is_row = ir_rank(b, x) == 1, is_column = ir_rank(b, y) == 1;
    IrValue left = is_row ? onnx_place_at(b, x, 1, 2) : x;
    IrValue product = ir_matmul(b, left, is_column ? onnx_place_at(b, y, 0, 2) : y);
    if (onnx_failed(b))
        return IR_NONE;
    int rank = ir_rank(b, product);
    return onnx_drop_axes(b, product, onnx_axis_range(rank - 1 - is_row, rank - 1 + is_column));
}

IrValue onnx_apply(IrBuilder *b, IrOp op, IrValue x, IrValue y)
{
    IrValue result = ir_binary(b, op, x, y);
    Shape before = ir_shape(b, x), after = ir_shape(b, result), operand = ir_shape(b, y);
    bool keeps_shape = before.rank == after.rank;
    for (int d = 0; d < before.rank; d++) /* the room of a size that varies may shrink */
        keeps_shape &= before.dims[d] == after.dims[d] || sized_varies(b, x, d);
    if (keeps_shape)
        return result;
    Text text = {0};
    shape_print(&text, &operand);
    text_add(&text, " does not broadcast to ");
    shape_print(&text, &before);
    ir_fail(b, "an operand of shape %s", text_string(&text));
    text_free(&text);
    return IR_NONE;
}

IrValue onnx_add_optional(IrBuilder *b, IrValue x, IrValue y)
{
    return y == IR_NONE ? x : onnx_apply(b, IR_ADD, x, ir_cast(b, y, ir_dtype(b, x)));
}

IrValue onnx_keep_where(IrBuilder *b, IrValue condition, IrValue x, double elsewhere)
{
    return ir_select(b, condition, x, ir_number(b, ir_dtype(b, x), elsewhere));
}

IrValue onnx_clamp(IrBuilder *b, IrValue x, double lowest, double highest)
{
    return ir_binary_number(b, IR_MIN, ir_binary_number(b, IR_MAX, x, lowest), highest);
}

IrValue onnx_scale(IrBuilder *b, IrValue x, double factor)
{
    return factor == 1 ? x : ir_binary_number(b, IR_MUL, x, factor);
}

IrValue onnx_divide(IrBuilder *b, IrValue x, double divisor)
{
    return divisor == 1 ? x : ir_binary_number(b, IR_DIV, x, divisor);
}

IrValue onnx_square(IrBuilder *b, IrValue x)
{
    return ir_binary(b, IR_MUL, x, x);
}

IrValue onnx_reciprocal(IrBuilder *b, IrValue x)
{
    return ir_binary(b, IR_DIV, ir_number(b, ir_dtype(b, x), 1), x);
}

IrValue onnx_mean(IrBuilder *b, IrValue x, uint32_t axes)
{
    IrValue sum = ir_reduce(b, IR_ADD, x, axes);
    return sized_axes(b, x) & axes
               ? ir_binary(b, IR_DIV, sum, onnx_count_along(b, x, axes, ir_dtype(b, x)))
               : onnx_divide(b, sum, (double)onnx_elements(b, x, axes));
}

IrValue onnx_inverse_deviation(IrBuilder *b, IrValue x, uint32_t axes, double epsilon)
{
    IrValue variance = ir_binary_number(b, IR_ADD, onnx_mean(b, onnx_square(b, x), axes), epsilon);
    return onnx_reciprocal(b, ir_unary(b, IR_SQRT, variance));
}

IrValue onnx_log_sum_exp(IrBuilder *b, IrValue x, uint32_t axes)
{
    return ir_unary(b, IR_LOG, ir_reduce(b, IR_ADD, ir_unary(b, IR_EXP, x), axes));
}

IrValue onnx_log_softmax(IrBuilder *b, IrValue x, uint32_t axes)
{
    IrValue shifted = ir_binary(b, IR_SUB, x, ir_reduce(b, IR_MAX, x, axes));
    return ir_binary(b, IR_SUB, shifted, onnx_log_sum_exp(b, shifted, axes));
}

IrValue onnx_lp_norm(IrBuilder *b, IrValue x, uint32_t axes, int64_t p)
{
    if (p < 1)
        return ir_fail(b, "p is %" PRId64 ", but must be positive", p);
    if (p == 1)
        return ir_reduce(b, IR_ADD, ir_unary(b, IR_ABS, x), axes);
    x = onnx_to_real(b, x);
    if (p == 2)
        return ir_unary(b, IR_SQRT, ir_reduce(b, IR_ADD, onnx_square(b, x), axes));
    IrValue powers = ir_binary_number(b, IR_POW, ir_unary(b, IR_ABS, x), (double)p);
    return ir_binary_number(b, IR_POW, ir_reduce(b, IR_ADD, powers, axes), 1 / (double)p);
}

IrValue onnx_saturate(IrBuilder *b, IrValue x, DType dtype)
{
    return onnx_clamp(b, x, scalar_to_double(scalar_lowest(dtype)),
                      scalar_to_double(scalar_highest(dtype)));
}

IrValue onnx_to_real(IrBuilder *b, IrValue x)
{
    return dtype_is_integer(ir_dtype(b, x)) ? ir_cast(b, x, DTYPE_F64) : x;
}

IrValue onnx_is_peak(IrBuilder *b, IrValue x, IrValue peak)
{
    IrValue is_equal = ir_binary(b, IR_EQ, x, peak);
    if (!dtype_is_float(ir_dtype(b, x)))
        return is_equal;
    return ir_binary(b, IR_OR, is_equal, ir_binary(b, IR_NE, x, x));
}

IrValue onnx_find_peak(IrBuilder *b, IrOp op, IrValue x, int axis, bool takes_last)
{
    IrValue is_peak = onnx_is_peak(b, x, ir_reduce(b, op, x, 1u << axis));
    IrValue coordinate = onnx_coordinate(b, x, axis);
    IrValue elsewhere = ir_number(b, DTYPE_I64, takes_last ? -1 : (double)ir_dim(b, x, axis));
    IrValue candidates = ir_select(b, is_peak, coordinate, elsewhere);
    return ir_reduce(b, takes_last ? IR_MAX : IR_MIN, candidates, 1u << axis);
}
