/* How a kernel is cut into tiles. The search and the emitter read one plan of its buffers and
 * statements, so what the search finds to fit is exactly what is emitted. */
#ifndef KILN_PASSES_TILING_H
#define KILN_PASSES_TILING_H

#include "passes/kernel.h"
#include "passes/pass.h"

typedef enum {
    MAP_MATRIX,         /* the operands keep their roles */
    MAP_MATRIX_SWAPPED, /* they change places, so the array holds the other one */
    MAP_VECTOR,
} ContractionMapping;

typedef struct {
    int64_t sizes[MAX_RANK]; /* of a whole tile, by axis */
    /* The axes that are not reduced, outermost first. Those of the reductions run inside them. */
    int order_count, order[MAX_RANK];
    ContractionMapping mapping;
} Tiling;

typedef struct {
    int step; /* whose type and layout it has */
    TileMemory memory;
    bool is_handed_over; /* from one unit to another, so it may be doubled */
} PlanBuffer;

enum { PLAN_IMMEDIATE = -1, PLAN_MAX_OPS = (KERNEL_MAX_REDUCTIONS + 1) * KERNEL_MAX_STEPS };

typedef struct {
    int step, buffer, inputs[SCALAR_MAX_OPERANDS];
    /* 0 if it runs once for each tile of the results; otherwise the number of the sweep along the
     * reduced axes that it is part of. */
    int sweep;
} PlanOp;

/* Where rows are split, each reduction sweeps them once, and what it needs is computed afresh. */
typedef struct {
    int op_count, buffer_count;
    PlanOp ops[PLAN_MAX_OPS]; /* the last one's result is stored */
    PlanBuffer buffers[PLAN_MAX_OPS];
} TilePlan;

void tile_plan(TilePlan *plan, const Kernel *kernel, bool splits_rows, bool on_matrix_unit);

static inline bool tiling_splits(const Tiling *tiling, const Kernel *kernel, int axis)
{
    return tiling->sizes[axis] < kernel->nest.dims[axis];
}

bool tiling_splits_rows(const Tiling *tiling, const Kernel *kernel);

/* How many of the axes in `order` an op runs inside. A transfer is hoisted out of the loops along
 * which it does not change. */
int tiling_depth(const Tiling *tiling, const Kernel *kernel, const PlanOp *op);

/* Whether the buffers fit, with `copies` of those that are handed over. */
bool tiling_fits(const Tiling *tiling, const Kernel *kernel, const TilePlan *plan, int copies,
                 const Target *target);

/* Estimated cycles. They only rank tilings, and are never reported. */
double tiling_cost(const Tiling *tiling, const Kernel *kernel, const TilePlan *plan, bool overlaps,
                   const Target *target);

/* The matrix unit's format for the kernel's contraction, or NULL. */
const TargetFormat *tiling_matrix_format(const Kernel *kernel, const Target *target);

/* False if not even tiles of one element fit. */
bool tiling_choose(Tiling *tiling, const Kernel *kernel, const PassContext *context);

/* Adds the kernel's buffers and statements to `out`. `tensors` maps the graph's values to the
 * program's tensors, and `destination` is the tensor to store to. */
bool tiling_emit(TileKernel *out, const Kernel *kernel, const Tiling *tiling, const int *tensors,
                 int destination, Arena *arena, Error *error);

#endif
