/* Sets of a rectangle's cores, as ranges of their coordinates. */
#ifndef KILN_RUNTIME_WAFER_CORES_H
#define KILN_RUNTIME_WAFER_CORES_H

#include "targets/wafer_isa.h"

/* Every box has all these dimensions. Those that its grid lacks run from 0 to 1. */
enum { GRID_RANK = WAFER_MAX_GRID_RANK };

typedef struct {
    int low[GRID_RANK], high[GRID_RANK];
} CoreBox;

CoreBox box_of_grid(const CoreGrid *grid);
int64_t box_cores(const CoreBox *box);
/* How many cores two boxes share. */
int64_t box_overlap(const CoreBox *a, const CoreBox *b);
/* The mask of the dimensions in which it has several cores. */
uint32_t box_wide_dims(const CoreBox *box);

static inline int box_size(const CoreBox *box, int dim)
{
    return box->high[dim] - box->low[dim];
}

static inline bool dims_have(uint32_t dims, int dim)
{
    return dims >> dim & 1;
}

/* Steps the coordinates in `dims` through a box in row-major order; false after the last. */
static inline bool box_next(const CoreBox *box, uint32_t dims, int *coordinates)
{
    for (; dims; dims ^= 1u << (31 - __builtin_clz(dims))) {
        int d = 31 - __builtin_clz(dims);
        if (++coordinates[d] < box->high[d])
            return true;
        coordinates[d] = box->low[d];
    }
    return false;
}

static inline CorePlace grid_core_at(const CoreGrid *grid, const int *coordinates)
{
    int number = 0;
    for (int d = 0; d < grid->rank; d++)
        number = number * grid->counts[d] + coordinates[d];
    return grid_place(grid, number);
}

/* These append "core (3, 4)" or "the 12 cores from (0, 0) to (3, 2)". */
void print_core(Text *text, CorePlace core);
void print_cores(Text *text, const CoreGrid *grid, const CoreBox *box);
void print_grid(Text *text, const CoreGrid *grid);

#endif
