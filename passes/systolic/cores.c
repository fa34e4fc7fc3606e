/* Chooses how several cores share each kernel. They exchange data only through DRAM or the sram, so
 * there are three kinds of way:
 *
 * - The search deals whichever loop it likes. All tensors leave the core, before a barrier.
 * - Core 0 works alone, and keeps its tensors.
 * - Each core has a block of the outermost axis, and keeps its portion of the tensors that no other
 *   core reads. But each loads all the weights.
 *
 * Blocks line up from kernel to kernel if their axes are multiples of one grain, such as the batch,
 * and are cut at the same place. A few grains are tried. Tensors are taken to stay on chip within a
 * run of kernels that go the same way, and the cheapest runs are found by dynamic programming.
 * Those that then turn out to leave their run are struck off, and the runs are found again; the
 * round that was truly cheapest wins. */
#include <math.h>

#include "passes/estimate.h"
#include "passes/family.h"
#include "passes/pins.h"
#include "passes/residents.h"
#include "passes/systolic/systolic.h"
#include "targets/cost.h"

enum { ROUNDS = 3 };
enum { WAY_DEALT, WAY_ALONE, FIRST_GRAIN, MOST_WAYS = FIRST_GRAIN + 6, MOST_EXTENTS = 64 };

/* Kernels are visited last first, so a run's stores leave it at its first visit, and loads enter it
 * at its last. */
typedef struct {
    double cycles; /* of the cheapest choices up to this one */
    uint8_t way_before;
    bool starts_run;
} Choice;

typedef struct {
    int way, best_way; /* of this round, and of the cheapest */
    int axis;
    int64_t extent;               /* of the outermost axis, or 0 if there is none to share */
    Choice choices[MOST_WAYS][2]; /* by whether the run ends here */
} Stop;

typedef struct {
    int64_t extent;
    double points; /* of the kernels that have it */
} Tally;

typedef struct Sharer Sharer;
typedef void Action(Sharer *s, Stop *stop); /* for the kernel at hand */

struct Sharer {
    const IrGraph *graph;
    const PassContext *context;
    const int *claims;
    Target target; /* whose count of cores is that of the estimate at hand */
    Arena arena;
    Kernel *kernel;
    Action *action;
    ARRAY(Stop) stops;
    int visit, way_count, tally_count;
    Tally tallies[MOST_EXTENTS];
    int64_t grains[MOST_WAYS];
    /* By value and way: as of kernel_owned_elements, -1 if it cannot stay, and 0 until it is seen.
     */
    int64_t (*owned)[MOST_WAYS];
    uint8_t *ways; /* by value, a bit for the chosen way of each of its kernels */
    double cycles; /* of all kernels so far, in this round's ways */
};

static void note_axis(Sharer *s, Stop *stop)
{
    const Kernel *kernel = s->kernel;
    int64_t longest = 0;
    for (int a = 0; a < kernel->nest.rank; a++) {
        int64_t stride = kernel_access_stride(&kernel->store, a);
        if (stride > longest && !axes_have(kernel->reduced | kernel_whole_axes(kernel), a))
            longest = stride, stop->axis = a, stop->extent = kernel->nest.dims[a];
    }
    int t = 0;
    while (t < s->tally_count && s->tallies[t].extent != stop->extent)
        t++;
    if (t < MOST_EXTENTS && stop->extent % s->context->target->cores.count) {
        s->tally_count += t == s->tally_count;
        s->tallies[t].extent = stop->extent;
        s->tallies[t].points += kernel_points(kernel, kernel_all_axes(kernel));
    }
}

/* The number of cores; a half and a quarter of it, since fewer cores load the weights less often;
 * and then the extents with the most work among those that it does not divide. */
