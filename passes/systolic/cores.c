/* Chooses how several cores share each kernel. They exchange data only through DRAM, so there are
 * three kinds of way:
 *
 * - The search deals whichever loop it likes. All tensors go through DRAM, after a barrier.
 * - Core 0 works alone, and keeps its tensors.
 * - Each core has a block of the outermost axis, and keeps its portion of the tensors that no other
 *   core reads. But each loads all the weights.
 *
 * Blocks line up from kernel to kernel if their axes are multiples of one grain, such as the batch,
 * and are cut at the same place. A few grains are tried. Tensors are taken to stay on chip within a
 * run of kernels that go the same way, and the cheapest runs are found by dynamic programming. */
#include <math.h>

#include "passes/estimate.h"
#include "passes/family.h"
#include "passes/pins.h"
#include "passes/residents.h"
#include "passes/systolic/systolic.h"
#include "targets/cost.h"

enum { WAY_DEALT, WAY_ALONE, FIRST_GRAIN, MOST_WAYS = FIRST_GRAIN + 4, MOST_EXTENTS = 64 };

/* Kernels are visited last first, so a run's stores leave it at its first visit, and loads enter it
 * at its last. */
typedef struct {
    double cycles; /* of the cheapest choices up to this one */
    uint8_t way_before;
    bool starts_run;
} Choice;

typedef struct {
    int axis;
    int64_t extent;               /* of the outermost axis, or 0 if there is none to share */
    Choice choices[MOST_WAYS][2]; /* by whether the run ends here */
} Stop;

typedef struct {
    int64_t extent;
    double points; /* of the kernels that have it */
} Tally;

typedef struct {
    const IrGraph *graph;
    const PassContext *context;
    const int *claims;
    Target core; /* with one core */
    Arena arena;
    Kernel *kernel; /* room for one */
    ARRAY(Stop) stops;
    int visit, way_count, tally_count;
    Tally tallies[MOST_EXTENTS];
    int64_t grains[MOST_WAYS];
    /* By value and way: as of kernel_owned_elements, -1 if it cannot stay, and 0 until it is seen.
     */
    int64_t (*owned)[MOST_WAYS];
} Sharer;

static bool note_axis(void *context, const Kernel *kernel, Error *error)
{
    Sharer *s = context;
    if (kernel->mark.kind)
        return true;
    Stop stop = {0};
    int64_t longest = 0;
    for (int a = 0; a < kernel->nest.rank; a++) {
        int64_t stride = kernel_access_stride(&kernel->store, a);
        if (stride > longest && !axes_have(kernel->reduced | kernel_whole_axes(kernel), a))
            longest = stride, stop = (Stop){a, kernel->nest.dims[a]};
    }
    int t = 0;
    while (t < s->tally_count && s->tallies[t].extent != stop.extent)
        t++;
    if (t < MOST_EXTENTS && stop.extent % s->context->target->cores.count) {
        s->tally_count += t == s->tally_count;
        s->tallies[t].extent = stop.extent;
        s->tallies[t].points += kernel_points(kernel, (1u << kernel->nest.rank) - 1);
    }
    return ARRAY_PUSH(&s->arena, &s->stops, stop) || error_no_memory(error);
}

/* The number of cores, and then the extents with the most work among those that it does not divide.
 */
static void choose_grains(Sharer *s)
{
    s->grains[FIRST_GRAIN] = s->context->target->cores.count;
    for (s->way_count = FIRST_GRAIN + 1; s->way_count < MOST_WAYS; s->way_count++) {
        Tally *best = s->tallies;
        for (Tally *tally = best; tally < s->tallies + s->tally_count; tally++)
            best = tally->points > best->points ? tally : best;
        if (best->points == 0)
            return;
        s->grains[s->way_count] = best->extent;
        best->points = 0;
    }
}

