/* What a tile command asks of the machine when it has that to itself, in whole cycles. */
#ifndef KILN_RUNTIME_SYSTOLIC_WORK_H
#define KILN_RUNTIME_SYSTOLIC_WORK_H

#include "runtime/systolic/command.h"
#include "runtime/timing.h"

/* No figure exceeds TIMING_LIMIT. */
typedef struct {
    int64_t occupied; /* until its unit can start another; at least 1 */
    int64_t latency;  /* until it is complete, from the same start; at least `occupied` */
    int64_t dram_bytes, dram_cycles;
    int64_t macs;
    int mac_format;
    double peak_cycles; /* as in TimingCounts */
} Work;

Work work_of_command(const Target *target, const Command *command);
Work work_of_peek(const Target *target);

#endif
