/* The plan of an `mma`. */
#ifndef KILN_RUNTIME_SIMT_PRODUCT_H
#define KILN_RUNTIME_SIMT_PRODUCT_H

#include "runtime/simt/interpreter.h"

/* The work of some warps. Results are at offsets from the first warp's registers. */
typedef struct ProductPart {
    const struct ProductPart *next;
    Product product;
    int columns;
    Packing packing;  /* of `b`, without its source; it has no rows if `b` is read in place */
    Packing widening; /* the same for `a` */
} ProductPart;

typedef struct {
    bool is_usable;
    double points;
    AddressRange a, b;
    const ProductPart *parts;
    Borrower *borrower; /* NULL unless it is one part that packs nothing */
} ProductPlan;

bool product_has_kernel(const Interpreter *in, DType dtype);

/* There must be room for a plan. */
const ProductPlan *product_plan(Interpreter *in, const SimtTiles *tiles);

/* Turns the first two matrices into plain ones. For each that had to be decoded, it points `data`
 * at where that now lies. */
bool product_decode(Interpreter *in, SimtTiles *tiles, char **data, Error *error);

#endif
