/* An `mma`, as the lanes and the tensor cores both see it. Side 0 is a, which has the rows, and
 * side 1 is b, which has the columns. */
#ifndef KILN_RUNTIME_PRINTER_PRODUCTS_H
#define KILN_RUNTIME_PRINTER_PRODUCTS_H

#include "runtime/printer/fragments.h"

typedef struct {
    const IsaInstruction *instruction;
    Factors factors;
    Fragment fragment;
    Term accumulate;
    TileNest sides[SIDE_COUNT], depth; /* their tensors are the inputs of the factors */
    Term starts[FACTORS_MAX_INPUTS];
    bool is_clamped[SIDE_COUNT]; /* a line beyond the matrix could lie outside shared memory */
} Product;

/* Where a row of a or a column of b starts, in each input of that side. */
typedef struct {
    Term starts[FACTORS_MAX_INPUTS];
} ProductLine;

/* For a line beyond the matrix, it gives some place that can be read. A run of `run` lines from it
 * stays one. */
ProductLine product_line(Printer *p, const Product *product, int side, NestIndex index,
                         int64_t run);
/* The type that a side's elements have once they are read. */
DType product_type(const Product *product, int side);
/* The bits of an element in that type. `k` is the number of `point`. */
const char *product_element(Printer *p, const Product *product, int side, const ProductLine *line,
                            const NestPoint *point, Term k);

/* tensor_cores.c. Returns false, having printed nothing, if they cannot do the product. */
bool tensor_cores_print(Printer *p, const Product *product);

#endif
