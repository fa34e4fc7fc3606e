/* Adds to the counts of timing.h. */
#include "runtime/timing.h"
#include "targets/cost.h"

static void add_grid_counts(GridCounts *sum, const GridCounts *counts)
{
    sum->launches += counts->launches;
    sum->blocks += counts->blocks;
    sum->waves += counts->waves;
    for (int bound = 0; bound < BOUND_COUNT; bound++)
        sum->bound_cycles[bound] += counts->bound_cycles[bound];
    sum->issue_busy_cycles += counts->issue_busy_cycles;
    sum->shared_busy_cycles += counts->shared_busy_cycles;
    sum->l2_busy_cycles += counts->l2_busy_cycles;
    sum->bank_conflict_cycles += counts->bank_conflict_cycles;
    sum->l2_bytes += counts->l2_bytes;
    sum->wanted_bytes += counts->wanted_bytes;
    sum->l2_read_bytes += counts->l2_read_bytes;
    sum->dram_read_bytes += counts->dram_read_bytes;
    if (counts->longest.cycles > sum->longest.cycles)
        sum->longest = counts->longest;
}

static void add_mesh_counts(MeshCounts *sum, const MeshCounts *counts)
{
    if (counts->fullest_bytes) {
        CorePlace first = sum->fullest_bytes ? sum->first : counts->first;
        sum->first = (CorePlace){(int)min_i64(first.x, counts->first.x),
                                 (int)min_i64(first.y, counts->first.y)};
        sum->last = (CorePlace){(int)max_i64(sum->last.x, counts->last.x),
                                (int)max_i64(sum->last.y, counts->last.y)};
    }
    if (counts->fullest_bytes > sum->fullest_bytes) {
        sum->fullest_core = counts->fullest_core;
        sum->fullest_bytes = counts->fullest_bytes;
    }
    if (counts->busiest.cycles > sum->busiest.cycles)
        sum->busiest = counts->busiest;
    sum->cores = max_i64(sum->cores, counts->cores);
    sum->interval_cycles = max_i64(sum->interval_cycles, counts->interval_cycles);
    sum->link_bytes = min_i64(sum->link_bytes + counts->link_bytes, TIMING_LIMIT);
    sum->io_bytes = min_i64(sum->io_bytes + counts->io_bytes, TIMING_LIMIT);
    sum->io_busy_cycles += counts->io_busy_cycles;
    sum->lane_cycles += counts->lane_cycles;
    sum->matrix_cycles += counts->matrix_cycles;
}

static void add_events(EventCounts *sum, const EventCounts *events)
{
    for (int format = 0; format < FORMAT_LIMIT; format++)
        sum->macs[format] += events->macs[format];
    for (int dtype = 0; dtype < DTYPE_LIMIT; dtype++)
        sum->operations[dtype] += events->operations[dtype];
    for (int tier = 0; tier < TARGET_MAX_TIERS; tier++)
        sum->tier_bytes[tier] += events->tier_bytes[tier];
    sum->sent_bytes += events->sent_bytes;
    sum->sent_joules += events->sent_joules;
    sum->instructions += events->instructions;
    sum->register_bytes += events->register_bytes;
    sum->accumulator_bytes += events->accumulator_bytes;
    sum->scratchpad_bytes += events->scratchpad_bytes;
}

void timing_add_counts(TimingCounts *sum, const TimingCounts *counts)
{
    add_mesh_counts(&sum->mesh, &counts->mesh);
    add_grid_counts(&sum->grid, &counts->grid);
    add_events(&sum->events, &counts->events);
    sum->sram_bytes += counts->sram_bytes;
    sum->sram_busy_cycles += counts->sram_busy_cycles;
    sum->cycles += counts->cycles;
    sum->macs += counts->macs;
    sum->peak_cycles += counts->peak_cycles;
    for (int format = 0; format < FORMAT_LIMIT; format++)
        sum->macs_by_type[format] += counts->macs_by_type[format];
    sum->dram_bytes += counts->dram_bytes;
    sum->matrix_busy_cycles += counts->matrix_busy_cycles;
    sum->vector_busy_cycles += counts->vector_busy_cycles;
    sum->dram_busy_cycles += counts->dram_busy_cycles;
    sum->instructions += counts->instructions;
}

void timing_add_macs(TimingCounts *counts, const Target *target, int format, int64_t macs,
                     bool on_matrix_unit)
{
    if (!macs)
        return;
    counts->macs += macs;
    counts->macs_by_type[format] += macs;
    counts->peak_cycles += (double)macs / cost_peak_macs_per_cycle(target, format, on_matrix_unit);
}
