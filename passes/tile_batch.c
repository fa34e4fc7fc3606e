#include "passes/tile_batch.h"

#include <stdlib.h>

#include "support/crew.h"

static void *search_some(void *context)
{
    TileBatch *batch = context;
    Finalists *finalists = malloc(sizeof *finalists);
    for (int i; finalists && (i = batch->next++) < batch->count;) {
        Error ignored = {0};
        const Contest *contest = &batch->items[i].contest;
        if (!monitor_is_cancelled(contest->context->monitor))
            tile_search(batch->chooser, finalists, contest,
                        &batch->chooser->choices.items[batch->items[i].choice], &ignored);
        error_clear(&ignored);
    }
    free(finalists);
    return NULL;
}

void tile_batch_finish(TileBatch *batch)
{
    if (batch->count)
        crew_work((int)min_i64(batch->items->contest.context->threads, batch->count), search_some,
                  batch);
    batch->count = 0;
    batch->next = 0;
}

bool tile_batch_add(TileBatch *batch, const Contest *contest, Error *error)
{
    TileChoice *choice = tile_find_choice(batch->chooser, contest->kernel, error);
    if (!choice || choice->is_taken || contest->meets_warmup)
        return choice != NULL;
    Kernel **kernel = &batch->items[batch->count].kernel;
    if (!*kernel && !(*kernel = ARENA_NEW(batch->chooser->arena, Kernel, 1)))
        return error_no_memory(error);
    **kernel = *contest->kernel;
    batch->items[batch->count].choice = (int)(choice - batch->chooser->choices.items);
    batch->items[batch->count].contest = *contest;
    batch->items[batch->count].contest.kernel = *kernel;
    choice->is_taken = true;
    batch->taken_forms++;
    if (++batch->count == TILE_BATCH_SIZE)
        tile_batch_finish(batch);
    return true;
}
