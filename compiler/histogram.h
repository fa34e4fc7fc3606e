/* Counts a tensor's values, and chooses a range for them.
 *
 * A bin is the top bits of an f32, so bins are about 2% wide at any magnitude and one pass over the
 * samples suffices. Infinities and NaNs, such as those of masks, are not counted. */
#ifndef KILN_COMPILER_HISTOGRAM_H
#define KILN_COMPILER_HISTOGRAM_H

#include "support/base.h"

typedef enum { RANGE_AUTO, RANGE_MIN_MAX, RANGE_PERCENTILE, RANGE_MSE } RangeMethod;

enum { HISTOGRAM_DROPPED_BITS = 18, HISTOGRAM_SIDE = 1 << (31 - HISTOGRAM_DROPPED_BITS) };

/* Starts zeroed, and so always covers 0. */
typedef struct {
    float low, high;
    int64_t counts[2 * HISTOGRAM_SIDE]; /* by magnitude: the positive, then the negative */
} Histogram;

void histogram_add(Histogram *histogram, const float *values, int64_t count);

/* RANGE_PERCENTILE keeps `percentile` percent of the values, and leaves half of the rest on either
 * side. RANGE_MSE has the least squared error of clipping and of rounding to 8 bits together. */
void histogram_choose(const Histogram *histogram, RangeMethod method, double percentile, float *low,
                      float *high);

#endif
