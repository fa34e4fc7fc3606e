/* Chooses what a run that traps NaNs and infinities looks at. */
#ifndef KILN_PASSES_WATCHES_H
#define KILN_PASSES_WATCHES_H

#include "ir/graph.h"

/* Sets `watch` in the nodes of a decomposed graph. That of an input names the input. */
bool watches_find(IrGraph *graph, Error *error);

#endif
