/* The last stage of placement. Kernels get in each other's way on the links, which no estimate of
 * one kernel sees, so the timing engine runs whole arrangements for as long as an allowance of
 * effort lasts. Effort is estimated and not clocked, so the choice is the same on every host. */
#ifndef KILN_PASSES_WAFER_TRIALS_H
#define KILN_PASSES_WAFER_TRIALS_H

#include "passes/family.h"
#include "passes/wafer/survey.h"

struct Trials {
    const Survey *survey;
    const PassContext *context;
    GraphTimer *timer;
    TileChoice *choices; /* for each kernel, in the order of kernels_visit */
    double allowance;
    ARRAY(Arrangement) timed;
};

/* Gives a whole allowance, for the next decision. */
void trials_renew(Trials *trials);
bool trials_afford(const Trials *trials, double effort);
/* Sets the times of one that has none, unless it does not compile. False when memory runs out. */
bool trials_time(Trials *trials, Arrangement *arrangement);
/* Gives the choices an arrangement's tilings. */
const TileChoice *trials_choose(const Trials *trials, const Arrangement *arrangement);

/* Explains the chosen arrangement and the best of the others that were timed, and in the choices
 * each kernel's part in them. */
bool trials_explain(Trials *trials, Arrangement *chosen, Error *error);

/* Of one that has been timed. */
static inline double trials_score(const Arrangement *arrangement)
{
    return arrangement_score((double)arrangement->times.cycles,
                             (double)arrangement->times.interval_cycles);
}

#endif
