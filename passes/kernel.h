/* Kernels: what fusion makes of a graph, and what tiling takes.
 *
 * A kernel is a loop nest, operands read through index maps, a scalar body and one store. Its body
 * holds one contraction, or a few reductions over the same axes, or neither; maps, row reductions,
 * contractions with epilogues and gathers are all this one form. Attention adds a second
 * contraction, and values that are carried along the reduced axes. */
#ifndef KILN_PASSES_KERNEL_H
#define KILN_PASSES_KERNEL_H

#include "ir/tile.h"
#include "passes/demand.h"

/* These keep a kernel's buffers within the smallest scratchpad, and its semaphores and registers
 * within a machine's. */
enum { KERNEL_MAX_STEPS = 56, KERNEL_MAX_LOADS = 12, KERNEL_MAX_REDUCTIONS = 3 };

/* One dimension of a tile. Its position is the sum of its axes' indices times their factors. */
typedef struct {
    uint32_t axes;
    int64_t stride; /* in the tensor, in elements for each position */
    bool is_padded;
    int64_t low, high; /* the positions that the tensor has, if padded */
} KernelDim;

/* The layout of a value's tiles on chip, and where a transfer finds them in a tensor. */
typedef struct {
    IrValue tensor;
    int64_t offset;
    int rank;
    KernelDim dims[MAX_RANK];
    int64_t factors[MAX_RANK]; /* by axis */
    Scalar fill;
    TileTurn turn;    /* adds to the offset */
    bool is_resident; /* the tensor is in the scratchpad */
    bool is_shared;   /* it is in the sram */
    /* Those of a tensor in DRAM from which a load could be staged in the sram, or 0. */
    int64_t stageable_elements;
    bool is_packable; /* it is a constant that can be stored in the order of its tiles */
} KernelAccess;

typedef enum {
    STEP_IMMEDIATE,
    STEP_LOAD,
    STEP_GATHER, /* its input is the indices */
    STEP_IOTA,   /* the value is what would be the access's index */
    STEP_MAP,
    STEP_REDUCE,
    STEP_CONTRACT,
    STEP_PICK, /* a gather as a reduction: its inputs are a table, whose rows are the last axis, and
                  indices */
} KernelStepKind;

/* Why a value is loaded, and not computed by the kernel that reads it. */
typedef enum {
    CUT_UNCHOSEN,
    CUT_ALONE,
    CUT_CONCAT,
    CUT_REGION,
    CUT_SHARED,
    CUT_OPERAND,
    CUT_PROLOGUE,
    CUT_INDICES,
    CUT_CODES,
    CUT_WINDOW,
    CUT_READ_TWICE,
    CUT_FULL,
    CUT_SECOND,
    CUT_SCORES,
    CUT_RESHAPED,
    CUT_EPILOGUE,
    CUT_COUNT,
    CUT_NONE = CUT_COUNT
} KernelCut;

typedef struct {
    KernelStepKind kind;
    ScalarOp op;
    DType dtype;
    int input_count, inputs[FACTORS_MAX_INPUTS]; /* earlier steps */
    uint32_t axes;                               /* along which the value varies */
    Scalar immediate;
    int64_t index_step, index_limit; /* of a gather; a pick has the limit */
    LengthId index_length;           /* at which a gather's table ends, or 0 */
    KernelAccess access;
    KernelCut cut;   /* of a transfer */
    int prologue_of; /* 1 + the contraction's operand that this step helps to compute, or 0 */
    /* Attention carries values from one tile of keys to the next. Such a step gives the first, and
     * another overwrites it. Where the keys are one tile, an earlier step stands for that other.
     * A contraction that updates one goes on from its third input, which it lacks in that case. */
    bool is_carried;
    int updates, when_whole; /* 1 + those steps, or 0 */
    const TrapWatch *watch;  /* of the value that it computes, or NULL */
    unsigned extras;         /* of a contraction, as in support/factors.h */
} KernelStep;

/* What the user has fixed of a kernel's tiling. Whatever is 0 is searched. */
typedef struct {
    int64_t sizes[MAX_RANK];
    ContractionRole outer; /* the class whose loops stand outside the other's */
    unsigned mappings;     /* a bit for the one ContractionMapping */
    int depth;
    int dealt; /* 1 + the class whose loop goes round the cores; that of ROLE_K stands for none */
    bool is_set;
} KernelPin;

