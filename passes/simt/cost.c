/* A block makes demands on its core's issue slots, lanes, matrix units, shared memory and port, and
 * has a path: the time that it takes alone. A wave lasts as long as the path, or as the resident
 * blocks' greatest demand and the waits at its start and end. */
#include "passes/simt/cost.h"

#include <math.h>

#include "passes/simt/needs.h"
#include "passes/simt/simt.h"
#include "targets/simt_cost.h"
#include "targets/simt_isa.h"
#include "targets/simt_occupancy.h"

/* About what a warp issues to find its place, to address a tile, and to turn a loop. */
enum { START_SLOTS = 12, ADDRESS_SLOTS = 4, TURN_SLOTS = 8 };

/* One warp's work. Demands are in cycles of the core. */
typedef struct {
    double slots, lanes, matrix, shared;
    double product_slots; /* those that it issues while the matrix unit works */
    double extra_bytes;   /* through the port: all of a fragment's, and what lanes waste */
    double waits;         /* for results, other than from global memory */
    int loads, staged_loads;
} Work;

typedef struct {
    const TileSurvey *survey;
    const Tiling *tiling;
    const Kernel *kernel;
    const Target *target;
    /* In one turn of each sweep, or up to a product that needs no sweep; and all the rest. */
    Work turn, once;
    int64_t operand_registers, exchange_bytes;
} Estimate;

static double runs_of(const TileSurvey *survey, const PlanOp *op)
{
    return op->sweep ? survey->counts.row_trips : 1;
}

/* On the matrix unit, attention has a thread for each query. */
static void find_homes(TileSurvey *survey)
{
    const TilePlan *plan = survey->plan;
    const Kernel *kernel = survey->space->kernel;
    uint32_t held = ~0u;
    for (int a = 0; a < kernel->nest.rank && survey->space->mapping != MAP_VECTOR; a++)
        held ^= (uint32_t)(kernel_is_attention(kernel) && kernel_axis_role(kernel, a) == ROLE_M)
                << a;
    simt_share_planned_registers(survey->homes, plan, kernel, held);
    survey->home_count = 0;
    for (int i = 0; i < plan->buffer_count; i++) {
        if (survey->homes[i].home == i)
            survey->homes[survey->home_count++] = survey->homes[i];
    }
}

/* A thread copies as much at once as is contiguous and aligned on both sides. Where a phase of such
 * copies goes on into another row, the padding between them brings it back to a bank. */
static void survey_copy(TileSurvey *survey, const KernelStep *step, const Shape *room, int padding,
                        double runs)
{
    const Target *target = survey->space->target;
    const KernelAccess *access = &step->access;
    Shape tile = kernel_tile_shape(access, survey->counts.mean_sizes);
    int64_t size = dtype_size(step->dtype), run = 1, width = SIMT_MAX_ACCESS_BYTES;
    for (int d = access->rank - 1, joins = true; d >= 0; d--) {
        if (room->dims[d] == 1)
            continue;
        joins &= access->dims[d].stride == run;
        if (joins)
            run *= room->dims[d] - (d == access->rank - 1 ? padding : 0);
        else
            width = gcd_i64(width, access->dims[d].stride * size);
        joins &= !padding && !access->dims[d].is_padded;
    }
    width = max_i64(gcd_i64(width, run * size), size);
    double copies = runs * (double)(shape_elements(&tile) * size) / (double)width;
    int64_t phase =
        min_i64(target->cores.warp,
                max_i64(target->scratchpad.banks / ceil_div(width, SIMT_BANK_BYTES), 1));
    int64_t in_row = ceil_div(run * size, width);
    double straddling = fmin((double)(phase - gcd_i64(phase, in_row)) / (double)in_row, 1);
    survey->copy_slots += copies / (double)target->cores.warp;
    survey->copy_cycles += copies / (double)phase * (1 + (padding ? straddling : 0));
}

/* The mean cycles of a piece whose lines are successive points of a nest. A window's stride, or the
 * end of an image's row, brings two of them to the same banks. */
