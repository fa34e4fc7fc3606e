/* Exchanges in a tiled program: where each is waited for, and what a mesh needs for them. */
#ifndef KILN_PASSES_AWAITS_H
#define KILN_PASSES_AWAITS_H

#include "ir/tile.h"

/* Gives each exchange an await. If they `overlap` later kernels, that stands before the first to
 * need it, or at the edge of a region. False when memory runs out. */
bool awaits_insert(TileProgram *program, bool overlap, Arena *arena);

/* On a mesh, gives the temporaries that cross links a place each in the host's memory from `start`
 * on, and returns their end. */
int64_t awaits_place_in_host(TileProgram *program, int64_t start);

#endif
