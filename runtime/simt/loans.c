#include "runtime/simt/loans.h"

enum { ELEMENT_BYTES = sizeof(float) };

void loans_lay_out(CopyLayout *layout, const SimtCopy *copy, const Pieces *pieces)
{
    View views[] = {copy->result_view, copy->source_view};
    int64_t size = dtype_size(views[0].dtype);
    Extent extent = {0};
    extent_widen_by_nest(&extent, &copy->shape, views[0].strides, views[0].dtype);
    *layout = (CopyLayout){pieces,
                           {extent.lowest, extent.highest + size},
                           copy->shape,
                           .is_constant = copy->source.space == SPACE_CONSTANT};
    if (size != ELEMENT_BYTES || !shape_equal(&copy->shape, &copy->padding.valid))
        return;
    views_coalesce(&layout->shape, views, 2);
    int64_t within = size;
    for (int d = layout->shape.rank - 1; d >= 0; d--) {
        if (layout->shape.dims[d] < 2 || views[0].strides[d] * size < within)
            return;
        layout->to_steps[d] = views[0].strides[d] * size;
        layout->from_steps[d] = views[1].strides[d] * size;
        within += (layout->shape.dims[d] - 1) * layout->to_steps[d];
    }
    layout->may_lend = true;
}

static void remove_loan(Loans *loans, int index, bool copies)
{
    const Loan *loan = &loans->items[index];
    if (copies)
        loans->kernels->copy_pieces(loan->layout->pieces, loans->shared + loan->span.start,
                                    loan->source);
    loans->items[index] = loans->items[--loans->count];
}

void loans_settle(Loans *loans, Span span)
{
    for (int i = loans->count - 1; i >= 0; i--)
        if (spans_meet(loans->items[i].span, span))
            remove_loan(loans, i, true);
}

void loans_settle_variables(Loans *loans)
{
    for (int i = loans->count - 1; i >= 0; i--)
        if (!loans->items[i].layout->is_constant)
            remove_loan(loans, i, true);
}

bool loans_meet_copy(Loans *loans, const CopyLayout *layout, int64_t address, const char *source,
                     bool may_lend)
{
    Span span = {address + layout->span.start, address + layout->span.end};
    for (int i = loans->count - 1; i >= 0; i--) {
        Loan *old = &loans->items[i];
        bool is_replaced = old->layout == layout && old->span.start == span.start;
        if (is_replaced && may_lend) {
            old->source = source;
            return true;
        }
        if (spans_meet(old->span, span))
            remove_loan(loans, i, !is_replaced);
    }
    if (!may_lend || !layout->may_lend || loans->count == MAX_LOANS)
        return false;
    loans->items[loans->count++] = (Loan){layout, span, source};
    return true;
}

/* Where a factor lies in a loan. Zeroed, it lies in none. */
typedef struct {
    const CopyLayout *layout;
    int64_t offset;
} Stake;

struct Detour {
    Detour *next;
    Stake stakes[2];
    bool is_taken[2];
    Product product;
};

/* Each element of a factor is at the sum of an offset along its depth and one across. The same
 * holds in the source, provided that no such sum carries from one dimension of the copy into
 * another. */
typedef struct {
    const CopyLayout *layout;
    int64_t most[2][MAX_RANK]; /* indices, along and across */
    bool is_outside;
} Translation;

/* Of `count` adjacent elements. */
static int32_t translate(Translation *t, bool is_across, int64_t offset, int count)
{
    const CopyLayout *layout = t->layout;
    int last = layout->shape.rank - 1;
    int64_t moved = 0;
    if ((t->is_outside |= offset < 0 || offset >= layout->span.end))
        return 0;
    for (int d = 0; d <= last; d++) {
        int64_t index = (uint32_t)offset / (uint32_t)layout->to_steps[d];
        offset -= index * layout->to_steps[d];
        moved += index * layout->from_steps[d];
        t->most[is_across][d] = max_i64(t->most[is_across][d], index + (d == last ? count - 1 : 0));
    }
    t->is_outside |= offset != 0;
    return (int32_t)moved;
}

static bool holds_all(const Translation *t)
{
    for (int d = 0; d < t->layout->shape.rank; d++)
        if (t->most[0][d] + t->most[1][d] >= t->layout->shape.dims[d])
            return false;
    return !t->is_outside;
}