static double line_conflict(const Shape *nest, const int64_t *steps)
{
    enum { MOST_SEEN = 8 * SIMT_PIECE_LINES };
    int64_t index[MAX_RANK] = {0};
    int seen = 0, cycles = 0;
    for (bool has_more = true; has_more && seen < MOST_SEEN;) {
        int lines[SIMT_PIECE_LINES] = {0}, most = 0;
        for (int i = 0; i < SIMT_PIECE_LINES && has_more; i++) {
            int64_t line = strided_offset(steps, nest->rank, index) / SIMT_PIECE_LINE_BYTES;
            most = (int)max_i64(most, ++lines[line & (SIMT_PIECE_LINES - 1)]);
            has_more = shape_next(nest, nest->rank, index);
        }
        cycles += most, seen += SIMT_PIECE_LINES;
    }
    return (double)(cycles * SIMT_PIECE_LINES) / seen;
}

static OperandLines survey_lines(const Tiling *tiling, const Kernel *kernel, int operand,
                                 const Shape *room)
{
    const KernelAccess *access = &kernel->steps[operand].access;
    int64_t size = dtype_size(kernel->steps[operand].dtype), strides[MAX_RANK], steps[MAX_RANK];
    int last = access->rank - 1;
    if (last < 0 || (room->dims[last] - tiling->padding[operand]) * size % SIMT_PIECE_LINE_BYTES)
        return (OperandLines){true, 1.5};
    if (access->dims[last].axes & ~kernel->reduced)
        return (OperandLines){false, 1};
    Shape nest = {0};
    shape_strides(room, strides);
    for (int a = 0; a < kernel->nest.rank; a++) {
        for (int d = 0; d < last; d++) {
            if (tiling->sizes[a] == 1 || !axes_have(access->dims[d].axes & ~kernel->reduced, a))
                continue;
            steps[nest.rank] = strides[d] * access->factors[a] * size;
            nest.dims[nest.rank++] = tiling->sizes[a];
            break;
        }
    }
    bool is_plain = nest.rank == 1 && steps[0] / SIMT_PIECE_LINE_BYTES % 2;
    return (OperandLines){false, is_plain ? 1 : line_conflict(&nest, steps)};
}

/* The finish of a split starts on partial results that have just been stored. */
static bool starts_from_cache(const Kernel *kernel, const Target *target)
{
    const KernelStep *first = kernel->steps;
    return first->kind == STEP_LOAD && first->access.tensor == IR_NONE &&
           kernel_points(kernel, first->axes) * (double)dtype_size(first->dtype) <=
               (double)target->cache.size_bytes / 2;
}

