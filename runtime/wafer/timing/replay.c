/* Plays a trace in time, for one input or for many that follow each other through the rectangles.
 *
 * Each link, each port and the connection to each store serve traffic in the order in which it
 * starts. Under `dataflow` that is as soon as a rectangle is ready. Under `bsp` all traffic waits
 * until no rectangle can do anything else, and then for the barrier; and all work waits for all the
 * traffic.
 */
#include "runtime/fault.h"
#include "runtime/wafer/timing/trace.h"
#include "targets/wafer_cost.h"

enum { NOT_YET = 0, NOBODY = -1 };
enum { RUNS_AHEAD = 4, MOST_PREFETCHED = 64 };

typedef enum { PHASE_WORKS, PHASE_WAITS, PHASE_MOVES, PHASE_FIRES } Phase;

typedef struct {
    int input, step;
    Phase phase;
    int64_t time, busy_cycles;
    int next_waiter;
} Player;

typedef struct {
    const Trace *trace;
    const Target *target;
    Stream stream;
    int count, completed;
    Player *players;
    int *heap, heap_count;     /* the players that can move, the earliest first */
    int *parked, parked_count; /* those that wait for a barrier */
    int64_t *fired;            /* by event and input: 1 + the cycle, or NOT_YET */
    int *waiters;              /* by event */
    int *unfinished;           /* rectangles, by input */
    int64_t *free_at, stores_free_at[WAFER_STORE_COUNT];
    int64_t latest, resumed; /* the latest time of any player, and the end of the last exchange */
    int64_t *ends;
    RectangleTimes *times;
} Replay;

static bool is_before(const Replay *r, int a, int b)
{
    return r->players[a].time != r->players[b].time ? r->players[a].time < r->players[b].time
                                                    : a < b;
}

static void push(Replay *r, int player)
{
    int at = r->heap_count++;
    for (; at && is_before(r, player, r->heap[(at - 1) / 2]); at = (at - 1) / 2)
        r->heap[at] = r->heap[(at - 1) / 2];
    r->heap[at] = player;
}

static int pop(Replay *r)
{
    int first = r->heap[0], last = r->heap[--r->heap_count], at = 0;
    for (int child; (child = 2 * at + 1) < r->heap_count; at = child) {
        child += child + 1 < r->heap_count && is_before(r, r->heap[child + 1], r->heap[child]);
        if (!is_before(r, r->heap[child], last))
            break;
        r->heap[at] = r->heap[child];
    }
    r->heap[at] = last;
    return first;
}

static const TraceStep *step_of(const Replay *r, int player)
{
    return &r->trace->rectangles[player].steps.items[r->players[player].step];
}

/* NULL unless the times of the player's step are wanted. */
static StepTimes *times_of(const Replay *r, int player)
{
    StepTimes *steps = r->times && r->players[player].input == 0 ? r->times[player].steps : NULL;
    return steps ? &steps[r->players[player].step] : NULL;
}

static int64_t *fired_at(const Replay *r, int event, int input)
{
    return &r->fired[(int64_t)event * r->stream.offered + input];
}

/* False if the player must wait, and then it is woken when that event is next fired. */
static bool meet_needs(Replay *r, int index)
{
    Player *player = &r->players[index];
    for (const Need *need = step_of(r, index)->needs; need; need = need->next) {
        if (need->lag > player->input)
            continue;
        int64_t fired = *fired_at(r, need->event, player->input - need->lag);
        if (fired == NOT_YET) {
            player->next_waiter = r->waiters[need->event];
            r->waiters[need->event] = index;
            return false;
        }
        player->time = max_i64(player->time, fired - 1);
    }
    return true;
}

static void fire(Replay *r, const Player *player, int event)
{
    *fired_at(r, event, player->input) = 1 + player->time;
    for (; r->waiters[event] != NOBODY;
         r->waiters[event] = r->players[r->waiters[event]].next_waiter)
        push(r, r->waiters[event]);
}

static int64_t hold_links(int64_t *free_at, const int64_t *cycles, int count, int64_t start)
{
    int64_t end = start;
    for (int i = 0; i < count; i++) {
        int64_t until = cycles[i] ? max_i64(free_at[i], start) + cycles[i] : 0;
        free_at[i] = max_i64(free_at[i], until);
        end = max_i64(end, until);
    }
    return end;
}

/* Each run lies in another line of the mesh, a page or so away, which the host does not foresee. */
static void prefetch_run(const int64_t *free_at, LinkRun run)
{
    for (int i = 0; i < run.count && i < MOST_PREFETCHED; i += 64 / (int)sizeof *free_at)
        __builtin_prefetch(&free_at[run.first + i]);
}

/* The cycle at which the last word has left. */
static int64_t queue_traffic(Replay *r, const Traffic *traffic, int64_t start)
{
    const int64_t *cycles = traffic->links.cycles;
    int64_t end = start;
    for (int i = 0; i < traffic->links.run_count; cycles += traffic->links.runs[i++].count) {
        LinkRun run = traffic->links.runs[i];
        if (i + RUNS_AHEAD < traffic->links.run_count)
            prefetch_run(r->free_at, traffic->links.runs[i + RUNS_AHEAD]);
        end = max_i64(end, hold_links(r->free_at + run.first, cycles, run.count, start));
    }
    return max_i64(end,
                   hold_links(r->stores_free_at, traffic->store_cycles, WAFER_STORE_COUNT, start));
}

