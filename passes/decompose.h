/* The decompositions of scans, sorts and scatters, which need only maps, reductions and gathers. No
 * input is empty. */
#ifndef KILN_PASSES_DECOMPOSE_H
#define KILN_PASSES_DECOMPOSE_H

#include "ir/builder.h"

/* Up to `few_pairs`, everything is compared with everything, in place of the many kernels of a
 * method that does less work. */
IrValue decompose_scan(IrBuilder *b, const IrNode *node);
IrValue decompose_scatter(IrBuilder *b, const IrNode *node, int64_t few_pairs);
IrValue decompose_sort(IrBuilder *b, const IrNode *node, int64_t few_pairs);

/* As ir_sort, already decomposed unless it is constant. */
IrValue decompose_sorted(IrBuilder *b, IrValue x, int axis, int64_t count, bool descending,
                         int64_t few_pairs);

#endif
