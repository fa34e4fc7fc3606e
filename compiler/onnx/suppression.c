/* NonMaxSuppression. In each turn of a loop, every class of every image takes its best box that is
 * still a candidate, and strikes out those that overlap it too much.
 *
 * Tensors here are [images, classes, boxes]. */
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/selection.h"
#include "compiler/onnx/sized.h"

enum { BOXES, SCORES, MOST_KEPT, OVERLAP_THRESHOLD, SCORE_THRESHOLD };
enum { BOX_AXIS = 2 };

typedef struct {
    IrValue low[2], high[2], area;
} Boxes;

static Boxes read_boxes(IrBuilder *b, IrValue numbers, bool has_centres)
{
    Boxes boxes;
    IrValue sides[2];
    numbers = ir_move_axis(b, numbers, 2, 1);
    for (int d = 0; d < 2; d++) {
        IrValue first = ir_slice_axis(b, numbers, 1, d, 1, 1);
        IrValue second = ir_slice_axis(b, numbers, 1, d + 2, 1, 1);
        IrValue half = has_centres ? onnx_divide(b, second, 2) : second;
        boxes.low[d] = ir_binary(b, has_centres ? IR_SUB : IR_MIN, first, half);
        boxes.high[d] = ir_binary(b, has_centres ? IR_ADD : IR_MAX, first, half);
        sides[d] = ir_binary(b, IR_SUB, boxes.high[d], boxes.low[d]);
    }
    boxes.area = ir_binary(b, IR_MUL, sides[0], sides[1]);
    return boxes;
}

static IrValue is_positive(IrBuilder *b, IrValue x)
{
    return ir_binary(b, IR_LT, ir_number(b, ir_dtype(b, x), 0), x);
}

/* Whether the intersection of each box with the `best` is more than that share of their union. */
static IrValue overlaps(IrBuilder *b, const Boxes *boxes, IrValue best, IrValue threshold)
{
    IrValue sides[2];
    for (int d = 0; d < 2; d++) {
        IrValue low = ir_gather(b, boxes->low[d], best, BOX_AXIS);
        low = ir_binary(b, IR_MAX, boxes->low[d], low);
        IrValue high = ir_gather(b, boxes->high[d], best, BOX_AXIS);
        high = ir_binary(b, IR_MIN, boxes->high[d], high);
        sides[d] = ir_binary_number(b, IR_MAX, ir_binary(b, IR_SUB, high, low), 0);
    }
    IrValue common = ir_binary(b, IR_MUL, sides[0], sides[1]);
    IrValue both = ir_binary(b, IR_ADD, boxes->area, ir_gather(b, boxes->area, best, BOX_AXIS));
    IrValue meets = is_positive(b, common);
    IrValue whole = onnx_keep_where(b, meets, ir_binary(b, IR_SUB, both, common), 1);
    IrValue exceeds = ir_binary(b, IR_LT, threshold, ir_binary(b, IR_DIV, common, whole));
    return ir_binary(b, IR_AND, meets, exceeds);
}

static IrValue any(IrBuilder *b, IrValue flags, uint32_t axes)
{
    return ir_reduce(b, IR_MAX, flags, axes);
}

static IrValue goes_on(IrBuilder *b, IrValue candidates, IrValue kept, IrValue most)
{
    IrValue has_any = ir_reshape(b, any(b, candidates, 7), (Shape){0});
    return ir_binary(b, IR_AND, has_any, ir_binary(b, IR_LT, kept, most));
}

typedef struct {
    Boxes boxes;
    IrValue scores, candidates, most, threshold;
    int64_t turns;
} Suppression;

