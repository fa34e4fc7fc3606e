/* Pools: a window and a reduction over the places within it. Like convolutions they work with the
 * channels last, between two transposes. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/window.h"

typedef struct {
    IrValue x;                  /* [N, space..., C] */
    IrWindow window;            /* with the overhang */
    int64_t overhang[MAX_RANK]; /* the padding that ceil_mode adds to what the model declares */
    uint32_t places;            /* the axes that the window adds */
} Pool;

/* Keeps a last window that sticks out, unless it would start beyond the input. */
static void round_up_positions(Pool *pool, int axis, int64_t size)
{
    IrWindow *window = &pool->window;
    int64_t stride = window->strides[axis], extent = onnx_window_extent(window, axis);
    int64_t end = window->before[axis] + size;
    int64_t last_start = round_up(end + window->after[axis] - extent, stride);
    if (last_start >= end)
        last_start -= stride;
    int64_t after = max_i64(last_start + extent - end, 0);
    pool->overhang[axis] = max_i64(after - window->after[axis], 0);
    window->after[axis] = after;
}

static Pool read_pool(IrBuilder *b, const OnnxNode *node)
{
    Pool pool = {.window = onnx_read_window(b, node, IR_NONE)};
    int rank = pool.window.rank;
    onnx_pad_automatically(b, node, &pool.window);
    for (int i = 0; i < rank && onnx_flag(b, node, "ceil_mode", false); i++)
        round_up_positions(&pool, i, ir_dim(b, node->inputs[0], 2 + i));
    pool.x = onnx_channels_last(b, node->inputs[0]);
    pool.places = onnx_axis_range(rank + 2, 2 * rank + 2);
    return pool;
}

static IrValue slide(IrBuilder *b, const Pool *pool, IrValue x, Scalar fill)
{
    return ir_window(b, x, 1, &pool->window, fill);
}

static IrValue reduce_places(IrBuilder *b, const Pool *pool, IrOp op, IrValue windows)
{
    return onnx_drop_axes(b, ir_reduce(b, op, windows, pool->places), pool->places);
}

/* [1, space..., 1] */
static Shape one_plane(const IrBuilder *b, const Pool *pool)
{
    Shape shape = ir_shape(b, pool->x);
    shape.dims[0] = shape.dims[pool->window.rank + 1] = 1;
    return shape;
}

/* How many elements count in each window: a sum over a plane of ones, unless all are full. */
static IrValue count_elements(IrBuilder *b, Pool pool, bool includes_pads)
{
    DType dtype = ir_dtype(b, pool.x);
    Shape plane = one_plane(b, &pool);
    bool are_full = true;
    double full = 1;
    for (int i = 0; i < pool.window.rank; i++) {
        if (includes_pads) {
            plane.dims[1 + i] += pool.window.before[i] + pool.window.after[i] - pool.overhang[i];
            pool.window.before[i] = 0;
            pool.window.after[i] = pool.overhang[i];
        }
        are_full &= !pool.window.before[i] && !pool.window.after[i];
        full *= (double)pool.window.sizes[i];
    }
    if (are_full)
        return ir_number(b, dtype, full);
    IrValue ones = onnx_filled(b, dtype, plane, 1);
    return reduce_places(b, &pool, IR_ADD, slide(b, &pool, ones, (Scalar){dtype}));
}

static IrValue lower_average_pool(IrBuilder *b, const OnnxNode *node)
{
    Pool pool = read_pool(b, node);
    IrValue windows = slide(b, &pool, pool.x, (Scalar){ir_dtype(b, pool.x)});
    IrValue sum = reduce_places(b, &pool, IR_ADD, windows);
    IrValue count = count_elements(b, pool, onnx_flag(b, node, "count_include_pad", false));
    return onnx_channels_first(b, ir_binary(b, IR_DIV, sum, count));
}

static IrValue lower_lp_pool(IrBuilder *b, const OnnxNode *node)
{
    Pool pool = read_pool(b, node);
    IrValue windows = slide(b, &pool, pool.x, (Scalar){ir_dtype(b, pool.x)});
    IrValue norm = onnx_lp_norm(b, windows, pool.places, onnx_int(b, node, "p", 2));
    return onnx_channels_first(b, onnx_drop_axes(b, norm, pool.places));
}

