/* The cost model that guides the tile search.
 *
 * A kernel is a pipeline of units, fed by the sequencer. It takes as long as its busiest unit, or
 * as the round trips of a buffer between two units over its number of copies if that is longer,
 * plus one tile's time in each other unit to fill and drain. */
#include <math.h>

#include "passes/staging.h"
#include "passes/systolic/labour.h"
#include "targets/systolic_cost.h"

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
    while (best > ideal.total && ++tiling->stages <= space->copies && labour_fits(e)) {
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
    labour_charge(e);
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
    labour_measure_buffers(e);
    if (!labour_fits(e))
        return INFINITY;
    tile_counts(&e->counts, tiling, e->kernel, e->target);
    Choice best = {tiling_ceiling(space), tiling->toll};
    uint64_t staged = space->keeps_staged ? tiling->staged : 0;
    bool may_deal = e->target->cores.count > 1 && !e->kernel->portion.cores;
    double sharers = may_deal ? (double)e->target->cores.count : 1;
    if (tiling_rules_out(labour_measure_products(e) / sharers, best.cost))
        return best.cost;
    labour_measure_others(e);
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
