/* The SIMT family's part of the passes. */
#ifndef KILN_PASSES_SIMT_SIMT_H
#define KILN_PASSES_SIMT_SIMT_H

#include "passes/family.h"

/* In a block and along a side of its product, unless the user asks for more. */
enum { SIMT_MOST_WARPS = 8, SIMT_LONGEST_SIDE = 256 };

/* The axes that products sum along. A thread walks them alone, so that each sum has one order. */
static inline uint32_t simt_summed_axes(const Kernel *kernel)
{
    return kernel->contraction < 0 ? 0 : kernel->reduced | kernel->attention.inner;
}

static inline bool simt_has_prologue(const Kernel *kernel, int operand)
{
    if (kernel->contraction < 0 || kernel_is_attention(kernel))
        return false;
    KernelStepKind kind = kernel->steps[kernel->steps[kernel->contraction].inputs[operand]].kind;
    return kind == STEP_MAP || kind == STEP_GATHER;
}

/* A product reads shared memory, so this adds a step before it that copies a computed operand
 * there. A kernel always has room for that. */
void simt_copy_operand(Kernel *kernel, int operand);

/* The axis along which adjacent lanes lie, or -1. */
int simt_lane_axis(const Kernel *kernel);
/* Sets the padding of a tiling whose sizes are chosen. */
void simt_pad_rows(Tiling *tiling, const Kernel *kernel, const TilePlan *plan);

void simt_lay_out_attention(Kernel *kernel);
/* Sets the spread with which attention uses the matrix unit, if the tiling's sizes allow that. */
bool simt_spread_attention(Tiling *tiling, const Kernel *kernel, const Target *target);

/* Whether a kernel's product can be spread over fragments. */
bool simt_suits_fragments(const Kernel *kernel);
/* The best tiling as one launch. It offers others too, unless `finalists` is NULL. */
RankedTiling simt_choose_whole(const Kernel *kernel, const PassContext *context,
                               Finalists *finalists);
/* Offers splits along K that may beat a single launch of `cost`. */
bool simt_offer_splits(Finalists *finalists, const Kernel *kernel, const PassContext *context,
                       double cost, Error *error);
/* As PassFamily.trial_effort, for one launch. */
double simt_trial_effort(const Kernel *kernel, const Tiling *tiling);

/* Offers a tiling, and the best of each of the most promising shapes of block around it. */
void simt_offer_shapes(Finalists *finalists, const RankedTiling *best, const TileSpace *space);

/* Moves loads into registers ahead of the work that does not need them. */
bool simt_start_loads_early(TileKernel *kernel, const Target *target, Error *error);

/* These are as in PassFamily. */
const char *simt_decline_attention(const Target *target, const Shape *scores, const IrType *values);
void simt_lay_out(Kernel *kernel);
void simt_place(Placement *placement, const Kernel *kernel, ContractionMapping mapping);
bool simt_schedule(TileProgram *program, const Target *target, Arena *arena, Error *error);

/* As TileSpace.cost: it tries the spreads and the numbers of stages, and keeps the best. */
double simt_tiling_cost(const TileSpace *space, const TilePlan *plan, Tiling *tiling);

#endif
