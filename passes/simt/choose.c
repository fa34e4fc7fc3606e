/* Chooses where a kernel's product runs on a SIMT machine and whether it is split along K, and has
 * its tiles searched. */
#include <math.h>
#include <stdlib.h>

#include "passes/family.h"
#include "passes/simt/simt.h"
#include "targets/simt_cost.h"

enum {
    MOST_STAGES = 4,
    LONGEST_SIDE = 256, /* of a block's product */
    MOST_ELEMENTS = 16384,
    MOST_PARTS = 1024,
    STRETCH_GRANULE = 32,
};

/* The size of each class of the kernel's product. */
static void measure_product(const Kernel *kernel, double *sizes)
{
    for (int role = 0; role < ROLE_COUNT; role++)
        sizes[role] = 1;
    for (int a = 0; a < kernel->nest.rank; a++)
        sizes[kernel_axis_role(kernel, a)] *= (double)kernel->nest.dims[a];
}

/* The reduced axes that move within a window. Tiles that have all of them load each pixel once. */
static uint32_t find_taps(const Kernel *kernel)
{
    uint32_t taps = 0;
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        for (int d = 0; d < step->access.rank && step->kind == STEP_LOAD; d++) {
            uint32_t axes = step->access.dims[d].axes;
            taps |= axes & ~kernel->reduced ? axes & kernel->reduced : 0;
        }
    }
    return taps;
}

/* The loops of the larger operand go outside, so that blocks which run together share it. */
static ContractionRole outer_class(const Kernel *kernel)
{
    double sizes[ROLE_COUNT] = {0};
    if (kernel->contraction >= 0)
        measure_product(kernel, sizes);
    return sizes[ROLE_N] > sizes[ROLE_M] ? ROLE_N : ROLE_M;
}

static void try_mapping(const Kernel *kernel, const PassContext *context,
                        ContractionMapping mapping, RankedTiling *best)
{
    const Target *target = context->target;
    TileSpace space = {kernel, target, mapping, context->will_overlap ? MOST_STAGES : 1,
                       .cost = simt_tiling_cost};
    for (int role = 0; role < ROLE_COUNT; role++)
        space.limits[role] = kernel->contraction >= 0 ? LONGEST_SIDE : MOST_ELEMENTS;
    if (mapping != MAP_VECTOR) {
        bool swapped = mapping == MAP_MATRIX_SWAPPED;
        space.granules[ROLE_M] = target->matrix.shape[swapped];
        space.granules[ROLE_N] = target->matrix.shape[!swapped];
        space.granules[ROLE_K] = target->matrix.shape[2];
        space.limits[ROLE_BATCH] = 1;
    }
    if (!context->search_tiles) {
        tiling_shrink(&space, 1, best);
        return;
    }
    tiling_search(&space, outer_class(kernel), best);
    space.first_axes = find_taps(kernel);
    if (space.first_axes && space.first_axes != kernel->reduced)
        tiling_search(&space, outer_class(kernel), best);
}

/* A fragment has no address of its own for each element. */
static bool suits_fragments(const Kernel *kernel)
{
    for (int s = 0; s < kernel->step_count; s++) {
        if (kernel->steps[s].kind == STEP_GATHER || kernel->steps[s].kind == STEP_IOTA)
            return false;
    }
    return true;
}

static RankedTiling choose_whole(const Kernel *kernel, const PassContext *context)
{
    const Target *target = context->target;
    const TargetFormat *format = tiling_matrix_format(kernel, target);
    RankedTiling best = {.cost = INFINITY};
    bool tries_lanes = false;
    if (format && suits_fragments(kernel)) {
        try_mapping(kernel, context, MAP_MATRIX, &best);
        double sizes[ROLE_COUNT];
        measure_product(kernel, sizes);
        bool is_thin = fmin(sizes[ROLE_M], sizes[ROLE_N]) < (double)target->matrix.shape[0];
        bool has_m_in_lanes =
            kernel_axis_role(kernel, (int)max_i64(simt_lane_axis(kernel), 0)) == ROLE_M;
        if (tiling_tries(kernel, MAP_MATRIX_SWAPPED,
                         context->search_tiles && (is_thin || has_m_in_lanes)))
            try_mapping(kernel, context, MAP_MATRIX_SWAPPED, &best);
        double rate = format->rate * (double)(target->matrix.macs * target->matrix.count);
        tries_lanes = context->search_tiles && (is_thin || rate < (double)target->vector.lanes);
    }
    if (tries_lanes || isinf(best.cost))
        try_mapping(kernel, context, MAP_VECTOR, &best);
    return best;
}

