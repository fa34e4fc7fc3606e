/* Sorts a kernel's axes into classes, and builds their ladders. */
#include "passes/wafer/form.h"

#include <math.h>

#include "ir/tile.h"

/* A pick is like a product of its indices and its table. */
static ContractionRole find_role(const Kernel *kernel, int axis)
{
    const KernelStep *last = &kernel->steps[kernel->step_count - 1];
    if (kernel->contraction >= 0)
        return kernel_axis_role(kernel, axis);
    if (last->kind == STEP_PICK)
        return contraction_role(!axes_have(kernel->reduced, axis),
                                axes_have(kernel->steps[last->inputs[1]].axes, axis),
                                axes_have(kernel->steps[last->inputs[0]].axes, axis));
    return axes_have(kernel->reduced, axis) ? ROLE_K : ROLE_BATCH;
}

static void measure(Form *form, const Target *target)
{
    const Kernel *kernel = &form->kernel;
    for (int s = 0; s < kernel->step_count; s++) {
        const KernelStep *step = &kernel->steps[s];
        Shape whole = kernel_tile_shape(&step->access, kernel->nest.dims);
        double elements = (double)shape_elements(&whole);
        int64_t bytes = shape_elements(&whole) * dtype_size(step->dtype);
        for (int a = 0; a < kernel->nest.rank && step->kind != STEP_PICK; a++)
            elements *= kernel_step_reduces(step) && axes_have(kernel->reduced, a)
                            ? (double)kernel->nest.dims[a]
                            : 1;
        double cycles = step->kind == STEP_CONTRACT && !kernel_is_plain(kernel)
                            ? tiling_dot_cycles(kernel, target, kernel->nest.dims)
                            : elements * cost_vector_cycles(target, 1, kernel_step_is_slow(step)) /
                                  (double)target->vector.lanes;
        if (step->kind == STEP_CONTRACT && form->format.rate > 0)
            cycles = fmin(cycles, elements / form->format.rate /
                                      (double)(target->matrix.count * target->matrix.macs));
        form->work_cycles += cycles;
        form->constant_bytes += form->constant_steps >> s & 1 ? bytes : 0;
        form->result_bytes = form->readers ? bytes : 0;
    }
}

/* Cuts the class's longest block a little finer; false if that cannot be done. */
static bool refine(const Form *form, ContractionRole role, Rung *rung)
{
    const int64_t *extents = form->kernel.nest.dims;
    int longest = -1;
    for (int a = 0; a < form->kernel.nest.rank; a++) {
        if (form->roles[a] == role && !axes_have(form->kernel.unsplit, a) &&
            rung->blocks[a] > (longest < 0 ? 1 : rung->blocks[longest]))
            longest = a;
    }
    if (longest < 0)
        return false;
    int64_t extent = extents[longest], *block = &rung->blocks[longest];
    rung->loops += *block == extent;
    rung->cores /= ceil_div(extent, *block);
    *block = ceil_div(extent, ceil_div(extent, *block - 1));
    rung->cores *= ceil_div(extent, *block);
    return true;
}

/* The share of its cores' blocks that the axes fill. */
static double fullness(const Form *form, ContractionRole role, const Rung *rung)
{
    double share = 1 / (double)rung->cores;
    for (int a = 0; a < form->kernel.nest.rank; a++)
        share *= form->roles[a] == role
                     ? (double)form->kernel.nest.dims[a] / (double)rung->blocks[a]
                     : 1;
    return share;
}

/* Of the cuts whose counts of cores lie within each step of `ratio`, it keeps the fullest; and it
 * keeps the finest of all. */
