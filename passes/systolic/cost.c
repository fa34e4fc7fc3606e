/* The cost model that guides the tile search.
 *
 * A kernel is a pipeline of units, fed by the sequencer. It takes as long as its busiest unit, or
 * as the round trips of a buffer between two units over its number of copies if that is longer,
 * plus one tile's time in each other unit to fill and drain. */
#include <math.h>

#include "passes/staging.h"
#include "passes/systolic/systolic.h"
#include "targets/systolic_cost.h"

/* About what the sequencer issues for one statement: addresses, semaphores and the work itself. */
enum {
    ISSUE_CYCLES_PER_OP = 2,
    ISSUE_CYCLES_PER_HANDOVER = 6,
    ISSUE_CYCLES_PER_TURN = 4,
    UNITS = UNIT_VECTOR + 1
};

typedef struct {
    double total, once; /* over the kernel, and to fill or drain the pipeline */
} Stage;

/* What one op of the plan does over the whole kernel. */
typedef struct {
    TileUnit unit;
    double cycles, runs;
    double latency; /* of each run, beyond its cycles */
} Labour;

/* What is known of an op once the sizes are, whichever loop is dealt and whatever is staged. */
typedef struct {
    int64_t buffer_bytes; /* of a copy, if it is the first to write a buffer; otherwise 0 */
    int depth;
    int64_t elements;     /* of a transfer's tile, */
    double bytes;         /* and its bursts */
    double cycles, drain; /* of all the tiles of a product on the array, or of one on the lanes */
} Measure;

typedef struct {
    const Tiling *tiling;
    const Kernel *kernel;
    const Target *target;
    const TilePlan *plan;
    TargetFormat format; /* unless the product is on the lanes */
    double dram_latency;
    TileCounts counts;
    Stage units[UNITS], dram, sram;
    double staging, staged_cycles; /* before the kernel: in all, and for which DRAM is busy */
    double dram_cycles[KERNEL_MAX_STEPS]; /* of each step's loads, on all cores */
    double issue, latencies[UNITS], pieces;
    double ragged_cycles; /* of copies on chip whose rows waste a third of their bursts */
    double cores,
        share; /* that have turns of the dealt loop, and the busiest one's share of those */
    Labour labours[PLAN_MAX_OPS + 1]; /* the last is the store */
    Measure measures[PLAN_MAX_OPS + 1];
} Estimate;

static void measure_buffers(Estimate *e)
{
    int seen = 0;
    for (int o = 0; o < e->plan->op_count; o++) {
        const PlanBuffer *buffer = &e->plan->buffers[e->plan->ops[o].buffer];
        bool is_new = e->plan->ops[o].buffer >= seen && !buffer->is_in_place;
        seen += is_new;
        e->measures[o].buffer_bytes =
            is_new ? tiling_buffer_bytes(e->tiling, e->kernel, buffer) : 0;
    }
}

static bool fits(const Estimate *e)
{
    const TilePlan *plan = e->plan;
    int64_t left[TILE_MEMORY_COUNT] = {[TILE_SCRATCHPAD] = e->target->scratchpad.size_bytes -
                                                           e->kernel->taken_bytes,
                                       [TILE_ACCUMULATOR] = e->target->accumulator.size_bytes};
    for (int o = 0; o < plan->op_count; o++) {
        int64_t bytes = e->measures[o].buffer_bytes,
                *room = &left[plan->buffers[plan->ops[o].buffer].memory];
        if (bytes &&
            (*room -= bytes * tiling_copies(e->tiling, e->kernel, plan, &plan->ops[o])) < 0)
            return false;
    }
    return true;
}

static int64_t tile_elements(const Estimate *e, uint32_t axes)
{
    double elements = 1; /* overlapping windows can make a nest far larger than its buffers */
    for (; axes; axes &= axes - 1)
        elements *= (double)e->counts.mean_sizes[__builtin_ctz(axes)];
    return (int64_t)min_f64(elements, 0x1p60);
}

static double vector_cycles(const Estimate *e, const KernelStep *step)
{
    int64_t results = tile_elements(e, step->axes);
    if (step->kind == STEP_MAP || step->kind == STEP_IOTA)
        return cost_vector_cycles(e->target, results, kernel_step_is_slow(step));
    if (step->kind == STEP_CONTRACT && !kernel_is_plain(e->kernel))
        return tiling_dot_cycles(e->kernel, e->target, e->counts.mean_sizes);
    int64_t elements = tile_elements(e, step->axes | kernel_folded_axes(e->kernel, step));
    return step->kind == STEP_REDUCE ? cost_reduce_cycles(e->target, elements, results)
                                     : cost_vector_cycles(e->target, elements, false);
}

