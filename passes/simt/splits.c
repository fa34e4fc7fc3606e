/* Tries cutting a product or a reduction along K into several launches, so that more cores work. */
#include <math.h>
#include <stdlib.h>

#include "passes/simt/simt.h"
#include "targets/simt_cost.h"

enum { MOST_PARTS = 1024, STRETCH_GRANULE = 32 };

typedef struct {
    const Kernel *kernel;
    const PassContext *context;
    Kernel *parts;
    Finalists *finalists;
    double cost;
} Splitter;

/* Returns its cost, or a lower bound if that is no improvement. */
static double try_split(Splitter *c, KernelSplit split)
{
    kernel_split(c->kernel, split, IR_NONE, c->parts);
    KernelTiling tiling = {split};
    double cost = 0, launch = simt_launch_cycles(c->context->target);
    for (int p = 0; p < PART_COUNT; p++) {
        if (!c->parts[p].step_count)
            continue;
        if (cost + launch >= c->cost)
            return cost + launch;
        RankedTiling best = simt_choose_whole(&c->parts[p], c->context, NULL);
        tiling.parts[p] = best.tiling;
        cost += best.cost;
        if (!isinf(cost))
            tiling.split_effort += simt_trial_effort(&c->parts[p], &best.tiling);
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
static void try_splits(Splitter *c, bool is_ragged)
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

bool simt_offer_splits(Finalists *finalists, const Kernel *kernel, const PassContext *context,
                       double cost, Error *error)
{
    Splitter c = {kernel, context, malloc(PART_COUNT * sizeof(Kernel)), finalists, cost};
    if (!c.parts)
        return error_no_memory(error);
    const KernelSplit detached = {0, kernel->nest.dims[0]};
    if (tiling_matrix_format(kernel, context->target) &&
        (!simt_suits_fragments(kernel) || (isinf(cost) && !kernel_is_plain(kernel))) &&
        kernel_can_split(kernel, detached))
        try_split(&c, detached);
    for (int is_ragged = 0; is_ragged < 2 && context->search_tiles; is_ragged++)
        try_splits(&c, is_ragged);
    free(c.parts);
    return true;
}
