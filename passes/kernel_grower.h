/* A graph while it is split into kernels. kernel_visit.c decides what must be stored where, and
 * kernel_grow.c finds what each such kernel can compute on the way. */
#ifndef KILN_PASSES_KERNEL_GROWER_H
#define KILN_PASSES_KERNEL_GROWER_H

#include "passes/kernel_draft.h"

typedef struct {
    int uses;
    int uses_inside, kernel; /* the uses that the kernel with this serial number has met */
    bool is_stored;
} ValueState;

typedef struct {
    const IrGraph *graph;
    unsigned rules;
    KernelVisitor *visit;
    void *context;
    Error *error;
    Arena arena;
    ValueState *values;
    IrValue ends[IR_MAX_DEPTH]; /* of the regions that the walk is in */

    int serial, reduction_count;
    bool has_contraction;
    IrValue forced; /* the root, which joins although it is stored */
    ARRAY(IrValue) members;
    KernelDraft draft;
    Kernel kernel;
} Grower;

static inline const IrNode *node_of(const Grower *g, IrValue value)
{
    return ir_graph_node(g->graph, value);
}

/* Starts a kernel for `root` that writes all of `value` at the same indices of a tensor of the
 * shape `whole`, moved by `shift` along `axis`. */
void grower_start(Grower *g, IrValue value, IrValue root, const Shape *whole, int axis,
                  int64_t shift);
void grower_count_use(Grower *g, IrValue value);
bool grower_add_member(Grower *g, IrValue value);
/* Grows the kernel, and visits it. */
bool grower_finish(Grower *g, IrValue tensor, TileTurn turn);

#endif
