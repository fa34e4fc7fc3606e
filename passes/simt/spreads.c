/* Tries the ways in which a block's threads can share a tile, and keeps the cheapest. */
#include <math.h>

#include "passes/simt/cost.h"
#include "passes/simt/launch.h"
#include "passes/simt/simt.h"
#include "targets/simt_isa.h"

enum { LONGEST_RUN = 8 };
/* Real matrix units take their operands through registers too, and spill beside more sums. */
enum { MOST_SUM_REGISTERS = 192 };

typedef struct {
    const Kernel *kernel;
    const Target *target;
    const TileSurvey *survey;
    Tiling *tiling;
    Spread best;
    int best_stages;
    double best_cost;
} Trials;

static void try_spread(Trials *t)
{
    double cost = simt_spread_cost(t->survey, t->tiling, t->best_cost);
    if (cost < t->best_cost) {
        t->best = t->tiling->spread;
        t->best_stages = t->tiling->stages;
        t->best_cost = cost;
    }
}

static void add_dim(Tiling *tiling, int axis)
{
    Shape *shape = &tiling->spread.shape;
    if (tiling->sizes[axis] > 1) {
        tiling->spread_axes[shape->rank] = axis;
        shape->dims[shape->rank++] = tiling->sizes[axis];
    }
}

/* Adds the dimensions of one role, and returns how many points they have. */
static int64_t add_role(Trials *t, ContractionRole role)
{
    int64_t length = 1;
    for (int a = 0; a < t->kernel->nest.rank; a++) {
        if (tiling_role(t->kernel, t->tiling->mapping, a) != role)
            continue;
        add_dim(t->tiling, a);
        length *= t->tiling->sizes[a];
    }
    return length;
}

static void try_fragments(Trials *t)
{
    Spread *spread = &t->tiling->spread;
    spread->kind = SPREAD_FRAGMENTS;
    int64_t steps[SIDE_COUNT]; /* of the matrix unit, along each side */
    for (int side = 0; side < SIDE_COUNT; side++) {
        int before = spread->shape.rank;
        steps[side] = ceil_div(add_role(t, side == SIDE_ROWS ? ROLE_M : ROLE_N),
                               t->target->matrix.shape[side]);
        spread->ranks[side] = spread->shape.rank - before;
    }
    int64_t depth = add_role(t, ROLE_K);
    bool has_prologue = simt_has_prologue(t->kernel, 0) || simt_has_prologue(t->kernel, 1);
    /* A block's fragments are of one matrix, and an operand's are known by their depth. */
    if (add_role(t, ROLE_BATCH) > 1 || (has_prologue && depth == 1))
        return;
    int64_t *warps = spread->warps;
    int words = isa_lane_words(t->kernel->steps[t->kernel->contraction].dtype);
    for (warps[0] = 1; warps[0] <= min_i64(steps[0], SIMT_MOST_WARPS); warps[0]++) {
        for (warps[1] = 1; warps[1] <= min_i64(steps[1], SIMT_MOST_WARPS / warps[0]); warps[1]++) {
            bool has_idle_warps = false;
            for (int side = 0; side < SIDE_COUNT; side++) {
                int64_t share = ceil_div(steps[side], warps[side]);
                spread->fragment[side] = share * t->target->matrix.shape[side];
                if (has_prologue)
                    spread->depths[side] =
                        round_up(ceil_div(depth, warps[!side]), t->target->matrix.shape[!side]);
                has_idle_warps |= share * (warps[side] - 1) >= steps[side];
            }
            int64_t sums = spread->fragment[SIDE_ROWS] * spread->fragment[SIDE_COLUMNS];
            if (!has_idle_warps && sums * words <= MOST_SUM_REGISTERS * t->target->cores.warp)
                try_spread(t);
        }
    }
}

/* Gives a dimension as many of `threads` as it can use, and returns that. */
static int64_t give_threads(Spread *spread, int dim, int64_t threads)
{
    spread->threads[dim] = 1;
    while (spread->threads[dim] < threads &&
           spread->threads[dim] * spread->runs[dim] < spread->shape.dims[dim])
        spread->threads[dim] *= 2;
    return spread->threads[dim];
}

/* After `lane_dim` come the results from the inside out, and then a reduction's rows. Returns how
 * many times more threads there were than could be used. */
static int64_t deal_threads(Trials *t, int lane_dim, int64_t along_lanes, int64_t threads)
{
    Spread *spread = &t->tiling->spread;
    threads /= give_threads(spread, lane_dim, along_lanes);
    for (int is_reduced = 0; is_reduced < 2; is_reduced++) {
        for (int d = spread->shape.rank - 1; d >= 0; d--) {
            int axis = t->tiling->spread_axes[d];
            if (d != lane_dim && axes_have(t->kernel->reduced, axis) == is_reduced)
                threads /= give_threads(spread, d,
                                        axes_have(simt_summed_axes(t->kernel), axis) ? 1 : threads);
        }
    }
    return threads;
}

