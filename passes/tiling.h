/* How a kernel is cut into tiles. The search and the emitter read one plan of its buffers and
 * statements, so what the search finds to fit is exactly what is emitted. */
#ifndef KILN_PASSES_TILING_H
#define KILN_PASSES_TILING_H

#include "passes/kernel.h"
#include "passes/pass.h"

typedef enum {
    MAP_MATRIX,         /* the operands keep their roles */
    MAP_MATRIX_SWAPPED, /* they change places */
    MAP_VECTOR,
} ContractionMapping;

typedef struct {
    int64_t sizes[MAX_RANK]; /* of a whole tile, by axis */
    /* The axes that are not reduced, outermost first. Those of the reductions run inside them. */
    int order_count, order[MAX_RANK];
    ContractionMapping mapping;
    int stages; /* copies of a tile that one unit hands to another; see tiling_copies */

    /* The part of its cost that stands for traffic and instructions, and not for time. */
    double toll;
    int dealt; /* 1 + the place in `order` of the loop whose turns go round the cores, or 0 */

    uint64_t staged; /* a bit for each load whose part of its tensor is first copied to the sram */

    /* Attention's units take turns on a tile, so they hand it over in pieces of this size along
     * this axis. A size of 0 is the whole. */
    int piece_axis;
    int64_t piece;
    /* What attention loads along the keys alone has them all, and so serves many tiles of queries.
     */
    bool holds_keys;

    /* With a spread, each tile of the results is a block's. */
    Spread spread;
    int spread_axes[MAX_RANK];         /* the axis of each of its dimensions */
    uint8_t padding[KERNEL_MAX_STEPS]; /* unused elements after each row of a step's tile */

    /* With a place, each core has a block of the nest, which it goes through tile by tile. */
    TilePlace place;
    int64_t blocks[MAX_RANK];
    int core_order[MAX_RANK]; /* all the axes; cores that differ in the last lie closest */
    /* A bit for each step whose value for the whole block stays in one buffer: a load, which is
     * then done before any tile, or the last, which is stored after them all. */
    uint64_t whole_steps;
    uint32_t
        fixed_axes; /* along which resident constants lie, so that no run may change the blocks */
    int halo_step;  /* 1 + the load whose halos the cores exchange, or 0 */
} Tiling;

/* A kernel runs whole, or as the parts that kernel_split makes of it. */
typedef struct {
    KernelSplit split;
    Tiling parts[PART_COUNT];
    double split_effort; /* of timing all the parts, if the family keeps that here */
} KernelTiling;

typedef struct {
    TileMemory memories[KERNEL_MAX_STEPS]; /* where each step puts its value */
    /* Only a contraction reads the scratchpad in place; other steps fetch into registers. */
    bool uses_registers;
    /* The axes that each step's buffer in registers has, whether it varies along them or not. */
    uint32_t register_axes[KERNEL_MAX_STEPS];
    /* A bit for each step whose value is in a resident tensor and needs no buffer: a load, which
     * then is no op at all, or the last step, which then is not stored. */
    uint64_t in_place;
} Placement;

typedef struct {
    int step; /* whose type it has, and outside registers whose layout */
    uint32_t axes;
    TileMemory memory;
    bool is_handed_over; /* from one unit to another, so it may be doubled */
    bool is_in_place;    /* it stands for the stored tensor; only the last buffer can */
} PlanBuffer;

enum {
    PLAN_NO_BUFFER = -1, /* an input that is an immediate, or in place */
    PLAN_MAX_OPS = (KERNEL_MAX_REDUCTIONS + 1) * (KERNEL_MAX_STEPS + KERNEL_MAX_LOADS)
};

typedef struct {
    int step, buffer, input_count, inputs[FACTORS_MAX_INPUTS];
    /* 0 if it runs once for each tile of the results; otherwise the number of the sweep along the
     * reduced axes that it is part of. */
    int sweep;
    bool is_fetch;       /* it copies the step's value from the scratchpad into registers */
    bool follows_scores; /* it is attention's product of scores, its softmax, or comes of them */
} PlanOp;

/* Where rows are split, each reduction sweeps them once, and what it needs is computed afresh. */
typedef struct {
    int op_count, buffer_count;
    PlanOp ops[PLAN_MAX_OPS]; /* the last one's result is stored */
    PlanBuffer buffers[PLAN_MAX_OPS];
} TilePlan;

