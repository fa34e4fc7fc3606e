/* A block makes demands on its core's issue slots, lanes, matrix units, shared memory and port, and
 * has a path: the time that it takes alone. A wave lasts as long as the path, or as the resident
 * blocks' demand on one unit and that unit's waits at its start and end. */
#include "passes/simt/launch.h"

#include <math.h>

#include "targets/simt_cost.h"

enum { START_SLOTS = 12 }; /* about what a warp issues to find its place */
enum { ISSUE, LANES, MATRIX, SHARED, PORT, UNITS };
_Static_assert((int)UNITS == (int)LAUNCH_UNITS, "the header counts the units");

static double matrix_units(const Target *target)
{
    return (double)max_i64(target->matrix.count, 1);
}

static double path_of(const TileSurvey *survey, const WarpWork *work, double warps)
{
    const Target *target = survey->space->target;
    double matrix = max_f64(work->matrix * ceil(warps / matrix_units(target)), work->chain);
    double demand = warps * max_f64(work->slots / (double)target->cores.issue, work->lanes);
    double product = max_f64(max_f64(matrix, warps * work->shared) - work->product_slots, 0);
    return max_f64(demand, work->slots + product) + work->waits + work->loads * survey->hit_latency;
}

/* The outer loops that the largest operand does not move with each go through it again. Unless it
 * lasts in the L2 beside their results, it comes from DRAM once for every wave of them. */
static double passes_through_largest(const TileSurvey *survey, double blocks, double together)
{
    const TileCounts *counts = &survey->counts;
    const Tiling *tiling = counts->tiling;
    int depth = 0;
    while (depth < tiling->order_count &&
           !(axes_have(survey->largest_axes, tiling->order[depth]) &&
             tiling_splits(tiling, counts->kernel, tiling->order[depth])))
        depth++;
    double repeats = counts->trips[depth], inner = blocks / repeats;
    if (repeats == 1 || survey->least_dram_bytes + inner * tile_store_bytes(counts) <=
                            (double)counts->target->cache.size_bytes)
        return 1;
    return max_f64(repeats / max_f64(together / inner, 1), 1);
}

/* Blocks that run together share what they load through the L2, in two dimensions, as far as it
 * holds a turn's worth. */
static double dram_cycles(const TileSurvey *survey, double blocks, double resident)
{
    const Target *target = survey->space->target;
    double bytes = survey->least_dram_bytes, capacity = (double)target->cache.size_bytes;
    double together = min_f64(blocks, resident * (double)target->cores.count);
    if (bytes > capacity) {
        double sharers = sqrt((double)target->cores.count);
        double turn_bytes = together / sharers * survey->moved_bytes / survey->counts.row_trips;
        double held = min_f64(capacity / turn_bytes, 1);
        bytes = max_f64(bytes, blocks * survey->moved_bytes * (1 - held + held / sharers));
    }
    if (capacity > 0)
        bytes = max_f64(bytes, survey->least_dram_bytes *
                                   passes_through_largest(survey, blocks, together));
    return bytes / cost_dram_bytes_per_cycle(target);
}

/* A turn's copies start as the turn `stages` - 1 before it does. So the sweep is held to the warps'
 * pace, to the port's, or to that of a chain of such turns. */
static double sweep_cycles(TurnTime turn, double turns, int stages)
{
    double fill = turn.latency + max_f64(turn.port, turn.issue), ahead = stages - 1;
    if (stages == 1)
        return turns * (fill + turn.work);
    double links = floor((turns - 1) / ahead), skew = turns - 1 - links * ahead;
    double chain = (1 + links) * fill + skew * max_f64(turn.port, turn.issue + turn.work);
    return max_f64(fill + turns * turn.work + (turns - ahead) * turn.issue,
                   max_f64(turn.latency + turns * turn.port, chain) + turn.work);
}

static double count_blocks(const TileSurvey *survey)
{
    return survey->counts.trips[survey->counts.tiling->order_count];
}

static double blocks_per_core(const TileSurvey *survey)
{
    return ceil(count_blocks(survey) / (double)survey->space->target->cores.count);
}

static double start_cycles(const Target *target)
{
    return (double)(START_SLOTS * (1 + target->vector.latency_cycles));
}

/* Of tilings that are otherwise alike, prefer less traffic and fewer instructions. */
static double toll_of(const TileSurvey *survey, double issue, double port)
{
    return (issue + port) * count_blocks(survey) / (double)survey->space->target->cores.count / 32;
}

