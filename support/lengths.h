/* Run-time lengths, as both the IR and a program declare them.
 *
 * A dimension that has a length keeps room for the most that it can be. Its first elements count,
 * and the rest are padding, so no stride depends on a length. */
#ifndef KILN_SUPPORT_LENGTHS_H
#define KILN_SUPPORT_LENGTHS_H

#include "support/lexer.h"
#include "support/shape.h"

/* Program files store these numbers. */
typedef enum {
    LENGTH_GIVEN = 1,   /* by the shape of an input, or of the state */
    LENGTH_DERIVED = 2, /* a * b + c, worked out as a run is launched */
    LENGTH_FOUND = 3,   /* by the run itself, which leaves it as an i64 */
} LengthKind;

enum { LENGTHS_MAX = 128, LENGTH_OPERANDS = 3, LENGTH_UNBOUND = -1 };

/* 0 for none, and otherwise 1 + the index of a length. */
typedef uint8_t LengthId;

typedef struct {
    LengthId length; /* an earlier one, or 0 for the number */
    int64_t number;
} LengthOperand;

typedef struct {
    const char *name;
    LengthKind kind;
    int64_t least, most;
    LengthOperand operands[LENGTH_OPERANDS];
    int64_t address; /* of one that is found, in a program */
} Length;

typedef ARRAY(Length) Lengths;

LengthId lengths_find(const Lengths *lengths, const char *name);
/* Checks the one at `index` against those before it. */
bool lengths_check(const Lengths *lengths, int index, Error *error);

/* Works out the derived lengths from the given ones, and fails on one that is out of its range. */
bool lengths_derive(const Lengths *lengths, int64_t *values, Error *error);
/* The same, after making each given one that is LENGTH_UNBOUND as great as the ranges allow. */
bool lengths_complete(const Lengths *lengths, int64_t *values, Error *error);

/* "n" from 0 to 8, followed by `= "a" * 2 + "b"` or by `found`. */
void length_print(Text *text, const Lengths *lengths, int index);
/* Reads what follows the name of the last of `lengths`. */
void length_parse(Lexer *lexer, Arena *arena, Lengths *lengths);

/* The shape that counts, of a tensor that has `room`. */
Shape lengths_shape(const Shape *room, const LengthId *ids, const int64_t *values);
/* Copy between a dense tensor, and the corner of a larger one. */
void lengths_spread(void *padded, const Shape *room, const Tensor *dense);
void lengths_collect(const Tensor *dense, const void *padded, const Shape *room);
/* Points a tensor, whose data is such a corner, at a dense copy if it needs one. False when memory
 * runs out. */
bool lengths_make_dense(Tensor *tensor, const Shape *room, Arena *arena);
/* The first dimensions of a corner, which count its runs of adjacent elements. */
Shape lengths_runs(const Shape *shape, const Shape *room);

#endif
