/* Reductions, and what is built on them: arg max, the softmax family, running sums and top k. */
#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/sized.h"

static uint32_t reduced_axes(IrBuilder *b, const OnnxNode *node)
{
    int rank = ir_rank(b, node->inputs[0]);
    IrInts axes = onnx_ints_or_input(b, node, "axes", 1);
    bool keeps_all = onnx_flag(b, node, "noop_with_empty_axes", false);
    return axes.count || keeps_all ? onnx_axis_mask(b, axes, rank) : onnx_axis_range(0, rank);
}

static IrValue keep_or_drop(IrBuilder *b, const OnnxNode *node, IrValue y, uint32_t axes)
{
    return onnx_flag(b, node, "keepdims", true) ? y : onnx_drop_axes(b, y, axes);
}

static IrValue lower_reduce(IrBuilder *b, const OnnxNode *node)
{
    uint32_t axes = reduced_axes(b, node);
    return keep_or_drop(b, node, ir_reduce(b, node->op->op, node->inputs[0], axes), axes);
}

/* A sum of integers may not fit where their mean does. */
static IrValue lower_reduce_mean(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    uint32_t axes = reduced_axes(b, node);
    if (dtype_is_integer(ir_dtype(b, x)) && ir_dtype(b, x) != DTYPE_U64)
        x = ir_cast(b, x, DTYPE_I64);
    return keep_or_drop(b, node, onnx_mean(b, x, axes), axes);
}

static IrValue lower_reduce_l1(IrBuilder *b, const OnnxNode *node)
{
    uint32_t axes = reduced_axes(b, node);
    return keep_or_drop(b, node, onnx_lp_norm(b, node->inputs[0], axes, 1), axes);
}

static IrValue lower_reduce_l2(IrBuilder *b, const OnnxNode *node)
{
    uint32_t axes = reduced_axes(b, node);
    return keep_or_drop(b, node, onnx_lp_norm(b, node->inputs[0], axes, 2), axes);
}

static IrValue lower_reduce_sum_square(IrBuilder *b, const OnnxNode *node)
{
    uint32_t axes = reduced_axes(b, node);
    return keep_or_drop(b, node, ir_reduce(b, IR_ADD, onnx_square(b, node->inputs[0]), axes), axes);
}

static IrValue lower_reduce_log_sum(IrBuilder *b, const OnnxNode *node)
{
    uint32_t axes = reduced_axes(b, node);
    IrValue sum = ir_reduce(b, IR_ADD, onnx_to_real(b, node->inputs[0]), axes);
    return keep_or_drop(b, node, ir_unary(b, IR_LOG, sum), axes);
}

/* Shifting by the peak keeps exp in range. An infinite peak would give a NaN, and needs no help. */
static IrValue lower_reduce_log_sum_exp(IrBuilder *b, const OnnxNode *node)
{
    uint32_t axes = reduced_axes(b, node);
    IrValue x = onnx_to_real(b, node->inputs[0]), peak = ir_reduce(b, IR_MAX, x, axes);
    IrValue is_finite = ir_binary_number(b, IR_LT, ir_unary(b, IR_ABS, peak), INFINITY);
    IrValue shift = onnx_keep_where(b, is_finite, peak, 0);
    IrValue rest = onnx_log_sum_exp(b, ir_binary(b, IR_SUB, x, shift), axes);
    return keep_or_drop(b, node, ir_binary(b, IR_ADD, rest, shift), axes);
}

static IrValue lower_arg_peak(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int axis = onnx_axis(b, node, 0, ir_rank(b, x));
    if (ir_dim(b, x, axis) == 0)
        return ir_fail(b, "axis %d is empty", axis);
    bool takes_last = onnx_flag(b, node, "select_last_index", false);
    return keep_or_drop(b, node, onnx_find_peak(b, node->op->op, x, axis, takes_last), 1u << axis);
}

/* One axis from opset 13 on. Before that, the given axis and all after it. */
static uint32_t softmax_axes(IrBuilder *b, const OnnxNode *node)
{
    int rank = ir_rank(b, node->inputs[0]);
    int axis = onnx_axis(b, node, node->opset < 13 ? 1 : -1, rank);
    return onnx_axis_range(axis, node->opset < 13 ? rank : axis + 1);
}

static IrValue lower_softmax(IrBuilder *b, const OnnxNode *node)
{
    return ir_softmax(b, node->inputs[0], softmax_axes(b, node));
}

static IrValue lower_log_softmax(IrBuilder *b, const OnnxNode *node)
{
    return onnx_log_softmax(b, node->inputs[0], softmax_axes(b, node));
}

