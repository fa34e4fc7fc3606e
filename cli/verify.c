/* kiln verify */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/compile_options.h"
#include "cli/layers.h"
#include "cli/report.h"
#include "cli/runner.h"
#include "cli/source.h"
#include "cli/speedup.h"

/* The program and the imitation of its precision each draw one sample of the rounding errors. */
enum { ROUNDING_MARGIN = 4 };

typedef struct {
    double coarseness;
    double rounding_error; /* the largest that the imitation has in this output */
} Tolerance;

static bool report_comparison(Invocation *call, json_t *array, const char *name, const Tensor *got,
                              const Tensor *expected, Tolerance tolerance)
{
    Comparison comparison = compare_with_slack(got, expected, tolerance.coarseness,
                                               ROUNDING_MARGIN * tolerance.rounding_error);
    json_t *object = report_tensor(&call->text, comparison.mismatches ? "DIFFERS" : "matches", name,
                                   got->dtype, &got->shape);
    if (comparison.nonfinite_mismatches)
        text_format(&call->text, "  %" PRId64 " NaN or infinite on one side only",
                    comparison.nonfinite_mismatches);
    else
        text_format(&call->text, "  largest error %.3g", comparison.largest_error);
    text_format(&call->text, ", largest value %.3g", comparison.largest_value);
    if (tolerance.rounding_error > 0)
        text_format(&call->text, ", rounding alone gives %.3g", tolerance.rounding_error);
    Likeness likeness = compare_likeness(got, expected);
    report_likeness(object, likeness);
    if (likeness.noise > 0 && isfinite(likeness.noise))
        text_format(&call->text, "\n            SQNR %.1f dB, cosine %.6f",
                    compare_sqnr_db(likeness.noise), likeness.cosine);
    text_add(&call->text, "\n");
    if (ROUNDING_MARGIN * tolerance.rounding_error > comparison.largest_value / 4)
        call_say(
            call, "note",
            "at this precision rounding alone moves an output so far that a match says little");
    if (comparison.mismatches) {
        text_format(&call->text, "            %" PRId64 " elements differ; element %" PRId64 " is ",
                    comparison.mismatches, comparison.first_mismatch);
        scalar_print(&call->text, scalar_load(got->dtype, got->data, comparison.first_mismatch));
        text_add(&call->text, ", expected ");
        scalar_print(&call->text,
                     scalar_load(got->dtype, expected->data, comparison.first_mismatch));
        text_add(&call->text, "\n");
    }
    report_set(object, "mismatch_count", json_integer(comparison.mismatches));
    report_set(object, "nonfinite_mismatch_count", json_integer(comparison.nonfinite_mismatches));
    report_set(object, "largest_error",
               report_real(comparison.nonfinite_mismatches ? NAN : comparison.largest_error));
    report_set(object, "largest_value", report_real(comparison.largest_value));
    report_set(object, "rounding_error", report_real(tolerance.rounding_error));
    report_append(array, object);
    return comparison.mismatches == 0;
}

/* How far a precision moves the outputs depends on the model and its inputs, so the interpreter
 * tries it. That changes the module. */
static bool find_tolerances(Invocation *call, const Runner *runner, const CompileOptions *options,
                            const Tensor *expected, Tolerance *tolerances)
{
    bool is_lowered = precision_is_lowered(&options->precision) && !call->module.tiles;
    if (is_lowered && !compile_imitate_precision(&call->module, options, &call->error))
        return false;
    /* The tables of a machine without floats are about as fine as f16. */
    double coarseness =
        fmax(compare_coarseness(&call->module),
             target_has_floats(options->target) ? 0 : compare_format_coarseness(DTYPE_F16));
    for (int i = 0; i < runner->output_count; i++)
        tolerances[i] = (Tolerance){coarseness};
    if (!is_lowered)
        return true;
    Tensor *rounded = ARENA_NEW(&call->arena, Tensor, runner->output_count);
    if (!runner_interpret(call, runner, options, (IrHooks){0}, rounded))
        return false;
    for (int i = 0; i < runner->output_count; i++) {
        if (dtype_is_float(rounded[i].dtype))
            tolerances[i].rounding_error =
                compare_tensors(&rounded[i], &expected[i], 0).largest_error;
        free(rounded[i].data);
    }
    return true;
}

static bool compare_outputs(Invocation *call, const Runner *runner, const CompileOptions *options,
                            const Tensor *expected, int *differing)
{
    Tolerance *tolerances = ARENA_NEW(&call->arena, Tolerance, runner->output_count);
    if (!tolerances)
        return error_no_memory(&call->error);
    if (!find_tolerances(call, runner, options, expected, tolerances))
        return false;
    json_t *array = report_array(call->json, "outputs");
    for (int i = 0; i < runner->output_count; i++) {
        Tensor got;
        api_private_tensor(&runner->outputs[i], &got, &call->error);
        *differing +=
            !report_comparison(call, array, kiln_program_output(call->program, NULL, i, NULL), &got,
                               &expected[i], tolerances[i]);
    }
    report_set(call->json, "matches", json_boolean(*differing == 0));
    return true;
}

/* The interpreter takes the model as it was read, before any pass, and so at its own precision. */
static bool verify(Invocation *call)
{
    if (source_is_program(call->operand))
        return call_bad_usage(call, "verify needs the model, but %s is a compiled program",
                              call->operand);
    Runner runner;
    bool may_invent = call_option(call, OPTION_RANDOM_INPUTS) || !call_option(call, OPTION_INPUT);
    if (!runner_start(call, &runner, may_invent, true))
        return false;
    progress_update(&call->progress, "run", 0);
    Tensor *expected = ARENA_NEW(&call->arena, Tensor, runner.output_count);
    CompileOptions options;
    if (!runner_run(call, &runner) || !options_resolve(call, &options) ||
        !compile_read(&call->module, call->operand, &options.bindings, &call->error) ||
        !runner_interpret(call, &runner, &options, (IrHooks){0}, expected))
        return false;
    int differing = 0;
    bool ok = compare_outputs(call, &runner, &options, expected, &differing);
    for (int i = 0; i < runner.output_count; i++)
        free(expected[i].data);
    if (!ok || !speedup_report(call, options) ||
        (call_option(call, OPTION_LAYERS) && !layers_report(call, &runner, options)))
        return false;
    return differing == 0 || error_set(&call->error, ERROR_EXECUTION,
                                       "%s: %d of %d outputs differ from the interpreter's",
                                       call->operand, differing, runner.own_count);
}

const Command command_verify = {
    "verify",
    "MODEL",
    "Compare a compiled model's outputs with the interpreter's.",
    "The program runs as under `run --check`. Without -i the inputs are made up.",
    WITH_COMPILING | WITH(INPUT) | WITH(RANDOM_INPUTS) | WITH(SEED) | WITH(THREADS) |
        WITH(MAX_STEPS) | WITH(LAYERS) | WITH(LENGTH),
    verify};
