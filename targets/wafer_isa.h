/* The wafer family's instructions.
 *
 * An entry is a list of programs, each between `cores` and `end`, and each shared by a rectangle of
 * cores; branches may stand between them. A core reaches only its own scratchpad. Data passes
 * between cores in messages, and to and from the host across the mesh's edge.
 *
 * A tile instruction is a loop nest, `shape`, over tensors that have one stride for each of its
 * dimensions. Operands come in the order given below. */
#ifndef KILN_TARGETS_WAFER_ISA_H
#define KILN_TARGETS_WAFER_ISA_H

#include "targets/core_list.h"
#include "targets/isa.h"

typedef enum {
    WAFER_CONTROL = 0,
    WAFER_EDGE = 1,
    WAFER_FABRIC = 2,
    WAFER_VECTOR_UNIT = 3,
    WAFER_MATRIX_UNIT = 4,
    WAFER_UNIT_COUNT
} WaferUnit;

enum { WAFER_MAX_GRID_RANK = 8, WAFER_CHANNEL_COUNT = 1 << 20, WAFER_MAX_COPIES = 256 };

/* Which way a route goes first. */
typedef enum { ROUTE_ROW_FIRST = 0, ROUTE_COLUMN_FIRST = 1 } Route;

typedef enum {
    WAFER_HALT = 0x01,
    WAFER_JUMP = ISA_JUMP,
    WAFER_BRANCH_LT = ISA_BRANCH_LT,
    WAFER_BRANCH_NE = ISA_BRANCH_NE,
    WAFER_SET = ISA_SET,
    WAFER_ADD = ISA_ADD,
    WAFER_SUB = ISA_SUB,
    WAFER_MIN = ISA_MIN,
    WAFER_MAX = ISA_MAX,
    WAFER_MUL_ADD = ISA_MUL_ADD,
    WAFER_COORDINATE = 0x0e, /* result, dimension */
    WAFER_DIVIDE_UP = 0x0f,

    WAFER_CORES = 0x10, /* x, y, width, grid */
    WAFER_CORES_STREAMED = 0x11,
    WAFER_END = 0x12,
    WAFER_AMONG = 0x13,    /* low, high */
    WAFER_PEEK = 0x14,     /* result, turn, channel */
    WAFER_BUFFER = 0x18,   /* address, bytes, copies */
    WAFER_RESIDENT = 0x19, /* address, bytes */
    WAFER_STATE = 0x1a,    /* address, bytes */

    WAFER_IN = 0x20,        /* result, source (host or const), shape, route */
    WAFER_IN_PADDED = 0x21, /* result, source, shape, low, high, fill, route */
    WAFER_PRELOAD = 0x22,   /* result, source (const), shape */
    WAFER_HOLD = 0x23,      /* result, source (state), shape */
    WAFER_OUT = 0x28,       /* result (host), source, shape, route */

    WAFER_RECEIVE = 0x30,        /* result, source (msg), shape, route, channel */
    WAFER_RECEIVE_PADDED = 0x31, /* result, source, shape, low, high, fill, route, channel */
    WAFER_SEND = 0x32,           /* result (msg), source, shape, rounds, channel */
    WAFER_MULTICAST = 0x33,      /* result, shape, root, dimension */
    WAFER_SEND_KEPT = 0x34,
    WAFER_RELEASE = 0x35, /* channel */
    WAFER_REDUCE = 0x300, /* plus a ScalarOp: result, shape, dimension */

    WAFER_VECTOR_DOT = ISA_VECTOR_DOT,
    WAFER_VECTOR_IOTA = ISA_VECTOR_IOTA,
    WAFER_VECTOR_PICK = 0x42, /* result, table, indices, shape, accumulate, first, limit */
    WAFER_VECTOR_REDUCE = ISA_VECTOR_REDUCE,
    WAFER_VECTOR_MAP = ISA_VECTOR_MAP,

    WAFER_MATRIX_MULTIPLY = 0x50, /* as WAFER_VECTOR_DOT */
} WaferOpcode;

extern const IsaTable wafer_isa;

/* The cores that share a program. They are numbered by their coordinates in `counts`, in row-major
 * order, and fill rows of `width` cores from `corner` on. The last row may be short. */
typedef struct {
    CorePlace corner;
    int width, rank;
    int counts[WAFER_MAX_GRID_RANK];
} CoreGrid;

/* Of a valid `cores` instruction. */
CoreGrid wafer_grid(const IsaInstruction *instruction);
int grid_core_count(const CoreGrid *grid);
bool grids_equal(const CoreGrid *a, const CoreGrid *b);
/* Whether two share a core. */
bool grids_meet(const CoreGrid *a, const CoreGrid *b);

static inline int grid_height(const CoreGrid *grid)
{
    return (int)ceil_div(grid_core_count(grid), grid->width);
}

static inline CorePlace grid_place(const CoreGrid *grid, int core)
{
    return (CorePlace){grid->corner.x + core % grid->width, grid->corner.y + core / grid->width};
}

/* The channel of an instruction that has one, and the dimension of a multicast or a reduction. */
static inline int wafer_last_operand(const IsaInstruction *instruction)
{
    return (int)instruction->operands[instruction->operand_count - 1].value.number;
}

/* -1 for an instruction that is no jump or branch. */
static inline int wafer_branch_target(const IsaInstruction *instruction)
{
    int number = instruction->opcode->number;
    return number >= WAFER_JUMP && number <= WAFER_BRANCH_NE ? wafer_last_operand(instruction) : -1;
}

/* The room that instructions take in a core: that of their encoding. -1 if memory runs out. */
int64_t wafer_code_bytes(const IsaCode *code, int start, int end);

/* Appends the reference page, in Markdown. */
void wafer_print_reference(Text *text);

#endif
