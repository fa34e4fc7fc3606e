/* Schedule, for SIMT: a reduction loop is pipelined if the tiles that it loads into shared memory
 * have several copies. The backend then starts each load that many turns early, less one.
 * Loads into registers are started early too. */
#include "passes/simt/simt.h"

static void pipeline_loops(TileKernel *kernel)
{
    TileStatement *statements = kernel->statements.items;
    for (int s = 0; s < kernel->statements.count; s++) {
        if (statements[s].op != TILE_FOR || statements[s].loop_kind != LOOP_REDUCTION)
            continue;
        int innermost = tile_innermost_loop(kernel, s);
        for (int i = s; i <= innermost && tile_loop_copies(kernel, innermost) > 1; i++)
            statements[i].loop_kind = LOOP_PIPELINED;
    }
}

bool simt_schedule(TileProgram *program, const Target *target, Arena *arena, Error *error)
{
    (void)arena;
    for (int k = 0; k < program->kernels.count; k++) {
        pipeline_loops(&program->kernels.items[k]);
        if (!simt_start_loads_early(&program->kernels.items[k], target, error))
            return false;
    }
    return true;
}
