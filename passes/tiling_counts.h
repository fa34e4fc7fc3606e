/* How many tiles a tiling has and what they move, for the families' cost models. */
#ifndef KILN_PASSES_TILING_COUNTS_H
#define KILN_PASSES_TILING_COUNTS_H

#include "passes/tiling.h"

typedef struct {
    const Tiling *tiling;
    const Kernel *kernel;
    const Target *target;
    int64_t mean_sizes[MAX_RANK];
    double trips[MAX_RANK + 1]; /* of the loops down to each depth */
    double row_trips;
    double share; /* of the reduced axes, that a mean tile goes through before its horizon */
} TileCounts;

void tile_counts(TileCounts *counts, const Tiling *tiling, const Kernel *kernel,
                 const Target *target);

/* The bytes, in whole bursts, that a mean tile of a load or a gather moves, and one of the store.
 */
double tile_load_bytes(const TileCounts *counts, const KernelStep *step);
double tile_store_bytes(const TileCounts *counts);

#endif
