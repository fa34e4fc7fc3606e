/* Elements of 4 or 2 bits, several to a byte along one axis, in ordinary ops. */
#ifndef KILN_PASSES_PACKING_H
#define KILN_PASSES_PACKING_H

#include "ir/builder.h"

/* `x` as [what lies before the axis, runs along it, `run`, what lies after]. */
Shape packing_runs(Shape shape, int axis, int64_t run);

/* The axis holds whole bytes. Each leaves a type alone that it does not apply to. */
IrValue packing_pack(IrBuilder *b, IrValue x, int axis);
IrValue packing_unpack(IrBuilder *b, IrValue x, int axis);

#endif
