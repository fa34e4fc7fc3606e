#include "compiler/calibration.h"

#include <stdlib.h>
#include <strings.h>

#include "compiler/calibration_trial.h"
#include "compiler/ranges_file.h"
#include "ir/ports.h"
#include "passes/rewrite.h"

static bool parse_percentile(const char *text, double *percentile)
{
    Scalar number;
    size_t length = strlen(text);
    if (!scalar_parse(DTYPE_F64, text, length - (length && text[length - 1] == '%'), &number))
        return false;
    *percentile = scalar_to_double(number);
    return *percentile > 50 && *percentile <= 100;
}

bool calibration_find_method(const char *name, CalibrationOptions *options, Error *error)
{
    static const struct {
        const char *name;
        RangeMethod method;
    } methods[] = {{"minmax", RANGE_MIN_MAX},
                   {"min-max", RANGE_MIN_MAX},
                   {"percentile", RANGE_PERCENTILE},
                   {"mse", RANGE_MSE}};
    size_t length = strcspn(name, "=:");
    for (int i = 0; i < COUNT_OF(methods); i++) {
        double percentile = 0;
        if (strlen(methods[i].name) == length && strncasecmp(name, methods[i].name, length) == 0 &&
            (!name[length] || (methods[i].method == RANGE_PERCENTILE &&
                               parse_percentile(name + length + 1, &percentile)))) {
            options->method = methods[i].method, options->percentile = percentile;
            return true;
        }
    }
    Text shown = {0};
    text_quote(&shown, name);
    error_set(error, ERROR_INPUT,
              "%s is no method for ranges; these are: minmax, mse, percentile, and percentile=P "
              "for a P above 50 and up to 100",
              text_string(&shown));
    text_free(&shown);
    return false;
}

bool calibration_check(const CalibrationOptions *options, const PrecisionRequest *request,
                       Error *error)
{
    const char *problem = NULL;
    if (options->max_error > 0 && !options->samples)
        problem = "--max-error needs sample inputs to measure the error on; add --calibrate DIR";
    else if (options->max_error > 0 && request->usual == PRECISION_F32)
        problem = "--max-error needs a format to start from, such as --precision int8";
    else if (options->method && !options->samples)
        problem = "--range-method needs sample inputs; add --calibrate DIR";
    else if (options->method && options->ranges)
        problem = "--range-method would do nothing, since --ranges gives the ranges";
    else if (options->saved_ranges && !options->samples)
        problem = "--save-ranges needs sample inputs; add --calibrate DIR";
    else if (options->samples && options->ranges && !(options->max_error > 0))
        problem = "--calibrate and --ranges both give the ranges; keep one";
    return !problem || error_set(error, ERROR_INPUT, "%s", problem);
}

/* Leaves of each output only what counts. */
static void cut_outputs(const CalibrationRun *run, Tensor *outputs)
{
    for (int o = 0; o < run->original->outputs.count && run->samples.has_lengths; o++) {
        const IrPort *port = ir_port(run->original, run->original->outputs.items[o].name, true);
        Shape room = outputs[o].shape;
        outputs[o].shape = lengths_shape(&room, port->lengths, run->samples.lengths);
        lengths_collect(&outputs[o], outputs[o].data, &room);
    }
}

bool calibration_run_batch(CalibrationRun *run, const IrGraph *graph, const IrHooks *hooks,
                           SampleShare share, int index, Tensor *outputs)
{
    if (!monitor_check(run->context->monitor, run->error))
        return false;
    const char *file = samples_make_batch(&run->samples, share, index);
    if (!ir_interpret_module(&(IrModule){(IrGraph *)graph}, run->samples.batch, outputs, hooks,
                             run->error))
        return error_prefix(run->error,
                            run->samples.batch_rows > 1 ? "in the batch that starts in %s" : "%s",
                            file);
    cut_outputs(run, outputs);
    return true;
}

/* The error is measured on samples that the ranges have not seen, as later inputs will not be. */
static bool learn(CalibrationRun *run, Calibration *calibration)
{
    const CalibrationOptions *options = run->options;
    int shares = options->max_error > 0 && !options->ranges ? 2 : 1;
    if (options->max_error > 0 && run->samples.rows.count < 2 * shares)
        return error_set(run->error, ERROR_INPUT,
                         "%s holds %d sample%s, but --max-error needs at least %d",
                         options->samples, run->samples.rows.count,
                         run->samples.rows.count == 1 ? "" : "s", 2 * shares);
    if (!options->ranges) {
        calibration->ranges.source = options->samples;
        if (!calibration_measure_ranges(run, (SampleShare){0, shares}, &calibration->ranges))
            return false;
    }
    return !(options->max_error > 0) ||
           (ranges_attach(&calibration->ranges, run->graph, run->error) &&
            calibration_meet_error(run, (SampleShare){shares - 1, shares}, calibration));
}

/* Fixed point has one step for a tensor and tables of one size, which do not suit every model.
 * Only running it tells. */
