/* A kernel while it grows (kernel_grow.c), before it is put in order (kernel_finish.c). */
#ifndef KILN_PASSES_KERNEL_DRAFT_H
#define KILN_PASSES_KERNEL_DRAFT_H

#include "passes/index_map.h"
#include "passes/kernel.h"

/* Who reads a value. Indices are taken as they are loaded, and so are operands without a prologue,
 * and codes: packed values, and the extras of a factor. */
typedef enum { USE_BODY, USE_SCORES, USE_LEFT, USE_RIGHT, USE_INDICES, USE_CODES } Use;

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
    Reach ends[MAX_RANK];
    uint32_t reduced, unsplit;
    int attention, scores; /* 1 + the requests of attention and of its first product, or 0 */
    uint32_t inner;        /* these three are as in KernelAttention */
    bool has_horizon;
    int64_t horizon;
    IndexMap store; /* flat */
    int request_count;
    Request requests[KERNEL_MAX_STEPS]; /* the first is stored */
} KernelDraft;

/* Makes one axis two. False if the nest is full, or the axis ends at a length. */
bool draft_split_axis(KernelDraft *draft, AxisSplit split);

/* Appends a step that follows its inputs' axes, and returns its place. `map` is that of a transfer
 * or an iota, or NULL. */
int draft_append_step(const KernelDraft *draft, Kernel *kernel, KernelStep step,
                      const IndexMap *map);

/* Appends so many steps at most, after those of the scores and the values, and returns the last. */
enum { ATTENTION_STEPS = 20 };
int draft_append_attention(const KernelDraft *draft, Kernel *kernel, int scores, int values);

/* Fills in the kernel's nest, steps and store. Every request is settled. */
void draft_finish(KernelDraft *draft, Kernel *kernel);

#endif
