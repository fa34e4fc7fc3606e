/* The tile IR: kernels as loops over tiles, with buffers in named memories, transfers and tile
 * computations.
 *
 * A kernel is a flat list of statements in which `for` and `end` nest. Running the statements one
 * after another always gives the right values. In a kernel that is `overlapped` the units run
 * concurrently instead, and its signals and waits keep the values the same. */
#ifndef KILN_IR_TILE_H
#define KILN_IR_TILE_H

#include "ir/interpreter.h"
#include "ir/spread.h"
#include "support/factors.h"

/* Loops are numbered by depth. Each has two variables: the first index of its current tile, and
 * the number of indices in that tile, which is less than the step in a ragged last one. */
typedef struct {
    int loop;
    bool is_count;
    int64_t factor;
} TileTerm;

/* A multiple of the turn of a loop around the kernel. Regions too are numbered by depth. The
 * graph's run-time lengths, which are as fixed while a kernel runs, are numbered from -1 down. */
typedef struct {
    int region;
    int64_t factor;
} TileTurn;

static inline TileTurn tile_length(int index, int64_t factor)
{
    return (TileTurn){-1 - index, factor};
}

/* The index of the length that it is a multiple of, or -1. */
static inline int tile_length_of(TileTurn turn)
{
    return turn.factor && turn.region < 0 ? -1 - turn.region : -1;
}

typedef struct {
    int64_t constant;
    int count;
    const TileTerm *terms;
    TileTurn turn;
} TileExpr;

typedef struct {
    int count;
    const TileExpr *items;
} TileList;

typedef enum {
    TILE_INPUT,
    TILE_OUTPUT,
    TILE_CONSTANT,
    TILE_TEMPORARY,
    TILE_RESIDENT, /* a temporary in the scratchpad, which may stand wherever a buffer may */
    TILE_SHARED,   /* a temporary in the sram, if the planner finds room there */
} TileTensorKind;
typedef enum { TILE_SCRATCHPAD, TILE_ACCUMULATOR, TILE_REGISTERS, TILE_MEMORY_COUNT } TileMemory;
typedef enum { UNIT_NONE, UNIT_LOAD, UNIT_STORE, UNIT_MATRIX, UNIT_VECTOR } TileUnit;
typedef enum {
    LOOP_SEQUENTIAL,
    LOOP_PARALLEL,
    LOOP_REDUCTION,
    LOOP_BLOCKS,    /* parallel over the blocks of a grid */
    LOOP_PIPELINED, /* a reduction whose loads run as far ahead as their buffers have copies */
    LOOP_CORES,     /* its turns run at the same time, each on a core with buffers of its own */
    LOOP_DEALT,     /* parallel, and its turns go round the cores of a machine that has DRAM */
    LOOP_PIECES, /* of what an earlier loop of this kind wrote, each turn reads only the same turn's
                  */
} TileLoopKind;

/* The words for those enumerations, each list ending in NULL. */
extern const char *const tile_tensor_kind_names[],
    *const tile_memory_names[], *const tile_unit_names[], *const tile_loop_kind_names[];

enum { TILE_MAX_CORE_LOOPS = 8, TILE_MAX_LOOPS = TILE_MAX_CORE_LOOPS + MAX_RANK };
enum { TILE_UNPLANNED = -1, TILE_MAX_COPIES = 8, TILE_MAX_PLACED_COPIES = 256 };

/* A dense tensor, off chip unless it is resident. Inputs and outputs stand in the order of the
 * entry's signature. */
typedef struct {
    TileTensorKind kind;
    const char *name;
    DType dtype;
    Shape shape;
    IrValue value;   /* a constant's recipe in the module's graph */
    int64_t address; /* among the constants, in the scratchpad, or among the other tensors */
    /* Unless it is 0, each core has the next so many elements of a resident one at that address. */
    int64_t portion;
    unsigned allows; /* of an input, as in a TrapWatch */
    int state; /* as in an IrPort, for an input and an output that share a place in the state */
} TileTensor;

/* On-chip storage. `fresh` moves on to the next of its copies, whose contents are unspecified. */
typedef struct {
    TileMemory memory;
    DType dtype;
    Shape shape;
    int copies;
    int64_t address;
} TileBuffer;

typedef enum { REF_TENSOR, REF_BUFFER, REF_IMMEDIATE } TileRefKind;

