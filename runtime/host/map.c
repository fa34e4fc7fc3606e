/* Elementwise operations and copies. What has no kernel goes to scalar_apply, row by row. */
#include "runtime/host/internal.h"

void map_block(const Kernels *kernels, ScalarOp op, const Block *block)
{
    if (op == SCALAR_COPY || op == SCALAR_BITCAST) {
        kernels->copy(block);
        return;
    }
    if (kernels->map(op, block))
        return;
    for (int64_t row = 0; row < block->rows; row++) {
        ScalarRow operands[SCALAR_MAX_OPERANDS];
        for (int i = 0; i < scalar_op_info[op].operand_count; i++)
            operands[i] = plane_row(&block->planes[1 + i], row);
        scalar_apply(op, block->columns, plane_row(&block->planes[0], row), operands);
    }
}

/* Where the first operand is transposed, makes its dense dimension the rows of each block, so that
 * a block uses the whole of the cache lines that it reads. */
static void pair_dense_dimensions(Nest *nest)
{
    const int64_t *strides = nest->views[1].strides;
    int last = nest->shape.rank - 1;
    for (int d = 0; d < last - 1 && abs_i64(strides[last]) > 1; d++) {
        if (strides[d] == 1) {
            nest_move(nest, d, last - 1);
            return;
        }
    }
}

/* A block of a few short, dense rows costs more to start than to do, so the longest other dimension
 * becomes its rows. Their neighbours are still cached when their turn comes. */
static void lengthen_blocks(Nest *nest)
{
    enum { LEAST_ELEMENTS = 128, MOST_ROWS = 64 };
    const int64_t *dims = nest->shape.dims;
    int last = nest->shape.rank - 1, longest = last - 1;
    if (last < 2 || abs_i64(nest->views[1].strides[last]) > 1 ||
        dims[last] * dims[last - 1] >= LEAST_ELEMENTS)
        return;
    for (int d = last - 2; d > 0; d--)
        longest = dims[d] > dims[longest] && dims[d] <= MOST_ROWS ? d : longest;
    nest_move(nest, longest, last - 1);
}

void host_map(Host *host, ScalarOp op, const Shape *shape, const View *result, const View *operands)
{
    if (shape_elements(shape) == 0)
        return;
    const View *views[1 + SCALAR_MAX_OPERANDS] = {result};
    int count = 1 + scalar_op_info[op].operand_count;
    for (int v = 1; v < count; v++)
        views[v] = &operands[v - 1];
    Nest nest;
    nest_init(&nest, shape, views, count);
    if (!nest_has_few_long_rows(&nest))
        nest_simplify(&nest);
    lengthen_blocks(&nest);
    pair_dense_dimensions(&nest);
    nest_run(host, &nest, map_block, op);
}

void map_fill(Host *host, const Shape *shape, const View *result, Scalar value)
{
    Shape reached = view_reach(shape, result);
    host_map(host, SCALAR_COPY, &reached, result, &(View){&value.bits, result->dtype});
}

/* Fills two slabs in each dimension, narrowing the box until only the interior is left. */
void host_copy_padded(Host *host, const Shape *shape, const View *result, const View *source,
                      const int64_t *low, const int64_t *high, Scalar fill)
{
    if (shape_elements(shape) == 0)
        return;
    Shape box = *shape;
    View corner = *result;
    for (int d = 0; d < shape->rank; d++) {
        char *start = corner.data;
        int64_t step = result->strides[d] * dtype_size(result->dtype);
        if ((box.dims[d] = low[d]) > 0)
            map_fill(host, &box, &corner, fill);
        if ((box.dims[d] = shape->dims[d] - high[d]) > 0) {
            corner.data = start + high[d] * step;
            map_fill(host, &box, &corner, fill);
        }
        if ((box.dims[d] = high[d] - low[d]) == 0)
            return;
        corner.data = start + low[d] * step;
    }
    host_map(host, SCALAR_COPY, &box, &corner, source);
}
