/* The loop nests of tile instructions, and where their points lie in tensors. */
#ifndef KILN_RUNTIME_PRINTER_NESTS_H
#define KILN_RUNTIME_PRINTER_NESTS_H

#include "runtime/printer/printer.h"

typedef struct {
    Term size;
    Term strides[FACTORS_MAX_INPUTS]; /* in bytes, of each tensor */
    bool is_padded;
    Term low, high;
} NestDim;

typedef struct {
    int rank, tensor_count;
    NestDim dims[MAX_RANK];
} TileNest;

/* The number of a point in row-major order, as the sum of two parts. Where the second cannot carry
 * out of the last dimension it stays apart, so that it is worked out once for many points. */
typedef struct {
    Term base, small;
} NestIndex;

typedef struct {
    Term at[MAX_RANK];
} NestPoint;

void tile_nest_start(Printer *p, TileNest *nest, const IsaOperand *sizes);
/* Gives tensor number `index` its strides, from the operand's `first` on. Until then they are 0. */
void tile_nest_add(Printer *p, TileNest *nest, int index, const IsaOperand *tensor, int first);
/* Drops and joins dimensions, keeping the order of the points. At least one is left. */
void tile_nest_simplify(Printer *p, TileNest *nest);

static inline const NestDim *tile_nest_last(const TileNest *nest)
{
    return &nest->dims[nest->rank - 1];
}

Term tile_nest_count(Printer *p, const TileNest *nest);
/* The first dimension goes on beyond its size. */
NestPoint tile_nest_locate(Printer *p, const TileNest *nest, NestIndex index);
/* Adds a point's offset in a tensor to `start`. */
Term tile_nest_offset(Printer *p, const TileNest *nest, int tensor, const NestPoint *point,
                      Term start);
/* Whether all of a tensor's strides but the last are multiples of `bytes`. */
bool tile_nest_rows_align(const TileNest *nest, int tensor, int64_t bytes);
static inline bool tile_nest_aligns(const TileNest *nest, int tensor, int64_t bytes)
{
    return tile_nest_rows_align(nest, tensor, bytes) &&
           term_is_aligned(tile_nest_last(nest)->strides[tensor], bytes);
}

/* Whether each `count` points, from a multiple of that on, are adjacent elements of `size` bytes
 * that start at a multiple of their whole size. The last run of a single dimension may be short. */
bool tile_nest_has_runs(const TileNest *nest, int tensor, int64_t count, int64_t size);

static inline Term nest_index_sum(Printer *p, NestIndex index)
{
    return term_add(&p->w, index.base, index.small);
}

#endif
