/* What a block of a SIMT kernel moves and stores, however its threads share the work. */
#ifndef KILN_PASSES_SIMT_SURVEY_H
#define KILN_PASSES_SIMT_SURVEY_H

#include "passes/simt/registers.h"
#include "passes/tiling_counts.h"
#include "passes/tiling_search.h"
#include "targets/simt_cost.h"

/* How the lines that `mma` reads of an operand lie in shared memory. */
typedef struct {
    bool are_gathered; /* they are not contiguous and aligned */
    double conflict;   /* cycles for each piece */
} OperandLines;

/* What is the same for every spread of a tiling's sizes. Bytes are a block's. */
typedef struct {
    const TileSpace *space;
    const TilePlan *plan;
    TileCounts counts;
    double moved_bytes, staged_bytes; /* through the L2; and of those, into shared memory */
    int64_t shared_bytes[2];          /* that are allocated once, and for each stage */
    double least_dram_bytes;          /* of the whole grid */
    uint32_t largest_axes;            /* of that operand */
    double latency, hit_latency;      /* of its first loads, and of any that the L2 serves */
    double port_rate, launch_cycles;
    double copy_slots, copy_cycles; /* of issue and of shared memory, for the staged bytes */
    OperandLines lines[2];          /* of a product's operands, by MatrixSide */
    MmaFactors factors;             /* likewise, unless it is on the lanes */
    int home_count;                 /* the plan's buffers that have registers of their own: */
    RegisterLife homes[PLAN_MAX_OPS];
} TileSurvey;

void simt_survey(TileSurvey *survey, const TileSpace *space, const TilePlan *plan,
                 const Tiling *tiling);

#endif
