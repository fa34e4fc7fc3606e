/* Operators that write by index. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/indices.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/sized.h"
#include "compiler/onnx/window.h"

/* On bools, a sum is "or" and a product is "and". */
static IrValue scatter(IrBuilder *b, const OnnxNode *node, IrValue x, IrValue indices,
                       IrValue updates, int axis)
{
    static const char *const names[] = {"none", "add", "mul", "max", "min", NULL};
    static const IrOp ops[][2] = {
        {IR_COPY, IR_COPY}, {IR_ADD, IR_MAX}, {IR_MUL, IR_MIN}, {IR_MAX, IR_MAX}, {IR_MIN, IR_MIN}};
    DType dtype = ir_dtype(b, x);
    IrOp op = ops[onnx_choice(b, node, "reduction", names)][dtype == DTYPE_BOOL];
    if (op != IR_COPY && dtype == ir_dtype(b, updates)) {
        x = ir_widen(b, x);
        updates = ir_widen(b, updates);
    }
    return ir_cast(b, ir_scatter(b, op, x, indices, updates, axis), dtype);
}

/* Beside the axis, the indices may cover only a corner of the input. This cuts that out, from
 * dimension `d` on, and puts it back. */
static IrValue scatter_in_corner(IrBuilder *b, const OnnxNode *node, IrValue x, int axis, int d)
{
    if (d == ir_rank(b, x) || onnx_failed(b))
        return scatter(b, node, x, node->inputs[1], node->inputs[2], axis);
    Size covered = sized_size(b, node->inputs[1], d), whole = sized_size(b, x, d);
    if (d == axis || size_equal(covered, whole))
        return scatter_in_corner(b, node, x, axis, d + 1);
    IrValue corner = scatter_in_corner(b, node, sized_prefix(b, x, d, covered), axis, d + 1);
    IrValue rest = sized_slice(b, x, d, covered, size_apply(b, IR_SUB, whole, covered), 1);
    IrValue both = ir_concat(b, (IrValue[]){corner, rest}, 2, d);
    return sized_varies(b, both, d) ? sized_resize(b, both, d, whole) : both;
}

static IrValue lower_scatter_elements(IrBuilder *b, const OnnxNode *node)
{
    int rank = ir_rank(b, node->inputs[0]), axis = onnx_axis(b, node, 0, rank);
    onnx_check_rank(b, node, 1, rank, rank);
    return scatter_in_corner(b, node, node->inputs[0], axis, 0);
}

/* Whether the updates have the indices' other axes, and then those of `x` that a tuple leaves. */
static bool suit_tuples(Shape x, Shape indices, Shape updates)
{
    int outer = indices.rank - 1;
    int64_t depth = outer < 0 ? -1 : indices.dims[outer];
    bool suit = depth >= 0 && depth <= x.rank && updates.rank == outer + x.rank - depth;
    for (int d = 0; d < updates.rank && suit; d++)
        suit = updates.dims[d] == (d < outer ? indices.dims[d] : x.dims[d - outer + depth]);
    return suit;
}

static IrValue lower_scatter_nd(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], indices = node->inputs[1], updates = node->inputs[2];
    if (!suit_tuples(ir_shape(b, x), ir_shape(b, indices), ir_shape(b, updates)))
        return ir_fail(b, "indices of shape %s and updates of shape %s do not suit the shape %s",
                       onnx_shape_text(node->model, ir_shape(b, indices)),
                       onnx_shape_text(node->model, ir_shape(b, updates)),
                       onnx_shape_text(node->model, ir_shape(b, x)));
    int outer = ir_rank(b, indices) - 1, depth = (int)ir_dim(b, indices, outer);
    int64_t count = onnx_elements(b, indices, onnx_axis_range(0, outer));
    int64_t rows = onnx_elements(b, x, onnx_axis_range(0, depth));
    int64_t width = onnx_elements(b, x, onnx_axis_range(depth, ir_rank(b, x)));
    IrValue offsets =
        depth ? onnx_flatten_tuples(b, ir_reshape(b, indices, SHAPE(1, count, depth)), x, 0)
              : onnx_filled(b, DTYPE_I64, SHAPE(count), 0);
    offsets = ir_reshape(b, offsets, SHAPE(count, 1));
    updates = ir_reshape(b, updates, SHAPE(count, width));
    IrValue result = scatter(b, node, ir_reshape(b, x, SHAPE(rows, width)), offsets, updates, 0);
    return ir_reshape(b, result, ir_shape(b, x));
}

static IrValue lower_tensor_scatter(IrBuilder *b, const OnnxNode *node)
{
    IrValue cache = node->inputs[0], update = node->inputs[1], starts = onnx_input(node, 2);
    int rank = ir_rank(b, cache), axis = onnx_axis(b, node, -2, rank);
    if (!onnx_check_rank(b, node, 1, rank, rank) || axis == 0)
        return ir_fail(b, "axis 0 is the batch, and cannot be the sequence");
    double size = (double)ir_dim(b, cache, axis);
    IrValue indices = onnx_coordinate(b, update, axis);
    if (starts != IR_NONE && onnx_check_rank(b, node, 2, 1, 1))
        indices = ir_binary(b, IR_ADD, onnx_place_at(b, starts, 0, rank), indices);
    if (onnx_choice(b, node, "mode", (const char *[]){"linear", "circular", NULL}))
        indices = ir_binary_number(b, IR_REM, indices, size);
    return ir_scatter(b, IR_COPY, cache, onnx_forbid_negative(b, indices), update, axis);
}

