/* What each unit and each channel has to do for a tiling. cost.c makes a time of that. */
#ifndef KILN_PASSES_SYSTOLIC_LABOUR_H
#define KILN_PASSES_SYSTOLIC_LABOUR_H

#include "passes/systolic/systolic.h"

enum { UNITS = UNIT_VECTOR + 1 };

typedef struct {
    double total, once; /* over the kernel, and to fill or drain the pipeline */
} Stage;

/* What one op of the plan does over the whole kernel. */
typedef struct {
    TileUnit unit;
    double cycles, runs;
    double latency; /* of each run, beyond its cycles */
} Labour;

/* What is known of an op once the sizes are, whichever loop is dealt and whatever is staged. */
typedef struct {
    int64_t buffer_bytes; /* of a copy, if it is the first to write a buffer; otherwise 0 */
    int depth;
    int64_t elements;     /* of a transfer's tile, */
    double bytes;         /* and its bursts */
    double cycles, drain; /* of all the tiles of a product on the array, or of one on the lanes */
} Measure;

typedef struct {
    const Tiling *tiling;
    const Kernel *kernel;
    const Target *target;
    const TilePlan *plan;
    TargetFormat format; /* unless the product is on the lanes */
    double dram_latency;
    TileCounts counts;
    Stage units[UNITS], dram, sram;
    double staging, staged_cycles; /* before the kernel: in all, and for which DRAM is busy */
    double dram_cycles[KERNEL_MAX_STEPS]; /* of each step's loads, on all cores */
    double issue, latencies[UNITS], pieces;
    double ragged_cycles; /* of copies on chip whose rows waste a third of their bursts */
    double cores,
        share; /* that have turns of the dealt loop, and the busiest one's share of those */
    Labour labours[PLAN_MAX_OPS + 1]; /* the last is the store */
    Measure measures[PLAN_MAX_OPS + 1];
} Estimate;

/* These fill in the measures, the cheapest first. The last two need the counts. */
void labour_measure_buffers(Estimate *e);
/* Returns the cycles for which they would occupy the array of one core. */
double labour_measure_products(Estimate *e);
void labour_measure_others(Estimate *e);

/* Whether the buffers fit, with the tiling's copies. */
bool labour_fits(const Estimate *e);
/* Fills in the labours and their sums, for the tiling's dealt loop and staged loads. */
void labour_charge(Estimate *e);

#endif
