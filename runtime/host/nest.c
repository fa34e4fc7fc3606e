/* Reorders loop nests, and walks them in blocks on one thread or several. */
#include "runtime/host/internal.h"

/* About a microsecond of a simple operation, which is what handing work to a thread costs. */
enum { GRAIN_ELEMENTS = 8192, SLOW_GRAIN_ELEMENTS = 2048 };

void nest_init(Nest *nest, const Shape *shape, const View *const *views, int count)
{
    nest_start(nest, views, count);
    for (int d = 0; d < shape->rank; d++)
        nest_append(nest, views, shape->dims[d], d);
}

static void swap_with_next(int64_t *values)
{
    int64_t first = values[0];
    values[0] = values[1];
    values[1] = first;
}

void nest_move(Nest *nest, int from, int to)
{
    for (int d = from; d < to; d++) {
        swap_with_next(&nest->shape.dims[d]);
        for (int v = 0; v < nest->count; v++)
            swap_with_next(&nest->views[v].strides[d]);
    }
}

void nest_coalesce(Nest *nest)
{
    views_coalesce(&nest->shape, nest->views, nest->count);
}

void nest_simplify(Nest *nest)
{
    const int64_t *strides = nest->views[0].strides;
    nest_coalesce(nest);
    bool moved = false;
    for (int sorted = 1; sorted < nest->shape.rank; sorted++) {
        for (int d = sorted; d > 0 && abs_i64(strides[d - 1]) < abs_i64(strides[d]); d--) {
            nest_move(nest, d - 1, d);
            moved = true;
        }
    }
    if (moved)
        nest_coalesce(nest);
}

void nest_offsets(const Nest *nest, int view, int64_t first, int64_t count, int64_t *offsets)
{
    const int64_t *dims = nest->shape.dims, *strides = nest->views[view].strides;
    int last = nest->shape.rank - 1;
    int64_t index[MAX_RANK], size = dtype_size(nest->views[view].dtype);
    for (int d = last; d > 0; first /= dims[d--])
        index[d] = first % dims[d];
    index[0] = first;
    for (int64_t step = strides[last] * size; count > 0; index[last] = 0) {
        int64_t offset = strided_offset(strides, last + 1, index) * size;
        int64_t run = min_i64(count, dims[last] - index[last]);
        for (int64_t i = 0; i < run; i++)
            offsets[i] = offset + i * step;
        offsets += run;
        count -= run;
        shape_next(&nest->shape, last, index);
    }
}

typedef struct {
    const Kernels *kernels;
    const Nest *nest;
    BlockFunction *function;
    ScalarOp op;
    int split, parts;
} Walk;

static void walk_blocks(const Walk *walk, const Nest *nest)
{
    int last = nest->shape.rank - 1, outer = last ? last - 1 : 0;
    int64_t index[MAX_RANK];
    for (int d = 0; d < outer; d++)
        index[d] = 0;
    Block block;
    block.rows = last ? nest->shape.dims[outer] : 1;
    block.columns = nest->shape.dims[last];
    do {
        for (int v = 0; v < nest->count; v++) {
            const View *view = &nest->views[v];
            block.planes[v] =
                (Plane){view_at(view, strided_offset(view->strides, outer, index)), view->dtype,
                        last ? view->strides[outer] : 0, view->strides[last]};
        }
        walk->function(walk->kernels, walk->op, &block);
    } while (outer && shape_next(&nest->shape, outer, index));
}

static void walk_part(void *context, size_t part)
{
    const Walk *walk = context;
    Nest slice = *walk->nest;
    int64_t size = slice.shape.dims[walk->split];
    /* Parts of a row start whole vectors apart. */
    int64_t unit = walk->split == slice.shape.rank - 1 ? MAX_LANES : 1,
            units = ceil_div(size, unit);
    int64_t begin = unit * part_start(units, (int64_t)part, walk->parts);
    int64_t end = min_i64(size, unit * part_start(units, (int64_t)part + 1, walk->parts));
    if (begin >= end)
        return;
    slice.shape.dims[walk->split] = end - begin;
    for (int v = 0; v < slice.count; v++)
        slice.views[v].data = view_at(&slice.views[v], begin * slice.views[v].strides[walk->split]);
    walk_blocks(walk, &slice);
}

bool nest_has_few_long_rows(const Nest *nest)
{
    enum { MOST_ROWS = 32, LEAST_COLUMNS = 8192 };
    return nest->shape.rank == 2 && nest->shape.dims[0] > 1 && nest->shape.dims[0] <= MOST_ROWS &&
           nest->shape.dims[1] >= LEAST_COLUMNS && nest->views[0].strides[1] == 1;
}

/* The outermost dimension that divides evenly enough, failing that the longest, or -1. */
static int choose_split(const Nest *nest, int parts)
{
    if (nest_has_few_long_rows(nest))
        return 1;
    int longest = -1;
    for (int d = 0; d < nest->shape.rank; d++) {
        int64_t size = nest->shape.dims[d];
        if (nest->views[0].strides[d] == 0)
            continue;
        if (size % parts == 0 || size >= 6 * parts)
            return d;
        if (longest < 0 || size > nest->shape.dims[longest])
            longest = d;
    }
    return longest;
}

void nest_run(Host *host, const Nest *nest, BlockFunction *function, ScalarOp op)
{
    int64_t grain = scalar_op_info[op].traits & SCALAR_SLOW ? SLOW_GRAIN_ELEMENTS : GRAIN_ELEMENTS;
    int parts = host_part_count(host, shape_elements(&nest->shape), grain);
    int split = parts > 1 ? choose_split(nest, parts) : -1;
    Walk walk = {host->level.kernels, nest, function, op, split, parts};
    if (split < 0)
        walk_blocks(&walk, nest);
    else
        host_run_parts(host, parts, walk_part, &walk);
}
