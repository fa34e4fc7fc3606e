/* A wave lasts as long as the longest of: a block's own path, a core's work on one of its units,
 * and DRAM's. Between waves the blocks of a core drift apart and cover each other's waits, so only
 * the first wave pays for filling the machine, and only the last for draining it. */
#include "runtime/simt/timing/waves.h"

#include <math.h>

#include "runtime/fault.h"
#include "runtime/simt/timing/kinds.h"
#include "runtime/simt/timing/reuse.h"

enum { MAX_KEPT_KINDS = 4 * RECENT_KINDS };
enum { BLOCK_POINTS = 64 }; /* that take as long as finding a block's kind */

typedef struct {
    const Target *target;
    Cache *cache;
    Kinds kinds;
    int instruction_count;
    bool *hits; /* by instruction, in the last wave to be gathered */
    Kind **blocks;
    int64_t block_count;
    bool is_first, is_last;
    double points; /* of the launch so far, which become steps when it ends */
    Arena arena;   /* for this wave */
    ARRAY(Kind *) distinct;
    ReuseOutcome traffic;
} Wave;

double whole_cycles(double cycles)
{
    return ceil(round(cycles * 1024) / 1024);
}

/* A block of a known kind runs no instruction, but the cache goes through all that it touches. */
static bool count_block(Wave *wave, const Kind *kind, Error *error)
{
    const SimtBlock *block = wave->kinds.sampler->block;
    const SimtLaunch *launch = block->launch;
    wave->points += kind->sample.sweeps.points;
    return (steps_for_points(wave->points) <= block->steps_left &&
            !monitor_is_cancelled(launch->limits.monitor)) ||
           fault_at_limit(block->code->program, launch->instruction, launch->limits, error);
}

/* Finds each block's kind, takes it through the cache, and then finds each kind's path. */
static bool gather(Wave *wave, int64_t first_block, Error *error)
{
    Reuse reuse = {wave->cache, wave->instruction_count, &wave->arena};
    if (!reuse_start(&reuse))
        return error_no_memory(error);
    for (int64_t i = 0; i < wave->block_count; i++) {
        Kind *kind = wave->blocks[i] = kinds_find(&wave->kinds, first_block + i, wave->hits, error);
        if (!kind || !count_block(wave, kind, error))
            return false;
        if ((!kind->blocks++ && !ARRAY_PUSH(&wave->arena, &wave->distinct, kind)) ||
            !reuse_add_block(&reuse, i, &kind->sample.sweeps, wave->kinds.differences))
            return error_no_memory(error);
    }
    if (!reuse_finish(&reuse, wave->hits, &wave->traffic))
        return error_no_memory(error);
    for (int k = 0; k < wave->distinct.count; k++)
        if (!kinds_find_path(&wave->kinds, wave->distinct.items[k], wave->hits, error))
            return false;
    return true;
}

typedef struct {
    double cycles;
    double busy[BOUND_DRAM + 1]; /* on the busiest core */
} WaveTime;

/* Until the first data arrives a unit has only the early work of its blocks to do. After its last
 * work, some block still has to end. */
static void time_unit(const Wave *wave, int64_t core, Bound unit, WaveTime *time)
{
    double busy = 0, early = 0, first_data = INFINITY, tail = INFINITY;
    for (int64_t i = core; i < wave->block_count; i += wave->target->cores.count) {
        const Kind *kind = wave->blocks[i];
        busy += kind->sample.tally[unit];
        early += kind->path.early[unit];
        if (kind->path.first_data < first_data)
            first_data = kind->path.first_data;
        if (kind->sample.tally[unit] > 0 && kind->path.tail[unit] < tail)
            tail = kind->path.tail[unit];
    }
    if (busy == 0)
        return;
    double idle = wave->is_first && busy > early ? fmax(first_data - early, 0) : 0;
    time->cycles = fmax(time->cycles, idle + busy + (wave->is_last ? tail : 0));
    time->busy[unit] = fmax(time->busy[unit], busy);
}

static double sum_tallies(const Wave *wave, int item)
{
    double sum = 0;
    for (int k = 0; k < wave->distinct.count; k++)
        sum +=
            (double)wave->distinct.items[k]->blocks * wave->distinct.items[k]->sample.tally[item];
    return sum;
}

static void time_dram(const Wave *wave, WaveTime *time, WaveTotals *totals)
{
    double read = wave->traffic.read_bytes + sum_tallies(wave, TALLY_UNCACHED_READ_BYTES);
    double written = wave->traffic.written_bytes + sum_tallies(wave, TALLY_UNCACHED_WRITTEN_BYTES);
    totals->dram_read_bytes += read;
    totals->dram_written_bytes += written;
    time->busy[BOUND_DRAM] = (read + written) / cost_dram_bytes_per_cycle(wave->target);
    double latency = wave->is_first && read > 0 ? cost_dram_latency_cycles(wave->target) : 0;
    time->cycles = fmax(time->cycles, latency + time->busy[BOUND_DRAM]);
}