/* An operand. The offset and the strides, one for each dimension of the statement's shape, count
 * elements. */
typedef struct {
    TileRefKind kind;
    int index;
    Scalar immediate;
    TileExpr offset;
    IrInts strides;
} TileRef;

enum { TILE_MAX_REFS = 1 + FACTORS_MAX_INPUTS, TILE_MAX_LISTS = 4 };

/* Operands are written t (tensor), b (buffer), i (immediate) or v (buffer or immediate), result
 * first; a map has as many as its op takes. A list whose name starts with * has an element for each
 * dimension, and the others have one. */
// clang-format off
#define TILE_OPS(X) /* id, text, operands, unit, lists, meaning */ \
    X(FOR,         "for",      "",     UNIT_NONE,   ("to", "step"), "Runs the statements up to its closing brace for each tile of the indices from 0.") \
    X(END,         "}",        "",     UNIT_NONE,   (0), "Closes a loop.") \
    X(FRESH,       "fresh",    "b",    UNIT_NONE,   (0), "Discards a buffer's contents and moves on to its next copy.") \
    X(LOAD,        "load",     "bt",   UNIT_LOAD,   ("*shape"), "Copies a tile on chip.") \
    X(LOAD_PADDED, "load.pad", "bti",  UNIT_LOAD,   ("*shape", "*low", "*high"), "Loads the indices from low to below high, and fills in the rest.") \
    X(LOAD_PART,   "load.part", "bt",  UNIT_LOAD,   ("*shape", "*start", "*count"), "Loads count indices to those from start on, as far as they lie within the shape. The rest stay.") \
    X(GATHER,      "gather",   "btb",  UNIT_LOAD,   ("*shape", "step", "limit"), "Loads each element from its index times step further on.") \
    X(STORE,       "store",    "tb",   UNIT_STORE,  ("*shape"), "Copies a tile off chip.") \
    X(IOTA,        "iota",     "b",    UNIT_VECTOR, ("*shape", "start", "*steps"), "Writes start plus each index times its step.") \
    X(MAP,         "map",      "bvvv", UNIT_VECTOR, ("*shape"), "Applies an elementwise op.") \
    X(REDUCE,      "reduce",   "bb",   UNIT_VECTOR, ("*shape", "accumulate"), "Folds along the dimensions in which the result's stride is 0, from the identity if accumulate is 0.") \
    X(MULTIPLY,    "multiply", "bbb",  UNIT_MATRIX, ("*shape", "accumulate"), "Sums products in the same way, on the matrix unit. The [extras](narrow-products.md) of its factors may follow by name, as in b.scale=$3.") \
    X(DOT,         "dot",      "bbb",  UNIT_VECTOR, ("*shape", "accumulate"), "The same on the vector unit.") \
    X(PICK,        "pick",     "bbb",  UNIT_VECTOR, ("*shape", "accumulate", "first", "limit"), "Takes from a table, whose rows from first on are the last dimension, those that the indices name. The rest stay, or if accumulate is 0 are the type's lowest value.") \
    X(COMBINE,     "combine",  "b",    UNIT_VECTOR, ("*shape", "loop"), "Folds a tile over the turns of a loop over cores, and gives each the result.") \
    X(EXCHANGE,    "exchange", "",     UNIT_NONE,   (0), "Lets each of a kernel's cores load what any of them has stored so far.") \
    X(SIGNAL,      "signal",   "",     UNIT_NONE,   ("semaphore", "count"), "Adds to a semaphore once the unit's earlier statements have finished.") \
    X(WAIT,        "wait",     "",     UNIT_NONE,   ("semaphore", "count"), "Holds the unit until it can subtract from a semaphore.")
// clang-format on

#define AS_ENUM(id, ...) TILE_##id,
typedef enum { TILE_OPS(AS_ENUM) TILE_OP_COUNT } TileOp;
#undef AS_ENUM

typedef struct {
    const char *name;
    const char *operands;
    TileUnit unit;
    const char *lists[TILE_MAX_LISTS];
    const char *meaning;
} TileOpInfo;

extern const TileOpInfo tile_op_info[TILE_OP_COUNT];

