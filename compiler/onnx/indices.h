/* What gathers and scatters share. */
#ifndef KILN_COMPILER_ONNX_INDICES_H
#define KILN_COMPILER_ONNX_INDICES_H

#include "ir/builder.h"

#define ONNX_INDEX_NOTE "An index that is out of range is an error."

/* Turns tuples [batch, count, depth] into offsets [batch, count, 1] along the axes of `x` from
 * `first` on. */
IrValue onnx_flatten_tuples(IrBuilder *b, IrValue tuples, IrValue x, int first);

#endif
