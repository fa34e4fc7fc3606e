/* Estimates a SIMT launch from the work of one block, as the timing engine adds it up. */
#ifndef KILN_PASSES_SIMT_LAUNCH_H
#define KILN_PASSES_SIMT_LAUNCH_H

#include "passes/simt/survey.h"

/* One warp's work. Demands are in cycles of the core. */
typedef struct {
    double slots, lanes, matrix, shared;
    double product_slots; /* those that it issues while the matrix unit works */
    double extra_bytes;   /* through the port: all of a fragment's, and what lanes waste */
    double waits;         /* for results, other than from global memory */
    int loads, staged_loads;
    double chain; /* the least time of its products */
} WarpWork;

typedef struct {
    const TileSurvey *survey;
    const Tiling *tiling;
    double warps;
    /* In one turn of each sweep, or up to a product that needs no sweep; and all the rest. */
    WarpWork turn, once;
} BlockWork;

/* One turn of a sweep: the latency of its copies, their time at the port, the time for which they
 * hold up the warps, and the work on what they bring. */
typedef struct {
    double latency, port, issue, work;
} TurnTime;

enum { LAUNCH_UNITS = 5 };

/* The parts of a block's path, and what it asks of each unit, whatever its stages. */
typedef struct {
    const BlockWork *work;
    TurnTime turn;
    double fill;        /* until its first tiles have come */
    double store, tail; /* of what passes the port unstaged; and of that and all after the sweeps */
    double busy[LAUNCH_UNITS];
} BlockTime;

void simt_time_block(BlockTime *time, const BlockWork *work);

/* In cycles, where a core holds `resident` blocks at once. */
double simt_estimate_launch(const BlockTime *block, int stages, double resident);
/* Lower bounds of that: for any stages, and for any spread whose warps share at least this `turn`.
 */
double simt_least_for_block(const BlockTime *block);
double simt_least_for_tiles(const TileSurvey *survey, WarpWork turn);

#endif
