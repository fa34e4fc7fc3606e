/* Graphs that run on several chips. Every chip runs the same graph, so a value's type is that of
 * one chip's tensor. Whatever is cut or joined is so along its first axis, in the order of the
 * ranks. docs/links.md has examples. */
#ifndef KILN_IR_COLLECTIVE_H
#define KILN_IR_COLLECTIVE_H

#include "ir/builder.h"

// clang-format off
#define ALGORITHMS(X) /* id, name */ \
    X(AUTO, "auto") X(ONE_SHOT, "one-shot") X(DIRECT, "direct") X(PER_AXIS, "per-axis") \
    X(RING, "ring") X(HALVING, "halving-doubling")
// clang-format on

#define AS_ENUM(id, name) ALGORITHM_##id,
typedef enum { ALGORITHMS(AS_ENUM) ALGORITHM_COUNT } Algorithm;
#undef AS_ENUM

extern const char *const algorithm_names[ALGORITHM_COUNT];

/* The positions of attributes. Every op that has a group has it first. */
enum { IR_GROUP, IR_ALGORITHM };
enum { IR_SHIFT_HOP = 1 };
enum { IR_EXCHANGE_PITCHES = 1, IR_EXCHANGE_MOVES, IR_EXCHANGE_ROWS, IR_EXCHANGE_LISTS };

/* An exchange's `moves` are runs of these integers. Each chip sends `count` elements to the chip
 * `hop` places on, and so receives as many. They are read from element
 * from + pitch * ((rank + from_shift) mod size), and the receiver places them likewise by its own
 * rank. Round 0 reads the input, with the first of the `pitches`. Each later round waits for the
 * one before, and passes on parts of the result, which has the second.
 *
 * With `rows`, the input and the result are each so many equal rows, and a move is made in every
 * one of them by a single message. */
typedef struct {
    int64_t round, hop, count, from, from_shift, to, to_shift;
} IrMove;

enum { IR_MOVE_FIELDS = sizeof(IrMove) / sizeof(int64_t) };

static inline ChipGroup ir_group(const IrInts *attributes)
{
    return (ChipGroup){attributes[IR_GROUP].items[0], attributes[IR_GROUP].items[1]};
}

static inline int ir_move_count(const IrInts *attributes)
{
    return attributes[IR_EXCHANGE_MOVES].count / IR_MOVE_FIELDS;
}

static inline int64_t ir_exchange_rows(const IrInts *attributes)
{
    return attributes[IR_EXCHANGE_ROWS].count ? attributes[IR_EXCHANGE_ROWS].items[0] : 1;
}

IrMove ir_move_at(const IrInts *attributes, int index);

/* `op` is IR_ALL_REDUCE, IR_ALL_GATHER, IR_REDUCE_SCATTER or IR_ALL_TO_ALL. A group of one gives
 * `x` itself, here and below. */
IrValue ir_collective(IrBuilder *b, IrOp op, IrValue x, ChipGroup group, Algorithm algorithm);
/* The `x` of the chip that is `hop` places back. */
IrValue ir_shift_chips(IrBuilder *b, IrValue x, ChipGroup group, int64_t hop);
/* The part of `x` at the chip's rank. That of a constant is a constant, and no other chip holds
 * it. */
IrValue ir_own_part(IrBuilder *b, IrValue x, ChipGroup group);
/* Whether the chip's index is below `count`. An `if` on this is a branch on r0, which reads no flag
 * and which a profile follows for each chip. */
IrValue ir_chip_is_below(IrBuilder *b, int count);
/* That count if `condition` is such a value, and otherwise -1. */
int ir_chips_below(const IrGraph *graph, IrValue condition);

IrValue ir_exchange(IrBuilder *b, IrValue x, Shape shape, ChipGroup group, int64_t rows,
                    const int64_t pitches[2], const IrMove *moves, int move_count);
/* The value in whose tensor the input of an exchange lies. */
IrValue ir_exchange_source(const IrGraph *graph, const IrNode *exchange);

/* Has each chip take, or give, only the part of the host's tensor at its rank. Otherwise every chip
 * takes all of an input, and chip 0 gives an output. The input of a state, which stands for its
 * output too, may be split along any axis, and a part of it again. */
void ir_split_port(IrBuilder *b, const char *name, bool is_output, ChipSplit split);
/* Its nth split, from 0. Zeroed if there is none. */
ChipSplit ir_port_split(const IrGraph *graph, const char *name, bool is_output, int nth);

/* The type rule of the ops that have a group: it changes the input's type into the result's, and
 * returns NULL or what is wrong. */
const char *ir_infer_across_chips(const IrGraph *graph, const IrNode *node, IrType *type);
/* The same for the attributes of an exchange between tensors of so many elements. */
const char *ir_check_exchange(const IrGraph *graph, const IrInts *attributes, int64_t source,
                              int64_t result);

#endif
