/* The slow paths of ring.h. */
#include "runtime/ring.h"

#include <stdlib.h>
#include <string.h>

bool ring_grow(Ring *ring, size_t size)
{
    int64_t capacity = max_i64(2 * ring->capacity, 8);
    char *items = malloc((size_t)capacity * size);
    if (!items)
        return false;
    for (int64_t i = 0; i < ring->count; i++)
        memcpy(items + (size_t)i * size, ring_at(ring, size, i), size);
    free(ring->items);
    *ring = (Ring){.items = items, .count = ring->count, .capacity = capacity};
    return true;
}

void ring_free(Ring *ring)
{
    free(ring->items);
    *ring = (Ring){0};
}
