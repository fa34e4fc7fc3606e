/* Fixed-point operations on numbers that the device computes. `result` is where the result is
 * expected, which decides its step. Sums and the scalars of rows are worked out in i64. */
#ifndef KILN_PASSES_FIXED_ARITHMETIC_H
#define KILN_PASSES_FIXED_ARITHMETIC_H

#include "passes/fixed/number.h"

Fixed fixed_multiply(FixedBuilder *f, Fixed x, Fixed y, Interval result);
Fixed fixed_divide(FixedBuilder *f, Fixed x, Fixed y, Interval result);
Fixed fixed_sum(FixedBuilder *f, Fixed x, uint32_t axes, Interval result);
Fixed fixed_sqrt(FixedBuilder *f, Fixed x);
Fixed fixed_norm(FixedBuilder *f, Fixed x, uint32_t axes, bool is_centred, double epsilon);

/* How many of the powers 1, 2^stride, 2^(2 stride) ... each i64 reaches. */
IrValue fixed_count_powers(IrBuilder *b, IrValue x, int stride);

#endif
