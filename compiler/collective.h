/* A bare collective that stands in for a model. Its input x and its output y are the chips'
 * vectors, end to end. */
#ifndef KILN_COMPILER_COLLECTIVE_H
#define KILN_COMPILER_COLLECTIVE_H

#include "ir/collective.h"

typedef struct {
    const char *name; /* without the algorithm */
    IrOp op;
    Algorithm algorithm;
    int chips;
    DType dtype;
    int64_t elements; /* of the larger of a chip's input and output */
} Collective;

/* Takes a name such as "all-reduce" or "all-reduce:ring". */
bool collective_find(Collective *collective, const char *word, Error *error);
/* For one that has all but its `elements`. */
bool collective_set_bytes(Collective *collective, int64_t bytes, Error *error);
IrGraph *collective_graph(const Collective *collective, Error *error);

#endif
