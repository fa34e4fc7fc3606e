/* Narrows constants for the pass `precision`. */
#ifndef KILN_PASSES_PRECISION_CONSTANTS_H
#define KILN_PASSES_PRECISION_CONSTANTS_H

#include "ir/builder.h"

/* The recipe of the f32 constant `x` in `format`. No finite value becomes an infinity: one that
 * overflows f16 is an error, and the other formats, which have the exponents of f32, clamp it. */
IrValue precision_narrow_constant(IrBuilder *b, IrValue x, DType format);
/* Gives the same error if `x` is a weight that the device makes from its bytes. */
void precision_check_kept(IrBuilder *b, IrValue x, DType format);
/* And if it is one that a matmul scales as it reads it. */
void precision_check_scaled(IrBuilder *b, const IrNode *matmul, DType format);

#endif