typedef struct {
    const Kernel *kernel;
    const PassContext *context;
    Kernel *parts;
    Finalists *finalists;
    double cost;
} Chooser;

/* Returns its cost, or a lower bound if that is no improvement. */
static double try_split(Chooser *c, KernelSplit split)
{
    kernel_split(c->kernel, split, IR_NONE, c->parts);
    KernelTiling tiling = {split};
    double cost = 0, launch = simt_launch_cycles(c->context->target);
    for (int p = 0; p < PART_COUNT; p++) {
        if (!c->parts[p].step_count)
            continue;
        if (cost + launch >= c->cost)
            return cost + launch;
        RankedTiling best = choose_whole(&c->parts[p], c->context);
        tiling.parts[p] = best.tiling;
        cost += best.cost;
    }
    finalists_offer(c->finalists, &tiling, cost, NULL);
    c->cost = fmin(c->cost, cost);
    return cost;
}

/* The fewest equal parts from `least` to below twice that, along the longest axis that gives any.
 */
static KernelSplit find_even_split(const Kernel *kernel, int64_t least)
{
    KernelSplit found = {0};
    for (int a = 0; a < kernel->nest.rank; a++) {
        int64_t extent = kernel->nest.dims[a];
        if (found.stretch && extent <= kernel->nest.dims[found.axis])
            continue;
        for (int64_t count = 2 * least - 1; count >= least; count--) {
            KernelSplit split = {a, extent / count};
            found = extent % count == 0 && kernel_can_split(kernel, split) ? split : found;
        }
    }
    return found;
}

/* At least so many parts and a rest, along the longest reduced axis. The stretches stay aligned. */
static KernelSplit find_ragged_split(const Kernel *kernel, int64_t least)
{
    KernelSplit split = {0};
    int64_t extent = 0;
    for (int a = 0; a < kernel->nest.rank; a++) {
        if (axes_have(kernel->reduced, a) && kernel->nest.dims[a] > extent)
            extent = kernel->nest.dims[split.axis = a];
    }
    split.stretch = extent / least / STRETCH_GRANULE * STRETCH_GRANULE;
    if (split.stretch && extent % split.stretch == 1)
        split.stretch -= STRETCH_GRANULE / 2;
    return split.stretch && kernel_can_split(kernel, split) ? split : (KernelSplit){0};
}

/* More parts fill more cores, until the partial results cost more than that gains. The further
 * launches must be earned back too. A ragged split is tried only for want of an even one. */
static void try_splits(Chooser *c, bool is_ragged)
{
    double last = INFINITY, floor = (2 + is_ragged) * simt_launch_cycles(c->context->target);
    for (int64_t least = 2; least <= MOST_PARTS && c->cost > floor; least *= 2) {
        KernelSplit split = find_even_split(c->kernel, least);
        if (is_ragged)
            split = split.stretch ? (KernelSplit){0} : find_ragged_split(c->kernel, least);
        if (!split.stretch)
            continue;
        double cost = try_split(c, split);
        if (cost >= last)
            return;
        last = cost;
    }
}

static bool choose(Finalists *finalists, const Kernel *kernel, const PassContext *context,
                   Error *error)
{
    RankedTiling whole = choose_whole(kernel, context);
    finalists_offer_whole(finalists, &whole, NULL);
    if (kernel->pin.is_set)
        return true;
    Chooser c = {kernel, context, malloc(PART_COUNT * sizeof(Kernel)), finalists, whole.cost};
    if (!c.parts)
        return error_no_memory(error);
    const KernelSplit detached = {0, kernel->nest.dims[0]};
    if (tiling_matrix_format(kernel, context->target) && !suits_fragments(kernel) &&
        kernel_can_split(kernel, detached))
        try_split(&c, detached);
    for (int is_ragged = 0; is_ragged < 2 && context->search_tiles; is_ragged++)
        try_splits(&c, is_ragged);
    free(c.parts);
    return true;
}

const PassFamily simt_passes = {.spreads = true,
                                .lay_out = simt_lay_out,
                                .choose = choose,
                                .place = simt_place,
                                .schedule = simt_schedule};
