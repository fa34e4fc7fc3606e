/* Times an entry twice over: one input alone, for the latency, and a stream of them, for the
 * interval at which they leave. */
#include "runtime/wafer/engines.h"
#include "runtime/wafer/timing/trace.h"

/* A stream is cut short if playing it would cost more than the budget, in which a link counts 1. */
enum { LEAST_MEASURED = 3, USUAL_MEASURED = 24, MOST_FOLLOWING = 256 };
enum { PLAYING_BUDGET = 1 << 27, STEP_COST = 32 };

/* The cycles for which one input holds each link. */
typedef struct {
    const Trace *trace;
    int64_t *cycles;
    MeshLink busiest;
    int64_t most; /* of a port too */
} LinkTotals;

/* With a sign of -1 it takes the rectangle's traffic off again. */
static void add_traffic(LinkTotals *totals, const RectangleTrace *rectangle, int sign)
{
    for (int s = 0; s < rectangle->steps.count; s++) {
        const Traffic *traffic = rectangle->steps.items[s].traffic;
        const int64_t *cycles = traffic ? traffic->links.cycles : NULL;
        for (int i = 0; traffic && i < traffic->links.run_count; i++) {
            LinkRun run = traffic->links.runs[i];
            for (int link = run.first; link < run.first + run.count; link++) {
                MeshLink found = {.cycles = totals->cycles[link] += sign * *cycles++};
                totals->most = max_i64(totals->most, found.cycles);
                if (found.cycles > totals->busiest.cycles &&
                    links_ends(&totals->trace->router.counter, link, &found.from, &found.to))
                    totals->busiest = found;
            }
        }
    }
}

/* Raises the interval to a stream's. The first third of the measured inputs fill the pipeline, and
 * more follow the last, so that it meets as much traffic as any. */
static bool measure_interval(const Trace *trace, int64_t wanted, bool ignores_contention,
                             int64_t *interval, Error *error)
{
    int64_t cost = STEP_COST * trace->step_count + (ignores_contention ? 0 : trace->link_count);
    int64_t affordable = PLAYING_BUDGET / max_i64(cost, 1), ends[LEAST_MEASURED * WAFER_MAX_COPIES];
    int measured = (int)max_i64(min_i64(affordable, wanted), LEAST_MEASURED);
    int following =
        (int)min_i64(min_i64(2 * trace->plan->rectangles.count, MOST_FOLLOWING), affordable);
    if (!trace_replay(trace, (Stream){measured + following, measured, ignores_contention}, ends,
                      NULL, error))
        return false;
    int first = measured / 3 - 1;
    *interval =
        max_i64(*interval, ceil_div(ends[measured - 1] - ends[first], measured - 1 - first));
    return true;
}

static bool charge_rectangle(Ledger *ledger, const Rectangle *rectangle, TimingCounts counts,
                             RectangleTimes times)
{
    Ticket ticket;
    if (!ledger_issue(ledger, rectangle->start, &ticket))
        return false;
    ledger_finish(ledger, ticket, times.end);
    const CoreGrid *grid = &rectangle->grid;
    counts.instructions--; /* the ledger has counted one */
    counts.mesh.first = grid->corner;
    counts.mesh.last =
        (CorePlace){grid->corner.x + grid->width - 1, grid->corner.y + grid_height(grid) - 1};
    counts.mesh.cores = ticket.counts->mesh.cores + grid_core_count(grid);
    counts.mesh.fullest_core = rectangle->fullest.core;
    counts.mesh.fullest_bytes = rectangle->fullest.bytes;
    counts.mesh.interval_cycles = times.busy_cycles;
    timing_add_counts(ticket.counts, &counts);
    return true;
}

static bool time_trace(const Trace *trace, Ledger *ledger, Arena *arena, Error *error)
{
    const FloorPlan *plan = trace->plan;
    int count = plan->rectangles.count;
    RectangleTimes *times = ARENA_NEW(arena, RectangleTimes, count);
    LinkTotals totals = {trace, ARENA_NEW(arena, int64_t, trace->router.counter.link_count)};
    if (!times || !totals.cycles)
        return error_no_memory(error);
    int64_t latency, io_cycles = 0;
    if (!trace_replay(trace, (Stream){1, 1}, &latency, times, error))
        return false;
    for (int r = 0; r < count; r++) {
        TimingCounts counts = trace->rectangles[r].counts;
        totals.busiest = (MeshLink){0};
        add_traffic(&totals, &trace->rectangles[r], 1);
        add_traffic(&totals, &trace->rectangles[r], -1);
        counts.mesh.busiest = totals.busiest;
        io_cycles += counts.mesh.io_busy_cycles;
        if (!charge_rectangle(ledger, &plan->rectangles.items[r], counts, times[r]))
            return error_no_memory(error);
    }
    totals.busiest = (MeshLink){0};
    for (int r = 0; r < count; r++)
        add_traffic(&totals, &trace->rectangles[r], 1);
    /* These belong to no kernel, and are the greatest of their kinds. */
    MeshCounts *whole = &ledger->counts[plan->program->kernels.count].mesh;
    whole->busiest = totals.busiest;
    whole->cores = plan->used_cores;
    /* A few inputs can bunch, so the interval starts from what one asks of a link or of the host.
     * And only a long stream shows whether the buffers have enough copies, which is quick to play
     * without the links. */
    whole->interval_cycles = max_i64(totals.most, io_cycles);
    bool ok = measure_interval(trace, USUAL_MEASURED, false, &whole->interval_cycles, error) &&
              (LEAST_MEASURED * trace->longest_lag <= USUAL_MEASURED ||
               measure_interval(trace, LEAST_MEASURED * trace->longest_lag, true,
                                &whole->interval_cycles, error));
    /* Where inputs only get in each other's way, the host offers one at a time. */
    whole->interval_cycles = min_i64(whole->interval_cycles, latency);
    return ok;
}

bool wafer_time(const Launch *launch, Ledger *ledger, Error *error)
{
    FloorPlan plan;
    Trace trace = {0};
    bool ok = floor_plan_make(&plan, launch->program, launch->entry, error) &&
              trace_record(&trace, &plan, launch, error) &&
              time_trace(&trace, ledger, &trace.arena, error);
    trace_free(&trace);
    floor_plan_free(&plan);
    return ok;
}
