/* Fills in the recording of a systolic run. Each cycle of each core is put down to the oldest
 * kernel at work there, by what is busy in it. Skipping a loop changes none of the figures. */
#ifndef KILN_RUNTIME_SYSTOLIC_OBSERVER_H
#define KILN_RUNTIME_SYSTOLIC_OBSERVER_H

#include "runtime/recording.h"
#include "runtime/systolic/timeline.h"

enum { MOST_TRACKED_CORES = 8 };

typedef struct Observer {
    Recording *recording;
    const Ledger *ledger;
    Timeline *cores;
    int count;
    int64_t ready_at; /* the end of the launch and the warm-up */
    ObservedCycles *kernels;
    int unit_tracks[MOST_TRACKED_CORES][SYSTOLIC_UNIT_COUNT], channel_tracks[CHANNEL_COUNT];
} Observer;

/* The ledger has a recording, and the cores have their clocks. False when memory runs out. */
bool observer_start(Observer *observer, const Ledger *ledger, Timeline *cores, int count);
/* Accounts for a core's time up to `until`, before anything happens then. Time in which none of its
 * units is at work has that `reason`. */
void observer_pass_time(Observer *observer, Timeline *core, int64_t until, Bound reason);
/* Called before the unit's times are moved on. A signal or a wait has no work. */
void observer_note(Observer *observer, Timeline *core, SystolicUnit unit, const Entry *entry,
                   int64_t start, int64_t done_at);
/* The same for core 0's peek, which holds DRAM. */
void observer_note_peek(Observer *observer, const Work *work, int64_t start);
/* Gives each kernel its weights. */
void observer_finish(Observer *observer);

/* What a loop adds to, besides the cores. Starts zeroed, and its owner frees `instructions`. */
typedef struct {
    int64_t unit_busy[MOST_TRACKED_CORES][SYSTOLIC_UNIT_COUNT];
    Ring instructions; /* the costs of those of core 0's kernel */
} ObserverMoment;

/* False when memory runs out. */
bool observer_keep(const Observer *observer, ObserverMoment *moment);
/* Repeats the period since the moment, whose counts were `before`. Called before the counts and the
 * clocks are moved on, the latter by `delay`. */
void observer_repeat(Observer *observer, const ObserverMoment *moment, const TimingCounts *before,
                     int64_t periods, int64_t delay);

#endif
