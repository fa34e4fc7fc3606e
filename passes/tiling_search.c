#include "passes/tiling_search.h"

#include <math.h>

#include "passes/family.h"

enum { MAX_RUNGS = 96, COARSE_STEP = 3, CLIMB_REACH = 2, MEMO_BITS = 10 };

/* The axes before `axis` in the ladder are whole, that one has `size`, and the rest have 1. */
typedef struct {
    int axis;
    int64_t size, elements;
} Rung;

typedef struct {
    int axis_count, axes[MAX_RANK]; /* innermost first */
    int rung_count;
    Rung rungs[MAX_RUNGS];
} Ladder;

typedef struct {
    int at[ROLE_COUNT];
} Rungs;

/* Boxes overlap, so the search remembers what it has learnt of the last rungs with each hash. */
typedef struct {
    uint32_t keys[1 << MEMO_BITS];
    double least_costs[1 << MEMO_BITS];
} Memo;

typedef struct {
    TileSpace space;
    const Kernel *kernel;
    ContractionRole classes[MAX_RANK];
    int64_t granules[MAX_RANK], fixed[MAX_RANK]; /* the second is 0 where a size is searched */
    Ladder ladders[ROLE_COUNT];
    TilePlan plans[2]; /* for whole rows, and for split ones */
    Tiling trial;
    Memo *memo;
    bool centre_overlaps; /* of the neighbours */
} Search;

/* Without a contraction, the innermost axes of the store and of the largest load are classes of
 * their own, so that a transposing tile can be wide in both. */
void tiling_classify_axes(const Kernel *kernel, ContractionRole *classes)
{
    int streaming = kernel_streaming_axis(kernel), innermost = -1;
    for (int a = 0; a < kernel->nest.rank; a++) {
        if (kernel->contraction >= 0)
            classes[a] = kernel_axis_role(kernel, a);
        else if (axes_have(kernel->reduced, a))
            classes[a] = ROLE_K;
        else
            classes[innermost = a] = a == streaming ? ROLE_BATCH : ROLE_M;
    }
    if (innermost >= 0)
        classes[innermost] = ROLE_N;
}

ContractionRole tiling_outer_class(const Tiling *tiling, const Kernel *kernel)
{
    ContractionRole classes[MAX_RANK], outer = ROLE_COUNT;
    tiling_classify_axes(kernel, classes);
    for (const int *axis = tiling->order; axis < tiling->order + tiling->order_count; axis++) {
        if (classes[*axis] == ROLE_BATCH || !tiling_splits(tiling, kernel, *axis))
            continue;
        if (outer != ROLE_COUNT && classes[*axis] != outer)
            return outer;
        outer = classes[*axis];
    }
    return ROLE_COUNT;
}

ContractionRole tiling_dealt_class(const Tiling *tiling, const Kernel *kernel)
{
    ContractionRole classes[MAX_RANK];
    tiling_classify_axes(kernel, classes);
    return tiling->dealt ? classes[tiling->order[tiling->dealt - 1]] : ROLE_K;
}

static void add_rung(Ladder *ladder, Rung rung)
{
    if (rung.elements <= ladder->rungs[ladder->rung_count - 1].elements)
        return;
    ladder->rung_count += ladder->rung_count < MAX_RUNGS;
    ladder->rungs[ladder->rung_count - 1] = rung;
}

/* Sizes grow by about half at each rung. They cut the axis into nearly equal tiles, in multiples of
 * `granule` once they reach it. */
static void add_axis_rungs(Ladder *ladder, int axis, int64_t extent, int64_t granule)
{
    int64_t below = ladder->rungs[ladder->rung_count - 1].elements;
    for (int64_t aim = 2; aim < extent; aim += aim / ((aim & (aim - 1)) ? 3 : 2)) {
        int64_t size = ceil_div(extent, ceil_div(extent, aim));
        if (size > granule && granule < extent)
            add_rung(ladder, (Rung){axis, granule, below * granule});
        size = size > granule ? round_up(size, granule) : size;
        if (size < extent)
            add_rung(ladder, (Rung){axis, size, below * size});
    }
    if (granule < extent)
        add_rung(ladder, (Rung){axis, granule, below * granule});
    add_rung(ladder, (Rung){axis, extent, below * extent});
}

