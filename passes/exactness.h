/* Finds the values that lowering precision must leave as they are, for all but products. */
#ifndef KILN_PASSES_EXACTNESS_H
#define KILN_PASSES_EXACTNESS_H

#include "ir/graph.h"

typedef struct {
    /* It has to be stored wide anyway, as an input or an output is; or it is sensitive; or it is a
     * logit, where exp turns an absolute error into a relative one and masks are huge. */
    bool is_exact;
    bool is_logit; /* a softmax reads it, perhaps through sums, choices and views */
} Exactness;

/* One for each value. NULL when memory runs out. */
Exactness *exactness_find(const IrGraph *graph, Arena *arena);

#endif
