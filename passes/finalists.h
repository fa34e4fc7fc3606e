/* The last stage of the tile search. A family offers the tilings that its cost model likes best.
 * The timing engine then runs each as a program of one kernel, and after it the neighbours of
 * whichever leads, for as long as an allowance of effort lasts. Effort is estimated and not
 * clocked, so the choice is the same on every host. */
#ifndef KILN_PASSES_FINALISTS_H
#define KILN_PASSES_FINALISTS_H

#include "passes/tiling_search.h"
#include "passes/trial.h"

enum { MOST_FINALISTS = 256, RANKED_FINALISTS = 4 };

/* What every walk through the finalists reads comes first, since the tiling is large. */
typedef struct {
    uint64_t hash; /* of its sizes */
    double cost;
    int64_t cycles;      /* 0 until it is timed, and INT64_MAX if it does not compile */
    bool is_abridged;    /* its cycles are scaled up from a trial of fewer turns */
    double effort;       /* of timing it whole */
    bool is_surrounded;  /* its neighbours have been offered */
    bool is_passed_over; /* it is faster, but by less than it pays more in toll */
    double setback;      /* adds to its cost in the queue for trials */
    TileSpace space;     /* where its neighbours are; without a cost function it has none */
    KernelTiling tiling;
} Finalist;

typedef struct {
    int count;
    Finalist items[MOST_FINALISTS];
} Finalists;

/* Ignores an infinite cost and a tiling that it has. When full it drops the costliest untimed one.
 * `space` may be NULL. */
void finalists_offer(Finalists *finalists, const KernelTiling *tiling, double cost,
                     const TileSpace *space);
void finalists_offer_whole(Finalists *finalists, const RankedTiling *ranked,
                           const TileSpace *space);

/* Puts the best RANKED_FINALISTS first, in order. `allowance` is in the units of
 * PassFamily.trial_effort. */
bool finalists_rank(Finalists *finalists, const Contest *contest, double allowance, Error *error);
/* Gives one the cycles of the whole kernel, or 0 if that takes more effort than `allowance`. */
bool finalist_time(Finalist *finalist, const Contest *contest, double allowance, Error *error);

#endif
