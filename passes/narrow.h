/* Products of quantized operands, whose scales and zero points do not vary along the sum. */
#ifndef KILN_PASSES_NARROW_H
#define KILN_PASSES_NARROW_H

#include "ir/builder.h"

/* It stands for (q - zero) * scale. Those two have rank 0 or that of q, and may be IR_NONE. */
typedef struct {
    IrValue q, zero, scale;
} NarrowOperand;

/* What a matmul or a conv gives on these operands, in its own type. */
IrValue narrow_product(IrBuilder *b, const IrNode *node, NarrowOperand x, NarrowOperand y);

#endif
