/* What the passes ask of a family of machines. Everything else in this directory is shared. */
#ifndef KILN_PASSES_FAMILY_H
#define KILN_PASSES_FAMILY_H

#include "passes/tile_choice.h"

#define ATTENTION_DOES_NOT_FIT "the machine cannot hold such attention"

/* Times a whole graph with these choices, which are in the order of kernels_visit. */
typedef bool GraphTimer(const IrGraph *graph, const TileChoice *choices, const PassContext *context,
                        ModuleTimes *times, Error *error);

typedef struct {
    /* Its kernels have a spread, or a place, and those of no other family do. */
    bool spreads, places;
    bool has_residents;    /* a core can keep tensors in its scratchpad between kernels */
    bool deals_loops;      /* to several cores */
    bool has_small_steps;  /* its matrix unit takes a product in those, and not as one array */
    bool lanes_decode;     /* a product on its lanes takes factors that are not plain */
    unsigned kernel_rules; /* for kernels_visit */
    const struct Estimator *estimator; /* or NULL */
    /* Why attention on these should not be one kernel, or NULL; it is then sure to fit. NULL if the
     * family has no such kernel; otherwise its rules have KERNELS_ATTENTION. */
    const char *(*decline_attention)(const Target *target, const Shape *scores,
                                     const IrType *values);
    /* With several cores that keep tensors, the portion of each kernel, in the order of
     * kernels_visit; NULL on failure. `claims` are those to the pins. Only with `has_residents`. */
    const KernelPortion *(*apportion)(const IrGraph *graph, const PassContext *context,
                                      const int *claims, Arena *arena, Error *error);
    /* Rearranges a kernel, such as the dimensions of its tiles, if the family has its own way. May
     * be NULL. */
    void (*lay_out)(Kernel *kernel);
    /* A family has one of these two. The first offers the tilings that it thinks best, and none if
     * nothing fits. The second chooses for all kernels at once, in the order of kernels_visit; it
     * gives NULL on failure. */
    bool (*choose)(Finalists *finalists, const Kernel *kernel, const PassContext *context,
                   Error *error);
    const TileChoice *(*survey)(const IrGraph *graph, const PassContext *context, GraphTimer *timer,
                                Arena *arena, Error *error);
    void (*place)(Placement *placement, const Kernel *kernel, ContractionMapping mapping);
    /* Adds the kernels through which others read what the keepers hold. Only with KERNELS_KEEPERS.
     */
    bool (*offer_states)(TileProgram *program, Arena *arena, Error *error);
    /* Lets transfers overlap the work, where it can. */
    bool (*schedule)(TileProgram *program, const Target *target, Arena *arena, Error *error);
    /* Gives the buffers their addresses, if kernels do not have the chip to themselves. May be
     * NULL. */
    bool (*plan_buffers)(TileProgram *program, const Target *target, Error *error);
    /* Lets planned kernels overlap each other. May be NULL. */
    bool (*overlap)(TileProgram *program, const Target *target, Arena *arena, Error *error);
    /* About how many microseconds the host takes to time a tiling. NULL if none is ever timed. */
    double (*trial_effort)(const Kernel *kernel, const KernelTiling *tiling);
} PassFamily;

extern const PassFamily systolic_passes, simt_passes, wafer_passes;

const PassFamily *pass_family(const Target *target);

/* None without a target. */
static inline unsigned pass_kernel_rules(const Target *target)
{
    return target ? pass_family(target)->kernel_rules : 0;
}

/* Lays a kernel's buffers out from `starts` in each memory. */
bool pass_place_buffers(TileKernel *kernel, const int64_t *starts, const Target *target,
                        Error *error);

#endif
