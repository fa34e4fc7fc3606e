/* Operators whose result is known at compile time. A large one stays a recipe. */
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

static IrValue lower_constant(IrBuilder *b, const OnnxNode *node)
{
    if (node->proto->n_attribute != 1)
        return ir_fail(b, "it must have exactly one attribute");
    if (onnx_has(node, "value_int"))
        return ir_scalar(b, scalar_from_int(DTYPE_I64, onnx_int(b, node, "value_int", 0)));
    if (onnx_has(node, "value_float"))
        return ir_number(b, DTYPE_F32, onnx_real(b, node, "value_float", 0));
    if (onnx_has(node, "value_ints")) {
        IrInts list = onnx_ints(b, node, "value_ints");
        return ir_constant(b, DTYPE_I64, SHAPE(list.count), list.items);
    }
    if (onnx_has(node, "value_floats")) {
        OnnxReals list = onnx_reals(b, node, "value_floats");
        return ir_cast(b, ir_constant(b, DTYPE_F64, SHAPE(list.count), list.items), DTYPE_F32);
    }
    if (onnx_has(node, "sparse_value"))
        return onnx_sparse_tensor(b, node, "sparse_value");
    return onnx_tensor(b, node, "value");
}

IrValue onnx_filler(IrBuilder *b, const OnnxNode *node)
{
    IrValue value =
        onnx_has(node, "value") ? onnx_tensor(b, node, "value") : ir_number(b, DTYPE_F32, 0);
    if (onnx_elements(b, value, ~0u) != 1)
        return ir_fail(b, "the attribute value must have one element");
    return ir_reshape(b, value, (Shape){0});
}

static IrValue lower_constant_of_shape(IrBuilder *b, const OnnxNode *node)
{
    IrValue value = onnx_filler(b, node);
    return ir_broadcast(b, value, onnx_shape_of_list(b, onnx_constant_ints(b, node, 0)));
}

static int64_t clamp_axis(int64_t axis, int rank)
{
    return min_i64(max_i64(axis < 0 ? axis + rank : axis, 0), rank);
}

int onnx_shape_span(IrBuilder *b, const OnnxNode *node, int *first)
{
    int rank = ir_rank(b, node->inputs[0]);
    *first = (int)clamp_axis(onnx_int(b, node, "start", 0), rank);
    return (int)max_i64(clamp_axis(onnx_int(b, node, "end", rank), rank) - *first, 0);
}

static IrValue lower_shape(IrBuilder *b, const OnnxNode *node)
{
    Shape shape = ir_shape(b, node->inputs[0]);
    int first, count = onnx_shape_span(b, node, &first);
    return ir_constant(b, DTYPE_I64, SHAPE(count), shape.dims + first);
}

static IrValue lower_size(IrBuilder *b, const OnnxNode *node)
{
    return ir_scalar(b, scalar_from_int(DTYPE_I64, onnx_elements(b, node->inputs[0], ~0u)));
}

/* Exact for integers, where even the distance may not fit an i64. `delta` is not zero. */
static double count_steps(Scalar start, Scalar limit, Scalar delta)
{
    if (dtype_is_float(start.dtype))
        return ceil((scalar_to_double(limit) - scalar_to_double(start)) / scalar_to_double(delta));
    int64_t step = scalar_to_int(delta);
    int64_t low = scalar_to_int(step > 0 ? start : limit);
    int64_t high = scalar_to_int(step > 0 ? limit : start);
    uint64_t distance = (uint64_t)high - (uint64_t)low;
    uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    uint64_t count = high > low ? (distance - 1) / stride + 1 : 0;
    return (double)count;
}

static IrValue lower_range(IrBuilder *b, const OnnxNode *node)
{
    Scalar start = onnx_constant_scalar(b, node, 0), limit = onnx_constant_scalar(b, node, 1);
    Scalar delta = onnx_constant_scalar(b, node, 2);
    if (start.dtype != limit.dtype || start.dtype != delta.dtype || scalar_to_double(delta) == 0)
        return ir_fail(b, "its inputs must have one type, and the step must not be zero");
    double count = count_steps(start, limit, delta);
    if (!(count <= (double)MAX_ELEMENTS))
        return ir_fail(b, "the range is endless, or too long");
    bool wants_f64 = onnx_dtype(b, node, "stash_type", DTYPE_F32) == DTYPE_F64;
    DType dtype = wants_f64 && dtype_is_float(start.dtype) ? DTYPE_F64 : start.dtype;
    IrValue y = ir_cast(b, ir_iota(b, (int64_t)fmax(count, 0)), dtype);
    if (scalar_to_double(delta) != 1)
        y = ir_binary(b, IR_MUL, y, ir_cast(b, ir_scalar(b, delta), dtype));
    return start.bits ? ir_binary(b, IR_ADD, y, ir_cast(b, ir_scalar(b, start), dtype)) : y;
}

static const OnnxOperator operators[] = {
    {"Constant", lower_constant, 0, 0,
     "sparse_value value value_float value_floats value_int value_ints",
     .note = "Strings are not supported."},
    {"ConstantOfShape", lower_constant_of_shape, 1, 1, "value"},
    {"Range", lower_range, 3, 3, "stash_type", .is_wide = true},
    {"Shape", lower_shape, 1, 1, "end start"},
    {"Size", lower_size, 1, 1},
};
const OnnxOperatorGroup onnx_constants = {"Constants", operators, COUNT_OF(operators)};