void tile_plan(TilePlan *plan, const Kernel *kernel, const Placement *placement, bool splits_rows);

/* How much of an axis one core has. */
static inline int64_t tiling_block(const Tiling *tiling, const Kernel *kernel, int axis)
{
    return tiling->place.width ? tiling->blocks[axis] : kernel->nest.dims[axis];
}

static inline bool tiling_splits(const Tiling *tiling, const Kernel *kernel, int axis)
{
    return tiling->sizes[axis] < tiling_block(tiling, kernel, axis);
}

static inline bool tiling_holds_whole(const Tiling *tiling, int step)
{
    return tiling->whole_steps >> step & 1;
}

static inline bool tiling_exchanges(const Tiling *tiling, int step)
{
    return tiling->halo_step == 1 + step;
}

bool tiling_splits_rows(const Tiling *tiling, const Kernel *kernel);

/* Whether a step is a load that has all of the reduced axes at once, although it is in a sweep. */
bool tiling_holds_keys(const Tiling *tiling, const Kernel *kernel, int step);

/* How many of the axes in `order` an op runs inside. Unless those are a grid's, a transfer or a
 * whole prologue is hoisted out of the loops along which it does not change. */
int tiling_depth(const Tiling *tiling, const Kernel *kernel, const PlanOp *op);

/* How many copies the buffer has that an op writes. With a spread only those that a sweep loads
 * have several, and otherwise all that are handed over more than once. */
int tiling_copies(const Tiling *tiling, const Kernel *kernel, const TilePlan *plan,
                  const PlanOp *op);

/* Of a buffer outside registers, with its padding. */
Shape tiling_buffer_shape(const Tiling *tiling, const Kernel *kernel, const PlanBuffer *buffer);
/* The room that one copy of it takes. */
int64_t tiling_buffer_bytes(const Tiling *tiling, const Kernel *kernel, const PlanBuffer *buffer);
/* The dimensions of the spread that these axes are. */
uint32_t tiling_spread_dims(const Tiling *tiling, uint32_t axes);

/* Sorts the axes into four classes: a contraction's batch, M, N and K, or their like. */
void tiling_classify_axes(const Kernel *kernel, ContractionRole *classes);
/* ROLE_M or ROLE_N, whichever has its loops outside the other's; ROLE_COUNT unless both have any.
 */
ContractionRole tiling_outer_class(const Tiling *tiling, const Kernel *kernel);

/* The class of the loop that is dealt to the cores, or ROLE_K if none is. */
ContractionRole tiling_dealt_class(const Tiling *tiling, const Kernel *kernel);

/* The same as below, in either of attention's contractions; ROLE_COUNT if it lacks the axis. */
ContractionRole tiling_role_in(const Kernel *kernel, const KernelStep *product,
                               ContractionMapping mapping, int axis);
/* The role of an axis in the kernel's contraction, once its operands are where `mapping` says. */
ContractionRole tiling_role(const Kernel *kernel, ContractionMapping mapping, int axis);
/* The matrix unit's format for the kernel's contraction, or NULL. */
const TargetFormat *tiling_matrix_format(const Kernel *kernel, const Target *target);
/* For a kernel that has one: the same, at the rate that its factors reach. */
TargetFormat tiling_reached_format(const Kernel *kernel, const Target *target);
/* The sizes by role of the kernel's contraction, for a tile of these sizes by axis. */
void tiling_measure_product(const Kernel *kernel, ContractionMapping mapping, const int64_t *sizes,
                            int64_t by_role[ROLE_COUNT]);
/* The cycles of the kernel's contraction on the lanes, for a tile of these sizes by axis. */
double tiling_dot_cycles(const Kernel *kernel, const Target *target, const int64_t *sizes);

/* The program's tensors that a kernel touches. */
typedef struct {
    const int *of_values; /* by the graph's values */
    int destination;
    int halo; /* the cores' own parts, if they exchange halos */
} TilingTensors;

/* Adds the kernel's buffers and statements to `out`. */
bool tiling_emit(TileKernel *out, const Kernel *kernel, const Tiling *tiling,
                 const Placement *placement, const TilingTensors *tensors, Arena *arena,
                 Error *error);

#endif