static bool is_on_array(const Estimate *e, const KernelStep *step)
{
    return step->kind == STEP_CONTRACT && e->tiling->mapping != MAP_VECTOR;
}

/* Returns the cycles for which they would occupy the array of one core. */
static double measure_products(Estimate *e)
{
    double cycles = 0;
    for (int o = 0; o < e->plan->op_count; o++) {
        const KernelStep *step = &e->kernel->steps[e->plan->ops[o].step];
        Measure *m = &e->measures[o];
        if (is_on_array(e, step))
            cycles += m->cycles = systolic_product_cycles(&e->counts, step, &e->format, &m->drain);
    }
    return e->counts.share * cycles;
}

static bool stores_in_place(const TilePlan *plan)
{
    return plan->buffers[plan->ops[plan->op_count - 1].buffer].is_in_place;
}

static void measure_others(Estimate *e)
{
    Measure *m = e->measures;
    for (const PlanOp *op = e->plan->ops; op < e->plan->ops + e->plan->op_count; op++, m++) {
        const KernelStep *step = &e->kernel->steps[op->step];
        m->depth = tiling_depth(e->tiling, e->kernel, op);
        if (kernel_step_is_transfer(step)) {
            m->elements = kernel_tile_elements(&step->access, e->counts.mean_sizes, 0);
            m->bytes = tile_load_bytes(&e->counts, step);
        } else if (!is_on_array(e, step)) {
            m->cycles = vector_cycles(e, step);
        }
    }
    if (!stores_in_place(e->plan)) {
        m->elements = kernel_tile_elements(&e->kernel->store, e->counts.mean_sizes, 0);
        m->bytes = tile_store_bytes(&e->counts);
    }
}

static void charge(Estimate *e, int index, Labour labour)
{
    e->labours[index] = labour;
    e->units[labour.unit].total += labour.cycles;
    bool is_in_pieces = index < e->plan->op_count && e->plan->ops[index].follows_scores;
    e->units[labour.unit].once += labour.cycles / labour.runs / (is_in_pieces ? e->pieces : 1);
    e->latencies[labour.unit] = max_f64(e->latencies[labour.unit], labour.latency);
}

/* `runs` are those of the busiest core, and `all_runs` those of all cores. */
static Labour transfer(Estimate *e, const KernelStep *step, const Measure *m, double runs,
                       double all_runs)
{
    bool stores = m == &e->measures[e->plan->op_count];
    const KernelAccess *access = stores ? &e->kernel->store : &step->access;
    TileUnit unit = stores ? UNIT_STORE : UNIT_LOAD;
    if (access->is_resident) {
        double cycles = runs * systolic_copy_cycles(e->target, m->elements);
        if (m->bytes > 1.5 * (double)m->elements * (double)dtype_size(step->dtype))
            e->ragged_cycles += cycles;
        return (Labour){unit, cycles, runs};
    }
    int index = (int)(step - e->kernel->steps);
    bool is_shared = access->is_shared || (!stores && e->tiling->staged >> index & 1);
    Stage *channel = is_shared ? &e->sram : &e->dram;
    double cycles = ceil(is_shared ? (double)m->elements * (double)dtype_size(step->dtype) /
                                         cost_sram_bytes_per_cycle(e->target)
                                   : m->bytes / cost_dram_bytes_per_cycle(e->target));
    channel->total += all_runs * cycles;
    channel->once += (e->cores - 1) * cycles; /* the last core's first tile waits for the others' */
    if (access->stageable_elements && !is_shared)
        e->dram_cycles[index] += all_runs * cycles;
    cycles = max_f64(cycles, systolic_port_cycles(e->target, step->dtype, m->elements));
    return (Labour){unit, runs * cycles, runs,
                    is_shared ? (double)e->target->sram.latency_cycles : e->dram_latency};
}

