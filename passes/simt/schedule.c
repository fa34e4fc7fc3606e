/* Schedule, for SIMT: a reduction loop is pipelined if the tiles that it loads into shared memory
 * have several copies. The backend then starts each load that many turns early, less one. */
#include "passes/simt/simt.h"

static bool loads_ahead(const TileKernel *kernel, int loop)
{
    int copies = 0;
    for (int s = loop + 1, end = tile_loop_end(kernel, loop); s < end; s++) {
        const TileStatement *statement = &kernel->statements.items[s];
        if (statement->op == TILE_FOR)
            return false;
        if (!tile_loads_into(kernel, statement, TILE_SCRATCHPAD))
            continue;
        int own = kernel->buffers.items[statement->refs[0].index].copies;
        if (copies && own != copies)
            return false;
        copies = own;
    }
    return copies > 1;
}

bool simt_schedule(TileKernel *kernel, const Target *target, Arena *arena, Error *error)
{
    (void)target, (void)arena, (void)error;
    TileStatement *statements = kernel->statements.items;
    for (int s = 0; s < kernel->statements.count; s++) {
        if (statements[s].op != TILE_FOR || statements[s].loop_kind != LOOP_REDUCTION)
            continue;
        int innermost = tile_innermost_loop(kernel, s);
        for (int i = s; i <= innermost && loads_ahead(kernel, innermost); i++)
            statements[i].loop_kind = LOOP_PIPELINED;
    }
    return true;
}
