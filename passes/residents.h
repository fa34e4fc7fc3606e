/* Chooses the temporaries that stay in the scratchpad from the kernel that writes them to the last
 * that reads them, and gives them their addresses there. They fill it from the top, and kernels
 * have what is left below for their buffers. */
#ifndef KILN_PASSES_RESIDENTS_H
#define KILN_PASSES_RESIDENTS_H

#include "passes/kernel.h"
#include "targets/target.h"

typedef struct {
    int64_t *addresses;   /* for each value, or TILE_UNPLANNED */
    int64_t *taken_bytes; /* for each kernel, in the order of kernels_visit */
} Residents;

/* The most that residents may take of a target's scratchpad. */
int64_t residents_capacity(const Target *target);

bool residents_choose(Residents *residents, const IrGraph *graph, const Target *target,
                      unsigned kernel_rules, Arena *arena, Error *error);

/* Tells the kernel that was visited at `index` what is on chip while it runs. */
void residents_mark(const Residents *residents, int index, Kernel *kernel);

#endif
