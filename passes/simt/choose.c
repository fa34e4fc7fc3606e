/* Chooses where a kernel's product runs on a SIMT machine and whether it is split along K, and has
 * its tiles searched. */
#include <math.h>
#include <stdlib.h>

#include "passes/estimate.h"
#include "passes/family.h"
#include "passes/simt/simt.h"
#include "targets/simt_cost.h"

enum {
    MOST_STAGES = 4,
    LONGEST_DEPTH = 1024,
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

/* The order of a grid matters only where the L2 cannot hold all that the kernel reads. */
static bool order_matters(const Kernel *kernel, const Target *target)
{
    double bytes = 0;
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        Shape whole = kernel_tile_shape(&step->access, kernel->nest.dims);
        if (kernel_step_is_transfer(step))
            bytes += (double)shape_elements(&whole) * (double)dtype_size(step->dtype);
    }
    return kernel->pin.outer || 2 * bytes > (double)target->cache.size_bytes;
}

/* So that no trial is spent on the other order. */
static double cost_in_one_order(const TileSpace *space, const TilePlan *plan, Tiling *tiling)
{
    ContractionRole outer = tiling_outer_class(tiling, space->kernel);
    return outer == ROLE_COUNT || outer == outer_class(space->kernel)
               ? simt_tiling_cost(space, plan, tiling)
               : INFINITY;
}

/* The search for a whole kernel, or for one part of a split. */
typedef struct {
    const Kernel *kernel;
    const PassContext *context;
    Finalists *finalists; /* NULL for a part, of which only the best is wanted */
    RankedTiling best;
} Candidates;

/* Each space sends its own best shapes to the final, and the trials go on from there. */
static void try_space(Candidates *c, const TileSpace *space)
{
    const double worth_climbing = 1.25;
    RankedTiling found = {.cost = c->finalists ? worth_climbing * c->best.cost : c->best.cost};
    double bar = found.cost;
    if (c->context->search_tiles)
        tiling_search(space, outer_class(c->kernel), &found);
    else
        tiling_shrink(space, 1, &found);
    if (found.cost < bar && c->finalists)
        (c->context->search_tiles ? simt_offer_shapes : finalists_offer_whole)(c->finalists, &found,
                                                                               space);
    if (found.cost < c->best.cost)
        c->best = found;
}

static void try_mapping(Candidates *c, ContractionMapping mapping)
{
    const Kernel *kernel = c->kernel;
    const Target *target = c->context->target;
    TileSpace space = {kernel, target, mapping, c->context->will_overlap ? MOST_STAGES : 1,
                       .cost = simt_tiling_cost};
    if (c->finalists && c->context->search_tiles && !order_matters(kernel, target))
        space.cost = cost_in_one_order;
    for (int role = 0; role < ROLE_COUNT; role++)
        space.limits[role] = kernel->contraction >= 0 ? SIMT_LONGEST_SIDE : MOST_ELEMENTS;
    if (mapping != MAP_VECTOR) {
        bool swapped = mapping == MAP_MATRIX_SWAPPED;
        space.granules[ROLE_M] = target->matrix.shape[swapped];
        space.granules[ROLE_N] = target->matrix.shape[!swapped];
        space.granules[ROLE_K] = target->matrix.shape[2];
        space.limits[ROLE_BATCH] = 1;
        space.limits[ROLE_K] = LONGEST_DEPTH;
    }
    if (mapping != MAP_VECTOR && kernel_is_attention(kernel)) {
        space.granules[ROLE_M] = target->cores.warp;
        space.granules[ROLE_N] = space.granules[ROLE_K] = target->matrix.shape[SIDE_ROWS];
        space.limits[ROLE_K] = SIMT_LONGEST_SIDE;
    }
    try_space(c, &space);
    space.first_axes = find_taps(kernel);
    if (c->context->search_tiles && space.first_axes && space.first_axes != kernel->reduced)
        try_space(c, &space);
}

/* A fragment has no address of its own for each element, and is stored whole. */
static bool suits_fragments(const Kernel *kernel)
{
    const int *operands = kernel->steps[kernel->contraction].inputs;
    for (int a = 0; a < kernel->nest.rank; a++) {
        ContractionRole role = kernel_axis_role(kernel, a);
        for (int i = 0; i < 2; i++) {
            if (simt_has_prologue(kernel, i) && (role == ROLE_K || role == (i ? ROLE_N : ROLE_M)) &&
                !axes_have(kernel->steps[operands[i]].axes, a))
                return false;
        }
    }
    for (int s = 0; s < kernel->step_count; s++) {
        if (kernel->steps[s].kind == STEP_GATHER || kernel->steps[s].kind == STEP_IOTA)
            return false;
    }
    return true;
}

