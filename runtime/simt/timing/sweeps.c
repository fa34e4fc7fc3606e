/* The nth footprint of a run of an instruction continues the nth of its run before, if it can. */
#include "runtime/simt/timing/sweeps.h"

#include "targets/cost.h"

bool sweeps_start(Sweeps *sweeps, Arena *arena, int instruction_count)
{
    *sweeps = (Sweeps){arena, .trails = ARENA_NEW(arena, SweepTrail, instruction_count)};
    return sweeps->trails != NULL;
}

void sweeps_begin(Sweeps *sweeps, SweepSource source)
{
    sweeps->source = source;
    sweeps->trails[source.instruction].runs++;
    sweeps->position = 0;
    sweeps->has_begun_some = false;
}

/* Folding takes a dimension for the turns and one for the bytes of a run. */
static bool extend(Sweep *sweep, Term term, const Footprint *footprint)
{
    if (sweep->source.term != term || footprint->runs.rank + 2 > MAX_RANK ||
        sweep->footprint.run_bytes != footprint->run_bytes ||
        !footprints_step_alike(&sweep->footprint, footprint))
        return false;
    int64_t distance = footprint->address - sweep->footprint.address;
    if (sweep->turns == 1)
        sweep->step_bytes = distance;
    if (distance != sweep->turns * sweep->step_bytes)
        return false;
    sweep->turns++;
    return true;
}

static void add(Sweeps *sweeps, const Footprint *footprint)
{
    SweepTrail *trail = &sweeps->trails[sweeps->source.instruction];
    int position = sweeps->position++;
    if (!sweeps->has_begun_some && position < trail->count &&
        extend(&sweeps->list.items[trail->first + position], sweeps->source.term, footprint))
        return;
    if (!sweeps->has_begun_some)
        *trail = (SweepTrail){sweeps->list.count, 0, trail->runs};
    sweeps->has_begun_some = true;
    if (ARRAY_PUSH(sweeps->arena, &sweeps->list, (Sweep){sweeps->source, 1, 0, *footprint}))
        trail->count++;
    else
        sweeps->has_failed = true;
}

void sweeps_add_nest(Sweeps *sweeps, int64_t address, const View *view, const Shape *shape)
{
    Footprint footprint;
    footprint_find(&footprint, address, view, shape);
    add(sweeps, &footprint);
}

/* Joins the lanes from `*next` on for as long as they leave no sector between them untouched. */
static int64_t take_run(const int64_t *addresses, int count, int *next, int64_t size_bytes,
                        int64_t sector_bytes)
{
    int64_t start = addresses[*next], end = start;
    for (; *next < count && addresses[*next] >= start && addresses[*next] - end < sector_bytes;
         ++*next)
        end = max_i64(end, addresses[*next] + size_bytes);
    return end - start;
}

void sweeps_add_lanes(Sweeps *sweeps, const int64_t *addresses, int count, int64_t size_bytes,
                      int64_t sector_bytes)
{
    Shape shape = SHAPE(0, 0);
    View view = {.dtype = DTYPE_U8, .strides = {0, 1}};
    int64_t first = 0;
    for (int next = 0; next < count;) {
        int64_t start = addresses[next];
        int64_t length = take_run(addresses, count, &next, size_bytes, sector_bytes);
        if (shape.dims[0] == 1)
            view.strides[0] = start - first;
        if (length != shape.dims[1] || start != first + shape.dims[0] * view.strides[0]) {
            if (shape.dims[0])
                sweeps_add_nest(sweeps, first, &view, &shape);
            first = start;
            shape = SHAPE(0, length);
        }
        shape.dims[0]++;
    }
    if (shape.dims[0])
        sweeps_add_nest(sweeps, first, &view, &shape);
}

static bool add_box(void *context, int64_t address, const View *view, const Shape *shape)
{
    sweeps_add_nest(context, address, view, shape);
    return true;
}

void sweeps_add_tile(Sweeps *sweeps, const SimtMatrix *matrix, SimtSpan span)
{
    simt_visit_boxes(matrix, span, add_box, sweeps);
}

static void finish_sweep(Sweep *sweep, int64_t runs, const Target *target)
{
    Footprint *footprint = &sweep->footprint;
    Shape shape = footprint->runs;
    View view = {.dtype = DTYPE_U8};
    memcpy(view.strides, footprint->steps, (size_t)shape.rank * sizeof *view.strides);
    if (shape.rank < MAX_RANK) { /* otherwise a run counts for the sector that it starts in */
        view.strides[shape.rank] = 1;
        shape.dims[shape.rank++] = footprint->run_bytes;
    }
    sweep->bytes = (double)sweep->turns * (double)cost_dram_bytes(target, footprint->address,
                                                                  DTYPE_U8, &shape, view.strides);
    sweep->turn_bytes = sweep->bytes / (double)runs;
    if (sweep->turns == 1)
        return;
    view.strides[shape.rank] = sweep->step_bytes;
    shape.dims[shape.rank++] = sweep->turns;
    footprint_find(footprint, footprint->address, &view, &shape);
}

bool sweeps_finish(Sweeps *sweeps, const Target *target)
{
    for (int i = 0; i < sweeps->list.count; i++) {
        Sweep *sweep = &sweeps->list.items[i];
        const Footprint *turn = &sweep->footprint;
        sweeps->points +=
            (double)sweep->turns * (double)shape_elements(&turn->runs) * (double)turn->run_bytes;
        finish_sweep(sweep, sweeps->trails[sweep->source.instruction].runs, target);
    }
    return !sweeps->has_failed;
}