/* A sector takes one round of atomics a cycle. They are taken to be spread evenly. */
static void time_atomics(const Wave *wave, WaveTime *time)
{
    if (!wave->traffic.updated_bytes)
        return;
    double rounds = sum_tallies(wave, TALLY_UPDATED_BYTES) / (double)wave->traffic.updated_bytes;
    time->busy[BOUND_L2] = fmax(time->busy[BOUND_L2], rounds);
    time->cycles = fmax(time->cycles, rounds);
}

/* The busiest resource is blamed for its busy cycles, and latency for the rest. */
static void time_wave(Wave *wave, WaveTotals *totals)
{
    WaveTime time = {0};
    for (int k = 0; k < wave->distinct.count; k++)
        time.cycles = fmax(time.cycles, wave->distinct.items[k]->path.cycles);
    for (int item = 0; item < TALLY_COUNT; item++)
        totals->tally[item] += sum_tallies(wave, item);
    for (int64_t core = 0; core < min_i64(wave->target->cores.count, wave->block_count); core++)
        for (int unit = 0; unit < CORE_UNIT_COUNT; unit++)
            time_unit(wave, core, (Bound)unit, &time);
    time_dram(wave, &time, totals);
    time_atomics(wave, &time);
    int busiest = 0;
    for (int bound = 1; bound <= BOUND_DRAM; bound++)
        busiest = time.busy[bound] > time.busy[busiest] ? bound : busiest;
    totals->bound_cycles[busiest] += whole_cycles(time.busy[busiest]);
    totals->bound_cycles[BOUND_LATENCY] +=
        whole_cycles(time.cycles) - whole_cycles(time.busy[busiest]);
    totals->waves++;
}

static void clear_wave(Wave *wave)
{
    for (int k = 0; k < wave->distinct.count; k++)
        wave->distinct.items[k]->blocks = 0;
    arena_free(&wave->arena);
    memset(&wave->distinct, 0, sizeof wave->distinct);
    if (wave->kinds.made > MAX_KEPT_KINDS)
        kinds_clear(&wave->kinds);
}

static bool run_all(Wave *wave, int64_t blocks, int64_t size, WaveTotals *totals, Error *error)
{
    for (int64_t first = 0; first < blocks; first += size) {
        wave->block_count = min_i64(size, blocks - first);
        wave->is_first = first == 0;
        wave->is_last = first + size >= blocks;
        bool is_gathered = gather(wave, first, error);
        if (is_gathered)
            time_wave(wave, totals);
        clear_wave(wave);
        if (!is_gathered)
            return false;
    }
    return true;
}

/* DRAM's slow start, and work that does not overlap, cost only what the waves have not hidden. */
static void wait_for_least(const Target *target, WaveTotals *totals)
{
    double bytes = totals->dram_read_bytes + totals->dram_written_bytes, cycles = 0;
    if (target->dram.ramp_seconds == 0 && target->cores.overlap == 1)
        return;
    for (int bound = 0; bound < BOUND_LAUNCH; bound++)
        cycles += totals->bound_cycles[bound];
    double matrix = totals->tally[BOUND_MATRIX] / (double)target->cores.count;
    double least = simt_least_cycles(target, bytes / cost_dram_bytes_per_cycle(target), matrix) +
                   (totals->dram_read_bytes > 0 ? cost_dram_latency_cycles(target) : 0);
    totals->bound_cycles[BOUND_LATENCY] += fmax(whole_cycles(least) - cycles, 0);
}

bool waves_run(Sampler *sampler, Cache *cache, WaveTotals *totals, Error *error)
{
    const Target *target = sampler->target;
    const SimtLaunch *launch = sampler->block->launch;
    int64_t size = target->cores.count * simt_occupancy(target, launch->needs).blocks;
    Arena arena = {0};
    int count = sampler->instruction_count;
    Wave wave = {target, cache, {sampler}, count, .points = BLOCK_POINTS * (double)launch->blocks};
    wave.hits = ARENA_NEW(&arena, bool, count);
    wave.blocks = ARENA_NEW(&arena, Kind *, min_i64(size, launch->blocks));
    bool ok = wave.hits && wave.blocks ? run_all(&wave, launch->blocks, size, totals, error)
                                       : error_no_memory(error);
    sampler->block->steps_left -= steps_for_points(wave.points);
    wait_for_least(target, totals);
    kinds_clear(&wave.kinds);
    arena_free(&arena);
    return ok;
}