static RankedTiling choose_whole(const Kernel *kernel, const PassContext *context,
                                 Finalists *finalists)
{
    const Target *target = context->target;
    const TargetFormat *format = tiling_matrix_format(kernel, target);
    Candidates c = {kernel, context, finalists, {.cost = INFINITY}};
    bool tries_lanes = false;
    if (format && kernel_is_attention(kernel)) {
        try_mapping(&c, MAP_MATRIX);
    } else if (format && suits_fragments(kernel)) {
        try_mapping(&c, MAP_MATRIX);
        double sizes[ROLE_COUNT];
        measure_product(kernel, sizes);
        bool is_thin = fmin(sizes[ROLE_M], sizes[ROLE_N]) < (double)target->matrix.shape[0];
        bool has_m_in_lanes =
            kernel_axis_role(kernel, (int)max_i64(simt_lane_axis(kernel), 0)) == ROLE_M;
        if (tiling_tries(kernel, MAP_MATRIX_SWAPPED,
                         context->search_tiles && (is_thin || has_m_in_lanes)))
            try_mapping(&c, MAP_MATRIX_SWAPPED);
        double rate = format->rate * (double)(target->matrix.macs * target->matrix.count);
        tries_lanes = context->search_tiles && (is_thin || rate < (double)target->vector.lanes);
    }
    if (tries_lanes || isinf(c.best.cost))
        try_mapping(&c, MAP_VECTOR);
    return c.best;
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
        RankedTiling best = choose_whole(&c->parts[p], c->context, NULL);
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
    RankedTiling whole = choose_whole(kernel, context, finalists);
    if (kernel->pin.is_set || kernel_is_attention(kernel))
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

/* The timing engine runs one block of each kind, of which a ragged edge makes another, and takes
 * every block's accesses through the L2. */
static double effort_of_part(const Kernel *kernel, const Tiling *tiling)
{
    const double setting_up = 450, each_block = 0.8, each_turn = 3, each_element = 5e-4;
    const double each_lane_step = 5e-3;
    double blocks = 1, turns = 1, results = 1, points = 1, kinds = 1;
    for (int a = 0; a < kernel->nest.rank; a++) {
        int64_t extent = kernel->nest.dims[a], size = tiling->sizes[a];
        bool is_reduced = axes_have(kernel->reduced, a);
        *(is_reduced ? &turns : &blocks) *= (double)ceil_div(extent, size);
        results *= is_reduced ? 1 : (double)extent;
        points *= (double)size;
        kinds += !is_reduced && extent % size;
        kinds *= kernel->attention.query_steps[a] ? (double)ceil_div(extent, size) : 1;
    }
    for (int a = 0; a < kernel->nest.rank; a++) /* the softmax is over the scores alone */
        points /= axes_have(kernel_whole_axes(kernel), a) ? (double)tiling->sizes[a] : 1;
    double on_lanes = tiling->spread.kind == SPREAD_LANES ? points * kernel->step_count : 0;
    return setting_up + each_block * blocks * (1 + turns / 16) + each_element * results +
           kinds * turns * (each_turn + each_lane_step * on_lanes);
}

static double trial_effort(const Kernel *kernel, const KernelTiling *tiling)
{
    if (!tiling->split.stretch)
        return effort_of_part(kernel, tiling->parts);
    Kernel parts[PART_COUNT];
    kernel_split(kernel, tiling->split, IR_NONE, parts);
    double effort = 0;
    for (int p = 0; p < PART_COUNT; p++)
        effort += parts[p].step_count ? effort_of_part(&parts[p], &tiling->parts[p]) : 0;
    return effort;
}

const PassFamily simt_passes = {.trial_effort = trial_effort,
                                .spreads = true,
                                .estimator = &simt_estimator,
                                .kernel_rules = KERNELS_ATTENTION | KERNELS_PROLOGUES,
                                .decline_attention = simt_decline_attention,
                                .lay_out = simt_lay_out,
                                .choose = choose,
                                .place = simt_place,
                                .schedule = simt_schedule};