/* As many elements as fill one access of the narrowest type that is moved along the axis. */
static int64_t longest_run(const Trials *t, int axis)
{
    const Kernel *kernel = t->kernel;
    int64_t size = dtype_size(kernel_result_dtype(kernel));
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (kernel_step_is_transfer(step) && axes_have(step->axes, axis))
            size = min_i64(size, dtype_size(step->dtype));
    }
    return gcd_i64(min_i64(SIMT_MAX_ACCESS_BYTES / size, LONGEST_RUN),
                   gcd_i64(kernel->nest.dims[axis], t->tiling->sizes[axis]));
}

static void try_lanes(Trials *t)
{
    Spread *spread = &t->tiling->spread;
    spread->kind = SPREAD_LANES;
    int lane_dim = -1, lane_axis = simt_lane_axis(t->kernel);
    for (int a = 0; a < t->kernel->nest.rank; a++) {
        spread->threads[a] = spread->runs[a] = 1;
        add_dim(t->tiling, a);
        bool may_share = !axes_have(simt_summed_axes(t->kernel), a);
        lane_dim = may_share && t->tiling->sizes[a] > 1 ? spread->shape.rank - 1 : lane_dim;
    }
    if (lane_dim < 0) {
        try_spread(t);
        return;
    }
    if (t->tiling->spread_axes[lane_dim] == lane_axis)
        spread->runs[lane_dim] = longest_run(t, lane_axis);
    int64_t warp = t->target->cores.warp, spare = 1;
    for (int64_t threads = warp; threads <= SIMT_MOST_WARPS * warp && spare == 1; threads *= 2) {
        int64_t most = give_threads(spread, lane_dim, threads);
        for (int64_t along = most; along >= 1; along /= 2) {
            int64_t unused = deal_threads(t, lane_dim, along, threads);
            spare = along == most ? unused : spare;
            if (unused > spare)
                break;
            try_spread(t);
        }
    }
}

/* A block's product, as one warp's work with nothing wasted. No spread does with less. */
static WarpWork least_work(const Trials *t)
{
    if (t->kernel->contraction < 0 || kernel_is_attention(t->kernel))
        return (WarpWork){0};
    int64_t sizes[ROLE_COUNT];
    tiling_measure_product(t->kernel, t->tiling->mapping, t->survey->counts.mean_sizes, sizes);
    if (t->tiling->mapping != MAP_VECTOR)
        return (WarpWork){.matrix = simt_mma_cost_of(t->target, t->survey->factors, sizes[ROLE_M],
                                                     sizes[ROLE_N], sizes[ROLE_K])
                                        .matrix_cycles};
    double slots = 1 / (double)t->target->cores.warp;
    for (int role = 0; role < ROLE_COUNT; role++)
        slots *= (double)sizes[role];
    DType dtype = t->kernel->steps[t->kernel->contraction].dtype;
    return (WarpWork){slots, slots * simt_lane_cycles(t->target, dtype, false)};
}

/* A tile that the user has pinned may cut anywhere. */
static bool cuts_rows_badly(const Trials *t)
{
    const Kernel *kernel = t->kernel;
    int64_t unit = t->target->matrix.alignment_bytes;
    for (int s = 0; s < kernel->contraction && unit > 1 && t->tiling->mapping != MAP_VECTOR; s++) {
        const KernelStep *step = &kernel->steps[s];
        if (step->kind != STEP_LOAD || !step->access.rank)
            continue;
        uint32_t axes = step->access.dims[step->access.rank - 1].axes;
        if (count_bits(axes) != 1)
            continue;
        int axis = __builtin_ctz(axes);
        int64_t size = t->tiling->sizes[axis], bytes = size * dtype_size(step->dtype);
        if (size < kernel->nest.dims[axis] && !kernel->pin.sizes[axis] && bytes % unit &&
            unit % bytes)
            return true;
    }
    return false;
}

double simt_tiling_cost(const TileSpace *space, const TilePlan *plan, Tiling *tiling)
{
    TileSurvey survey;
    Trials t = {space->kernel, space->target, &survey, tiling, .best_cost = tiling_ceiling(space)};
    if (cuts_rows_badly(&t))
        return INFINITY;
    simt_pad_rows(tiling, space->kernel, plan);
    simt_survey(&survey, space, plan, tiling);
    if (survey.shared_bytes[0] + survey.shared_bytes[1] > t.target->scratchpad.size_bytes)
        return INFINITY;
    if (tiling_rules_out(simt_least_for_tiles(&survey, least_work(&t)), t.best_cost))
        return t.best_cost;
    tiling->spread = (Spread){SPREAD_NONE};
    if (tiling->mapping == MAP_VECTOR)
        try_lanes(&t);
    else if (!kernel_is_attention(t.kernel))
        try_fragments(&t);
    else if (simt_spread_attention(tiling, t.kernel, t.target))
        try_spread(&t);
    tiling->spread = t.best;
    tiling->stages = t.best_stages;
    return t.best_cost;
}