/* Gives 1 + the box that each turn keeps, or 0. */
static IrValue suppress(IrBuilder *b, const Suppression *s)
{
    IrValue starts = goes_on(b, s->candidates, ir_number(b, DTYPE_I64, 0), s->most);
    IrValue loop = ir_open_loop(b, s->turns, starts, &s->candidates, 1);
    IrValue candidates = ir_carried(b, loop, 0), places = onnx_coordinate(b, candidates, BOX_AXIS);
    IrValue scores = onnx_keep_where(b, candidates, s->scores, -INFINITY);
    IrValue is_best = onnx_is_peak(b, scores, ir_reduce(b, IR_MAX, scores, 1u << BOX_AXIS));
    is_best = ir_binary(b, IR_AND, is_best, candidates);
    IrValue best = onnx_keep_where(b, is_best, places, (double)(ir_dim(b, scores, BOX_AXIS) - 1));
    best = ir_reduce(b, IR_MIN, best, 1u << BOX_AXIS);

    IrValue is_out = overlaps(b, &s->boxes, best, s->threshold);
    is_out = ir_binary(b, IR_OR, is_out, ir_binary(b, IR_EQ, places, best));
    IrValue values[2] = {onnx_keep_where(b, ir_unary(b, IR_NOT, is_out), candidates, 0)};
    IrValue number = ir_binary_number(b, IR_ADD, best, 1);
    values[1] = onnx_keep_where(b, any(b, candidates, 1u << BOX_AXIS), number, 0);
    IrValue kept = ir_binary_number(b, IR_ADD, ir_turn(b, loop), 1);
    IrValue end = ir_close_loop(b, loop, goes_on(b, values[0], kept, s->most), values, 2);
    return ir_move_axis(b, onnx_drop_axes(b, ir_result(b, end, 1), 1u << 3), 0, BOX_AXIS);
}

static IrValue optional_scalar(IrBuilder *b, const OnnxNode *node, int index, DType dtype)
{
    return onnx_input(node, index) == IR_NONE ? ir_number(b, dtype, 0)
                                              : onnx_scalar_input(b, node, index);
}

static IrValue find_candidates(IrBuilder *b, const OnnxNode *node, IrValue scores)
{
    IrValue candidates =
        onnx_input(node, SCORE_THRESHOLD) == IR_NONE
            ? onnx_filled(b, DTYPE_BOOL, ir_shape(b, scores), 1)
            : ir_binary(b, IR_LT, onnx_scalar_input(b, node, SCORE_THRESHOLD), scores);
    SizedDims dims = sized_note(b, scores)->dims;
    for (int d = 0; d <= BOX_AXIS; d++)
        candidates = sized_mask(b, IR_MAX, candidates, d, dims.at[d]);
    return candidates;
}

IrValue onnx_lower_suppression(IrBuilder *b, const OnnxNode *node)
{
    IrValue boxes = node->inputs[BOXES], scores = node->inputs[SCORES];
    if (!onnx_check_rank(b, node, BOXES, 3, 3) || !onnx_check_rank(b, node, SCORES, 3, 3) ||
        !sized_start(b, &node->model->arena))
        return IR_NONE;
    IrBuilder plain = sizes_ignored(b), *p = &plain;
    for (int d = 0; d <= BOX_AXIS; d++) {
        boxes = sized_compact(b, boxes, d);
        scores = sized_compact(b, scores, d);
    }
    Shape shape = ir_shape(b, scores);
    if (sized_axes(b, boxes) & 2)
        boxes = onnx_fit_axis(p, boxes, 1, shape.dims[BOX_AXIS], 0);
    if (!shape_equal(&ir_node(b, boxes)->type.shape,
                     &SHAPE(shape.dims[0], shape.dims[BOX_AXIS], 4)))
        return ir_fail(b, "it needs four numbers for each box that has scores");
    Suppression s = {read_boxes(p, boxes, onnx_flag(b, node, "center_point_box", false)), scores};
    s.candidates = find_candidates(b, node, scores);
    s.most = optional_scalar(b, node, MOST_KEPT, DTYPE_I64);
    s.threshold = optional_scalar(b, node, OVERLAP_THRESHOLD, ir_dtype(b, boxes));
    Scalar most;
    s.turns = min_i64(shape.dims[BOX_AXIS],
                      ir_is_uniform(b, s.most, &most) ? scalar_to_int(most) : INT64_MAX);
    if (s.turns < 1 || !shape_elements(&shape))
        return ir_constant(b, DTYPE_I64, SHAPE(0, 3), NULL);

    IrValue kept = suppress(p, &s);
    kept = ir_reshape(p, kept, SHAPE(ir_elements(b, kept)));
    IrValue places = onnx_find_true(b, node, ir_cast(b, kept, DTYPE_BOOL));
    IrValue rows = ir_binary_number(b, IR_DIV, places, (double)s.turns), columns[3];
    columns[0] = ir_binary_number(b, IR_DIV, rows, (double)shape.dims[1]);
    columns[1] = ir_binary_number(b, IR_REM, rows, (double)shape.dims[1]);
    columns[2] = ir_binary_number(b, IR_SUB, ir_gather(b, kept, places, 0), 1);
    for (int i = 0; i < 3; i++)
        columns[i] = onnx_place_at(b, columns[i], 0, 2);
    return ir_concat(b, columns, 3, 1);
}
