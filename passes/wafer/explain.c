/* Says how the kernels share the mesh, and how they did in the other arrangements that were timed.
 */
#include <inttypes.h>

#include "passes/pins.h"
#include "passes/wafer/trials.h"

/* In the units of sketch_effort, for a choice that the search had no time for. */
enum { EXPLAINING_ALLOWANCE = 5000000 };

static void describe_arrangement(Text *text, const Arrangement *arrangement)
{
    if (arrangement->mode == ARRANGE_SIDE_BY_SIDE)
        text_format(text, "side by side in %d band%s", arrangement->band_count,
                    arrangement->band_count == 1 ? "" : "s");
    else
        text_add(text, arrangement->mode == ARRANGE_STREAMED ? "streamed" : "in turns");
    if (arrangement->refills)
        text_format(text, ", with the widths revised by %d timing%s", arrangement->refills,
                    arrangement->refills == 1 ? "" : "s");
}

static void describe_tiling(Text *text, const Kernel *kernel, const Tiling *tiling)
{
    int64_t parts[MAX_RANK], cores = 1;
    bool has_tiles = false;
    for (int a = 0; a < kernel->nest.rank; a++) {
        cores *= parts[a] = ceil_div(kernel->nest.dims[a], tiling->blocks[a]);
        has_tiles |= tiling_splits(tiling, kernel, a);
    }
    const TilePlace *place = &tiling->place;
    text_format(text, "%" PRId64 "x%" PRId64 " at (%" PRId64 ", %" PRId64 ")", place->width,
                ceil_div(cores, place->width), place->x, place->y);
    if (cores > 1) {
        text_add(text, "; cores ");
        pin_print_sizes(text, kernel, parts);
        text_add(text, "; blocks ");
        pin_print_sizes(text, kernel, tiling->blocks);
    }
    if (has_tiles) {
        text_add(text, "; tiles ");
        pin_print_sizes(text, kernel, tiling->sizes);
    }
    text_add(text, tiling->halo_step ? "; halos from neighbours" : "");
}

static bool explain_site(const Trials *trials, int site, const Arrangement *ranked, int count)
{
    const Survey *survey = trials->survey;
    const Kernel *kernel = &survey_form(survey, site)->kernel;
    Explanation *explanation = trials->context->explanation;
    ExplainedKernel *out = &trials->choices[survey->sites.count - 1 - site].explained;
    Text text = {0};
    pin_print_sizes(&text, kernel, kernel->nest.dims);
    out->axes = explanation_take(explanation, &text);
    bool ok = true;
    for (const Arrangement *a = ranked; a < ranked + count && ok; a++) {
        describe_tiling(&text, kernel, &a->tilings[site]);
        ExplainedTile tile = {explanation_take(explanation, &text),
                              a->times.cycles ? a->times.busy_cycles[site] : 0};
        ok = ARRAY_PUSH(&explanation->arena, &out->tiles, tile);
    }
    return ok;
}

/* The chosen one, and then the best of the rest. Returns how many. */
static int rank(const Trials *trials, const Arrangement *chosen, Arrangement *ranked)
{
    int count = 1;
    ranked[0] = *chosen;
    for (int i = 0; i < trials->timed.count; i++) {
        const Arrangement *other = &trials->timed.items[i];
        if (other->tilings == chosen->tilings)
            continue;
        int at = count;
        for (; at > 1 && trials_score(other) < trials_score(&ranked[at - 1]); at--)
            ranked[at] = ranked[at - 1];
        ranked[at] = *other;
        count += count < RANKED_FINALISTS;
    }
    return count;
}

bool trials_explain(Trials *trials, Arrangement *chosen, Error *error)
{
    Explanation *explanation = trials->context->explanation;
    trials->allowance = EXPLAINING_ALLOWANCE;
    bool ok = !trials_afford(trials, chosen->effort) || trials_time(trials, chosen);
    Arrangement ranked[RANKED_FINALISTS + 1];
    int count = rank(trials, chosen, ranked);
    for (const Arrangement *a = ranked; a < ranked + count && ok; a++) {
        Text text = {0};
        describe_arrangement(&text, a);
        ExplainedPlacement placement = {explanation_take(explanation, &text), a->times.cycles,
                                        a->times.interval_cycles};
        ok = ARRAY_PUSH(&explanation->arena, &explanation->placements, placement);
    }
    for (int s = 0; s < trials->survey->sites.count && ok; s++)
        ok = explain_site(trials, s, ranked, count);
    return ok || error_no_memory(error);
}
