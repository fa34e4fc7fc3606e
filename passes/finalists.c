#include "passes/finalists.h"

#include <math.h>
#include <stdlib.h>

#include "ir/builder.h"
#include "passes/family.h"
#include "passes/kernel_writer.h"

enum { MOST_TRIALS = MOST_FINALISTS * 3 / 4, LOOK_EFFORT = 150 };
/* The part of the allowance for estimates alone, and how near the lead a tiling must be for its
 * neighbours to matter. */
static const double REFINING_SHARE = 0.15, CLOSE = 1.01;
/* How far an estimate may be above the leader's, and still be worth a trial. */
static const double MARGIN = 1.2;

static int dealt_axis(const Tiling *tiling)
{
    return tiling->dealt ? tiling->order[tiling->dealt - 1] : -1;
}

static bool is_same_tiling(const Tiling *a, const Tiling *b)
{
    return a->mapping == b->mapping && a->stages == b->stages && dealt_axis(a) == dealt_axis(b) &&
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

static bool has_run(const Finalist *finalist)
{
    return finalist->cycles && finalist->cycles < INT64_MAX;
}

/* Timing sees no toll, so it is added. */
static double score_of(const Finalist *finalist)
{
    return (double)finalist->cycles + finalist->tiling.parts->toll;
}

/* Those that were timed come first, then those that were not, then those that failed or were passed
 * over. Of equally fast ones, that with the least toll and effort is best. */
static bool is_better(const Finalist *a, const Finalist *b)
{
    if (a->is_passed_over != b->is_passed_over)
        return b->is_passed_over;
    int64_t left = a->cycles ? a->cycles : INT64_MAX - 1,
            right = b->cycles ? b->cycles : INT64_MAX - 1;
    if (left != right)
        return left < right;
    if (has_run(a) && score_of(a) != score_of(b))
        return score_of(a) < score_of(b);
    return a->effort != b->effort && a->cycles ? a->effort < b->effort : a->cost < b->cost;
}

/* Only the first few are ever looked at. */
static void sort(Finalists *finalists)
{
    Finalist *begin = finalists->items, *end = begin + finalists->count;
    for (Finalist *place = begin; place < end && place < begin + RANKED_FINALISTS; place++) {
        Finalist *best = place;
        for (Finalist *f = place + 1; f < end; f++)
            best = is_better(f, best) ? f : best;
        Finalist moved = *place;
        *place = *best;
        *best = moved;
    }
}

typedef struct {
    Finalists *finalists;
    const Contest *contest;
    double allowance;
    double cost;     /* the leader's */
    TileSpace space; /* that of the one whose neighbours are being offered */
} Race;

static void offer_neighbour(void *context, const RankedTiling *ranked)
{
    Race *race = context;
    if (ranked->cost <= MARGIN * race->cost)
        finalists_offer_whole(race->finalists, ranked, &race->space);
}

static void look_around(Race *race, Finalist *centre)
{
    if (!centre->space.cost || centre->is_surrounded)
        return;
    centre->is_surrounded = true;
    race->space = centre->space;
    race->allowance -= LOOK_EFFORT;
    Tiling tiling = centre->tiling.parts[0];
    tiling_neighbours(&race->space, &tiling, offer_neighbour, race);
}

/* The ladders are coarse, so the cost model first looks around its own favourites. */
static void refine_estimates(Race *race)
{
    Finalist *begin = race->finalists->items;
    for (double keep = race->allowance * (1 - REFINING_SHARE);
         race->allowance - LOOK_EFFORT >= keep;) {
        Finalist *next = NULL, *leader = begin;
        for (Finalist *f = begin; f < begin + race->finalists->count; f++) {
            leader = f->cost < leader->cost ? f : leader;
            if (f->space.cost && !f->is_surrounded && (!next || f->cost < next->cost))
                next = f;
        }
        race->cost = leader->cost;
        if (!next || next->cost > MARGIN * race->cost)
            return;
        look_around(race, next);
    }
}

/* Tilings with the same number of tiles along each axis are much alike, so each trial of one puts
 * the others back a little. The trials then reach other cuts too. */
static void put_back_the_like(Race *race, const Finalist *timed)
{
    const Shape *nest = &race->contest->kernel->nest;
    Finalist *begin = race->finalists->items;
    for (Finalist *f = begin; f < begin + race->finalists->count; f++) {
        const Tiling *a = f->tiling.parts, *b = timed->tiling.parts;
        bool is_like =
            a->mapping == b->mapping && !f->tiling.split.stretch && !timed->tiling.split.stretch;
        for (int axis = 0; axis < nest->rank && is_like; axis++)
            is_like = ceil_div(nest->dims[axis], a->sizes[axis]) ==
                      ceil_div(nest->dims[axis], b->sizes[axis]);
        f->setback += is_like ? f->cost / 50 : 0;
    }
}

/* The untimed one with the lowest estimate of those that can be afforded, or NULL. */
static Finalist *next_to_time(const Race *race)
{
    Finalist *next = NULL, *begin = race->finalists->items;
    for (Finalist *f = begin; f < begin + race->finalists->count; f++) {
        if (!f->cycles && (!next || f->cost + f->setback < next->cost + next->setback) &&
            f->cost <= MARGIN * race->cost && effort_of(f, race->contest) <= race->allowance)
            next = f;
    }
    return next;
}

bool finalists_rank(Finalists *finalists, const Contest *contest, double allowance, Error *error)
{
    Race race = {finalists, contest, allowance};
    refine_estimates(&race);
    sort(finalists);
    race.cost = finalists->items->cost;
    /* One trial would rank nothing, and one that left out the favourite might do harm. */
    if (2 * effort_of(finalists->items, contest) > race.allowance)
        return true;
    const Finalist *leader = NULL; /* one that has been timed keeps its place */
    for (int trials = 0; trials < MOST_TRIALS; trials++) {
        Finalist *next = next_to_time(&race);
        if (!next)
            break;
        if (!finalist_time(next, contest, race.allowance, error))
            return false;
        race.allowance -= next->effort;
        put_back_the_like(&race, next);
        if (!has_run(next))
            continue;
        if (!leader || score_of(next) < score_of(leader))
            leader = next, race.cost = next->cost;
        if (score_of(next) < CLOSE * score_of(leader))
            look_around(&race, next);
    }
    for (Finalist *f = finalists->items; f < finalists->items + finalists->count && leader; f++)
        f->is_passed_over = has_run(f) && f->cycles < leader->cycles;
    sort(finalists);
    return true;
}
