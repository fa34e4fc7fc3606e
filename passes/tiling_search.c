#include "passes/tiling_search.h"

#include <math.h>

#include "passes/family.h"
#include "passes/tiling_ladders.h"

enum { COARSE_STEP = 3, CLIMB_REACH = 2, MEMO_BITS = 10 };

/* Boxes overlap, so the search remembers what it has learnt of the last rungs with each hash. */
typedef struct Memo {
    uint32_t keys[1 << MEMO_BITS];
    double least_costs[1 << MEMO_BITS];
} Memo;

typedef struct {
    Rungs rungs;
    double cost;
} Point;

/* The better of the two. */
static Point challenge(Search *s, Point best, Rungs rungs)
{
    uint32_t key = 1;
    for (int role = 0; role < ROLE_COUNT; role++)
        key = key * MAX_RUNGS + (uint32_t)rungs.at[role];
    uint32_t slot = key * 0x9e3779b1u >> (32 - MEMO_BITS);
    if (s->memo->keys[slot] == key && s->memo->least_costs[slot] >= best.cost)
        return best;
    s->space.ceiling = best.cost;
    double cost = ladders_try(s, rungs);
    s->space.ceiling = 0;
    s->memo->keys[slot] = key, s->memo->least_costs[slot] = cost;
    return cost < best.cost ? (Point){rungs, cost} : best;
}

/* Tries every `step`th rung from `high` down to `low`, and those of `low`. */
static Point scan_box(Search *s, Rungs low, Rungs high, int step, Point best)
{
    Shape box = {ROLE_COUNT};
    for (int role = 0; role < ROLE_COUNT; role++)
        box.dims[role] = ceil_div(high.at[role] - low.at[role], step) + 1;
    int64_t index[ROLE_COUNT] = {0};
    do {
        Rungs rungs;
        for (int role = 0; role < ROLE_COUNT; role++)
            rungs.at[role] = (int)max_i64(high.at[role] - index[role] * step, low.at[role]);
        best = challenge(s, best, rungs);
    } while (shape_next(&box, ROLE_COUNT, index));
    return best;
}

static Rungs top_rungs(const Search *s)
{
    Rungs top;
    for (int role = 0; role < ROLE_COUNT; role++)
        top.at[role] = s->ladders[role].rung_count - 1;
    return top;
}

static void climb(Search *s, Point best, double hope, RankedTiling *found)
{
    Rungs top = top_rungs(s);
    for (double before = hope * found->cost; best.cost < before;) {
        Rungs low, high;
        for (int role = 0; role < ROLE_COUNT; role++) {
            low.at[role] = (int)max_i64(best.rungs.at[role] - CLIMB_REACH, 0);
            high.at[role] = (int)min_i64(best.rungs.at[role] + CLIMB_REACH, top.at[role]);
        }
        before = best.cost;
        best = scan_box(s, low, high, 1, best);
    }
    if (best.cost < found->cost) {
        found->cost = ladders_try(s, best.rungs);
        found->tiling = s->trial;
    }
}

/* Whole rows let loads be hoisted and split ones let results be large, so each has a valley of its
 * own. Climbing gains far less than the hopes, so a start that is so much worse is left. */
static void search_order(Search *s, ContractionRole outer, RankedTiling *found)
{
    const double first_hope = 4, second_hope = 1.5;
    Point hopeless = {.cost = first_hope * found->cost};
    ladders_set_order(s, outer);
    Rungs top = top_rungs(s), whole = {.at[ROLE_K] = top.at[ROLE_K]};
    Point starts[] = {scan_box(s, whole, top, COARSE_STEP, hopeless), hopeless};
    hopeless.cost = fmin(hopeless.cost, second_hope * starts[0].cost);
    top.at[ROLE_K] = (int)max_i64(top.at[ROLE_K] - COARSE_STEP, 0);
    if (whole.at[ROLE_K])
        starts[1] = scan_box(s, (Rungs){{0}}, top, COARSE_STEP, hopeless);
    int first = starts[1].cost < starts[0].cost;
    climb(s, starts[first], first_hope, found);
    climb(s, starts[!first], second_hope, found);
}

void tiling_search(const TileSpace *space, ContractionRole outer, RankedTiling *best)
{
    if (!tiling_tries(space->kernel, space->mapping, true))
        return;
    Search s;
    Memo memo;
    memset(memo.keys, 0, sizeof memo.keys);
    ladders_start(&s, space);
    s.memo = &memo;
    search_order(&s, s.kernel->pin.outer ? s.kernel->pin.outer : outer, best);
}

double tiling_cost(const TileSpace *space, const Tiling *tiling)
{
    TileSpace fixed = *space;
    fixed.copies = fixed.least_copies = tiling->stages;
    fixed.keeps_staged = true;
    fixed.dealt = 1 + (int)tiling_dealt_class(tiling, space->kernel);
    Placement placement;
    pass_family(space->target)->place(&placement, space->kernel, space->mapping);
    TilePlan plan;
    tile_plan(&plan, space->kernel, &placement, tiling_splits_rows(tiling, space->kernel));
    Tiling copy = *tiling;
    return space->cost(&fixed, &plan, &copy);
}

/* The class to make smaller next: the batch, then the larger of those on the unit until both are
 * its size, then the others from the outside in. -1 once all are 1. */
static int class_to_shrink(const Search *s, Rungs rungs, int64_t least)
{
    const int64_t *granules = s->space.granules;
    int choice = rungs.at[ROLE_BATCH] ? ROLE_BATCH : -1;
    int64_t most = 0;
    for (int role = ROLE_M; role < ROLE_COUNT && choice != ROLE_BATCH; role++) {
        const Ladder *ladder = &s->ladders[role];
        int64_t elements = ladder->rungs[rungs.at[role]].elements;
        if (granules[role] && elements > granules[role] && elements > most)
            choice = role, most = elements;
    }
    for (int role = ROLE_M; role < ROLE_COUNT && choice < 0; role++) {
        const Ladder *ladder = &s->ladders[role];
        if (!granules[role] && ladder->rungs[rungs.at[role]].elements > least)
            choice = role;
    }
    for (int role = ROLE_M, is_open = choice < 0; role < ROLE_COUNT && is_open; role++) {
        int64_t elements = s->ladders[role].rungs[rungs.at[role]].elements;
        if (rungs.at[role] && elements > most)
            choice = role, most = elements;
    }
    return choice;
}

void tiling_shrink(const TileSpace *space, int64_t least, RankedTiling *best)
{
    Search s;
    ladders_start(&s, space);
    ladders_set_order(&s, ROLE_M);
    Rungs rungs = top_rungs(&s);
    while (isinf(best->cost = ladders_try(&s, rungs))) {
        int role = class_to_shrink(&s, rungs, least);
        if (role < 0)
            return;
        rungs.at[role]--;
    }
    best->tiling = s.trial;
}

bool tiling_fail(Error *error)
{
    return error_set(error, ERROR_UNSUPPORTED,
                     "not even tiles of one element fit the on-chip memories");
}
