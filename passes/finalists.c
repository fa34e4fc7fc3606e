#include "passes/finalists.h"

#include <math.h>
#include <stdlib.h>

#include "ir/builder.h"
#include "passes/family.h"
#include "passes/kernel_writer.h"

enum { MOST_TRIALS = 40 };
/* How far an estimate may be above the leader's, and still be worth a trial. */
static const double MARGIN = 1.12, TOLL_MARGIN = 1.2;

static bool is_same_tiling(const Tiling *a, const Tiling *b)
{
    return a->mapping == b->mapping && a->stages == b->stages &&
           memcmp(a->sizes, b->sizes, sizeof a->sizes) == 0;
}

/* Loops that are not split have no order. */
static bool is_same_order(const Tiling *a, const Tiling *b, const Kernel *kernel)
{
    for (int i = 0, j = 0; i < a->order_count; i++) {
        if (!tiling_splits(a, kernel, a->order[i]))
            continue;
        while (!tiling_splits(b, kernel, b->order[j]))
            j++;
        if (a->order[i] != b->order[j++])
            return false;
    }
    return true;
}

void finalists_offer(Finalists *finalists, const KernelTiling *tiling, double cost,
                     const TileSpace *space)
{
    Finalist *worst = NULL;
    for (Finalist *f = finalists->items; f < finalists->items + finalists->count; f++) {
        if (f->tiling.split.stretch == tiling->split.stretch &&
            f->tiling.split.axis == tiling->split.axis &&
            is_same_tiling(f->tiling.parts, tiling->parts) &&
            (!space || is_same_order(f->tiling.parts, tiling->parts, space->kernel)))
            return;
        worst = !f->cycles && f->cost > (worst ? worst->cost : cost) ? f : worst;
    }
    if (finalists->count < MOST_FINALISTS && !isinf(cost))
        worst = &finalists->items[finalists->count++];
    if (worst)
        *worst = (Finalist){*tiling, cost, space ? *space : (TileSpace){0}};
}

void finalists_offer_whole(Finalists *finalists, const RankedTiling *ranked, const TileSpace *space)
{
    if (!isinf(ranked->cost))
        finalists_offer(finalists, &(KernelTiling){.parts = {ranked->tiling}}, ranked->cost, space);
}

/* A kernel on its own, whose accesses name the tensors of its program directly. */
typedef struct {
    Kernel kernel, parts[PART_COUNT];
    int tensors[KERNEL_MAX_STEPS + 2], sources[KERNEL_MAX_STEPS + 1];
} Trial;

static bool adopt_tensor(Trial *trial, IrModule *module, const Contest *contest, int source,
                         KernelAccess *access, Error *error)
{
    int index = 0;
    while (index < module->tiles->tensors.count && trial->sources[index] != source)
        index++;
    access->tensor = trial->tensors[index] = index;
    access->turn = (TileTurn){0};
    trial->sources[index] = source;
    TileTensor tensor = contest->tensors[source];
    if (index < module->tiles->tensors.count)
        return true;
    if (tensor.kind == TILE_CONSTANT) /* its values are absent */
        tensor.value = ir_borrowed_constant(&(IrBuilder){module->graph, error}, tensor.dtype,
                                            tensor.shape, NULL);
    else if (tensor.kind != TILE_RESIDENT)
        tensor.kind = TILE_TEMPORARY;
    return !error_failed(error) &&
           ARRAY_PUSH(&module->graph->arena, &module->tiles->tensors, tensor);
}

static bool write_trial(Trial *trial, IrModule *module, const Contest *contest,
                        const KernelTiling *tiling, Error *error)
{
    Kernel *kernel = &trial->kernel;
    *kernel = *contest->kernel;
    bool ok = (module->tiles = ARENA_NEW(&module->graph->arena, TileProgram, 1)) &&
              adopt_tensor(trial, module, contest, contest->destination, &kernel->store, error);
    for (KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count && ok;
         step++) {
        step->access.turn = (TileTurn){0};
        ok = !kernel_step_is_transfer(step) ||
             adopt_tensor(trial, module, contest, contest->of_values[step->access.tensor],
                          &step->access, error);
    }
    KernelWriter writer = {module->tiles,  &module->graph->arena,        contest->context->target,
                           trial->tensors, COUNT_OF(trial->tensors) - 1, trial->parts};
    return (ok || error_no_memory(error)) &&
           kernel_write(&writer, (TileKernel){"trial"}, kernel, tiling, 0, error);
}