static IrValue lower_max_unpool(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], indices = node->inputs[1];
    IrWindow window = onnx_read_window(b, node, IR_NONE);
    Shape shape = ir_shape(b, x), given = ir_shape(b, indices);
    if (!shape_equal(&shape, &given))
        return ir_fail(b, "the indices must have the shape of the input");
    IrInts sizes = onnx_constant_ints(b, node, 2);
    for (int i = 0; i < window.rank; i++)
        shape.dims[2 + i] = (shape.dims[2 + i] - 1) * window.strides[i] + window.sizes[i] -
                            window.before[i] - window.after[i];
    int64_t after[MAX_RANK] = {0};
    if (sizes.count && onnx_check_count(b, "output_shape", sizes.count, shape.rank)) {
        for (int d = 0; d < shape.rank; d++) {
            shape.dims[d] = min_i64(shape.dims[d], sizes.items[d]);
            after[d] = sizes.items[d] - shape.dims[d];
        }
    }
    Scalar zero = {ir_dtype(b, x), 0};
    IrValue y = onnx_merge_axes(b, ir_broadcast(b, ir_scalar(b, zero), shape), 0, shape.rank);
    indices = onnx_merge_axes(b, onnx_forbid_negative(b, indices), 0, shape.rank);
    y = ir_scatter(b, IR_COPY, y, indices, onnx_merge_axes(b, x, 0, shape.rank), 0);
    return ir_pad(b, ir_reshape(b, y, shape), (int64_t[MAX_RANK]){0}, after, zero);
}

/* Each element of a block goes to where a window would have read it from. */
static IrValue lower_col2im(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    Shape image = onnx_shape_of_list(b, onnx_constant_ints(b, node, 1));
    Shape block = onnx_shape_of_list(b, onnx_constant_ints(b, node, 2));
    IrWindow window = onnx_read_steps(b, node, image.rank);
    if (!onnx_check_rank(b, node, 0, 3, 3) || block.rank != image.rank || !shape_is_valid(&image) ||
        !shape_is_valid(&block) || shape_elements(&block) == 0)
        return ir_fail(b, "image_shape and block_shape must have a positive size for each axis");
    memcpy(window.sizes, block.dims, sizeof block.dims);
    int64_t pixels = shape_elements(&image), taps = shape_elements(&block);
    Scalar outside = scalar_from_int(DTYPE_I64, pixels);
    IrValue places = ir_window(b, ir_reshape(b, ir_iota(b, pixels), image), 0, &window, outside);
    int64_t blocks = onnx_elements(b, places, onnx_axis_range(0, image.rank));
    int64_t batch = ir_dim(b, x, 0), channels = ir_dim(b, x, 1) / taps;
    onnx_check_shape(b, node, 0, SHAPE(batch, channels * taps, blocks));
    places = ir_reshape(b, ir_move_axis(b, ir_reshape(b, places, SHAPE(blocks, taps)), 1, 0),
                        SHAPE(1, taps * blocks, 1));
    IrValue updates =
        onnx_channels_last(b, ir_reshape(b, ir_widen(b, x), SHAPE(batch, channels, taps * blocks)));
    IrValue y = onnx_filled(b, ir_dtype(b, updates), SHAPE(batch, pixels + 1, channels), 0);
    y = ir_scatter(b, ir_dtype(b, y) == DTYPE_BOOL ? IR_MAX : IR_ADD, y, places, updates, 1);
    y = onnx_replace_axes(b, ir_slice_axis(b, y, 1, 0, pixels, 1), 1, 1, image);
    return onnx_channels_first(b, ir_cast(b, y, ir_dtype(b, x)));
}

#define SCATTER_NOTE ONNX_INDEX_NOTE " Without a reduction, the last update of a place wins."

static const OnnxOperator operators[] = {
    {"Col2Im", lower_col2im, 3, 3, "dilations pads strides"},
    {"MaxUnpool", lower_max_unpool, 2, 3, "kernel_shape! pads strides",
     .note = "A larger `output_shape` pads the result with zeros, as in ONNX's test cases; ONNX "
             "Runtime counts the indices in that shape."},
    {"Scatter", lower_scatter_elements, 3, 3, "axis", .note = SCATTER_NOTE},
    {"ScatterElements", lower_scatter_elements, 3, 3, "axis reduction", .note = SCATTER_NOTE},
    {"ScatterND", lower_scatter_nd, 3, 3, "reduction", .note = SCATTER_NOTE},
    {"TensorScatter", lower_tensor_scatter, 2, 3, "axis mode", .note = ONNX_INDEX_NOTE},
};
const OnnxOperatorGroup onnx_scatters = {"Scatters", operators, COUNT_OF(operators)};
