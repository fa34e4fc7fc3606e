/* The floats of 8 bits or fewer. */
#ifndef KILN_SUPPORT_MINIFLOAT_H
#define KILN_SUPPORT_MINIFLOAT_H

#include "support/dtype.h"

static inline bool dtype_is_minifloat(DType dtype)
{
    return dtype_is_float(dtype) && dtype_size(dtype) == 1;
}

/* A code is the bits below the sign, which rise with the magnitude. */
typedef struct {
    int fraction_bits, bias;
    int sign;              /* its bit, if there is one */
    int largest, overflow; /* codes: of the largest finite value, and of what is beyond it */
    int nan;               /* where it is the sign bit alone, there is no -0 */
} MinifloatFormat;

/* The table is here so that vector code for one format can fold its row. */
// clang-format off
static const MinifloatFormat minifloat_formats[DTYPE_LIMIT] = {
    [DTYPE_F8E4M3FN]   = {3,   7, 0x80, 0x7e, 0x7f, 0x7f},
    [DTYPE_F8E4M3FNUZ] = {3,   8, 0x80, 0x7f, 0x80, 0x80},
    [DTYPE_F8E5M2]     = {2,  15, 0x80, 0x7b, 0x7c, 0x7e},
    [DTYPE_F8E5M2FNUZ] = {2,  16, 0x80, 0x7f, 0x80, 0x80},
    [DTYPE_F4E2M1]     = {1,   1, 0x08, 0x07, 0x07, 0x00},
    [DTYPE_F8E8M0]     = {0, 127, 0x00, 0xfe, 0xff, 0xff},
};
// clang-format on

/* Exact. */
double minifloat_decode(DType dtype, uint8_t bits);

/* Rounds to nearest even; f8e8m0, which has no fraction, rounds a tie up. What is too large becomes
 * infinity, or else NaN, or in f4e2m1, which has neither, the largest value. A NaN is 0 in f4e2m1.
 * f8e8m0 holds only positive numbers, and gives NaN for any other. */
uint8_t minifloat_encode(DType dtype, double value);

/* The largest finite value. */
double minifloat_largest(DType dtype);

#endif
