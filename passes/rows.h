/* A message between chips is rows, of which it can leave out the last. So a tensor that has a
 * run-time length travels with that dimension first. */
#ifndef KILN_PASSES_ROWS_H
#define KILN_PASSES_ROWS_H

#include "ir/builder.h"
#include "passes/demand.h"
#include "targets/target.h"

/* The demands on a graph's values, which the caller frees. NULL if its messages are always whole,
 * or with an error. The target may be NULL. */
Demand *rows_find_demands(const IrGraph *graph, const Target *target, Error *error);

/* The cap whose places are the rows of a value that is sent in `parts`. It is zeroed if there is
 * none, or if the rows would be too short to read at the memory's speed. */
Cap rows_choose(const IrGraph *graph, IrValue value, const Demand *demands, int64_t parts);

/* Gives `x` two dimensions, of which the first is the cap's. */
IrValue rows_put_first(IrBuilder *b, IrValue x, Cap cap);
/* The reverse. */
IrValue rows_put_back(IrBuilder *b, IrValue rows, Cap cap, Shape shape);

#endif