/* The reduced axes are the keys, and the kernel's contraction is that of weights and values. */
typedef struct {
    /* The steps of the softmax and that product, whose reductions start afresh in each tile. The
     * last is 0 in any other kind of kernel. */
    int first, last;
    int scores;     /* 1 + the contraction of queries and keys, or 0 if the scores are loaded */
    uint32_t inner; /* the axes along which that sums */
    /* No key beyond `horizon`, plus each index times its step, has any weight. */
    bool has_horizon;
    int64_t horizon, query_steps[MAX_RANK];
} KernelAttention;

/* Attention fuses a product of queries and keys at most so many times as wide as its values, and an
 * epilogue of so many steps. These bound the memory that its smallest tile needs. */
enum { ATTENTION_MOST_WIDENING = 2, ATTENTION_MOST_EPILOGUE = 10 };

/* That tile has one query and one key. Beside a few bytes for each step, it holds those two, a
 * value, three rows of sums, and the epilogue's rows. */
static inline int64_t kernel_attention_least_bytes(int64_t width)
{
    int64_t rows = 2 * ATTENTION_MOST_WIDENING + 1 + 3 + 2 * ATTENTION_MOST_EPILOGUE;
    return rows * tile_padded_bytes(width * dtype_size(DTYPE_F32)) +
           KERNEL_MAX_STEPS * tile_padded_bytes(sizeof(double));
}

/* Which of several cores have a kernel. Where each has one block of the result's outermost axis,
 * the next kernel may find its operand where this one left it. */
typedef struct {
    int64_t cores; /* 0 if the search deals a loop of its choice, and 1 for core 0 alone */
    int axis;
    int64_t block,
        extent; /* of that axis: a core's, and all of it. Both 0 unless cores share it. */
} KernelPortion;

/* A keeper's cores hold a state from run to run. Its nest is all of that, and its one step loads
 * the part that changes, from a tensor that has just that. */
typedef struct {
    int state;                                /* as in an IrPort; 0 in any other kernel */
    IrValue old;                              /* the state's input */
    Reach starts[MAX_RANK], counts[MAX_RANK]; /* of that part, by axis */
} KernelKeep;

enum { KERNEL_NO_COPY = -1 };

typedef struct {
    Shape nest; /* no extent is below 2, unless it is a core's block */
    /* Where an axis ends as the program runs, if that has a length. Its extent is then the most. */
    Reach ends[MAX_RANK];
    uint32_t reduced; /* the axes of the reductions, or K */
    uint32_t unsplit; /* the last of K, which make a byte or a format's block; no tile cuts them */
    int step_count;   /* the last step's value is stored */
    KernelStep steps[KERNEL_MAX_STEPS];
    int contraction; /* its step, or -1 */
    KernelAttention attention;
    KernelKeep keep;
    KernelAccess store;
    /* The graph output that this kernel fills with a copy, or KERNEL_NO_COPY if it computes all or
     * part of `store.tensor`. A computed value is written straight into the first output that it
     * is. */
    int copy_to_output;
    IrValue root, anchor;  /* the value that it is for, and the one that names it */
    IrValue position;      /* the value at whose place in the graph it runs */
    int depth;             /* how many regions it lies in */
    int64_t taken_bytes;   /* of the scratchpad, by resident tensors */
    int64_t staging_bytes; /* of the sram, that tensors between kernels leave free */
    KernelPin pin;
    KernelPortion portion;
    /* Unless its kind is MARK_NONE, this is no kernel but the mark that `root` is. The flag is the
     * value that stands for it, which is the region's opening. */
    TileMark mark;
    int member_count;
    const IrValue *members; /* the values that it computes or reads through, last first */
} Kernel;

/* The kernel lasts until the visitor returns. */
typedef bool KernelVisitor(void *context, const Kernel *kernel, Error *error);

enum {
    KERNELS_CHOOSE = 1 << 0, /* fuse all that can be, and not only the nodes that are marked */
    KERNELS_LONE_GATHERS = 1 << 1,   /* a gather is a kernel of its own */
    KERNELS_WHOLE_STORES = 1 << 2,   /* no tensor can be stored a row in each turn of a loop */
    KERNELS_PARTS_TOGETHER = 1 << 3, /* a concat's parts are stored where it stands, for it alone */
    KERNELS_ATTENTION = 1 << 4,      /* the op is a kernel, and needs no decomposing */
    KERNELS_PROLOGUES = 1 << 5, /* a product computes the elementwise operands that are marked */
    KERNELS_EPILOGUES_FIRST = 1 << 6, /* work between a product and a reduction is the product's */
    KERNELS_KEEPERS = 1 << 7,         /* a state is stored by a keeper, and by no other kernel */
};

