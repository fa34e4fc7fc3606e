#include "passes/tile_choice.h"

#include <inttypes.h>
#include <stdlib.h>

#include "passes/family.h"
#include "passes/pins.h"

/* In the units of trial_effort. The allowance of a kernel shrinks with the number of forms before
 * it, so that all the trials of a model take a time that grows only as its logarithm. */
enum { FIRST_ALLOWANCE = 100000, FORMS_TO_HALVE = 1, EXPLAINING_ALLOWANCE = 500000 };

static bool gather_finalists(Finalists *finalists, const Kernel *kernel, PassContext context,
                             Error *error)
{
    finalists->count = 0;
    context.search_tiles |= kernel->pin.is_set;
    return pass_family(context.target)->choose(finalists, kernel, &context, error);
}

static bool refuse_pin(Finalists *finalists, const Contest *contest, Error *error)
{
    Kernel *relaxed = malloc(sizeof *relaxed);
    if (!relaxed)
        return error_no_memory(error);
    *relaxed = *contest->kernel;
    while (!finalists->count && pin_relax(&relaxed->pin) &&
           gather_finalists(finalists, relaxed, *contest->context, error))
        continue;
    if (finalists->count && finalists_rank(finalists, contest, 0, error)) {
        Text text = {0};
        pin_print_tiling(&text, relaxed, finalists->items->tiling.parts);
        error_set(error, ERROR_INPUT,
                  "the pinned tile does not fit the machine's memories and units; %s would fit",
                  text_string(&text));
        text_free(&text);
    }
    free(relaxed);
    return tiling_fail(error);
}

static void describe(Text *text, const Kernel *kernel, const KernelTiling *tiling)
{
    if (!tiling->split.stretch) {
        pin_print_tiling(text, kernel, tiling->parts);
    } else {
        Kernel *parts = malloc(PART_COUNT * sizeof *parts);
        text->failed |= !parts;
        if (parts) {
            kernel_split(kernel, tiling->split, IR_NONE, parts);
            pin_print_tiling(text, &parts[PART_STRETCHES], tiling->parts);
        }
        free(parts);
        text_format(text, " in stretches of %" PRId64 " along k", tiling->split.stretch);
    }
    if (tiling->parts->place.width && !tiling->split.stretch) {
        text_add(text, " in each core's block of ");
        pin_print_sizes(text, kernel, tiling->parts->blocks);
    }
}

static const char *keep_text(Explanation *explanation, Text *text)
{
    const char *kept = explanation_keep(explanation, text_string(text));
    explanation->has_failed |= text->failed;
    text_free(text);
    return kept;
}

static ExplainedTile explain_tile(const Finalist *finalist, const Contest *contest)
{
    Text text = {0};
    describe(&text, contest->kernel, &finalist->tiling);
    return (ExplainedTile){keep_text(contest->context->explanation, &text),
                           finalist->cycles < INT64_MAX ? finalist->cycles : 0};
}

/* Finalists that the search had no time for are timed now, and keep their places. */
static bool explain(TileChoice *choice, Finalist *finalists, int count, const Contest *contest,
                    Error *error)
{
    Explanation *explanation = contest->context->explanation;
    Text text = {0};
    pin_print_sizes(&text, contest->kernel, contest->kernel->nest.dims);
    choice->explained.axes = keep_text(explanation, &text);
    const Finalist *passed_over = finalists;
    for (Finalist *f = finalists; f < finalists + count; f++) {
        passed_over = f->is_passed_over && f->cycles < passed_over->cycles ? f : passed_over;
        if (f >= finalists + RANKED_FINALISTS || f->is_passed_over)
            continue;
        if (!finalist_time(f, contest, EXPLAINING_ALLOWANCE, error))
            return false;
        ExplainedTile tile = explain_tile(f, contest);
        if ((f == finalists || f->cycles < INT64_MAX) &&
            !ARRAY_PUSH(&explanation->arena, &choice->explained.tiles, tile))
            return error_no_memory(error);
    }
    if (passed_over != finalists)
        choice->explained.passed_over = explain_tile(passed_over, contest);
    return true;
}

static bool search(TileChooser *chooser, const Contest *contest, TileChoice *choice, Error *error)
{
    const PassContext *context = contest->context;
    if (!chooser->finalists && !(chooser->finalists = ARENA_NEW(chooser->arena, Finalists, 1)))
        return error_no_memory(error);
    Finalists *finalists = chooser->finalists;
    if (!gather_finalists(finalists, contest->kernel, *context, error))
        return false;
    if (!finalists->count)
        return contest->kernel->pin.is_set ? refuse_pin(finalists, contest, error)
                                           : tiling_fail(error);
    double allowance = FIRST_ALLOWANCE / (1 + (double)chooser->choices.count / FORMS_TO_HALVE);
    if (!finalists_rank(finalists, contest, context->search_tiles ? allowance : 0, error))
        return false;
    *choice = (TileChoice){finalists->items->tiling};
    return !context->explanation ||
           explain(choice, finalists->items, finalists->count, contest, error);
}

