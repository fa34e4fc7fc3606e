/* An event is a unit taking the first entry of its queue, or a signal firing. Events happen in
 * order of time, which decides who gets DRAM and a semaphore's count. The sequencer runs ahead of
 * them until it has to wait for one, at a full queue or a fence: whatever it issues afterwards is
 * later than all that have happened, so the order is still true. */
#include "runtime/systolic/timeline.h"

#include "runtime/fault.h"
#include "runtime/systolic/observer.h"
#include "runtime/systolic/skipper.h"

static int64_t start_time(const Timeline *timeline, const Unit *unit)
{
    if (unit->queue.count == 0)
        return NEVER;
    const Entry *entry = RING_AT(&unit->queue, Entry, 0);
    if (entry->opcode == SYSTOLIC_WAIT && !sequencer_can_pass(&timeline->sequencer, &entry->sync))
        return NEVER;
    /* An earlier load may be bringing a gather's indices. */
    int64_t free_at = entry->opcode == SYSTOLIC_GATHER ? unit->done_at : unit->free_at;
    return max_i64(timeline->now, max_i64(entry->issued_at, free_at));
}

/* At equal times signals fire first, and then the units go in their order. */
static Event next_event(const Timeline *timeline)
{
    Event event = {NEVER};
    for (SystolicUnit unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++) {
        const Ring *signals = &timeline->units[unit].signals;
        if (signals->count && RING_AT(signals, Signal, 0)->fires_at < event.time)
            event = (Event){RING_AT(signals, Signal, 0)->fires_at, unit, true};
    }
    for (SystolicUnit unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++) {
        int64_t time = start_time(timeline, &timeline->units[unit]);
        if (time < event.time)
            event = (Event){time, unit, false};
    }
    return event;
}

void timeline_count_work(TimingCounts *counts, const Work *work)
{
    counts->macs += work->macs;
    counts->peak_cycles += work->peak_cycles;
    counts->macs_by_type[work->mac_format] += work->macs;
    bool is_dram = work->channel == CHANNEL_DRAM;
    *(is_dram ? &counts->dram_bytes : &counts->sram_bytes) += work->bytes;
    *(is_dram ? &counts->dram_busy_cycles : &counts->sram_busy_cycles) += work->channel_cycles;
}

static void observe_work(Timeline *timeline, SystolicUnit which, const Entry *entry, int64_t start,
                         int64_t done_at)
{
    Unit *unit = &timeline->units[which];
    observer_note(timeline->observer, timeline, which, entry, start, done_at);
    ledger_begin(timeline->ledger, entry->ticket, start);
    unit->channel = entry->work.channel;
    unit->channel_until = start + entry->work.channel_cycles;
    unit->worked_until = done_at;
    unit->busy += done_at - max_i64(start, unit->done_at);
}

static bool start_work(Timeline *timeline, SystolicUnit which, const Entry *entry, Error *error)
{
    Unit *unit = &timeline->units[which];
    const Work *work = &entry->work;
    Shared *shared = timeline->shared;
    int64_t start = timeline->now;
    if (work->channel_cycles) {
        start = max_i64(start, shared->free_at[work->channel]);
        shared->free_at[work->channel] = start + work->channel_cycles;
    }
    int64_t done_at = max_i64(unit->done_at, start + work->latency);
    int64_t newly_busy = done_at - max_i64(start, unit->done_at);
    if (which == SYSTOLIC_MATRIX_UNIT)
        entry->ticket.counts->matrix_busy_cycles += newly_busy;
    else if (which == SYSTOLIC_VECTOR_UNIT)
        entry->ticket.counts->vector_busy_cycles += newly_busy;
    timeline_count_work(entry->ticket.counts, work);
    if (timeline->observer)
        observe_work(timeline, which, entry, start, done_at);
    unit->free_at = start + work->occupied;
    unit->done_at = done_at;
    ledger_finish(timeline->ledger, entry->ticket, done_at);
    shared->counted += work->macs + work->bytes;
    shared->busy += newly_busy;
    return (done_at < TIMING_LIMIT && shared->counted < TIMING_LIMIT &&
            shared->busy < 4 * TIMING_LIMIT) ||
           fault_too_long(timeline->ledger->program, entry->instruction, error);
}

/* Signals and waits take none of a unit's time. */
static bool start_sync(Timeline *timeline, SystolicUnit which, const Entry *entry, Error *error)
{
    Unit *unit = &timeline->units[which];
    if (timeline->observer)
        observer_note(timeline->observer, timeline, which, entry, timeline->now, timeline->now);
    unit->free_at = timeline->now;
    unit->done_at = max_i64(unit->done_at, timeline->now);
    ledger_finish(timeline->ledger, entry->ticket, timeline->now);
    if (entry->opcode == SYSTOLIC_WAIT) {
        int64_t *waited = &timeline->waited[entry->sync.semaphore];
        *waited += min_i64(entry->sync.count, TIMING_LIMIT - *waited);
        sequencer_pass(&timeline->sequencer, &entry->sync);
        return true;
    }
    Signal *signal = RING_PUSH(&unit->signals, Signal);
    if (!signal)
        return error_no_memory(error);
    *signal = (Signal){unit->done_at, entry->sync};
    return true;
}