static bool check_fixed_point(CalibrationRun *run, Calibration *calibration)
{
    enum { ROWS = 4, GROWTH = 2 };
    const double negligible = 0.01;
    if (pass_has_floats(run->context) || run->options->max_error > 0)
        return true;
    calibration_report(run, "try fixed point", 0);
    Trials trials = {0};
    double errors[] = {[TRIAL_PRODUCTS] = 0, [TRIAL_MACHINE] = 0};
    if (ranges_attach(&calibration->ranges, run->graph, run->error) &&
        trials_start(&trials, run, (SampleShare){0, 1}, &calibration->ranges, ROWS)) {
        for (TrialDepth depth = TRIAL_PRODUCTS; depth <= TRIAL_MACHINE; depth++)
            errors[depth] = trials_measure(&trials, run->context->precision, depth, ROWS).largest;
    }
    trials_free(&trials);
    if (error_failed(run->error) ||
        !(errors[TRIAL_MACHINE] > GROWTH * errors[TRIAL_PRODUCTS] + negligible))
        return !error_failed(run->error);
    Text note = {0};
    text_format(&note,
                "on the first samples, fixed point raises the outputs' error from %.2g to %.2g; "
                "kiln verify --layers shows where",
                errors[TRIAL_PRODUCTS], errors[TRIAL_MACHINE]);
    return calibration_add_note(calibration, &note, run->error);
}

static bool note_misfit(const CalibrationRun *run, Calibration *calibration)
{
    const Samples *samples = &run->samples;
    if (!samples->misfit_file)
        return true;
    Text note = {0};
    text_quote(&note, samples->misfit_file);
    text_format(&note, " has an array of %s", dtype_name(samples->misfit.dtype));
    shape_print(&note, &samples->misfit.shape);
    text_add(&note, " that is no sample of the inputs, so calibration leaves it out");
    return calibration_add_note(calibration, &note, run->error);
}

static bool copy_graph(CalibrationRun *run)
{
    if (!(run->graph = evaluator_copy(run->original, run->error)))
        return false;
    run->graph->length_values = run->samples.has_lengths ? run->samples.lengths : NULL;
    return evaluator_settle_constants(run->graph, run->error);
}

static bool settle(Calibration *calibration, CalibrationRun *run)
{
    const IrGraph *graph = run->original;
    const CalibrationOptions *options = run->options;
    Error *error = run->error;
    if (options->ranges && !ranges_file_read(&calibration->ranges, options->ranges, error))
        return false;
    if (!options->samples)
        return options->ranges || !options->may_assume ||
               ranges_assume(&calibration->ranges, graph, error);
    calibration_report(run, "calibrate", 0);
    return samples_read(&run->samples, options->samples, graph, error) &&
           note_misfit(run, calibration) &&
           (run->host = host_create(run->context->threads, getenv("KILN_SIMD"), error)) &&
           copy_graph(run) && learn(run, calibration) &&
           (!options->saved_ranges ||
            ranges_file_write(&calibration->ranges, options->saved_ranges, error)) &&
           check_fixed_point(run, calibration);
}

static bool has_use(const CalibrationOptions *options, const PassContext *context)
{
    return options->samples || options->ranges ||
           (options->may_assume && (precision_mentions(&context->precision, PRECISION_INT8) ||
                                    precision_mentions(&context->precision, PRECISION_INT16) ||
                                    !pass_has_floats(context)));
}

static bool keep_entry(Calibration *calibration, const IrGraph *graph, Error *error)
{
    return !graph->name ||
           (calibration->entry = arena_string(&calibration->ranges.arena, graph->name)) ||
           error_no_memory(error);
}

/* A decoder's entries have the same ranges, so that they can share the weights. */
static bool attach(const Calibration *calibration, const CalibrationOptions *options,
                   IrGraph *graph, Error *error)
{
    const Ranges *ranges = &calibration->ranges;
    if (calibration->entry && graph->name && strcmp(calibration->entry, graph->name) != 0 &&
        !ranges->are_assumed)
        return ranges_attach_to_other_entry(ranges, graph, error);
    return ranges_attach(ranges, graph, error) &&
           (!options->ranges || ranges_check(ranges, graph, error));
}

bool calibration_apply(Calibration *calibration, const CalibrationOptions *options, IrGraph *graph,
                       PassContext *context, Error *error)
{
    if (!has_use(options, context))
        return true;
    if (!rewrite_drop_dead(graph, true, error))
        return false;
    if (!calibration->is_settled) {
        CalibrationRun run = {options, context, graph, .error = error};
        calibration->is_settled =
            settle(calibration, &run) && keep_entry(calibration, graph, error);
        ir_graph_destroy(run.graph);
        if (run.host)
            host_destroy(run.host);
        arena_free(&run.samples.arena);
    }
    if (!calibration->is_settled) {
        calibration_free(calibration);
        return false;
    }
    context->ranges = &calibration->ranges;
    if (calibration->overrides.count) {
        context->precision.overrides = calibration->overrides.items;
        context->precision.override_count = calibration->overrides.count;
    }
    for (int i = 0; i < calibration->notes.count; i++)
        ir_note(&(IrBuilder){graph, error}, "%s", calibration->notes.items[i]);
    if (!precision_is_lowered(&context->precision) && pass_has_floats(context) &&
        !options->saved_ranges)
        ir_note(&(IrBuilder){graph, error}, "ranges do nothing without a --precision such as int8");
    return !error_failed(error) && attach(calibration, options, graph, error);
}

bool calibration_add_note(Calibration *calibration, Text *note, Error *error)
{
    Arena *arena = &calibration->ranges.arena;
    const char *kept = text_keep(note, arena);
    return (kept && ARRAY_PUSH(arena, &calibration->notes, kept)) || error_no_memory(error);
}

void calibration_free(Calibration *calibration)
{
    arena_free(&calibration->ranges.arena);
    *calibration = (Calibration){0};
}
