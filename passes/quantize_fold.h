/* Requantization that takes in the arithmetic before it. */
#ifndef KILN_PASSES_QUANTIZE_FOLD_H
#define KILN_PASSES_QUANTIZE_FOLD_H

#include "passes/rewrite.h"

/* saturate(x * factor + zero) in `dtype`, where nothing else will read x. The factor is a positive
 * constant. Scales, biases and a residual add before it become one or two multiply-adds, and a
 * ReLU or a clip disappears if saturating does the same. */
IrValue quantize_folding(IrBuilder *b, IrValue x, IrValue factor, double zero, DType dtype,
                         const Rewriter *rewriter);

/* Makes one multiply-add of the scales, corrections and biases between a narrow product and `x`.
 * Gives `x` itself if it is anything else. */
IrValue quantize_fold_constants(IrBuilder *b, IrValue x, const Rewriter *rewriter);

#endif
