/* Moves part of each channel's range from a matmul's input into its weights (Xiao et al.,
 * "SmoothQuant"), so that a few large channels do not take all of an 8-bit grid. */
#ifndef KILN_PASSES_SMOOTHING_H
#define KILN_PASSES_SMOOTHING_H

#include "passes/ranges.h"

typedef struct {
    const float *factors; /* the input's channels are divided by these */
    double low, high;     /* of the input then */
} Smoothing;

/* `weights` are the constants [..., K, N] that multiply the input, whose range has K channels. */
bool smoothing_find(Smoothing *found, const ValueRange *range, const IrGraph *graph,
                    const IrValue *weights, int weight_count, Arena *arena, Error *error);

#endif
