/* One core's events in time, by the model of docs/timing.md. */
#ifndef KILN_RUNTIME_SYSTOLIC_TIMELINE_H
#define KILN_RUNTIME_SYSTOLIC_TIMELINE_H

#include "runtime/systolic/trend.h"
#include "runtime/systolic/work.h"

#define NEVER INT64_MAX

/* What the cores of a chip have in common. */
typedef struct {
    int64_t free_at[CHANNEL_COUNT];
    /* Multiply-adds and bytes, and the units' cycles, to keep their sums from overflowing. */
    int64_t counted, busy;
    int64_t issued; /* instructions */
    bool scatters;  /* there has been a gather from outside the core */
} Shared;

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

static inline bool entry_is_sync(const Entry *entry)
{
    return entry->opcode == SYSTOLIC_SIGNAL || entry->opcode == SYSTOLIC_WAIT;
}

typedef struct {
    Ring queue;      /* of the entries that it has not started */
    Ring signals;    /* that have left the queue, and not yet fired */
    int64_t free_at; /* for its next entry */
    int64_t done_at; /* with all that it has started */
    /* These are kept only for an observer. The first three are of its last work. */
    Channel channel;
    int64_t channel_until, worked_until;
    int64_t busy; /* in all, if the core has tracks */
} Unit;

typedef struct {
    int64_t time;
    SystolicUnit unit;
    bool fires_signal;
} Event;

enum { OBSERVED_RESOURCES = 5 };

typedef struct {
    double by_set[1 << OBSERVED_RESOURCES]; /* of the resources that are busy */
    double idle[BOUND_COUNT];               /* where none is, by the reason */
} ObservedCycles;

/* Starts zeroed, apart from its first five members. picture.c must know of all that
 * bears on its events. */
typedef struct {
    Sequencer sequencer;
    Shared *shared;
    Ledger *ledger;
    struct Skipper *skipper;                  /* NULL, but for core 0 of a run that skips */
    struct Observer *observer;                /* or NULL */
    Trend *trend;                             /* the innermost that it follows, or NULL */
    int64_t waited[SYSTOLIC_SEMAPHORE_COUNT]; /* taken from each so far, up to TIMING_LIMIT */
    Unit units[SYSTOLIC_UNIT_COUNT];
    int64_t issue_at; /* the sequencer's time */
    int64_t now;      /* the time of the last event */
    /* Each unit's `done_at`, for an observer. Skipping leaves it behind if the unit is idle. */
    int64_t idle_from[SYSTOLIC_UNIT_COUNT];
    int64_t observed; /* the observer has accounted for the time before this */
    int observed_kernel;
    ObservedCycles observed_cycles; /* since that became the oldest under way */
    /* The instruction that the sequencer is at. */
    Step step;
    Command command;
    Ticket ticket;
    Entry fetched; /* if it is for a queue */
    /* At NEVER once the core has stopped at a barrier, a peek or a halt. Its units are then done at
     * `issue_at`, and the ticket is the caller's to finish. */
    Event next;
} Timeline;

/* Whether it has started, and has not stopped. */
static inline bool timeline_runs(const Timeline *timeline)
{
    return timeline->step != STEP_FAULT &&
           (timeline->step < STEP_BARRIER || timeline->next.time != NEVER);
}

/* Starts a core, or lets one that has stopped go on from `issue_at`. */
bool timeline_resume(Timeline *timeline, Error *error);
/* Makes the next event happen. No other core may have an earlier one. */
bool timeline_advance(Timeline *timeline, Error *error);
void timeline_free(Timeline *timeline);

void timeline_count_work(TimingCounts *counts, const Work *work);

#endif
