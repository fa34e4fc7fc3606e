/* Works backwards from the stores, as liveness does. */
#include "compiler/wafer/demand.h"

typedef struct {
    const TileKernel *kernel;
    uint32_t *statements;
    uint32_t *buffers; /* what later statements need of each; then room for a copy at each depth */
} Demand;

uint32_t demand_of_store(const TileKernel *kernel, const TileStatement *store)
{
    const TileExpr *offset = &store->refs[0].offset;
    uint32_t loops = 0;
    for (int i = 0; i < offset->count; i++)
        loops |= 1u << offset->terms[i].loop;
    return loops & ((1u << tile_core_loops(kernel)) - 1);
}

static void pass_back(const Demand *d, int index)
{
    const TileStatement *statement = &d->kernel->statements.items[index];
    bool stores = statement->op == TILE_STORE;
    int result = statement->refs[0].index;
    uint32_t loops = d->statements[index] |=
        stores ? demand_of_store(d->kernel, statement) : d->buffers[result];
    if (statement->op == TILE_FRESH)
        d->buffers[result] = 0;
    if (statement->op == TILE_COMBINE)
        d->buffers[result] |= 1u << statement->lists[1].items->constant;
    for (int i = 1; i < tile_ref_count(statement); i++) {
        if (statement->refs[i].kind == REF_BUFFER)
            d->buffers[statement->refs[i].index] |= loops;
    }
}

/* Goes back from `last` to the loop around it, or to the start, and returns where that is. A loop
 * is gone through again until its start needs no more than its end supplies. */
static int walk_back(const Demand *d, int last, int depth)
{
    int count = d->kernel->buffers.count, at = last;
    uint32_t *at_end = d->buffers + (depth + 1) * count;
    for (; at >= 0 && d->kernel->statements.items[at].op != TILE_FOR; at--) {
        if (tile_ref_count(&d->kernel->statements.items[at]))
            pass_back(d, at);
        if (d->kernel->statements.items[at].op != TILE_END)
            continue;
        memcpy(at_end, d->buffers, (size_t)count * sizeof *at_end);
        int end = at;
        for (bool has_grown = true; has_grown;) {
            at = walk_back(d, end - 1, depth + 1);
            has_grown = false;
            for (int b = 0; b < count; b++)
                has_grown |= (d->buffers[b] & ~at_end[b]) != 0;
            for (int b = 0; b < count && has_grown; b++)
                d->buffers[b] = at_end[b] |= d->buffers[b];
        }
    }
    return at;
}

const uint32_t *demand_find(const TileKernel *kernel, Arena *arena)
{
    Demand d = {kernel, ARENA_NEW(arena, uint32_t, kernel->statements.count),
                ARENA_NEW(arena, uint32_t, (TILE_MAX_LOOPS + 2) * kernel->buffers.count)};
    if (!d.statements || !d.buffers)
        return NULL;
    walk_back(&d, kernel->statements.count - 1 - tile_core_loops(kernel), 0);
    return d.statements;
}
