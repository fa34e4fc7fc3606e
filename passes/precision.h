/* What lowering precision may be expected to do to a model's results. */
#ifndef KILN_PASSES_PRECISION_H
#define KILN_PASSES_PRECISION_H

#include "passes/pass.h"

/* The type that a product's f32 operands are rounded to, or DTYPE_NONE. In a product that was to be
 * quantized, those are what `quantize` has left. */
DType precision_rounding(const PassContext *context, const IrGraph *graph, const IrNode *node);

/* Rounds the operands and the result of each such product, and leaves all types as they are. It
 * shares with the pass only which products those are, so that it can be the measure of that. */
bool precision_imitate(IrGraph *graph, const PassContext *context, Error *error);

#endif
