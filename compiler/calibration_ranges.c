/* Measures the range of every float value of a graph, on sample inputs. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "compiler/calibration.h"
#include "ir/masks.h"

enum { CHUNK = 1024 };
static const double default_percentile = 99.99;
/* An input that is clipped has far more than the usual error. */
static const float room_for_a_limit = 1.25f;

typedef struct {
    Histogram *histogram; /* NULL if the value has no range */
    int64_t channel_count;
    float *channels;
    double *squares, *sums;
    int64_t seen; /* elements */
    bool meets_matmul;
} Watch;

typedef struct {
    const IrGraph *graph;
    Watch *watches;
} Observer;

static void add_to_channels(Watch *watch, const float *values, int64_t count)
{
    for (int64_t i = 0, c = watch->seen % watch->channel_count; i < count; i++) {
        float value = isfinite(values[i]) ? values[i] : 0, size = fabsf(value);
        watch->sums[c] += value;
        watch->channels[c] = size > watch->channels[c] ? size : watch->channels[c];
        watch->squares[c] += (double)size * size;
        c = c + 1 < watch->channel_count ? c + 1 : 0;
    }
    watch->seen += count;
}

static void observe(void *context, IrValue value, const void *data)
{
    const Observer *observer = context;
    Watch *watch = &observer->watches[value];
    const IrType *type = &ir_graph_node(observer->graph, value)->type;
    int64_t total = watch->histogram ? shape_elements(&type->shape) : 0;
    for (int64_t first = 0; first < total; first += CHUNK) {
        float values[CHUNK];
        int64_t count = min_i64(CHUNK, total - first);
        ScalarRow row = {(char *)data + first * dtype_size(type->dtype), type->dtype, 1};
        scalar_apply(type->dtype == DTYPE_F32 ? SCALAR_COPY : SCALAR_CAST, count,
                     (ScalarRow){values, DTYPE_F32, 1}, &row);
        histogram_add(watch->histogram, values, count);
        if (watch->channel_count)
            add_to_channels(watch, values, count);
    }
}

/* Most of a histogram stays zero, and calloc leaves those pages untouched. */
static bool start_watches(Observer *observer, const char **names, Arena *arena)
{
    const IrGraph *graph = observer->graph;
    const RangeChannels *all = ranges_find_channels(graph, arena);
    bool ok = all;
    for (IrValue v = 0; ok && v < graph->nodes.count; v++) {
        int64_t channels = all[v].count;
        Watch *watch = &observer->watches[v];
        if (names[v])
            *watch =
                (Watch){calloc(1, sizeof(Histogram)), channels, ARENA_NEW(arena, float, channels),
                        ARENA_NEW(arena, double, channels), ARENA_NEW(arena, double, channels)};
        watch->meets_matmul = all[v].meets_matmul;
        ok = !names[v] || (watch->histogram && watch->channels && watch->squares && watch->sums);
    }
    return ok;
}

static bool watch_samples(CalibrationRun *run, SampleShare share, Observer *observer, Arena *arena)
{
    IrHooks hooks = evaluator_hooks(run->host);
    hooks.observe = observe, hooks.observer = observer;
    Tensor *outputs = ARENA_NEW(arena, Tensor, run->graph->outputs.count);
    bool ok = outputs || error_no_memory(run->error);
    for (int i = 0, count = samples_count_batches(&run->samples, share); ok && i < count; i++) {
        calibration_report(run, "calibrate", (double)i / count);
        ok = calibration_run_batch(run, run->graph, &hooks, share, i, outputs);
        for (int o = 0; ok && o < run->graph->outputs.count; o++)
            free(outputs[o].data);
    }
    return ok;
}

/* Only 8-bit integers are so coarse that clipping pays, and not where smoothing makes room. A
 * limit on the error is also better kept without it. */
static RangeMethod method_for(const CalibrationRun *run, Watch watch)
{
    const PrecisionRequest *request = &run->context->precision;
    bool is_smoothed = watch.meets_matmul && request->outliers == OUTLIERS_SMOOTH;
    if (run->options->method)
        return run->options->method;
    return request->usual == PRECISION_INT8 && !is_smoothed && !(run->options->max_error > 0)
               ? RANGE_MSE
               : RANGE_MIN_MAX;
}

/* The fewer rows were seen, the further other inputs exceed a channel's own peak. */
static void leave_room_in_channels(Watch watch)
{
    const double doubling_rows = 256;
    double largest = 0;
    for (int64_t c = 0; c < watch.channel_count; c++)
        largest = fmax(largest, watch.channels[c]);
    for (int64_t c = 0; watch.seen && c < watch.channel_count; c++) {
        double room = 1 + doubling_rows * (double)watch.channel_count / (double)watch.seen;
        watch.channels[c] = (float)fmin(watch.channels[c] * room, largest);
    }
}

static bool add_range(const CalibrationRun *run, Ranges *ranges, const char *name, Watch watch,
                      Arena *arena)
{
    float *rms = ARENA_NEW(arena, float, 2 * watch.channel_count);
    if (!rms)
        return error_no_memory(run->error);
    float *means = rms + watch.channel_count;
    for (int64_t c = 0; watch.seen && c < watch.channel_count; c++) {
        double share = (double)watch.channel_count / (double)watch.seen;
        rms[c] = (float)sqrt(watch.squares[c] * share), means[c] = (float)(watch.sums[c] * share);
    }
    leave_room_in_channels(watch);
    double percentile =
        run->options->percentile > 0 ? run->options->percentile : default_percentile;
    ValueRange range = {name, .channel_count = watch.channel_count, {watch.channels, rms, means}};
    histogram_choose(watch.histogram, RANGE_MIN_MAX, 0, &range.low, &range.high);
    if (!ir_is_mask_fill(range.low, range.high))
        histogram_choose(watch.histogram, method_for(run, watch), percentile, &range.low,
                         &range.high);
    if (run->options->max_error > 0 && !run->options->method && range_peak(&range) < FLT_MAX / 2)
        range.low *= room_for_a_limit, range.high *= room_for_a_limit;
    return ranges_add(ranges, range, run->error);
}

bool calibration_measure_ranges(CalibrationRun *run, SampleShare share, Ranges *ranges)
{
    Arena arena = {0};
    int count = run->graph->nodes.count;
    const char **names = ranges_name_values(run->graph, &arena);
    Observer observer = {run->graph, ARENA_NEW(&arena, Watch, count)};
    bool ok = ((names && observer.watches && start_watches(&observer, names, &arena)) ||
               error_no_memory(run->error)) &&
              watch_samples(run, share, &observer, &arena);
    for (IrValue v = 0; names && observer.watches && v < count; v++) {
        ok = ok && (!names[v] || add_range(run, ranges, names[v], observer.watches[v], &arena));
        free(observer.watches[v].histogram);
    }
    ranges->operations = ok ? ranges_fingerprint(names, count) : 0;
    arena_free(&arena);
    return ok;
}