static IrValue to_column_major(IrBuilder *b, IrValue offset, const Shape *plane)
{
    IrValue result = IR_NONE;
    for (int d = plane->rank - 2; d >= 1; d--) {
        double size = (double)plane->dims[d];
        IrValue coordinate = ir_binary_number(b, IR_REM, offset, size);
        offset = onnx_divide(b, offset, size);
        result = result == IR_NONE ? coordinate
                                   : ir_binary(b, IR_ADD, onnx_scale(b, result, size), coordinate);
    }
    return result;
}

/* The index in the flattened input of the first peak of each window. */
static IrValue peak_indices(IrBuilder *b, const OnnxNode *node, const Pool *pool, IrValue is_peak)
{
    Shape plane = one_plane(b, pool), planes = ir_shape(b, pool->x);
    Scalar nowhere = scalar_highest(DTYPE_I64);
    IrValue offsets = ir_reshape(b, ir_iota(b, shape_elements(&plane)), plane);
    offsets = slide(b, pool, offsets, nowhere);
    offsets = ir_select(b, is_peak, offsets, ir_scalar(b, nowhere));
    IrValue first = reduce_places(b, pool, IR_MIN, offsets);
    if (onnx_flag(b, node, "storage_order", false))
        first = to_column_major(b, first, &plane);
    for (int i = 0; i < pool->window.rank; i++)
        planes.dims[1 + i] = 1;
    IrValue number = ir_reshape(b, ir_iota(b, shape_elements(&planes)), planes);
    return ir_binary(b, IR_ADD, first, onnx_scale(b, number, (double)shape_elements(&plane)));
}

static IrValue lower_max_pool(IrBuilder *b, const OnnxNode *node)
{
    Pool pool = read_pool(b, node);
    IrValue windows = slide(b, &pool, pool.x, scalar_lowest(ir_dtype(b, pool.x)));
    IrValue peaks = ir_reduce(b, IR_MAX, windows, pool.places);
    if (onnx_wants_output(node, 1)) {
        IrValue indices = peak_indices(b, node, &pool, onnx_is_peak(b, windows, peaks));
        node->outputs[1] = onnx_channels_first(b, indices);
    }
    return onnx_channels_first(b, onnx_drop_axes(b, peaks, pool.places));
}

/* The row's op is add for a mean, max for a peak, and pow for a norm. */
static IrValue lower_global_pool(IrBuilder *b, const OnnxNode *node)
{
    onnx_check_rank(b, node, 0, 2, MAX_RANK);
    IrValue x = onnx_channels_last(b, node->inputs[0]);
    uint32_t space = onnx_axis_range(1, ir_rank(b, x) - 1);
    if (node->op->op == IR_ADD)
        return onnx_channels_first(b, onnx_mean(b, x, space));
    if (node->op->op == IR_MAX)
        return onnx_channels_first(b, ir_reduce(b, IR_MAX, x, space));
    return onnx_channels_first(b, onnx_lp_norm(b, x, space, onnx_int(b, node, "p", 2)));
}

static const OnnxOperator operators[] = {
    {"AveragePool", lower_average_pool, 1, 1, ONNX_POOL_ATTRIBUTES " count_include_pad",
     .is_wide = true},
    {"GlobalAveragePool", lower_global_pool, 1, 1, .op = IR_ADD, .is_wide = true},
    {"GlobalLpPool", lower_global_pool, 1, 1, "p", IR_POW, .is_wide = true},
    {"GlobalMaxPool", lower_global_pool, 1, 1, .op = IR_MAX},
    {"LpPool", lower_lp_pool, 1, 1, ONNX_POOL_ATTRIBUTES " p", .is_wide = true},
    {"MaxPool", lower_max_pool, 1, 1, ONNX_POOL_ATTRIBUTES " storage_order", .extra_outputs = 1},
};
const OnnxOperatorGroup onnx_pools = {"Pools", operators, COUNT_OF(operators)};
