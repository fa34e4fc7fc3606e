/* Builds a graph afresh, for the passes that replace many nodes at once and so cannot be rules
 * (rewrite.h). The old nodes stay as they were, to be read until the end. */
#ifndef KILN_PASSES_REBUILD_H
#define KILN_PASSES_REBUILD_H

#include "ir/builder.h"

typedef struct {
    IrBuilder b;
    IrNode **old;
    int old_count;
    IrValue *values;        /* the new value of each old one, or IR_NONE so far */
    IrValue next_constant;  /* all the old ones before it have been copied */
    ARRAY(IrValue) scratch; /* the inputs of the node in hand */
} Rebuild;

/* Empties the graph. */
bool rebuild_start(Rebuild *r, IrGraph *graph, Error *error);
/* The new value of an old one. That of a constant can be had before its turn. */
IrValue rebuild_value(Rebuild *r, IrValue old);
/* Copies an old node, unless it has a new value already. */
void rebuild_copy(Rebuild *r, IrValue old);
/* Moves the outputs to their new values, and drops what is dead. */
bool rebuild_finish(Rebuild *r);

#endif
