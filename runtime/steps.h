/* What ends a run that would go on for too long: a limit on its steps, or its caller. */
#ifndef KILN_RUNTIME_STEPS_H
#define KILN_RUNTIME_STEPS_H

#include "support/monitor.h"

/* Zeroed, there are none. */
typedef struct {
    int64_t max_steps;
    const Monitor *monitor;
} RunLimits;

static inline int64_t steps_allowed(RunLimits limits)
{
    return limits.max_steps > 0 ? limits.max_steps : INT64_MAX;
}

/* An instruction is one step. An engine that goes through its elements adds these first, or one
 * instruction could take hours. */
static inline int64_t steps_for_points(double points)
{
    return points < 0x1p62 ? (int64_t)points >> 16 : (int64_t)1 << 46;
}

#endif