/* Zeroed if the kernel cannot go that way. */
static KernelPortion portion_of(const Sharer *s, const Stop *stop, int way)
{
    int64_t grain = s->grains[way];
    if (way < FIRST_GRAIN || !stop->extent || stop->extent % grain)
        return (KernelPortion){way == WAY_ALONE};
    int64_t block = stop->extent / grain * ceil_div(grain, s->context->target->cores.count);
    return (KernelPortion){ceil_div(stop->extent, block), stop->axis, block, stop->extent};
}

/* Sets up the kernel at hand for a way, and says whether that is open to it and its pin. */
static bool take_way(Sharer *s, int way)
{
    KernelPortion portion = portion_of(s, &s->stops.items[s->visit], way);
    kernel_take_portion(s->kernel, portion);
    const KernelPin *pin = &s->kernel->pin;
    return way == WAY_DEALT || (portion.cores && !pin->dealt &&
                                (!portion.block || pin->sizes[portion.axis] <= portion.block));
}

static bool take_kernel(Sharer *s, const Kernel *kernel, Error *error)
{
    *s->kernel = *kernel;
    return pins_apply(s->kernel, s->graph, s->claims, s->context, error) ||
           ir_blame_node(ir_graph_node(s->graph, kernel->anchor), error);
}

static void note_touch(Sharer *s, const KernelStep *step, int way, bool is_open)
{
    IrValue value = step ? step->access.tensor : s->kernel->store.tensor;
    const IrNode *node = ir_graph_node(s->graph, value);
    int64_t owned = is_open ? kernel_owned_elements(s->kernel, step) : 0,
            *known = &s->owned[value][way];
    int64_t bytes =
        min_i64(owned, shape_elements(&node->type.shape)) * dtype_size(node->type.dtype);
    bool stays = owned && kernel_computes(node) && 2 * bytes <= residents_capacity(&s->core);
    *known = stays && (!*known || *known == owned) ? owned : -1;
}

static bool note_touches(void *context, const Kernel *kernel, Error *error)
{
    Sharer *s = context;
    if (kernel->mark.kind)
        return true;
    if (!take_kernel(s, kernel, error))
        return false;
    for (int way = 0; way < s->way_count; way++) {
        bool is_open = take_way(s, way);
        note_touch(s, NULL, way, is_open);
        for (int i = 0; i < kernel->step_count; i++) {
            if (kernel_step_is_transfer(&kernel->steps[i]))
                note_touch(s, &s->kernel->steps[i], way, is_open);
        }
    }
    s->visit++;
    return true;
}

/* A dealt product has its smaller operand loaded by each core, unless it has a batch to deal. */
static double repeated_bytes(const Sharer *s, const Product *product)
{
    const int64_t *sizes = product->sizes;
    if (!sizes[ROLE_BATCH])
        return 0;
    int64_t longer = max_i64(sizes[ROLE_M], sizes[ROLE_N]);
    int64_t ways = min_i64(ceil_div(s->context->target->cores.count, sizes[ROLE_BATCH]),
                           ceil_div(longer, s->core.matrix.cols));
    return (double)(ways - 1) * (double)sizes[ROLE_BATCH] * (double)sizes[ROLE_K] *
           (double)min_i64(sizes[ROLE_M], sizes[ROLE_N]) * (double)dtype_size(product->dtype);
}