typedef struct {
    TileOp op;
    ScalarOp scalar_op;     /* of a map or a reduction */
    TileUnit unit;          /* of a signal or a wait */
    TileLoopKind loop_kind; /* of a loop */
    const TileRef *refs;
    TileList lists[TILE_MAX_LISTS];
    const TrapWatch *watch; /* of its result, or NULL */
    unsigned extras;        /* of a product: further buffers, as support/factors.h has them */
    /* A loop over cores that ends at a length has a core for each step up to `most`. If it
     * `is_even`, a run takes the least step with which those cores reach the end. */
    bool is_even;
    int64_t most;
} TileStatement;

typedef ARRAY(TileStatement) TileStatements;

/* Where a kernel lies on a mesh: its cores fill rows of `width` from (x, y) on. A kernel without a
 * place has a width of 0. */
typedef struct {
    int64_t x, y, width;
    int64_t code_bytes; /* the room that is left for its code */
    bool is_streamed;   /* its code and constants come from the host each time that it runs */
} TilePlace;

/* A mark stands among the kernels, and has no statements. An `if` and a `repeat` open regions. */
typedef enum {
    MARK_NONE,
    MARK_IF,
    MARK_ELSE,
    MARK_REPEAT,
    MARK_END,
    MARK_EXCHANGE, /* starts messages between chips, which go on beside the later kernels */
    MARK_AWAIT,    /* waits for those of an exchange */
} TileMarkKind;
extern const char *const tile_mark_names[]; /* the first is that of a kernel */

enum { TILE_NO_FLAG = -1 };

typedef struct {
    TileMarkKind kind;
    int flag; /* a bool tensor, which an `if` needs true, and a `repeat` before each turn */
    /* Of a repeat's turns, or IR_NO_LIMIT; of the chips that take an `if` without a flag; or of
     * the newer sends and receives that an `await` leaves. */
    int64_t limit;
    int source, result;  /* the tensors of an exchange or an await */
    const IrInts *lists; /* of an exchange: the attributes of its graph op */
    LengthId rows;       /* of an exchange, if it moves only so many of its rows */
} TileMark;

typedef struct {
    const char *name;
    IrOrigins origins;
    TileMark mark;
    int depth; /* how many regions it lies in */
    bool is_overlapped;
    bool is_chained; /* it starts while earlier kernels still run, and its waits order it */
    Spread spread;   /* of its buffers in registers */
    TilePlace place;
    ARRAY(TileBuffer) buffers;
    TileStatements statements;
    Share useful; /* of its multiply-adds; the others are on padding */
} TileKernel;

/* Kernels run in order but for the marks, each after the last has finished unless it is chained. */
typedef struct {
    ARRAY(TileTensor) tensors;
    ARRAY(TileKernel) kernels;
    int64_t cores;        /* to which its loops are dealt, as its portions and waits assume; or 0 */
    int64_t shared_bytes; /* of constants, which an earlier entry provides */
} TileProgram;

/* What the passes work on. Once it is tiled, the graph holds only the constants' recipes, and its
 * arena holds the tiles. */
typedef struct {
    IrGraph *graph;
    TileProgram *tiles;
} IrModule;

static inline bool tile_has_scalar_op(TileOp op)
{
    return op == TILE_MAP || op == TILE_REDUCE || op == TILE_COMBINE;
}

static inline bool tile_is_product(TileOp op)
{
    return op == TILE_MULTIPLY || op == TILE_DOT;
}

static inline bool tile_mark_opens(TileMark mark)
{
    return mark.kind == MARK_IF || mark.kind == MARK_REPEAT;
}

static inline bool tile_mark_is_link(TileMark mark)
{
    return mark.kind == MARK_EXCHANGE || mark.kind == MARK_AWAIT;
}

static inline bool tile_mark_has_flag(TileMark mark)
{
    return tile_mark_opens(mark) && mark.flag != TILE_NO_FLAG;
}

/* For each kernel, the `if` or `repeat` that it lies in or -1; and for each of those, its `end`. */
typedef struct {
    int opening, end;
} TileNesting;

/* NULL when memory runs out. */
const TileNesting *tile_find_nesting(const TileProgram *program, Arena *arena);
/* How far what is needed from kernel `from` to kernel `to`, in either direction, must be kept:
 * over the whole of each region that holds only the second. */
int tile_extend_life(const TileNesting *nesting, int from, int to);

