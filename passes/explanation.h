/* What the passes decided and why, for people to read. Nothing in it changes the program. */
#ifndef KILN_PASSES_EXPLANATION_H
#define KILN_PASSES_EXPLANATION_H

#include "passes/kernel.h"

typedef struct {
    const char *pass, *node, *text;
} Remark;

typedef struct {
    const char *tile; /* as a pin would give it */
    /* Simulated: of the kernel alone from a cold start, or on a mesh those for which it is busy. 0
     * if it was not timed. */
    int64_t cycles;
} ExplainedTile;

/* Of all the kernels on a mesh. */
typedef struct {
    const char *text;
    int64_t cycles, interval_cycles; /* simulated; 0 if it was not timed */
} ExplainedPlacement;

typedef struct {
    const char *name;
    ARRAY(const char *) nodes;  /* those that it fuses */
    ARRAY(Remark) cuts;         /* the nodes that feed it from other kernels */
    const char *axes;           /* their extents, by class */
    ARRAY(ExplainedTile) tiles; /* the chosen one, then the runners-up */
    ExplainedTile passed_over;  /* the fastest that lost by its toll; without a tile if none did */
    int64_t cores;              /* as in KernelPortion; the axes are those of one core */
    bool is_pinned, stays_on_chip;
} ExplainedKernel;

/* Starts zeroed, and owns its strings. */
typedef struct {
    Arena arena;
    bool has_failed;  /* for want of memory */
    const char *pass; /* the one that is running */
    ARRAY(Remark) remarks;
    ARRAY(ExplainedPlacement) placements; /* the chosen one, then the runners-up */
    ARRAY(ExplainedKernel) kernels;       /* last first, as they are visited */
    ARRAY(KernelCut) cuts;                /* by value, as fusion found them */
} Explanation;

/* Frees the text, and gives a copy in the explanation's arena; empty when memory runs out. */
const char *explanation_take(Explanation *explanation, Text *text);
/* Forgets all, for another attempt. It may be NULL. */
void explanation_restart(Explanation *explanation);

/* Notes why fusion left out what a kernel loads. */
void explanation_note_cuts(Explanation *explanation, const Kernel *kernel);
void explanation_revise_cut(Explanation *explanation, IrValue value, KernelCut cut);
/* Adds a kernel with its nodes and cuts. NULL when memory runs out. */
ExplainedKernel *explanation_add_kernel(Explanation *explanation, const IrGraph *graph,
                                        const Kernel *kernel, const TileKernel *named);

#endif
