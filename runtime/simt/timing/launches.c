/* Times an entry of a SIMT program, launch after launch. docs/timing-simt.md gives the model. */
#include <math.h>

#include "runtime/fault.h"
#include "runtime/recording.h"
#include "runtime/simt/engines.h"
#include "runtime/simt/timing/waves.h"
#include "runtime/target_host.h"

typedef struct {
    const Target *target;
    Ledger *ledger;
    SimtBlock *block;
    Host *host;
    Cache cache;
    TileMemo memo;
    int64_t cycle, last_cycles; /* the latter of the last launch */
    double counted;             /* more than any one count of the run */
    int tracks[BOUND_LAUNCH + 1];
    LinkPort *port;
    int recalled; /* of the results in its worksheet */
} Timer;

/* What a launch's blocks come to. */
typedef struct {
    WaveTotals totals;
    int64_t steps_left;
} Outcome;

static void write_down(Worksheet *sheet, const Outcome *outcome)
{
    enum { MOST_OUTCOMES = 1 << 15 }; /* to bound memory */
    const void *kept = sheet->is_partial || sheet->results.count == MOST_OUTCOMES
                           ? NULL
                           : arena_copy(sheet->arena, outcome, 1, sizeof *outcome);
    sheet->is_partial = !kept || !ARRAY_PUSH(sheet->arena, &sheet->results, kept);
}

static bool run_blocks(Timer *timer, SimtLaunch *launch, WaveTotals *totals, Error *error)
{
    if (!simt_block_bind(timer->block, launch, timer->host, error))
        return false;
    Worksheet *sheet = timer->port ? &timer->port->worksheet : NULL;
    if (sheet && !sheet->arena && !sheet->is_partial && timer->recalled < sheet->results.count) {
        const Outcome *known = sheet->results.items[timer->recalled++];
        *totals = known->totals;
        launch->steps_left = known->steps_left;
        return true;
    }
    Arena arena = {0};
    Sampler sampler = {timer->target, timer->block, &timer->memo, timer->ledger->assumes};
    bool ok = (sampler_prepare(&sampler, &arena) || error_no_memory(error)) &&
              waves_run(&sampler, &timer->cache, totals, error);
    launch->steps_left = timer->block->steps_left;
    if (sheet && sheet->arena)
        write_down(sheet, &(Outcome){*totals, launch->steps_left});
    sampler_free(&sampler);
    arena_free(&arena);
    return ok;
}

static bool can_be_counted(Timer *timer, const SimtLaunch *launch, const WaveTotals *totals)
{
    double dram_bytes = totals->dram_read_bytes + totals->dram_written_bytes;
    timer->counted += dram_bytes + (double)launch->blocks;
    for (int bound = 0; bound < BOUND_COUNT; bound++)
        timer->counted += totals->bound_cycles[bound];
    for (int item = 0; item < TALLY_COUNT; item++)
        timer->counted += totals->tally[item];
    return timer->counted < (double)TIMING_LIMIT;
}

static void count_macs(TimingCounts *counts, const Target *target, const double *tally,
                       int64_t padding)
{
    for (int format = 0; format < FORMAT_LIMIT; format++) {
        int64_t on_lanes = (int64_t)tally[TALLY_LANE_MACS + format];
        int64_t wasted = min_i64(max_i64(padding, 0), on_lanes);
        padding -= wasted;
        counts->events.macs[format] = (double)wasted - tally[TALLY_SKIPPED_MACS + format];
        timing_add_macs(counts, target, format, on_lanes - wasted, false);
        timing_add_macs(counts, target, format, (int64_t)tally[TALLY_MATRIX_MACS + format], true);
    }
}

/* A cycle lost to a conflict reaches the banks that the one before it could not. */
static void count_events(EventCounts *events, const Target *target, const double *tally)
{
    for (int dtype = 0; dtype < DTYPE_LIMIT; dtype++)
        events->operations[dtype] = tally[TALLY_OPERATIONS + dtype];
    events->register_bytes = tally[TALLY_REGISTER_BYTES];
    events->scratchpad_bytes =
        (tally[BOUND_SHARED] - tally[TALLY_CONFLICT_CYCLES]) * simt_shared_bytes_per_cycle(target);
}

