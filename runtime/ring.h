/* A first-in, first-out queue that grows. Its items are all of one type, which the macros take. */
#ifndef KILN_RUNTIME_RING_H
#define KILN_RUNTIME_RING_H

#include "support/base.h"

/* Starts zeroed. Growth moves the items. */
typedef struct {
    char *items;
    int64_t first, count, capacity; /* the capacity is a power of two */
} Ring;

/* The item `index` places behind the oldest. */
#define RING_AT(ring, type, index) ((type *)ring_at(ring, sizeof(type), index))
/* A new last item for the caller to fill in, or NULL when memory runs out. */
#define RING_PUSH(ring, type) ((type *)ring_push(ring, sizeof(type)))

bool ring_grow(Ring *ring, size_t size);
void ring_free(Ring *ring);

static inline void *ring_at(const Ring *ring, size_t size, int64_t index)
{
    return ring->items + (size_t)((ring->first + index) & (ring->capacity - 1)) * size;
}

static inline void *ring_push(Ring *ring, size_t size)
{
    if (ring->count == ring->capacity && !ring_grow(ring, size))
        return NULL;
    return ring_at(ring, size, ring->count++);
}

/* Drops the oldest item, which stays readable until the next push. */
static inline void ring_pop(Ring *ring)
{
    ring->first = (ring->first + 1) & (ring->capacity - 1);
    ring->count--;
}

#endif
