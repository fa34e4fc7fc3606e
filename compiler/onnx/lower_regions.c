/* Pools over regions of interest. Each region is cut into bins, and a bin folds samples.
 *
 * How many samples a bin has may depend on its region's size, which is known only at run time. Then
 * a loop takes one sample of every bin in each turn, for as long as any bin has more. So the work
 * follows the regions, and not the image.
 *
 * Tensors here are [regions, rows of bins, columns of bins, taps down, taps across, channels]. */
#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/window.h"

enum { BIN_AXIS = 1, TAP_AXIS = 3, POOL_RANK = 6 };

/* The bins along one axis of the image. All values are floats. */
typedef struct {
    int64_t size;    /* of the image */
    IrValue start;   /* of each bin, in pixels */
    IrValue step;    /* between its samples; IR_NONE where they are whole pixels */
    IrValue count;   /* of its samples */
    IrValue skipped; /* so many at its start cannot matter */
} Bins;

typedef struct {
    IrValue table;  /* the pixels of all images, along the first axis */
    IrValue images; /* the i64 number of each region's */
    IrOp op;
    Bins axes[2];
} Pool;

typedef struct {
    IrValue pixels, weights;
} Taps;

/* A sample lies between two pixels. It counts for nothing more than a pixel outside the image. */
static Taps interpolating_taps(IrBuilder *b, const Bins *bins, int axis, IrValue number)
{
    double size = (double)bins->size;
    IrValue offset = ir_binary(b, IR_MUL, ir_binary_number(b, IR_ADD, number, 0.5), bins->step);
    IrValue position = ir_binary(b, IR_ADD, bins->start, offset);
    IrValue is_near = ir_binary(b, IR_EQ, position, onnx_clamp(b, position, -1, size));
    position = onnx_clamp(b, position, 0, size - 1);
    IrValue tap =
        ir_coordinate(b, 2 * ir_dim(b, number, TAP_AXIS + axis), TAP_AXIS + axis, POOL_RANK);
    IrValue side = ir_cast(b, ir_binary_number(b, IR_REM, tap, 2), ir_dtype(b, position));
    position = onnx_repeat_elements(b, position, TAP_AXIS + axis, 2);
    IrValue pixel = ir_binary(b, IR_ADD, ir_unary(b, IR_FLOOR, position), side);
    IrValue distance = ir_unary(b, IR_ABS, ir_binary(b, IR_SUB, position, pixel));
    IrValue weight = ir_binary(b, IR_SUB, ir_number(b, ir_dtype(b, distance), 1), distance);
    is_near = onnx_repeat_elements(b, is_near, TAP_AXIS + axis, 2);
    return (Taps){pixel, onnx_keep_where(b, is_near, weight, 0)};
}

/* A bin that has run out of samples repeats its last for a peak, and gives zeros for a sum. */
static Taps taps_of(IrBuilder *b, const Pool *pool, int axis, IrValue number)
{
    const Bins *bins = &pool->axes[axis];
    number = ir_binary(b, IR_ADD, ir_cast(b, number, ir_dtype(b, bins->start)), bins->skipped);
    if (pool->op == IR_MAX) {
        IrValue last = ir_binary_number(b, IR_SUB, bins->count, 1);
        number = ir_binary_number(b, IR_MAX, ir_binary(b, IR_MIN, number, last), 0);
    }
    IrValue exists = ir_binary(b, IR_LT, number, bins->count);
    Taps taps = {IR_NONE, IR_NONE};
    if (bins->step == IR_NONE) {
        taps.pixels = ir_binary(b, IR_ADD, bins->start, number);
        taps.weights = ir_cast(b, exists, ir_dtype(b, number));
    } else {
        taps = interpolating_taps(b, bins, axis, number);
        exists = onnx_repeat_elements(b, exists, TAP_AXIS + axis, 2);
        taps.weights = onnx_keep_where(b, exists, taps.weights, 0);
    }
    taps.pixels = onnx_clamp(b, ir_cast(b, taps.pixels, DTYPE_I64), 0, (double)bins->size - 1);
    return taps;
}

