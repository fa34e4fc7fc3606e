/* Times an entry twice over: one input alone, for the latency, and a stream of them, for the
 * interval at which they leave. Where there is control between the programs, each stretch is timed
 * as it is run, and inputs do not overlap. */
#include <math.h>

#include "runtime/fault.h"
#include "runtime/wafer/engines.h"
#include "runtime/wafer/timing/account.h"
#include "targets/wafer_cost.h"

/* A stream is cut short if playing it would cost more than the budget, in which a link counts 1. */
enum { LEAST_MEASURED = 3, USUAL_MEASURED = 24, MOST_FOLLOWING = 256 };
enum { PLAYING_BUDGET = 1 << 27, STEP_COST = 32 };

/* The cycles for which one input holds each link. */
typedef struct {
    const Trace *trace;
    int64_t *cycles;
    MeshLink busiest;
    double stores[WAFER_STORE_COUNT];
    int64_t most; /* of a port or a store too */
} LinkTotals;

/* Adds a rectangle's traffic so many times, which may be negative. */
static void add_traffic(LinkTotals *totals, const RectangleTrace *rectangle, int64_t times)
{
    for (int s = 0; s < rectangle->steps.count; s++) {
        const Traffic *traffic = rectangle->steps.items[s].traffic;
        const int64_t *cycles = traffic ? traffic->links.cycles : NULL;
        for (int store = 0; traffic && store < WAFER_STORE_COUNT; store++) {
            totals->stores[store] += (double)times * (double)traffic->store_cycles[store];
            totals->most =
                max_i64(totals->most, (int64_t)fmin(totals->stores[store], (double)TIMING_LIMIT));
        }
        for (int i = 0; traffic && i < traffic->links.run_count; i++) {
            LinkRun run = traffic->links.runs[i];
            for (int link = run.first; link < run.first + run.count; link++) {
                MeshLink found = {.cycles = totals->cycles[link] += times * *cycles++};
                totals->most = max_i64(totals->most, found.cycles);
                if (found.cycles > totals->busiest.cycles &&
                    links_ends(&totals->trace->router->counter, link, &found.from, &found.to))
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

/* Of all the times that a rectangle has run. */
typedef struct {
    bool has_run;
    int64_t busy_cycles, link_cycles;
    MeshLink busiest; /* in its last trace */
} Usage;

typedef struct {
    const FloorPlan *plan;
    Ledger *ledger;
    Arena arena;
    Usage *usages;
    RectangleTimes *times; /* by the last traces */
    LinkTotals own, all;   /* of one rectangle, and of the whole run */
    int64_t cycle, interval;
    Accountant accountant;
    LinkPort *port;
} Timer;

static bool charge_rectangle(Timer *t, const Trace *trace, int index)
{
    const Rectangle *rectangle = &t->plan->rectangles.items[trace->stretch.first + index];
    Usage *usage = &t->usages[trace->stretch.first + index];
    RectangleTimes times = t->times[trace->stretch.first + index];
    Ticket ticket;
    if (!ledger_issue(t->ledger, rectangle->start, &ticket))
        return false;
    if (t->ledger->recording)
        ledger_begin(t->ledger, ticket,
                     account_rectangle(&t->accountant, (int)(ticket.counts - t->ledger->counts),
                                       &trace->rectangles[index], &times, t->cycle));
    ledger_finish(t->ledger, ticket, t->cycle + times.end);

    const CoreGrid *grid = &rectangle->grid;
    TimingCounts counts = trace->rectangles[index].counts;
    counts.instructions--; /* the ledger has counted one */
    counts.mesh.first = grid->corner;
    counts.mesh.last =
        (CorePlace){grid->corner.x + grid->width - 1, grid->corner.y + grid_height(grid) - 1};
    counts.mesh.cores = ticket.counts->mesh.cores + (usage->has_run ? 0 : grid_core_count(grid));
    counts.mesh.fullest_core = rectangle->fullest.core;
    counts.mesh.fullest_bytes = rectangle->fullest.bytes;
    counts.mesh.interval_cycles = usage->busy_cycles += times.busy_cycles;
    counts.mesh.busiest = usage->busiest;
    counts.mesh.busiest.cycles = usage->link_cycles += usage->busiest.cycles;
    usage->has_run = true;
    timing_add_counts(ticket.counts, &counts);
    return true;
}

/* A few inputs can bunch, so the interval starts from what one asks of a link or of a store. And
 * only a long stream shows whether the buffers have enough copies, which is quick to play without
 * the links. */
static bool time_stream(Timer *t, const Trace *trace, Error *error)
{
    t->interval = t->all.most;
    return measure_interval(trace, USUAL_MEASURED, false, &t->interval, error) &&
           (LEAST_MEASURED * trace->longest_lag <= USUAL_MEASURED ||
            measure_interval(trace, LEAST_MEASURED * trace->longest_lag, true, &t->interval,
                             error));
}

/* Only the cores that some program reaches take part. Any flag goes along. */
static int64_t barrier_cycles(const FloorPlan *plan)
{
    CorePlace extent = floor_plan_extent(plan);
    return wafer_meeting_cycles(&plan->program->target, extent.y, extent.x);
}

static bool time_trace(Timer *t, const Trace *trace, Error *error)
{
    t->own.trace = t->all.trace = trace;
    if (!t->own.cycles) {
        t->own.cycles = ARENA_NEW(&t->arena, int64_t, trace->router->counter.link_count);
        t->all.cycles = ARENA_NEW(&t->arena, int64_t, trace->router->counter.link_count);
    }
    if (!t->own.cycles || !t->all.cycles)
        return error_no_memory(error);
    for (int r = 0; r < trace->stretch.end - trace->stretch.first; r++) {
        t->own.busiest = (MeshLink){0};
        add_traffic(&t->own, &trace->rectangles[r], 1);
        add_traffic(&t->own, &trace->rectangles[r], -1);
        add_traffic(&t->all, &trace->rectangles[r], 1);
        t->usages[trace->stretch.first + r].busiest = t->own.busiest;
        if (t->ledger->recording && !(t->times[trace->stretch.first + r].steps = ARENA_NEW(
                                          &t->arena, StepTimes, trace->rectangles[r].steps.count)))
            return error_no_memory(error);
    }
    return trace_replay(trace, (Stream){1, 1}, &(int64_t){0}, t->times + trace->stretch.first,
                        error);
}

/* The links have been charged for a trace's first run only. */
static void add_repeats(void *context, const Trace *trace)
{
    Timer *t = context;
    t->all.trace = trace;
    for (int r = 0; r < trace->stretch.end - trace->stretch.first && trace->runs > 1; r++)
        add_traffic(&t->all, &trace->rectangles[r], trace->runs - 1);
}

static bool time_stretch(void *context, const Trace *trace, bool halts, Error *error)
{
    Timer *t = context;
    if (!ledger_count_launch(t->ledger, error) ||
        (trace->runs == 1 && !time_trace(t, trace, error)))
        return false;
    t->ledger->assumes[ASSUMES_LIKE_TURNS] |= trace->runs > 1;
    int64_t latency = 0;
    for (int r = 0; r < trace->stretch.end - trace->stretch.first; r++) {
        latency = max_i64(latency, t->times[trace->stretch.first + r].end);
        if (!charge_rectangle(t, trace, r))
            return error_no_memory(error);
    }
    t->cycle += latency + (halts ? 0 : barrier_cycles(t->plan));
    if (t->cycle >= TIMING_LIMIT)
        return fault_too_long(t->plan->program, t->plan->entry->start, error);
    return t->plan->has_control || time_stream(t, trace, error);
}

static bool time_instruction(void *context, const Peek *site, Error *error)
{
    Timer *t = context;
    Ticket ticket;
    if (!ledger_issue(t->ledger, site->instruction, &ticket))
        return error_no_memory(error);
    LinkCall call = {site->instruction, site->registers, ++t->cycle, ticket.counts};
    bool ok = !isa_is_link(site->program->code.items[site->instruction].opcode->number) ||
              links_call(t->port, site->program, &call, error);
    ledger_finish(t->ledger, ticket, t->cycle += call.held_cycles);
    ticket.counts->events.instructions += t->plan->used_cores;
    return ok;
}

static bool time_plan(Timer *t, const Launch *launch, Error *error)
{
    t->usages = ARENA_NEW(&t->arena, Usage, t->plan->rectangles.count);
    t->times = ARENA_NEW(&t->arena, RectangleTimes, t->plan->rectangles.count);
    if (!t->usages || !t->times)
        return error_no_memory(error);
    if (!trace_record(t->plan, launch,
                      &(TraceListener){time_stretch, time_instruction, add_repeats, t}, error))
        return false;
    if (recording_is_detailed(t->ledger->recording) &&
        !account_links(t->ledger->recording, t->plan, t->all.cycles))
        return error_no_memory(error);
    /* These belong to no kernel, and are the greatest of their kinds. */
    MeshCounts *whole = &t->ledger->counts[t->plan->program->kernels.count].mesh;
    whole->busiest = t->all.busiest;
    whole->cores = t->plan->used_cores;
    /* Where inputs only get in each other's way, the host offers one at a time. */
    whole->interval_cycles = min_i64(t->interval, t->cycle);
    return true;
}

bool wafer_time(const Launch *launch, Ledger *ledger, Error *error)
{
    FloorPlan plan;
    Timer timer = {&plan, ledger, .interval = INT64_MAX, .accountant = {ledger->recording},
                   launch->port};
    bool ok = floor_plan_make(&plan, launch->program, launch->entry, error) &&
              time_plan(&timer, launch, error);
    arena_free(&timer.arena);
    floor_plan_free(&plan);
    return ok;
}
