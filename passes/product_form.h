/* How a kernel walks a matmul whose inputs differ in their number of elements along K. That becomes
 * several axes, such as [blocks, bytes in a block, elements in a byte], and each input follows only
 * the first few. */
#ifndef KILN_PASSES_PRODUCT_FORM_H
#define KILN_PASSES_PRODUCT_FORM_H

#include "ir/builder.h"
#include "ir/factors.h"

enum { PRODUCT_MAX_AXES = FACTORS_MAX_INPUTS + 2 };

typedef struct {
    Factors factors; /* its block is the grain that no tile may split */
    unsigned extras;
    /* For each of the factors' inputs: the node's, and the k that one of its elements serves. */
    int inputs[FACTORS_MAX_INPUTS];
    int64_t spans[FACTORS_MAX_INPUTS];
    /* Axis i, counted from the innermost, goes in steps of steps[i] up to steps[i + 1]. */
    int axis_count;
    int64_t steps[PRODUCT_MAX_AXES + 1];
} ProductForm;

/* False if no instruction takes the product as it stands. */
bool product_find_form(ProductForm *form, const IrGraph *graph, const IrNode *matmul);

/* For the patches of a conv, the longest run of K that is one dimension of theirs; otherwise 0. */
int64_t product_patch_run(const IrBuilder *b, IrValue x);

#endif