static void choose_grains(Sharer *s)
{
    int64_t cores = s->context->target->cores.count;
    s->way_count = FIRST_GRAIN;
    for (int64_t part = 1; part <= 4 && cores / part > 1; part *= 2)
        s->grains[s->way_count++] = cores / part;
    for (; s->way_count < MOST_WAYS; s->way_count++) {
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
static bool take_way(Sharer *s, const Stop *stop, int way)
{
    KernelPortion portion = portion_of(s, stop, way);
    kernel_take_portion(s->kernel, portion);
    const KernelPin *pin = &s->kernel->pin;
    return way == WAY_DEALT || (portion.cores && !pin->dealt &&
                                (!portion.block || pin->sizes[portion.axis] <= portion.block));
}

/* A tensor of the kernel at hand that could stay on chip, or whose `bytes` are 0. */
typedef struct {
    IrValue value;
    int64_t owned, bytes;
} Touch;

static Touch touch_of(const Sharer *s, const KernelStep *step, bool is_open)
{
    Touch t = {step ? step->access.tensor : s->kernel->store.tensor};
    const IrNode *node = ir_graph_node(s->graph, t.value);
    t.owned = is_open && kernel_computes(node) ? kernel_owned_elements(s->kernel, step) : 0;
    t.bytes = min_i64(t.owned, shape_elements(&node->type.shape)) * dtype_size(node->type.dtype);
    t.bytes = t.bytes <= residents_capacity(&s->target) ? t.bytes : 0;
    return t;
}

/* A tensor can stay if it fits beside the kernel's others, or else in half the room. */
static void note_touches(Sharer *s, Stop *stop)
{
    int64_t capacity = residents_capacity(&s->target);
    for (int way = 0; way < s->way_count; way++) {
        bool is_open = take_way(s, stop, way);
        Touch touches[KERNEL_MAX_STEPS + 1] = {touch_of(s, NULL, is_open)}, *end = touches + 1;
        int64_t together = touches->bytes;
        for (int i = 0; i < s->kernel->step_count; i++) {
            if (kernel_step_is_transfer(&s->kernel->steps[i])) {
                *end = touch_of(s, &s->kernel->steps[i], is_open);
                together += end++->bytes;
            }
        }
        for (const Touch *t = touches; t < end; t++) {
            int64_t *known = &s->owned[t->value][way];
            bool stays = t->bytes && min_i64(together, 2 * t->bytes) <= capacity;
            *known = stays && (!*known || *known == t->owned) ? t->owned : -1;
        }
    }
}

/* Each core loads all of a dealt product's smaller operand, unless there is a batch to deal. */
static double repeated_bytes(const Target *target, const Product *product, int64_t cores)
{
    const int64_t *sizes = product->sizes;
    if (!sizes[ROLE_BATCH])
        return 0;
    double bytes = (double)sizes[ROLE_BATCH] * (double)sizes[ROLE_K] *
                   (double)min_i64(sizes[ROLE_M], sizes[ROLE_N]) *
                   (double)dtype_size(product->dtype);
    return (double)(ceil_div(cores, sizes[ROLE_BATCH]) - 1) * estimate_spilled_bytes(target, bytes);
}

/* Some of the traffic has nothing to overlap, and nor has the round trip of a tensor that the
 * kernel waits for. */
static double work_cycles(Sharer *s, Work work, int64_t cores, bool waits)
{
    const double exposed_share = 0.125;
    Target *target = &s->target;
    target->cores.count = cores;
    work.dram_bytes += repeated_bytes(target, &work.product, cores);
    double cold = 2 * cost_dram_latency_cycles(target) + (double)target->cores.barrier_cycles;
    return estimate_cycles(target, &work) + (waits ? cold : 0) +
           exposed_share * work.dram_bytes / cost_dram_bytes_per_cycle(target);
}

/* DRAM moves whole bursts, so a narrow part of a concat costs many times its bytes. */
static double stored_burst_bytes(const Sharer *s)
{
    const Kernel *kernel = s->kernel;
    int64_t run = 1;
    for (int64_t before = 0; before < run;) {
        before = run;
        for (int a = 0; a < kernel->nest.rank; a++)
            run *= kernel_access_stride(&kernel->store, a) == run ? kernel->nest.dims[a] : 1;
    }
    run *= dtype_size(kernel_result_dtype(kernel));
    return estimate_stored_bytes(kernel) / (double)run *
           (double)round_up(run, max_i64(s->target.dram.burst_bytes, 1));
}

static double kernel_cycles(Sharer *s, int way, bool keeps_loads, bool keeps_store)
{
    const Kernel *kernel = s->kernel;
    Work work = estimate_arithmetic(kernel, &s->target);
    double owners = (double)max_i64(kernel->portion.cores, 1);
    bool waits = way == WAY_DEALT;
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (!kernel_step_is_transfer(step) ||
            (keeps_loads && s->owned[step->access.tensor][way] > 0))
            continue;
        const IrNode *tensor = ir_graph_node(s->graph, step->access.tensor);
        double bytes = estimate_loaded_bytes(kernel, step, tensor);
        double spilled = estimate_spilled_bytes(&s->target, bytes);
        /* What starts in DRAM can be staged for the other owners. */
        work.dram_bytes += (kernel_computes(tensor) ? spilled : bytes) + (owners - 1) * spilled;
        waits |= kernel_computes(tensor);
    }
    if (!keeps_store || s->owned[kernel->store.tensor][way] <= 0)
        work.dram_bytes += owners * estimate_spilled_bytes(&s->target, stored_burst_bytes(s));
    double cycles = work_cycles(s, work, 1, waits);
    for (int64_t cores = s->context->target->cores.count; cores > 1 && way == WAY_DEALT;
         cores = cores * 3 / 4)
        cycles = fmin(cycles, work_cycles(s, work, cores, waits));
    return cycles;
}

/* The way of the cheapest choice that ends a run at a stop. */
static int cheapest_way(const Sharer *s, const Stop *stop)
{
    int best = 0;
    for (int way = 1; way < s->way_count; way++)
        best = stop->choices[way][true].cycles < stop->choices[best][true].cycles ? way : best;
    return best;
}

static void weigh_ways(Sharer *s, Stop *stop)
{
    int before = s->visit ? cheapest_way(s, stop - 1) : 0;
    for (int way = 0; way < s->way_count; way++) {
        bool is_open = take_way(s, stop, way);
        double closed = !is_open ? INFINITY : s->visit ? stop[-1].choices[before][true].cycles : 0;
        double open = is_open && s->visit ? stop[-1].choices[way][false].cycles : INFINITY;
        for (int ends = 0; ends < 2; ends++) {
            Choice starting = {closed + kernel_cycles(s, way, !ends, false), (uint8_t)before, true};
            Choice going_on = {open + kernel_cycles(s, way, !ends, true), (uint8_t)way, false};
            stop->choices[way][ends] = going_on.cycles <= starting.cycles ? going_on : starting;
        }
    }
}

static void trace_back(Sharer *s)
{
    int k = s->stops.count - 1, way = k < 0 ? 0 : cheapest_way(s, &s->stops.items[k]);
    for (bool ends = true; k >= 0; k--) {
        s->stops.items[k].way = way;
        Choice choice = s->stops.items[k].choices[way][ends];
        way = choice.way_before, ends = choice.starts_run;
    }
}

static void note_ways(Sharer *s, Stop *stop)
{
    const Kernel *kernel = s->kernel;
    uint8_t way = (uint8_t)(1 << stop->way);
    s->ways[kernel->store.tensor] |= way;
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (kernel_step_is_transfer(step))
            s->ways[step->access.tensor] |= way;
    }
}

