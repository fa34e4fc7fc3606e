/* The live blocks are kept in a sorted array. */
#include "passes/heap.h"

#include <string.h>

void heap_release_dead(Heap *heap, int kernel)
{
    int kept = 0;
    for (int i = 0; i < heap->count; i++) {
        if (heap->blocks[i].last_kernel >= kernel)
            heap->blocks[kept++] = heap->blocks[i];
    }
    heap->count = kept;
}

static int64_t gap_below(const Heap *heap, int index)
{
    return heap->blocks[index].start - (index ? heap->blocks[index - 1].end : heap->base);
}

int64_t heap_largest_gap(const Heap *heap)
{
    int64_t largest = 0;
    for (int i = 0; i < heap->count; i++)
        largest = max_i64(largest, gap_below(heap, i));
    return largest;
}

int64_t heap_allocate(Heap *heap, int64_t bytes, int last_kernel)
{
    int at = heap->count;
    int64_t tightest = INT64_MAX;
    for (int i = 0; i < heap->count; i++) {
        int64_t gap = gap_below(heap, i);
        if (gap >= bytes && gap < tightest)
            at = i, tightest = gap;
    }
    int64_t start = at ? heap->blocks[at - 1].end : heap->base;
    memmove(&heap->blocks[at + 1], &heap->blocks[at],
            (size_t)(heap->count++ - at) * sizeof(HeapBlock));
    heap->blocks[at] = (HeapBlock){start, start + bytes, last_kernel};
    heap->peak = max_i64(heap->peak, start + bytes);
    return start;
}