static int64_t mean_cycles(const Target *target, double cycles)
{
    return (int64_t)whole_cycles(cycles / (double)target->cores.count);
}

static GridCounts grid_counts(const Target *target, const SimtLaunch *launch,
                              const WaveTotals *totals)
{
    const double *tally = totals->tally;
    GridCounts counts = {
        .launches = 1,
        .blocks = launch->blocks,
        .waves = totals->waves,
        .issue_busy_cycles = mean_cycles(target, tally[BOUND_ISSUE]),
        .shared_busy_cycles = mean_cycles(target, tally[BOUND_SHARED]),
        .l2_busy_cycles = mean_cycles(target, tally[BOUND_L2]),
        .bank_conflict_cycles = mean_cycles(target, tally[TALLY_CONFLICT_CYCLES]),
        .l2_bytes = (int64_t)tally[TALLY_MOVED_BYTES],
        .wanted_bytes = (int64_t)tally[TALLY_WANTED_BYTES],
        .l2_read_bytes = (int64_t)tally[TALLY_READ_BYTES],
        .dram_read_bytes = (int64_t)totals->dram_read_bytes,
        .longest = {.needs = launch->needs, .occupancy = simt_occupancy(target, launch->needs)},
    };
    memcpy(counts.longest.grid, launch->grid, sizeof launch->grid);
    for (int bound = 0; bound < BOUND_COUNT; bound++) {
        counts.bound_cycles[bound] = (int64_t)totals->bound_cycles[bound];
        counts.longest.cycles += counts.bound_cycles[bound];
    }
    return counts;
}

static TimingCounts launch_counts(const Target *target, const SimtLaunch *launch,
                                  const WaveTotals *totals)
{
    double dram_bytes = totals->dram_read_bytes + totals->dram_written_bytes;
    TimingCounts counts = {
        .dram_bytes = (int64_t)dram_bytes,
        .matrix_busy_cycles = mean_cycles(target, totals->tally[BOUND_MATRIX]),
        .vector_busy_cycles = mean_cycles(target, totals->tally[BOUND_VECTOR]),
        .dram_busy_cycles = (int64_t)whole_cycles(dram_bytes / cost_dram_bytes_per_cycle(target)),
        .instructions = (int64_t)totals->tally[TALLY_SLOTS] + launch->stream_steps - 1,
        .grid = grid_counts(target, launch, totals),
    };
    count_macs(&counts, target, totals->tally, launch->padding);
    count_events(&counts.events, target, totals->tally);
    return counts;
}

/* Only the sum of a unit's busy cycles is known, so it is spread over the launch's waves. */
static void account(Timer *timer, int kernel, const TimingCounts *counts, int64_t end)
{
    Recording *recording = timer->ledger->recording;
    const GridCounts *grid = &counts->grid;
    const int64_t busy[BOUND_LAUNCH + 1] = {[BOUND_ISSUE] = grid->issue_busy_cycles,
                                            [BOUND_VECTOR] = counts->vector_busy_cycles,
                                            [BOUND_MATRIX] = counts->matrix_busy_cycles,
                                            [BOUND_SHARED] = grid->shared_busy_cycles,
                                            [BOUND_L2] = grid->l2_busy_cycles,
                                            [BOUND_DRAM] = counts->dram_busy_cycles,
                                            [BOUND_LAUNCH] = grid->bound_cycles[BOUND_LAUNCH]};
    int64_t started = timer->cycle + busy[BOUND_LAUNCH];
    for (int bound = 0; bound <= BOUND_LAUNCH; bound++) {
        bool is_launch = bound == BOUND_LAUNCH;
        recording->kernels[kernel].weights[bound] += (double)grid->bound_cycles[bound];
        tracks_add(&recording->tracks, timer->tracks[bound],
                   (Slice){is_launch ? timer->cycle : started, is_launch ? started : end,
                           busy[bound], kernel, SLICE_NO_INSTRUCTION});
    }
}

static void create_tracks(Timer *timer)
{
    static const Bound order[] = {BOUND_LAUNCH, BOUND_DRAM,   BOUND_L2,   BOUND_SHARED,
                                  BOUND_MATRIX, BOUND_VECTOR, BOUND_ISSUE};
    timer->tracks[BOUND_LATENCY] = NO_TRACK;
    for (int i = 0; i < COUNT_OF(order); i++)
        timer->tracks[order[i]] =
            tracks_create(&timer->ledger->recording->tracks, bound_names[order[i]], NULL, 0);
}

