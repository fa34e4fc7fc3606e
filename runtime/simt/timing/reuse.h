/* Takes a wave's blocks through the L2, and finds what that leaves for DRAM to move. */
#ifndef KILN_RUNTIME_SIMT_TIMING_REUSE_H
#define KILN_RUNTIME_SIMT_TIMING_REUSE_H

#include "runtime/simt/timing/sweeps.h"
#include "support/table.h"

typedef struct {
    SweepSource source;
    Footprint footprint;
} Touch;

/* For one wave. It starts zeroed but for its first three members. */
typedef struct {
    Cache *cache;
    int instruction_count;
    Arena *arena;
    struct Reader *readers;      /* by instruction */
    ARRAY(const Touch *) writes; /* they are large, and many, so they do not move as it grows */
    Table first_blocks;          /* from a large read to the first block that made it */
    /* Bytes read: by blocks in step with that first one; otherwise; and of the latter, in a turn.
     */
    double shared_bytes, own_bytes, turn_bytes;
} Reuse;

typedef struct {
    double read_bytes, written_bytes; /* of DRAM */
    int64_t updated_bytes;            /* the sectors that atomics reached */
} ReuseOutcome;

/* These give false when memory runs out. */

bool reuse_start(Reuse *reuse);
/* `differences` move the sweeps of the block's kind to its own addresses. */
bool reuse_add_block(Reuse *reuse, int64_t block, const Sweeps *sweeps, const int64_t *differences);
/* Sets, for each instruction, whether it read and every read hit. */
bool reuse_finish(Reuse *reuse, bool *hits, ReuseOutcome *outcome);

#endif