static int64_t cycles_alone(const Traffic *traffic)
{
    int64_t cycles = traffic->links.most_cycles;
    for (int store = 0; store < WAFER_STORE_COUNT; store++)
        cycles = max_i64(cycles, traffic->store_cycles[store]);
    return cycles;
}

static void move(Replay *r, int index, int64_t start)
{
    const Traffic *traffic = step_of(r, index)->traffic;
    int64_t end = r->stream.ignores_contention ? start + cycles_alone(traffic)
                                               : queue_traffic(r, traffic, start);
    end = max_i64(end, start + traffic->core_cycles);
    Player *player = &r->players[index];
    player->time = end + traffic->latency;
    player->busy_cycles += player->time - start;
    player->phase = PHASE_FIRES;
    StepTimes *times = times_of(r, index);
    if (times)
        *times = (StepTimes){times->works_at, start, player->time};
    r->latest = max_i64(r->latest, player->time);
}

static void finish_input(Replay *r, int index)
{
    Player *player = &r->players[index];
    if (r->times && player->input == 0)
        r->times[index] =
            (RectangleTimes){player->time, player->busy_cycles, r->times[index].steps};
    if (player->input < r->stream.measured) {
        r->ends[player->input] = max_i64(r->ends[player->input], player->time);
        r->completed += --r->unfinished[player->input] == 0;
    }
    player->input++;
    player->step = 0;
}

/* Runs a player until it needs another, or the fabric. Traffic starts only from the heap, so in the
 * order of time. */
static void play(Replay *r, int index)
{
    Player *player = &r->players[index];
    player->time = max_i64(player->time, r->resumed);
    if (player->phase == PHASE_MOVES)
        move(r, index, player->time);
    while (player->input < r->stream.offered && r->latest < TIMING_LIMIT) {
        const TraceStep *step = step_of(r, index);
        if (player->phase == PHASE_WORKS) {
            if (times_of(r, index))
                times_of(r, index)->works_at = player->time;
            player->time += step->cycles;
            player->busy_cycles += step->cycles;
            player->phase = PHASE_WAITS;
            r->latest = max_i64(r->latest, player->time);
        }
        if (player->phase == PHASE_WAITS && !meet_needs(r, index))
            return;
        if (player->phase == PHASE_WAITS && step->traffic) {
            player->phase = PHASE_MOVES;
            if (r->target->mesh.sync == SYNC_BSP)
                r->parked[r->parked_count++] = index;
            else
                push(r, index);
            return;
        }
        if (step->event != NO_EVENT)
            fire(r, player, step->event);
        player->phase = PHASE_WORKS;
        if (++player->step == r->trace->rectangles[index].steps.count)
            finish_input(r, index);
    }
}

static void exchange(Replay *r)
{
    int64_t start = r->latest + wafer_barrier_cycles(r->target);
    for (int i = 0; i < r->parked_count && r->latest < TIMING_LIMIT; i++) {
        move(r, r->parked[i], start);
        push(r, r->parked[i]);
    }
    r->parked_count = 0;
    r->resumed = r->latest;
}

static void run(Replay *r)
{
    for (int i = 0; i < r->count; i++)
        push(r, i);
    for (int event = 0; event < r->trace->event_count; event++)
        r->waiters[event] = NOBODY;
    for (int input = 0; input < r->stream.measured; input++) {
        r->unfinished[input] = r->count;
        r->ends[input] = 0;
    }
    while (r->completed < r->stream.measured && (r->heap_count || r->parked_count) &&
           r->latest < TIMING_LIMIT) {
        if (r->heap_count)
            play(r, pop(r));
        else
            exchange(r);
    }
}

bool trace_replay(const Trace *trace, Stream stream, int64_t *ends, RectangleTimes *times,
                  Error *error)
{
    const FloorPlan *plan = trace->plan;
    Arena arena = {0};
    Replay r = {trace,        &plan->program->target,
                stream,       trace->stretch.end - trace->stretch.first,
                .ends = ends, .times = times};
    if ((r.players = ARENA_NEW(&arena, Player, r.count)) &&
        (r.heap = ARENA_NEW(&arena, int, r.count)) &&
        (r.parked = ARENA_NEW(&arena, int, r.count)) &&
        (r.fired = ARENA_NEW(&arena, int64_t, (int64_t)trace->event_count * stream.offered)) &&
        (r.waiters = ARENA_NEW(&arena, int, trace->event_count)) &&
        (r.unfinished = ARENA_NEW(&arena, int, stream.measured)) &&
        (r.free_at = ARENA_NEW(&arena, int64_t, trace->router->counter.link_count)))
        run(&r);
    else
        error_no_memory(error);
    arena_free(&arena);
    if (r.latest >= TIMING_LIMIT)
        fault_too_long(plan->program, plan->entry->start, error);
    else if (r.count && r.completed < stream.measured)
        error_set(error, ERROR_INTERNAL, "the timing engine has stalled");
    return !error_failed(error);
}
