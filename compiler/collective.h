/* A bare collective that stands in for a model. Its input x and its output y are the chips'
 * vectors, end to end. */
#ifndef KILN_COMPILER_COLLECTIVE_H
#define KILN_COMPILER_COLLECTIVE_H

#include "ir/collective.h"

typedef struct {
    IrOp op;
    Algorithm algorithm;
    int chips;
    DType dtype;
    int64_t elements; /* of the larger of a chip's input and output */
} Collective;

IrGraph *collective_graph(const Collective *collective, const char *name, Error *error);

#endif
