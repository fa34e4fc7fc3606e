/* Small combinations of IR ops that several lowerings use. */
#ifndef KILN_COMPILER_ONNX_COMPOSE_H
#define KILN_COMPILER_ONNX_COMPOSE_H

#include "compiler/onnx/node.h"
#include "compiler/onnx/size.h"

/* The axes from `first` up to, but not including, `end`. A scalar has no last axis, so one before
 * the first is left out. */
static inline uint32_t onnx_axis_range(int first, int end)
{
    first = (int)max_i64(first, 0);
    return first < end ? (1u << end) - (1u << first) : 0;
}

/* The product of the sizes of those axes. */
int64_t onnx_elements(const IrBuilder *b, IrValue x, uint32_t axes);

/* The same as a scalar, which may be known only as the model runs. */
IrValue onnx_count_along(IrBuilder *b, IrValue x, uint32_t axes, DType dtype);
/* The scalar of a ConstantOfShape. */
IrValue onnx_filler(IrBuilder *b, const OnnxNode *node);
/* How many axes a Shape gives, from `first` on. */
int onnx_shape_span(IrBuilder *b, const OnnxNode *node, int *first);

/* Reshapes the `count` axes from `first` on into `sizes`. */
IrValue onnx_replace_axes(IrBuilder *b, IrValue x, int first, int count, Shape sizes);
IrValue onnx_merge_axes(IrBuilder *b, IrValue x, int first, int count);
IrValue onnx_drop_axes(IrBuilder *b, IrValue x, uint32_t axes); /* which have size 1 */
/* Surrounds the dimensions of `x` with sizes of 1, so that they start at `axis` of `rank`. */
IrValue onnx_place_at(IrBuilder *b, IrValue x, int axis, int rank);
/* The i64 coordinate along `axis` of `x`, ready to broadcast against it. */
IrValue onnx_coordinate(IrBuilder *b, IrValue x, int axis);

/* Cuts the end off an axis, or pads it there, so that it has `size` elements. */
IrValue onnx_fit_axis(IrBuilder *b, IrValue x, int axis, int64_t size, double fill);
IrValue onnx_reverse_axis(IrBuilder *b, IrValue x, int axis);
/* Repeats a whole axis (abab), or each of its elements (aabb). */
IrValue onnx_tile_axis(IrBuilder *b, IrValue x, int axis, int64_t times);
IrValue onnx_repeat_elements(IrBuilder *b, IrValue x, int axis, int64_t times);

/* The elements at one index of an axis, without that axis. */
IrValue onnx_pick(IrBuilder *b, IrValue x, int axis, int64_t index);
/* As NumPy's take: the axes of `indices` stand in for `axis`. */
IrValue onnx_take(IrBuilder *b, IrValue x, IrValue indices, int axis);
/* Integers as i64. It is an error at run time unless each is from 0 to below `limit`. */
IrValue onnx_checked_index(IrBuilder *b, IrValue x, int64_t limit);
IrValue onnx_checked_below(IrBuilder *b, IrValue x, Size limit);
/* Gives i64 indices, of which a negative one fails a lookup and does not count from the end. */
IrValue onnx_forbid_negative(IrBuilder *b, IrValue x);
/* Gives i64 indices, of which a negative one has counted back from `size`. Nothing is checked. */
IrValue onnx_wrap_negative(IrBuilder *b, IrValue x, int64_t size);
IrValue onnx_filled(IrBuilder *b, DType dtype, Shape shape, double value);
/* The same with the sizes of `like`, which may vary. */
IrValue onnx_filled_like(IrBuilder *b, DType dtype, IrValue like, double value);

IrValue onnx_channels_last(IrBuilder *b, IrValue x);
IrValue onnx_channels_first(IrBuilder *b, IrValue x);

/* NumPy's matmul, in the operands' dtype_accumulator. */
IrValue onnx_matmul(IrBuilder *b, IrValue x, IrValue y);

/* x op y, where only y may be broadcast. */
IrValue onnx_apply(IrBuilder *b, IrOp op, IrValue x, IrValue y);
/* x + y in the type of x, or x if y is an omitted operand. Only y may be broadcast. */
IrValue onnx_add_optional(IrBuilder *b, IrValue x, IrValue y);
/* x where the condition holds, and a number elsewhere. */
IrValue onnx_keep_where(IrBuilder *b, IrValue condition, IrValue x, double elsewhere);
IrValue onnx_clamp(IrBuilder *b, IrValue x, double lowest, double highest);
/* These emit nothing where the number would change nothing. */
IrValue onnx_scale(IrBuilder *b, IrValue x, double factor);
IrValue onnx_divide(IrBuilder *b, IrValue x, double divisor);
IrValue onnx_square(IrBuilder *b, IrValue x);
IrValue onnx_reciprocal(IrBuilder *b, IrValue x);
IrValue onnx_mean(IrBuilder *b, IrValue x, uint32_t axes);
/* 1 / sqrt(the mean square + epsilon) */
IrValue onnx_inverse_deviation(IrBuilder *b, IrValue x, uint32_t axes, double epsilon);
IrValue onnx_log_sum_exp(IrBuilder *b, IrValue x, uint32_t axes); /* unguarded against overflow */
IrValue onnx_log_softmax(IrBuilder *b, IrValue x, uint32_t axes);
/* The p-norm over `axes`. */
IrValue onnx_lp_norm(IrBuilder *b, IrValue x, uint32_t axes, int64_t p);
/* Limits a float to the range of the narrower `dtype`. A NaN stays. */
IrValue onnx_saturate(IrBuilder *b, IrValue x, DType dtype);
/* Integers become f64, for a formula that needs fractions. */
IrValue onnx_to_real(IrBuilder *b, IrValue x);
/* Where `x` is the `peak` that a max or min reduction found, which may be a NaN. */
IrValue onnx_is_peak(IrBuilder *b, IrValue x, IrValue peak);
/* The first or last coordinate along `axis` at which `x` has its max or min. */
IrValue onnx_find_peak(IrBuilder *b, IrOp op, IrValue x, int axis, bool takes_last);

#endif
