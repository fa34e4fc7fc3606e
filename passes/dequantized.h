/* Finds the narrow values, zero points and scales that a tensor of reals is made from. */
#ifndef KILN_PASSES_DEQUANTIZED_H
#define KILN_PASSES_DEQUANTIZED_H

#include "ir/builder.h"

/* The zero point and the scale have rank 0 or that of q, and may be IR_NONE. Each of their sizes is
 * q's or 1, but along `axis` one element serves a `block`, if that is above 1. The zero point has
 * the type of q where it can. */
typedef struct {
    IrValue q, zero, scale;
    int axis;
    int64_t block;
} Dequantized;

/* Matches (cast(q) - z) * s in f32, or cast(q) - z in i32, under views and perhaps a rounding to a
 * narrower float. It emits those views for what it finds. */
bool dequantized_match(IrBuilder *b, IrValue x, Dequantized *found);

#endif