static void *copy_table(Plans *plans, const void *table, int count, size_t size)
{
    void *copy = plans_allocate(plans, count, (int64_t)size);
    return copy ? memcpy(copy, table, (size_t)count * size) : NULL;
}

static bool reroute_a(Plans *plans, Stake stake, Product *product)
{
    Translation t = {stake.layout};
    ProductRow *rows = copy_table(plans, product->rows, product->row_count, sizeof *rows);
    ProductStep *steps = copy_table(plans, product->steps, product->depth, sizeof *steps);
    if (!rows || !steps)
        return false;
    for (int r = 0; r < product->row_count; r++)
        rows[r].a = translate(&t, true, stake.offset + rows[r].a, 1);
    for (int k = 0; k < product->depth; k++)
        steps[k].a = translate(&t, false, steps[k].a, 1);
    if (!holds_all(&t))
        return false;
    product->rows = rows;
    product->steps = steps;
    return true;
}

/* The last vector is read whole, and only beside constants can no other thread be writing. */
static bool reroute_b(Plans *plans, Stake stake, const Borrower *borrower, Product *product)
{
    Translation t = {stake.layout};
    int last = t.layout->shape.rank - 1, lanes = borrower->lanes;
    if (t.layout->to_steps[last] != ELEMENT_BYTES || t.layout->from_steps[last] != ELEMENT_BYTES ||
        (borrower->columns % lanes && !t.layout->is_constant))
        return false;
    ProductVector *vectors =
        copy_table(plans, product->vectors, product->vector_count, sizeof *vectors);
    ProductStep *steps = copy_table(plans, product->steps, product->depth, sizeof *steps);
    if (!vectors || !steps)
        return false;
    for (int v = 0; v < product->vector_count; v++)
        vectors[v].b = translate(&t, true, stake.offset + vectors[v].b,
                                 (int)min_i64(lanes, borrower->columns - v * lanes));
    for (int k = 0; k < product->depth; k++)
        steps[k].b = translate(&t, false, steps[k].b, 1);
    if (!holds_all(&t))
        return false;
    product->vectors = vectors;
    product->steps = steps;
    return true;
}

static bool is_same_stake(Stake a, Stake b)
{
    return a.layout == b.layout && a.offset == b.offset;
}

/* NULL if there is no room for it. */
static const Detour *find_detour(Plans *plans, Borrower *borrower, const Stake *stakes)
{
    Detour *detour = borrower->detours;
    while (detour && !(is_same_stake(detour->stakes[0], stakes[0]) &&
                       is_same_stake(detour->stakes[1], stakes[1])))
        detour = detour->next;
    if (detour || !(detour = plans_allocate(plans, 1, sizeof *detour)))
        return detour;
    *detour = (Detour){borrower->detours, {stakes[0], stakes[1]}, .product = *borrower->product};
    detour->is_taken[0] = stakes[0].layout && reroute_a(plans, stakes[0], &detour->product);
    detour->is_taken[1] =
        stakes[1].layout && reroute_b(plans, stakes[1], borrower, &detour->product);
    return borrower->detours = detour;
}

const Product *loans_borrow(Loans *loans, Plans *plans, Borrower *borrower, const char **factors)
{
    Stake stakes[2] = {{0}};
    Span spans[2];
    const char *sources[2] = {0};
    for (int side = 0; side < 2; side++) {
        int64_t address = (int64_t)((uintptr_t)factors[side] - (uintptr_t)loans->shared);
        spans[side] =
            (Span){address + borrower->spans[side].start, address + borrower->spans[side].end};
        for (const Loan *loan = loans->items; loan < loans->items + loans->count; loan++) {
            if (loan->span.start <= spans[side].start && spans[side].end <= loan->span.end) {
                stakes[side] = (Stake){loan->layout, address - loan->span.start};
                sources[side] = loan->source;
            }
        }
    }
    const Detour *detour = sources[0] || sources[1] ? find_detour(plans, borrower, stakes) : NULL;
    for (int side = 0; side < 2; side++) {
        if (detour && detour->is_taken[side])
            factors[side] = sources[side];
        else
            loans_settle(loans, spans[side]);
    }
    return detour ? &detour->product : borrower->product;
}
