/* Chooses the products that stay wide, so that the outputs' error meets a target.
 *
 * Each product is ranked by the error that it causes when it alone is lowered. A ladder widens them
 * in that order, to 16 bits and on to f32, and bisection finds the lowest rung that meets the
 * target. An input's error is the norm of an output's error over the norm of that
 * output, for the worst output. */
#include <math.h>
#include <stdlib.h>

#include "compiler/calibration.h"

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
    SampleShare share;
    Arena arena;
    const Ranges *ranges;
    int batch_count, output_count;
    Tensor *expected; /* by batch and output */
    ARRAY(const char *) layers;
    Rung *rungs;
    PrecisionOverride *overrides; /* room for the user's, and then one for each layer */
    int widening_count;
    Precision widenings[MAX_WIDENINGS];
} Search;

typedef struct {
    int count;
    double sum, squares, largest;
} Errors;

/* Where an output has the batch as its first size, each row is an input's. */
static double row_error(const Tensor *got, const Tensor *expected, int64_t rows, int64_t row)
{
    enum { CHUNK = 512 };
    bool has_rows = expected->shape.rank && expected->shape.dims[0] == rows;
    int64_t count = shape_elements(&expected->shape) / (has_rows ? rows : 1);
    double noise = 0, signal = 0, values[2][CHUNK];
    for (int64_t first = 0; first < count && dtype_is_float(got->dtype); first += CHUNK) {
        int64_t size = min_i64(CHUNK, count - first), at = first + has_rows * row * count;
        for (int t = 0; t < 2; t++) {
            char *data = (char *)(t ? expected : got)->data + at * dtype_size(got->dtype);
            scalar_apply(SCALAR_CAST, size, (ScalarRow){values[t], DTYPE_F64, 1},
                         &(ScalarRow){data, got->dtype, 1});
        }
        for (int64_t i = 0; i < size; i++) {
            double difference = values[0][i] - values[1][i];
            noise += isfinite(values[1][i]) ? difference * difference : 0;
            signal += isfinite(values[1][i]) ? values[1][i] * values[1][i] : 0;
        }
    }
    return noise == 0 ? 0 : isnan(noise) ? INFINITY : sqrt(noise / signal);
}

static void add_errors(const Search *s, int batch, const Tensor *outputs, Errors *errors)
{
    int64_t rows = s->run->samples.batch_rows;
    int64_t real = min_i64(rows, samples_count_rows(&s->run->samples, s->share) - batch * rows);
    for (int64_t row = 0; row < real; row++) {
        double error = 0;
        for (int o = 0; o < s->output_count; o++)
            error = fmax(error, row_error(&outputs[o], &s->expected[batch * s->output_count + o],
                                          rows, row));
        *errors = (Errors){errors->count + 1, errors->sum + error, errors->squares + error * error,
                           fmax(errors->largest, error)};
    }
}

static IrGraph *lowered_graph(const Search *s, int override_count)
{
    Error *error = s->run->error;
    PassContext context = *s->run->context;
    context.precision.overrides = s->overrides;
    context.precision.override_count = override_count;
    context.ranges = s->ranges;
    context.explanation = NULL;
    IrModule module = {evaluator_copy(s->run->graph, error)};
    if (module.graph && pass_quantize(&module, &context, error) &&
        pass_precision(&module, &context, error) && evaluator_settle_constants(module.graph, error))
        return module.graph;
    ir_graph_destroy(module.graph);
    return NULL;
}

static Errors try_overrides(Search *s, int override_count, int batch_count)
{
    Errors errors = {0};
    IrGraph *graph = error_failed(s->run->error) ? NULL : lowered_graph(s, override_count);
    IrHooks hooks = evaluator_hooks(s->run->host);
    Tensor *outputs = s->expected + (ptrdiff_t)s->batch_count * s->output_count;
    for (int i = 0; graph && i < batch_count; i++) {
        if (!calibration_run_batch(s->run, graph, &hooks, s->share, i, outputs))
            break;
        add_errors(s, i, outputs, &errors);
        for (int o = 0; o < s->output_count; o++)
            free(outputs[o].data);
    }
    ir_graph_destroy(graph);
    return errors;
}

/* What the error of another input should stay below: three standard deviations above the mean, and
 * more where few samples leave both in doubt. Clipping gives errors a long tail, so it is also
 * twice as far above the mean as the worst sample is. */
static double bound_of(Errors errors)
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

static bool find_expected(Search *s)
{
    IrHooks hooks = evaluator_hooks(s->run->host);
    int count = samples_count_batches(&s->run->samples, s->share);
    s->expected = ARENA_NEW(&s->arena, Tensor, (count + 1) * s->output_count);
    bool ok = s->expected || error_no_memory(s->run->error), has_floats = false;
    while (ok && s->batch_count < count) {
        ok = calibration_run_batch(s->run, s->run->graph, &hooks, s->share, s->batch_count,
                                   s->expected + (ptrdiff_t)s->batch_count * s->output_count);
        s->batch_count += ok;
    }
    for (int o = 0; ok && o < s->output_count; o++)
        has_floats |= dtype_is_float(s->expected[o].dtype);
    return ok && (has_floats ||
                  error_set(s->run->error, ERROR_INPUT,
                            "--max-error measures float outputs, and the model has none; cut it "
                            "with --outputs at its logits"));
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
    int batches = (int)min_i64(ceil_div(RANKED_ROWS, s->run->samples.batch_rows), s->batch_count);
    for (int l = 0; l < s->layers.count; l++) {
        Precision precision = l == rung.layer ? s->widenings[0] : PRECISION_F32;
        if (l != rung.layer || rung.widening)
            s->overrides[count++] = (PrecisionOverride){s->layers.items[l], precision};
    }
    return try_overrides(s, count, batches).squares;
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
    return bound_of(try_overrides(s, climb_to(s, rung), s->batch_count));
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

    ok = ok && !note.failed && (calibration->note = arena_string(arena, note.data));
    text_free(&note);
    return ok || error_no_memory(s->run->error);
}

bool calibration_meet_error(CalibrationRun *run, SampleShare share, Calibration *calibration)
{
    Search s = {run, share, .ranges = &calibration->ranges,
                .output_count = run->graph->outputs.count};
    Precision usual = run->context->precision.usual;
    Precision companion = precision_companion(run->context->target);
    bool has_floats = pass_has_floats(run->context);
    if (precision_info[usual].kind != PRECISION_ROUNDED && usual != PRECISION_INT16 &&
        companion != PRECISION_F32)
        s.widenings[s.widening_count++] = companion;
    if (has_floats)
        s.widenings[s.widening_count++] = PRECISION_F32;
    if ((find_layers(&s) || error_no_memory(run->error)) && find_expected(&s)) {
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
    for (int i = 0; i < s.batch_count * s.output_count; i++)
        free(s.expected[i].data);
    arena_free(&s.arena);
    return !error_failed(run->error);
}
