/* A block makes demands on its core's issue slots, lanes, matrix units, shared memory and port, and
 * has a path: the time that it takes alone. A wave lasts as long as the path, or as the resident
 * blocks' greatest demand and the waits at its start and end. */
#include "passes/simt/cost.h"

#include <math.h>

#include "passes/simt/needs.h"
#include "targets/simt_cost.h"
#include "targets/simt_isa.h"
#include "targets/simt_occupancy.h"

/* About what a warp issues to find its place, to address a tile, and to turn a loop. */
enum { START_SLOTS = 12, ADDRESS_SLOTS = 4, TURN_SLOTS = 8 };

/* One warp's work. Demands are in cycles of the core. */
typedef struct {
    double slots, lanes, matrix, shared, extra_bytes;
    double waits; /* for results, other than from global memory */
    int loads, staged_loads;
} Work;

typedef struct {
    const TileSurvey *survey;
    const Tiling *tiling;
    const Kernel *kernel;
    const Target *target;
    Work once, turn; /* outside the sweeps; and in one turn of each of them */
    int64_t operand_registers, exchange_bytes;
} Estimate;

static double runs_of(const TileSurvey *survey, const PlanOp *op)
{
    return op->sweep ? survey->counts.row_trips : 1;
}

static void find_homes(TileSurvey *survey)
{
    const TilePlan *plan = survey->plan;
    simt_share_planned_registers(survey->homes, plan, survey->space->kernel);
    survey->home_count = 0;
    for (int i = 0; i < plan->buffer_count; i++) {
        if (survey->homes[i].home == i)
            survey->homes[survey->home_count++] = survey->homes[i];
    }
}

void simt_survey(TileSurvey *survey, const TileSpace *space, const TilePlan *plan,
                 const Tiling *tiling)
{
    const Kernel *kernel = space->kernel;
    *survey = (TileSurvey){space, plan};
    find_homes(survey);
    tile_counts(&survey->counts, tiling, kernel, space->target);
    for (const PlanOp *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        const KernelStep *step = &kernel->steps[op->step];
        if (!kernel_step_is_transfer(step) || op->is_fetch)
            continue;
        double bytes = tile_load_bytes(&survey->counts, step) * runs_of(survey, op);
        survey->moved_bytes += bytes;
        if (plan->buffers[op->buffer].memory != TILE_SCRATCHPAD)
            continue;
        Shape tile = tiling_buffer_shape(tiling, kernel, &plan->buffers[op->buffer]);
        Shape whole = kernel_tile_shape(&step->access, kernel->nest.dims);
        int64_t size = dtype_size(step->dtype);
        survey->staged_bytes += bytes;
        survey->shared_bytes[op->sweep > 0] += tile_padded_bytes(shape_elements(&tile) * size);
        survey->least_dram_bytes =
            fmax(survey->least_dram_bytes, (double)shape_elements(&whole) * (double)size);
    }
    bool stores_rows = kernel_access_axes(&kernel->store) & kernel->reduced;
    survey->moved_bytes +=
        tile_store_bytes(&survey->counts) * (stores_rows ? survey->counts.row_trips : 1);
}

static int64_t values_of(const Estimate *e, uint32_t axes)
{
    return spread_values(&e->tiling->spread, tiling_spread_dims(e->tiling, axes),
                         e->target->cores.warp);
}

static void add_arithmetic(const Estimate *e, Work *work, double count, DType dtype, bool slow)
{
    work->slots += count;
    work->lanes += count * simt_lane_cycles(e->target, dtype, slow);
    work->waits += (double)e->target->vector.latency_cycles;
}

/* Loads or stores a tile `times` over. Lanes that cover less than a burst pay for all of it. */
static void add_access(const Estimate *e, Work *work, uint32_t axes, DType dtype, bool is_shared,
                       double times)
{
    const Spread *spread = &e->tiling->spread;
    double values = times * (double)values_of(e, axes), size = (double)dtype_size(dtype);
    double warp = (double)e->target->cores.warp, run = 1, span = INFINITY;
    for (int d = 0; d < spread->shape.rank && spread->kind == SPREAD_LANES; d++) {
        if (!axes_have(axes, e->tiling->spread_axes[d]) ||
            (e->kernel->contraction >= 0 &&
             axes_have(e->kernel->reduced, e->tiling->spread_axes[d])))
            continue;
        run = (double)spread->runs[d];
        span = spread_values_along(spread, d) > spread->runs[d]
                   ? (double)spread->threads[d] * run * size
                   : INFINITY;
    }
    work->slots += values / run + ADDRESS_SLOTS;
    if (is_shared) {
        work->shared +=
            values * fmax(warp * size / simt_shared_bytes_per_cycle(e->target), 1 / run);
        work->waits += times * (double)e->target->scratchpad.latency_cycles;
    } else {
        work->extra_bytes +=
            values * warp * size * fmax((double)e->target->dram.burst_bytes / span - 1, 0);
    }
}

