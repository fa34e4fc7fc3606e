/* Finds the quantization that a value comes from or goes into, to tell which elements it clips. */
#ifndef KILN_IR_QUANTIZED_RANGE_H
#define KILN_IR_QUANTIZED_RANGE_H

#include "ir/builder.h"

/* The real numbers at the ends of a quantized tensor's range, and between neighbours in it. */
typedef struct {
    double low, high, step;
} IrRange;

/* One for all elements, or one for each place along the last axis; or none. */
typedef struct {
    int64_t count;
    const IrRange *items;
} IrRanges;

/* For each value, a quantization of it or of a view of it, or IR_NONE. NULL on failure. */
const IrValue *ir_find_quantizers(IrBuilder *b);
/* Of a value that is a dequantized tensor, or else has one of `quantizers`. */
IrRanges ir_quantized_ranges(IrBuilder *b, IrValue value, const IrValue *quantizers);

/* The float that a quantized or dequantized value was converted from, in the units of its type. */
typedef struct {
    IrValue value;
    double low, high;
    double zero; /* the zero point in it, if that is one known number; otherwise 0 */
} IrUnclipped;

bool ir_find_unclipped(IrBuilder *b, IrValue value, IrUnclipped *found);

#endif
