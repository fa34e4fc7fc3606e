/* A kernel while it becomes a rectangle's program. backend.c lowers its tile statements, and
 * loops.c its loops, which decide the cores that take part. */
#ifndef KILN_COMPILER_WAFER_LOWERING_H
#define KILN_COMPILER_WAFER_LOWERING_H

#include "compiler/emitter.h"
#include "passes/wafer/flows.h"

/* The cores that take part, as `among` gives them. */
typedef struct {
    IsaValue low[WAFER_MAX_GRID_RANK], high[WAFER_MAX_GRID_RANK];
} Among;

typedef struct {
    Emitter e;
    const Flows *flows;
    int index; /* of the kernel */
    CoreGrid grid;
    const uint32_t *demand;
    /* Along each dimension in this run: a core's block, and the last core that has one. */
    IsaValue blocks[WAFER_MAX_GRID_RANK], lasts[WAFER_MAX_GRID_RANK];
    Among working; /* the cores that have a tile in the open loops */
    Among chosen;  /* by the last `among` */
    bool knows_chosen;
    struct {
        int top, skip; /* the latter is the branch past it, or 0 */
        IsaValue end;
        Among working; /* outside it */
    } loops[TILE_MAX_LOOPS];
} Lowering;

/* Leaves what follows to the cores with a tile: all of them along `loops`, and otherwise the last.
 */
void lowering_choose_cores(Lowering *l, uint32_t loops);
void lowering_open_loop(Lowering *l, int index);
void lowering_close_loop(Lowering *l);
/* Makes the loops over cores those of the greatest lengths, until the caller puts them back. */
void lowering_widen(Lowering *l, const TileStatement *statement);

#endif
