/* Counts what each warp of a block does for the ops of a plan, and the registers that it needs. */
#include "passes/simt/cost.h"

#include <math.h>

#include "passes/simt/launch.h"
#include "passes/simt/needs.h"
#include "passes/simt/simt.h"
#include "targets/simt_cost.h"
#include "targets/simt_isa.h"
#include "targets/simt_occupancy.h"

/* About what a warp issues to address a tile, and to turn a loop. */
enum { ADDRESS_SLOTS = 4, TURN_SLOTS = 8 };

typedef struct {
    const TileSurvey *survey;
    const Tiling *tiling;
    const Kernel *kernel;
    const Target *target;
    WarpWork turn, once; /* as in BlockWork */
    int64_t operand_registers, exchange_bytes;
    int64_t
        values_along[MAX_RANK]; /* that a thread has, by the dimensions of a spread over lanes */
} Estimate;

/* Member by member, since clearing the whole would take much of an estimate's time. */
static void start_estimate(Estimate *e, const TileSurvey *survey, const Tiling *tiling)
{
    e->survey = survey, e->tiling = tiling;
    e->kernel = survey->space->kernel, e->target = survey->space->target;
    e->turn = e->once = (WarpWork){0};
    e->operand_registers = e->exchange_bytes = 0;
    const Spread *spread = &e->tiling->spread;
    for (int d = 0; d < spread->shape.rank && spread->kind == SPREAD_LANES; d++)
        e->values_along[d] = spread_values_along(spread, d);
}

static int64_t values_of(const Estimate *e, uint32_t axes)
{
    const Spread *spread = &e->tiling->spread;
    if (spread->kind != SPREAD_LANES)
        return spread_values(spread, tiling_spread_dims(e->tiling, axes), e->target->cores.warp);
    int64_t values = 1;
    for (int d = 0; d < spread->shape.rank; d++)
        values *= axes_have(axes, e->tiling->spread_axes[d]) ? e->values_along[d] : 1;
    return values;
}

static void add_arithmetic(const Estimate *e, WarpWork *work, double count, DType dtype, bool slow)
{
    work->slots += count;
    work->lanes += count * simt_lane_cycles(e->target, dtype, slow);
    work->waits += (double)e->target->vector.latency_cycles;
}

/* Each value of a fragment is one access, in which the lanes run along the rows of the fragment. */
static double fragment_access_bytes(const Estimate *e, const KernelAccess *access, DType dtype)
{
    const Spread *spread = &e->tiling->spread;
    int last = (int)(spread->ranks[SIDE_ROWS] + spread->ranks[SIDE_COLUMNS]) - 1;
    int64_t burst = e->target->dram.burst_bytes, size = dtype_size(dtype),
            warp = e->target->cores.warp;
    int64_t columns = spread->fragment[SIDE_COLUMNS],
            grain = gcd_i64(burst, gcd_i64(columns, warp) * size);
    int64_t step = spread->ranks[SIDE_COLUMNS]
                       ? abs_i64(kernel_access_stride(access, e->tiling->spread_axes[last]))
                       : 0;
    for (int d = 0; d < last && step == 1; d++)
        grain =
            gcd_i64(grain, abs_i64(kernel_access_stride(access, e->tiling->spread_axes[d])) * size);
    if (step != 1)
        return (double)(burst * (step ? min_i64(columns, warp) : ceil_div(warp, columns)));
    double rows = 1 + (double)(warp - gcd_i64(columns, warp)) / (double)columns;
    return (double)(warp * size) + rows * (double)(burst - grain);
}

/* Loads or stores a tile `times` over. Lanes that cover less than a burst pay for all of it. */
static void add_access(const Estimate *e, WarpWork *work, const KernelAccess *in_tensor,
                       uint32_t axes, DType dtype, double times)
{
    const Spread *spread = &e->tiling->spread;
    double values = times * (double)values_of(e, axes), size = (double)dtype_size(dtype);
    double warp = (double)e->target->cores.warp, run = 1, span = INFINITY;
    for (int d = 0; d < spread->shape.rank && spread->kind == SPREAD_LANES; d++) {
        if (!axes_have(axes, e->tiling->spread_axes[d]) ||
            (kernel_is_attention(e->kernel) && e->values_along[d] == 1))
            continue;
        run = (double)spread->runs[d];
        span = e->values_along[d] > spread->runs[d] ? (double)spread->threads[d] * run * size
                                                    : INFINITY;
    }
    work->slots += values / run + ADDRESS_SLOTS;
    if (!in_tensor) {
        work->shared +=
            values * max_f64(warp * size / simt_shared_bytes_per_cycle(e->target), 1 / run);
        work->waits += times * (double)e->target->scratchpad.latency_cycles;
    } else if (spread->kind == SPREAD_FRAGMENTS) {
        work->extra_bytes += values * fragment_access_bytes(e, in_tensor, dtype);
    } else {
        work->extra_bytes +=
            values * warp * size * max_f64((double)e->target->dram.burst_bytes / span - 1, 0);
    }
}

