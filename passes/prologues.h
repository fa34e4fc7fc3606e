/* Decides which elementwise kernels are better done by the product that reads them, on each tile
 * of the operand as it arrives. That saves storing the operand, but is repeated if the product goes
 * over it more than once. */
#ifndef KILN_PASSES_PROLOGUES_H
#define KILN_PASSES_PROLOGUES_H

#include "passes/estimate.h"

/* What the product that alone reads a value does. Zeroed for any other value. */
typedef struct {
    Work work;
    int operand, step_count;
    int64_t sum_bytes;
    IrValue root; /* of its kernel */
} PrologueReader;

/* Takes the kernels in the order of kernels_visit; `readers` has room for each value. Returns
 * CUT_NONE if this one should be a prologue, CUT_PROLOGUE if it could be, and otherwise
 * CUT_OPERAND. */
KernelCut prologue_decide(PrologueReader *readers, const Kernel *kernel, const IrGraph *graph,
                          const Target *target);

#endif
