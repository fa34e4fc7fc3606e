/* Checks that each element of the state lies in one place of one core. Otherwise the host's copy of
 * the state could carry values between cores for nothing. */
#ifndef KILN_RUNTIME_WAFER_HOLDINGS_H
#define KILN_RUNTIME_WAFER_HOLDINGS_H

#include "runtime/wafer/order.h"

/* Starts zeroed. */
typedef struct {
    Arena arena;
    ARRAY(struct Holding) known;
    uint8_t *is_held; /* a bit for each byte of the state */
} Holdings;

/* Takes a `hold` that has pieces, and faults if it is at odds with an earlier one. */
bool holdings_add(Holdings *holdings, const Order *hold, Error *error);

static inline void holdings_free(Holdings *holdings)
{
    arena_free(&holdings->arena);
}

#endif
