/* What a timed run keeps for reports, beyond its counts: when each kernel ran, what its cycles went
 * to, and when each unit was busy. The compiler's trials have no recording, and pay nothing for it.
 */
#ifndef KILN_RUNTIME_RECORDING_H
#define KILN_RUNTIME_RECORDING_H

#include "runtime/timing.h"
#include "runtime/tracks.h"

typedef struct {
    int64_t start, end;  /* of its first work and its last; both 0 if it has not run */
    int64_t span_cycles; /* from start to end, but for the time between its visits */
    int64_t visit_start; /* of the last stretch of that span */
    /* In about how many cycles each thing held it up. Its charged cycles are shared out by these.
     */
    double weights[BOUND_COUNT];
    int64_t bound_cycles[BOUND_COUNT];
} KernelAccount;

/* Summed over the cores. A wait's cycles are those for which its unit had been idle. */
typedef struct {
    int64_t runs, cycles;
} InstructionCost;

/* The most cycles for which one input holds any link, in squares of `cell` cores a side. */
typedef struct {
    int width, height; /* of the logical mesh */
    int cell, columns, rows;
    int64_t *cycles;
} LinkMap;

/* Starts zeroed, but for `tracks.most_slices`. If that is 0 it keeps only the accounts. */
struct Recording {
    Arena arena;
    KernelAccount *kernels; /* one for each, then for the code outside them */
    KernelAccount total;
    Bound unexplained;             /* takes the cycles that a kernel's weights leave open */
    Tracks tracks;                 /* the first has the cycles that each kernel is charged */
    InstructionCost *instructions; /* only on a systolic machine */
    LinkMap links;
};

static inline bool recording_is_detailed(const Recording *recording)
{
    return recording && recording->tracks.most_slices;
}

/* Forgets any earlier run. False when memory runs out. */
bool recording_start(Recording *recording, const Program *program);
/* A kernel was at work from `start` to `end`, and is charged the last `charged` of those cycles. */
void recording_visit(Recording *recording, int kernel, int64_t start, int64_t end, int64_t charged);
/* Shares out the cycles. False if memory ran out at any time. */
bool recording_finish(Recording *recording, const Program *program, const TimingCounts *counts);
void recording_free(Recording *recording);

#endif
