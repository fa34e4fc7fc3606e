/* What the passes and the backend agree on about a SIMT kernel, such as what it needs beyond its
 * buffers. The search leaves room for that, and the backend keeps within it. */
#ifndef KILN_PASSES_SIMT_NEEDS_H
#define KILN_PASSES_SIMT_NEEDS_H

#include "ir/tile.h"

enum {
    /* Lane registers for addresses and shuffled values. Besides, a thread has its place along each
     * dimension, and a product on the lanes has its operands for one k. */
    SIMT_WORKING_REGISTERS = 12,
    SIMT_SHUFFLED_VALUES = 4, /* that a reduction has in flight */
    SIMT_MOST_VALUES = 256,   /* that a thread has of one statement, whose code is unrolled */
};

static inline int64_t simt_working_registers(const Spread *spread)
{
    return SIMT_WORKING_REGISTERS + (spread->kind == SPREAD_LANES ? spread->shape.rank : 0);
}

/* How many loops make the grid. They are the kernel's first statements, and hold all the rest. */
static inline int simt_grid_depth(const TileKernel *kernel)
{
    const TileStatement *first = kernel->statements.items;
    int count = kernel->statements.count;
    return count && first->op == TILE_FOR && first->loop_kind == LOOP_BLOCKS &&
                   tile_loop_end(kernel, 0) == count - 1
               ? tile_innermost_loop(kernel, 0) + 1
               : 0;
}

/* A reduction over `dims` that spans several warps passes each thread's `results` through shared
 * memory. The areas are aligned as this rounds them. */
static inline int64_t simt_exchange_bytes(const Spread *spread, uint32_t dims, int64_t results,
                                          DType dtype, int64_t warp)
{
    if (spread_thread_bits(spread, dims) < warp)
        return 0;
    return round_up(spread_threads(spread, warp) * results * dtype_size(dtype), 8);
}

#endif
