/* The SIMT family's part of the passes. */
#ifndef KILN_PASSES_SIMT_SIMT_H
#define KILN_PASSES_SIMT_SIMT_H

#include "passes/finalists.h"

/* The axis along which adjacent lanes lie, or -1. */
int simt_lane_axis(const Kernel *kernel);
/* Sets the padding of a tiling whose sizes are chosen. */
void simt_pad_rows(Tiling *tiling, const Kernel *kernel, const TilePlan *plan);

/* Offers a tiling, and the best of each of the most promising shapes of block around it. */
void simt_offer_shapes(Finalists *finalists, const RankedTiling *best, const TileSpace *space);

/* Moves loads into registers ahead of the work that does not need them. */
bool simt_start_loads_early(TileKernel *kernel, const Target *target, Arena *arena, Error *error);

/* These are as in PassFamily. */
void simt_lay_out(Kernel *kernel);
void simt_place(Placement *placement, const Kernel *kernel, ContractionMapping mapping);
bool simt_schedule(TileProgram *program, const Target *target, Arena *arena, Error *error);

/* As TileSpace.cost: it tries the spreads and the numbers of stages, and keeps the best. */
double simt_tiling_cost(const TileSpace *space, const TilePlan *plan, Tiling *tiling);

#endif
