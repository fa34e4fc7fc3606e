/* What the passes ask of a family of machines. Everything else in this directory is shared. */
#ifndef KILN_PASSES_FAMILY_H
#define KILN_PASSES_FAMILY_H

#include "passes/tiling.h"

typedef struct {
    /* Its kernels have a spread, or a place, and those of no other family do. */
    bool spreads, places;
    unsigned kernel_rules; /* for kernels_visit */
    /* Rearranges a kernel, such as the dimensions of its tiles, if the family has its own way. May
     * be NULL. */
    void (*lay_out)(Kernel *kernel);
    /* A family has one of these two. The first fails if not even tiles of one element fit. The
     * second chooses for all kernels at once, in the order of kernels_visit; it gives NULL on
     * failure. */
    bool (*choose)(KernelTiling *choice, const Kernel *kernel, const PassContext *context,
                   Error *error);
    const KernelTiling *(*survey)(const IrGraph *graph, const PassContext *context, Arena *arena,
                                  Error *error);
    void (*place)(Placement *placement, const Kernel *kernel, ContractionMapping mapping);
    /* Lets transfers overlap the work, where it can. */
    bool (*schedule)(TileProgram *program, const Target *target, Arena *arena, Error *error);
    /* Gives the buffers their addresses, if kernels do not have the chip to themselves. May be
     * NULL. */
    bool (*plan_buffers)(TileProgram *program, const Target *target, Error *error);
} PassFamily;

extern const PassFamily systolic_passes, simt_passes, wafer_passes;

const PassFamily *pass_family(const Target *target);

#endif
