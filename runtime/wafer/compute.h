/* An order's arithmetic, on the host's kernels. */
#ifndef KILN_RUNTIME_WAFER_COMPUTE_H
#define KILN_RUNTIME_WAFER_COMPUTE_H

#include "runtime/wafer/sheet.h"

/* `sheets` are the result and then the operands. A `reduce` has its result as an operand too, and a
 * `multicast` is a copy. Only a pick can fail. */
bool compute_order(Host *host, const Order *order, uint32_t dims, const Sheet *sheets, int count,
                   Error *error);

#endif
