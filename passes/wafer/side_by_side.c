/* Gives each kernel cores of its own.
 *
 * The mesh is cut into bands, which the kernels fill in their order, eastwards and westwards in
 * turn, so a consumer lies beside its producer. Within a band's height, width is what kernels
 * compete for. Each takes the option with the least cycles^2 + price * width, and the price is the
 * lowest at which all fit. Squaring favours the slowest stages, which set the throughput, and still
 * spends on the others, which add to the latency. Several heights are tried, and for each a few
 * higher prices, which move the turns. */
#include <math.h>

#include "passes/wafer/survey.h"
#include "targets/wafer_cost.h"

enum { MAX_HEIGHTS = 32, PRICES_TRIED = 8 };

typedef struct {
    double cycles; /* 0 for no option */
    int width, height;
    Cut cut;
} Option;

/* Those of one form within one height: ever wider, and ever faster. */
typedef ARRAY(Option) Options;

typedef struct {
    const Survey *survey;
    Allowance allowance;
    int height_count, heights[MAX_HEIGHTS]; /* ascending */
    Options *options;                       /* by form and height */
    Option *best;                           /* by height and width, for the form in hand */
    const Option **chosen;                  /* by form */
    double *remaining;                      /* by site, the cycles from its start to the end */
    Sketch *sketch;
} Planner;

static void list_heights(Planner *p)
{
    int whole = p->survey->mesh.height, descending[MAX_HEIGHTS], count = 0;
    for (int bands = 1; bands <= whole; bands += bands < 4 ? 1 : bands / 3) {
        if (!count || whole / bands < descending[count - 1])
            descending[count++] = whole / bands;
    }
    for (p->height_count = 0; count; p->height_count++)
        p->heights[p->height_count] = descending[--count];
}

