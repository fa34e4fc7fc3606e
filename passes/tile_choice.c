#include "passes/tile_choice.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "passes/family.h"
#include "passes/pins.h"

/* In the units of trial_effort. The nth form of kernel adds an nth of the first allowance, so that
 * all the trials of a model take a time that grows only as its logarithm. */
enum { FIRST_ALLOWANCE = 100000, EXPLAINING_ALLOWANCE = 500000 };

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
    bool deals = relaxed->pin.dealt && relaxed->pin.dealt != 1 + ROLE_K;
    relaxed->pin.dealt = deals ? 0 : relaxed->pin.dealt;
    bool lacks_turns =
        deals && gather_finalists(finalists, relaxed, *contest->context, error) && finalists->count;
    while (!finalists->count && !error_failed(error) && pin_relax(&relaxed->pin) &&
           gather_finalists(finalists, relaxed, *contest->context, error))
        continue;
    if (finalists->count && finalists_rank(finalists, contest, 0, error)) {
        Text text = {0};
        pin_print_tiling(&text, relaxed, finalists->items->tiling.parts);
        error_set(error, ERROR_INPUT, "the pinned tile %s; %s would fit",
                  lacks_turns ? "has no loop of that class to deal"
                              : "does not fit the machine's memories and units",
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
}

static ExplainedTile explain_tile(const Finalist *finalist, const Contest *contest)
{
    Text text = {0};
    describe(&text, contest->kernel, &finalist->tiling);
    return (ExplainedTile){explanation_take(contest->context->explanation, &text),
                           finalist->cycles < INT64_MAX ? finalist->cycles : 0};
}

/* Finalists that the search had no time for are timed now, and keep their places. */
static bool explain(TileChoice *choice, Finalist *finalists, int count, const Contest *contest,
                    Error *error)
{
    Explanation *explanation = contest->context->explanation;
    Text text = {0};
    pin_print_sizes(&text, contest->kernel, contest->kernel->nest.dims);
    choice->explained.axes = explanation_take(explanation, &text);
    Finalist *passed_over = finalists;
    for (Finalist *f = finalists; f < finalists + count; f++)
        passed_over = f->is_passed_over && f->cycles < passed_over->cycles ? f : passed_over;
    for (Finalist *f = finalists; f < finalists + count; f++) {
        if (f >= finalists + RANKED_FINALISTS || f->is_passed_over)
            continue;
        if (!finalist_time(f, contest, EXPLAINING_ALLOWANCE, error))
            return false;
        ExplainedTile tile = explain_tile(f, contest);
        if ((f == finalists || f->cycles < INT64_MAX) &&
            !ARRAY_PUSH(&explanation->arena, &choice->explained.tiles, tile))
            return error_no_memory(error);
    }
    if (passed_over != finalists &&
        !finalist_time(passed_over, contest, EXPLAINING_ALLOWANCE, error))
        return false;
    if (passed_over->cycles && passed_over->cycles < finalists->cycles)
        choice->explained.passed_over = explain_tile(passed_over, contest);
    return true;
}

bool tile_search(const TileChooser *chooser, Finalists *finalists, const Contest *contest,
                 TileChoice *choice, Error *error)
{
    const PassContext *context = contest->context;
    if (!gather_finalists(finalists, contest->kernel, *context, error))
        return false;
    if (!finalists->count)
        return contest->kernel->pin.is_set ? refuse_pin(finalists, contest, error)
                                           : tiling_fail(error);
    double share = choice->cycles > 0 ? sqrt(choice->cycles) / chooser->weight : 0;
    if (!finalists_rank(finalists, contest, fmin(share * chooser->allowance, FIRST_ALLOWANCE),
                        error))
        return false;
    choice->tiling = finalists->items->tiling;
    choice->is_made = true;
    return !context->explanation ||
           explain(choice, finalists->items, finalists->count, contest, error);
}

TileChoice *tile_find_choice(TileChooser *chooser, const Kernel *kernel, Error *error)
{
    Text *key = &chooser->key;
    key->length = 0;
    kernel_add_to_key(key, kernel);
    int64_t known =
        key->failed ? TABLE_MISSING : table_get(&chooser->forms, key->data, key->length);
    if (known != TABLE_MISSING)
        return &chooser->choices.items[known];
    if (!chooser->finalists)
        chooser->finalists = ARENA_NEW(chooser->arena, Finalists, 1);
    if (key->failed || !chooser->finalists ||
        !table_put(&chooser->forms, chooser->arena, key->data, key->length,
                   chooser->choices.count) ||
        !ARRAY_PUSH(chooser->arena, &chooser->choices, (TileChoice){0})) {
        error_no_memory(error);
        return NULL;
    }
    chooser->allowance += FIRST_ALLOWANCE / (double)chooser->choices.count;
    return &chooser->choices.items[chooser->choices.count - 1];
}

bool tile_expect(TileChooser *chooser, const Kernel *kernel, double cycles, Error *error)
{
    TileChoice *choice = tile_find_choice(chooser, kernel, error);
    if (!choice)
        return false;
    chooser->weight += sqrt(choice->cycles + cycles) - sqrt(choice->cycles);
    choice->cycles += cycles;
    return true;
}

double tile_least_cost(TileChooser *chooser, const Kernel *kernel, const PassContext *context,
                       Error *error)
{
    TileChoice *choice = tile_find_choice(chooser, kernel, error);
    if (!choice || choice->cost > 0)
        return choice ? choice->cost : INFINITY;
    Finalists *finalists = chooser->finalists;
    choice->cost = INFINITY;
    if (gather_finalists(finalists, kernel, *context, error)) {
        for (const Finalist *f = finalists->items; f < finalists->items + finalists->count; f++)
            choice->cost = fmin(choice->cost, f->cost);
    }
    return choice->cost;
}

const TileChoice *tile_choose(TileChooser *chooser, const Contest *contest, Error *error)
{
    if (chooser->surveyed)
        return chooser->surveyed++;
    TileChoice *choice = tile_find_choice(chooser, contest->kernel, error);
    /* The run's first kernel is the last to be chosen, so no other of its form is affected. */
    if (choice && contest->meets_warmup)
        *choice = (TileChoice){.cycles = choice->cycles, .cost = choice->cost};
    return choice && (choice->is_made ||
                      tile_search(chooser, chooser->finalists, contest, choice, error))
               ? choice
               : NULL;
}

void tile_chooser_free(TileChooser *chooser)
{
    text_free(&chooser->key);
}
