/* What a warp's access costs, from its addresses: cycles of shared memory, or sectors of global. */
#ifndef KILN_RUNTIME_SIMT_TIMING_TRAFFIC_H
#define KILN_RUNTIME_SIMT_TIMING_TRAFFIC_H

#include "runtime/simt/block.h"
#include "targets/simt_cost.h"

typedef struct {
    double shared_cycles, conflict_cycles; /* the first includes the second */
    double moved_bytes, wanted_bytes; /* of global memory, in whole sectors and without waste */
    double gather_slots; /* for the pieces of an mma that lanes must load element by element */
} Traffic;

static inline void traffic_add(Traffic *sum, Traffic traffic, double times)
{
    sum->shared_cycles += traffic.shared_cycles * times;
    sum->conflict_cycles += traffic.conflict_cycles * times;
    sum->moved_bytes += traffic.moved_bytes * times;
    sum->gather_slots += traffic.gather_slots * times;
    sum->wanted_bytes += traffic.wanted_bytes * times;
}

typedef struct {
    Space space;
    int64_t size_bytes; /* for each lane */
    bool is_atomic;
} Access;

/* `addresses` has one for each lane, and those of `lanes` are not negative. */
Traffic traffic_of_warp(const Target *target, Access access, const int64_t *addresses,
                        LaneMask lanes);
Traffic traffic_of_scattered_warp(const Target *target, Access access, LaneMask lanes);

enum { MAX_PHASE_ADDRESSES = SIMT_PIECE_LINES * SIMT_PIECE_LINE_BYTES };

/* For addresses that ask shared memory at the same moment. */
Traffic traffic_of_phase(const Target *target, Access access, const int64_t *addresses, int count);

/* An address that moves by a multiple of this costs the same. */
static inline int64_t traffic_period_bytes(const Target *target, Space space)
{
    return space == SPACE_SCRATCHPAD ? SIMT_BANK_BYTES : target->dram.burst_bytes;
}

#endif