static double tile_depth(const Estimate *e)
{
    double depth = 1;
    for (uint32_t axes = e->kernel->reduced; axes; axes &= axes - 1)
        depth *= (double)e->survey->counts.mean_sizes[__builtin_ctz(axes)];
    return depth;
}

static void add_product(Estimate *e, Work *work, const KernelStep *step)
{
    const Spread *spread = &e->tiling->spread;
    double depth = tile_depth(e);
    if (spread->kind == SPREAD_FRAGMENTS) {
        MmaCost cost = simt_mma_cost(e->target, e->kernel->steps[step->inputs[0]].dtype,
                                     spread->fragment[SIDE_ROWS], spread->fragment[SIDE_COLUMNS],
                                     (int64_t)depth);
        work->slots += cost.issue_slots;
        work->matrix += cost.matrix_cycles;
        work->shared += cost.shared_cycles;
        work->waits += (double)e->target->scratchpad.latency_cycles;
        return;
    }
    for (int i = 0; i < 2; i++) {
        const KernelStep *operand = &e->kernel->steps[step->inputs[i]];
        uint32_t axes = operand->axes & ~e->kernel->reduced;
        add_access(e, work, axes, operand->dtype, true, depth);
        e->operand_registers += values_of(e, axes) * isa_lane_words(operand->dtype);
    }
    work->slots += depth * ADDRESS_SLOTS;
    add_arithmetic(e, work, depth * (double)values_of(e, step->axes), step->dtype, false);
}

/* Each thread folds its own values; after the last turn come shuffles, and then shared memory. */
static void add_reduction(Estimate *e, Work *work, const KernelStep *step)
{
    const Spread *spread = &e->tiling->spread;
    int64_t warp = e->target->cores.warp, results = values_of(e, step->axes);
    int64_t values = values_of(e, step->axes | e->kernel->reduced);
    add_arithmetic(e, work, (double)values, step->dtype, false);
    work->waits += (double)(values * e->target->vector.latency_cycles) / (double)results;

    uint32_t dims = tiling_spread_dims(e->tiling, e->kernel->reduced);
    uint32_t bits = spread_thread_bits(spread, dims);
    int shuffles = __builtin_popcount(bits & (uint32_t)(warp - 1));
    int warp_bits = __builtin_popcount(bits) - shuffles;
    double steps = shuffles + (warp_bits ? 2 + (1 << warp_bits) : 0);
    add_arithmetic(e, &e->once, steps * (double)results, step->dtype, false);
    e->once.slots += steps * (double)results;
    e->once.shared += steps * (double)results;
    e->once.waits += steps * (double)(ceil_div(results, SIMT_SHUFFLED_VALUES) *
                                      e->target->scratchpad.latency_cycles);
    e->exchange_bytes += simt_exchange_bytes(spread, dims, results, step->dtype, warp);
}

static void add_op(Estimate *e, const PlanOp *op)
{
    enum { SLOTS_PER_INDEX = 4 };
    const KernelStep *step = &e->kernel->steps[op->step];
    const PlanBuffer *buffer = &e->survey->plan->buffers[op->buffer];
    Work *work = op->sweep ? &e->turn : &e->once;
    if (buffer->memory == TILE_SCRATCHPAD) {
        work->staged_loads++;
        work->slots += ADDRESS_SLOTS;
        return;
    }
    double values = (double)values_of(e, buffer->axes);
    if (kernel_step_is_transfer(step)) {
        add_access(e, work, buffer->axes, step->dtype, op->is_fetch, 1);
        work->loads += !op->is_fetch;
    }
    if (step->kind == STEP_GATHER || step->kind == STEP_IOTA)
        add_arithmetic(e, work, SLOTS_PER_INDEX * values, DTYPE_I32, false);
    if (step->kind == STEP_MAP)
        add_arithmetic(e, work, values, step->dtype, scalar_op_info[step->op].traits & SCALAR_SLOW);
    if (kernel_step_reduces(step))
        (step->kind == STEP_REDUCE ? add_reduction : add_product)(e, work, step);
}

static int64_t count_registers(const Estimate *e)
{
    const RegisterLife *homes = e->survey->homes;
    int64_t count = simt_working_registers(&e->tiling->spread) + e->operand_registers;
    for (int i = 0; i < e->survey->home_count; i++)
        count += values_of(e, homes[i].dims) * homes[i].words;
    return count;
}

/* The greatest demand of so many warps that each do this work. */
static double demand_of(const Target *target, const Work *work, double warps)
{
    double matrix = work->matrix > 0 ? work->matrix / (double)target->matrix.count : 0;
    return warps * fmax(fmax(work->slots / (double)target->cores.issue, work->lanes),
                        fmax(matrix, work->shared));
}

static double path_of(const Target *target, const Work *work, double warps)
{
    double matrix =
        work->matrix > 0 ? work->matrix * ceil(warps / (double)target->matrix.count) : 0;
    return fmax(demand_of(target, work, warps), fmax(matrix, work->slots)) + work->waits +
           work->loads * simt_global_latency_cycles(target, true);
}

