/* The operators whose results have as many elements as the data decides. Each gets room for the
 * most that there can be. Where what decides is constant, as in the shape arithmetic of some
 * exports, the size is fixed. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/selection.h"
#include "compiler/onnx/sized.h"

enum { MAX_FOLDED_ELEMENTS = 1 << 24 };

static IrValue fold_true(IrBuilder *b, const OnnxNode *node, IrValue flags)
{
    int64_t total = ir_dim(b, flags, 0), count = 0;
    const uint8_t *is_set = ir_constant_data(b, flags);
    int64_t *positions = is_set ? onnx_alloc(b, node, total, sizeof *positions) : NULL;
    for (int64_t i = 0; positions && i < total; i++) {
        if (is_set[i])
            positions[count++] = i;
    }
    return ir_constant(b, DTYPE_I64, SHAPE(count), positions);
}

/* The jth lies after all places that have at most j up to and including themselves. Those are
 * counted by bisection, since running totals ascend. */
IrValue onnx_find_true(IrBuilder *b, const OnnxNode *node, IrValue flags)
{
    int64_t room = ir_dim(b, flags, 0);
    if (!room)
        return ir_constant(b, DTYPE_I64, SHAPE(0), NULL);
    if (ir_is_constant(b, flags) && !sized_axes(b, flags) && room <= MAX_FOLDED_ELEMENTS)
        return fold_true(b, node, flags);
    if (!sized_start(b, &node->model->arena))
        return IR_NONE;
    IrBuilder plain = sizes_ignored(b), *p = &plain;
    DType dtype = room < INT32_MAX / 2 ? DTYPE_I32 : DTYPE_I64;
    IrValue ones = sized_compact(b, ir_cast(b, flags, dtype), 0);
    IrValue totals =
        ir_scan(p, IR_ADD, sized_mask(b, IR_ADD, ones, 0, sized_note(b, ones)->dims.at[0]), 0);
    IrValue wanted = ir_cast(p, ir_iota(p, room), dtype);
    IrValue found = onnx_filled(p, dtype, SHAPE(room), 0);
    for (int64_t step = (int64_t)1 << (63 - __builtin_clzll((uint64_t)room)); step; step /= 2) {
        IrValue further = ir_binary_number(p, IR_ADD, found, (double)step);
        further = ir_binary_number(p, IR_MIN, further, (double)(room - 1));
        IrValue last = ir_binary_number(p, IR_SUB, further, 1);
        found = ir_select(p, ir_binary(p, IR_LE, ir_gather(p, totals, last, 0), wanted), further,
                          found);
    }
    IrValue count = ir_cast(p, onnx_pick(p, totals, 0, room - 1), DTYPE_I64);
    return sized_resize(b, ir_cast(p, found, DTYPE_I64), 0,
                        size_found(b, count, (SizeRange){0, room}));
}

static IrValue flatten(IrBuilder *b, IrValue x)
{
    return ir_reshape(b, x, SHAPE(ir_elements(b, x)));
}

static IrValue lower_non_zero(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = ir_rank(b, node->inputs[0]) ? node->inputs[0] : flatten(b, node->inputs[0]);
    IrValue left = onnx_find_true(b, node, flatten(b, ir_cast(b, x, DTYPE_BOOL))), rows[MAX_RANK];
    left = ir_raise_rank(b, left, 2);
    for (int d = ir_rank(b, x) - 1; d > 0; d--) {
        IrValue size = ir_binary_number(b, IR_MAX, onnx_count_along(b, x, 1u << d, DTYPE_I64), 1);
        rows[d] = ir_binary(b, IR_REM, left, size);
        left = ir_binary(b, IR_DIV, left, size);
    }
    rows[0] = left;
    return ir_concat(b, rows, ir_rank(b, x), 0);
}

static IrValue lower_compress(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = onnx_has(node, "axis") ? node->inputs[0] : flatten(b, node->inputs[0]);
    int axis = onnx_axis(b, node, 0, ir_rank(b, x));
    onnx_check_rank(b, node, 1, 1, 1);
    IrValue places = onnx_find_true(b, node, ir_cast(b, node->inputs[1], DTYPE_BOOL));
    int64_t count = ir_dim(b, places, 0);
    const int64_t *known = ir_match(b, places, IR_CONSTANT) ? ir_constant_data(b, places) : NULL;
    if (known && count && known[count - 1] >= ir_dim(b, x, axis))
        return ir_fail(b, "the condition selects an element beyond the end of the axis");
    return onnx_take(b, x, places, axis);
}

