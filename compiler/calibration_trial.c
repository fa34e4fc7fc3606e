#include "compiler/calibration_trial.h"

#include <math.h>
#include <stdlib.h>

#include "runtime/target_host.h"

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

static void add_errors(const Trials *t, int batch, const Tensor *outputs, TrialErrors *errors)
{
    int count = t->run->graph->outputs.count;
    int64_t rows = t->run->samples.batch_rows;
    int64_t real = min_i64(rows, samples_count_rows(&t->run->samples, t->share) - batch * rows);
    for (int64_t row = 0; row < real; row++) {
        double error = 0;
        for (int o = 0; o < count; o++)
            error = fmax(error, row_error(&outputs[o], &t->expected[batch * count + o], rows, row));
        *errors = (TrialErrors){errors->count + 1, errors->sum + error,
                                errors->squares + error * error, fmax(errors->largest, error)};
    }
}

static int count_batches(const Trials *t, int rows, int most)
{
    return (int)min_i64(ceil_div(rows, t->run->samples.batch_rows), most);
}

bool trials_start(Trials *t, CalibrationRun *run, SampleShare share, const Ranges *ranges, int rows)
{
    *t = (Trials){run, share, ranges};
    IrHooks hooks = evaluator_hooks(run->host);
    int count = count_batches(t, rows, samples_count_batches(&run->samples, share));
    ptrdiff_t outputs = run->graph->outputs.count;
    t->expected = ARENA_NEW(&t->arena, Tensor, (count + 1) * outputs);
    bool ok = t->expected || error_no_memory(run->error);
    while (ok && t->batch_count < count) {
        ok = calibration_run_batch(run, run->graph, &hooks, share, t->batch_count,
                                   t->expected + t->batch_count * outputs);
        t->batch_count += ok;
    }
    return ok;
}

static IrGraph *lowered_graph(const Trials *t, PrecisionRequest request, TrialDepth depth)
{
    Error *error = t->run->error;
    PassContext context = *t->run->context;
    context.precision = request;
    context.ranges = t->ranges;
    context.explanation = NULL;
    IrModule module = {evaluator_copy(t->run->graph, error)};
    if (module.graph && pass_quantize(&module, &context, error) &&
        pass_precision(&module, &context, error) &&
        (depth != TRIAL_MACHINE || pass_fixed_point(&module, &context, error)) &&
        evaluator_settle_constants(module.graph, error))
        return module.graph;
    ir_graph_destroy(module.graph);
    return NULL;
}

TrialErrors trials_measure(Trials *t, PrecisionRequest request, TrialDepth depth, int rows)
{
    TrialErrors errors = {0};
    const Target *target = t->run->context->target;
    IrGraph *graph = error_failed(t->run->error) ? NULL : lowered_graph(t, request, depth);
    IrHooks hooks = evaluator_hooks(t->run->host);
    Tensor *outputs = t->expected + (ptrdiff_t)t->batch_count * t->run->graph->outputs.count;
    if (target && depth == TRIAL_MACHINE)
        host_set_sums(t->run->host, target_host_sums(target));
    for (int i = 0; graph && i < count_batches(t, rows, t->batch_count); i++) {
        if (!calibration_run_batch(t->run, graph, &hooks, t->share, i, outputs))
            break;
        add_errors(t, i, outputs, &errors);
        for (int o = 0; o < graph->outputs.count; o++)
            free(outputs[o].data);
    }
    host_set_sums(t->run->host, (HostSums){32});
    ir_graph_destroy(graph);
    return errors;
}

void trials_free(Trials *t)
{
    for (int i = 0; t->run && i < t->batch_count * t->run->graph->outputs.count; i++)
        free(t->expected[i].data);
    arena_free(&t->arena);
}