static bool happen(Timeline *timeline, Event event, Error *error)
{
    Unit *unit = &timeline->units[event.unit];
    if (timeline->observer)
        observer_pass_time(timeline->observer, timeline, event.time, BOUND_ISSUE);
    timeline->now = event.time;
    if (event.fires_signal) {
        const Signal *signal = RING_AT(&unit->signals, Signal, 0);
        ring_pop(&unit->signals);
        return sequencer_signal(&timeline->sequencer, &signal->sync, error);
    }
    const Entry *entry = RING_AT(&unit->queue, Entry, 0);
    ring_pop(&unit->queue);
    return entry_is_sync(entry) ? start_sync(timeline, event.unit, entry, error)
                                : start_work(timeline, event.unit, entry, error);
}

static bool deadlock(const Timeline *timeline, Error *error)
{
    const Sync *waits[SYSTOLIC_UNIT_COUNT] = {0};
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        if (timeline->units[unit].queue.count)
            waits[unit] = &RING_AT(&timeline->units[unit].queue, Entry, 0)->sync;
    return sequencer_deadlock(&timeline->sequencer, timeline->command.instruction, waits, error);
}

static bool enqueue(Timeline *timeline, Error *error)
{
    timeline->issue_at = max_i64(timeline->issue_at, timeline->now) + 1;
    Entry *entry = RING_PUSH(&timeline->units[timeline->command.unit].queue, Entry);
    if (!entry)
        return error_no_memory(error);
    *entry = timeline->fetched;
    entry->issued_at = timeline->issue_at;
    return true;
}

/* Whether the sequencer's instruction has to wait for an event. */
static bool is_held(const Timeline *timeline)
{
    if (timeline->step == STEP_QUEUED)
        return timeline->units[timeline->command.unit].queue.count ==
               timeline->sequencer.program->target.cores.queue;
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT && timeline->step != STEP_LOCAL; unit++)
        if (timeline->units[unit].queue.count || timeline->units[unit].signals.count)
            return true;
    return false;
}

/* Completes the sequencer's instruction, which is not held. */
static bool retire(Timeline *timeline, Error *error)
{
    if (timeline->step == STEP_QUEUED)
        return enqueue(timeline, error);
    timeline->issue_at += timeline->step != STEP_PEEK;
    if (timeline->step < STEP_BARRIER)
        ledger_finish(timeline->ledger, timeline->ticket, timeline->issue_at);
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT && timeline->step != STEP_LOCAL; unit++)
        timeline->issue_at = max_i64(timeline->issue_at, timeline->units[unit].done_at);
    return true;
}

static void prepare_entry(Timeline *timeline)
{
    const Command *command = &timeline->command;
    const Program *program = timeline->sequencer.program;
    Entry *entry = &timeline->fetched;
    entry->opcode = command->opcode;
    entry->instruction = command->instruction;
    entry->ticket = timeline->ticket;
    if (timeline->trend)
        trend_follow_command(timeline->trend, &timeline->sequencer, command);
    if (entry_is_sync(entry)) {
        entry->sync = command->sync;
        return;
    }
    entry->work = work_of_command(program, command);
    work_count_events(&entry->ticket.counts->events, program, command);
    timeline->shared->scatters |= command->opcode == SYSTOLIC_GATHER && entry->work.bytes > 0;
}

static bool fetch(Timeline *timeline, Error *error)
{
    Sequencer *sequencer = &timeline->sequencer;
    if (timeline->trend)
        trend_follow_integers(timeline->trend, sequencer);
    timeline->step = sequencer_step(sequencer, &timeline->command, error);
    if (timeline->step == STEP_FAULT)
        return false;
    int instruction = timeline->command.instruction;
    if (!ledger_issue(timeline->ledger, instruction, &timeline->ticket))
        return error_no_memory(error);
    timeline->shared->issued++;
    if (timeline->step == STEP_QUEUED)
        prepare_entry(timeline);
    else if (timeline->skipper &&
             (sequencer->next <= instruction || sequencer->next > timeline->skipper->end))
        skipper_notice(timeline->skipper);
    return true;
}

/* Issues until the sequencer is held or stops, and finds the next event. */
static bool run_ahead(Timeline *timeline, Error *error)
{
    while (!is_held(timeline)) {
        if (!retire(timeline, error))
            return false;
        if (timeline->step >= STEP_BARRIER) {
            timeline->next = (Event){NEVER};
            return true;
        }
        if (!fetch(timeline, error))
            return false;
    }
    timeline->next = next_event(timeline);
    return timeline->next.time != NEVER || deadlock(timeline, error);
}

bool timeline_resume(Timeline *timeline, Error *error)
{
    return (fetch(timeline, error) && run_ahead(timeline, error)) ||
           sequencer_blame(&timeline->sequencer, error);
}

bool timeline_advance(Timeline *timeline, Error *error)
{
    return (happen(timeline, timeline->next, error) && run_ahead(timeline, error)) ||
           sequencer_blame(&timeline->sequencer, error);
}

void timeline_free(Timeline *timeline)
{
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++) {
        ring_free(&timeline->units[unit].queue);
        ring_free(&timeline->units[unit].signals);
    }
}
