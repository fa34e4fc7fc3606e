#include "compiler/histogram.h"

#include <math.h>
#include <string.h>

enum { FINITE_BINS = 0x7f800000 >> HISTOGRAM_DROPPED_BITS, STEPS = 255, MSE_ROUNDS = 3 };

void histogram_add(Histogram *histogram, const float *values, int64_t count)
{
    float low = histogram->low, high = histogram->high;
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        histogram->counts[bits >> HISTOGRAM_DROPPED_BITS]++;
        float value = isfinite(values[i]) ? values[i] : 0;
        low = value < low ? value : low;
        high = value > high ? value : high;
    }
    histogram->low = low, histogram->high = high;
}

static double lower_edge(int bin)
{
    uint32_t bits = (uint32_t)bin << HISTOGRAM_DROPPED_BITS;
    float edge;
    memcpy(&edge, &bits, sizeof edge);
    return edge;
}

/* The values of one sign. */
typedef struct {
    const int64_t *counts;
    double peak;
} Side;

static double upper_edge(Side side, int bin)
{
    return fmin(lower_edge(bin + 1), side.peak);
}

static double count_from(Side side, int first)
{
    int64_t count = 0;
    for (int bin = first; bin < FINITE_BINS; bin++)
        count += side.counts[bin];
    return (double)count;
}

static double end_by_count(Side side, double clipped)
{
    for (int bin = FINITE_BINS - 1; bin > 0; bin--) {
        if ((clipped -= (double)side.counts[bin]) < 0)
            return upper_edge(side, bin);
    }
    return 0;
}

/* Moves one end inwards, with the sums of the clipped values and of their squares so far. Each of
 * the `rounded` values has the error of a uniform step. */
static double end_by_error(Side side, double other_end, double rounded)
{
    double count = 0, sum = 0, squares = 0, least = INFINITY, best = side.peak;
    for (int bin = FINITE_BINS - 1; bin > 0; bin--) {
        if (lower_edge(bin) > side.peak)
            continue;
        double end = upper_edge(side, bin), step = (end + other_end) / STEPS;
        double error = squares - 2 * end * sum + count * end * end + rounded * step * step / 12;
        if (error < least)
            least = error, best = end;
        double here = (double)side.counts[bin], middle = (lower_edge(bin) + end) / 2;
        count += here, sum += here * middle, squares += here * middle * middle;
    }
    return best;
}

void histogram_choose(const Histogram *histogram, RangeMethod method, double percentile, float *low,
                      float *high)
{
    Side sides[] = {{histogram->counts, histogram->high},
                    {histogram->counts + HISTOGRAM_SIDE, -histogram->low}};
    double ends[] = {sides[0].peak, sides[1].peak};
    if (method == RANGE_PERCENTILE) {
        double clipped = (count_from(sides[0], 0) + count_from(sides[1], 0)) * (100 - percentile);
        for (int s = 0; s < 2; s++)
            ends[s] = end_by_count(sides[s], clipped / 200);
    } else if (method == RANGE_MSE) {
        double rounded = count_from(sides[0], 1) + count_from(sides[1], 1); /* zero is exact */
        for (int turn = 0; turn < 2 * MSE_ROUNDS; turn++)
            ends[turn % 2] = end_by_error(sides[turn % 2], ends[1 - turn % 2], rounded);
    }
    bool is_empty = ends[0] + ends[1] == 0; /* nearly all the values are zero */
    *high = is_empty ? histogram->high : (float)ends[0];
    *low = is_empty ? histogram->low : (float)(0 - ends[1]);
}
