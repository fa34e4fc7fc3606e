/* Addresses for things that live from one kernel to a later one. Each takes the smallest gap that
 * it fits. */
#ifndef KILN_PASSES_HEAP_H
#define KILN_PASSES_HEAP_H

#include "support/base.h"

typedef struct {
    int64_t start, end;
    int last_kernel;
} HeapBlock;

typedef struct {
    HeapBlock *blocks; /* the live ones, by address; the caller gives room for all */
    int count;
    int64_t base, peak;
} Heap;

/* Frees the blocks whose last kernel comes before this one. */
void heap_release_dead(Heap *heap, int kernel);
int64_t heap_allocate(Heap *heap, int64_t bytes, int last_kernel);
/* The most that fits below the last live block. */
int64_t heap_largest_gap(const Heap *heap);

/* The end of the last live block. */
static inline int64_t heap_top(const Heap *heap)
{
    return heap->count ? heap->blocks[heap->count - 1].end : heap->base;
}

#endif