/* Folds the samples with these numbers down and across. A peak is taken over the weighted pixels,
 * and not over their sums: that is how ONNX defines RoiAlign. */
static IrValue fold_samples(IrBuilder *b, const Pool *pool, const IrValue *numbers)
{
    IrValue offsets = pool->images, weights = IR_NONE;
    for (int axis = 0; axis < 2; axis++) {
        Taps taps = taps_of(b, pool, axis, numbers[axis]);
        offsets = ir_binary(b, IR_ADD, onnx_scale(b, offsets, (double)pool->axes[axis].size),
                            taps.pixels);
        weights = axis ? ir_binary(b, IR_MUL, weights, taps.weights) : taps.weights;
    }
    IrValue values = ir_widen(b, ir_gather(b, pool->table, offsets, 0));
    IrValue terms = ir_binary(b, IR_MUL, values, weights);
    terms = onnx_keep_where(b, ir_binary_number(b, IR_NE, weights, 0), terms, 0);
    return ir_reduce(b, pool->op, terms, onnx_axis_range(TAP_AXIS, TAP_AXIS + 2));
}

/* Samples lie at least half a pixel apart, so no more can be near the image. */
static int64_t most_samples(const Bins *bins)
{
    return 2 * bins->size + 8;
}

static IrValue turns_along(IrBuilder *b, const Bins *bins)
{
    IrValue left = ir_cast(b, ir_binary(b, IR_SUB, bins->count, bins->skipped), DTYPE_I64);
    IrValue most = ir_reduce(b, IR_MAX, left, onnx_axis_range(0, POOL_RANK));
    return onnx_clamp(b, ir_reshape(b, most, (Shape){0}), 1, (double)most_samples(bins));
}

static IrValue fold_in_turns(IrBuilder *b, const Pool *pool)
{
    IrValue down = turns_along(b, &pool->axes[0]), across = turns_along(b, &pool->axes[1]);
    IrValue last = ir_binary_number(b, IR_SUB, ir_binary(b, IR_MUL, down, across), 1);
    Shape shape = SHAPE(ir_dim(b, pool->images, 0), ir_dim(b, pool->axes[0].start, BIN_AXIS),
                        ir_dim(b, pool->axes[1].start, BIN_AXIS + 1), 1, 1,
                        ir_dim(b, pool->table, POOL_RANK - 1));
    IrValue folded =
        onnx_filled(b, ir_dtype(b, pool->axes[0].start), shape, pool->op == IR_MAX ? -INFINITY : 0);
    IrValue loop = ir_open_loop(b, IR_NO_LIMIT, IR_NONE, &folded, 1), turn = ir_turn(b, loop);
    IrValue numbers[2] = {ir_binary(b, IR_DIV, turn, across)};
    numbers[1] = ir_binary(b, IR_REM, turn, across);
    IrValue samples = fold_samples(b, pool, numbers);
    folded = ir_binary(b, pool->op, ir_carried(b, loop, 0), samples);
    return ir_result(b, ir_close_loop(b, loop, ir_binary(b, IR_LT, turn, last), &folded, 1), 0);
}

/* Column `index` of the regions, in pixels. */
static IrValue read_corner(IrBuilder *b, const OnnxNode *node, int index)
{
    IrValue column = ir_widen(b, onnx_pick(b, node->inputs[1], 1, index));
    return onnx_place_at(b, onnx_scale(b, column, onnx_real(b, node, "spatial_scale", 1)), 0,
                         POOL_RANK);
}

/* The distance of the start of each bin from that of its region, plus `shift` bins. */
static IrValue bin_offsets(IrBuilder *b, IrValue width, int64_t count, int axis, int shift)
{
    IrValue number =
        ir_binary_number(b, IR_ADD, ir_coordinate(b, count, BIN_AXIS + axis, POOL_RANK), shift);
    return ir_binary(b, IR_MUL, ir_cast(b, number, ir_dtype(b, width)), width);
}

