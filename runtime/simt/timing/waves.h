/* Deals a launch's blocks to the cores, a wave at a time, and times each wave. */
#ifndef KILN_RUNTIME_SIMT_TIMING_WAVES_H
#define KILN_RUNTIME_SIMT_TIMING_WAVES_H

#include "runtime/simt/timing/sample.h"

/* Sums over a launch. Cycles are whole. */
typedef struct {
    int64_t waves;
    double bound_cycles[BOUND_COUNT];
    double tally[TALLY_COUNT];
    double dram_read_bytes, dram_written_bytes;
} WaveTotals;

/* The sampler is prepared for a launch that has blocks. */
bool waves_run(Sampler *sampler, Cache *cache, WaveTotals *totals, Error *error);

/* Rounds up, but not for the error of a sum of fractions. */
double whole_cycles(double cycles);

#endif
