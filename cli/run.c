/* kiln run */
#include <inttypes.h>
#include <math.h>

#include "cli/report.h"
#include "cli/runner.h"
#include "cli/state.h"
#include "cli/trace_values.h"

enum { SHOWN_VALUES = 8, MAX_REPEATS = 10000000 };

static void summarize_values(Text *text, json_t *object, const Tensor *tensor)
{
    int64_t count = shape_elements(&tensor->shape), nans = 0;
    double least = NAN, most = NAN, sum = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = scalar_load_double(tensor->dtype, tensor->data, i);
        nans += isnan(value) != 0;
        sum += isnan(value) ? 0 : value;
        least = fmin(least, value);
        most = fmax(most, value);
    }
    double mean = count > nans ? sum / (double)(count - nans) : NAN;
    report_set(object, "min", report_real(least));
    report_set(object, "max", report_real(most));
    report_set(object, "mean", report_real(mean));
    report_set(object, "nan_count", json_integer(nans));
    if (count > nans)
        text_format(text, "  min %.6g  max %.6g  mean %.6g", least, most, mean);
    if (nans)
        text_format(text, "  %" PRId64 " NaN", nans);
    text_add(text, "\n            [");
    for (int64_t i = 0; i < min_i64(count, SHOWN_VALUES); i++) {
        text_add(text, i ? ", " : "");
        scalar_print(text, scalar_load(tensor->dtype, tensor->data, i));
    }
    text_add(text, count > SHOWN_VALUES ? ", ...]\n" : "]\n");
}

static bool save_output(Invocation *call, json_t *object, int index, const Tensor *tensor,
                        TensorFormat format)
{
    Text path = {0};
    text_format(&path, "%s/output_%d.%s", call_option(call, OPTION_OUTPUT_DIR), index,
                tensor_file_extension(format));
    bool ok = (!path.failed || error_no_memory(&call->error)) &&
              tensor_file_write(
                  path.data, format,
                  kiln_program_output(call->program, call_option(call, OPTION_ENTRY), index, NULL),
                  tensor, &call->error);
    if (ok) {
        text_add(&call->text, "  ");
        text_escape(&call->text, path.data);
        report_set(object, "file", report_string(path.data));
    }
    text_add(&call->text, "\n");
    text_free(&path);
    return ok;
}

static bool report_outputs(Invocation *call, const kiln_tensor *outputs, int count,
                           TensorFormat format)
{
    const char *directory = call_option(call, OPTION_OUTPUT_DIR);
    bool ok = !directory || file_make_directory(directory, &call->error);
    json_t *array = report_array(call->json, "outputs");
    for (int i = 0; i < count && ok; i++) {
        Tensor tensor;
        api_private_tensor(&outputs[i], &tensor, &call->error);
        json_t *object = report_tensor(
            &call->text, "output",
            kiln_program_output(call->program, call_option(call, OPTION_ENTRY), i, NULL),
            tensor.dtype, &tensor.shape);
        if (directory)
            ok = save_output(call, object, i, &tensor, format);
        else
            summarize_values(&call->text, object, &tensor);
        report_append(array, object);
    }
    return ok;
}

static void report_host_time(Invocation *call, double fastest, int64_t repeats)
{
    int threads = kiln_machine_thread_count(call->machine);
    const char *simd = kiln_machine_simd_name(call->machine);
    const char *device = machine_device_name(call->machine->machine);
    report_set(call->json, "device", report_string(device ? device : "host"));
    report_set(call->json, "threads", json_integer(threads));
    report_set(call->json, "simd", json_string(simd));
    text_add(&call->text, "host time   ");
    report_seconds(&call->text, fastest);
    if (repeats > 1)
        text_format(&call->text, ", the fastest of %" PRId64, repeats);
    if (device)
        text_format(&call->text, " (measured; OpenCL on %s)\n", device);
    else
        text_format(&call->text, " (measured; %d thread%s, %s)\n", threads, threads == 1 ? "" : "s",
                    simd);
}

static bool run(Invocation *call)
{
    int64_t repeats = 1;
    const char *word = call_option(call, OPTION_OUTPUT_FORMAT);
    TensorFormat format = word && strcmp(word, "pb") == 0 ? TENSOR_FORMAT_PB : TENSOR_FORMAT_NPY;
    if (word && strcmp(word, tensor_file_extension(format)) != 0)
        return call_bad_usage(call, "--output-format is \"%s\", expected npy or pb", word);
    Runner runner;
    if (!call_count(call, OPTION_REPEAT, 1, MAX_REPEATS, &repeats) ||
        !job_join(&call->job, &call->error) ||
        !runner_start(call, &runner, call_option(call, OPTION_RANDOM_INPUTS),
                      call_option(call, OPTION_CHECK)) ||
        !trace_prepare(call) || !state_check_output(call))
        return false;
    json_t *times = report_array(call->json, "run_seconds");
    double fastest = INFINITY;
    for (int64_t i = 0; i < repeats; i++) {
        progress_update(&call->progress, "run", (double)i / (double)repeats);
        if (i && !state_restore(call, runner.states))
            return false;
        double start = clock_seconds();
        if (!runner_run(call, &runner))
            return false;
        double seconds = clock_seconds() - start;
        fastest = fmin(fastest, seconds);
        report_append(times, json_real(seconds));
    }
    NamedTensors state = {0};
    if (!state_collect(call, &state))
        return false;
    job_leave(&call->job);
    if (call->job.peers.index) /* the first process speaks for all */
        return true;
    if (!report_outputs(call, runner.outputs, runner.own_count, format) ||
        !trace_save(call, &runner, format) || !state_write(call, &state))
        return false;
    report_host_time(call, fastest, repeats);
    return true;
}

const Command command_run = {"run",
                             "PROGRAM",
                             "Run a program, and write or summarise its outputs.",
                             "A model with compile options can stand for PROGRAM, and takes "
                             "unbound shapes from the inputs.\n"
                             "Nothing is timed on the described chip here: that is `kiln profile`.",
                             WITH_COMPILING | WITH(INPUT) | WITH(RANDOM_INPUTS) | WITH(SEED) |
                                 WITH(OUTPUT_DIR) | WITH(OUTPUT_FORMAT) | WITH(THREADS) |
                                 WITH(REPEAT) | WITH(MAX_STEPS) | WITH(DEVICE) | WITH(CHECK) |
                                 WITH(TRAP_NAN) | WITH(RAW) | WITH(TRACE_VALUES) | WITH(ENTRY) |
                                 WITH(LENGTH) | WITH(STATE_IN) | WITH(STATE_OUT) | WITH_COLLECTIVE,
                             run};
