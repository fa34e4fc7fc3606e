/* Shares a timed run's cycles and counts among its kernels.
 *
 * Kernels can overlap in time. A visit is a stretch of the run that stays in one kernel, and is
 * charged the cycles by which it ends later than every visit before it. So the charges add up to
 * the total, and do not depend on which side of a boundary a fence stands.
 *
 * Where several cores each run the code, each has a ledger that only collects its visits. Those of
 * all cores are then charged in the order in which they end. */
#ifndef KILN_RUNTIME_LEDGER_H
#define KILN_RUNTIME_LEDGER_H

#include "runtime/ring.h"
#include "runtime/timing.h"

/* What a run has had to assume about values in memory. */
typedef enum {
    ASSUMES_SCATTERED_INDICES,
    ASSUMES_BOTH_BRANCHES,
    ASSUMES_LOOP_TURNS,
    ASSUMES_FIRST_TILE,
    ASSUMES_LONGER_BRANCH,
    ASSUMES_FIRST_BRANCH,
    ASSUMES_LIKE_TURNS,
    ASSUMPTION_COUNT
} Assumption;

#define ASSUMED_LOOP_TURNS 8

typedef struct {
    const Program *program;
    TimingCounts *counts; /* for each kernel, then for the code outside them */
    Ring visits;          /* those not yet charged */
    int64_t first_visit;  /* the number of the oldest of them */
    int64_t charged_until;
    int start, end; /* the instructions that continue the last visit */
    bool only_collects;
    bool assumes[ASSUMPTION_COUNT];
    int64_t launches, max_launches; /* as in TimingRequest */
    Recording *recording;           /* is told of each visit, unless it is NULL */
    /* For ledger_oldest_at: the cycle that it was last asked about, plus one, or 0 if it never is;
     * and a visit before which all had ended by then. */
    int64_t asked_until, asked_visit;
} Ledger;

/* Stands for an instruction between its issue and its end. */
typedef struct {
    TimingCounts *counts; /* of its kernel; the family adds all but cycles and instructions */
    int64_t visit;
} Ticket;

/* `counts` is zeroed and borrowed, and one longer than the program's kernels. */
Ledger ledger_start(const Program *program, TimingCounts *counts);
/* For one of several cores. Its owner frees `visits`. */
Ledger ledger_start_core(const Ledger *whole);
/* Takes the cores' visits, which must have finished, and charges them. False when memory runs out.
 */
bool ledger_merge(Ledger *whole, Ledger *cores, int count);
/* Fails if there are too many. */
bool ledger_count_launch(Ledger *ledger, Error *error);
/* Called in program order. False when memory runs out. */
bool ledger_issue(Ledger *ledger, int instruction, Ticket *ticket);
/* Notes when an instruction's work starts, before it is finished. */
void ledger_begin(Ledger *ledger, Ticket ticket, int64_t cycle);
/* Called once for each ticket, in any order. */
void ledger_finish(Ledger *ledger, Ticket ticket, int64_t cycle);
/* The oldest visit that has not ended by a cycle. */
typedef struct {
    int kernel;
    int64_t end_cycle; /* the latest so far, which is past if all its work is still to start */
} OpenVisit;

/* An instruction is unfinished. The cycles that are asked about never fall, and `asked_until` is 1
 * before the first instruction is issued. */
OpenVisit ledger_oldest_at(Ledger *ledger, int64_t cycle);
/* The latest end so far in the visit of the last instruction to be issued. */
int64_t ledger_last_end(const Ledger *ledger);
/* Moves that on, for instructions that are skipped. */
void ledger_delay_last(Ledger *ledger, int64_t cycles);
/* Charges the last visits, frees the ledger's memory, and gives the sum of the counts. */
TimingCounts ledger_close(Ledger *ledger);

#endif