static void charge_op(Estimate *e, int index)
{
    const PlanOp *op = &e->plan->ops[index];
    const KernelStep *step = &e->kernel->steps[op->step];
    const Measure *m = &e->measures[index];
    int depth = m->depth;
    double all_runs = e->counts.trips[depth] * (op->sweep ? e->counts.row_trips : 1);
    double runs = all_runs * (depth < e->tiling->dealt ? 1 : e->share);
    all_runs *= depth < e->tiling->dealt || e->kernel->portion.block ? e->cores : 1;
    e->issue += runs * (op->follows_scores ? e->pieces : 1) *
                (ISSUE_CYCLES_PER_OP +
                 ISSUE_CYCLES_PER_HANDOVER * e->plan->buffers[op->buffer].is_handed_over);
    Labour labour = {UNIT_VECTOR, .runs = runs};
    if (kernel_step_is_transfer(step))
        labour = transfer(e, step, m, runs, all_runs);
    else if (is_on_array(e, step))
        labour = (Labour){UNIT_MATRIX, e->share * e->counts.share * m->cycles, runs, m->drain};
    else
        labour.cycles = runs * m->cycles;
    if (tiling_holds_keys(e->tiling, e->kernel, op->step)) {
        labour.cycles /= e->counts.share;
        labour.runs /= e->counts.row_trips;
        e->dram.once += (e->cores - 1) * labour.cycles / labour.runs;
    }
    charge(e, index, labour);
}

static void charge_staging(Estimate *e)
{
    double bytes = 0;
    for (uint64_t steps = e->tiling->staged; steps; steps &= steps - 1)
        bytes += (double)staging_bytes(e->kernel, &e->kernel->steps[__builtin_ctzll(steps)]);
    e->staged_cycles = bytes / cost_dram_bytes_per_cycle(e->target);
    e->staging = bytes > (double)e->kernel->staging_bytes ? INFINITY
                 : bytes > 0                              ? staging_cycles(e->target, bytes)
                                                          : 0;
    if (e->kernel->staging_bytes)
        memset(e->dram_cycles, 0, sizeof e->dram_cycles);
}

static void charge_all(Estimate *e)
{
    charge_staging(e);
    memset(e->units, 0, sizeof e->units);
    memset(e->latencies, 0, sizeof e->latencies);
    e->dram = e->sram = (Stage){0};
    e->ragged_cycles = 0;
    double turns = e->counts.trips[e->tiling->dealt];
    e->cores = min_f64((double)e->target->cores.count, turns);
    e->share = ceil(turns / e->cores) / turns;
    double owners = (double)max_i64(e->kernel->portion.cores, 1);
    e->cores *= owners;
    for (int i = 0; i < e->tiling->dealt && e->kernel->attention.has_horizon; i++) {
        int axis = e->tiling->order[i]; /* some core has the last queries, which see all keys */
        if (e->kernel->attention.query_steps[axis] && tiling_splits(e->tiling, e->kernel, axis))
            e->share = min_f64(e->share + (1 / e->counts.share - 1) / turns, 1);
    }
    e->issue = e->tiling->dealt ? ISSUE_CYCLES_PER_TURN * turns : 0;
    for (int o = 0; o < e->plan->op_count; o++)
        charge_op(e, o);
    const PlanOp *last = &e->plan->ops[e->plan->op_count - 1];
    const KernelStep *result = &e->kernel->steps[last->step];
    double stores = e->counts.trips[e->tiling->order_count] *
                    (kernel_stores_rows(e->kernel) ? e->counts.row_trips : 1);
    charge(e, e->plan->op_count,
           stores_in_place(e->plan) ? (Labour){UNIT_STORE, 0, 1}
                                    : transfer(e, result, &e->measures[e->plan->op_count],
                                               e->share * stores, owners * stores));
}

static double channel_cycles(const Estimate *e)
{
    return max_f64(e->dram.total, e->sram.total);
}

/* The first op that reads what another has written, or the store. */
static int find_reader(const TilePlan *plan, int writer)
{
    for (int o = writer + 1; o < plan->op_count; o++) {
        for (int i = 0; i < plan->ops[o].input_count; i++) {
            if (plan->ops[o].inputs[i] == plan->ops[writer].buffer)
                return o;
        }
    }
    return plan->op_count;
}

/* How long the copies of an op's buffer take to go back and forth, if any is filled twice. Loads
 * that come in turn each wait for the others, and a tile that outlasts its reader is held while
 * that unit does all else. */
