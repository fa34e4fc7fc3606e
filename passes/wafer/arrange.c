/* Places all of a model's kernels: side by side, or in turns with their weights resident or
 * streamed. */
#include <math.h>

#include "passes/wafer/trials.h"
#include "passes/wafer/wafer.h"

/* By how much the estimates of two kinds of arrangement may misjudge one against the other. */
static const double DOUBT = 1.4;

/* Whether one input at a time, in so many cycles, is as good. */
static bool rivals(double cycles, double latency, double interval)
{
    return arrangement_score(cycles, cycles) <= arrangement_score(latency, interval);
}

/* Replaces the best if taking turns gains enough. Where the estimates leave that in doubt, the
 * timing engine is asked. */
static bool challenge(Trials *trials, Arrangement *best, Arrangement *other, double least_gain)
{
    double cycles = least_gain * other->interval;
    bool wins = rivals(cycles, best->latency, best->interval);
    if (rivals(cycles / DOUBT, best->latency, best->interval) &&
        !rivals(cycles * DOUBT, best->latency, best->interval)) {
        trials_renew(trials);
        if (trials_afford(trials, other->effort + (best->times.cycles ? 0 : best->effort)) &&
            !(trials_time(trials, best) && trials_time(trials, other)))
            return false;
    }
    if (best->times.cycles && other->times.cycles)
        wins = rivals(least_gain * (double)other->times.cycles, (double)best->times.cycles,
                      (double)best->times.interval_cycles);
    if (wins)
        *best = *other;
    return true;
}

/* Kernels take turns only for a gain, and weights that could stay are streamed only for a large
 * one. A search that could not win is left out. */
static bool arrange_best(const Survey *survey, Trials *trials, Arrangement *best)
{
    if (!arrange_side_by_side(survey, trials, best))
        return false;
    double least_cycles = best->least_in_turns;
    for (int is_streamed = 0; is_streamed <= 1; is_streamed++) {
        double least_gain = is_streamed ? 1.5 : 1.1;
        Arrangement other;
        if (is_streamed)
            least_cycles = fmax(least_cycles, wafer_supply_cycles(survey->target, survey->supply,
                                                                  (double)survey->constant_bytes));
        if (rivals(least_gain * least_cycles / DOUBT, best->latency, best->interval) &&
            !(arrange_in_turns(survey, is_streamed, &other) &&
              challenge(trials, best, &other, least_gain)))
            return false;
    }
    return true;
}

static bool arrange(const Survey *survey, Trials *trials, Arrangement *result, Error *error)
{
    ArrangeMode mode = trials->context->arrangement;
    bool ok = mode == ARRANGE_AUTO ? arrange_best(survey, trials, result)
              : mode == ARRANGE_SIDE_BY_SIDE
                  ? arrange_side_by_side(survey, trials, result)
                  : arrange_in_turns(survey, mode == ARRANGE_STREAMED, result);
    if (!ok)
        return error_no_memory(error);
    return !isinf(result->interval) ||
           survey_refuse(survey, mode == ARRANGE_AUTO ? ARRANGE_STREAMED : mode, result, error);
}

const TileChoice *wafer_survey(const IrGraph *graph, const PassContext *context, GraphTimer *timer,
                               Arena *arena, Error *error)
{
    Survey survey;
    if (!survey_take(&survey, graph, context, arena, error))
        return NULL;
    Trials trials = {&survey, context, timer, ARENA_NEW(arena, TileChoice, survey.sites.count)};
    if (!trials.choices)
        error_no_memory(error);
    if (!trials.choices || !survey.sites.count)
        return trials.choices;
    trials_renew(&trials);
    Arrangement arrangement;
    if (!arrange(&survey, &trials, &arrangement, error) ||
        (context->explanation && !trials_explain(&trials, &arrangement, error)))
        return NULL;
    return trials_choose(&trials, &arrangement);
}
