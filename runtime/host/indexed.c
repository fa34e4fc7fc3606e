/* The operations that read or make indices. They run on the calling thread. */
#include "runtime/host/internal.h"

enum { IOTA_CHUNK = 256 };

static int64_t load_index(const View *indices, int64_t offset)
{
    int32_t narrow;
    int64_t wide;
    if (indices->dtype == DTYPE_I32) {
        memcpy(&narrow, view_at(indices, offset), sizeof narrow);
        return narrow;
    }
    memcpy(&wide, view_at(indices, offset), sizeof wide);
    return wide;
}

bool host_gather(Host *host, const Shape *shape, const View *result, const View *source,
                 const View *indices, int64_t step, int64_t limit, int64_t *bad_index)
{
    if (shape_elements(shape) == 0)
        return true;
    Nest nest;
    nest_init(&nest, shape, (const View *[]){result, source, indices}, 3);
    nest_coalesce(&nest);
    const View *to = &nest.views[0], *from = &nest.views[1], *by = &nest.views[2];
    int last = nest.shape.rank - 1;
    bool whole_rows = by->strides[last] == 0;
    bool is_table = to->strides[last] == 1 && from->strides[last] == 0 && by->strides[last] == 1 &&
                    by->dtype == DTYPE_I32 && limit > 0 && limit <= INT32_MAX;
    int64_t length = nest.shape.dims[last], at[MAX_RANK] = {0};
    Block row = {
        1,
        whole_rows ? length : 1,
        {{NULL, to->dtype, 0, to->strides[last]}, {NULL, to->dtype, 0, from->strides[last]}}};
    do {
        int64_t starts[3], i = 0;
        for (int v = 0; v < 3; v++)
            starts[v] = strided_offset(nest.views[v].strides, last, at);
        if (is_table)
            i = host->level.kernels->look_up(
                &(LookUp){view_at(to, starts[0]), view_at(from, starts[1]), view_at(by, starts[2]),
                          length, dtype_size(to->dtype), step, (int32_t)limit});
        for (; i < length; i += row.columns) {
            int64_t index = load_index(by, starts[2] + i * by->strides[last]);
            if (index < -limit || index >= limit) {
                *bad_index = index;
                return false;
            }
            int64_t shift = (index < 0 ? index + limit : index) * step;
            row.planes[0].data = view_at(to, starts[0] + i * to->strides[last]);
            row.planes[1].data = view_at(from, starts[1] + i * from->strides[last] + shift);
            host->level.kernels->copy(&row);
        }
    } while (shape_next(&nest.shape, last, at));
    return true;
}

static void iota_row(const Plane *row, int64_t count, uint64_t first, uint64_t step)
{
    uint64_t values[IOTA_CHUNK];
    for (int64_t done = 0; done < count; done += IOTA_CHUNK) {
        int64_t chunk = min_i64(IOTA_CHUNK, count - done);
        for (int64_t i = 0; i < chunk; i++)
            values[i] = first + (uint64_t)(done + i) * step;
        scalar_apply(SCALAR_CAST, chunk,
                     (ScalarRow){plane_at(row, 0, done), row->dtype, row->stride},
                     &(ScalarRow){values, DTYPE_I64, 1});
    }
}

void host_iota(Host *host, const Shape *shape, const View *result, int64_t start,
               const int64_t *steps)
{
    (void)host;
    if (shape_elements(shape) == 0)
        return;
    int outer = shape->rank ? shape->rank - 1 : 0;
    int64_t at[MAX_RANK] = {0};
    do {
        uint64_t first = (uint64_t)start;
        for (int d = 0; d < outer; d++)
            first += (uint64_t)at[d] * (uint64_t)steps[d];
        Plane row = {view_at(result, strided_offset(result->strides, outer, at)), result->dtype, 0,
                     shape->rank ? result->strides[outer] : 0};
        if (shape->rank)
            iota_row(&row, shape->dims[outer], first, (uint64_t)steps[outer]);
        else
            iota_row(&row, 1, first, 0);
    } while (shape_next(shape, outer, at));
}
