/* Appends one kernel's instructions to a program, and works out the tile IR's expressions in the
 * integer registers that every family has. The first error sticks. */
#ifndef KILN_COMPILER_EMITTER_H
#define KILN_COMPILER_EMITTER_H

#include "ir/tile.h"
#include "targets/program.h"

/* A family's opcodes for integers: result, a, b, and for the last, c. */
typedef struct {
    int add, sub, min, mul_add;
} IntegerOpcodes;

typedef struct {
    IsaValue index, count, end;
    int64_t step;
} EmitterLoop;

/* An expression of which all but the terms of the loops from `depth` on is worked out. */
typedef struct {
    const TileExpr *expr;
    IsaValue value;
    int depth;
} Hoisted;

typedef struct {
    Program *program;
    const IntegerOpcodes *integers;
    const TileProgram *tiles;
    const TileKernel *kernel;
    Error *error;
    IsaValue *bases;   /* of each buffer's current copy */
    int next_register; /* registers are a stack: callers put this back to release theirs */
    int depth;
    EmitterLoop loops[TILE_MAX_LOOPS];
    bool names_messages; /* a tensor then stands for the message that carries it between cores */
    int hoisted_count;   /* a stack too */
    Hoisted hoisted[ISA_REGISTER_COUNT / 2];
} Emitter;

bool emitter_start(Emitter *e, Program *program, const IntegerOpcodes *integers,
                   const TileProgram *tiles, const TileKernel *kernel, Error *error);

static inline IsaValue emitter_number(int64_t number)
{
    return (IsaValue){number};
}

/* After the lengths, each region around a kernel keeps a register, which for a loop holds the turn.
 * `region` is as in a TileTurn. */
static inline IsaValue emitter_turn(const Program *program, int region)
{
    int index = region < 0 ? -1 - region : program->entries.items->lengths.count + region;
    return (IsaValue){ISA_REGISTER_FIRST_LENGTH + index, true};
}

static inline Space emitter_space(TileMemory memory)
{
    return memory == TILE_ACCUMULATOR ? SPACE_ACCUMULATOR : SPACE_SCRATCHPAD;
}

IsaValue emitter_register(Emitter *e);
/* `base` + `scale` * expr, as a number if it is known and otherwise in a register. */
IsaValue emitter_value(Emitter *e, const TileExpr *expr, int64_t scale, IsaValue base);
/* Works out now, if registers are plentiful, what the open loops give to a later statement's
 * tensor offset and lists. */
void emitter_hoist(Emitter *e, const TileStatement *statement);

/* A list of at most MAX_RANK values, in the program's memory. */
IsaOperand emitter_items(Emitter *e, const IsaValue *items, int count);
/* A tensor or an immediate. */
IsaOperand emitter_ref(Emitter *e, const TileRef *ref);
/* One of a statement's lists, or its value if it has one element by nature. */
IsaOperand emitter_list(Emitter *e, const TileStatement *statement, int index);
/* A statement's operands, in the order in which every family's instruction for it takes them.
 * Returns how many there are. */
int emitter_operands(Emitter *e, const TileStatement *statement, IsaOperand *operands);

/* Those of a vector unit, for an array of opcodes by TileOp. */
#define EMITTER_VECTOR_OPCODES                                                                     \
    [TILE_IOTA] = ISA_VECTOR_IOTA, [TILE_MAP] = ISA_VECTOR_MAP, [TILE_REDUCE] = ISA_VECTOR_REDUCE, \
    [TILE_DOT] = ISA_VECTOR_DOT

/* Adds a statement's instruction, with its scalar op and its extras, and returns its index. */
int emitter_add_statement(Emitter *e, int opcode, const TileStatement *statement,
                          const IsaOperand *operands, int count);

/* These return the instruction's index. The first copies the operands; the last is for instructions
 * that take only values. */
int emitter_append(Emitter *e, int opcode, IsaInstruction instruction);
int emitter_add(Emitter *e, int opcode, const IsaOperand *operands, int count);
int emitter_add_values(Emitter *e, int opcode, const IsaValue *values, int count);
#define EMIT(e, opcode, ...) \
    emitter_add_values(e, opcode, (IsaValue[]){__VA_ARGS__}, COUNT_OF(((IsaValue[]){__VA_ARGS__})))

/* Puts the instructions from `start` on under a watch, unless that is NULL. */
void emitter_watch(Emitter *e, int start, const TrapWatch *watch);

/* Sets an operand of an earlier instruction to a number that was not known then. */
void emitter_patch(Emitter *e, int instruction, int operand, int64_t number);

/* Gives the loop that is opening, at the statement `index`, the size of its current tile, if its
 * body reads that; and makes it the innermost. */
void emitter_enter_loop(Emitter *e, int index, EmitterLoop loop);

#endif
