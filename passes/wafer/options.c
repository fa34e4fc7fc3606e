/* Estimates every cut of every form in bands of each height, and keeps the fastest of each width.
 */
#include "passes/wafer/options.h"

#include <math.h>

static void list_heights(Catalogue *c)
{
    int whole = c->survey->mesh.height, descending[MAX_HEIGHTS], count = 0;
    for (int bands = 1; bands <= whole; bands += bands < 4 ? 1 : bands / 3) {
        if (!count || whole / bands < descending[count - 1])
            descending[count++] = whole / bands;
    }
    for (c->height_count = 0; count; c->height_count++)
        c->heights[c->height_count] = descending[--count];
}

static void rank_widths(const Catalogue *c, const Form *form, const Sketch *sketch, Cut cut,
                        Option *fastest)
{
    int mesh_width = c->survey->mesh.width;
    /* Too few copies of the result hold up all the stages to its last reader, however quick this
     * one is. */
    double delay = (double)form->copies / sketch->copies;
    double stall = delay > 1 ? delay * c->survey->work_cycles / (double)survey_cores(c->survey) : 0;
    double least = max_f64(sketch->core_cycles * delay, stall);
    for (int h = 0; h < c->height_count && (!h || c->heights[h - 1] < sketch->cores); h++) {
        int64_t widths[SKETCH_MAX_WIDTHS];
        for (int i = sketch_widths(sketch, c->heights[h], widths) - 1; i >= 0; i--) {
            if (widths[i] > mesh_width)
                continue;
            Option *best = &fastest[h * mesh_width + widths[i] - 1];
            if (best->cycles && best->cycles <= least)
                continue;
            double cycles =
                max_f64(sketch_cycles(sketch, c->survey->target, widths[i]) * delay, stall);
            if (!best->cycles || cycles < best->cycles)
                *best =
                    (Option){cycles, (int)widths[i], (int)ceil_div(sketch->cores, widths[i]), cut};
        }
    }
}

/* A kernel with far less than its share of the cores would be the slowest by far. */
static int64_t least_cores(const Survey *survey, const Form *form)
{
    const double least_share = 0.125;
    double most = 1;
    for (int role = 0; role < ROLE_COUNT; role++)
        most *= (double)form->ladders[role].items[form->ladders[role].count - 1].cores;
    double share = form->work_cycles / survey->work_cycles * (double)survey_cores(survey);
    return (int64_t)(least_share * min_f64(share, most));
}

/* `fastest` is room for an option of each height and width. */
static bool list_options(const Catalogue *c, int index, Sketch *sketch, Option *fastest)
{
    const Survey *survey = c->survey;
    const Form *form = survey->forms.items[index];
    int mesh_width = survey->mesh.width;
    int64_t least = least_cores(survey, form);
    memset(fastest, 0, (size_t)(c->height_count * mesh_width) * sizeof *fastest);
    Cut cut = {0};
    do {
        Allowance allowance = c->allowance;
        allowance.forbids_tiles = form_cut_cores(form, cut) < least;
        if (!sketch_fit(sketch, form, cut, &allowance))
            continue;
        sketch_estimate(sketch, form, survey->target);
        rank_widths(c, form, sketch, cut, fastest);
    } while (form_next_cut(form, survey_cores(survey), &cut));
    for (int h = 0; h < c->height_count; h++) {
        Options *options = catalogue_options(c, index, h);
        for (Option *best = &fastest[h * mesh_width]; best < &fastest[(h + 1) * mesh_width];
             best++) {
            const Option *lower = h ? best - mesh_width : best;
            if (lower->cycles && (!best->cycles || lower->cycles <= best->cycles))
                *best = *lower;
            if (best->cycles &&
                (!options->count || best->cycles < options->items[options->count - 1].cycles) &&
                !ARRAY_PUSH(survey->arena, options, *best))
                return false;
        }
    }
    return true;
}

bool catalogue_build(Catalogue *c, const Survey *survey)
{
    Arena *arena = survey->arena;
    *c = (Catalogue){survey, {survey->target, .room_bytes = survey->target->scratchpad.size_bytes}};
    list_heights(c);
    Option *fastest = ARENA_NEW(arena, Option, c->height_count * survey->mesh.width);
    Sketch *sketch = ARENA_NEW(arena, Sketch, 1);
    c->options = ARENA_NEW(arena, Options, survey->forms.count * c->height_count);
    bool ok = c->options && fastest && sketch;
    for (int f = 0; f < survey->forms.count && ok; f++)
        ok = list_options(c, f, sketch, fastest);
    return ok;
}
