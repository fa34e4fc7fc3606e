/* Index maps: which element of a value each point of a kernel's loop nest reads.
 *
 * A map is pushed from a view's result to its input until it reaches a stored tensor. What is left
 * there is an offset, strides, valid ranges and a fill value: what a DMA engine can do. */
#ifndef KILN_PASSES_INDEX_MAP_H
#define KILN_PASSES_INDEX_MAP_H

#include "ir/graph.h"

/* offset + sum(steps[a] * index of axis a) */
typedef struct {
    int64_t offset;
    int64_t steps[MAX_RANK];
} Affine;

/* Axes that move along one dimension together, as a window's position and its tap do. `position`
 * has no offset, and its steps are not negative and have no common factor. No axis is in two
 * tracks of a map. Outside [low, high) the map reads its fill. */
typedef struct {
    Affine position;
    int64_t low, high;
} Track;

#define TRACK_UNBOUNDED (INT64_MAX / 4)

typedef struct {
    /* A flat map has one coordinate, the row-major index, whatever the value's rank. */
    bool is_flat;
    int rank, track_count;
    Affine coordinates[MAX_RANK];
    Track tracks[MAX_RANK];
    bool has_fill;
    Scalar fill;
} IndexMap;

uint32_t affine_axes(const Affine *affine);
uint32_t index_map_axes(const IndexMap *map);

/* Applies `change` to every expression of a map, as when the axes are renumbered. */
void index_map_visit(IndexMap *map, void (*change)(Affine *, const void *), const void *context);

void index_map_flatten(IndexMap *map, const Shape *shape);
/* Whether two maps of a value of this shape read the same elements. */
bool index_map_equal(const IndexMap *a, const IndexMap *b, const Shape *shape);

/* An axis that should become two, of which the inner has `inner` indices. */
typedef struct {
    int axis;
    int64_t inner;
} AxisSplit;

/* Gives a flat map a coordinate for each dimension of `shape`; `nest` holds the axes' extents.
 * Where that cannot be done the map stays as it was, and `split->inner` is not zero if that split
 * would help. */
bool index_map_unflatten(IndexMap *map, const Shape *shape, const Shape *nest, AxisSplit *split);

/* The map of an operand of `shape` in which sizes of 1 repeat. `map` is not flat. */
void index_map_repeat(IndexMap *map, const Shape *shape);

/* Turns the map of a view's result into that of its input, or leaves it and returns false. Only for
 * a reshape may it be flat. */
bool index_map_through_view(IndexMap *map, const IrGraph *graph, const IrNode *view);

#endif