void simt_time_block(BlockTime *time, const BlockWork *work)
{
    const TileSurvey *survey = work->survey;
    const Target *target = survey->space->target;
    double warps = work->warps, turns = survey->counts.row_trips, rate = survey->port_rate;
    double direct = warps * (work->once.extra_bytes + turns * work->turn.extra_bytes);
    if (work->tiling->spread.kind == SPREAD_LANES)
        direct += survey->moved_bytes - survey->staged_bytes;
    double copy_slots = survey->copy_slots / min_f64(warps, (double)target->cores.issue);
    TurnTime turn = {survey->latency, survey->staged_bytes / turns / rate,
                     max_f64(copy_slots, survey->copy_cycles) / turns,
                     path_of(survey, &work->turn, warps)};
    double store = direct / rate, tail = path_of(survey, &work->once, warps) + store;
    double slots =
        warps * (START_SLOTS + work->once.slots + turns * work->turn.slots) + survey->copy_slots;
    *time = (BlockTime){
        work,
        turn,
        start_cycles(target) + turn.latency + turn.port,
        store,
        tail,
        .busy = {slots / (double)target->cores.issue,
                 warps * (work->once.lanes + turns * work->turn.lanes),
                 warps * (work->once.matrix + turns * work->turn.matrix) / matrix_units(target),
                 warps * (work->once.shared + turns * work->turn.shared) + survey->copy_cycles,
                 survey->staged_bytes / rate + store}};
}

double simt_least_for_tiles(const TileSurvey *survey, WarpWork turn)
{
    const Target *target = survey->space->target;
    double turns = survey->counts.row_trips, port = survey->staged_bytes / survey->port_rate;
    double issue = (turns * turn.slots + survey->copy_slots) / (double)target->cores.issue;
    double arithmetic = turns * max_f64(turn.lanes, turn.matrix / matrix_units(target));
    double busiest = max_f64(max_f64(port, survey->copy_cycles), max_f64(issue, arithmetic));
    return survey->launch_cycles + blocks_per_core(survey) * busiest + toll_of(survey, issue, port);
}

double simt_least_for_block(const BlockTime *block)
{
    const TileSurvey *survey = block->work->survey;
    double per_core = blocks_per_core(survey);
    double cycles = block->fill + survey->counts.row_trips * block->turn.work + block->tail;
    for (int unit = 0; unit < UNITS; unit++)
        cycles = max_f64(cycles, per_core * block->busy[unit]);
    return survey->launch_cycles + cycles + toll_of(survey, block->busy[ISSUE], block->busy[PORT]);
}

/* What depends on a block's stages. */
typedef struct {
    double whole;        /* its path */
    double early[UNITS]; /* the work of each unit during the fill */
    double tail[UNITS];  /* from the unit's last work to the end */
} Pipeline;

static Pipeline pipeline_of(const BlockTime *block, int stages)
{
    const TileSurvey *survey = block->work->survey;
    const Target *target = survey->space->target;
    double turns = survey->counts.row_trips, ahead = max_f64(stages - 1, 1) / turns;
    return (Pipeline){
        block->tail + (block->work->turn.staged_loads
                           ? start_cycles(target) + sweep_cycles(block->turn, turns, stages)
                           : block->fill + turns * block->turn.work),
        .early = {[ISSUE] = ahead * survey->copy_slots / (double)target->cores.issue,
                  [SHARED] = ahead * survey->copy_cycles,
                  [PORT] = survey->staged_bytes ? ahead * survey->staged_bytes / survey->port_rate
                                                : block->store / 2},
        .tail = {[LANES] = block->store, [MATRIX] = block->tail, [SHARED] = block->tail}};
}

static double wave_cycles(const BlockTime *block, const Pipeline *pipeline, double blocks,
                          bool is_first, bool is_last)
{
    double cycles = pipeline->whole;
    for (int unit = 0; unit < UNITS; unit++) {
        double idle = is_first ? max_f64(block->fill - blocks * pipeline->early[unit], 0) : 0;
        cycles =
            max_f64(cycles, idle + blocks * block->busy[unit] + is_last * pipeline->tail[unit]);
    }
    return cycles;
}

double simt_estimate_launch(const BlockTime *block, int stages, double resident)
{
    const TileSurvey *survey = block->work->survey;
    const Target *target = survey->space->target;
    Pipeline pipeline = pipeline_of(block, stages);
    double blocks = count_blocks(survey), per_core = blocks_per_core(survey),
           waves = ceil(per_core / resident);
    double cycles =
        wave_cycles(block, &pipeline, per_core - (waves - 1) * resident, waves == 1, true);
    if (waves > 1)
        cycles += wave_cycles(block, &pipeline, resident, true, false) +
                  (waves - 2) * wave_cycles(block, &pipeline, resident, false, false);
    double matrix = block->busy[MATRIX] * blocks / (double)target->cores.count;
    double dram =
        simt_least_cycles(target, dram_cycles(survey, blocks, resident), matrix) + survey->latency;
    return survey->launch_cycles + max_f64(cycles, dram) +
           toll_of(survey, block->busy[ISSUE], block->busy[PORT]);
}