static void build_ladder(Search *s, ContractionRole role)
{
    const Kernel *kernel = s->kernel;
    const TileSpace *space = &s->space;
    Ladder *ladder = &s->ladders[role];
    ladder->axis_count = 0;
    ladder->rung_count = 1;
    int64_t grain = role == ROLE_K ? (int64_t)kernel_points(kernel, kernel->unsplit) : 1;
    ladder->rungs[0] = (Rung){0, 1, grain};
    bool is_cut_up = role == ROLE_K && !kernel_is_plain(kernel); /* its axes stand for one */
    /* Off the matrix unit, a contiguous axis does best in whole bursts. */
    int64_t burst = space->target->dram.burst_bytes / dtype_size(kernel_result_dtype(kernel));
    int64_t unit = space->granules[role] ? space->granules[role]
                   : role == ROLE_M      ? 1
                                         : max_i64(burst, 1);
    for (int is_first = 1; is_first >= 0; is_first--) {
        for (int a = kernel->nest.rank - 1; a >= 0; a--) {
            if (s->classes[a] != role || axes_have(space->first_axes, a) != is_first)
                continue;
            s->granules[a] = is_first ? 1 : unit;
            if (!s->fixed[a])
                add_axis_rungs(ladder, ladder->axis_count, kernel->nest.dims[a], s->granules[a]);
            if (!is_first)
                unit = is_cut_up ? unit / gcd_i64(unit, kernel->nest.dims[a]) : 1;
            ladder->axes[ladder->axis_count++] = a;
        }
    }
    while (space->limits[role] &&
           ladder->rungs[ladder->rung_count - 1].elements > space->limits[role])
        ladder->rung_count--;
}

static void start_search(Search *s, const TileSpace *space)
{
    s->space = *space;
    s->kernel = space->kernel;
    s->space.dealt = s->kernel->pin.dealt;
    if (s->kernel->pin.depth)
        s->space.copies = s->space.least_copies = s->kernel->pin.depth;
    s->trial = (Tiling){.mapping = space->mapping};
    for (int a = 0; a < s->kernel->nest.rank; a++)
        s->fixed[a] = axes_have(kernel_whole_axes(s->kernel), a) ? s->kernel->nest.dims[a]
                                                                 : s->kernel->pin.sizes[a];
    tiling_classify_axes(s->kernel, s->classes);
    for (int role = 0; role < ROLE_COUNT; role++)
        build_ladder(s, (ContractionRole)role);
    Placement placement;
    pass_family(space->target)->place(&placement, s->kernel, space->mapping);
    for (int split = 0; split < 2; split++)
        tile_plan(&s->plans[split], s->kernel, &placement, split);
}

/* Batch axes go outermost, then `outer`, then the class that is left. */
static void set_order(Search *s, ContractionRole outer)
{
    const ContractionRole sequence[] = {ROLE_BATCH, outer, outer == ROLE_M ? ROLE_N : ROLE_M};
    s->trial.order_count = 0;
    for (int i = 0; i < COUNT_OF(sequence); i++) {
        const Ladder *ladder = &s->ladders[sequence[i]];
        for (int j = ladder->axis_count - 1; j >= 0; j--)
            s->trial.order[s->trial.order_count++] = ladder->axes[j];
    }
}

static double cost_of_trial(Search *s)
{
    return s->space.cost(&s->space, &s->plans[tiling_splits_rows(&s->trial, s->kernel)], &s->trial);
}

/* Makes them the trial, and returns its cost. */
static double try_rungs(Search *s, Rungs rungs)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
        const Ladder *ladder = &s->ladders[role];
        const Rung *rung = &ladder->rungs[rungs.at[role]];
        for (int i = 0; i < ladder->axis_count; i++) {
            int a = ladder->axes[i];
            s->trial.sizes[a] = s->fixed[a]       ? s->fixed[a]
                                : i < rung->axis  ? s->kernel->nest.dims[a]
                                : i == rung->axis ? rung->size
                                                  : 1;
        }
    }
    return cost_of_trial(s);
}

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
    double cost = try_rungs(s, rungs);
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
        found->cost = try_rungs(s, best.rungs);
        found->tiling = s->trial;
    }
}

/* Whole rows let loads be hoisted and split ones let results be large, so each has a valley of its
 * own. Climbing gains far less than the hopes, so a start that is so much worse is left. */
static void search_order(Search *s, ContractionRole outer, RankedTiling *found)
{
    const double first_hope = 4, second_hope = 1.5;
    Point hopeless = {.cost = first_hope * found->cost};
    set_order(s, outer);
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
    start_search(&s, space);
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

/* Returns whether it fits, with transfers that still overlap if the centre's do. */
static bool visit_trial(Search *s, TilingVisitor *visit, void *context)
{
    RankedTiling ranked = {.cost = cost_of_trial(s)};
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
    start_search(&s, space);
    s.trial = *centre;
    const KernelPin *pin = &s.kernel->pin;
    int stages = centre->stages;
    s.centre_overlaps = stages > 1;
    for (int a = 0; a < s.kernel->nest.rank; a++) {
        if (!s.fixed[a])
            visit_sizes(&s, a, visit, context);
    }
    for (ContractionRole outer = ROLE_M; outer <= ROLE_N && !pin->outer; outer++) {
        set_order(&s, outer);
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
    start_search(&s, space);
    set_order(&s, ROLE_M);
    Rungs rungs = top_rungs(&s);
    while (isinf(best->cost = try_rungs(&s, rungs))) {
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