static double kernel_cycles(const Sharer *s, int way, bool keeps_loads, bool keeps_store)
{
    const Kernel *kernel = s->kernel;
    const Target *target = way == WAY_DEALT ? s->context->target : &s->core;
    Work work = estimate_arithmetic(kernel, target);
    bool waits = way == WAY_DEALT;
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (!kernel_step_is_transfer(step) ||
            (keeps_loads && s->owned[step->access.tensor][way] > 0))
            continue;
        const IrNode *tensor = ir_graph_node(s->graph, step->access.tensor);
        work.dram_bytes += estimate_loaded_bytes(kernel, step, tensor);
        waits |= kernel_computes(tensor) && (way != WAY_ALONE || !keeps_loads);
    }
    if (!keeps_store || s->owned[kernel->store.tensor][way] <= 0)
        work.dram_bytes += estimate_stored_bytes(kernel);
    work.dram_bytes *= (double)max_i64(kernel->portion.cores, 1);
    work.dram_bytes += way == WAY_DEALT ? repeated_bytes(s, &work.product) : 0;
    /* After a barrier the first tiles come, and before it the last go, with nothing to overlap. */
    double cold = 2 * cost_dram_latency_cycles(target) + (double)target->cores.barrier_cycles +
                  work.dram_bytes / cost_dram_bytes_per_cycle(target) / 4;
    return estimate_cycles(target, &work) + (waits ? cold : 0);
}

/* The way of the cheapest choice that ends a run at a stop. */
static int best_way(const Sharer *s, const Stop *stop)
{
    int best = 0;
    for (int way = 1; way < s->way_count; way++)
        best = stop->choices[way][true].cycles < stop->choices[best][true].cycles ? way : best;
    return best;
}

static bool weigh_ways(void *context, const Kernel *kernel, Error *error)
{
    Sharer *s = context;
    if (kernel->mark.kind)
        return true;
    if (!take_kernel(s, kernel, error))
        return false;
    Stop *stop = &s->stops.items[s->visit];
    int before = s->visit ? best_way(s, stop - 1) : 0;
    for (int way = 0; way < s->way_count; way++) {
        bool is_open = take_way(s, way);
        double closed = !is_open ? INFINITY : s->visit ? stop[-1].choices[before][true].cycles : 0;
        double open = is_open && s->visit ? stop[-1].choices[way][false].cycles : INFINITY;
        for (int ends = 0; ends < 2; ends++) {
            Choice starting = {closed + kernel_cycles(s, way, !ends, false), (uint8_t)before, true};
            Choice going_on = {open + kernel_cycles(s, way, !ends, true), (uint8_t)way, false};
            stop->choices[way][ends] = going_on.cycles <= starting.cycles ? going_on : starting;
        }
    }
    s->visit++;
    return true;
}

static const KernelPortion *trace_back(const Sharer *s, Arena *arena)
{
    KernelPortion *portions = ARENA_NEW(arena, KernelPortion, s->stops.count);
    int k = s->stops.count - 1, way = k < 0 ? 0 : best_way(s, &s->stops.items[k]);
    for (bool ends = true; k >= 0 && portions; k--) {
        const Stop *stop = &s->stops.items[k];
        portions[k] = portion_of(s, stop, way);
        Choice choice = stop->choices[way][ends];
        way = choice.way_before, ends = choice.starts_run;
    }
    return portions;
}

static bool visit_all(Sharer *s, KernelVisitor *visit, Error *error)
{
    s->visit = 0;
    return kernels_visit(s->graph, systolic_passes.kernel_rules, visit, s, error);
}

const KernelPortion *systolic_apportion(const IrGraph *graph, const PassContext *context,
                                        const int *claims, Arena *arena, Error *error)
{
    Sharer s = {graph, context, claims, *context->target};
    s.core.cores.count = 1;
    s.kernel = ARENA_NEW(&s.arena, Kernel, 1);
    s.owned = arena_alloc(&s.arena, (size_t)graph->nodes.count, sizeof *s.owned);
    const KernelPortion *portions = NULL;
    if (s.kernel && s.owned && visit_all(&s, note_axis, error)) {
        choose_grains(&s);
        for (int i = 0; i < graph->outputs.count; i++)
            memset(s.owned[graph->outputs.items[i].value], -1, sizeof *s.owned);
        if (visit_all(&s, note_touches, error) && visit_all(&s, weigh_ways, error))
            portions = trace_back(&s, arena);
    }
    arena_free(&s.arena);
    if (!portions)
        error_no_memory(error);
    return portions;
}
