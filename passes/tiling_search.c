/* Chooses a kernel's tiling.
 *
 * The axes fall into four classes: a contraction's batch, M, N and K, and their like in other
 * kernels. Each class has a ladder of ever larger tiles that fill its innermost axis first, so a
 * tiling is four rungs. For each mapping and loop order the search samples the rungs coarsely and
 * then climbs from the best. -O0 takes the rungs that a literal translation would. */
#include <math.h>

#include "passes/tiling.h"
#include "targets/systolic_cost.h"

enum { MAX_RUNGS = 96, COARSE_STEP = 3, CLIMB_REACH = 2 };

/* The axes before `axis` in the ladder are whole, that one has `size`, and the rest have 1. */
typedef struct {
    int axis;
    int64_t size, elements;
} Rung;

typedef struct {
    int axis_count, axes[MAX_RANK]; /* innermost first */
    int rung_count;
    Rung rungs[MAX_RUNGS];
    int64_t granule; /* the side of the array that the class lies along, or 0 */
} Ladder;

typedef struct {
    int at[ROLE_COUNT];
} Rungs;

typedef struct {
    const Kernel *kernel;
    const Target *target;
    int copies;
    ContractionRole classes[MAX_RANK];
    Ladder ladders[ROLE_COUNT];
    TilePlan plans[2]; /* for whole rows, and for split ones */
    Tiling trial, best;
    double best_cost;
} Search;

/* Without a contraction, the innermost axes of the store and of the largest load are classes of
 * their own, so that a transposing tile can be wide in both. */
static void classify_axes(Search *s)
{
    const Kernel *kernel = s->kernel;
    int streaming = kernel_streaming_axis(kernel), innermost = -1;
    for (int a = 0; a < kernel->nest.rank; a++) {
        if (kernel->contraction >= 0)
            s->classes[a] = kernel_axis_role(kernel, a);
        else if (axes_have(kernel->reduced, a))
            s->classes[a] = ROLE_K;
        else
            s->classes[innermost = a] = a == streaming ? ROLE_BATCH : ROLE_M;
    }
    if (innermost >= 0)
        s->classes[innermost] = ROLE_N;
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

static void build_ladder(Search *s, ContractionRole role, int64_t granule)
{
    const Kernel *kernel = s->kernel;
    Ladder *ladder = &s->ladders[role];
    ladder->axis_count = 0;
    ladder->rung_count = 1;
    ladder->rungs[0] = (Rung){0, 1, 1};
    ladder->granule = granule;
    /* Off the array, a contiguous axis does best in whole bursts. */
    int64_t burst =
        s->target->dram.burst_bytes / dtype_size(kernel->steps[kernel->step_count - 1].dtype);
    for (int a = kernel->nest.rank - 1; a >= 0; a--) {
        if (s->classes[a] != role)
            continue;
        int64_t unit = granule ? granule : role == ROLE_M ? 1 : max_i64(burst, 1);
        add_axis_rungs(ladder, ladder->axis_count, kernel->nest.dims[a],
                       ladder->axis_count ? 1 : unit);
        ladder->axes[ladder->axis_count++] = a;
    }
}

static void start_mapping(Search *s, ContractionMapping mapping)
{
    int64_t granules[ROLE_COUNT] = {0};
    if (mapping != MAP_VECTOR) {
        bool swapped = mapping == MAP_MATRIX_SWAPPED;
        ContractionRole m = swapped ? ROLE_N : ROLE_M, n = swapped ? ROLE_M : ROLE_N;
        Dataflow dataflow = s->target->matrix.dataflow;
        granules[dataflow == DATAFLOW_OS ? m : ROLE_K] = s->target->matrix.rows;
        granules[dataflow == DATAFLOW_IS ? m : n] = s->target->matrix.cols;
    }
    for (int role = 0; role < ROLE_COUNT; role++)
        build_ladder(s, (ContractionRole)role, granules[role]);
    for (int split = 0; split < 2; split++)
        tile_plan(&s->plans[split], s->kernel, split, mapping != MAP_VECTOR);
    s->trial.mapping = mapping;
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

/* Sets the trial's sizes. Returns its plan, or NULL if it does not fit. */
static const TilePlan *try_rungs(Search *s, Rungs rungs)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
        const Ladder *ladder = &s->ladders[role];
        const Rung *rung = &ladder->rungs[rungs.at[role]];
        for (int i = 0; i < ladder->axis_count; i++) {
            int a = ladder->axes[i];
            s->trial.sizes[a] = i < rung->axis    ? s->kernel->nest.dims[a]
                                : i == rung->axis ? rung->size
                                                  : 1;
        }
    }
    const TilePlan *plan = &s->plans[tiling_splits_rows(&s->trial, s->kernel)];
    return tiling_fits(&s->trial, s->kernel, plan, s->copies, s->target) ? plan : NULL;
}

typedef struct {
    Rungs rungs;
    double cost;
} Point;

