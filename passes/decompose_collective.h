/* Turns one op that crosses chips into exchanges and ordinary additions. */
#ifndef KILN_PASSES_DECOMPOSE_COLLECTIVE_H
#define KILN_PASSES_DECOMPOSE_COLLECTIVE_H

#include "passes/collective_plan.h"

/* Chunks start at multiples of this, which keeps them aligned to bursts. */
enum { CHUNK_ELEMENTS = 64 };

typedef struct {
    CollectivePlan plan; /* unless it is a `part` or a `shift` */
    int64_t rows;        /* the op is carried out in each of so many rows of its input */
    /* Of an all-reduce: the type that the sums are rounded to before they are passed round; and if
     * the plan is fed, the matmul of weights whose rows the input is. */
    DType gathered;
    const IrNode *product;
} CollectiveForm;

/* The result has `shape`, and the type of `x`. */
IrValue decompose_collective(IrBuilder *b, const IrNode *node, IrValue x, Shape shape,
                             const CollectiveForm *form);

#endif
