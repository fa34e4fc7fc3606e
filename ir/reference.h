/* Plain loop nests over strided views, on which both interpreters stand. They share nothing with
 * the runtime's kernels but the scalar operations, so each checks the other. */
#ifndef KILN_IR_REFERENCE_H
#define KILN_IR_REFERENCE_H

#include "support/error.h"
#include "support/scalar.h"
#include "support/shape.h"

void reference_map(ScalarOp op, const Shape *shape, const View *result, const View *operands);
void reference_fill(const Shape *shape, const View *result, Scalar value);
void reference_iota(const Shape *shape, const View *result, int64_t start, const int64_t *steps);

/* These two fold along the dimensions in which the result's stride is zero. Unless `accumulate` is
 * set, they start from the identity. */
void reference_reduce(ScalarOp op, const Shape *shape, const View *result, const View *source,
                      bool accumulate);
void reference_contract(const Shape *shape, const View *result, const View *a, const View *b,
                        bool accumulate);

/* Writes the element of a factor for each point, before any conversion: the first two steps of
 * support/factors.h. `depth` has a bit for each summed dimension. `positions` may have no type. */
void reference_expand(const Shape *shape, uint32_t depth, const View *result, const View *values,
                      const View *positions);
/* As reference_contract, for the inputs of factors that have `extras`. */
bool reference_contract_factors(const Shape *shape, const View *result, const View *inputs,
                                unsigned extras, bool accumulate, Error *error);

/* Reads each element of `source` from index * `step` elements further on. */
bool reference_gather(const Shape *shape, const View *result, const View *source,
                      const View *indices, int64_t step, int64_t limit, Error *error);

/* The reverse: copies or folds each element of `source` into `result`, so many steps further on. */
bool reference_scatter(ScalarOp op, const Shape *shape, const View *result, const View *source,
                       const View *indices, int64_t step, int64_t limit, Error *error);

/* The last dimension is a table's rows from `first` on. Copies those that the indices name, and
 * leaves the other results as they are. */
bool reference_pick(const Shape *shape, const View *result, const View *table, const View *indices,
                    int64_t first, int64_t limit, Error *error);

#endif
