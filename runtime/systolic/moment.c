/* No period is repeated in which a count would reach its limit, so stepping still meets that. */
#include "runtime/systolic/moment.h"

void moment_keep(Moment *moment, const Timeline *cores, int count)
{
    picture_take(&moment->picture, cores, count);
    if (cores->observer && !observer_keep(cores->observer, &moment->observed))
        moment->picture.is_whole = false;
    moment->now = cores->now;
    moment->shared = *cores->shared;
    moment->counts = *cores->ticket.counts;
    for (int c = 0; c < count; c++) {
        moment->cores[c].sequencer = cores[c].sequencer;
        memcpy(moment->cores[c].waited, cores[c].waited, sizeof cores[c].waited);
        memcpy(moment->cores[c].idle_from, cores[c].idle_from, sizeof cores[c].idle_from);
        if (cores->observer)
            moment->cores[c].observed_cycles = cores[c].observed_cycles;
    }
}

/* How often a count can gain as much again, and stay below a limit. */
static int64_t room_for(int64_t before, int64_t now, int64_t limit)
{
    return now >= limit ? 0 : now > before ? (limit - 1 - now) / (now - before) : INT64_MAX;
}

static int64_t queued_waits(const Timeline *core, int semaphore)
{
    int64_t most = 0;
    for (const Unit *unit = core->units + FIRST_UNIT; unit < core->units + SYSTOLIC_UNIT_COUNT;
         unit++) {
        for (int64_t i = 0; i < unit->queue.count; i++) {
            const Entry *entry = RING_AT(&unit->queue, Entry, i);
            if (entry->opcode == SYSTOLIC_WAIT && entry->sync.semaphore == semaphore)
                most = max_i64(most, entry->sync.count);
        }
    }
    return most;
}

/* A semaphore may drift for as long as it holds up nothing: each period must start with enough for
 * all its waits, and for any that is still queued at its end. */
static int64_t semaphore_repeats(const CoreMoment *then, const Timeline *core, int s)
{
    int64_t before = then->sequencer.semaphores[s], now = core->sequencer.semaphores[s];
    if (core->waited[s] == then->waited[s] && before == now && core->waited[s] < TIMING_LIMIT)
        return INT64_MAX;
    int64_t periods = room_for(then->waited[s], core->waited[s], TIMING_LIMIT);
    if (before == now || !periods)
        return periods;
    int64_t spare = before - (core->waited[s] - then->waited[s]);
    if (spare < 0 || (spare -= queued_waits(core, s)) < 0)
        return 0;
    return min_i64(periods,
                   now > before ? room_for(before, now, TIMING_LIMIT) : spare / (before - now));
}

static int64_t core_repeats(const CoreMoment *then, const Timeline *core, int64_t cycles)
{
    const Sequencer *sequencer = &core->sequencer;
    int64_t latest = max_i64(ledger_last_end(core->ledger), core->issue_at);
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        latest = max_i64(latest, core->units[unit].done_at);
    int64_t periods = min_i64(
        room_for(latest - cycles, latest, TIMING_LIMIT),
        room_for(then->sequencer.steps, sequencer->steps, steps_allowed(sequencer->limits)));
    for (int s = 0; s < SYSTOLIC_SEMAPHORE_COUNT && periods; s++)
        periods = min_i64(periods, semaphore_repeats(then, core, s));
    return periods;
}

int64_t moment_repeats(const Moment *moment, const Timeline *cores, int count)
{
    if (cores->now == moment->now || !picture_matches(&moment->picture, cores, count))
        return 0;
    const Shared *then = &moment->shared, *now = cores->shared;
    int64_t periods = min_i64(room_for(then->counted, now->counted, TIMING_LIMIT),
                              min_i64(room_for(then->busy, now->busy, TIMING_LIMIT),
                                      room_for(then->issued, now->issued, TIMING_LIMIT)));
    for (int c = 0; c < count && periods; c++) {
        if (!timeline_runs(&cores[c]))
            continue;
        if (cores[c].ticket.counts != cores->ticket.counts)
            return 0;
        periods =
            min_i64(periods, core_repeats(&moment->cores[c], &cores[c], cores->now - moment->now));
    }
    return periods;
}

/* It wraps, as registers do. */
static void extend(int64_t *now, const int64_t *before, int count, int64_t periods)
{
    for (int i = 0; i < count; i++)
        now[i] = (int64_t)((uint64_t)now[i] +
                           (uint64_t)periods * ((uint64_t)now[i] - (uint64_t)before[i]));
}

static void extend_reals(double *now, const double *before, int count, int64_t periods)
{
    for (int i = 0; i < count; i++)
        now[i] += (double)periods * (now[i] - before[i]);
}

static void extend_counts(TimingCounts *now, const TimingCounts *then, int64_t periods)
{
#define EXTEND(how, member) how(&now->member, &then->member, 1, periods)
    EXTEND(extend, macs);
    EXTEND(extend, dram_bytes);
    EXTEND(extend, dram_busy_cycles);
    EXTEND(extend, sram_bytes);
    EXTEND(extend, sram_busy_cycles);
    EXTEND(extend, matrix_busy_cycles);
    EXTEND(extend, vector_busy_cycles);
    EXTEND(extend, instructions);
    EXTEND(extend_reals, peak_cycles);
    EXTEND(extend_reals, events.accumulator_bytes);
    EXTEND(extend_reals, events.scratchpad_bytes);
#undef EXTEND
    extend(now->macs_by_type, then->macs_by_type, FORMAT_LIMIT, periods);
    extend_reals(now->events.macs, then->events.macs, FORMAT_LIMIT, periods);
    extend_reals(now->events.operations, then->events.operations, DTYPE_LIMIT, periods);
}

static void extend_observed(ObservedCycles *now, const ObservedCycles *then, int64_t periods)
{
    extend_reals(now->by_set, then->by_set, COUNT_OF(now->by_set), periods);
    extend_reals(now->idle, then->idle, BOUND_COUNT, periods);
}

void moment_repeat(const Moment *moment, Timeline *cores, int count, int64_t periods)
{
    Shared *shared = cores->shared;
    int64_t delay = periods * (cores->now - moment->now);
    if (cores->observer)
        observer_repeat(cores->observer, &moment->observed, &moment->counts, periods, delay);
    extend(&shared->counted, &moment->shared.counted, 1, periods);
    extend(&shared->busy, &moment->shared.busy, 1, periods);
    extend(&shared->issued, &moment->shared.issued, 1, periods);
    extend_counts(cores->ticket.counts, &moment->counts, periods);
    for (int c = 0; c < count; c++) {
        const Sequencer *then = &moment->cores[c].sequencer;
        Sequencer *now = &cores[c].sequencer;
        extend(&now->steps, &then->steps, 1, periods);
        extend(now->registers, then->registers, ISA_REGISTER_COUNT, periods);
        extend(now->semaphores, then->semaphores, SYSTOLIC_SEMAPHORE_COUNT, periods);
        extend(cores[c].waited, moment->cores[c].waited, SYSTOLIC_SEMAPHORE_COUNT, periods);
        extend(cores[c].idle_from, moment->cores[c].idle_from, SYSTOLIC_UNIT_COUNT, periods);
        if (cores->observer)
            extend_observed(&cores[c].observed_cycles, &moment->cores[c].observed_cycles, periods);
    }
    picture_delay(cores, count, delay);
}