static double effort_of(const Finalist *finalist, const Contest *contest)
{
    const PassFamily *family = pass_family(contest->context->target);
    return family->trial_effort && contest->context->time_module
               ? family->trial_effort(contest->kernel, &finalist->tiling)
               : INFINITY;
}

/* A tiling that does not compile only loses. If it is chosen all the same, the error comes then. */
bool finalist_time(Finalist *finalist, const Contest *contest, double allowance, Error *error)
{
    if (finalist->cycles || (finalist->effort = effort_of(finalist, contest)) > allowance)
        return true;
    Error failure = {0};
    Trial *trial = malloc(sizeof *trial);
    IrModule module = {ir_graph_create(&failure)};
    if (!trial)
        error_no_memory(&failure);
    if (trial && module.graph && write_trial(trial, &module, contest, &finalist->tiling, &failure))
        contest->context->time_module(module, contest->context, &finalist->cycles, &failure);
    else
        ir_graph_destroy(module.graph);
    free(trial);
    finalist->cycles = error_failed(&failure) ? INT64_MAX : finalist->cycles;
    bool ok = failure.code != ERROR_MEMORY || error_no_memory(error);
    error_clear(&failure);
    return ok;
}

/* Those that were timed come first, then those that were not, then those that failed. Of
 * equally fast ones, that which issues less is better. */
static bool is_better(const Finalist *a, const Finalist *b)
{
    int64_t left = a->cycles ? a->cycles : INT64_MAX - 1,
            right = b->cycles ? b->cycles : INT64_MAX - 1;
    if (left != right)
        return left < right;
    return a->effort != b->effort && a->cycles ? a->effort < b->effort : a->cost < b->cost;
}

static void sort(Finalists *finalists)
{
    for (Finalist *next = finalists->items + 1; next < finalists->items + finalists->count;
         next++) {
        Finalist *at = next;
        while (at > finalists->items && is_better(next, at - 1))
            at--;
        Finalist moved = *next;
        memmove(at + 1, at, (size_t)(next - at) * sizeof *at);
        *at = moved;
    }
}

typedef struct {
    Finalists *finalists;
    TileSpace space;
    double cost, toll; /* the leader's */
} Neighbourhood;

/* Timing sees no toll, so one that pays more than the leader must be expected to earn it back. */
static bool is_promising(const Neighbourhood *near, double cost, const Tiling *tiling)
{
    return cost <= near->cost * (tiling->toll > TOLL_MARGIN * near->toll ? 1 : MARGIN);
}

static void offer_neighbour(void *context, const RankedTiling *ranked)
{
    Neighbourhood *near = context;
    if (is_promising(near, ranked->cost, &ranked->tiling))
        finalists_offer_whole(near->finalists, ranked, &near->space);
}

/* The untimed one with the lowest estimate of those that can be afforded, or NULL. */
static Finalist *next_to_time(const Neighbourhood *near, const Contest *contest, double allowance)
{
    Finalists *finalists = near->finalists;
    Finalist *next = NULL;
    for (Finalist *f = finalists->items; f < finalists->items + finalists->count; f++) {
        if (!f->cycles && is_promising(near, f->cost, f->tiling.parts) &&
            (!next || f->cost < next->cost) && effort_of(f, contest) <= allowance)
            next = f;
    }
    return next;
}

bool finalists_rank(Finalists *finalists, const Contest *contest, double allowance, Error *error)
{
    sort(finalists);
    /* One trial would rank nothing, and one that left out the favourite might do harm. */
    if (2 * effort_of(finalists->items, contest) > allowance)
        return true;
    int64_t lead = INT64_MAX;
    Neighbourhood near = {finalists, .cost = finalists->items->cost,
                          finalists->items->tiling.parts->toll};
    for (int trials = 0; trials < MOST_TRIALS; trials++) {
        Finalist *next = next_to_time(&near, contest, allowance);
        if (!next)
            break;
        if (!finalist_time(next, contest, allowance, error))
            return false;
        allowance -= next->effort;
        if (next->cycles >= lead)
            continue;
        lead = next->cycles;
        near.space = next->space;
        near.cost = next->cost, near.toll = next->tiling.parts->toll;
        if (near.space.cost)
            tiling_neighbours(&near.space, next->tiling.parts, offer_neighbour, &near);
    }
    sort(finalists);
    return true;
}
