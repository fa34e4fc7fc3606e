/* Keeps a product's largest input channels from magnifying the rounding of its weights. */
#ifndef KILN_PASSES_OUTLIERS_H
#define KILN_PASSES_OUTLIERS_H

#include "ir/builder.h"
#include "passes/pass.h"

/* For a product that quantizes only its weights: constants [K] that its input is to be divided by,
 * and its weights multiplied by. IR_NONE if no channel stands out. They come from calibration, or
 * else from the gains of a norm before it. */
IrValue outliers_find_factors(IrBuilder *b, const IrNode *product, const PassContext *context);

/* The mean of each channel of a product's input, as a constant [1, K], if it is a conv or most of
 * the input is that mean. Otherwise IR_NONE. What rounding the weights does to it can be added back
 * as a bias. */
IrValue outliers_find_mean(IrBuilder *b, const IrNode *product, const ValueRange *range,
                           const PassContext *context);

#endif
