/* Chooses the temporaries that stay in the scratchpad from the kernel that writes them to the last
 * that reads them, and gives them their addresses there. They fill it from the top, and kernels
 * have what is left below for their buffers. Of several cores, each may hold a portion. */
#ifndef KILN_PASSES_RESIDENTS_H
#define KILN_PASSES_RESIDENTS_H

#include "passes/pass.h"

typedef struct {
    int64_t address; /* or TILE_UNPLANNED */
    int64_t portion; /* as in TileTensor */
} Residence;

typedef struct {
    Residence *values;
    /* For each kernel, in the order of kernels_visit: what residents take, and what they may. */
    int64_t *taken_bytes, *allowed_bytes;
    const KernelPortion *portions; /* the same, or NULL on one core */
} Residents;

/* The most that residents may take of a target's scratchpad. */
int64_t residents_capacity(const Target *target);

/* `claims` are those to the context's pins. It chooses afresh if it is called again. */
bool residents_choose(Residents *residents, const IrGraph *graph, const PassContext *context,
                      const int *claims, Arena *arena, Error *error);

/* Tells the kernel that was visited at `index` what is on chip while it runs, and its portion. */
void residents_mark(const Residents *residents, int index, Kernel *kernel);

#endif
