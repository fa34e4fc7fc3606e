/* Chooses where a kernel's product runs on a SIMT machine, and has its tiles searched. */
#include <math.h>

#include "passes/estimate.h"
#include "passes/family.h"
#include "passes/simt/simt.h"

enum {
    MOST_STAGES = 4,
    LONGEST_DEPTH = 1024,
    MOST_ELEMENTS = 16384,
};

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
    int64_t sizes[ROLE_COUNT] = {0};
    if (kernel->contraction >= 0)
        tiling_measure_product(kernel, MAP_MATRIX, kernel->nest.dims, sizes);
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
bool simt_suits_fragments(const Kernel *kernel)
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

RankedTiling simt_choose_whole(const Kernel *kernel, const PassContext *context,
                               Finalists *finalists)
{
    const Target *target = context->target;
    const TargetFormat *format = tiling_matrix_format(kernel, target);
    Candidates c = {kernel, context, finalists, {.cost = INFINITY}};
    bool tries_lanes = false;
    if (format && kernel_is_attention(kernel)) {
        try_mapping(&c, MAP_MATRIX);
    } else if (format && simt_suits_fragments(kernel)) {
        try_mapping(&c, MAP_MATRIX);
        int64_t sizes[ROLE_COUNT];
        tiling_measure_product(kernel, MAP_MATRIX, kernel->nest.dims, sizes);
        bool is_thin = min_i64(sizes[ROLE_M], sizes[ROLE_N]) < target->matrix.shape[0];
        bool has_m_in_lanes =
            kernel_axis_role(kernel, (int)max_i64(simt_lane_axis(kernel), 0)) == ROLE_M;
        if (tiling_tries(kernel, MAP_MATRIX_SWAPPED,
                         context->search_tiles && (is_thin || has_m_in_lanes)))
            try_mapping(&c, MAP_MATRIX_SWAPPED);
        double rate = format->rate * (double)(target->matrix.macs * target->matrix.count);
        tries_lanes = context->search_tiles && (is_thin || rate < (double)target->vector.lanes);
    }
    if ((tries_lanes || isinf(c.best.cost)) && kernel_is_plain(kernel))
        try_mapping(&c, MAP_VECTOR);
    return c.best;
}

static bool choose(Finalists *finalists, const Kernel *kernel, const PassContext *context,
                   Error *error)
{
    RankedTiling whole = simt_choose_whole(kernel, context, finalists);
    return kernel->pin.is_set || kernel_is_attention(kernel) ||
           simt_offer_splits(finalists, kernel, context, whole.cost, error);
}

static double trial_effort(const Kernel *kernel, const KernelTiling *tiling)
{
    return tiling->split.stretch ? tiling->split_effort : simt_trial_effort(kernel, tiling->parts);
}

const PassFamily simt_passes = {.trial_effort = trial_effort,
                                .spreads = true,
                                .has_small_steps = true,
                                .estimator = &simt_estimator,
                                .kernel_rules = KERNELS_ATTENTION | KERNELS_PROLOGUES,
                                .decline_attention = simt_decline_attention,
                                .lay_out = simt_lay_out,
                                .choose = choose,
                                .place = simt_place,
                                .schedule = simt_schedule};
