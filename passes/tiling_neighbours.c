/* The tilings next to a given one, whose sizes need not be rungs. */
#include <math.h>

#include "passes/tiling_ladders.h"

/* Returns whether it fits, with transfers that still overlap if the centre's do. */
static bool visit_trial(Search *s, TilingVisitor *visit, void *context)
{
    RankedTiling ranked = {.cost = ladders_cost_of_trial(s)};
    ranked.tiling = s->trial;
    if (!isinf(ranked.cost))
        visit(context, &ranked);
    return !isinf(ranked.cost) && (s->trial.stages > 1 || !s->centre_overlaps);
}

static int64_t in_granules(const Search *s, int axis, int64_t size)
{
    return size > s->granules[axis] ? round_up(size, s->granules[axis]) : size;
}

/* The best tiles often just fit, so that one axis can grow only if another shrinks. */
static void visit_trades(Search *s, int grown, TilingVisitor *visit, void *context)
{
    for (int a = 0; a < s->kernel->nest.rank; a++) {
        int64_t size = s->trial.sizes[a], *now = &s->trial.sizes[a];
        while (a != grown && !s->fixed[a] && *now > 1 && *now > size / 8) {
            int64_t smaller = in_granules(s, a, *now * 7 / 8);
            *now = smaller < *now ? smaller : (*now - 1) / s->granules[a] * s->granules[a];
            if (!*now || visit_trial(s, visit, context))
                break;
        }
        *now = size;
    }
}

/* The largest size of an axis at which its whole class takes `change` more of the unit's sides. */
static int64_t size_for_sides(const Search *s, int axis, int64_t change)
{
    int64_t side = max_i64(s->space.granules[s->classes[axis]], 1), others = 1;
    for (int a = 0; a < s->kernel->nest.rank; a++)
        others *= a != axis && s->classes[a] == s->classes[axis] ? s->trial.sizes[a] : 1;
    return (ceil_div(others * s->trial.sizes[axis], side) + change) * side / others;
}

/* A side or a granule more or less, a tile more or fewer, half or twice the size, and the whole. */
static void visit_sizes(Search *s, int axis, TilingVisitor *visit, void *context)
{
    int64_t size = s->trial.sizes[axis], extent = s->kernel->nest.dims[axis];
    int64_t granule = s->granules[axis], trips = ceil_div(extent, size);
    int64_t nudge = size <= 16; /* where one element is much of a tile */
    const int64_t aims[] = {size + nudge,
                            size - nudge,
                            size + granule,
                            size - granule,
                            ceil_div(extent, trips + 1),
                            ceil_div(extent, max_i64(trips - 1, 1)),
                            ceil_div(extent, 2 * trips),
                            2 * size,
                            extent,
                            size_for_sides(s, axis, 1),
                            size_for_sides(s, axis, 0),
                            size_for_sides(s, axis, -1),
                            size_for_sides(s, axis, -2)};
    int64_t tried[COUNT_OF(aims)];
    for (int i = 0; i < COUNT_OF(aims); i++) {
        int64_t aim = aims[i] > granule || size > granule ? round_up(aims[i], granule) : aims[i];
        s->trial.sizes[axis] = min_i64(aim, extent);
        bool is_new = aims[i] > 0 && s->trial.sizes[axis] != size;
        for (int j = 0; j < i; j++)
            is_new &= tried[j] != s->trial.sizes[axis];
        tried[i] = s->trial.sizes[axis];
        if (is_new && !visit_trial(s, visit, context) && s->trial.sizes[axis] > size)
            visit_trades(s, axis, visit, context);
    }
    s->trial.sizes[axis] = size;
}

void tiling_neighbours(const TileSpace *space, const Tiling *centre, TilingVisitor *visit,
                       void *context)
{
    Search s;
    ladders_start(&s, space);
    s.trial = *centre;
    const KernelPin *pin = &s.kernel->pin;
    int stages = centre->stages;
    s.centre_overlaps = stages > 1;
    for (int a = 0; a < s.kernel->nest.rank; a++) {
        if (!s.fixed[a])
            visit_sizes(&s, a, visit, context);
    }
    for (ContractionRole outer = ROLE_M; outer <= ROLE_N && !pin->outer; outer++) {
        ladders_set_order(&s, outer);
        visit_trial(&s, visit, context);
    }
    for (int dealt = 1; dealt <= ROLE_COUNT && centre->dealt && !pin->dealt; dealt++) {
        s.trial = *centre;
        s.space.dealt = dealt;
        visit_trial(&s, visit, context);
    }
    s.space.dealt = pin->dealt;
    for (int depth = stages - 1; depth <= stages + 1 && !pin->depth; depth += 2) {
        s.trial = *centre;
        s.space.copies = s.space.least_copies = depth;
        if (depth > 0 && depth <= space->copies)
            visit_trial(&s, visit, context);
    }
}
