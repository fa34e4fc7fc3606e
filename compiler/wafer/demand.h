/* Which cores must carry out each statement. Of the cores that share a reduction, only the last has
 * the result at first, and what follows from that alone is left to it. */
#ifndef KILN_COMPILER_WAFER_DEMAND_H
#define KILN_COMPILER_WAFER_DEMAND_H

#include "ir/tile.h"

/* For each statement, the loops over cores in all of whose turns its result is needed; of the
 * others, only in the last. NULL when memory runs out. */
const uint32_t *demand_find(const TileKernel *kernel, Arena *arena);

/* That of a store: the loops along which it writes different elements. */
uint32_t demand_of_store(const TileKernel *kernel, const TileStatement *store);

#endif