int tile_ref_count(const TileStatement *statement);
DType tile_ref_dtype(const TileProgram *program, const TileKernel *kernel, const TileRef *ref);
/* Of a product. It leaves their block unknown. */
Factors tile_factors(const TileProgram *program, const TileKernel *kernel,
                     const TileStatement *product);
/* The tensor that a transfer reads or writes, or NULL for any other statement. */
const TileRef *tile_tensor_ref(const TileStatement *statement);
bool tile_mentions_tensors(const TileStatement *statement);
bool tile_mentions(const TileStatement *statement, int buffer);
bool tile_loads_into(const TileKernel *kernel, const TileStatement *statement, TileMemory memory);
/* The index of the `end` that closes the loop at `index`. */
int tile_loop_end(const TileKernel *kernel, int index);

/* In a kernel with a place, it is successive inputs that take a buffer's copies in turn. */
static inline int tile_most_copies(const TileKernel *kernel)
{
    return kernel->place.width ? TILE_MAX_PLACED_COPIES : TILE_MAX_COPIES;
}

/* How many loops over cores a kernel has. They are its first statements, and hold all the rest. */
int tile_core_loops(const TileKernel *kernel);
/* The turns of a `for` whose end is a number, or the cores of a loop over those. */
int64_t tile_loop_turns(const TileStatement *loop);
/* How often one of so many cores reaches a statement at most: from 1 to `enough`. */
int64_t tile_count_runs(const TileKernel *kernel, int index, int64_t cores, int64_t enough);

/* The innermost of the loops of one kind that stand alone inside one another from `index` on. */
int tile_innermost_loop(const TileKernel *kernel, int index);

/* How many copies the scratchpad buffers have that a loop loads into; 0 if they differ, or if it
 * holds another loop. */
int tile_loop_copies(const TileKernel *kernel, int loop);

/* The `for` whose turns make the best independent tasks, and how many there are in all; or -1. It
 * is the outermost parallel loop that gives plenty, and outside it the kernel only loads. */
int tile_task_loop(const TileKernel *kernel, int64_t *count);

/* The `for` whose turns go round the cores, or -1. */
int tile_dealt_loop(const TileKernel *kernel);

int64_t tile_tensor_bytes(const TileTensor *tensor);
/* The address past a planned tensor, or past a core's portion of it. */
int64_t tile_tensor_end(const TileTensor *tensor);
/* The room that one copy of a buffer of this many bytes takes. */
int64_t tile_padded_bytes(int64_t bytes);
int64_t tile_buffer_copy_bytes(const TileBuffer *buffer);
/* The address past the last copy of a planned buffer. */
int64_t tile_buffer_end(const TileBuffer *buffer);
/* All copies of all of a kernel's buffers in one memory. */
int64_t tile_kernel_bytes(const TileKernel *kernel, TileMemory memory);

/* Adds statements to a list. The first error sticks, as in the graph's builder. */
typedef struct {
    Arena *arena;
    TileStatements *statements;
    Error *error;
} TileBuilder;

static inline TileExpr tile_number(int64_t number)
{
    return (TileExpr){number};
}

static inline bool tile_is_number(const TileExpr *expr)
{
    return !expr->count && !expr->turn.factor;
}

TileExpr tile_add_term(TileBuilder *b, TileExpr expr, TileTerm term);
#define TILE_ONE(expr) ((TileList){1, (TileExpr[]){expr}})
/* Copies the statement's operands, their strides and its lists. Equal ones may be shared between
 * statements, but one that mentions a tensor has its own operands. */
void tile_emit(TileBuilder *b, const TileStatement *statement);

/* A signal or a wait. */
void tile_emit_sync(TileBuilder *b, TileOp op, TileUnit unit, int semaphore, int64_t count);

/* Checks nesting, operands, types and ranks. Bounds are checked as a program runs. */
bool tile_verify(const IrModule *module, Error *error);
bool tile_verify_statement(const TileProgram *program, const TileKernel *kernel,
                           const TileStatement *statement, int depth, Error *error);

/* As ir_interpret. Planned addresses are honoured, so tensors that share memory really do. */
bool tile_interpret(const IrModule *module, const Tensor *inputs, Tensor *outputs, Error *error);
/* That or ir_interpret_with, with real numbers for the inputs and outputs that have scales. */
bool ir_interpret_module(const IrModule *module, const Tensor *inputs, Tensor *outputs,
                         const IrHooks *hooks, Error *error);

#endif
