/* The constants that an earlier entry of a program has laid out, for a later one to use too. Two
 * are the same if their recipes are, down to the bytes of the model that they start from. */
#ifndef KILN_PASSES_SHARED_CONSTANTS_H
#define KILN_PASSES_SHARED_CONSTANTS_H

#include "ir/tile.h"

/* Starts zeroed. */
typedef struct {
    Arena arena;
    Table addresses;
    int64_t size_bytes;
} SharedConstants;

/* Takes those of a planned module. */
bool shared_constants_offer(SharedConstants *shared, const IrModule *module, Error *error);
/* Gives a module's constants their addresses: those of their equals, or else TILE_UNPLANNED. */
bool shared_constants_find(const SharedConstants *shared, IrModule *module, Error *error);

#endif
