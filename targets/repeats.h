/* Stores what repeats only once. The kernels of a model's layers differ in little but addresses, so
 * the first is stored as a routine with parameters, and each later one as its arguments.
 *
 * Here a kernel's code, or its text, is a piece: some words, and a key that is equal for pieces
 * that are alike. docs/program-file.md has the layout. */
#ifndef KILN_TARGETS_REPEATS_H
#define KILN_TARGETS_REPEATS_H

#include "support/table.h"
#include "targets/record.h"

/* This bounds how much larger a program is in memory than in its file. */
enum { REPEATS_MAX_USES = 255 };

typedef struct {
    const uint32_t *words;
    int count;
    int routine;
} RepeatPiece;

typedef struct {
    int first; /* of its pieces */
    int uses, parameter_count;
    int *parameters; /* of each word, from 1; 0 if it never changes. NULL without uses. */
} RepeatRoutine;

/* Starts zeroed. The caller frees its arena. */
typedef struct {
    Arena arena;
    Table keys;
    ARRAY(RepeatPiece) pieces;
    ARRAY(RepeatRoutine) routines;
} RepeatWriter;

/* The key must decide the count. It and the words are copied. False when memory runs out. */
bool repeats_add(RepeatWriter *writer, const Text *key, const uint32_t *words, int count);
/* Once all have been added, writes the head of a piece. If that gives true, the piece is the first
 * of its routine, and the caller writes it out next. */
bool repeats_write(const RepeatWriter *writer, int piece, Text *out);

typedef struct {
    RecordReader changes; /* pairs of a word's position and its parameter */
    int uses, parameter_count;
    const void *first; /* the caller's, as is its size */
    size_t size;
} ReadRoutine;

/* Starts zeroed. The caller frees its arena. */
typedef struct {
    Arena arena;
    ARRAY(ReadRoutine) routines;
} RepeatReader;

/* Reads the head of a piece, and gives its routine, or NULL with an error. If that has no uses the
 * piece itself follows; otherwise its arguments do. */
ReadRoutine *repeats_read(RepeatReader *reader, RecordReader *in);
/* Reads those, and adds them to the `count` words of the routine's first piece. */
void repeats_apply(const ReadRoutine *routine, RecordReader *in, uint32_t *words, size_t count);

#endif
