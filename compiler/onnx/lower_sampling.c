/* Operators that read an image at positions that are known only at run time. The image has its
 * channels last, so that each lookup fetches a row of them. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/window.h"

/* Each value is the number of pixels along an axis that a sample reads. */
typedef enum { FILTER_NEAREST = 1, FILTER_LINEAR = 2, FILTER_CUBIC = 4 } Filter;
typedef enum { OUTSIDE_ZEROS, OUTSIDE_BORDER, OUTSIDE_REFLECTION } Outside;

typedef struct {
    Filter filter;
    Outside outside;
    bool aligns_corners;
} Sampler;

/* Keys's kernel, with a = -3/4. */
static IrValue cubic_weights(IrBuilder *b, IrValue distance)
{
    const double a = -0.75;
    IrValue near = ir_binary_number(b, IR_SUB, onnx_scale(b, distance, a + 2), a + 3);
    near = ir_binary_number(b, IR_ADD, ir_binary(b, IR_MUL, near, onnx_square(b, distance)), 1);
    IrValue far = onnx_scale(b, onnx_square(b, ir_binary_number(b, IR_SUB, distance, 2)), a);
    far = ir_binary(b, IR_MUL, far, ir_binary_number(b, IR_SUB, distance, 1));
    return ir_select(b, ir_binary_number(b, IR_LE, distance, 1), near, far);
}

/* Folds a pixel's number into the image, about the centres or the edges of the outer pixels. */
static IrValue reflect(IrBuilder *b, IrValue pixel, int64_t size, bool aligns_corners)
{
    double margin = aligns_corners ? 0 : 0.5, period = 2 * ((double)size - 1 + 2 * margin);
    IrValue distance = ir_unary(b, IR_ABS, ir_binary_number(b, IR_ADD, pixel, margin));
    IrValue out = ir_binary_number(b, IR_REM, distance, period > 0 ? period : 1);
    IrValue back = ir_binary(b, IR_SUB, ir_number(b, ir_dtype(b, out), period), out);
    return ir_binary_number(b, IR_SUB, ir_binary(b, IR_MIN, out, back), margin);
}

/* The index to read for a pixel's number. That of the zero beyond the image is `size`. */
static IrValue find_pixel(IrBuilder *b, const Sampler *sampler, IrValue pixel, int64_t size)
{
    if (sampler->outside == OUTSIDE_REFLECTION)
        pixel = reflect(b, pixel, size, sampler->aligns_corners);
    IrValue index = ir_cast(b, pixel, DTYPE_I64),
            inside = onnx_clamp(b, index, 0, (double)size - 1);
    if (sampler->outside != OUTSIDE_ZEROS)
        return inside;
    return onnx_keep_where(b, ir_binary(b, IR_EQ, index, inside), inside, (double)size);
}

/* The pixels that samples read, as [N, samples, taps]. */
typedef struct {
    IrValue offsets, weights;
} Taps;

static Taps taps_along(IrBuilder *b, const Sampler *sampler, IrValue position, int64_t size)
{
    position = onnx_place_at(b, position, 0, 3);
    if (sampler->filter == FILTER_NEAREST)
        return (Taps){find_pixel(b, sampler, ir_unary(b, IR_ROUND, position), size), IR_NONE};
    IrValue steps = ir_cast(b, ir_iota(b, sampler->filter), ir_dtype(b, position));
    steps = ir_binary_number(b, IR_SUB, steps, sampler->filter == FILTER_CUBIC);
    IrValue base = ir_unary(b, IR_FLOOR, position), fraction = ir_binary(b, IR_SUB, position, base);
    IrValue distance = ir_unary(b, IR_ABS, ir_binary(b, IR_SUB, fraction, steps));
    Taps taps = {find_pixel(b, sampler, ir_binary(b, IR_ADD, base, steps), size)};
    taps.weights = sampler->filter == FILTER_CUBIC
                       ? cubic_weights(b, distance)
                       : ir_binary(b, IR_SUB, ir_number(b, ir_dtype(b, distance), 1), distance);
    return taps;
}

/* Every tap of `outer` with every tap of `inner`. */
static IrValue pair_taps(IrBuilder *b, IrOp op, IrValue outer, IrValue inner)
{
    outer = onnx_place_at(b, outer, 0, 4);
    return onnx_merge_axes(b, ir_binary(b, op, outer, onnx_replace_axes(b, inner, 2, 0, SHAPE(1))),
                           2, 2);
}

