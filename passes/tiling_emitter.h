/* A tiled kernel while it is written as tile IR. tiling_emit.c decides what stands where, and
 * tiling_statements.c writes each statement. */
#ifndef KILN_PASSES_TILING_EMITTER_H
#define KILN_PASSES_TILING_EMITTER_H

#include "passes/halo.h"
#include "passes/tiling.h"

typedef struct {
    TileBuilder b;
    const Kernel *kernel;
    const Tiling *tiling;
    const TilingTensors *tensors;
    TilePlan plan;
    Halo halo; /* if the tiling has one; its buffer follows the plan's */
    int depth, core_depth;
    /* 1 + the open loop over each axis: over tiles, and over cores. */
    int loops[MAX_RANK], core_loops[MAX_RANK];
    int piece_loop; /* the same for that over pieces */
} TilingEmitter;

static inline bool tiling_buffer_is_whole(const TilingEmitter *e, int buffer)
{
    return tiling_holds_whole(e->tiling, e->plan.buffers[buffer].step);
}

static inline TileExpr tiling_reach(Reach reach)
{
    return (TileExpr){reach.offset,
                      .turn = reach.length ? tile_length(reach.length - 1, 1) : (TileTurn){0}};
}

/* The size of the current tile along an axis, which is the core's block until its loop is open. */
TileExpr tiling_current_size(TilingEmitter *e, int axis);
/* One past the last key that any query of the current tile sees. */
TileExpr tiling_horizon(TilingEmitter *e);
Shape tiling_emitted_shape(const TilingEmitter *e, int buffer);

void tiling_emit_fresh(TilingEmitter *e, int buffer);
void tiling_emit_op(TilingEmitter *e, const PlanOp *op);
/* Finishes a reduction along one axis that is shared among cores. */
void tiling_emit_combine(TilingEmitter *e, const PlanOp *op, int axis);
/* Loads each core's own part, and offers it to the others. */
void tiling_emit_exchange(TilingEmitter *e);
void tiling_emit_store(TilingEmitter *e, int buffer);
/* All that a keeper's cores do. */
void tiling_emit_keeping(TilingEmitter *e);

#endif