/* Whether a value that is stored has a kernel of its own, which can write it anywhere. */
static inline bool kernel_computes(const IrNode *node)
{
    return !node->is_constant && node->op != IR_INPUT &&
           (!ir_has_trait(node, IR_CONTROL) || node->op == IR_TURN || node->op == IR_ROW);
}

/* Whether the kernel or exchange that gives an output can write it there. The old value of a state
 * may be read until the end, unless only what follows it is replaced. */
bool kernel_computes_output(const IrGraph *graph, const IrOutput *output);

/* Whether a value is one that a loop carries, or a view of one. */
bool kernel_views_carried(const IrGraph *graph, IrValue value, IrValue loop);

/* Splits a decomposed graph into kernels, and visits them from the last to the first. */
bool kernels_visit(const IrGraph *graph, unsigned rules, KernelVisitor *visit, void *context,
                   Error *error);

static inline bool axes_have(uint32_t axes, int axis)
{
    return axes >> axis & 1;
}

static inline bool kernel_step_is_transfer(const KernelStep *step)
{
    return step->kind == STEP_LOAD || step->kind == STEP_GATHER;
}

static inline bool kernel_step_reduces(const KernelStep *step)
{
    return step->kind == STEP_REDUCE || step->kind == STEP_CONTRACT || step->kind == STEP_PICK;
}

static inline bool kernel_step_is_slow(const KernelStep *step)
{
    return step->kind == STEP_MAP && scalar_op_info[step->op].traits & SCALAR_SLOW;
}

static inline uint32_t kernel_all_axes(const Kernel *kernel)
{
    return (1u << kernel->nest.rank) - 1;
}

static inline DType kernel_result_dtype(const Kernel *kernel)
{
    return kernel->steps[kernel->step_count - 1].dtype;
}

static inline bool kernel_has_lengths(const Kernel *kernel)
{
    bool has = false;
    for (int a = 0; a < kernel->nest.rank; a++)
        has |= kernel->ends[a].length != 0;
    return has;
}

/* Whether the part that a keeper takes in is all of an axis. */
static inline bool kernel_keeps_all(const Kernel *kernel, int axis)
{
    return !kernel->keep.starts[axis].length &&
           reach_equal(kernel->keep.counts[axis], (Reach){.offset = kernel->nest.dims[axis]});
}

static inline bool kernel_is_attention(const Kernel *kernel)
{
    return kernel->attention.last > 0;
}

/* Whether a step adds to its result for each tile of the reduced axes. */
static inline bool kernel_step_accumulates(const Kernel *kernel, const KernelStep *step)
{
    return kernel_step_reduces(step) && !kernel_is_attention(kernel);
}

/* The axes that a step sums or folds along. */
static inline uint32_t kernel_folded_axes(const Kernel *kernel, const KernelStep *step)
{
    if (!kernel_step_reduces(step))
        return 0;
    return step + 1 - kernel->steps == kernel->attention.scores ? kernel->attention.inner
                                                                : kernel->reduced;
}

/* The axes that no tile may split, in attention since the scores would then be computed more than
 * once. */
static inline uint32_t kernel_whole_axes(const Kernel *kernel)
{
    const KernelAttention *attention = &kernel->attention;
    return attention->scores
               ? kernel_all_axes(kernel) & ~(kernel->steps[attention->first].axes | kernel->reduced)
               : kernel->unsplit;
}

/* Whether one step is part of a factor of another. */
static inline bool kernel_step_is_factor(const KernelStep *product, int step)
{
    for (int i = 0; product->kind == STEP_CONTRACT && i < factors_input_count(product->extras);
         i++) {
        if (product->inputs[i] == step)
            return true;
    }
    return false;
}

/* The axes along which any part of one factor of a contraction varies. */
static inline uint32_t kernel_factor_axes(const Kernel *kernel, const KernelStep *product, int side)
{
    uint32_t axes = kernel->steps[product->inputs[side]].axes;
    for (int i = 2; i < factors_input_count(product->extras); i++)
        axes |=
            factors_side(product->extras, i) == side ? kernel->steps[product->inputs[i]].axes : 0;
    return axes;
}

