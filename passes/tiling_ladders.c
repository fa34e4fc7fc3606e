#include "passes/tiling_ladders.h"

#include "passes/family.h"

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

void ladders_start(Search *s, const TileSpace *space)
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

void ladders_set_order(Search *s, ContractionRole outer)
{
    const ContractionRole sequence[] = {ROLE_BATCH, outer, outer == ROLE_M ? ROLE_N : ROLE_M};
    s->trial.order_count = 0;
    for (int i = 0; i < COUNT_OF(sequence); i++) {
        const Ladder *ladder = &s->ladders[sequence[i]];
        for (int j = ladder->axis_count - 1; j >= 0; j--)
            s->trial.order[s->trial.order_count++] = ladder->axes[j];
    }
}

double ladders_try(Search *s, Rungs rungs)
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
    return ladders_cost_of_trial(s);
}
