/* How the values of one block of a launch, the sample, would differ in another block.
 *
 * A term stands for such a difference, which is the same in all lanes, as a function of the block's
 * id. Whenever the sample's cost depends on a value, its term is given a condition. The blocks that
 * meet every condition are of the sample's kind: they cost the same, and the terms give their
 * addresses. Adding a constant keeps a term, so a loop seldom makes more than its first turn did,
 * and testing a block takes a few operations however long it runs. */
#ifndef KILN_RUNTIME_SIMT_TIMING_TERMS_H
#define KILN_RUNTIME_SIMT_TIMING_TERMS_H

#include "support/table.h"
#include "targets/simt_isa.h"

typedef int Term;

enum {
    TERM_UNWRITTEN = -2,
    TERM_UNKNOWN = -1, /* the value comes from memory; the functions below take neither of these */
    TERM_SAME = 0,
    TERM_FIRST_ID = 1, /* one for each dimension of the grid */
    MAX_TERMS = 4096,
};

/* If there come to be too many terms, or memory runs out, the kind has no block but the sample. */
typedef struct {
    Arena *arena;
    ARRAY(struct TermNode) nodes;
    Table index;
    int64_t sample_id[SIMT_GRID_RANK];
} Terms;

bool terms_start(Terms *terms, Arena *arena, const int64_t *sample_id);

/* a * a_factor + b * b_factor, wrapping. */
Term term_linear(Terms *terms, Term a, int64_t a_factor, Term b, int64_t b_factor);
/* Of a value that is `sample` in the sample, and a fixed divisor. */
Term term_quotient(Terms *terms, Term a, int64_t sample, int64_t divisor);
Term term_remainder(Terms *terms, Term a, int64_t sample, int64_t divisor);
/* Some function of two values. Any condition on it holds both as they are. */
Term term_opaque(Terms *terms, Term a, Term b);
/* Marks the upper register of a 64-bit value, and is opaque. */
Term term_high_half(Terms *terms, Term a);
bool term_is_opaque(const Terms *terms, Term term);

/* Conditions. A value that is `sample` in the sample stays from `low` to `high`, or as it is if it
 * lies outside them. */
void term_keep_within(Terms *terms, Term term, int64_t sample, int64_t low, int64_t high);
void term_keep(Terms *terms, Term term);
/* The value moves only by multiples of `step`, which is small. */
void term_keep_aligned(Terms *terms, Term term, int64_t step);

/* Called once the sample has ended. */
void terms_finish(Terms *terms);
/* Whether a block is of the kind. If so, `differences` has one for each term with a condition. */
bool terms_match(const Terms *terms, const int64_t *id, int64_t differences[MAX_TERMS]);

#endif
