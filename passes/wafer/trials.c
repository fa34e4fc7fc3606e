#include "passes/wafer/trials.h"

/* In the units of sketch_effort. A small model is not kept waiting for as long as a large one. */
enum { MOST_ALLOWANCE = 1100000, ALLOWANCE_PER_KERNEL = 30000 };

void trials_renew(Trials *trials)
{
    int64_t earned = (int64_t)trials->survey->sites.count * ALLOWANCE_PER_KERNEL;
    trials->allowance = trials->context->search_tiles ? (double)min_i64(earned, MOST_ALLOWANCE) : 0;
}

/* The time of branches and loops depends on data, which only a run has. */
bool trials_afford(const Trials *trials, double effort)
{
    return trials->context->time_module && !trials->survey->has_marks &&
           effort <= trials->allowance;
}

const TileChoice *trials_choose(const Trials *trials, const Arrangement *arrangement)
{
    int count = trials->survey->sites.count;
    for (int s = 0; s < count; s++)
        trials->choices[count - 1 - s].tiling.parts[0] = arrangement->tilings[s];
    return trials->choices;
}

/* If one that does not compile is chosen all the same, the error comes then. */
bool trials_time(Trials *trials, Arrangement *arrangement)
{
    const Survey *survey = trials->survey;
    if (arrangement->times.cycles)
        return true;
    trials->allowance -= arrangement->effort;
    ModuleTimes times = {.busy_cycles = ARENA_NEW(survey->arena, int64_t,
                                                  survey->offer_count + survey->sites.count)};
    Error failure = {0};
    if (times.busy_cycles && trials->timer(survey->graph, trials_choose(trials, arrangement),
                                           trials->context, &times, &failure)) {
        arrangement->times = times;
        arrangement->times.busy_cycles += survey->offer_count;
    }
    bool ok = times.busy_cycles && failure.code != ERROR_MEMORY;
    error_clear(&failure);
    return ok && (!times.cycles || ARRAY_PUSH(survey->arena, &trials->timed, *arrangement));
}