/* Reads [N, space..., C] at positions [N, samples] along each axis of its space, in pixels, and
 * gives [N, samples, C]: in the type of the positions, unless the filter is the nearest. */
static IrValue sample(IrBuilder *b, const Sampler *sampler, IrValue x, const IrValue *positions)
{
    int rank = ir_rank(b, x) - 2;
    bool is_weighted = sampler->filter != FILTER_NEAREST;
    Taps taps = {IR_NONE, IR_NONE};
    for (int i = 0; i < rank; i++) {
        int64_t size = ir_dim(b, x, 1 + i);
        if (size == 0)
            return ir_fail(b, "the image is empty along axis %d", 2 + i);
        Taps next = taps_along(b, sampler, positions[i], size);
        x = onnx_fit_axis(b, x, 1 + i, size + (sampler->outside == OUTSIDE_ZEROS), 0);
        if (i > 0) {
            IrValue rows = onnx_scale(b, taps.offsets, (double)ir_dim(b, x, 1 + i));
            next.offsets = pair_taps(b, IR_ADD, rows, next.offsets);
            next.weights = is_weighted ? pair_taps(b, IR_MUL, taps.weights, next.weights) : IR_NONE;
        }
        taps = next;
    }
    x = onnx_replace_axes(b, onnx_merge_axes(b, x, 1, rank), 2, 0, SHAPE(1));
    IrValue y = ir_gather(b, x, onnx_place_at(b, taps.offsets, 0, 4), 1);
    if (is_weighted) {
        y = ir_cast(b, y, ir_dtype(b, taps.weights));
        y = ir_reduce(b, IR_ADD, ir_binary(b, IR_MUL, y, onnx_place_at(b, taps.weights, 0, 4)),
                      1u << 2);
    }
    return onnx_drop_axes(b, y, 1u << 2);
}

static Sampler read_sampler(IrBuilder *b, const OnnxNode *node)
{
    static const char *const modes[] = {"linear", "bilinear", "cubic", "bicubic", "nearest", NULL};
    static const Filter filters[] = {FILTER_LINEAR, FILTER_LINEAR, FILTER_CUBIC, FILTER_CUBIC,
                                     FILTER_NEAREST};
    static const char *const outsides[] = {"zeros", "border", "reflection", NULL};
    Sampler sampler = {filters[onnx_choice(b, node, "mode", modes)]};
    sampler.outside = (Outside)onnx_choice(b, node, "padding_mode", outsides);
    sampler.aligns_corners = onnx_flag(b, node, "align_corners", false);
    return sampler;
}

/* From -1 to 1 across the image, to pixels. */
static IrValue to_pixels(IrBuilder *b, IrValue coordinate, int64_t size, bool aligns_corners)
{
    IrValue shifted = ir_binary_number(b, IR_ADD, coordinate, 1);
    if (aligns_corners)
        return onnx_scale(b, shifted, ((double)size - 1) / 2);
    return ir_binary_number(b, IR_SUB, onnx_scale(b, shifted, (double)size / 2), 0.5);
}

/* The grid lists each point's coordinates from the last axis to the first. */
static IrValue lower_grid_sample(IrBuilder *b, const OnnxNode *node)
{
    enum { MAX_SPATIAL_RANK = 8 }; /* a cubic sample then reads 65,536 pixels */
    IrValue x = node->inputs[0], grid = ir_widen(b, node->inputs[1]), positions[MAX_SPATIAL_RANK];
    Sampler sampler = read_sampler(b, node);
    int rank = ir_rank(b, x) - 2;
    if (!onnx_check_rank(b, node, 0, 3, 2 + MAX_SPATIAL_RANK) ||
        !onnx_check_rank(b, node, 1, rank + 2, rank + 2))
        return IR_NONE;
    Shape shape = ir_shape(b, grid);
    shape.dims[0] = ir_dim(b, x, 0);
    shape.dims[rank + 1] = rank;
    onnx_check_shape(b, node, 1, shape);
    if (!dtype_is_float(ir_dtype(b, grid)))
        return ir_fail(b, "the grid must hold floats");
    if (sampler.filter != FILTER_NEAREST && dtype_size(ir_dtype(b, x)) == 8)
        grid = ir_cast(b, grid, DTYPE_F64);
    grid = onnx_merge_axes(b, grid, 1, rank);
    for (int i = 0; i < rank; i++)
        positions[i] = to_pixels(b, onnx_pick(b, grid, 2, rank - 1 - i), ir_dim(b, x, 2 + i),
                                 sampler.aligns_corners);
    IrValue y =
        ir_cast(b, sample(b, &sampler, onnx_channels_last(b, x), positions), ir_dtype(b, x));
    shape.dims[rank + 1] = ir_dim(b, x, 1);
    return onnx_channels_first(b, ir_reshape(b, y, shape));
}