static double round_trips(const Estimate *e, int index)
{
    const PlanOp *op = &e->plan->ops[index];
    if (!e->plan->buffers[op->buffer].is_handed_over ||
        (op->follows_scores && index < e->plan->op_count - 1))
        return 0;
    const Labour *writer = &e->labours[index], *reader = &e->labours[find_reader(e->plan, index)];
    bool accumulates = op->sweep && kernel_step_accumulates(e->kernel, &e->kernel->steps[op->step]);
    double fills = writer->runs / (accumulates ? e->counts.row_trips : 1);
    double copies = tiling_copies(e->tiling, e->kernel, e->plan, op);
    double busy =
        writer->cycles + (reader->runs > fills ? e->units[reader->unit].total : reader->cycles);
    if (writer->unit == UNIT_LOAD && writer->latency > 0 && reader->runs <= fills)
        busy += max_f64(channel_cycles(e) - writer->cycles, 0);
    double trip = busy / fills + writer->latency + reader->latency;
    return trip * (ceil(fills / copies) - 1);
}

/* In attention the array waits for the softmax of its own scores, and the lanes for its products.
 * Only pieces let either work meanwhile. */
static double turns_of_attention(const Estimate *e)
{
    double matrix = e->units[UNIT_MATRIX].total, softmax = 0;
    int o = 0;
    for (; e->plan->ops[o].step != e->kernel->contraction; o++)
        softmax += e->plan->ops[o].follows_scores && e->labours[o].unit == UNIT_VECTOR
                       ? e->labours[o].cycles
                       : 0;
    double waits = e->labours[o].runs * e->latencies[UNIT_MATRIX], part = 1 / e->pieces;
    double vector = e->units[UNIT_VECTOR].total;
    return max_f64(max_f64(matrix, vector),
                   max_f64(softmax + part * matrix, part * softmax + matrix * (1 + part) / 2) +
                       waits);
}

/* How the pipeline would do with any number of copies. */
static Stage ideal_pipeline(const Estimate *e)
{
    double fill = max_f64(e->dram.once, e->sram.once), longest = e->issue;
    for (TileUnit unit = UNIT_LOAD; unit <= UNIT_VECTOR; unit++) {
        fill += e->units[unit].once + e->latencies[unit];
        longest = max_f64(longest, e->units[unit].total - e->units[unit].once);
    }
    longest = max_f64(longest, channel_cycles(e) - fill + e->latencies[UNIT_LOAD]);
    if (kernel_is_attention(e->kernel) && e->tiling->mapping != MAP_VECTOR) {
        double turns = e->units[UNIT_MATRIX].once + e->units[UNIT_VECTOR].once;
        longest = max_f64(longest, turns_of_attention(e) - turns / 2);
    }
    return (Stage){longest + fill, fill};
}

static double pipeline_cycles(const Estimate *e, Stage ideal)
{
    double longest = 0;
    for (int o = 0; o < e->plan->op_count; o++)
        longest = max_f64(longest, round_trips(e, o));
    return max_f64(ideal.total, longest + ideal.once);
}

/* Without semaphores, each unit waits for the one before. */
static double serial_cycles(const Estimate *e)
{
    double cycles = e->issue;
    for (const Labour *labour = e->labours; labour <= e->labours + e->plan->op_count; labour++) {
        bool runs_on = labour < e->labours + e->plan->op_count && labour[1].unit == labour->unit;
        cycles += labour->cycles + (runs_on ? 0 : labour->runs * labour->latency);
    }
    return cycles;
}

/* Traffic and instructions take energy, and hold up the weights of the next kernel. So a tiling
 * must not multiply them for a few cycles less. Attention can read its keys again hundreds of times
 * and still keep the array busy, so it pays more. Short rows take no longer to copy on chip, but
 * open more of the memory's lines. */
static double toll_of(const Estimate *e)
{
    return (e->dram.total + e->staged_cycles + e->sram.total / 2) /
               (kernel_is_attention(e->kernel) ? 4 : 32) +
           e->issue / 8 + e->ragged_cycles / 32;
}

/* Sets the fewest copies that give the best cost, and returns that; or gives up if it cannot be
 * below `ceiling`. */
static double choose_stages(const Estimate *e, const TileSpace *space, Tiling *tiling,
                            double ceiling)
{
    int stages = tiling->stages = (int)max_i64(space->least_copies, 1);
    if (space->copies == 1 && !space->least_copies)
        return max_f64(serial_cycles(e), channel_cycles(e)) + e->staging;
    Stage ideal = ideal_pipeline(e);
    if (ideal.total + e->staging + toll_of(e) >= ceiling)
        return ceiling;
    double best = pipeline_cycles(e, ideal);
    while (best > ideal.total && ++tiling->stages <= space->copies && fits(e)) {
        double cycles = pipeline_cycles(e, ideal);
        if (cycles >= best)
            break;
        best = cycles, stages = tiling->stages;
    }
    tiling->stages = stages;
    return best + e->staging + toll_of(e);
}