/* Whether the kernel has no contraction, or one that the lanes multiply as it lies. */
static inline bool kernel_is_plain(const Kernel *kernel)
{
    const KernelStep *steps = kernel->steps, *product = &steps[max_i64(kernel->contraction, 0)];
    return kernel->contraction < 0 ||
           factors_are_plain(product->extras, steps[product->inputs[0]].dtype,
                             steps[product->inputs[1]].dtype);
}

static inline bool kernel_access_is_padded(const KernelAccess *access)
{
    for (int d = 0; d < access->rank; d++) {
        if (access->dims[d].is_padded)
            return true;
    }
    return false;
}

static inline uint32_t kernel_access_axes(const KernelAccess *access)
{
    uint32_t axes = 0;
    for (int d = 0; d < access->rank; d++)
        axes |= access->dims[d].axes;
    return axes;
}

/* Whether the result runs along the reduced axes too, as that of a softmax does. */
static inline bool kernel_stores_rows(const Kernel *kernel)
{
    return kernel_access_axes(&kernel->store) & kernel->reduced;
}

/* The whole of an axis, of which the nest may have one core's block. */
static inline int64_t kernel_extent(const Kernel *kernel, int axis)
{
    const KernelPortion *portion = &kernel->portion;
    return portion->block && axis == portion->axis ? portion->extent : kernel->nest.dims[axis];
}

/* Narrows the nest to a core's block, or widens it again for a zeroed portion. */
void kernel_take_portion(Kernel *kernel, KernelPortion portion);
/* n if core i touches only the ith n elements of the tensor, KERNEL_OWNS_ALL for core 0 alone, and
 * otherwise 0. `step` is a transfer, or NULL for the store. */
int64_t kernel_owned_elements(const Kernel *kernel, const KernelStep *step);
#define KERNEL_OWNS_ALL INT64_MAX

/* How many points the nest has along some axes. */
double kernel_points(const Kernel *kernel, uint32_t axes);
/* Those of its contraction. */
Factors kernel_factors(const Kernel *kernel);
/* The role of an axis in the kernel's contraction. */
ContractionRole kernel_axis_role(const Kernel *kernel, int axis);
/* The elements of the tensor between successive indices of an axis. */
int64_t kernel_access_stride(const KernelAccess *access, int axis);
/* Makes index `start` of an axis its first. */
void kernel_access_skip(KernelAccess *access, int axis, int64_t start);
/* The axis along which the kernel's largest operand is most nearly contiguous, or -1. */
int kernel_streaming_axis(const Kernel *kernel);

/* Cuts a kernel with one contraction or reduction into parts. The first works out partial results,
 * each over a stretch of the reduced `axis`. If that leaves a shorter stretch, another part does
 * it. The finish folds them in order, so the outcome does not depend on which was ready first, and
 * does the rest of the work. */
typedef struct {
    int axis;
    int64_t stretch; /* 0 for no split. With the whole axis there is one partial result. */
} KernelSplit;

typedef enum { PART_STRETCHES, PART_REST, PART_FINISH, PART_COUNT } KernelPart;

bool kernel_can_split(const Kernel *kernel, KernelSplit split);
/* The parts call the tensor between them `partials`; its shape is that of the finish's nest. A part
 * that is not needed has no steps. */
void kernel_split(const Kernel *kernel, KernelSplit split, IrValue partials,
                  Kernel parts[PART_COUNT]);

/* Appends all that a search for tiles looks at, so that kernels of one form are searched once. */
void kernel_add_to_key(Text *key, const Kernel *kernel);

/* The size of each dimension of an access's tile, given the tile's size along each axis. */
static inline int64_t kernel_tile_dim(const KernelAccess *access, const int64_t *sizes, int dim)
{
    int64_t size = 1;
    for (uint32_t axes = access->dims[dim].axes; axes; axes &= axes - 1)
        size += access->factors[__builtin_ctz(axes)] * (sizes[__builtin_ctz(axes)] - 1);
    return size;
}

static inline Shape kernel_tile_shape(const KernelAccess *access, const int64_t *sizes)
{
    Shape shape;
    shape.rank = access->rank;
    for (int d = 0; d < access->rank; d++)
        shape.dims[d] = kernel_tile_dim(access, sizes, d);
    return shape;
}

/* Of that shape, with `padding` more in each row. */
static inline int64_t kernel_tile_elements(const KernelAccess *access, const int64_t *sizes,
                                           int padding)
{
    int64_t elements = 1;
    for (int d = access->rank - 1; d >= 0; d--, padding = 0)
        elements *= kernel_tile_dim(access, sizes, d) + padding;
    return elements;
}

#endif
