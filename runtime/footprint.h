/* The bytes that a strided tensor touches over a loop nest, as equal contiguous runs. */
#ifndef KILN_RUNTIME_FOOTPRINT_H
#define KILN_RUNTIME_FOOTPRINT_H

#include "support/shape.h"

/* A run starts at `address` + sum(index[d] * steps[d]) for each index of `runs`. */
typedef struct {
    int64_t address, run_bytes;
    Shape runs;
    int64_t steps[MAX_RANK]; /* in bytes, positive and descending */
    /* Whether points of the nest that share an element were merged. Runs may overlap all the same,
     * where strides are not multiples of one another. */
    bool has_repeats;
} Footprint;

/* The nest is not empty, and lies within a memory. */
void footprint_find(Footprint *footprint, int64_t address, const View *view, const Shape *shape);

/* One past the last byte. */
int64_t footprint_end(const Footprint *footprint);

/* Whether they differ at most in their address and the length of a run. */
bool footprints_step_alike(const Footprint *a, const Footprint *b);

/* Shadows keep a bit for each byte, in blocks. */
enum { FOOTPRINT_BLOCK_BYTES = 64 };

/* The bits of the bytes from `address` to `end` that lie in the block of `address`. */
static inline uint64_t footprint_bytes_in_block(int64_t address, int64_t end)
{
    uint64_t ones = low_bits(min_i64(end - address, FOOTPRINT_BLOCK_BYTES));
    return ones << (address & (FOOTPRINT_BLOCK_BYTES - 1));
}

static inline int64_t footprint_next_block(int64_t address)
{
    return (address | (FOOTPRINT_BLOCK_BYTES - 1)) + 1;
}

static inline int64_t footprint_first_address(int64_t block, uint64_t bytes)
{
    return block * FOOTPRINT_BLOCK_BYTES + __builtin_ctzll(bytes);
}

/* Visits the blocks that a footprint touches until `visit` returns false. Short runs in one block
 * are visited together, unless they overlap. It is inline so that `visit` can be. */
static inline bool
footprint_visit_blocks(const Footprint *footprint,
                       bool (*visit)(void *context, int64_t block, uint64_t bytes), void *context)
{
    const Shape *runs = &footprint->runs;
    int64_t index[MAX_RANK] = {0}, block = footprint->address / FOOTPRINT_BLOCK_BYTES;
    uint64_t gathered = 0;
    do {
        int64_t address = footprint->address + strided_offset(footprint->steps, runs->rank, index);
        for (int64_t end = address + footprint->run_bytes; address < end;
             address = footprint_next_block(address)) {
            uint64_t bytes = footprint_bytes_in_block(address, end);
            if (address / FOOTPRINT_BLOCK_BYTES != block || (bytes & gathered)) {
                if (!visit(context, block, gathered))
                    return false;
                block = address / FOOTPRINT_BLOCK_BYTES;
                gathered = 0;
            }
            gathered |= bytes;
        }
    } while (shape_next(runs, runs->rank, index));
    return visit(context, block, gathered);
}

#endif