/* What is chosen for tiles of given sizes. */
typedef struct {
    double cost, toll;
    int stages, dealt;
    uint64_t staged;
} Choice;

static void try_choice(Estimate *e, const TileSpace *space, Tiling *tiling, uint64_t staged,
                       Choice *best)
{
    tiling->staged = staged;
    charge_all(e);
    double cost = choose_stages(e, space, tiling, best->cost);
    if (cost < best->cost)
        *best = (Choice){cost, toll_of(e), tiling->stages, tiling->dealt, staged};
}

/* Of the loads that would go over their bytes again and again, each is tried alone, and then all of
 * them together. */
static void try_staging(Estimate *e, const TileSpace *space, Tiling *tiling, Choice *best)
{
    uint64_t repeating = 0;
    for (int s = 0; s < e->kernel->step_count; s++) {
        int64_t bytes = staging_bytes(e->kernel, &e->kernel->steps[s]);
        if (bytes && bytes <= e->kernel->staging_bytes &&
            e->dram_cycles[s] > staging_cycles(e->target, (double)bytes))
            repeating |= (uint64_t)1 << s;
    }
    for (uint64_t left = repeating; left; left &= left - 1)
        try_choice(e, space, tiling, left & -left, best);
    if (repeating & (repeating - 1))
        try_choice(e, space, tiling, repeating, best);
}

/* Sets the dealt loop, the copies and the staged loads that give the best cost, and returns that.
 */
static double choose_dealing(Estimate *e, const TileSpace *space, Tiling *tiling)
{
    tiling->stages = (int)max_i64(space->least_copies, 1);
    measure_buffers(e);
    if (!fits(e))
        return INFINITY;
    tile_counts(&e->counts, tiling, e->kernel, e->target);
    Choice best = {tiling_ceiling(space), tiling->toll};
    uint64_t staged = space->keeps_staged ? tiling->staged : 0;
    bool may_deal = e->target->cores.count > 1 && !e->kernel->portion.cores;
    double sharers = may_deal ? (double)e->target->cores.count : 1;
    if (tiling_rules_out(measure_products(e) / sharers, best.cost))
        return best.cost;
    measure_others(e);
    int last = may_deal ? tiling->order_count : 0;
    for (tiling->dealt = 0; tiling->dealt <= last; tiling->dealt++) {
        if ((tiling->dealt &&
             !tiling_splits(tiling, e->kernel, tiling->order[tiling->dealt - 1])) ||
            (space->dealt && space->dealt != 1 + (int)tiling_dealt_class(tiling, e->kernel)))
            continue;
        try_choice(e, space, tiling, staged, &best);
        if (e->kernel->staging_bytes && !space->keeps_staged)
            try_staging(e, space, tiling, &best);
    }
    tiling->stages = best.stages, tiling->dealt = best.dealt;
    tiling->staged = best.staged, tiling->toll = best.toll;
    return best.cost;
}

double systolic_tiling_cost(const TileSpace *space, const TilePlan *plan, Tiling *tiling)
{
    Estimate e;
    e.tiling = tiling, e.kernel = space->kernel, e.target = space->target, e.plan = plan;
    e.dram_latency = cost_dram_latency_cycles(e.target);
    if (tiling->mapping != MAP_VECTOR)
        e.format = tiling_reached_format(e.kernel, e.target);
    bool attends = kernel_is_attention(e.kernel);
    tiling->piece = 0, tiling->holds_keys = false;
    if (attends && tiling->mapping != MAP_VECTOR && (space->copies > 1 || space->least_copies))
        systolic_choose_pieces(tiling, e.kernel, e.target);
    e.pieces =
        tiling->piece ? (double)ceil_div(tiling->sizes[tiling->piece_axis], tiling->piece) : 1;
    double cost = choose_dealing(&e, space, tiling);
    if (!attends || isinf(cost) || !tiling_splits_rows(tiling, e.kernel))
        return cost;
    Tiling holding = *tiling;
    holding.holds_keys = true;
    e.tiling = &holding;
    double holding_cost = choose_dealing(&e, space, &holding);
    if (holding_cost < cost)
        *tiling = holding;
    return min_f64(cost, holding_cost);
}
