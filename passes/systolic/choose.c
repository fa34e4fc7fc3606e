/* Chooses where a kernel's product runs on a systolic machine, and has its tiles searched. */
#include <math.h>

#include "passes/family.h"
#include "passes/systolic/systolic.h"
#include "targets/systolic_cost.h"

static void place(Placement *placement, const Kernel *kernel, ContractionMapping mapping)
{
    *placement = (Placement){{TILE_SCRATCHPAD}};
    if (mapping != MAP_VECTOR)
        placement->memories[kernel->contraction] = TILE_ACCUMULATOR;
}

static void try_mapping(const Kernel *kernel, const PassContext *context,
                        ContractionMapping mapping, int copies, RankedTiling *best)
{
    const Target *target = context->target;
    TileSpace space = {kernel, target, mapping, copies, .cost = systolic_tiling_cost};
    if (mapping != MAP_VECTOR) {
        bool swapped = mapping == MAP_MATRIX_SWAPPED;
        ContractionRole m = swapped ? ROLE_N : ROLE_M, n = swapped ? ROLE_M : ROLE_N;
        space.granules[target->matrix.dataflow == DATAFLOW_OS ? m : ROLE_K] = target->matrix.rows;
        space.granules[target->matrix.dataflow == DATAFLOW_IS ? m : n] = target->matrix.cols;
    }
    if (context->search_tiles)
        tiling_search(&space, ROLE_COUNT, best);
    else /* a streamed axis that is shorter than the array leaves most of it idle */
        tiling_shrink(&space, mapping == MAP_VECTOR ? 1 : target->matrix.rows, best);
}

/* The lanes are for products by a vector, such as a depthwise conv's, and others that leave most of
 * the array idle. A dense product stays on the array however small that is: the lanes' rate of one
 * multiply-add a cycle says nothing of whether a real vector unit could be fed for it. */
static bool wastes_the_array(const Kernel *kernel, const Target *target)
{
    const double least_use = 0.25;
    const TargetFormat *format = tiling_matrix_format(kernel, target);
    int64_t sizes[ROLE_COUNT] = {1, 1, 1, 1};
    double macs = 1;
    for (int a = 0; a < kernel->nest.rank; a++) {
        sizes[kernel_axis_role(kernel, a)] *= kernel->nest.dims[a];
        macs *= (double)kernel->nest.dims[a];
    }
    const int64_t swapped[] = {sizes[ROLE_BATCH], sizes[ROLE_N], sizes[ROLE_M], sizes[ROLE_K]};
    double cycles = fmin(systolic_matrix_cycles(target, format, sizes).occupied,
                         systolic_matrix_cycles(target, format, swapped).occupied);
    return sizes[ROLE_M] == 1 || sizes[ROLE_N] == 1 ||
           macs < least_use * cycles * format->rate *
                      (double)(target->matrix.rows * target->matrix.cols);
}

static bool choose(KernelTiling *choice, const Kernel *kernel, const PassContext *context,
                   Error *error)
{
    RankedTiling best = {.cost = INFINITY};
    bool has_format = tiling_matrix_format(kernel, context->target);
    for (int copies = context->will_overlap ? 2 : 1; copies > 0 && isinf(best.cost); copies--) {
        try_mapping(kernel, context, has_format ? MAP_MATRIX : MAP_VECTOR, copies, &best);
        if (!has_format || !context->search_tiles)
            continue;
        try_mapping(kernel, context, MAP_MATRIX_SWAPPED, copies, &best);
        if (wastes_the_array(kernel, context->target))
            try_mapping(kernel, context, MAP_VECTOR, copies, &best);
    }
    *choice = (KernelTiling){.parts = {best.tiling}};
    return !isinf(best.cost) || tiling_fail(error);
}

const PassFamily systolic_passes = {
    .choose = choose, .place = place, .schedule = systolic_schedule};
