/* A trap knows the lanes past an edge by their unwritten registers. But a reduction across warps
 * leaves its identity in the rows past the edge, which look like any other. So the work on its
 * results alone is watched only as it is stored. */
#include "compiler/simt/walk.h"

static void defer(Lowering *l, const TrapWatch *watch)
{
    Arena *arena = &l->e.program->arena;
    const TrapWatch *earlier = l->deferred_watch;
    IrOrigins nodes = earlier ? (IrOrigins){earlier->node_count, earlier->nodes} : (IrOrigins){0};
    bool ok = ir_merge_origins(arena, &nodes, (IrOrigins){watch->node_count, watch->nodes});
    TrapWatch merged = {nodes.count, nodes.names, watch->allows};
    if (!ok || !(l->deferred_watch = arena_copy(arena, &merged, 1, sizeof merged)))
        error_no_memory(l->e.error);
}

void simt_watch(Lowering *l, int start, const TileStatement *statement)
{
    bool has_idle_rows = l->idle_rows_fold && !(walk_ref_dims(statement->refs) & l->idle_rows_fold);
    if (has_idle_rows && statement->op == TILE_STORE)
        emitter_watch(&l->e, start, l->deferred_watch);
    else if (has_idle_rows && statement->op == TILE_MAP && statement->watch)
        defer(l, statement->watch);
    else
        emitter_watch(&l->e, start, statement->watch);
}
