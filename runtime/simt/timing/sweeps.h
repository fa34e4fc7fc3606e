/* The global memory that a sample touches. What an instruction touches in the turns of a loop
 * usually moves by equal steps, and is then kept as one footprint. */
#ifndef KILN_RUNTIME_SIMT_TIMING_SWEEPS_H
#define KILN_RUNTIME_SIMT_TIMING_SWEEPS_H

#include "runtime/simt/block.h"
#include "runtime/simt/timing/cache.h"
#include "runtime/simt/timing/terms.h"

typedef struct {
    int instruction; /* counted from the launch */
    Space space;
    Use use;
    Term term; /* of the address */
} SweepSource;

typedef struct {
    SweepSource source;
    int64_t turns, step_bytes; /* sweeps_finish folds these into the footprint */
    Footprint footprint;
    /* It also sets these: the sectors of all turns, and its part of one run of the instruction. */
    double bytes, turn_bytes;
} Sweep;

/* The sweeps that an instruction began the last time that it began any. */
typedef struct {
    int first, count;
    int64_t runs; /* of the instruction, ever */
} SweepTrail;

typedef struct {
    Arena *arena;
    ARRAY(Sweep) list;
    SweepTrail *trails; /* for each instruction */
    SweepSource source;
    int position; /* how many footprints this run of the instruction has added */
    bool has_begun_some, has_failed;
    double points; /* from sweeps_finish: a byte counts once for each run that has it */
} Sweeps;

bool sweeps_start(Sweeps *sweeps, Arena *arena, int instruction_count);
/* Comes before the footprints of each run of an instruction. */
void sweeps_begin(Sweeps *sweeps, SweepSource source);

/* A nest that is not empty. */
void sweeps_add_nest(Sweeps *sweeps, int64_t address, const View *view, const Shape *shape);
/* `size_bytes` at each address, and perhaps gaps between them that are shorter than a sector. */
void sweeps_add_lanes(Sweeps *sweeps, const int64_t *addresses, int count, int64_t size_bytes,
                      int64_t sector_bytes);
void sweeps_add_tile(Sweeps *sweeps, const SimtMatrix *matrix, SimtSpan span);

/* False if memory has run out. */
bool sweeps_finish(Sweeps *sweeps, const Target *target);

#endif
