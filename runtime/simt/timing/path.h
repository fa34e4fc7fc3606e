/* The time that a block takes with a core to itself. Warps issue in order and wait for their
 * operands; units serve instructions in order, and all the warps of one side by side. */
#ifndef KILN_RUNTIME_SIMT_TIMING_PATH_H
#define KILN_RUNTIME_SIMT_TIMING_PATH_H

#include "runtime/ring.h"
#include "runtime/simt/timing/values.h"

/* What one instruction asks, for all its warps together. */
typedef struct {
    int warps;                    /* those with an active lane */
    double slots;                 /* of issue */
    double busy[CORE_UNIT_COUNT]; /* the core's cycles */
    double matrix_cycles;         /* until the last warp is done, since each has only one unit */
    double latency;               /* the least time from its start to its result */
    bool reads_global;
} Charge;

typedef struct {
    double cycles;
    double first_data; /* when the first read of global memory is complete; infinite if none is */
    double early[CORE_UNIT_COUNT]; /* the busy cycles of what is issued before that */
    double tail[CORE_UNIT_COUNT];  /* from a unit's last work to the end */
} Path;

typedef struct {
    double next_issue;
    double loads_done; /* from global memory, which return in order */
    double free_at[CORE_UNIT_COUNT];
    double ready_at[CELL_COUNT];
} WarpClock;

typedef struct {
    const SimtBlock *block;
    WarpClock *warps;
    int distinct; /* 1 until the warps first part ways: so long, the first stands for all */
    double shared_done, copies_done;
    Ring groups; /* when each committed group of copies is complete */
    Path path;
} Clocks;

bool clocks_create(Clocks *clocks, const SimtBlock *block, Arena *arena);
void clocks_free(Clocks *clocks);
void clocks_start(Clocks *clocks);
/* Times the block's next instruction. False when memory runs out. */
bool clocks_issue(Clocks *clocks, const Charge *charge);
Path clocks_finish(Clocks *clocks);

#endif
