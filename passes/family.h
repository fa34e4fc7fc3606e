/* What the passes ask of a family of machines. Everything else in this directory is shared. */
#ifndef KILN_PASSES_FAMILY_H
#define KILN_PASSES_FAMILY_H

#include "passes/tiling.h"

typedef struct {
    bool spreads; /* its kernels have a spread, and those of no other family do */
    /* Orders the dimensions of a kernel's tiles, if the family has its own way. May be NULL. */
    void (*lay_out)(Kernel *kernel);
    /* Fails if not even tiles of one element fit. */
    bool (*choose)(KernelTiling *choice, const Kernel *kernel, const PassContext *context,
                   Error *error);
    void (*place)(Placement *placement, const Kernel *kernel, ContractionMapping mapping);
    /* Lets a kernel's transfers overlap its work, or leaves it as it is. */
    bool (*schedule)(TileKernel *kernel, const Target *target, Arena *arena, Error *error);
} PassFamily;

extern const PassFamily systolic_passes, simt_passes;

const PassFamily *pass_family(const Target *target);

#endif
