/* The parts of the pass `quantize`. Each rewrites the products that have one kind of precision. */
#ifndef KILN_PASSES_QUANTIZE_H
#define KILN_PASSES_QUANTIZE_H

#include "ir/builder.h"
#include "passes/pass.h"

/* Computes in f32 what the graph computes in other floats. Inputs and outputs keep their types. */
bool quantize_widen(IrGraph *graph, Error *error);

bool quantize_scaled(IrGraph *graph, Precision precision, const PassContext *context, Error *error);
bool quantize_blocked(IrGraph *graph, const PassContext *context, Error *error);

/* Whether a matrix unit would have to convert a scaled format, so that only weights are in it. */
bool quantize_is_for_weights(const Target *target, Precision precision);

/* Whether it is a product of two plain floats. */
bool quantize_is_candidate(const IrGraph *graph, const IrNode *node);

/* The axes along which a product sums one of its operands. */
uint32_t quantize_summed_axes(const IrNode *product, int operand);

static inline double quantize_largest(DType dtype)
{
    return scalar_to_double(scalar_highest(dtype));
}

/* The largest magnitudes along `axes`. */
IrValue quantize_peaks(IrBuilder *b, IrValue x, uint32_t axes);

/* The scale that takes the largest magnitude along `axes` to the largest value of `dtype`. That of
 * all zeros is 1. */
IrValue quantize_symmetric_scale(IrBuilder *b, IrValue x, uint32_t axes, DType dtype);

#endif
