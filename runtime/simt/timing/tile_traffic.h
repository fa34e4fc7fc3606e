/* The traffic of the instructions that move tiles. It is counted element by element, but only once
 * for each shape, set of strides and alignment. */
#ifndef KILN_RUNTIME_SIMT_TIMING_TILE_TRAFFIC_H
#define KILN_RUNTIME_SIMT_TIMING_TILE_TRAFFIC_H

#include "runtime/simt/timing/traffic.h"
#include "support/table.h"

/* Starts zeroed but for the target. If memory runs out it only remembers less. */
typedef struct {
    const Target *target;
    Arena arena;
    Table index;
    ARRAY(Traffic) answers;
} TileMemo;

/* A warp reads `count` points of the rows of an mma's `a`, or of the columns of its `b`, from
 * `first` on and over the whole depth. */
Traffic traffic_of_mma_operand(TileMemo *memo, const SimtMatrix *matrix, bool is_a, int64_t first,
                               int64_t count);
/* A warp loads or stores a fragment. */
Traffic traffic_of_fragment(TileMemo *memo, const SimtTiles *tiles, SimtSpan span);
/* Also gives the number of copies by single threads that the tile copy stands for. */
Traffic traffic_of_copy(TileMemo *memo, const SimtCopy *copy, int64_t *thread_copies);

#endif
