/* A kernel's ladders, and the tiling that is being tried on them. tiling_search.c climbs them, and
 * tiling_neighbours.c looks between their rungs. */
#ifndef KILN_PASSES_TILING_LADDERS_H
#define KILN_PASSES_TILING_LADDERS_H

#include "passes/tiling_search.h"

enum { MAX_RUNGS = 96 };

/* The axes before `axis` in the ladder are whole, that one has `size`, and the rest have 1. */
typedef struct {
    int axis;
    int64_t size, elements;
} Rung;

typedef struct {
    int axis_count, axes[MAX_RANK]; /* innermost first */
    int rung_count;
    Rung rungs[MAX_RUNGS];
} Ladder;

typedef struct {
    int at[ROLE_COUNT];
} Rungs;

typedef struct {
    TileSpace space;
    const Kernel *kernel;
    ContractionRole classes[MAX_RANK];
    int64_t granules[MAX_RANK], fixed[MAX_RANK]; /* the second is 0 where a size is searched */
    Ladder ladders[ROLE_COUNT];
    TilePlan plans[2]; /* for whole rows, and for split ones */
    Tiling trial;
    struct Memo *memo;    /* of the climb */
    bool centre_overlaps; /* of the neighbours */
} Search;

void ladders_start(Search *s, const TileSpace *space);
/* Batch axes go outermost, then `outer`, then the class that is left. */
void ladders_set_order(Search *s, ContractionRole outer);
/* Makes them the trial, and returns its cost. */
double ladders_try(Search *s, Rungs rungs);

static inline double ladders_cost_of_trial(Search *s)
{
    return s->space.cost(&s->space, &s->plans[tiling_splits_rows(&s->trial, s->kernel)], &s->trial);
}

#endif
