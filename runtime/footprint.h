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

#endif
