/* Demand: how much of each value a run needs, given its run-time lengths.
 *
 * A graph with lengths is right as it stands, at its padded sizes. This analysis is what makes it
 * cheap. It goes back from the outputs, and caps each value's indices as far as all its readers
 * allow. A kernel computes exactly the demand of what it stores, and ends each sum exactly where
 * demand_folded_length says. So it reads only what earlier kernels have written. */
#ifndef KILN_PASSES_DEMAND_H
#define KILN_PASSES_DEMAND_H

#include "ir/graph.h"

/* A length plus a number, or without a length just the number. Zeroed, it stands for none. */
typedef struct {
    LengthId length;
    int64_t offset;
} Reach;

static inline bool reach_equal(Reach a, Reach b)
{
    return a.length == b.length && a.offset == b.offset;
}

/* Of the row-major indices i, only those count for which i / stride % extent lies below the reach.
 * A reshape leaves that as it is. */
typedef struct {
    int64_t stride, extent;
    Reach reach;
} Cap;

/* A kernel has an axis for each cap and for what lies between them, so a value of higher rank has
 * none. */
enum { DEMAND_MAX_CAPS = 4, DEMAND_MAX_RANK = MAX_RANK - 2 * DEMAND_MAX_CAPS };

/* Its caps do not overlap. Once it is settled, each lies within one dimension. */
typedef struct {
    bool is_read;
    int count;
    Cap caps[DEMAND_MAX_CAPS];
} Demand;

/* One for each value, which the caller frees. NULL, with an error, when memory runs out. */
Demand *demand_of_values(const IrGraph *graph, Error *error);

/* The longest cap of a value that is just a length, and for an op that crosses chips holds for its
 * input too. Messages can end there. It is zeroed if there is none. */
Cap demand_rows(const IrGraph *graph, IrValue value, const Demand *demand);

/* Whether the demand on a mask or a limit leaves out all that it would fill. */
bool demand_spares_mask(const IrGraph *graph, const IrNode *mask, const Demand *demand);

/* The length from which on a reduction or a product meets only identities along a dimension of its
 * first input, or 0. It is never zero as the program runs. */
LengthId demand_folded_length(const IrGraph *graph, const IrNode *node, int dim);
/* The length from which on a gather reads no rows of its table, or 0. */
LengthId demand_table_length(const IrGraph *graph, const IrNode *gather);

#endif