static bool build_ladder(Form *form, ContractionRole role, int64_t most_cores, double ratio,
                         Arena *arena)
{
    Rung rung = {1};
    memcpy(rung.blocks, form->kernel.nest.dims, sizeof rung.blocks);
    Rung finest = rung;
    bool ok = ARRAY_PUSH(arena, &form->ladders[role], rung);
    for (double step_end = 1; ok && refine(form, role, &rung) && rung.cores <= most_cores;
         finest = rung) {
        Rung *last = &form->ladders[role].items[form->ladders[role].count - 1];
        if ((double)rung.cores > step_end) {
            step_end = fmax(step_end * ratio, (double)rung.cores);
            ok = ARRAY_PUSH(arena, &form->ladders[role], rung);
        } else if (fullness(form, role, &rung) >= fullness(form, role, last)) {
            *last = rung;
        }
    }
    return ok && (form->ladders[role].items[form->ladders[role].count - 1].cores == finest.cores ||
                  ARRAY_PUSH(arena, &form->ladders[role], finest));
}

static double count_cuts(const Form *form, int64_t most_cores, double ratio)
{
    double cuts = 1;
    for (int role = 0; role < ROLE_COUNT; role++) {
        double extent = 1, cores = 1;
        int rungs = 1;
        for (int a = 0; a < form->kernel.nest.rank; a++)
            extent *=
                form->roles[a] == (ContractionRole)role ? (double)form->kernel.nest.dims[a] : 1;
        for (; cores < fmin(extent, (double)most_cores); rungs++)
            cores = fmax(cores * ratio, cores + 1);
        cuts *= rungs;
    }
    return cuts;
}

bool form_prepare(Form *form, const Target *target, int64_t most_cores, int cuts, Arena *arena)
{
    const double finest_ratio = 1.04;
    for (int splits_rows = 0; splits_rows < 2; splits_rows++)
        tile_plan(&form->plans[splits_rows], &form->kernel, &(Placement){{TILE_SCRATCHPAD}},
                  splits_rows);
    for (int a = 0; a < form->kernel.nest.rank; a++)
        form->roles[a] = find_role(&form->kernel, a);
    for (int s = 0; s < form->kernel.step_count - 1 && !form->has_halo; s++)
        form->has_halo =
            !(form->constant_steps >> s & 1) && halo_find(&form->halo, &form->kernel, s);
    const KernelAccess *store = &form->kernel.store;
    form->has_channel_batch =
        form->kernel.contraction >= 0 && store->rank &&
        form->roles[__builtin_ctz(store->dims[store->rank - 1].axes)] == ROLE_BATCH;
    if (tiling_matrix_format(&form->kernel, target))
        form->format = tiling_reached_format(&form->kernel, target);
    measure(form, target);
    double ratio = finest_ratio;
    while (count_cuts(form, most_cores, ratio) > cuts)
        ratio *= finest_ratio;
    bool ok = true;
    for (int role = 0; role < ROLE_COUNT; role++)
        ok = ok && build_ladder(form, (ContractionRole)role, most_cores, ratio, arena);
    return ok;
}

static bool is_possible(const Form *form, int64_t most_cores, Cut cut)
{
    int loops = 0;
    for (int role = 0; role < ROLE_COUNT; role++)
        loops += form->ladders[role].items[cut.rungs[role]].loops;
    return loops <= TILE_MAX_CORE_LOOPS && form_cut_cores(form, cut) <= most_cores;
}

static bool can_exchange(const Form *form, Cut cut)
{
    uint32_t shared = 0;
    for (int a = 0; a < form->kernel.nest.rank && form->has_halo; a++) {
        const Rung *rung = &form->ladders[form->roles[a]].items[cut.rungs[form->roles[a]]];
        shared |= (uint32_t)(rung->blocks[a] < form->kernel.nest.dims[a]) << a;
    }
    return (shared & form->halo.overlapping) && !(shared & form->halo.taps);
}

bool form_next_cut(const Form *form, int64_t most_cores, Cut *cut)
{
    if ((cut->exchanges_halos = !cut->exchanges_halos && can_exchange(form, *cut)))
        return true;
    cut->sums_along_rows = !cut->sums_along_rows && cut->rungs[ROLE_N] && cut->rungs[ROLE_K];
    for (int role = ROLE_COUNT - 1; role >= 0 && !cut->sums_along_rows; role--) {
        if (++cut->rungs[role] < form->ladders[role].count && is_possible(form, most_cores, *cut))
            return true;
        cut->rungs[role] = 0;
    }
    return cut->sums_along_rows;
}
