/* How many blocks of a launch a SIMT core holds at once. The validator, the tile search and the
 * timing engine all ask here. */
#ifndef KILN_TARGETS_SIMT_OCCUPANCY_H
#define KILN_TARGETS_SIMT_OCCUPANCY_H

#include "targets/target.h"

typedef struct {
    int64_t threads;
    int64_t registers; /* of each thread */
    int64_t shared_bytes;
} BlockNeeds;

typedef enum { LIMIT_BLOCKS, LIMIT_WARPS, LIMIT_REGISTERS, LIMIT_SHARED, LIMIT_COUNT } BlockLimit;

typedef struct {
    int64_t blocks;   /* 0 if not even one fits */
    BlockLimit limit; /* the first that allows no more */
} Occupancy;

Occupancy simt_occupancy(const Target *target, BlockNeeds needs);

#endif
