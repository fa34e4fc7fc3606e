/* Operators that read by index, or choose by comparing coordinates. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/indices.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/sized.h"

/* One constant index is a slice. */
static IrValue pick_one(IrBuilder *b, const OnnxNode *node, int axis)
{
    IrValue x = node->inputs[0];
    IrInts indices = onnx_constant_ints(b, node, 1);
    int64_t index = indices.count ? indices.items[0] : 0, size = ir_dim(b, x, axis);
    if (index < -size || index >= size)
        return ir_fail(b, "the index %" PRId64 " is out of range for a size of %" PRId64, index,
                       size);
    return ir_slice_axis(b, x, axis, index < 0 ? index + size : index, 1, 1);
}

static IrValue lower_gather(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], indices = node->inputs[1];
    int axis = onnx_axis(b, node, 0, ir_rank(b, x));
    Shape shape = ir_shape(b, indices);
    if (shape_elements(&shape) == 1 && ir_is_constant(b, indices) && !sized_varies(b, x, axis))
        return onnx_replace_axes(b, pick_one(b, node, axis), axis, 1, shape);
    return onnx_take(b, x, indices, axis);
}

/* Beside the axis, the indices may cover only a corner of the input. */
static IrValue lower_gather_elements(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], indices = node->inputs[1];
    int rank = ir_rank(b, x), axis = onnx_axis(b, node, 0, rank);
    onnx_check_rank(b, node, 1, rank, rank);
    for (int d = 0; d < rank; d++) {
        if (d != axis)
            x = sized_prefix(b, x, d, sized_size(b, indices, d));
    }
    return ir_gather(b, x, indices, axis);
}

static IrValue lower_gather_nd(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], indices = node->inputs[1];
    Shape from = ir_shape(b, x), shape = ir_shape(b, indices);
    int64_t batch_rank = onnx_int(b, node, "batch_dims", 0);
    int64_t depth = ir_dim(b, indices, --shape.rank);
    if (batch_rank < 0 || batch_rank > shape.rank || depth < 1 || depth > from.rank - batch_rank ||
        memcmp(from.dims, shape.dims, (size_t)batch_rank * sizeof(int64_t)) != 0)
        return ir_fail(b, "indices of shape %s do not suit the shape %s with batch_dims=%" PRId64,
                       onnx_shape_text(node->model, ir_shape(b, indices)),
                       onnx_shape_text(node->model, from), batch_rank);
    int first = (int)batch_rank, end = first + (int)depth;
    int64_t batch = onnx_elements(b, x, onnx_axis_range(0, first));
    int64_t count = onnx_elements(b, indices, onnx_axis_range(first, shape.rank));
    IrValue tuples = ir_reshape(b, indices, SHAPE(batch, count, depth));
    IrValue offsets = onnx_flatten_tuples(b, tuples, x, first);
    Shape flat = SHAPE(batch, onnx_elements(b, x, onnx_axis_range(first, end)));
    IrValue rows = onnx_replace_axes(b, x, 0, end, flat);
    offsets = onnx_place_at(b, onnx_drop_axes(b, offsets, 1u << 2), 0, ir_rank(b, rows));
    return onnx_replace_axes(b, ir_gather(b, rows, offsets, 1), 0, 2, shape);
}

/* An index that is out of range matches no position, as ONNX asks. */
static IrValue lower_one_hot(IrBuilder *b, const OnnxNode *node)
{
    IrValue indices = ir_cast(b, node->inputs[0], DTYPE_I64), values = node->inputs[2];
    int rank = ir_rank(b, indices) + 1, axis = onnx_axis(b, node, -1, rank);
    int64_t depth = scalar_to_int(onnx_constant_scalar(b, node, 1));
    if (onnx_elements(b, values, ~0u) != 2)
        return ir_fail(b, "it needs two values, for off and on");
    values = ir_reshape(b, values, SHAPE(2));
    IrValue off = ir_slice_axis(b, values, 0, 0, 1, 1), on = ir_slice_axis(b, values, 0, 1, 1, 1);
    indices = onnx_replace_axes(b, onnx_wrap_negative(b, indices, depth), axis, 0, SHAPE(1));
    IrValue positions = onnx_place_at(b, ir_iota(b, depth), axis, rank);
    return ir_select(b, ir_binary(b, IR_EQ, indices, positions), on, off);
}

static IrValue lower_reverse_sequence(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int batch = onnx_flag(b, node, "batch_axis", true),
        time = onnx_flag(b, node, "time_axis", false);
    if (!onnx_check_rank(b, node, 0, 2, MAX_RANK) ||
        !onnx_check_shape(b, node, 1, SHAPE(ir_dim(b, x, batch))) || batch == time)
        return ir_fail(b, "batch_axis and time_axis must differ");
    IrValue lengths = onnx_checked_index(b, node->inputs[1], ir_dim(b, x, time) + 1);
    IrValue last = ir_binary_number(b, IR_SUB, onnx_place_at(b, lengths, batch, ir_rank(b, x)), 1);
    IrValue own = onnx_coordinate(b, x, time), mirrored = ir_binary(b, IR_SUB, last, own);
    return ir_gather(b, x, ir_select(b, ir_binary(b, IR_LE, own, last), mirrored, own), time);
}

/* Column less row: 0 on the main diagonal, and positive above it. */
static IrValue diagonal_numbers(IrBuilder *b, IrValue x)
{
    IrValue row = onnx_coordinate(b, x, ir_rank(b, x) - 2);
    return ir_binary(b, IR_SUB, onnx_coordinate(b, x, ir_rank(b, x) - 1), row);
}

static IrValue lower_trilu(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    if (!onnx_check_rank(b, node, 0, 2, MAX_RANK))
        return IR_NONE;
    IrValue k =
        onnx_input(node, 1) == IR_NONE ? ir_number(b, DTYPE_I64, 0) : onnx_scalar_input(b, node, 1);
    IrValue diagonal = diagonal_numbers(b, x);
    IrValue is_kept = onnx_flag(b, node, "upper", true) ? ir_binary(b, IR_LE, k, diagonal)
                                                        : ir_binary(b, IR_LE, diagonal, k);
    return onnx_keep_where(b, is_kept, x, 0);
}

static IrValue lower_eye_like(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    if (!onnx_check_rank(b, node, 0, 2, 2))
        return IR_NONE;
    double k = (double)onnx_int(b, node, "k", 0);
    IrValue is_on = ir_binary_number(b, IR_EQ, diagonal_numbers(b, x), k);
    return ir_cast(b, is_on, onnx_dtype(b, node, "dtype", ir_dtype(b, x)));
}

static const OnnxOperator operators[] = {
    {"EyeLike", lower_eye_like, 1, 1, "dtype k"},
    {"Gather", lower_gather, 2, 2, "axis", .note = ONNX_INDEX_NOTE},
    {"GatherElements", lower_gather_elements, 2, 2, "axis", .note = ONNX_INDEX_NOTE},
    {"GatherND", lower_gather_nd, 2, 2, "batch_dims", .note = ONNX_INDEX_NOTE},
    {"OneHot", lower_one_hot, 3, 3, "axis"},
    {"ReverseSequence", lower_reverse_sequence, 2, 2, "batch_axis time_axis"},
    {"Trilu", lower_trilu, 1, 2, "upper"},
};
const OnnxOperatorGroup onnx_gathers = {"Indexing", operators, COUNT_OF(operators)};
