/* What moving data costs on a wafer. The timing engine charges these, and placement estimates with
 * them. */
#ifndef KILN_TARGETS_WAFER_COST_H
#define KILN_TARGETS_WAFER_COST_H

#include "targets/cost.h"

/* The cycles for which so many bytes hold a link. */
static inline int64_t wafer_link_cycles(const Target *target, int64_t bytes)
{
    return ceil_div(8 * bytes, target->mesh.link_bits);
}

/* The same for the connection to the host. */
static inline double wafer_io_cycles(const Target *target, double bytes)
{
    return bytes * target->clock.frequency_hz / target->io.bytes_per_second;
}

/* Word that every core is ready goes from the corners to the middle, and back. */
static inline int64_t wafer_meeting_cycles(const Target *target, int64_t rows, int64_t columns)
{
    return 1 + 2 * (rows / 2 + columns / 2) * target->mesh.hop_cycles;
}

/* Before each exchange of data. */
static inline int64_t wafer_barrier_cycles(const Target *target)
{
    return target->mesh.sync == SYNC_BSP
               ? wafer_meeting_cycles(target, target->mesh.rows, target->mesh.cols)
               : 0;
}

#endif
