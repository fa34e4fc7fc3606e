/* Searches for the tiles of several forms of kernel side by side, ahead of their turns. A search
 * depends only on the first kernel of its form, so no choice depends on the threads. One that fails
 * is left to its turn, which then meets the error. */
#ifndef KILN_PASSES_TILE_BATCH_H
#define KILN_PASSES_TILE_BATCH_H

#include <stdatomic.h>

#include "passes/tile_choice.h"

enum { TILE_BATCH_SIZE = 32 };

/* Starts zeroed but for its chooser, which has been told what to expect. */
typedef struct {
    TileChooser *chooser;
    int count, taken_forms;
    atomic_int next;
    struct {
        int choice;
        Contest contest;
        Kernel *kernel;
    } items[TILE_BATCH_SIZE];
} TileBatch;

/* Takes a kernel in its turn, unless its form has come before. The contest's tensors must last. */
bool tile_batch_add(TileBatch *batch, const Contest *contest, Error *error);
void tile_batch_finish(TileBatch *batch);

#endif
