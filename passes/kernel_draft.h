/* A kernel while it grows (kernel_grow.c), before it is put in order (kernel_finish.c). */
#ifndef KILN_PASSES_KERNEL_DRAFT_H
#define KILN_PASSES_KERNEL_DRAFT_H

#include "passes/index_map.h"
#include "passes/kernel.h"

/* Who reads a value. Only the body can compute one: the others take it as it is loaded. */
typedef enum { USE_BODY, USE_LEFT, USE_RIGHT, USE_INDICES } Use;

/* A value that the kernel needs, and which of its elements. Once it is settled it is a step, whose
 * inputs are other requests, or the twin of an equal request. */
typedef struct {
    IrValue value;
    Use use;
    IndexMap map;
    bool is_settled;
    int twin; /* or -1 */
    KernelStep step;
} Request;

typedef struct {
    Shape nest;
    uint32_t reduced;
    IndexMap store; /* flat */
    int request_count;
    Request requests[KERNEL_MAX_STEPS]; /* the first is stored */
} KernelDraft;

/* Renumbers the axes: the new axis a steps as `factors[a]` indices of the old axis `sources[a]`. */
typedef struct {
    Shape nest;
    int sources[MAX_RANK];
    int64_t factors[MAX_RANK];
} AxisChange;

void draft_change_axes(KernelDraft *draft, const AxisChange *change);
/* Makes one axis two. False if the nest is full. */
bool draft_split_axis(KernelDraft *draft, AxisSplit split);

/* Fills in the kernel's nest, steps and store. Every request is settled. */
void draft_finish(KernelDraft *draft, Kernel *kernel);

#endif
