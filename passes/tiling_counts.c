#include "passes/tiling_counts.h"

#include <math.h>

#include "targets/cost.h"

void tile_counts(TileCounts *counts, const Tiling *tiling, const Kernel *kernel,
                 const Target *target)
{
    counts->tiling = tiling;
    counts->kernel = kernel;
    counts->target = target;
    const Shape *nest = &kernel->nest;
    int64_t trips[MAX_RANK];
    counts->trips[0] = counts->row_trips = 1;
    for (int a = 0; a < nest->rank; a++) {
        trips[a] = ceil_div(nest->dims[a], tiling->sizes[a]);
        counts->mean_sizes[a] = ceil_div(nest->dims[a], trips[a]);
        counts->row_trips *= axes_have(kernel->reduced, a) ? (double)trips[a] : 1;
    }
    counts->share = 1;
    if (kernel->attention.has_horizon && counts->row_trips > 1) {
        int keys = __builtin_ctz(kernel->reduced);
        double end = (double)kernel->attention.horizon + 1;
        for (int a = 0; a < nest->rank; a++) /* on the core that has the last block */
            end += (double)kernel->attention.query_steps[a] *
                   ((double)(counts->mean_sizes[a] - nest->dims[a]) / 2 +
                    (double)kernel_extent(kernel, a) - 1);
        counts->share = fmin(end / (double)nest->dims[keys], 1);
        counts->row_trips = fmax(counts->row_trips * counts->share, 1);
    }
    for (int i = 0; i < tiling->order_count; i++)
        counts->trips[i + 1] = counts->trips[i] * (double)trips[tiling->order[i]];
}

static double transfer_bytes(const TileCounts *counts, const KernelAccess *access, DType dtype,
                             bool is_gather)
{
    Shape tile = kernel_tile_shape(access, counts->mean_sizes);
    int64_t strides[MAX_RANK], second_tile = 0, scattered = 1;
    for (int d = 0; d < access->rank; d++) {
        const KernelDim *dim = &access->dims[d];
        strides[d] = dim->stride;
        if (dim->is_padded)
            tile.dims[d] = min_i64(tile.dims[d], dim->high - dim->low);
        if (is_gather && dim->stride == 0)
            scattered *= tile.dims[d];
        for (uint32_t axes = dim->axes; axes; axes &= axes - 1) {
            int a = __builtin_ctz(axes);
            if (tiling_splits(counts->tiling, counts->kernel, a))
                second_tile += abs_i64(dim->stride) * access->factors[a] * counts->tiling->sizes[a];
        }
    }
    int64_t bytes =
        cost_dram_bytes(counts->target, second_tile * dtype_size(dtype), dtype, &tile, strides);
    if (access->is_packable)
        bytes = min_i64(bytes, shape_elements(&tile) * dtype_size(dtype) +
                                   counts->target->dram.burst_bytes);
    return (double)scattered * (double)bytes;
}

double tile_load_bytes(const TileCounts *counts, const KernelStep *step)
{
    return transfer_bytes(counts, &step->access, step->dtype, step->kind == STEP_GATHER);
}

double tile_store_bytes(const TileCounts *counts)
{
    const Kernel *kernel = counts->kernel;
    return transfer_bytes(counts, &kernel->store, kernel_result_dtype(kernel), false);
}