static double tile_depth(const Estimate *e, const KernelStep *product)
{
    double depth = 1;
    for (uint32_t axes = kernel_folded_axes(e->kernel, product); axes; axes &= axes - 1)
        depth *= (double)e->survey->counts.mean_sizes[__builtin_ctz(axes)];
    return depth;
}

static void add_mma(const Estimate *e, WarpWork *work, MmaCost cost)
{
    work->slots += cost.issue_slots;
    work->product_slots += cost.issue_slots;
    work->matrix += cost.matrix_cycles;
    work->shared += cost.shared_cycles;
    work->chain += cost.chain_cycles;
    work->waits += (double)e->target->scratchpad.latency_cycles;
}

static MmaCost fragment_cost(const Estimate *e, double depth)
{
    const Spread *spread = &e->tiling->spread;
    MmaFactors factors = e->survey->factors;
    double *bytes = factors.element_bytes;
    for (int side = 0; side < SIDE_COUNT; side++) {
        int64_t wanting = spread->warps[!side];
        bytes[side] *= (double)ceil_div(wanting, e->target->matrix.group) / (double)wanting;
    }
    int64_t rows = spread->fragment[SIDE_ROWS], columns = spread->fragment[SIDE_COLUMNS];
    MmaCost cost = simt_mma_cost_of(e->target, factors, rows, columns, (int64_t)depth);
    double each_byte = cost.shared_cycles / ((double)rows * bytes[0] + (double)columns * bytes[1]);
    cost.shared_cycles = 0;
    for (int side = 0, dim = 0; side < SIDE_COUNT; side++) {
        int64_t whole = 1; /* nothing is read for the part of a fragment beyond it */
        for (int i = 0; i < spread->ranks[side]; i++)
            whole *= spread->shape.dims[dim++];
        double length = (double)round_up(whole, SIMT_PIECE_LINES) / (double)spread->warps[side];
        OperandLines lines = e->survey->lines[side];
        cost.shared_cycles += each_byte * bytes[side] * length * lines.conflict;
        cost.issue_slots += lines.are_gathered * length * depth / (double)e->target->cores.warp;
    }
    return cost;
}

static void add_product(Estimate *e, WarpWork *work, const KernelStep *step)
{
    double depth = tile_depth(e, step);
    DType dtype = e->kernel->steps[step->inputs[0]].dtype;
    if (e->tiling->mapping != MAP_VECTOR) {
        add_mma(e, work,
                e->tiling->spread.kind == SPREAD_FRAGMENTS
                    ? fragment_cost(e, depth)
                    : simt_mma_cost(e->target, dtype, values_of(e, step->axes),
                                    e->target->cores.warp, (int64_t)depth));
        return;
    }
    for (int i = 0; i < 2; i++) {
        const KernelStep *operand = &e->kernel->steps[step->inputs[i]];
        uint32_t axes = operand->axes & step->axes;
        add_access(e, work, NULL, axes, operand->dtype, depth);
        e->operand_registers += values_of(e, axes) * isa_lane_words(operand->dtype);
    }
    work->slots += depth * ADDRESS_SLOTS;
    add_arithmetic(e, work, depth * (double)values_of(e, step->axes), step->dtype, false);
}

