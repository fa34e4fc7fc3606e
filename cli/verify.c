/* kiln verify */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "cli/report.h"
#include "cli/runner.h"
#include "cli/source.h"
#include "ir/compare.h"
#include "ir/interpreter.h"
#include "passes/precision.h"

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
    text_format(&call->text, "  largest error %.3g, largest value %.3g", comparison.largest_error,
                comparison.largest_value);
    if (tolerance.rounding_error > 0)
        text_format(&call->text, ", rounding alone gives %.3g", tolerance.rounding_error);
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
    report_set(object, "mismatches", json_integer(comparison.mismatches));
    report_set(object, "largest_error", report_real(comparison.largest_error));
    report_set(object, "largest_value", report_real(comparison.largest_value));
    report_set(object, "rounding_error", report_real(tolerance.rounding_error));
    report_append(array, object);
    return comparison.mismatches == 0;
}

static bool interpret(Invocation *call, const Runner *runner, Tensor *outputs)
{
    Tensor *inputs = ARENA_NEW(&call->arena, Tensor, runner->input_count);
    bool ok = (inputs && outputs) || error_no_memory(&call->error);
    for (int i = 0; i < runner->input_count && ok; i++)
        ok = api_private_tensor(&runner->inputs[i], &inputs[i], &call->error);
    progress_update(&call->progress, "interpret", 0);
    return ok &&
           (call->module.tiles ? tile_interpret(&call->module, inputs, outputs, &call->error)
                               : ir_interpret(call->module.graph, inputs, outputs, &call->error));
}

/* How far a precision moves the outputs depends on the model and its inputs, so the interpreter
 * tries it. That changes the module. */
static bool find_tolerances(Invocation *call, const Runner *runner, DType precision,
                            const Tensor *expected, Tolerance *tolerances)
{
    double coarseness =
        fmax(compare_coarseness(&call->module), compare_format_coarseness(precision));
    for (int i = 0; i < runner->output_count; i++)
        tolerances[i] = (Tolerance){coarseness};
    if (!precision || call->module.tiles)
        return true;
    Tensor *rounded = ARENA_NEW(&call->arena, Tensor, runner->output_count);
    if (!precision_imitate(call->module.graph, precision, &call->error) ||
        !interpret(call, runner, rounded))
        return false;
    for (int i = 0; i < runner->output_count; i++) {
        if (dtype_is_float(rounded[i].dtype))
            tolerances[i].rounding_error =
                compare_tensors(&rounded[i], &expected[i], 0).largest_error;
        free(rounded[i].data);
    }
    return true;
}

static bool compare_outputs(Invocation *call, const Runner *runner, DType precision,
                            const Tensor *expected)
{
    Tolerance *tolerances = ARENA_NEW(&call->arena, Tolerance, runner->output_count);
    if (!tolerances)
        return error_no_memory(&call->error);
    if (!find_tolerances(call, runner, precision, expected, tolerances))
        return false;
    json_t *array = report_array(call->json, "outputs");
    int differing = 0;
    for (int i = 0; i < runner->output_count; i++) {
        Tensor got;
        api_private_tensor(&runner->outputs[i], &got, &call->error);
        differing +=
            !report_comparison(call, array, kiln_program_output(call->program, NULL, i, NULL), &got,
                               &expected[i], tolerances[i]);
    }
    report_set(call->json, "matches", json_boolean(differing == 0));
    return differing == 0 || error_set(&call->error, ERROR_EXECUTION,
                                       "%s: %d of %d outputs differ from the interpreter's",
                                       call->operand, differing, runner->output_count);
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
    if (!runner_run(call, &runner) || !api_compile_options(call->options, &options, &call->error) ||
        !compile_read(&call->module, call->operand, &options.bindings, &call->error) ||
        !interpret(call, &runner, expected))
        return false;
    bool matches = compare_outputs(call, &runner, options.precision, expected);
    for (int i = 0; i < runner.output_count; i++)
        free(expected[i].data);
    return matches;
}

const Command command_verify = {
    "verify",
    "MODEL",
    "Compare a compiled model's outputs with the interpreter's.",
    "The program runs as under `run --check`. Without -i the inputs are made up.",
    WITH_COMPILING | WITH(INPUT) | WITH(RANDOM_INPUTS) | WITH(SEED) | WITH(THREADS),
    verify};
