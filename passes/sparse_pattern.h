/* Tells whether a constant is 2:4 sparse, without evaluating its recipe. */
#ifndef KILN_PASSES_SPARSE_PATTERN_H
#define KILN_PASSES_SPARSE_PATTERN_H

#include "ir/builder.h"

/* Whether each aligned group of four along the axis is known to hold at least two zeros. */
bool sparse_has_pattern(const IrBuilder *b, IrValue constant, int axis);

#endif