/* The centres of `size` pixels, on a scale from -1 to 1. */
static IrValue grid_line(IrBuilder *b, int64_t size, bool aligns_corners, DType dtype)
{
    IrValue line = ir_cast(b, ir_iota(b, size), DTYPE_F64);
    line = ir_binary_number(b, IR_ADD, line, aligns_corners ? 0 : 0.5);
    line = onnx_divide(b, line, (double)max_i64(size - aligns_corners, 1) / 2);
    return ir_cast(b, ir_binary_number(b, IR_SUB, line, 1), dtype);
}

/* The matrices' columns go from the last axis to the first, and end with the translation. */
static IrValue lower_affine_grid(IrBuilder *b, const OnnxNode *node)
{
    IrValue matrices = node->inputs[0];
    IrInts sizes = onnx_constant_ints(b, node, 1);
    int rank = sizes.count - 2;
    if (rank != 2 && rank != 3)
        return ir_fail(b, "size has %d values, but must have 4 or 5", sizes.count);
    onnx_check_shape(b, node, 0, SHAPE(sizes.items[0], rank, rank + 1));
    bool aligns_corners = onnx_flag(b, node, "align_corners", false);
    matrices = onnx_replace_axes(b, matrices, 1, 0, rank == 2 ? SHAPE(1, 1) : SHAPE(1, 1, 1));
    IrValue grid = onnx_pick(b, matrices, rank + 2, rank);
    for (int i = 0; i < rank; i++) {
        IrValue line = grid_line(b, sizes.items[2 + i], aligns_corners, ir_dtype(b, grid));
        IrValue column = onnx_pick(b, matrices, rank + 2, rank - 1 - i);
        IrValue term = ir_binary(b, IR_MUL, column, onnx_place_at(b, line, 1 + i, rank + 2));
        grid = ir_binary(b, IR_ADD, grid, term);
    }
    return grid;
}

/* Where the taps of an ordinary convolution lie along one axis, as [outputs, taps]. */
static IrValue regular_positions(IrBuilder *b, const IrWindow *window, Shape outputs, int axis)
{
    int rank = window->rank;
    Shape shape = outputs;
    for (int i = 0; i < rank; i++)
        shape.dims[shape.rank++] = window->sizes[i];
    IrValue start = ir_coordinate(b, outputs.dims[axis], axis, 2 * rank);
    start = onnx_scale(b, start, (double)window->strides[axis]);
    start = ir_binary_number(b, IR_SUB, start, (double)window->before[axis]);
    IrValue tap = ir_coordinate(b, window->sizes[axis], rank + axis, 2 * rank);
    IrValue position =
        ir_binary(b, IR_ADD, start, onnx_scale(b, tap, (double)window->dilations[axis]));
    return onnx_merge_axes(b, onnx_merge_axes(b, ir_broadcast(b, position, shape), 0, rank), 1,
                           rank);
}

typedef struct {
    IrWindow window;
    Shape outputs;
    int64_t taps, offset_groups;
} Deformation;

/* An operand with `depth` channels for each offset group and tap, as [N * groups, outputs, taps,
 * depth]. */