static void rank_widths(const Planner *p, const Form *form, Cut cut)
{
    const Sketch *sketch = p->sketch;
    int mesh_width = p->survey->mesh.width;
    /* Too few copies of the result hold up all the stages to its last reader, however quick this
     * one is. */
    double delay = (double)form->copies / sketch->copies;
    double stall = delay > 1 ? delay * p->survey->lane_cycles / (double)survey_cores(p->survey) : 0;
    for (int h = 0; h < p->height_count && (!h || p->heights[h - 1] < sketch->cores); h++) {
        int64_t widths[SKETCH_MAX_WIDTHS];
        for (int i = sketch_widths(sketch, p->heights[h], widths) - 1; i >= 0; i--) {
            if (widths[i] > mesh_width)
                continue;
            double cycles =
                fmax(sketch_cycles(sketch, p->survey->target, widths[i]) * delay, stall);
            Option *best = &p->best[h * mesh_width + widths[i] - 1];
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
    double share = form->lane_cycles / survey->lane_cycles * (double)survey_cores(survey);
    return (int64_t)(least_share * fmin(share, most));
}

static bool list_options(const Planner *p, int index)
{
    const Survey *survey = p->survey;
    const Form *form = survey->forms.items[index];
    int mesh_width = survey->mesh.width;
    int64_t least = least_cores(survey, form);
    memset(p->best, 0, (size_t)(p->height_count * mesh_width) * sizeof *p->best);
    Cut cut = {0};
    do {
        Allowance allowance = p->allowance;
        allowance.forbids_tiles = form_cut_cores(form, cut) < least;
        if (!sketch_fit(p->sketch, form, cut, &allowance))
            continue;
        sketch_estimate(p->sketch, form, survey->target);
        rank_widths(p, form, cut);
    } while (form_next_cut(form, survey_cores(survey), &cut));
    for (int h = 0; h < p->height_count; h++) {
        Options *options = &p->options[index * p->height_count + h];
        for (Option *best = &p->best[h * mesh_width]; best < &p->best[(h + 1) * mesh_width];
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

static double weight_of(const Option *option)
{
    return option->cycles * option->cycles;
}

/* False if some form has no option. */
static bool choose_options(const Planner *p, int h, double price)
{
    for (int f = 0; f < p->survey->forms.count; f++) {
        const Options *options = &p->options[f * p->height_count + h];
        if (!options->count)
            return false;
        const Option *best = options->items;
        for (const Option *option = best + 1; option < options->items + options->count; option++) {
            if (weight_of(best) - weight_of(option) > price * (option->width - best->width))
                best = option;
        }
        p->chosen[f] = best;
    }
    return true;
}

static const Option *option_at(const Planner *p, int site)
{
    return p->chosen[p->survey->sites.items[site].form];
}

/* Whether the chosen options fit. A band is as high as its highest kernel, and the others lie about
 * its middle. One that runs westwards starts below the end of the one before. */
static bool pack(const Planner *p, Tiling *tilings)
{
    const Survey *survey = p->survey;
    int top = 0, x = 0;
    for (int first = 0, end, band = 0; first < survey->sites.count; first = end, band++) {
        int width = 0, height = 0;
        for (end = first;
             end < survey->sites.count && width + option_at(p, end)->width <= survey->mesh.width;
             end++) {
            width += option_at(p, end)->width;
            height = (int)max_i64(height, option_at(p, end)->height);
        }
        x = band % 2 ? (int)max_i64(x, width) : (int)min_i64(x, survey->mesh.width - width);
        for (int s = first; s < end && tilings; s++) {
            const Option *option = option_at(p, s);
            tilings[s].place.x = band % 2 ? x - option->width : x;
            tilings[s].place.y = top + (height - option->height) / 2;
            tilings[s].place.width = option->width;
            x += band % 2 ? -option->width : option->width;
        }
        top += height;
    }
    return top <= survey->mesh.height;
}

/* The lowest price at which the kernels fit bands of a height, or infinity. */
static double find_price(const Planner *p, int h)
{
    double low = 0x1p-4, high = 0x1p120;
    if (!choose_options(p, h, high) || !pack(p, NULL))
        return INFINITY;
    while (high > low * 1.001) {
        double price = sqrt(low * high);
        *(choose_options(p, h, price) && pack(p, NULL) ? &high : &low) = price;
    }
    return high;
}

/* The weight of the chosen options, now that it is known where the bands turn. What is read across
 * a turn has only the columns of its kernel, or of the band's first, to go down. */
static double weigh_packing(const Planner *p)
{
    const double unevenness = 2; /* of the busiest column, against the mean */
    const Survey *survey = p->survey;
    double weight = 0;
    if (!pack(p, NULL))
        return INFINITY;
    for (int s = 0, first = 0, width = 0; s < survey->sites.count;
         width += option_at(p, s++)->width) {
        Option option = *option_at(p, s);
        if (width + option.width > survey->mesh.width) {
            for (; first < s; first++) {
                const Site *site = &survey->sites.items[first];
                int64_t bytes =
                    site->last_reader < s ? 0 : survey_form(survey, first)->result_bytes;
                option.cycles += unevenness * (double)wafer_link_cycles(survey->target, bytes) /
                                 (double)max_i64(option_at(p, first)->width, option.width);
            }
            width = 0;
        }
        weight += weight_of(&option);
    }
    return weight;
}

/* Gives the sites their tilings too. Stages are taken to follow each other in their order. A copy
 * of a result is held from its kernel's start until the last reader has it, which for a reader that
 * goes through tiles is near its end. */
static void estimate_pipeline(const Planner *p, Arrangement *arrangement)
{
    const Survey *survey = p->survey;
    arrangement->latency = arrangement->interval = 0;
    for (int s = survey->sites.count - 1; s >= 0; s--) {
        const Site *site = &survey->sites.items[s];
        const Options *options = &p->options[(site->form + 1) * p->height_count - 1];
        Sketch *sketch = p->sketch;
        sketch_fit(sketch, survey_form(survey, s), option_at(p, s)->cut, &p->allowance);
        sketch_estimate(sketch, survey_form(survey, s), survey->target);
        arrangement->tilings[s] = sketch->tiling;
        double cycles = sketch_cycles(sketch, survey->target, option_at(p, s)->width);
        p->remaining[s] = arrangement->latency += cycles;
        int64_t copies = survey->will_overlap ? allowance_copies(&p->allowance, sketch->bytes,
                                                                 TILE_MAX_PLACED_COPIES)
                                              : 1;
        double held = p->remaining[s] - p->remaining[site->last_reader + 1];
        arrangement->interval = fmax(arrangement->interval, fmax(cycles, held / (double)copies));
        arrangement->least_in_turns += options->items[options->count - 1].cycles;
    }
    arrangement->interval = survey->has_marks ? arrangement->latency : arrangement->interval;
}

static void choose_bands(const Planner *p, Arrangement *arrangement)
{
    double least = INFINITY, best_price = 0;
    int best = -1;
    for (int h = p->height_count - 1; h >= 0; h--) {
        double price = find_price(p, h);
        for (int i = 0; i < PRICES_TRIED && !isinf(price) && choose_options(p, h, price); i++) {
            double weight = weigh_packing(p);
            if (weight < least)
                least = weight, best_price = price, best = h;
            price *= 1.15;
        }
    }
    if (best < 0 || !choose_options(p, best, best_price))
        return;
    estimate_pipeline(p, arrangement);
    pack(p, arrangement->tilings);
}

bool arrange_side_by_side(const Survey *survey, Arrangement *arrangement)
{
    Arena *arena = survey->arena;
    Planner p = {survey, {survey->target, .room_bytes = survey->target->scratchpad.size_bytes}};
    *arrangement = (Arrangement){ARENA_NEW(arena, Tiling, survey->sites.count), INFINITY, INFINITY};
    if (survey->sites.count > survey_cores(survey) ||
        survey->constant_bytes > survey_cores(survey) * p.allowance.room_bytes)
        return true;
    list_heights(&p);
    p.options = ARENA_NEW(arena, Options, survey->forms.count * p.height_count);
    p.best = ARENA_NEW(arena, Option, p.height_count * survey->mesh.width);
    p.chosen = ARENA_NEW(arena, const Option *, survey->forms.count);
    p.remaining = ARENA_NEW(arena, double, survey->sites.count + 1);
    p.sketch = ARENA_NEW(arena, Sketch, 1);
    bool ok = arrangement->tilings && p.options && p.best && p.chosen && p.remaining && p.sketch;
    for (int f = 0; f < survey->forms.count && ok; f++)
        ok = list_options(&p, f);
    if (ok)
        choose_bands(&p, arrangement);
    return ok;
}
