/* Counts the multiply-adds that a product on the lanes issues for nothing, in all blocks and turns.
 * Threads work on all the results that they have room for, but only on the depth that there is. */
#include "compiler/simt/walk.h"

enum { MOST_VISITS = 1 << 26 };

typedef struct {
    Lowering *l;
    const Walk *walk;
    uint32_t padded_dims; /* those that count for their room */
    int64_t visits, indices[TILE_MAX_LOOPS], counts[TILE_MAX_LOOPS];
    MacCount varying;
} Counter;

static double weight_of(const Counter *c, int dim, int64_t size, int64_t turns)
{
    if (dim < 0)
        return (double)turns;
    int64_t room = c->walk->counts.dims[dim] * c->l->spread->threads[dim];
    return c->padded_dims >> dim & 1 ? (double)room * (double)turns : (double)size;
}

/* The same for a size that a length gives, which is left for the program to multiply by. */
static double weight_of_length(Counter *c, int dim, const TileExpr *end, int64_t step)
{
    bool counts_turns = dim < 0 || c->padded_dims >> dim & 1;
    if (c->varying.count < COUNT_OF(c->varying.loops) && (step || !counts_turns)) {
        c->varying.loops[c->varying.count].end = end;
        c->varying.loops[c->varying.count++].step = counts_turns ? step : 1;
    }
    return weight_of(c, dim, 1, 1);
}

static bool ends_a_later_loop(const Lowering *l, int loop)
{
    for (int later = loop + 1; later < l->e.depth; later++) {
        for (int i = 0; i < l->ends[later]->count; i++) {
            if (l->ends[later]->terms[i].loop == loop)
                return true;
        }
    }
    return false;
}

/* Of the loops from `loop` on. Only one that decides where a later one ends is gone through. */
static double count_from(Counter *c, int loop)
{
    if (loop == c->l->e.depth)
        return 1;
    const TileExpr *expr = c->l->ends[loop];
    uint64_t sum = (uint64_t)expr->constant;
    for (const TileTerm *term = expr->terms; term < expr->terms + expr->count; term++)
        sum += (uint64_t)term->factor *
               (uint64_t)(term->is_count ? c->counts : c->indices)[term->loop];
    int64_t end = min_i64(max_i64((int64_t)sum, 0), MAX_ELEMENTS), step = c->l->e.loops[loop].step;
    int dim = c->walk->counts.rank - 1;
    while (dim >= 0 && c->walk->extents[dim].loop != loop)
        dim--;
    if (expr->turn.factor && !expr->count)
        return weight_of_length(c, dim, expr, step) * count_from(c, loop + 1);
    if (!ends_a_later_loop(c->l, loop))
        return weight_of(c, dim, end, ceil_div(end, step)) * count_from(c, loop + 1);
    double total = 0;
    for (int64_t index = 0; index < end && c->visits++ < MOST_VISITS; index += step) {
        c->indices[loop] = index;
        c->counts[loop] = min_i64(step, end - index);
        total += weight_of(c, dim, c->counts[loop], 1) * count_from(c, loop + 1);
    }
    return total;
}

static MacCount count_macs(Lowering *l, const Walk *walk, uint32_t padded_dims)
{
    Counter c = {l, walk, padded_dims};
    double macs = count_from(&c, 0);
    for (int d = 0; d < walk->counts.rank; d++) {
        const Extent *extent = &walk->extents[d];
        if (extent->loop < 0)
            macs *= extent->length ? weight_of_length(&c, d, extent->length, 0)
                                   : weight_of(&c, d, extent->size.number, 1);
    }
    if (c.visits > MOST_VISITS)
        simt_refuse(l, "the loops that decide where another ends have at most 2^26 turns");
    c.varying.number = macs;
    return c.varying;
}

void simt_count_padding(Lowering *l, const Walk *walk, uint32_t depth_dims)
{
    MacCount issued = count_macs(l, walk, ~depth_dims), useful = count_macs(l, walk, 0);
    Arena *arena = &l->e.program->arena;
    useful.number = -useful.number;
    if (!useful.count)
        l->padding += issued.number + useful.number;
    else if (!ARRAY_PUSH(arena, &l->varying_padding, issued) ||
             !ARRAY_PUSH(arena, &l->varying_padding, useful))
        error_no_memory(l->e.error);
}

static IsaValue whole_number(double number)
{
    return emitter_number((int64_t)max_f64(min_f64(number, 0x1p62), -0x1p62));
}

IsaValue simt_sum_padding(Lowering *l)
{
    IsaValue sum = whole_number(l->padding), total = emitter_register(&l->e);
    for (int i = 0; i < l->varying_padding.count; i++) {
        const MacCount *macs = &l->varying_padding.items[i];
        IsaValue term = whole_number(macs->number);
        for (int f = 0; f < macs->count; f++)
            term = simt_scale_by_turns(l, term, macs->loops[f].end, macs->loops[f].step);
        EMIT(&l->e, SIMT_U_ADD, total, sum, term);
        sum = total;
        l->e.next_register = (int)total.number + 1;
    }
    return sum;
}
