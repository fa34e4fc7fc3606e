/* Which core sends each element of a channel's message, and so who talks to whom. */
#ifndef KILN_RUNTIME_WAFER_ROSTER_H
#define KILN_RUNTIME_WAFER_ROSTER_H

#include "runtime/wafer/conductor.h"

typedef struct Roster Roster;

/* Faults if two cores send one element. The roster is freed with free(). */
Roster *roster_create(const Conductor *conductor, const Channel *channel, Error *error);

/* Called for each run of a tile's elements that one core sends. That is named by its index in the
 * logical mesh. */
typedef void RunVisitor(void *context, int sender, int64_t elements);

/* Goes through the elements that a tile of a receive wants, and faults if no core sends one.
 * `visit` may be NULL. */
bool roster_trace(const Roster *roster, const Order *order, const CoreTile *tile, RunVisitor *visit,
                  void *context, Error *error);

#endif
