/* Which of a fragment's elements a lane has.
 *
 * In the layout that the instruction set states, they are dealt out in row-major order. In the
 * tiled one, which tensor cores have, each 16 x 8 tile gives a lane two pairs of neighbours: those
 * from column 2 (lane % 4) on, in rows lane / 4 and lane / 4 + 8. Under either, a lane's values
 * form `rows` x `groups` runs of neighbouring columns. */
#ifndef KILN_RUNTIME_PRINTER_FRAGMENTS_H
#define KILN_RUNTIME_PRINTER_FRAGMENTS_H

#include "runtime/printer/nests.h"
#include "runtime/printer/values.h"

enum { SIDE_ROWS, SIDE_COLUMNS, SIDE_COUNT };

typedef struct {
    const IsaOperand *operand;
    int64_t sizes[SIDE_COUNT];
    Term origins[SIDE_COUNT];
    int64_t rows, groups, run;
} Fragment;

/* Prints what finds its origin, and opens the condition for a warp to take part. */
Fragment fragment_enter(Printer *p, const IsaOperand *operand);

/* Whether the row of a value depends on its group too. */
bool fragment_is_skewed(const Printer *p, const Fragment *f);
/* In the matrix, of a run's first value. */
NestIndex fragment_row(Printer *p, const Fragment *f, Term row, Term group);
NestIndex fragment_column(Printer *p, const Fragment *f, Term group);
Slot fragment_slot(Printer *p, const Fragment *f, Term row, Term group, Term element);

#endif