/* Returns whether there were any. */
static bool strike_off_strays(Sharer *s)
{
    bool has_any = false;
    for (IrValue v = 0; v < s->graph->nodes.count; v++) {
        for (int way = 0; way < s->way_count; way++) {
            if (s->ways[v] >> way & 1 && s->ways[v] != 1 << way && s->owned[v][way] > 0)
                s->owned[v][way] = -1, has_any = true;
        }
        s->ways[v] = 0;
    }
    return has_any;
}

static void add_cycles(Sharer *s, Stop *stop)
{
    take_way(s, stop, stop->way);
    s->cycles += kernel_cycles(s, stop->way, true, true);
}

static bool visit_kernel(void *context, const Kernel *kernel, Error *error)
{
    Sharer *s = context;
    if (kernel->mark.kind)
        return true;
    *s->kernel = *kernel;
    if (!pins_apply(s->kernel, s->graph, s->claims, s->context, error))
        return ir_blame_node(ir_graph_node(s->graph, kernel->anchor), error);
    if (s->visit == s->stops.count && !ARRAY_PUSH(&s->arena, &s->stops, (Stop){0}))
        return error_no_memory(error);
    s->action(s, &s->stops.items[s->visit]);
    s->visit++;
    return true;
}

static bool visit_all(Sharer *s, Action *action, Error *error)
{
    s->visit = 0;
    s->action = action;
    return kernels_visit(s->graph, systolic_passes.kernel_rules, visit_kernel, s, error);
}

static bool choose_ways(Sharer *s, Error *error)
{
    if (!visit_all(s, note_axis, error))
        return false;
    choose_grains(s);
    for (int i = 0; i < s->graph->outputs.count; i++)
        memset(s->owned[s->graph->outputs.items[i].value], -1, sizeof *s->owned);
    if (!visit_all(s, note_touches, error))
        return false;
    double least = INFINITY;
    for (int round = 0, has_strays = true; round < ROUNDS && has_strays; round++) {
        if (!visit_all(s, weigh_ways, error))
            return false;
        trace_back(s);
        if (!visit_all(s, note_ways, error))
            return false;
        has_strays = strike_off_strays(s);
        s->cycles = 0;
        if (!visit_all(s, add_cycles, error))
            return false;
        for (int k = 0; k < s->stops.count && s->cycles < least; k++)
            s->stops.items[k].best_way = s->stops.items[k].way;
        least = fmin(least, s->cycles);
    }
    return true;
}

const KernelPortion *systolic_apportion(const IrGraph *graph, const PassContext *context,
                                        const int *claims, Arena *arena, Error *error)
{
    Sharer s = {graph, context, claims, *context->target};
    s.kernel = ARENA_NEW(&s.arena, Kernel, 1);
    s.owned = arena_alloc(&s.arena, (size_t)graph->nodes.count, sizeof *s.owned);
    s.ways = ARENA_NEW(&s.arena, uint8_t, graph->nodes.count);
    KernelPortion *portions = s.kernel && s.owned && s.ways && choose_ways(&s, error)
                                  ? ARENA_NEW(arena, KernelPortion, s.stops.count)
                                  : NULL;
    for (int k = 0; k < s.stops.count && portions; k++)
        portions[k] = portion_of(&s, &s.stops.items[k], s.stops.items[k].best_way);
    arena_free(&s.arena);
    if (!portions)
        error_no_memory(error);
    return portions;
}