const TileChoice *tile_choose(TileChooser *chooser, const Contest *contest, Error *error)
{
    if (chooser->surveyed) {
        TileChoice *choice = &chooser->last_surveyed;
        *choice = (TileChoice){*chooser->surveyed++};
        return !contest->context->explanation ||
                       explain(choice, &(Finalist){choice->tiling}, 1, contest, error)
                   ? choice
                   : NULL;
    }
    Text *key = &chooser->key;
    key->length = 0;
    kernel_add_to_key(key, contest->kernel);
    int64_t known =
        key->failed ? TABLE_MISSING : table_get(&chooser->forms, key->data, key->length);
    if (known != TABLE_MISSING)
        return &chooser->choices.items[known];
    TileChoice choice;
    if (!search(chooser, contest, &choice, error))
        return NULL;
    if (key->failed ||
        !table_put(&chooser->forms, chooser->arena, key->data, key->length,
                   chooser->choices.count) ||
        !ARRAY_PUSH(chooser->arena, &chooser->choices, choice))
        error_no_memory(error);
    return error_failed(error) ? NULL : &chooser->choices.items[chooser->choices.count - 1];
}

void tile_chooser_free(TileChooser *chooser)
{
    text_free(&chooser->key);
}

typedef struct {
    const IrGraph *graph;
    const PassContext *context;
    int visit, *places, *claims; /* a claim is 0 until a kernel has the pin's node */
    Nearest *nearest;
} PinFinder;

/* A node may be lowered to several kernels. A pin is for its product, or else its reduction. */
static bool claim_pins(void *context, const Kernel *kernel, Error *error)
{
    (void)error;
    PinFinder *finder = context;
    for (int m = 0; m < kernel->member_count; m++) {
        const IrNode *node = ir_graph_node(finder->graph, kernel->members[m]);
        int claim = 1 + !ir_has_trait(node, IR_VIEW) +
                    (kernel->members[m] == kernel->anchor) *
                        (1 + (kernel->contraction >= 0) + (kernel->reduced != 0));
        for (int p = 0; p < finder->context->pin_count; p++) {
            if (claim >= finder->claims[p] &&
                ir_has_origin(node->origins, finder->context->pins[p].node))
                finder->claims[p] = claim, finder->places[p] = finder->visit;
            for (int i = 0; i < node->origins.count && !finder->claims[p]; i++)
                nearest_offer(&finder->nearest[p], node->origins.names[i]);
        }
    }
    finder->visit += !kernel->mark.kind;
    return true;
}

static bool check_pin(const PinFinder *finder, int p, Error *error)
{
    const TilePin *pins = finder->context->pins;
    Text text = {0};
    int twin = 0;
    while (finder->places[twin] != finder->places[p])
        twin++;
    if (!finder->claims[p]) {
        text_add(&text, "a tile is pinned for ");
        text_quote(&text, pins[p].node);
        text_add(&text, ", but no kernel has such a node");
        if (finder->nearest[p].best) {
            text_add(&text, "; did you mean ");
            text_quote(&text, finder->nearest[p].best);
            text_add(&text, "?");
        }
    } else if (twin < p) {
        text_add(&text, "the tiles pinned for ");
        text_quote(&text, pins[twin].node);
        text_add(&text, " and ");
        text_quote(&text, pins[p].node);
        text_add(&text, " are for the same kernel; keep one");
    }
    if (text.length || text.failed)
        error_set(error, ERROR_INPUT, "%s", text_string(&text));
    text_free(&text);
    return !error_failed(error);
}

const int *tile_find_pinned(const IrGraph *graph, const PassContext *context, Arena *arena,
                            Error *error)
{
    int count = context->pin_count;
    PinFinder finder = {graph,
                        context,
                        0,
                        ARENA_NEW(arena, int, count),
                        ARENA_NEW(arena, int, count),
                        ARENA_NEW(arena, Nearest, count)};
    bool ok = (finder.places && finder.claims && finder.nearest) || error_no_memory(error);
    for (int p = 0; p < count && ok; p++)
        finder.nearest[p].word = context->pins[p].node;
    ok = ok && (!count || kernels_visit(graph, pass_family(context->target)->kernel_rules,
                                        claim_pins, &finder, error));
    for (int p = 0; p < count && ok; p++)
        ok = check_pin(&finder, p, error);
    return ok ? finder.places : NULL;
}
