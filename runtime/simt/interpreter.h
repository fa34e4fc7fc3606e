/* What the files behind block.h share. Decoding gives each instruction a routine: the function that
 * runs it, and its operands in the form that the function wants. The common cases go straight to a
 * kernel of warps.h, and each has a general function behind it that also words the faults. */
#ifndef KILN_RUNTIME_SIMT_INTERPRETER_H
#define KILN_RUNTIME_SIMT_INTERPRETER_H

#include "runtime/host/warps.h"
#include "runtime/simt/block.h"
#include "runtime/simt/loans.h"

typedef struct Interpreter Interpreter;
typedef struct SimtRoutine Routine;
typedef bool Handler(Interpreter *in, const Routine *routine, Error *error);

/* Each warp has spare registers below its first, so that the kernels see nothing but registers. */
enum {
    SPARE_ZEROS = -1,
    SPARE_WARP_ID = -2, /* these three are in the order of their opcodes */
    SPARE_LANE_ID = -3,
    SPARE_THREAD_ID = -4,
    SPARE_RESULT = -5,
    SPARE_OPERANDS = SPARE_RESULT - SCALAR_MAX_OPERANDS,
    SPARE_COUNT = -SPARE_OPERANDS
};

/* How a gang runs an instruction. A launch is GANG_APART if its blocks cannot form gangs. */
typedef enum { GANG_APART, GANG_IDLE, GANG_UNIFORM, GANG_TOGETHER, GANG_SHARED_LOAD } GangWay;

struct SimtRoutine {
    Handler *run;
    const SimtOp *op;
    IsaLanes guard;
    GangWay way;
    int stretch; /* the instructions from this one on that each lead only to the next */
    int depth;   /* the regions around it, less its own */
    IsaValue values[1 + SCALAR_MAX_OPERANDS]; /* of its first operands */
    union {
        struct {
            WarpMap map;
            WordType type;
            int op, predicate;
            Conversion conversion;
        } lanes;
        struct {
            WarpAccess lanes; /* without a base or bounds */
            Space space;
            int64_t displacement;
            IsaValue base;
            int offset_register;
        } access;
        /* The registers in the sizes and strides of a tile instruction. */
        ARRAY(uint8_t) sizes;
    };
    bool lends;       /* its launch has a product that could read a loan */
    Handler *settled; /* its own handler, where `run` settles loans first */
};

enum {
    MAX_TILE_ELEMENTS = ISA_LANE_REGISTER_COUNT * SIMT_MAX_WARP,
    SCRATCH_TILE_BYTES = 256 * 1024,
    MAX_PENDING_COPIES = 16,
    MAX_PATTERN_WARPS = 8,
    GANG_MOST_BLOCKS = 16,
};

/* Working memory, of which little is usually touched. */
typedef struct {
    char tiles[1 + SCALAR_MAX_OPERANDS][SCRATCH_TILE_BYTES];
    int64_t rows[MAX_TILE_ELEMENTS], columns[MAX_TILE_ELEMENTS], depth[MAX_TILE_ELEMENTS];
    WarpPattern patterns[ISA_LANE_REGISTER_COUNT][MAX_PATTERN_WARPS]; /* by register */
    int64_t uniforms[GANG_MOST_BLOCKS * (SIMT_GRID_RANK + ISA_REGISTER_COUNT)];
} Scratch;

typedef struct {
    const struct CopyPlan *plan;
    char *result;
    uint64_t fill;
    int64_t group;
    bool may_lend;
} PendingCopy;

/* Tile copies that have been issued and not done, oldest first. */
typedef struct {
    bool are_deferred;
    int count;
    int64_t groups; /* committed so far */
    PendingCopy items[MAX_PENDING_COPIES];
    Lookahead sources[MAX_PENDING_COPIES];
} PendingCopies;

/* Memory that grows as it is needed, and then loses its contents. */
typedef struct {
    char *bytes;
    int64_t size_bytes;
} Mapping;

bool mapping_reserve(Mapping *mapping, int64_t size_bytes, Error *error);

/* The storage of the blocks that run together, which may be just one. Each pointer is to the
 * first's. */
typedef struct {
    int warps; /* of each */
    uint32_t *lanes;
    LaneMask *predicates, *active;
    char *shared;
    int64_t *uniforms; /* its id, and then its uniform registers */
    int64_t shared_step, uniform_words;
} Gang;

struct Interpreter {
    SimtBlock block; /* first, so that a pointer to it is a pointer to this */
    int following;   /* the instruction after the one being run */
    bool is_idle;    /* no lane is active */
    Warps warps;
    Host *host;
    const Kernels *tile_kernels;
    const WarpKernels *kernels;
    struct {
        int64_t value, to, step;
    } turns[SIMT_MAX_NESTING + 1]; /* of each open `for`, by depth */
    /* For each warp: its lanes that exist, and those that pass the current guard. */
    LaneMask *existing, *guarded;
    LaneMask *saved; /* [depth][active around the region, waiting for its else][warp] */
    PendingCopies copies;
    Loans loans;
    Plans plans;
    Scratch *scratch;
    Mapping storage;    /* holds the registers, masks and shared memory */
    Mapping decoded[2]; /* the factors of an `mma` */
    Gang gang;
};