static IrValue lower_hardmax(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    uint32_t axes = softmax_axes(b, node);
    if (onnx_failed(b))
        return IR_NONE;
    int axis = __builtin_ctz(axes);
    IrValue rows = onnx_merge_axes(b, x, axis, __builtin_popcount(axes));
    IrValue first = onnx_find_peak(b, IR_MAX, rows, axis, false);
    IrValue is_first = ir_binary(b, IR_EQ, onnx_coordinate(b, rows, axis), first);
    return ir_reshape(b, ir_cast(b, is_first, ir_dtype(b, x)), ir_shape(b, x));
}

static IrValue lower_cumulative(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int64_t given_axis = scalar_to_int(onnx_constant_scalar(b, node, 1));
    int axis = onnx_resolve_axis(b, given_axis, ir_rank(b, x));
    bool reverses = onnx_flag(b, node, "reverse", false) && ir_dim(b, x, axis) > 0;
    if (onnx_flag(b, node, "exclusive", false) && sized_axes(b, x) >> axis & 1)
        return onnx_unsupported(b, "it cannot be exclusive along an axis whose size varies");
    x = reverses ? onnx_reverse_axis(b, x, axis) : x;
    if (onnx_flag(b, node, "exclusive", false) && ir_dim(b, x, axis) > 0)
        x = ir_shift(b, x, axis, 1, scalar_from_int(ir_dtype(b, x), node->op->op == IR_MUL));
    x = ir_scan(b, node->op->op, x, axis);
    return reverses ? onnx_reverse_axis(b, x, axis) : x;
}

/* The result is sorted even where the model leaves the order open. */
static IrValue lower_top_k(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int axis = onnx_axis(b, node, -1, ir_rank(b, x));
    int64_t k = onnx_input(node, 1) == IR_NONE ? onnx_int(b, node, "k", -1)
                                               : scalar_to_int(onnx_constant_scalar(b, node, 1));
    if (k < 0 || k > ir_dim(b, x, axis))
        return ir_fail(b, "it needs a k from 0 to %" PRId64 ", the size of axis %d",
                       ir_dim(b, x, axis), axis);
    IrValue indices = ir_sort(b, x, axis, k, onnx_flag(b, node, "largest", true));
    if (onnx_wants_output(node, 1))
        node->outputs[1] = indices;
    return ir_gather(b, x, indices, axis);
}

#define ARG_ATTRIBUTES "axis keepdims select_last_index"
#define REDUCE_ATTRIBUTES "axes keepdims noop_with_empty_axes"
#define SCAN_NOTE "Takes log2(n) passes over an axis of size n."

static const OnnxOperator operators[] = {
    {"ArgMax", lower_arg_peak, 1, 1, ARG_ATTRIBUTES, IR_MAX, .note = "A NaN wins."},
    {"ArgMin", lower_arg_peak, 1, 1, ARG_ATTRIBUTES, IR_MIN, .note = "A NaN wins."},
    {"CumProd", lower_cumulative, 2, 2, "exclusive reverse", IR_MUL, .is_wide = true,
     .note = SCAN_NOTE},
    {"CumSum", lower_cumulative, 2, 2, "exclusive reverse", IR_ADD, .is_wide = true,
     .note = SCAN_NOTE},
    {"Hardmax", lower_hardmax, 1, 1, "axis"},
    {"LogSoftmax", lower_log_softmax, 1, 1, "axis", .is_wide = true},
    {"ReduceL1", lower_reduce_l1, 1, 2, REDUCE_ATTRIBUTES, .is_wide = true},
    {"ReduceL2", lower_reduce_l2, 1, 2, REDUCE_ATTRIBUTES, .is_wide = true},
    {"ReduceLogSum", lower_reduce_log_sum, 1, 2, REDUCE_ATTRIBUTES, .is_wide = true},
    {"ReduceLogSumExp", lower_reduce_log_sum_exp, 1, 2, REDUCE_ATTRIBUTES, .is_wide = true},
    {"ReduceMax", lower_reduce, 1, 2, REDUCE_ATTRIBUTES, IR_MAX},
    {"ReduceMean", lower_reduce_mean, 1, 2, REDUCE_ATTRIBUTES, .is_wide = true},
    {"ReduceMin", lower_reduce, 1, 2, REDUCE_ATTRIBUTES, IR_MIN},
    {"ReduceProd", lower_reduce, 1, 2, REDUCE_ATTRIBUTES, IR_MUL, .is_wide = true},
    {"ReduceSum", lower_reduce, 1, 2, REDUCE_ATTRIBUTES, IR_ADD, .is_wide = true},
    {"ReduceSumSquare", lower_reduce_sum_square, 1, 2, REDUCE_ATTRIBUTES, .is_wide = true},
    {"Softmax", lower_softmax, 1, 1, "axis"},
    {"TopK", lower_top_k, 1, 2, "axis k largest sorted", .extra_outputs = 1,
     .note = "Always sorted. A NaN counts as infinity."},
};
const OnnxOperatorGroup onnx_reductions = {"Reductions", operators, COUNT_OF(operators)};
