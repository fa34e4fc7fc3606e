/* Tiles that are lent to shared memory, and not copied there.
 *
 * A block copies a tile only to multiply it once, and on the host the copy costs half as much as
 * the product. So when such a copy takes effect it is only noted, and an `mma` reads its source. It
 * is made if anything else touches its place, or before its source may change. Usually the next
 * tile replaces it first. No value depends on this. */
#ifndef KILN_RUNTIME_SIMT_LOANS_H
#define KILN_RUNTIME_SIMT_LOANS_H

#include "runtime/host/warps.h"
#include "runtime/simt/block.h"
#include "runtime/simt/plans.h"

enum { MAX_LOANS = 16 };

/* The part of a copy's plan that does not depend on its addresses. Steps are in bytes. */
typedef struct {
    const Pieces *pieces;
    Span span;   /* of the result */
    Shape shape; /* coalesced */
    int64_t to_steps[MAX_RANK], from_steps[MAX_RANK];
    bool may_lend; /* each step of the result is beyond all that lies within it */
    bool is_constant;
} CopyLayout;

typedef struct {
    const CopyLayout *layout;
    Span span; /* in shared memory */
    const char *source;
} Loan;

/* No two overlap. */
typedef struct {
    const WarpKernels *kernels;
    char *shared;
    int count;
    Loan items[MAX_LOANS];
} Loans;

/* For a copy that is not empty and whose offsets fit 32 bits. It borrows `pieces`. */
void loans_lay_out(CopyLayout *layout, const SimtCopy *copy, const Pieces *pieces);

/* Is told of each planned copy as it takes effect. Returns whether that has been lent. */
bool loans_meet_copy(Loans *loans, const CopyLayout *layout, int64_t address, const char *source,
                     bool may_lend);

/* Makes the copies that reach into a span of shared memory. */
void loans_settle(Loans *loans, Span span);
/* Makes those whose sources may change. */
void loans_settle_variables(Loans *loans);

static inline void loans_settle_all(Loans *loans)
{
    if (loans->count)
        loans_settle(loans, (Span){INT64_MIN, INT64_MAX});
}

/* The tables of a product for each pair of loans that it has read. */
typedef struct Detour Detour;

/* A product of f32 that reads both its factors in place. */
typedef struct {
    const Product *product;
    int columns, lanes; /* of `b`, and in each of its vectors */
    Span spans[2];      /* of `a` and `b`, from their addresses */
    Detour *detours;    /* starts as NULL */
} Borrower;

/* Gives the product to run. For each factor that lies in a loan, that reads the source, and
 * `factors` is pointed there. Any other loan that is in the way is settled. */
const Product *loans_borrow(Loans *loans, Plans *plans, Borrower *borrower, const char **factors);

#endif
