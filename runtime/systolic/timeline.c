/* Times a run, by the model of docs/timing.md.
 *
 * An event is a unit taking the first entry of its queue, or a signal firing. Events happen in
 * order of time, which decides who gets DRAM and a semaphore's count. They are simulated only when
 * the sequencer has to wait for one, at a full queue or a fence: whatever it issues afterwards is
 * later than all of them, so the order is still true. */
#include "runtime/fault.h"
#include "runtime/systolic/engines.h"
#include "runtime/systolic/sequencer.h"
#include "runtime/systolic/work.h"

#define NEVER INT64_MAX

typedef struct {
    SystolicOpcode opcode;
    int instruction;
    int64_t issued_at;
    Ticket ticket;
    union {
        Sync sync;
        Work work;
    };
} Entry;

typedef struct {
    int64_t fires_at;
    Sync sync;
} Signal;

typedef struct {
    Ring queue;      /* of Entry */
    Ring signals;    /* that have left the queue, and not yet fired */
    int64_t free_at; /* for its next entry */
    int64_t done_at; /* with all that it has started */
} Unit;

typedef struct {
    Sequencer sequencer;
    const Target *target;
    Ledger *ledger;
    Decisions *decisions;
    Unit units[SYSTOLIC_UNIT_COUNT];
    int64_t issue_at; /* the sequencer's time */
    int64_t now;      /* the time of the last event */
    int64_t dram_free_at;
    int64_t counted; /* multiply-adds and bytes, to keep their sums from overflowing */
} Timeline;

typedef struct {
    int64_t time;
    SystolicUnit unit;
    bool fires_signal;
} Event;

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

static void count_work(TimingCounts *counts, const Work *work)
{
    counts->macs += work->macs;
    counts->peak_cycles += work->peak_cycles;
    counts->macs_by_type[work->mac_type] += work->macs;
    counts->dram_bytes += work->dram_bytes;
    counts->dram_busy_cycles += work->dram_cycles;
}

static bool start_work(Timeline *timeline, SystolicUnit which, const Entry *entry, Error *error)
{
    Unit *unit = &timeline->units[which];
    const Work *work = &entry->work;
    int64_t start = timeline->now;
    if (work->dram_cycles) {
        start = max_i64(start, timeline->dram_free_at);
        timeline->dram_free_at = start + work->dram_cycles;
    }
    int64_t done_at = max_i64(unit->done_at, start + work->latency);
    int64_t newly_busy = done_at - max_i64(start, unit->done_at);
    if (which == SYSTOLIC_MATRIX_UNIT)
        entry->ticket.counts->matrix_busy_cycles += newly_busy;
    else if (which == SYSTOLIC_VECTOR_UNIT)
        entry->ticket.counts->vector_busy_cycles += newly_busy;
    count_work(entry->ticket.counts, work);
    unit->free_at = start + work->occupied;
    unit->done_at = done_at;
    ledger_finish(timeline->ledger, entry->ticket, done_at);
    timeline->counted += work->macs + work->dram_bytes;
    return (done_at < TIMING_LIMIT && timeline->counted < TIMING_LIMIT) ||
           fault_too_long(timeline->ledger->program, entry->instruction, error);
}

/* Signals and waits take none of a unit's time. */
static bool start_sync(Timeline *timeline, Unit *unit, const Entry *entry, Error *error)
{
    unit->free_at = timeline->now;
    unit->done_at = max_i64(unit->done_at, timeline->now);
    ledger_finish(timeline->ledger, entry->ticket, timeline->now);
    if (entry->opcode == SYSTOLIC_WAIT) {
        sequencer_pass(&timeline->sequencer, &entry->sync);
        return true;
    }
    Signal *signal = RING_PUSH(&unit->signals, Signal);
    if (!signal)
        return error_no_memory(error);
    *signal = (Signal){unit->done_at, entry->sync};
    return true;
}

static bool is_sync(SystolicOpcode opcode)
{
    return opcode == SYSTOLIC_SIGNAL || opcode == SYSTOLIC_WAIT;
}

