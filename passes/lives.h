/* When the tensors of a tiled program need their places. */
#ifndef KILN_PASSES_LIVES_H
#define KILN_PASSES_LIVES_H

#include "ir/tile.h"

/* From the first kernel that touches a tensor to the last, and through any loop that it enters or
 * leaves. */
typedef struct {
    int tensor, first, last;
} Life;

typedef struct {
    Life *items; /* in the order in which they start; NULL when memory runs out */
    int count;
} Lives;

/* Of the tensors of one kind that any kernel touches. */
Lives lives_find(const TileProgram *program, TileTensorKind kind, Arena *arena);

#endif
