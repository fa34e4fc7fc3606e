/* host_reduce and host_contract, an element at a time. */
#ifndef KILN_TESTS_HOST_REFERENCE_H
#define KILN_TESTS_HOST_REFERENCE_H

#include "runtime/host/host.h"

/* Declares `index` and takes it through a shape, which may be empty. */
#define FOR_EACH_INDEX(index, shape)                                                        \
    for (int64_t index[MAX_RANK] = {0}, more_##index = shape_elements(shape); more_##index; \
         more_##index = shape_next(shape, (shape)->rank, index))

void reference_reduce(ScalarOp op, const Shape *shape, const View *result, const View *source,
                      bool accumulate);
void reference_contract(const Shape *shape, const View *result, const View *a, const View *b,
                        bool accumulate, HostSums sums);

#endif