/* Blocks that run together share what they load through the L2, in two dimensions, as far as it
 * holds a turn's worth. */
static double dram_cycles(const TileSurvey *survey, double blocks, double resident)
{
    const Target *target = survey->space->target;
    double bytes = survey->least_dram_bytes, capacity = (double)target->cache.size_bytes;
    if (bytes > capacity) {
        double sharers = sqrt((double)target->cores.count);
        double together = fmin(blocks, resident * (double)target->cores.count);
        double turn_bytes = together / sharers * survey->moved_bytes / survey->counts.row_trips;
        double held = fmin(capacity / turn_bytes, 1);
        bytes = fmax(bytes, blocks * survey->moved_bytes * (1 - held + held / sharers));
    }
    return bytes / cost_dram_bytes_per_cycle(target);
}

static double launch_cycles(const Estimate *e, double warps, int stages, double resident)
{
    const TileSurvey *survey = e->survey;
    const Target *target = e->target;
    double turns = survey->counts.row_trips, latency = simt_global_latency_cycles(target, false);
    double blocks = survey->counts.trips[e->tiling->order_count];
    double port_rate = simt_port_bytes_per_cycle(target, blocks);
    double port =
        (survey->moved_bytes + warps * (e->once.extra_bytes + turns * e->turn.extra_bytes)) /
        port_rate;
    double turn = path_of(target, &e->turn, warps);
    if (e->turn.staged_loads)
        turn = stages > 1 ? fmax(turn, (latency + port / turns) / (stages - 1))
                          : turn + latency + port / turns;
    double fill = latency + survey->staged_bytes / turns / port_rate;
    double ends = path_of(target, &e->once, warps) + (e->once.staged_loads || stages > 1) * fill;
    double path = fmax(turns * turn + ends, port + latency);
    double inside = turns * demand_of(target, &e->turn, warps);
    double demand = fmax(inside + demand_of(target, &e->once, warps), port);

    double per_core = ceil(blocks / (double)target->cores.count);
    double waves = floor(per_core / resident), rest = per_core - waves * resident;
    double cycles = waves * fmax(path, resident * demand + latency) +
                    (rest > 0 ? fmax(path, rest * demand + latency) : 0);
    /* Of tilings that are otherwise alike, prefer less traffic and fewer instructions. */
    double slots = warps * (e->once.slots + turns * e->turn.slots) / (double)target->cores.issue;
    return simt_launch_cycles(target) +
           fmax(cycles, dram_cycles(survey, blocks, resident) + latency) +
           (slots + port) * blocks / (double)target->cores.count / 16;
}

static void add_work(Estimate *e, double warps)
{
    const TileSurvey *survey = e->survey;
    const TilePlan *plan = survey->plan;
    for (const PlanOp *op = plan->ops; op < plan->ops + plan->op_count; op++)
        add_op(e, op);
    uint32_t stored = kernel_access_axes(&e->kernel->store);
    bool has_turns = survey->counts.row_trips > 1;
    add_access(e, has_turns && (stored & e->kernel->reduced) ? &e->turn : &e->once, stored,
               e->kernel->steps[e->kernel->step_count - 1].dtype, false, 1);
    Work *copies = has_turns ? &e->turn : &e->once;
    double bytes = survey->staged_bytes / survey->counts.row_trips / warps;
    copies->slots += bytes / (double)(SIMT_MAX_ACCESS_BYTES * e->target->cores.warp);
    copies->shared += bytes / simt_shared_bytes_per_cycle(e->target);
    e->once.slots += START_SLOTS;
    e->once.waits += (double)(START_SLOTS * e->target->vector.latency_cycles);
    e->turn.slots += has_turns * TURN_SLOTS;
    e->turn.waits += (double)(has_turns * TURN_SLOTS * e->target->vector.latency_cycles);
}

double simt_spread_cost(const TileSurvey *survey, Tiling *tiling)
{
    const TileSpace *space = survey->space;
    Estimate e = {survey, tiling, space->kernel, space->target};
    if (values_of(&e, e.kernel->contraction < 0 ? ~0u : ~e.kernel->reduced) > SIMT_MOST_VALUES)
        return INFINITY;
    BlockNeeds needs = {spread_threads(&tiling->spread, e.target->cores.warp)};
    double warps = (double)ceil_div(needs.threads, e.target->cores.warp), best = INFINITY;
    add_work(&e, warps);
    needs.registers = count_registers(&e);
    int most = survey->shared_bytes[1] ? (int)fmin(space->copies, survey->counts.row_trips) : 1;
    for (int stages = 1; stages <= most && needs.registers <= ISA_LANE_REGISTER_COUNT; stages++) {
        needs.shared_bytes =
            survey->shared_bytes[0] + stages * survey->shared_bytes[1] + e.exchange_bytes;
        int64_t resident = simt_occupancy(e.target, needs).blocks;
        double cycles = resident ? launch_cycles(&e, warps, stages, (double)resident) : INFINITY;
        if (cycles < best)
            best = cycles, tiling->stages = stages;
    }
    return best;
}