/* `counts` lacks what the ledger counts itself: the cycles, and the instruction. */
static bool record(Timer *timer, int instruction, const TimingCounts *counts, int64_t cycles,
                   Error *error)
{
    Ticket ticket;
    if (!ledger_issue(timer->ledger, instruction, &ticket))
        return error_no_memory(error);
    timing_add_counts(ticket.counts, counts);
    if (timer->ledger->recording)
        account(timer, (int)(ticket.counts - timer->ledger->counts), counts, timer->cycle + cycles);
    timer->cycle += timer->last_cycles = cycles;
    ledger_finish(timer->ledger, ticket, timer->cycle);
    return true;
}

/* The stream waits for each flag, as for a load that misses. */
static double peek_cycles(const Timer *timer, const SimtLaunch *launch)
{
    return (double)launch->peeks * whole_cycles(simt_global_latency_cycles(timer->target, false));
}

/* The stream runs on to its halt while the last launch is at work. */
static bool time_halt(Timer *timer, const SimtLaunch *halt, Error *error)
{
    int64_t cycles =
        max_i64(halt->stream_steps - timer->last_cycles, 0) + (int64_t)peek_cycles(timer, halt);
    TimingCounts counts = {.instructions = halt->stream_steps - 1,
                           .grid.bound_cycles[BOUND_LAUNCH] = cycles};
    return record(timer, halt->instruction, &counts, cycles, error);
}

/* It comes when a halt would, and may then hold the stream. */
static bool time_link(Timer *timer, const SimtLaunch *link, Error *error)
{
    Ticket ticket;
    if (!time_halt(timer, link, error))
        return false;
    if (!ledger_issue(timer->ledger, link->instruction, &ticket))
        return error_no_memory(error);
    ticket.counts->instructions--; /* the ledger has counted it twice */
    LinkCall call = {link->instruction, link->registers, timer->cycle, ticket.counts};
    bool ok = links_call(timer->port, timer->ledger->program, &call, error);
    ticket.counts->grid.bound_cycles[BOUND_INTERCONNECT] += call.held_cycles;
    timer->last_cycles = 0;
    ledger_finish(timer->ledger, ticket, timer->cycle += call.held_cycles);
    return ok;
}

static bool time_launch(void *context, SimtLaunch *launch, Error *error)
{
    Timer *timer = context;
    if (launch->is_halt || launch->is_link)
        return (launch->is_halt ? time_halt : time_link)(timer, launch, error);
    if (!ledger_count_launch(timer->ledger, error))
        return false;
    WaveTotals totals = {0};
    totals.bound_cycles[BOUND_LAUNCH] =
        fmax(whole_cycles(simt_launch_cycles(timer->target)), (double)launch->stream_steps) +
        peek_cycles(timer, launch);
    if (launch->blocks && !run_blocks(timer, launch, &totals, error))
        return false;
    if (!can_be_counted(timer, launch, &totals))
        return fault_too_long(timer->ledger->program, launch->instruction, error);
    TimingCounts counts = launch_counts(timer->target, launch, &totals);
    return record(timer, launch->instruction, &counts, counts.grid.longest.cycles, error);
}

bool simt_time(const Launch *launch, Ledger *ledger, Error *error)
{
    const Target *target = &launch->program->target;
    Timer timer = {target, ledger, .cache = cache_start(target, launch->entry), .memo = {target},
                   .port = launch->port};
    if (ledger->recording)
        create_tracks(&timer);
    SimtCode *code = simt_code_create(launch->program, error);
    timer.block = code ? simt_block_create(code, NULL, error) : NULL;
    timer.host = timer.block ? target_host_create(target, 1, NULL, error) : NULL;
    bool ok = timer.host && simt_walk(code, launch, NULL, NULL, time_launch, &timer, error);
    host_destroy(timer.host);
    simt_block_destroy(timer.block);
    simt_code_destroy(code);
    cache_free(&timer.cache);
    arena_free(&timer.memo.arena);
    return ok;
}