static IrValue read_per_tap(IrBuilder *b, const OnnxNode *node, const Deformation *conv, int index,
                            int depth)
{
    int64_t batch = ir_dim(b, node->inputs[0], 0), channels = ir_dim(b, node->inputs[index], 1);
    Shape shape = {conv->outputs.rank + 2, {batch, channels}};
    memcpy(shape.dims + 2, conv->outputs.dims, (size_t)conv->outputs.rank * sizeof(int64_t));
    if (!onnx_check_shape(b, node, index, shape) || channels % conv->offset_groups ||
        channels / conv->offset_groups != conv->taps * depth)
        return ir_fail(b, "input %d must have %d channels for each offset group and tap", index,
                       depth);
    Shape split =
        SHAPE(batch * conv->offset_groups, conv->taps, depth, shape_elements(&conv->outputs));
    return ir_move_axis(b, ir_reshape(b, ir_widen(b, node->inputs[index]), split), 3, 1);
}

/* What each tap of each output reads, as [N, outputs, taps, C]. */
static IrValue deformed_patches(IrBuilder *b, const OnnxNode *node, const Deformation *conv)
{
    IrValue x = node->inputs[0], positions[MAX_RANK];
    int rank = conv->window.rank;
    IrValue offsets = read_per_tap(b, node, conv, 2, rank);
    for (int i = 0; i < rank; i++) {
        IrValue regular = regular_positions(b, &conv->window, conv->outputs, i);
        IrValue offset = onnx_pick(b, offsets, 3, i);
        positions[i] = onnx_merge_axes(b, onnx_add_optional(b, offset, regular), 1, 2);
    }
    Shape grouped = SHAPE(ir_dim(b, offsets, 0), ir_dim(b, x, 1) / conv->offset_groups);
    IrValue image = onnx_channels_last(b, onnx_replace_axes(b, x, 0, 2, grouped));
    IrValue y = sample(b, &(Sampler){FILTER_LINEAR, OUTSIDE_ZEROS}, image, positions);
    y = onnx_replace_axes(b, y, 1, 1, SHAPE(ir_dim(b, offsets, 1), conv->taps));
    if (onnx_input(node, 4) != IR_NONE)
        y = ir_binary(b, IR_MUL, y, read_per_tap(b, node, conv, 4, 1));
    y = onnx_replace_axes(b, ir_cast(b, y, ir_dtype(b, x)), 0, 1,
                          SHAPE(ir_dim(b, x, 0), conv->offset_groups));
    return onnx_merge_axes(b, ir_move_axis(b, y, 1, 3), 3, 2);
}

/* The patches are an image, of which an ordinary convolution takes one row at a time. */
static IrValue lower_deform_conv(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], weights = node->inputs[1];
    Deformation conv = {.window = onnx_read_window(b, node, weights)};
    int rank = conv.outputs.rank = conv.window.rank;
    conv.taps = onnx_elements(b, weights, ~3u);
    conv.offset_groups = onnx_count(b, node, "offset_group");
    int64_t groups = onnx_count(b, node, "group"), channels = ir_dim(b, x, 1);
    if (channels % conv.offset_groups || channels % groups ||
        channels / groups != ir_dim(b, weights, 1))
        return ir_fail(b, "%" PRId64 " channels do not suit the weights, group and offset_group",
                       channels);
    for (int i = 0; i < rank; i++)
        conv.outputs.dims[i] = onnx_window_positions(&conv.window, i, ir_dim(b, x, 2 + i));
    if (!onnx_check_shape(b, node, 3, SHAPE(ir_dim(b, weights, 0))))
        return IR_NONE;
    IrValue patches = deformed_patches(b, node, &conv);
    weights = ir_transpose(b, onnx_merge_axes(b, weights, 2, rank), (int64_t[]){2, 1, 0});
    IrWindow row = {2, .strides = {1, 1}, .dilations = {1, 1}};
    IrValue y = ir_conv(b, patches, ir_raise_rank(b, weights, 4), &row, groups);
    y = ir_cast(b, onnx_add_optional(b, y, onnx_input(node, 3)), ir_dtype(b, x));
    return onnx_channels_first(b, onnx_replace_axes(b, y, 1, 2, conv.outputs));
}

static const OnnxOperator operators[] = {
    {"AffineGrid", lower_affine_grid, 2, 2, "align_corners", .is_wide = true},
    {"DeformConv", lower_deform_conv, 3, 5,
     "dilations group kernel_shape offset_group pads strides"},
    {"GridSample", lower_grid_sample, 2, 2, "align_corners mode padding_mode"},
};
const OnnxOperatorGroup onnx_sampling = {"Sampling", operators, COUNT_OF(operators)};
