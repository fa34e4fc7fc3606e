/* The floats of 8 bits or fewer. */
#ifndef KILN_SUPPORT_MINIFLOAT_H
#define KILN_SUPPORT_MINIFLOAT_H

#include "support/dtype.h"

static inline bool dtype_is_minifloat(DType dtype)
{
    return dtype_is_float(dtype) && dtype_size(dtype) == 1;
}

/* Exact. */
double minifloat_decode(DType dtype, uint8_t bits);

/* Rounds to nearest even; f8e8m0, which has no fraction, rounds a tie up. What is too large becomes
 * infinity, or else NaN, or in f4e2m1, which has neither, the largest value. A NaN is 0 in f4e2m1.
 * f8e8m0 holds only positive numbers, and gives NaN for any other. */
uint8_t minifloat_encode(DType dtype, double value);

/* The largest finite value. */
double minifloat_largest(DType dtype);

#endif
