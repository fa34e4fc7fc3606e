/* How the threads of a block share a tile that lies in their registers.
 *
 * A kernel has one spread, so its buffers in registers all line up, and an elementwise statement
 * needs no traffic between threads. A buffer that lacks a dimension is repeated along it. */
#ifndef KILN_IR_SPREAD_H
#define KILN_IR_SPREAD_H

#include "support/shape.h"

typedef enum { SPREAD_NONE, SPREAD_LANES, SPREAD_FRAGMENTS } SpreadKind;
typedef enum { SIDE_ROWS, SIDE_COLUMNS, SIDE_COUNT } MatrixSide;

/* Ends in NULL. */
extern const char *const spread_kind_names[];

typedef struct {
    SpreadKind kind;
    Shape shape; /* of a whole tile; statements that use registers have these dimensions */

    /* Lanes. Along each dimension, `threads` threads take `runs` elements each in turn, as often as
     * it takes. Both are powers of two, and the last dimension's threads are adjacent. */
    int64_t threads[MAX_RANK], runs[MAX_RANK];

    /* Fragments. The first dimensions are flattened into a matrix's rows and the next into its
     * columns, `ranks` of each; the rest are summed. A grid of `warps` holds a `fragment` each. */
    int64_t ranks[SIDE_COUNT], warps[SIDE_COUNT], fragment[SIDE_COUNT];
    /* An operand has one side and the summed dimensions. The warps that share its side each hold
     * so much of those. They are 0 if no operand lies in registers. */
    int64_t depths[SIDE_COUNT];
} Spread;

/* What is wrong with a spread, or NULL. The functions below take a sound one. */
const char *spread_problem(const Spread *spread);
/* Whether a buffer of this shape can lie in registers. */
bool spread_holds(const Spread *spread, const Shape *shape);

int64_t spread_threads(const Spread *spread, int64_t warp);

/* On lanes: how many elements a thread has along a dimension, */
static inline int64_t spread_values_along(const Spread *spread, int dim)
{
    return ceil_div(spread->shape.dims[dim], spread->threads[dim] * spread->runs[dim]) *
           spread->runs[dim];
}

/* and how far one of them lies past its first. */
static inline int64_t spread_offset(const Spread *spread, int dim, int64_t value)
{
    int64_t run = spread->runs[dim];
    return value / run * spread->threads[dim] * run + value % run;
}

static inline bool spread_has_operands(const Spread *spread)
{
    return spread->depths[SIDE_ROWS] || spread->depths[SIDE_COLUMNS];
}

/* Masks of a product's dimensions. */
typedef struct {
    uint32_t rows, columns, depth;
} MatrixDims;

/* In fragments: the spread's own dimensions, */
MatrixDims spread_sides(const Spread *spread);
/* the side of the operand that has the dimensions in `dims`, or SIDE_COUNT for the results, */
MatrixSide spread_operand(const Spread *spread, uint32_t dims);
/* and the rows and columns that a warp has of either. */
void spread_fragment(const Spread *spread, MatrixSide operand, int64_t *sizes);

/* How many elements a thread has of a tile with the dimensions in the mask `dims`. */
int64_t spread_values(const Spread *spread, uint32_t dims, int64_t warp);
/* On lanes: the bits of a thread's index that give its place along the dimensions in `dims`. */
uint32_t spread_thread_bits(const Spread *spread, uint32_t dims);

#endif