static Pool start_pool(IrBuilder *b, const OnnxNode *node, IrValue images, IrOp op)
{
    IrValue x = node->inputs[0];
    if (onnx_check_rank(b, node, 0, 4, 4) && (ir_dim(b, x, 2) == 0 || ir_dim(b, x, 3) == 0))
        ir_fail(b, "the image is empty");
    Pool pool = {.op = op, .axes = {{ir_dim(b, x, 2)}, {ir_dim(b, x, 3)}}};
    pool.images = onnx_place_at(b, onnx_checked_index(b, images, ir_dim(b, x, 0)), 0, POOL_RANK);
    pool.table = onnx_merge_axes(b, onnx_channels_last(b, x), 0, 3);
    pool.table = onnx_replace_axes(b, pool.table, 1, 0, SHAPE(1, 1, 1, 1));
    return pool;
}

static IrValue finish_pool(IrBuilder *b, const OnnxNode *node, IrValue y)
{
    y = ir_cast(b, y, ir_dtype(b, node->inputs[0]));
    return onnx_channels_first(b, onnx_drop_axes(b, y, onnx_axis_range(TAP_AXIS, TAP_AXIS + 2)));
}

/* All but the last few of the samples that come before the image. */
static IrValue early_samples(IrBuilder *b, const Bins *bins)
{
    IrValue gap = ir_binary(b, IR_SUB, ir_number(b, ir_dtype(b, bins->start), -1), bins->start);
    IrValue count = ir_unary(b, IR_FLOOR, ir_binary(b, IR_DIV, gap, bins->step));
    count = ir_binary_number(b, IR_SUB, ir_binary(b, IR_MIN, count, bins->count), 2);
    return onnx_keep_where(b, ir_binary(b, IR_LT, ir_number(b, ir_dtype(b, count), 0), count),
                           count, 0);
}

/* Before opset 16 there is no shift by half a pixel, and a region is at least a pixel wide. */
static void align_bins(IrBuilder *b, const OnnxNode *node, Bins *bins, int axis, int64_t ratio)
{
    static const char *const modes[] = {"half_pixel", "output_half_pixel", NULL};
    bool is_old = onnx_has(node, "coordinate_transformation_mode")
                      ? onnx_choice(b, node, "coordinate_transformation_mode", modes)
                      : node->opset < 16;
    int64_t count = onnx_count(b, node, axis ? "output_width" : "output_height");
    IrValue start = ir_binary_number(b, IR_SUB, read_corner(b, node, 1 - axis), is_old ? 0 : 0.5);
    IrValue end = ir_binary_number(b, IR_SUB, read_corner(b, node, 3 - axis), is_old ? 0 : 0.5);
    IrValue width = ir_binary(b, IR_SUB, end, start);
    width = onnx_divide(b, is_old ? ir_binary_number(b, IR_MAX, width, 1) : width, (double)count);
    bins->start = ir_binary(b, IR_ADD, start, bin_offsets(b, width, count, axis, 0));
    bins->count =
        ratio ? ir_number(b, ir_dtype(b, width), (double)ratio) : ir_unary(b, IR_CEIL, width);
    bins->step = ir_binary(b, IR_DIV, width, bins->count);
    bins->skipped = ratio ? ir_number(b, ir_dtype(b, width), 0) : early_samples(b, bins);
}

