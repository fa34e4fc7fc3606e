/* Chooses the products that stay wide, so that the outputs' error meets a target.
 *
 * Each product is ranked by the error that it causes when it alone is lowered. A ladder widens them
 * in that order, to 16 bits and on to f32, and bisection finds the lowest rung that meets the
 * target. */
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "compiler/calibration_trial.h"

/* Ranking runs the graph once for each product, so it takes few samples. Only the most sensitive
 * are also tried at 16 bits; the others go on to f32 last. */
enum { RANKED_ROWS = 4, RANKED_TWICE = 8, MAX_WIDENINGS = 2 };

/* Gives one layer the next wider format. */
typedef struct {
    int layer, widening;
    double error; /* that it causes before */
} Rung;

typedef struct {
    CalibrationRun *run;
    Trials trials;
    Arena arena;
    ARRAY(const char *) layers;
    Rung *rungs;
    PrecisionOverride *overrides; /* room for the user's, and then one for each layer */
    int widening_count;
    Precision widenings[MAX_WIDENINGS];
} Search;

static PrecisionRequest with_overrides(const Search *s, int count)
{
    PrecisionRequest request = s->run->context->precision;
    request.overrides = s->overrides, request.override_count = count;
    return request;
}

/* What the error of another input should stay below: three standard deviations above the mean, and
 * more where few samples leave both in doubt. Clipping gives errors a long tail, so it is also
 * twice as far above the mean as the worst sample is. */
static double bound_of(TrialErrors errors)
{
    double count = errors.count, mean = errors.sum / count;
    double deviation = sqrt(fmax(errors.squares - count * mean * mean, 0) / (count - 1));
    return mean + fmax(2 * (errors.largest - mean), 3 * deviation * (1 + 2 / sqrt(count)));
}

/* The products that the user has given a format of their own keep it. */
static bool find_layers(Search *s)
{
    const IrGraph *graph = s->run->graph;
    const PrecisionRequest *request = &s->run->context->precision;
    Table seen = {0};
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        const char *label = ir_node_label(node);
        if (precision_is_candidate(graph, node) && !precision_override(request, node) &&
            table_get_name(&seen, label) == TABLE_MISSING &&
            !(table_put_name(&seen, &s->arena, label, v) &&
              ARRAY_PUSH(&s->arena, &s->layers, label)))
            return false;
    }
    s->overrides =
        ARENA_NEW(&s->arena, PrecisionOverride, request->override_count + s->layers.count);
    if (s->overrides && request->override_count)
        memcpy(s->overrides, request->overrides,
               (size_t)request->override_count * sizeof *s->overrides);
    s->rungs = ARENA_NEW(&s->arena, Rung, MAX_WIDENINGS * s->layers.count);
    for (int r = 0; s->rungs && r < MAX_WIDENINGS * s->layers.count; r++)
        s->rungs[r] = (Rung){r % s->layers.count, r / s->layers.count};
    return s->overrides && s->rungs;
}

static int most_sensitive_first(const void *first, const void *second)
{
    const Rung *a = first, *b = second;
    if (a->error != b->error)
        return a->error < b->error ? 1 : -1;
    return a->widening != b->widening ? a->widening - b->widening : a->layer - b->layer;
}

/* With all other layers in f32. */
static double error_before(Search *s, Rung rung)
{
    int count = s->run->context->precision.override_count;
    for (int l = 0; l < s->layers.count; l++) {
        Precision precision = l == rung.layer ? s->widenings[0] : PRECISION_F32;
        if (l != rung.layer || rung.widening)
            s->overrides[count++] = (PrecisionOverride){s->layers.items[l], precision};
    }
    return trials_measure(&s->trials, with_overrides(s, count), TRIAL_PRODUCTS, RANKED_ROWS)
        .squares;
}

static void rank_layers(Search *s)
{
    const double untried_share = 0x1p-100;
    int count = s->layers.count;
    for (int l = 0; l < count; l++) {
        calibration_report(s->run, "rank layers", (double)l / count);
        s->rungs[l].error = error_before(s, s->rungs[l]);
    }
    qsort(s->rungs, (size_t)count, sizeof(Rung), most_sensitive_first);
    for (int r = 0; r < count && s->widening_count > 1; r++) {
        Rung next = {s->rungs[r].layer, 1, s->rungs[r].error};
        next.error =
            r < RANKED_TWICE ? fmin(error_before(s, next), next.error) : next.error * untried_share;
        s->rungs[count + r] = next;
    }
    qsort(s->rungs, (size_t)count * (size_t)s->widening_count, sizeof(Rung), most_sensitive_first);
}

