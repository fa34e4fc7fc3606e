/* The interpreter that the SIMT engines share: decoded code, the stream of launches, and a block
 * whose warps go through the code in lock step, one instruction for all of them at a time. */
#ifndef KILN_RUNTIME_SIMT_BLOCK_H
#define KILN_RUNTIME_SIMT_BLOCK_H

#include "runtime/family.h"
#include "runtime/operand.h"
#include "targets/simt_isa.h"
#include "targets/simt_occupancy.h"

/* Decoded code. */

typedef struct {
    const IsaInstruction *instruction;
    SimtOpcode opcode; /* of a map, without its `op` */
    ScalarOp op;
    /* Of what opens a region, and of an `else`: the `else` or `end` that comes next at its level.
     * Of an `end`: what opened the region. Of a `break`: its `loop`. */
    int partner;
    int closer; /* the `else` or `end` that ends the branch it stands in; for those, itself */
} SimtOp;

typedef struct {
    const Program *program;
    SimtOp *ops;                  /* one for each instruction */
    struct SimtRoutine *routines; /* likewise, and private to the interpreter */
    int register_count;           /* no instruction reads a uniform register beyond these */
    Arena arena;
} SimtCode;

/* Borrows a validated program. */
SimtCode *simt_code_create(const Program *program, Error *error);
void simt_code_destroy(SimtCode *code);

/* The stream. */

typedef struct {
    const SimtCode *code;
    int instruction;
    bool is_halt, is_link;
    int64_t grid[SIMT_GRID_RANK]; /* x first; 1 where the launch gives no size */
    int64_t blocks;               /* from 0 to MAX_ELEMENTS */
    BlockNeeds needs;
    int64_t padding;          /* what `padding` has said since the last launch */
    int64_t peeks;            /* since then too */
    const int64_t *registers; /* the stream's */
    int64_t stream_steps;     /* the stream's instructions since the last launch, with this one */
    /* The limit counts the stream's instructions and each block's. Whoever runs blocks copies
     * SimtBlock.steps_left back here afterwards. */
    int64_t steps_left;
    RunLimits limits;
} SimtLaunch;

static inline BlockNeeds simt_launch_needs(const IsaInstruction *launch)
{
    const IsaOperand *operands = launch->operands;
    return (BlockNeeds){operands[1].value.number, operands[2].value.number,
                        operands[3].value.number};
}

/* x varies fastest in a block's number. */
static inline void simt_find_block_id(const SimtLaunch *launch, int64_t number, int64_t *id)
{
    for (int d = 0; d < SIMT_GRID_RANK; number /= launch->grid[d++])
        id[d] = number % launch->grid[d];
}

typedef bool SimtLaunchFunction(void *context, SimtLaunch *launch, Error *error);

/* Runs an entry's stream up to its halt, and calls `function` for each launch, even an empty one.
 * Last it calls it for the halt, which has no blocks; in timing it does the same for each link
 * instruction. `memories` and `shadow` are as
 * decisions_read_dram takes them. */
bool simt_walk(const SimtCode *code, const Launch *entry, const Memories *memories,
               const Shadow *shadow, SimtLaunchFunction *function, void *context, Error *error);

/* A block. */

/* Bit l stands for lane l of a warp. Those of lanes that do not exist are clear in `active`, and
 * mean nothing in a predicate. */
typedef uint64_t LaneMask;

typedef struct {
    const SimtCode *code;
    const SimtLaunch *launch;
    int width, warps;
    int64_t number, *id; /* of SIMT_GRID_RANK */
    int next;            /* the instruction to run */
    bool has_ended;      /* it has run the launch's `end` */
    int64_t steps_left;
    int64_t *registers;
    uint32_t *lanes;      /* [warp][register][lane] */
    int64_t warp_words;   /* from one warp's registers to the next's */
    LaneMask *predicates; /* [predicate][warp] */
    int predicate_step;   /* from one predicate's masks to the next's */
    LaneMask *active;     /* [warp] */
    bool is_converged;    /* whether every thread is active */
    /* By space. That of SPACE_SCRATCHPAD is the block's own, of the launch's size. */
    uint8_t *memory[SPACE_COUNT];
    int64_t memory_bytes[SPACE_COUNT];
} SimtBlock;

/* Working storage for one block at a time, of any launch. Without `memories`, what touches memory
 * must be skipped and not stepped. */
SimtBlock *simt_block_create(const SimtCode *code, const Memories *memories, Error *error);
void simt_block_destroy(SimtBlock *block);

/* Readies the storage for a launch's blocks. It borrows both arguments until the next call. */
bool simt_block_bind(SimtBlock *block, const SimtLaunch *launch, Host *host, Error *error);
/* The same with room for a gang of so many. */
bool simt_gang_bind(SimtBlock *block, const SimtLaunch *launch, int size, Host *host, Error *error);
/* What starts unwritten keeps old contents. */
void simt_block_start(SimtBlock *block, int64_t number);

/* Runs the instruction at `next`. A tile copy takes effect at once. When no lane is left active the
 * block goes straight to the branch's `else` or `end`, so only those two run without any. Faults
 * are an access out of bounds or misaligned, a failed `check`, a barrier or a fragment that lacks
 * some of its threads, a bad size or step, and the limit on steps. */
bool simt_block_step(SimtBlock *block, Error *error);
/* Counts the instruction at `next` as a step and passes over it. If it opens a region, that is
 * passed over too. It is not an `else` or an `end`. */
bool simt_block_skip(SimtBlock *block, Error *error);
/* Counts the points of the instruction at `next` as further steps. */
bool simt_block_charge(SimtBlock *block, double points, Error *error);
/* Fails where that would, but counts nothing: for work on an instruction before it runs. */
bool simt_block_afford(const SimtBlock *block, double points, Error *error);
/* Runs to the end, with tile copies taking effect at any time up to their wait. */
bool simt_block_run(SimtBlock *block, Error *error);

