/* Integer expressions of C, with what is known of their values.
 *
 * A term has a range and an alignment, which follow it through arithmetic. They fold constants,
 * drop guards that must hold, keep arithmetic in 32 bits where it fits, and tell how wide an access
 * may be. The arithmetic is that of the uniform registers: it wraps at 64 bits, and a division by
 * zero gives zero. */
#ifndef KILN_RUNTIME_PRINTER_TERMS_H
#define KILN_RUNTIME_PRINTER_TERMS_H

#include "runtime/printer/writer.h"

typedef struct {
    int64_t least, most;
    int zeros; /* so many of the lowest bits are clear; 64 for zero itself */
} Bounds;

typedef enum { TERM_OPERAND, TERM_PRODUCT, TERM_SUM } TermForm;

typedef struct {
    Bounds bounds;
    const char *text; /* NULL for a number */
    TermForm form;
    bool is_wide; /* its type is sure to have 64 bits */
} Term;

#define BOUNDS_NONE ((Bounds){INT64_MIN, INT64_MAX})

static inline bool bounds_fit_int(Bounds bounds)
{
    return bounds.least > INT32_MIN && bounds.most <= INT32_MAX;
}

Term term_number(int64_t number);
/* A variable of type i64 if the bounds need that, and otherwise of either type. */
Term term_variable(const char *name, Bounds bounds);
/* Any value from 0 to below `count`. */
Term term_below(const char *name, int64_t count);

static inline bool term_is_number(Term term)
{
    return !term.text;
}

static inline bool term_equals(Term term, int64_t number)
{
    return term_is_number(term) && term.bounds.least == number;
}

/* `unit` is a power of two. */
static inline bool term_is_aligned(Term term, int64_t unit)
{
    return term.bounds.zeros >= __builtin_ctzll((uint64_t)unit);
}

/* Narrows the range, for code whose result does not matter where the term is outside that. */
Term term_assume(Term term, int64_t least, int64_t most);

const char *term_text(Writer *w, Term term);

Term term_add(Writer *w, Term a, Term b);
Term term_sub(Writer *w, Term a, Term b);
Term term_mul(Writer *w, Term a, Term b);
Term term_div(Writer *w, Term a, Term b);
Term term_rem(Writer *w, Term a, Term b);
Term term_min(Writer *w, Term a, Term b);
Term term_max(Writer *w, Term a, Term b);
/* The same value as an i64, so that what is added to it is too. */
Term term_widen(Writer *w, Term term);

/* a + b * factor */
static inline Term term_step(Writer *w, Term a, Term b, int64_t factor)
{
    return term_add(w, a, term_mul(w, b, term_number(factor)));
}

/* a / divisor % count */
static inline Term term_digit(Writer *w, Term a, int64_t divisor, int64_t count)
{
    return term_rem(w, term_div(w, a, term_number(divisor)), term_number(count));
}

/* Conditions, as writer.h has them. */
const char *term_less(Writer *w, Term a, Term b);
const char *term_at_most(Writer *w, Term a, Term b);

/* Gives a term a name, unless it is a number or has one. */
Term term_let(Writer *w, const char *name, Term term);
/* These open a loop and return its variable; for a single turn they open none. The first has a
 * fixed count, and is unrolled where that keeps arrays in registers. */
Term term_each(Writer *w, const char *name, int64_t count);
/* `from` is not negative. It is unrolled if it has at most `unrolled` turns. */
Term term_loop(Writer *w, const char *name, Term from, Term to, int64_t step, int64_t unrolled);

#endif
