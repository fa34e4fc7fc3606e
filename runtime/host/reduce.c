/* Reductions. One that keeps its last dimension is a map in place, with rows that share a result.
 * One that reduces it folds rows, in a kernel or, for other types, by maps over the partials. */
#include "runtime/host/internal.h"

/* into = op(into, from) for each of `rows` rows of `from`. */
static void combine(const Kernels *kernels, ScalarOp op, int64_t rows, int64_t columns, Plane into,
                    Plane from)
{
    if (rows > 0 && columns > 0)
        map_block(kernels, op, &(Block){rows, columns, {into, into, from}});
}

static void fold_row(const Kernels *kernels, ScalarOp op, const Block *block, int64_t row,
                     Scalar identity)
{
    const Plane *source = &block->planes[2];
    DType dtype = source->dtype;
    uint64_t storage[FOLD_PARTIALS];
    Plane partials = {(char *)storage, dtype, 0, 1};
    for (int i = 0; i < FOLD_PARTIALS; i++)
        scalar_store(identity, storage, i);
    int64_t groups = block->columns / FOLD_PARTIALS, rest = block->columns % FOLD_PARTIALS;
    Plane from = {plane_at(source, row, 0), dtype, FOLD_PARTIALS * source->stride, source->stride};
    combine(kernels, op, groups, FOLD_PARTIALS, partials, from);
    from.data = plane_at(&from, rest ? groups : 0, 0);
    combine(kernels, op, 1, rest, partials, from);
    for (int width = FOLD_PARTIALS / 2; width > 0; width /= 2)
        combine(kernels, op, 1, width, partials,
                (Plane){plane_at(&partials, 0, width), dtype, 0, 1});
    combine(kernels, op, 1, 1, (Plane){plane_at(&block->planes[0], row, 0), dtype, 0, 1}, partials);
}

static void fold_block(const Kernels *kernels, ScalarOp op, const Block *block)
{
    if (kernels->fold(op, block))
        return;
    Scalar identity = scalar_identity(op, block->planes[0].dtype);
    for (int64_t row = 0; row < block->rows; row++)
        fold_row(kernels, op, block, row, identity);
}

void host_reduce(Host *host, ScalarOp op, const Shape *shape, const View *result,
                 const View *source, bool accumulate)
{
    if (!accumulate)
        map_fill(host, shape, result, scalar_identity(op, result->dtype));
    if (shape_elements(shape) == 0)
        return;
    const View *views[] = {result, result, source};
    if (shape->rank == 0) {
        host_map(host, op, shape, result, (View[]){*result, *source});
        return;
    }
    /* The last dimension stays as it is, since it decides the order of the operations. */
    int last = shape->rank - 1;
    Nest nest;
    nest_start(&nest, views, COUNT_OF(views));
    for (int d = 0; d < last; d++)
        nest_append(&nest, views, shape->dims[d], d);
    nest_coalesce(&nest);
    nest_append(&nest, views, shape->dims[last], last);
    nest_run(host, &nest, result->strides[last] == 0 ? fold_block : map_block, op);
}
