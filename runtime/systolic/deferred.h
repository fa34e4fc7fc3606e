/* Puts off the copy of a tile of weights into the scratchpad. Constants never change, so a product
 * can read them where they lie, and the copy is often overwritten
 * before anything else needs it. No value depends on this. */
#ifndef KILN_RUNTIME_SYSTOLIC_DEFERRED_H
#define KILN_RUNTIME_SYSTOLIC_DEFERRED_H

#include "runtime/host/host.h"
#include "runtime/systolic/command.h"

enum { DEFERRED_MAX = 16 };

/* Dense rows. The steps are in elements. */
typedef struct {
    char *to, *from;
    DType dtype;
    int64_t rows, columns, to_step, from_step;
    bool is_staged;
} DeferredCopy;

/* Starts zeroed. The oldest is first. */
typedef struct {
    int count;
    DeferredCopy copies[DEFERRED_MAX];
} Deferred;

/* Takes a tile command that has its data, just before it is computed. True if it was a copy that
 * has been put off. Otherwise all that it touches is up to date, or its view has been moved to the
 * constants. `staging_bytes` are those of the scratchpad. */
bool deferred_meet(Deferred *deferred, Host *host, Command *command, int64_t staging_bytes);

/* Makes every copy, but for those into staging memory if that is about to count as unwritten. */
void deferred_settle(Deferred *deferred, Host *host, bool drops_staged);

#endif