/* Makes `block` stand for so many of the gang, with the uniform values of the first of those. */
void gang_point_at(Interpreter *in, int member, int count);

/* Each of these chooses the handler of a routine, and fills in what that needs. */
void decode_control(Routine *routine, const SimtOp *ops);
void decode_arithmetic(Routine *routine, int width);
void decode_shuffle(Routine *routine, int width);
void decode_access(Routine *routine, int width);
void decode_copy(Routine *routine);
/* Lets a launch's copies be lent, and has the instructions that would notice settle them. */
void decode_loans(SimtCode *code, int launch);
void decode_gang(SimtCode *code, int launch);
/* For an instruction whose operands are a result and its sources, all of one word or predicates. */
void decode_rows(WarpMap *map, const IsaInstruction *instruction, int width);
Handler run_fragment_move, run_fragment_places, run_product, run_shared_load;
/* The quick way of that last one, which serves a whole gang too. False if it does not apply. */
bool load_by_pattern(Interpreter *in, const Routine *routine);

/* Does the copies that are pending, and forgets old plans if there is little room for a new one. */
void make_room_for_plan(Interpreter *in);

/* A fault at the instruction being run. These return false. */
bool block_fault(const SimtBlock *block, int thread, Error *error, const char *format, ...)
    PRINTF_LIKE(4);
bool block_refuse_shape(const SimtBlock *block, const Shape *shape, Error *error);
/* For the tensor or address that is operand number `operand`. */
bool block_refuse_extent(const SimtBlock *block, int thread, int operand, Extent extent,
                         DType dtype, Error *error);
/* Fails unless each warp is wholly active or wholly inactive. */
bool block_require_whole_warps(const SimtBlock *block, Error *error);

static inline const IsaOperand *routine_operands(const Routine *routine)
{
    return routine->op->instruction->operands;
}

static inline int64_t routine_value(const Interpreter *in, const Routine *routine, int operand)
{
    return operand_value(routine->values[operand], in->block.registers);
}

/* The lanes of each warp that take part. */
static inline const LaneMask *routine_masks(const Interpreter *in, const Routine *routine)
{
    if (!routine->guard.count)
        return in->block.active;
    for (int warp = 0; warp < in->block.warps; warp++)
        in->guarded[warp] = simt_block_mask(&in->block, warp, routine->guard);
    return in->guarded;
}

/* Starts the key of a tile instruction's plan. */
static inline void routine_start_key(Interpreter *in, const Routine *routine)
{
    plans_start_key(&in->plans, in->block.next);
    for (int i = 0; i < routine->sizes.count; i++)
        plans_extend_key(&in->plans, in->block.registers[routine->sizes.items[i]]);
}

/* values.c: lane operands of any type, one value at a time or staged as dense arrays. */

void value_set(SimtBlock *block, const IsaOperand *result, int warp, int lane, int index,
               uint64_t bits);
/* `dense` has an element of the operand's type for each lane of each of `count` values. */
void values_read(const Interpreter *in, const IsaOperand *operand, int warp, int count,
                 void *dense);
void values_write(Interpreter *in, const IsaOperand *result, int warp, LaneMask mask,
                  const void *dense);

/* fragments.c */

/* The offsets in bytes of `count` points of an axis, from `first` on. */
void axis_offsets(const SimtAxis *axis, DType dtype, int64_t first, int64_t count,
                  int64_t *offsets);

/* Elements at `memory` + rows[r] + columns[c]. */
typedef struct {
    char *memory;
    DType dtype;
    const int64_t *rows, *columns;
    int64_t row_count, column_count;
} Patch;

/* Copies a patch from or to a dense tile whose rows have `tile_columns` elements. */
void patch_move(const Interpreter *in, const Patch *patch, void *tile, int64_t tile_columns,
                bool stores);

/* A warp's fragment as a dense tile: its registers, or a staged copy that closing writes back. */
void *fragment_open(Interpreter *in, const IsaOperand *fragment, int warp);
void fragment_close(Interpreter *in, const IsaOperand *fragment, int warp);

/* The key has each warp's place, or a place that no fragment has for a warp that is inactive. A
 * warp that is partly active, or truly at that place, is a fault, and has no key. */
bool fragment_make_key(Interpreter *in, const Routine *routine, const IsaOperand *fragment);

/* `item` is FRAGMENT_ROW_AT or FRAGMENT_COLUMN_AT. */
static inline uint32_t fragment_place(const SimtBlock *block, const IsaOperand *fragment, int warp,
                                      int item)
{
    return simt_block_row(block, warp, (int)fragment->items[item].number)[0];
}

#endif