void simt_survey(TileSurvey *survey, const TileSpace *space, const TilePlan *plan,
                 const Tiling *tiling)
{
    const Kernel *kernel = space->kernel;
    *survey = (TileSurvey){space, plan};
    find_homes(survey);
    survey->hits = starts_from_cache(kernel, space->target);
    tile_counts(&survey->counts, tiling, kernel, space->target);
    for (int a = 0; a < kernel->nest.rank; a++) { /* a wave waits for its largest blocks */
        if (!axes_have(kernel->reduced, a))
            survey->counts.mean_sizes[a] = tiling->sizes[a];
    }
    for (const PlanOp *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        const KernelStep *step = &kernel->steps[op->step];
        const PlanBuffer *buffer = &plan->buffers[op->buffer];
        if (step->kind == STEP_MAP && buffer->memory == TILE_SCRATCHPAD) {
            Shape tile = tiling_buffer_shape(tiling, kernel, buffer);
            survey->shared_bytes[0] +=
                tile_padded_bytes(shape_elements(&tile) * dtype_size(step->dtype));
        }
        if (!kernel_step_is_transfer(step) || op->is_fetch)
            continue;
        double bytes = tile_load_bytes(&survey->counts, step) * runs_of(survey, op);
        survey->moved_bytes += bytes;
        if (buffer->memory != TILE_SCRATCHPAD)
            continue;
        Shape tile = tiling_buffer_shape(tiling, kernel, buffer);
        Shape whole = kernel_tile_shape(&step->access, kernel->nest.dims);
        int64_t size = dtype_size(step->dtype);
        int padding = tiling->padding[op->step];
        survey_copy(survey, step, &tile, padding, runs_of(survey, op));
        survey->staged_bytes += bytes;
        survey->shared_bytes[op->sweep > 0] += tile_padded_bytes(shape_elements(&tile) * size);
        survey->least_dram_bytes =
            fmax(survey->least_dram_bytes, (double)shape_elements(&whole) * (double)size);
    }
    for (int i = 0; i < 2 && tiling->mapping != MAP_VECTOR; i++) {
        int operand = kernel->steps[kernel->contraction].inputs[i];
        Shape room = tiling_buffer_shape(tiling, kernel, &(PlanBuffer){operand});
        survey->lines[i ^ (tiling->mapping == MAP_MATRIX_SWAPPED)] =
            survey_lines(tiling, kernel, operand, &room);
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

static int64_t stride_along(const KernelAccess *access, int axis)
{
    for (const KernelDim *dim = access->dims; dim < access->dims + access->rank; dim++) {
        if (axes_have(dim->axes, axis))
            return abs_i64(dim->stride * access->factors[axis]);
    }
    return 0;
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
    int64_t step =
        spread->ranks[SIDE_COLUMNS] ? stride_along(access, e->tiling->spread_axes[last]) : 0;
    for (int d = 0; d < last && step == 1; d++)
        grain = gcd_i64(grain, stride_along(access, e->tiling->spread_axes[d]) * size);
    if (step != 1)
        return (double)(burst * (step ? min_i64(columns, warp) : ceil_div(warp, columns)));
    double rows = 1 + (double)(warp - gcd_i64(columns, warp)) / (double)columns;
    return (double)(warp * size) + rows * (double)(burst - grain);
}

/* Loads or stores a tile `times` over. Lanes that cover less than a burst pay for all of it. */
static void add_access(const Estimate *e, Work *work, const KernelAccess *in_tensor, uint32_t axes,
                       DType dtype, double times)
{
    const Spread *spread = &e->tiling->spread;
    double values = times * (double)values_of(e, axes), size = (double)dtype_size(dtype);
    double warp = (double)e->target->cores.warp, run = 1, span = INFINITY;
    for (int d = 0; d < spread->shape.rank && spread->kind == SPREAD_LANES; d++) {
        if (!axes_have(axes, e->tiling->spread_axes[d]) ||
            (kernel_is_attention(e->kernel) && spread_values_along(spread, d) == 1))
            continue;
        run = (double)spread->runs[d];
        span = spread_values_along(spread, d) > spread->runs[d]
                   ? (double)spread->threads[d] * run * size
                   : INFINITY;
    }
    work->slots += values / run + ADDRESS_SLOTS;
    if (!in_tensor) {
        work->shared +=
            values * fmax(warp * size / simt_shared_bytes_per_cycle(e->target), 1 / run);
        work->waits += times * (double)e->target->scratchpad.latency_cycles;
    } else if (spread->kind == SPREAD_FRAGMENTS) {
        work->extra_bytes += values * fragment_access_bytes(e, in_tensor, dtype);
    } else {
        work->extra_bytes +=
            values * warp * size * fmax((double)e->target->dram.burst_bytes / span - 1, 0);
    }
}

static double tile_depth(const Estimate *e, const KernelStep *product)
{
    double depth = 1;
    for (uint32_t axes = kernel_folded_axes(e->kernel, product); axes; axes &= axes - 1)
        depth *= (double)e->survey->counts.mean_sizes[__builtin_ctz(axes)];
    return depth;
}

static void add_mma(const Estimate *e, Work *work, MmaCost cost)
{
    work->slots += cost.issue_slots;
    work->product_slots += cost.issue_slots;
    work->matrix += cost.matrix_cycles;
    work->shared += cost.shared_cycles;
    work->waits += (double)e->target->scratchpad.latency_cycles;
}

static MmaCost fragment_cost(const Estimate *e, DType dtype, double depth)
{
    const Spread *spread = &e->tiling->spread;
    MmaCost cost = simt_mma_cost(e->target, dtype, spread->fragment[SIDE_ROWS],
                                 spread->fragment[SIDE_COLUMNS], (int64_t)depth);
    double each_line =
        cost.shared_cycles / (double)(spread->fragment[SIDE_ROWS] + spread->fragment[SIDE_COLUMNS]);
    cost.shared_cycles = 0;
    for (int side = 0, dim = 0; side < SIDE_COUNT; side++) {
        int64_t whole = 1; /* nothing is read for the part of a fragment beyond it */
        for (int i = 0; i < spread->ranks[side]; i++)
            whole *= spread->shape.dims[dim++];
        double length = (double)round_up(whole, SIMT_PIECE_LINES) / (double)spread->warps[side];
        OperandLines lines = e->survey->lines[side];
        cost.shared_cycles += each_line * length * lines.conflict;
        cost.issue_slots += lines.are_gathered * length * depth / (double)e->target->cores.warp;
    }
    return cost;
}

static void add_product(Estimate *e, Work *work, const KernelStep *step)
{
    double depth = tile_depth(e, step);
    DType dtype = e->kernel->steps[step->inputs[0]].dtype;
    if (e->tiling->mapping != MAP_VECTOR) {
        add_mma(e, work,
                e->tiling->spread.kind == SPREAD_FRAGMENTS
                    ? fragment_cost(e, dtype, depth)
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
static void add_reduction(Estimate *e, Work *work, const KernelStep *step)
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

static void add_op(Estimate *e, Work *work, const PlanOp *op)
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

enum { ISSUE, LANES, MATRIX, SHARED, PORT, UNITS };

static double matrix_units(const Target *target)
{
    return (double)max_i64(target->matrix.count, 1);
}

static double path_of(const Target *target, const Work *work, double warps)
{
    double matrix = work->matrix * ceil(warps / matrix_units(target));
    double demand = warps * fmax(work->slots / (double)target->cores.issue, work->lanes);
    double product = fmax(fmax(matrix, warps * work->shared) - work->product_slots, 0);
    return fmax(demand, work->slots + product) + work->waits +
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

/* A block's path, and what it asks of each unit. */
typedef struct {
    double fill; /* until its first tiles have come */
    double whole;
    double busy[UNITS], early[UNITS]; /* in all; and of that, during the fill */
    double tail[UNITS];               /* from the unit's last work to the end */
} BlockTime;

/* One turn of a sweep: the latency of its copies, their time at the port, the time for which they
 * hold up the warps, and the work on what they bring. */
typedef struct {
    double latency, port, issue, work;
} TurnTime;

/* A turn's copies start as the turn `stages` - 1 before it does. So the sweep is held to the warps'
 * pace, to the port's, or to that of a chain of such turns. */
static double sweep_cycles(TurnTime turn, double turns, int stages)
{
    double fill = turn.latency + fmax(turn.port, turn.issue), ahead = stages - 1;
    if (stages == 1)
        return turns * (fill + turn.work);
    double links = floor((turns - 1) / ahead), skew = turns - 1 - links * ahead;
    double chain = (1 + links) * fill + skew * fmax(turn.port, turn.issue + turn.work);
    return fmax(fill + turns * turn.work + (turns - ahead) * turn.issue,
                fmax(turn.latency + turns * turn.port, chain) + turn.work);
}

static BlockTime block_time(const Estimate *e, double warps, int stages, double blocks)
{
    const TileSurvey *survey = e->survey;
    const Target *target = e->target;
    double turns = survey->counts.row_trips, rate = simt_port_bytes_per_cycle(target, blocks);
    double direct = warps * (e->once.extra_bytes + turns * e->turn.extra_bytes);
    if (e->tiling->spread.kind == SPREAD_LANES)
        direct += survey->moved_bytes - survey->staged_bytes;
    double copy_slots = survey->copy_slots / fmin(warps, (double)target->cores.issue);
    TurnTime turn = {
        simt_global_latency_cycles(target, survey->hits), survey->staged_bytes / turns / rate,
        fmax(copy_slots, survey->copy_cycles) / turns, path_of(target, &e->turn, warps)};
    double start = (double)(START_SLOTS * (1 + target->vector.latency_cycles));
    double store = direct / rate, tail = path_of(target, &e->once, warps) + store;
    double slots =
        warps * (START_SLOTS + e->once.slots + turns * e->turn.slots) + survey->copy_slots;
    double ahead = fmax(stages - 1, 1) / turns;
    BlockTime time = {
        start + turn.latency + turn.port,
        .busy = {slots / (double)target->cores.issue,
                 warps * (e->once.lanes + turns * e->turn.lanes),
                 warps * (e->once.matrix + turns * e->turn.matrix) / matrix_units(target),
                 warps * (e->once.shared + turns * e->turn.shared) + survey->copy_cycles,
                 survey->staged_bytes / rate + store},
        .early = {[ISSUE] = ahead * survey->copy_slots / (double)target->cores.issue,
                  [SHARED] = ahead * survey->copy_cycles,
                  [PORT] = survey->staged_bytes ? ahead * survey->staged_bytes / rate : store / 2},
        .tail = {[LANES] = store, [MATRIX] = tail, [SHARED] = tail}};
    time.whole = tail + (e->turn.staged_loads ? start + sweep_cycles(turn, turns, stages)
                                              : time.fill + turns * turn.work);
    return time;
}

static double wave_cycles(const BlockTime *block, double blocks, bool is_first, bool is_last)
{
    double cycles = block->whole;
    for (int unit = 0; unit < UNITS; unit++) {
        double idle = is_first ? fmax(block->fill - blocks * block->early[unit], 0) : 0;
        cycles = fmax(cycles, idle + blocks * block->busy[unit] + is_last * block->tail[unit]);
    }
    return cycles;
}

static double launch_cycles(const Estimate *e, double warps, int stages, double resident)
{
    const Target *target = e->target;
    double blocks = e->survey->counts.trips[e->tiling->order_count];
    BlockTime block = block_time(e, warps, stages, blocks);
    double per_core = ceil(blocks / (double)target->cores.count), waves = ceil(per_core / resident);
    double cycles = wave_cycles(&block, per_core - (waves - 1) * resident, waves == 1, true);
    if (waves > 1)
        cycles += wave_cycles(&block, resident, true, false) +
                  (waves - 2) * wave_cycles(&block, resident, false, false);
    double dram = dram_cycles(e->survey, blocks, resident) +
                  simt_global_latency_cycles(target, e->survey->hits);
    /* Of tilings that are otherwise alike, prefer less traffic and fewer instructions. */
    double toll =
        (block.busy[ISSUE] + block.busy[PORT]) * blocks / (double)target->cores.count / 32;
    return simt_launch_cycles(target) + fmax(cycles, dram) + toll;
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
    add_access(e, has_turns && (stored & e->kernel->reduced) ? &e->turn : &e->once,
               &e->kernel->store, stored, e->kernel->steps[e->kernel->step_count - 1].dtype, 1);
    /* The first load's wait is the block's fill, and later ones are started early if they may be.
     */
    e->once.loads = survey->space->copies > 1 ? 0 : (int)max_i64(e->once.loads - 1, 0);
    e->turn.slots += has_turns * TURN_SLOTS;
    e->turn.waits += (double)(has_turns * TURN_SLOTS * e->target->vector.latency_cycles);
}

double simt_spread_cost(const TileSurvey *survey, Tiling *tiling)
{
    const TileSpace *space = survey->space;
    Estimate e = {survey, tiling, space->kernel, space->target};
    if (values_of(&e, ~simt_summed_axes(e.kernel)) > SIMT_MOST_VALUES)
        return INFINITY;
    BlockNeeds needs = {spread_threads(&tiling->spread, e.target->cores.warp)};
    double warps = (double)ceil_div(needs.threads, e.target->cores.warp), best = INFINITY;
    add_work(&e);
    needs.registers = count_registers(&e);
    int most = survey->shared_bytes[1] ? (int)fmin(space->copies, survey->counts.row_trips) : 1;
    int least = (int)max_i64(min_i64(space->least_copies, most), 1);
    for (int stages = least; stages <= most && needs.registers <= ISA_LANE_REGISTER_COUNT;
         stages++) {
        needs.shared_bytes =
            survey->shared_bytes[0] + stages * survey->shared_bytes[1] + e.exchange_bytes;
        int64_t resident = simt_occupancy(e.target, needs).blocks;
        double cycles = resident ? launch_cycles(&e, warps, stages, (double)resident) : INFINITY;
        if (cycles < best)
            best = cycles, tiling->stages = stages;
    }
    return best;
}