/* Each thread folds its own values; after the last turn come shuffles, and then shared memory. */
static void add_reduction(Estimate *e, WarpWork *work, const KernelStep *step)
{
    const Spread *spread = &e->tiling->spread;
    int64_t warp = e->target->cores.warp, results = values_of(e, step->axes);
    int64_t values = values_of(e, step->axes | e->kernel->reduced);
    add_arithmetic(e, work, (double)values, step->dtype, false);
    work->waits += (double)(values * e->target->vector.latency_cycles) /
                   (double)(results > 1 ? results : SIMT_SHUFFLED_VALUES);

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

static void add_op(Estimate *e, WarpWork *work, const PlanOp *op)
{
    enum { SLOTS_PER_INDEX = 4 };
    const KernelStep *step = &e->kernel->steps[op->step];
    const PlanBuffer *buffer = &e->survey->plan->buffers[op->buffer];
    if (buffer->memory == TILE_SCRATCHPAD && step->kind == STEP_MAP) {
        add_access(e, work, NULL, buffer->axes, step->dtype, 1);
        return;
    }
    if (buffer->memory == TILE_SCRATCHPAD) {
        work->staged_loads++;
        work->slots += ADDRESS_SLOTS;
        return;
    }
    double values = (double)values_of(e, buffer->axes);
    if (kernel_step_is_transfer(step)) {
        add_access(e, work, op->is_fetch ? NULL : &step->access, buffer->axes, step->dtype, 1);
        work->loads += !op->is_fetch;
    }
    if (step->kind == STEP_GATHER || step->kind == STEP_IOTA)
        add_arithmetic(e, work, SLOTS_PER_INDEX * values, DTYPE_I32, false);
    if (step->kind == STEP_MAP)
        add_arithmetic(e, work, values, step->dtype, kernel_step_is_slow(step));
    if (kernel_step_reduces(step))
        (step->kind == STEP_REDUCE ? add_reduction : add_product)(e, work, step);
}

/* But for a product's operands. */
static int64_t count_registers(const Estimate *e)
{
    const RegisterLife *homes = e->survey->homes;
    int64_t count = simt_working_registers(&e->tiling->spread);
    for (int i = 0; i < e->survey->home_count; i++)
        count += values_of(e, homes[i].dims) * homes[i].words;
    return count;
}

static void add_work(Estimate *e)
{
    const TileSurvey *survey = e->survey;
    const TilePlan *plan = survey->plan;
    bool has_turns = survey->counts.row_trips > 1;
    bool precedes_product = !has_turns && e->kernel->contraction >= 0;
    for (const PlanOp *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        add_op(e, op->sweep || precedes_product ? &e->turn : &e->once, op);
        precedes_product &= op->step != e->kernel->contraction;
    }
    uint32_t stored = kernel_access_axes(&e->kernel->store);
    add_access(e, has_turns && kernel_stores_rows(e->kernel) ? &e->turn : &e->once,
               &e->kernel->store, stored, kernel_result_dtype(e->kernel), 1);
    /* The first load's wait is the block's fill, and later ones are started early if they may be.
     */
    e->once.loads = survey->space->copies > 1 ? 0 : (int)max_i64(e->once.loads - 1, 0);
    e->turn.slots += has_turns * TURN_SLOTS;
    e->turn.waits += (double)(has_turns * TURN_SLOTS * e->target->vector.latency_cycles);
}

double simt_spread_cost(const TileSurvey *survey, Tiling *tiling, double ceiling)
{
    const TileSpace *space = survey->space;
    Estimate e;
    start_estimate(&e, survey, tiling);
    if (values_of(&e, ~simt_summed_axes(e.kernel)) > SIMT_MOST_VALUES)
        return INFINITY;
    BlockNeeds needs = {spread_threads(&tiling->spread, e.target->cores.warp), count_registers(&e)};
    if (needs.registers > ISA_LANE_REGISTER_COUNT)
        return INFINITY;
    add_work(&e);
    needs.registers += e.operand_registers;
    BlockWork work = {survey, tiling, (double)ceil_div(needs.threads, e.target->cores.warp), e.turn,
                      e.once};
    BlockTime block;
    simt_time_block(&block, &work);
    if (tiling_rules_out(simt_least_for_block(&block), ceiling))
        return INFINITY;
    double best = INFINITY;
    int most = survey->shared_bytes[1] ? (int)min_f64(space->copies, survey->counts.row_trips) : 1;
    int least = (int)max_i64(min_i64(space->least_copies, most), 1);
    for (int stages = least; stages <= most && needs.registers <= ISA_LANE_REGISTER_COUNT;
         stages++) {
        needs.shared_bytes =
            survey->shared_bytes[0] + stages * survey->shared_bytes[1] + e.exchange_bytes;
        int64_t resident = simt_occupancy(e.target, needs).blocks;
        double cycles =
            resident ? simt_estimate_launch(&block, stages, (double)resident) : INFINITY;
        if (cycles < best)
            best = cycles, tiling->stages = stages;
    }
    return best;
}
