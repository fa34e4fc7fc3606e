#include "passes/finalists.h"

#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

/* A trial that would take more than this part of the allowance is abridged, down to the least. */
enum { WANTED_TRIALS = 24, LEAST_TRIAL_EFFORT = 500 };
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

/* The place for a new finalist, with all but its tiling; or NULL if it gets none. */
static Finalist *admit(Finalists *finalists, KernelSplit split, const Tiling *first, double cost,
                       const TileSpace *space)
{
    uint64_t hash = XXH3_64bits(first->sizes, sizeof first->sizes);
    Finalist *begin = finalists->items, *end = begin + finalists->count, *place = NULL;
    for (const Finalist *f = begin; f < end; f++) {
        if (f->hash == hash && f->tiling.split.stretch == split.stretch &&
            f->tiling.split.axis == split.axis && is_same_tiling(f->tiling.parts, first) &&
            (!space || is_same_order(f->tiling.parts, first, space->kernel)))
            return NULL;
    }
    for (Finalist *f = begin; f < end && finalists->count == MOST_FINALISTS; f++)
        place = !f->cycles && f->cost > (place ? place->cost : cost) ? f : place;
    if (finalists->count < MOST_FINALISTS && !isinf(cost))
        place = &finalists->items[finalists->count++];
    if (place)
        *place = (Finalist){hash, cost, .space = space ? *space : (TileSpace){0}};
    return place;
}

void finalists_offer(Finalists *finalists, const KernelTiling *tiling, double cost,
                     const TileSpace *space)
{
    Finalist *place = admit(finalists, tiling->split, tiling->parts, cost, space);
    if (place)
        place->tiling = *tiling;
}

void finalists_offer_whole(Finalists *finalists, const RankedTiling *ranked, const TileSpace *space)
{
    Finalist *place = admit(finalists, (KernelSplit){0}, &ranked->tiling, ranked->cost, space);
    if (place)
        place->tiling.parts[0] = ranked->tiling;
}

bool finalist_time(Finalist *finalist, const Contest *contest, double allowance, Error *error)
{
    if (finalist->is_abridged)
        finalist->cycles = 0, finalist->is_abridged = false;
    return finalist->cycles ||
           trial_estimate_effort(contest, contest->kernel, &finalist->tiling) > allowance ||
           trial_time(contest, contest->kernel, &finalist->tiling, &finalist->cycles, error);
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
    double trial_allowance;
    Kernel *abridged;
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

/* Sets the nest of `race->abridged` for a finalist's trial, and returns the effort of that. Turns
 * of the outer loops are left out, since they are much alike. Each core keeps at least two, and
 * panels their whole rows. */
static double abridge(Race *race, const Finalist *finalist)
{
    const Contest *contest = race->contest;
    const Tiling *tiling = finalist->tiling.parts;
    Kernel *kernel = race->abridged;
    kernel->nest = contest->kernel->nest;
    double effort = trial_estimate_effort(contest, kernel, &finalist->tiling);
    if (!finalist->space.cost || tiling->spread.kind != SPREAD_NONE)
        return effort;
    uint32_t kept = kernel->portion.block ? 1u << kernel->portion.axis : 0;
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count; step++)
        kept |= step->access.is_packable && step->axes & kernel->reduced ? step->axes : 0;
    for (int i = 0; i < tiling->order_count && effort > race->trial_allowance; i++) {
        int axis = tiling->order[i];
        int64_t turns = ceil_div(kernel->nest.dims[axis], tiling->sizes[axis]);
        int64_t round = i < tiling->dealt ? contest->context->target->cores.count : 1;
        int64_t wanted =
            max_i64((int64_t)((double)turns * race->trial_allowance / effort), 2 * round);
        if (axes_have(kept, axis) || wanted >= turns)
            continue;
        kernel->nest.dims[axis] -= (turns - wanted) / round * round * tiling->sizes[axis];
        effort = trial_estimate_effort(contest, kernel, &finalist->tiling);
    }
    return effort;
}

/* The cost model says how much longer the whole kernel takes than an abridged one. */
static bool run_trial(Race *race, Finalist *finalist, Error *error)
{
    const Kernel *whole = race->contest->kernel;
    finalist->effort = trial_estimate_effort(race->contest, whole, &finalist->tiling);
    race->allowance -= abridge(race, finalist);
    if (!trial_time(race->contest, race->abridged, &finalist->tiling, &finalist->cycles, error))
        return false;
    finalist->is_abridged = !shape_equal(&whole->nest, &race->abridged->nest);
    if (finalist->is_abridged && has_run(finalist)) {
        TileSpace space = finalist->space;
        double cycles = (double)finalist->cycles * tiling_cost(&space, finalist->tiling.parts);
        space.kernel = race->abridged;
        cycles /= tiling_cost(&space, finalist->tiling.parts);
        finalist->cycles = cycles >= 1 && cycles < 0x1p62 ? (int64_t)cycles : INT64_MAX;
    }
    return true;
}

/* The untimed one with the lowest estimate of those that can be afforded, or NULL. */
static Finalist *next_to_time(Race *race)
{
    Finalist *next = NULL, *begin = race->finalists->items;
    for (Finalist *f = begin; f < begin + race->finalists->count; f++) {
        if (!f->cycles && (!next || f->cost + f->setback < next->cost + next->setback) &&
            f->cost <= MARGIN * race->cost && abridge(race, f) <= race->allowance)
            next = f;
    }
    return next;
}

static bool run_trials(Race *race, Error *error)
{
    Finalists *finalists = race->finalists;
    /* One trial would rank nothing, and one that left out the favourite might do harm. */
    if (2 * abridge(race, finalists->items) > race->allowance)
        return true;
    const Finalist *leader = NULL; /* one that has been timed keeps its place */
    for (int trials = 0; trials < MOST_TRIALS; trials++) {
        Finalist *next = next_to_time(race);
        if (!next)
            break;
        if (!run_trial(race, next, error))
            return false;
        put_back_the_like(race, next);
        if (!has_run(next))
            continue;
        if (!leader || score_of(next) < score_of(leader))
            leader = next, race->cost = next->cost;
        if (score_of(next) < CLOSE * score_of(leader))
            look_around(race, next);
    }
    for (Finalist *f = finalists->items; f < finalists->items + finalists->count && leader; f++)
        f->is_passed_over = has_run(f) && f->cycles < leader->cycles;
    sort(finalists);
    return true;
}

bool finalists_rank(Finalists *finalists, const Contest *contest, double allowance, Error *error)
{
    Race race = {finalists, contest, allowance, fmax(allowance / WANTED_TRIALS, LEAST_TRIAL_EFFORT),
                 malloc(sizeof(Kernel))};
    if (!race.abridged)
        return error_no_memory(error);
    *race.abridged = *contest->kernel;
    refine_estimates(&race);
    sort(finalists);
    race.cost = finalists->items->cost;
    bool ok = run_trials(&race, error);
    free(race.abridged);
    return ok;
}
