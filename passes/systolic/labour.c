#include "passes/systolic/labour.h"

#include <math.h>

#include "passes/staging.h"
#include "targets/systolic_cost.h"

/* About what the sequencer issues for one statement: addresses, semaphores and the work itself. */
enum { ISSUE_CYCLES_PER_OP = 2, ISSUE_CYCLES_PER_HANDOVER = 6, ISSUE_CYCLES_PER_TURN = 4 };

void labour_measure_buffers(Estimate *e)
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

bool labour_fits(const Estimate *e)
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

double labour_measure_products(Estimate *e)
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

void labour_measure_others(Estimate *e)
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

void labour_charge(Estimate *e)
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