static bool happen(Timeline *timeline, Event event, Error *error)
{
    Unit *unit = &timeline->units[event.unit];
    timeline->now = event.time;
    if (event.fires_signal) {
        const Signal *signal = RING_AT(&unit->signals, Signal, 0);
        ring_pop(&unit->signals);
        return sequencer_signal(&timeline->sequencer, &signal->sync, error);
    }
    const Entry *entry = RING_AT(&unit->queue, Entry, 0);
    ring_pop(&unit->queue);
    return is_sync(entry->opcode) ? start_sync(timeline, unit, entry, error)
                                  : start_work(timeline, event.unit, entry, error);
}

static bool deadlock(const Timeline *timeline, int instruction, Error *error)
{
    const Sync *waits[SYSTOLIC_UNIT_COUNT] = {0};
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        if (timeline->units[unit].queue.count)
            waits[unit] = &RING_AT(&timeline->units[unit].queue, Entry, 0)->sync;
    return sequencer_deadlock(&timeline->sequencer, instruction, waits, error);
}

static bool enqueue(Timeline *timeline, const Command *command, Ticket ticket, Error *error)
{
    Ring *queue = &timeline->units[command->unit].queue;
    while (queue->count == timeline->target->cores.queue) {
        Event event = next_event(timeline);
        if (event.time == NEVER)
            return deadlock(timeline, command->instruction, error);
        if (!happen(timeline, event, error))
            return false;
    }
    timeline->issue_at = max_i64(timeline->issue_at, timeline->now) + 1;
    Entry *entry = RING_PUSH(queue, Entry);
    if (!entry)
        return error_no_memory(error);
    *entry = (Entry){command->opcode, command->instruction, timeline->issue_at, ticket};
    if (is_sync(command->opcode))
        entry->sync = command->sync;
    else
        entry->work = work_of_command(timeline->target, command);
    timeline->ledger->assumes[ASSUMES_SCATTERED_INDICES] |=
        command->opcode == SYSTOLIC_GATHER && entry->work.dram_bytes > 0;
    return true;
}

static bool fence(Timeline *timeline, int instruction, Error *error)
{
    for (Event event; (event = next_event(timeline)).time != NEVER;)
        if (!happen(timeline, event, error))
            return false;
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++) {
        if (timeline->units[unit].queue.count)
            return deadlock(timeline, instruction, error);
        timeline->issue_at = max_i64(timeline->issue_at, timeline->units[unit].done_at);
    }
    return true;
}

/* The sequencer waits for the units, and then for its own transfer. */
static bool peek(Timeline *timeline, int instruction, Ticket ticket, Error *error)
{
    Peek site = {timeline->sequencer.program, instruction, timeline->sequencer.registers};
    if (!fence(timeline, instruction, error) ||
        !decisions_read_dram(timeline->decisions, &site, NULL, NULL, error))
        return false;
    Work work = work_of_peek(timeline->target);
    count_work(ticket.counts, &work);
    ledger_finish(timeline->ledger, ticket, timeline->issue_at += 1 + work.latency);
    return true;
}

static bool issue(Timeline *timeline, Step step, const Command *command, Error *error)
{
    Ticket ticket;
    if (!ledger_issue(timeline->ledger, command->instruction, &ticket))
        return error_no_memory(error);
    if (step == STEP_QUEUED)
        return enqueue(timeline, command, ticket, error);
    if (step == STEP_PEEK)
        return peek(timeline, command->instruction, ticket, error);
    ledger_finish(timeline->ledger, ticket, ++timeline->issue_at);
    return step == STEP_LOCAL || fence(timeline, command->instruction, error);
}

bool systolic_time(const Launch *launch, Ledger *ledger, Error *error)
{
    Timeline timeline = {
        .target = &launch->program->target, .ledger = ledger, .decisions = launch->decisions};
    sequencer_start(&timeline.sequencer, launch);
    Command command;
    Step step;
    bool succeeded;
    do {
        step = sequencer_step(&timeline.sequencer, &command, error);
        succeeded = step != STEP_FAULT && issue(&timeline, step, &command, error);
    } while (succeeded && step != STEP_HALT);
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++) {
        ring_free(&timeline.units[unit].queue);
        ring_free(&timeline.units[unit].signals);
    }
    return succeeded;
}