/* How many of a launch's blocks are best run as one gang; 1 if its code or its limit allows none.
 */
int simt_gang_size(const SimtLaunch *launch);
/* Runs the blocks from `first` on. Returns how many came before the first that faulted. */
int simt_gang_run(SimtBlock *block, int64_t first, int count, Error *error);

/* Raises a fault at an instruction, naming the block, the thread unless that is negative, and the
 * nodes. It returns false and frees `cause`. */
bool simt_block_fault(const SimtBlock *block, int instruction, int thread, Text *cause,
                      Error *error);

static inline const SimtOp *simt_block_op(const SimtBlock *block)
{
    return &block->code->ops[block->next];
}

/* A register's word for each lane of a warp. The next register's follow. */
static inline uint32_t *simt_block_row(const SimtBlock *block, int warp, int number)
{
    return block->lanes + warp * block->warp_words + (int64_t)number * block->width;
}

static inline LaneMask *simt_block_predicate(const SimtBlock *block, int warp, int number)
{
    return &block->predicates[number * block->predicate_step + warp];
}

/* The active lanes in which a guard or a condition holds; all of them if there is none. */
static inline LaneMask simt_block_mask(const SimtBlock *block, int warp, IsaLanes guard)
{
    if (!guard.count)
        return block->active[warp];
    LaneMask holds = *simt_block_predicate(block, warp, guard.first);
    return block->active[warp] & (guard.is_negated ? ~holds : holds);
}

/* The bits of value `index` of an OPERAND_LANES, or of its only value, in one lane. */
uint64_t simt_block_value(const SimtBlock *block, const IsaOperand *operand, int warp, int lane,
                          int index);
/* An OPERAND_ADDRESS for each lane of a warp, active or not. The sums wrap, and are not checked. */
void simt_block_addresses(const SimtBlock *block, const IsaOperand *operand, int warp,
                          int64_t *addresses);

/* Whether a lane's access of `bytes`, a power of two, is in bounds and aligned. */
static inline bool simt_block_can_access(const SimtBlock *block, Space space, int64_t address,
                                         int64_t bytes)
{
    return address >= 0 && address <= block->memory_bytes[space] - bytes &&
           !(address & (bytes - 1));
}

/* For the shuffle at `next`: the lane that a lane reads. */
int simt_block_shuffle_source(const SimtBlock *block, int warp, int lane);

/* Tile operands, of the instruction at `next`. Resolving them needs no memory. */

/* The operands of a tile copy, and those that follow the tensors of a fragment's instruction. */
enum { COPY_RESULT, COPY_SOURCE, COPY_SHAPE, COPY_LOW, COPY_HIGH, COPY_FILL };
enum { MMA_ROWS = 3, MMA_COLUMNS, MMA_DEPTH, MMA_ACCUMULATE };
enum { MOVE_ROWS = 2, MOVE_COLUMNS };

static inline bool simt_is_copy(SimtOpcode opcode)
{
    return opcode == SIMT_COPY || opcode == SIMT_COPY_PADDED;
}

/* Both tensors are in bounds: the result over `shape`, and the source over `padding.valid`, which
 * for a plain copy is the whole shape. */
typedef struct {
    Shape shape;
    Place result, source;
    View result_view, source_view; /* without data */
    Padding padding;
    uint64_t fill;
} SimtCopy;

bool simt_resolve_copy(const SimtBlock *block, SimtCopy *copy, Error *error);

/* One side of a matrix: a nest, whose points are numbered in row-major order. */
typedef struct {
    int64_t count;
    Shape nest;
    int64_t strides[MAX_RANK]; /* in elements */
} SimtAxis;

/* Element (r, c) lies at `address` + (offset of r + offset of c) * its size. */
typedef struct {
    Space space;
    DType dtype;
    int64_t address;
    SimtAxis rows, columns;
} SimtMatrix;

/* In elements; `index` is below the axis's count. */
int64_t simt_axis_offset(const SimtAxis *axis, int64_t index);

/* For mma, frag.ld and frag.st. */
typedef struct {
    const IsaOperand *fragment;
    int64_t rows, columns; /* of the fragment's matrix */
    int matrix_count;
    /* The tensor; or a, of rows by depth, and b, of depth by columns, and their extras. */
    SimtMatrix matrices[FACTORS_MAX_INPUTS];
    unsigned extras;
    bool is_plain; /* as factors_are_plain; if not, its matrices are in bounds as a whole */
    bool accumulate;
} SimtTiles;

/* Checks that each warp takes part whole or not at all, that no tile starts at a negative place,
 * and that the elements which the warps touch are in bounds. */
bool simt_resolve_tiles(const SimtBlock *block, SimtTiles *tiles, Error *error);

/* Where a warp's tile starts, and how much of it lies within the matrix. */
typedef struct {
    int64_t row, column, rows, columns;
} SimtSpan;

/* Both sizes are zero if either is, or if the warp is inactive. */
SimtSpan simt_tiles_span(const SimtBlock *block, const SimtTiles *tiles, int warp);
/* Of all the warps: the multiply-adds of an mma, or the elements of a load or a store. */
double simt_tiles_points(const SimtBlock *block, const SimtTiles *tiles);

typedef bool SimtBoxVisitor(void *context, int64_t address, const View *view, const Shape *shape);

/* Cuts a part of a matrix into whole loop nests, and visits them until `visit` returns false. */
bool simt_visit_boxes(const SimtMatrix *matrix, SimtSpan span, SimtBoxVisitor *visit,
                      void *context);

#endif
