/* Decides whether a result agrees with the interpreter's. */
#ifndef KILN_IR_COMPARE_H
#define KILN_IR_COMPARE_H

#include "support/shape.h"

typedef struct {
    int64_t mismatches, first_mismatch;
    double largest_error, largest_value; /* among the finite elements */
} Comparison;

/* The tensors have one type and shape. Integers, infinities and NaNs must be equal. Sums round
 * differently in different orders, so other floats may differ by 1e-3 of their value, plus 1e-4 of
 * the tensor's largest, plus 1e-6. For f16 and bf16 the first two are each two units in the last
 * place. */
Comparison compare_tensors(const Tensor *got, const Tensor *expected);

#endif
