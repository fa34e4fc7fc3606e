/* Appends systolic instructions to a program, and works out the tile IR's expressions in the
 * sequencer's registers. The first error sticks. */
#ifndef KILN_COMPILER_SYSTOLIC_EMITTER_H
#define KILN_COMPILER_SYSTOLIC_EMITTER_H

#include "ir/tile.h"
#include "targets/program.h"
#include "targets/systolic_isa.h"

typedef struct {
    IsaValue index, count, end;
    int64_t step;
    int guard, top; /* the branch that skips an empty loop, or -1; and the body's start */
} EmitterLoop;

typedef struct {
    Program *program;
    Error *error;
    int next_register; /* registers are a stack: callers put this back to release theirs */
    int depth;
    EmitterLoop loops[TILE_MAX_LOOPS];
} Emitter;

static inline IsaValue emitter_number(int64_t number)
{
    return (IsaValue){number};
}

IsaValue emitter_register(Emitter *e);
/* `base` + `scale` * expr, as a number if it is known and otherwise in a register. */
IsaValue emitter_value(Emitter *e, const TileExpr *expr, int64_t scale, IsaValue base);
/* The items of a list, or the strides of a tensor, in the program's memory. */
IsaOperand emitter_list(Emitter *e, TileList list);
IsaOperand emitter_strides(Emitter *e, IrInts strides);

/* Both return the instruction's index. The second is for instructions that take only values. */
int emitter_add(Emitter *e, int opcode, const IsaOperand *operands, int count);
int emitter_add_values(Emitter *e, int opcode, const IsaValue *values, int count);
#define EMIT(e, opcode, ...) \
    emitter_add_values(e, opcode, (IsaValue[]){__VA_ARGS__}, COUNT_OF(((IsaValue[]){__VA_ARGS__})))

/* Points a jump or a branch at the next instruction to be added. */
void emitter_land(Emitter *e, int branch);

/* `needs_count` says whether the body reads the size of the current tile. */
void emitter_open_loop(Emitter *e, const TileStatement *loop, bool needs_count);
void emitter_close_loop(Emitter *e);

#endif
