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
static inline int64_t wafer_barrier_cycles(const Target *target)
{
    int64_t hops = 2 * (target->mesh.rows / 2 + target->mesh.cols / 2);
    return target->mesh.sync == SYNC_BSP ? 1 + hops * target->mesh.hop_cycles : 0;
}

#endif
