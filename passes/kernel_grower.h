/* A graph while it is split into kernels. kernel_visit.c decides what must be stored where, and
 * kernel_grow.c finds what each such kernel can compute on the way, and kernel_join.c takes each
 * such op in. */
#ifndef KILN_PASSES_KERNEL_GROWER_H
#define KILN_PASSES_KERNEL_GROWER_H

#include "passes/kernel_draft.h"

/* A place in the tensor of a concat. */
typedef struct {
    IrValue tensor; /* 0 for none */
    int64_t offset; /* of the first element */
    IrValue host;   /* the concat that has the value as a part */
} Home;

typedef struct {
    int uses;
    int uses_inside, kernel; /* the uses that the kernel with this serial number has met */
    bool is_stored;          /* in a tensor of its own */
    Home home;
} ValueState;

typedef struct {
    const IrGraph *graph;
    unsigned rules;
    KernelVisitor *visit;
    void *context;
    Error *error;
    Arena arena;
    ValueState *values;
    const Demand *demands;      /* NULL unless the graph has lengths */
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

/* Starts a kernel for `root` that writes the demand of `value` at the same indices of a tensor of
 * the shape `whole`, moved by `shift` along `axis`. */
void grower_start(Grower *g, IrValue value, IrValue root, const Shape *whole, int axis,
                  int64_t shift);
void grower_count_use(Grower *g, IrValue value);
bool grower_add_member(Grower *g, IrValue value);
/* Grows the kernel, and visits it. */
bool grower_finish(Grower *g, IrValue tensor, TileTurn turn);

/* Visits the keeper of the state that an output is. */
bool grower_keep_state(Grower *g, int output);

/* As demand_folded_length. */
Reach grower_folded_end(const Grower *g, const IrNode *node, int dim);
int grower_add_request(Grower *g, IrValue value, Use use, const IndexMap *map);
KernelStep *grower_settle(Grower *g, Request *request, KernelStepKind kind);
IrValue grower_skip_reshapes(const Grower *g, IrValue value);
void grower_read_tensor(Grower *g, Request *request, IrValue tensor);
/* For a request that has a coordinate for each dimension. CUT_NONE if its op has joined. */
KernelCut grower_join(Grower *g, Request *request);

/* Gives homes to the parts of concats. The outputs have been marked as stored. */
void grower_find_homes(Grower *g);
/* A value's home, or else its own tensor. */
Home grower_home(const Grower *g, IrValue value);
/* The place for the part at `shift` along the axis of a concat that lies at `home`. */
Home grower_home_of_part(const Grower *g, IrValue concat, Home home, int64_t shift);
bool grower_is_at(const Grower *g, IrValue value, Home home);
/* Turns a map of a value into the flat map of its home, or leaves it and returns false. */
bool grower_map_home(const Grower *g, IrValue value, IndexMap *map);

#endif
