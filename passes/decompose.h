/* The decompositions of scans, sorts and scatters, which need only maps, reductions and gathers. No
 * input is empty. */
#ifndef KILN_PASSES_DECOMPOSE_H
#define KILN_PASSES_DECOMPOSE_H

#include "ir/builder.h"

/* Up to so many pairs, comparing everything with everything in one kernel beats the many kernels of
 * a method that does less work. */
enum { DECOMPOSE_FEW_PAIRS = 1 << 22 };

IrValue decompose_scan(IrBuilder *b, const IrNode *node);
IrValue decompose_scatter(IrBuilder *b, const IrNode *node);
IrValue decompose_sort(IrBuilder *b, const IrNode *node);

/* As ir_sort, already decomposed unless it is constant. */
IrValue decompose_sorted(IrBuilder *b, IrValue x, int axis, int64_t count, bool descending);

#endif