/* Sets the overrides of the rungs below one, and returns how many there are. */
static int climb_to(Search *s, int top)
{
    int own = s->run->context->precision.override_count, count = own;
    for (const Rung *rung = s->rungs; rung < s->rungs + top; rung++) {
        int at = rung->widening ? own : count++;
        while (rung->widening && s->overrides[at].node != s->layers.items[rung->layer])
            at++;
        s->overrides[at] =
            (PrecisionOverride){s->layers.items[rung->layer], s->widenings[rung->widening]};
    }
    return count;
}

static double bound_at(Search *s, int rung)
{
    PrecisionRequest request = with_overrides(s, climb_to(s, rung));
    return bound_of(trials_measure(&s->trials, request, TRIAL_MACHINE, INT_MAX));
}

/* Returns the rung, or -1 if even the top does not do. */
static int find_rung(Search *s, double *bound)
{
    double target = s->run->options->max_error;
    int low = 0, high = s->widening_count * s->layers.count;
    if ((*bound = bound_at(s, low)) <= target)
        return low;
    if (!((*bound = bound_at(s, high)) <= target))
        return -1;
    rank_layers(s);
    for (int span = high; high - low > 1;) {
        calibration_report(s->run, "widen layers", 1 - sqrt((double)(high - low) / span));
        int middle = (low + high) / 2;
        double found = bound_at(s, middle);
        *(found <= target ? &high : &low) = middle;
        *bound = found <= target ? found : *bound;
    }
    return high;
}

static bool record(Search *s, int rung, double bound, Calibration *calibration)
{
    Arena *arena = &calibration->ranges.arena;
    int own = s->run->context->precision.override_count, count = climb_to(s, rung);
    Text note = {0};
    text_format(&note, "for an error of at most %.3g on new inputs, %d of %d layers are widened",
                bound, count - own, s->layers.count);
    bool ok = true;
    for (int i = 0; i < count && ok; i++) {
        PrecisionOverride override = s->overrides[i];
        ok = (override.node = arena_string(arena, override.node)) &&
             ARRAY_PUSH(arena, &calibration->overrides, override);
        if (ok && i >= own) {
            text_add(&note, i == own ? ": " : ", ");
            text_quote(&note, override.node);
            text_format(&note, " to %s", precision_info[override.precision].name);
        }
    }

    return calibration_add_note(calibration, &note, s->run->error) &&
           (ok || error_no_memory(s->run->error));
}

static bool has_float_output(const CalibrationRun *run)
{
    const IrGraph *graph = run->graph;
    for (int o = 0; o < graph->outputs.count; o++) {
        if (dtype_is_float(ir_graph_node(graph, graph->outputs.items[o].value)->type.dtype))
            return true;
    }
    return error_set(run->error, ERROR_INPUT,
                     "--max-error measures float outputs, and the model has none; cut it with "
                     "--outputs at its logits");
}

bool calibration_meet_error(CalibrationRun *run, SampleShare share, Calibration *calibration)
{
    Search s = {run};
    Precision usual = run->context->precision.usual;
    Precision companion = precision_companion(run->context->target);
    bool has_floats = pass_has_floats(run->context);
    if (precision_info[usual].kind != PRECISION_ROUNDED && usual != PRECISION_INT16 &&
        companion != PRECISION_F32)
        s.widenings[s.widening_count++] = companion;
    if (has_floats)
        s.widenings[s.widening_count++] = PRECISION_F32;
    if ((find_layers(&s) || error_no_memory(run->error)) && has_float_output(run) &&
        trials_start(&s.trials, run, share, &calibration->ranges, INT_MAX)) {
        double bound;
        int rung = find_rung(&s, &bound);
        if (rung < 0)
            error_set(run->error, ERROR_UNSUPPORTED,
                      "--max-error %g cannot be met: with every layer as wide as %s, the error "
                      "may reach %.3g",
                      run->options->max_error,
                      has_floats ? "its --precision allows" : "the machine allows", bound);
        if (!error_failed(run->error))
            record(&s, rung, bound, calibration);
    }
    trials_free(&s.trials);
    arena_free(&s.arena);
    return !error_failed(run->error);
}