/* Tries every `step`th rung from `high` down to `low`, and those of `low`. */
static Point scan_box(Search *s, Rungs low, Rungs high, int step, Point best)
{
    Shape box = {ROLE_COUNT};
    for (int role = 0; role < ROLE_COUNT; role++)
        box.dims[role] = ceil_div(high.at[role] - low.at[role], step) + 1;
    int64_t index[ROLE_COUNT] = {0};
    do {
        Point point;
        for (int role = 0; role < ROLE_COUNT; role++)
            point.rungs.at[role] = (int)max_i64(high.at[role] - index[role] * step, low.at[role]);
        const TilePlan *plan = try_rungs(s, point.rungs);
        point.cost =
            plan ? tiling_cost(&s->trial, s->kernel, plan, s->copies > 1, s->target) : INFINITY;
        best = point.cost < best.cost ? point : best;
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

static void search_order(Search *s)
{
    Rungs top = top_rungs(s);
    Point best = scan_box(s, (Rungs){{0}}, top, COARSE_STEP, (Point){.cost = INFINITY});
    /* Climbing gains far less than this, so a start that is so much worse is hopeless. */
    for (double before = 4 * s->best_cost; best.cost < before;) {
        Rungs low, high;
        for (int role = 0; role < ROLE_COUNT; role++) {
            low.at[role] = (int)max_i64(best.rungs.at[role] - CLIMB_REACH, 0);
            high.at[role] = (int)min_i64(best.rungs.at[role] + CLIMB_REACH, top.at[role]);
        }
        before = best.cost;
        best = scan_box(s, low, high, 1, best);
    }
    if (best.cost < s->best_cost) {
        try_rungs(s, best.rungs);
        s->best = s->trial;
        s->best_cost = best.cost;
    }
}

static void search_mapping(Search *s, ContractionMapping mapping)
{
    start_mapping(s, mapping);
    set_order(s, ROLE_M);
    search_order(s);
    if (s->ladders[ROLE_M].axis_count && s->ladders[ROLE_N].axis_count) {
        set_order(s, ROLE_N);
        search_order(s);
    }
}

/* The class to make smaller next: the batch, then the larger of those on the array until both are
 * its size, then the others from the outside in. -1 once all are 1. */
static int class_to_shrink(const Search *s, Rungs rungs)
{
    int choice = rungs.at[ROLE_BATCH] ? ROLE_BATCH : -1;
    int64_t most = 0;
    for (int role = ROLE_M; role < ROLE_COUNT && choice != ROLE_BATCH; role++) {
        const Ladder *ladder = &s->ladders[role];
        int64_t elements = ladder->rungs[rungs.at[role]].elements;
        if (ladder->granule && elements > ladder->granule && elements > most)
            choice = role, most = elements;
    }
    for (int role = ROLE_M; role < ROLE_COUNT && choice < 0; role++) {
        const Ladder *ladder = &s->ladders[role];
        /* A streamed axis that is shorter than the array leaves most of it idle. */
        int64_t least = s->trial.mapping == MAP_VECTOR ? 1 : s->target->matrix.rows;
        if (!ladder->granule && ladder->rungs[rungs.at[role]].elements > least)
            choice = role;
    }
    for (int role = ROLE_M, is_open = choice < 0; role < ROLE_COUNT && is_open; role++) {
        int64_t elements = s->ladders[role].rungs[rungs.at[role]].elements;
        if (rungs.at[role] && elements > most)
            choice = role, most = elements;
    }
    return choice;
}

static bool choose_literally(Search *s, ContractionMapping mapping)
{
    start_mapping(s, mapping);
    set_order(s, ROLE_M);
    Rungs rungs = top_rungs(s);
    while (!try_rungs(s, rungs)) {
        int role = class_to_shrink(s, rungs);
        if (role < 0)
            return false;
        rungs.at[role]--;
    }
    s->best = s->trial;
    return true;
}

/* The lanes are for products by a vector, such as a depthwise conv's, and others that leave most of
 * the array idle. A dense product stays on the array however small that is: the lanes' rate of one
 * multiply-add a cycle says nothing of whether a real vector unit could be fed for it. */
static bool wastes_the_array(const Search *s)
{
    const double least_use = 0.25;
    const TargetFormat *format = tiling_matrix_format(s->kernel, s->target);
    int64_t sizes[ROLE_COUNT] = {1, 1, 1, 1};
    double macs = 1;
    for (int a = 0; a < s->kernel->nest.rank; a++) {
        sizes[s->classes[a]] *= s->kernel->nest.dims[a];
        macs *= (double)s->kernel->nest.dims[a];
    }
    const int64_t swapped[] = {sizes[ROLE_BATCH], sizes[ROLE_N], sizes[ROLE_M], sizes[ROLE_K]};
    double cycles = fmin(systolic_matrix_cycles(s->target, format, sizes).occupied,
                         systolic_matrix_cycles(s->target, format, swapped).occupied);
    return sizes[ROLE_M] == 1 || sizes[ROLE_N] == 1 ||
           macs < least_use * cycles * format->rate *
                      (double)(s->target->matrix.rows * s->target->matrix.cols);
}

bool tiling_choose(Tiling *tiling, const Kernel *kernel, const PassContext *context)
{
    Search s = {kernel, context->target, .best_cost = INFINITY};
    classify_axes(&s);
    bool has_format = tiling_matrix_format(kernel, s.target), found = false;
    for (s.copies = context->will_overlap ? 2 : 1; s.copies > 0 && !found; s.copies--) {
        if (!context->search_tiles) {
            found = choose_literally(&s, has_format ? MAP_MATRIX : MAP_VECTOR);
            continue;
        }
        if (has_format) {
            search_mapping(&s, MAP_MATRIX);
            search_mapping(&s, MAP_MATRIX_SWAPPED);
        }
        if (!has_format || wastes_the_array(&s))
            search_mapping(&s, MAP_VECTOR);
        found = s.best_cost < INFINITY;
    }
    *tiling = s.best;
    return found;
}