static IrValue lower_roi_align(IrBuilder *b, const OnnxNode *node)
{
    int64_t regions = ir_dim(b, node->inputs[1], 0), ratio = onnx_int(b, node, "sampling_ratio", 0);
    if (!onnx_check_shape(b, node, 1, SHAPE(regions, 4)) ||
        !onnx_check_shape(b, node, 2, SHAPE(regions)) || ratio < 0)
        return ir_fail(b, "sampling_ratio is %" PRId64 ", but must not be negative", ratio);
    bool takes_peak = onnx_choice(b, node, "mode", (const char *[]){"avg", "max", NULL});
    Pool pool = start_pool(b, node, node->inputs[2], takes_peak ? IR_MAX : IR_ADD);
    IrValue numbers[2];
    for (int axis = 0; axis < 2; axis++) {
        align_bins(b, node, &pool.axes[axis], axis, ratio);
        numbers[axis] = ir_coordinate(b, ratio, TAP_AXIS + axis, POOL_RANK);
    }
    IrValue y = ratio ? fold_samples(b, &pool, numbers) : fold_in_turns(b, &pool);
    if (!takes_peak) {
        IrValue count = ir_binary(b, IR_MUL, pool.axes[0].count, pool.axes[1].count);
        y = ir_binary(b, IR_DIV, y, ir_binary_number(b, IR_MAX, count, 1));
    }
    return finish_pool(b, node, y);
}

static IrValue round_away_from_zero(IrBuilder *b, IrValue x)
{
    IrValue whole = ir_unary(b, IR_FLOOR, ir_binary_number(b, IR_ADD, ir_unary(b, IR_ABS, x), 0.5));
    IrValue is_negative = ir_binary_number(b, IR_LT, x, 0);
    return ir_select(b, is_negative, ir_unary(b, IR_NEG, whole), whole);
}

/* A region includes both of its corners, and a bin every pixel that it touches. */
static void snap_bins(IrBuilder *b, const OnnxNode *node, Bins *bins, int axis, int64_t count)
{
    IrValue start = round_away_from_zero(b, read_corner(b, node, 2 - axis));
    IrValue width =
        ir_binary(b, IR_SUB, round_away_from_zero(b, read_corner(b, node, 4 - axis)), start);
    width = ir_binary_number(b, IR_ADD, ir_binary_number(b, IR_MAX, width, 0), 1);
    width = onnx_divide(b, width, (double)count);
    IrValue ends[2];
    for (int i = 0; i < 2; i++) {
        IrValue offset = ir_unary(b, i ? IR_CEIL : IR_FLOOR, bin_offsets(b, width, count, axis, i));
        ends[i] = onnx_clamp(b, ir_binary(b, IR_ADD, start, offset), 0, (double)bins->size);
    }
    bins->start = ends[0];
    bins->step = IR_NONE;
    bins->count = ir_binary(b, IR_SUB, ends[1], ends[0]);
    bins->skipped = ir_number(b, ir_dtype(b, width), 0);
}

static IrValue lower_max_roi_pool(IrBuilder *b, const OnnxNode *node)
{
    int64_t counts[2];
    onnx_window_list(b, node, "pooled_shape", 2, 1, counts);
    if (!onnx_check_shape(b, node, 1, SHAPE(ir_dim(b, node->inputs[1], 0), 5)))
        return IR_NONE;
    IrValue images = ir_cast(b, onnx_pick(b, node->inputs[1], 1, 0), DTYPE_I64);
    Pool pool = start_pool(b, node, images, IR_MAX);
    for (int axis = 0; axis < 2; axis++)
        snap_bins(b, node, &pool.axes[axis], axis, counts[axis]);
    return finish_pool(b, node, fold_in_turns(b, &pool));
}

static const OnnxOperator operators[] = {
    {"MaxRoiPool", lower_max_roi_pool, 2, 2, "pooled_shape! spatial_scale",
     .note = "A loop, with a turn for each pixel of the largest bin."},
    {"RoiAlign", lower_roi_align, 3, 3,
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale",
     .note = "Without a `sampling_ratio` it is a loop, with a turn for each sample of the largest "
             "bin."},
};
const OnnxOperatorGroup onnx_regions = {"Regions of interest", operators, COUNT_OF(operators)};