/* For each row of a matrix, how many rows come before it in a dictionary's order. */
static IrValue rank_rows(IrBuilder *b, IrValue rows)
{
    IrValue own = onnx_replace_axes(b, rows, 1, 0, SHAPE(1)), other = ir_raise_rank(b, rows, 3);
    IrValue columns = onnx_coordinate(b, own, 2), firsts[2];
    for (int i = 0; i < 2; i++) {
        IrValue is_less = ir_binary(b, IR_LT, i ? own : other, i ? other : own);
        IrValue places = onnx_keep_where(b, is_less, columns, (double)ir_dim(b, rows, 1));
        firsts[i] = ir_reduce(b, IR_MIN, places, 1u << 2);
    }
    IrValue is_earlier = ir_cast(b, ir_binary(b, IR_LT, firsts[0], firsts[1]), DTYPE_I64);
    return flatten(b, ir_reduce(b, IR_ADD, is_earlier, 1u << 1));
}

static IrValue order_of(IrBuilder *b, IrValue keys)
{
    return ir_sort(b, keys, 0, ir_dim(b, keys, 0), false);
}

/* Sorted, equal keys lie in runs. The sort is stable, so a run starts with its first occurrence. */
static IrValue lower_unique(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = onnx_has(node, "axis") ? node->inputs[0] : flatten(b, node->inputs[0]);
    int axis = onnx_axis(b, node, 0, ir_rank(b, x));
    if (!sized_start(b, &node->model->arena))
        return IR_NONE;
    x = sized_compact(b, x, axis);
    IrValue keys = ir_dtype(b, x) == DTYPE_BOOL ? ir_cast(b, x, DTYPE_U8) : x;
    if (ir_rank(b, x) > 1)
        keys =
            rank_rows(b, onnx_merge_axes(b, ir_move_axis(b, keys, axis, 0), 1, ir_rank(b, x) - 1));
    IrValue order = order_of(b, keys), sorted = ir_gather(b, keys, order, 0);
    IrValue place = sized_label(b, ir_iota(b, ir_dim(b, keys, 0)), sized_note(b, keys)->dims);
    IrValue before = ir_binary_number(b, IR_MAX, ir_binary_number(b, IR_SUB, place, 1), 0);
    IrValue differs = ir_binary(b, IR_NE, sorted, ir_gather(b, sorted, before, 0));
    IrValue is_first = ir_binary(b, IR_OR, differs, ir_binary_number(b, IR_EQ, place, 0));
    IrValue starts = onnx_find_true(b, node, is_first), firsts = ir_gather(b, order, starts, 0);

    IrValue runs = ir_scan(b, IR_ADD, ir_cast(b, is_first, DTYPE_I64), 0);
    IrValue inverse = ir_gather(b, ir_binary_number(b, IR_SUB, runs, 1), order_of(b, order), 0);
    IrValue total = ir_reshape(b, onnx_count_along(b, keys, 1, DTYPE_I64), SHAPE(1));
    IrValue run = sized_label(b, ir_iota(b, ir_dim(b, starts, 0)), sized_note(b, starts)->dims);
    IrValue ends = ir_concat(b, (IrValue[]){starts, total}, 2, 0);
    ends = ir_gather(b, ends, ir_binary_number(b, IR_ADD, run, 1), 0);
    IrValue counts = ir_binary(b, IR_SUB, ends, starts);
    if (!onnx_flag(b, node, "sorted", true)) {
        IrValue met = order_of(b, firsts);
        firsts = ir_gather(b, firsts, met, 0);
        counts = ir_gather(b, counts, met, 0);
        inverse = ir_gather(b, order_of(b, met), inverse, 0);
    }
    onnx_set_output(node, 1, firsts);
    onnx_set_output(node, 2, inverse);
    onnx_set_output(node, 3, counts);
    return onnx_take(b, x, firsts, axis);
}

#define BOUNDED "The result's size is [found as the model runs](lengths.md#sizes-that-data-decides)"

static const OnnxOperator operators[] = {
    {"Compress", lower_compress, 2, 2, "axis",
     .note = BOUNDED ", unless the condition is constant."},
    {"NonMaxSuppression", onnx_lower_suppression, 2, 5, "center_point_box",
     .note = BOUNDED ". A loop takes a turn for each box that it keeps."},
    {"NonZero", lower_non_zero, 1, 1, .note = BOUNDED ", unless the input is constant."},
    {"Unique", lower_unique, 1, 1, "axis sorted", .extra_outputs = 3,
     .note = BOUNDED ". Slices along an axis are compared in all pairs."},
};
const OnnxOperatorGroup onnx_selections = {"Selection by data", operators, COUNT_OF(operators)};
