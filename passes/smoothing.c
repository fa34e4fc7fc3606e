/* A channel's factor is peak^a / weight^(1 - a), for its peak and the largest of its weights. The
 * strength a is the one of a few that should leave the least noise in the products, where each
 * rounding adds that of a uniform step. */
#include "passes/smoothing.h"

#include <float.h>
#include <math.h>

#include "ir/interpreter.h"

/* In eighths, so that square roots give the powers, and the same bits everywhere. */
enum { EIGHTHS = 8, NO_STRENGTH = 2 /* stands for factors of 1 */, MOST_STRENGTH = 7 };
/* The more a channel's own peak counts, the more often other inputs are clipped. */
static const double toll_for_each_strength = 1.15;

typedef struct {
    const float *data;
    int64_t rows, columns; /* the rows of a batch follow each other */
} Matrix;

typedef struct {
    const ValueRange *range;
    int64_t count;
    int matrix_count;
    Matrix *matrices;
    float *peaks, *row_peaks, *column_peaks;
    double *row_squares;
} Smoother;

/* A channel counts as at least the mean, since other inputs may wake it up. */
static void raise_to_mean(float *peaks, int64_t count)
{
    double sum = 0;
    for (int64_t c = 0; c < count; c++)
        sum += peaks[c];
    float least = sum > 0 ? (float)fmax(sum / (double)count, 0x1p-60) : 1;
    for (int64_t c = 0; c < count; c++)
        peaks[c] = fmaxf(peaks[c], least);
}

static void survey_rows(Smoother *s, Matrix matrix)
{
    for (int64_t row = 0; row < matrix.rows; row++) {
        const float *values = matrix.data + row * matrix.columns;
        float peak = s->row_peaks[row % s->count], squares = 0;
        for (int64_t n = 0; n < matrix.columns; n++) {
            peak = fabsf(values[n]) > peak ? fabsf(values[n]) : peak;
            squares += values[n] * values[n];
        }
        s->row_peaks[row % s->count] = fminf(peak, FLT_MAX);
        s->row_squares[row % s->count] += squares;
    }
}

/* The channels follow an edited range: they are clipped to a narrower one, and stretched to a wider
 * one. */
static void survey_channels(Smoother *s)
{
    double largest = 0, peak = range_peak(s->range);
    for (int64_t c = 0; c < s->count; c++)
        largest = fmax(largest, s->range->channels[CHANNEL_PEAKS][c]);
    double stretch = largest > 0 ? fmax(peak / largest, 1) : 1;
    for (int64_t c = 0; c < s->count; c++)
        s->peaks[c] = (float)fmin(s->range->channels[CHANNEL_PEAKS][c] * stretch, peak);
    raise_to_mean(s->peaks, s->count);
}

static double power(double x, int eighths)
{
    double root = sqrt(sqrt(sqrt(x))), result = 1;
    while (eighths--)
        result *= root;
    return result;
}

static Smoothing with_strength(const Smoother *s, int strength, float *factors)
{
    Smoothing smoothing = {factors};
    for (int64_t c = 0; c < s->count; c++) {
        factors[c] = strength == NO_STRENGTH ? 1
                                             : (float)(power(s->peaks[c], strength) /
                                                       power(s->row_peaks[c], EIGHTHS - strength));
        smoothing.low = fmin(smoothing.low, fmaxf(s->range->low, -s->peaks[c]) / factors[c]);
        smoothing.high = fmax(smoothing.high, fminf(s->range->high, s->peaks[c]) / factors[c]);
    }
    return smoothing;
}

static double squared_weight_steps(const Smoother *s, Matrix matrix, const float *factors)
{
    float *restrict peaks = s->column_peaks;
    memset(peaks, 0, (size_t)matrix.columns * sizeof *peaks);
    for (int64_t row = 0; row < matrix.rows; row++) {
        const float *restrict values = matrix.data + row * matrix.columns;
        float factor = factors[row % s->count];
        for (int64_t n = 0; n < matrix.columns; n++) {
            float size = fabsf(values[n]) * factor;
            peaks[n] = size > peaks[n] ? size : peaks[n];
        }
    }
    double sum = 0;
    for (int64_t n = 0; n < matrix.columns; n++)
        sum += (double)peaks[n] * peaks[n];
    return sum * (double)matrix.rows / (double)s->count / (INT8_MAX * INT8_MAX);
}

static double noise_of(const Smoother *s, Smoothing smoothing)
{
    double step = (smoothing.high - smoothing.low) / UINT8_MAX, gain = 0, input = 0, steps = 0;
    for (int64_t c = 0; c < s->count; c++) {
        double factor = smoothing.factors[c], size = s->range->channels[CHANNEL_RMS][c] / factor;
        gain += factor * factor * s->row_squares[c];
        input += size * size;
    }
    for (int m = 0; m < s->matrix_count; m++)
        steps += squared_weight_steps(s, s->matrices[m], smoothing.factors);
    return step * step * gain + steps * input;
}

static bool start(Smoother *s, const IrGraph *graph, const IrValue *weights, Arena *scratch,
                  Error *error)
{
    s->matrices = ARENA_NEW(scratch, Matrix, s->matrix_count);
    s->peaks = ARENA_NEW(scratch, float, s->count);
    s->row_peaks = ARENA_NEW(scratch, float, s->count);
    s->row_squares = ARENA_NEW(scratch, double, s->count);
    int64_t widest = 0;
    for (int m = 0; m < s->matrix_count; m++) {
        const Shape *shape = &ir_graph_node(graph, weights[m])->type.shape;
        int64_t columns = shape->dims[shape->rank - 1];
        float *data = ARENA_NEW(scratch, float, shape_elements(shape));
        if (!data || !s->matrices || !s->peaks || !s->row_peaks || !s->row_squares)
            return error_no_memory(error);
        if (!ir_evaluate_constant(graph, weights[m], data, error))
            return false;
        survey_rows(s, s->matrices[m] = (Matrix){data, shape_elements(shape) / columns, columns});
        widest = max_i64(widest, columns);
    }
    raise_to_mean(s->row_peaks, s->count);
    survey_channels(s);
    return (s->column_peaks = ARENA_NEW(scratch, float, widest)) || error_no_memory(error);
}

bool smoothing_find(Smoothing *found, const ValueRange *range, const IrGraph *graph,
                    const IrValue *weights, int weight_count, Arena *arena, Error *error)
{
    Arena scratch = {0};
    Smoother s = {range, range->channel_count, weight_count};
    float *factors = ARENA_NEW(arena, float, s.count);
    bool ok = factors ? start(&s, graph, weights, &scratch, error) : error_no_memory(error);
    int best = NO_STRENGTH;
    double least = INFINITY, toll = 1;
    for (int strength = NO_STRENGTH; ok && strength <= MOST_STRENGTH; strength++) {
        double noise = toll * noise_of(&s, with_strength(&s, strength, factors));
        toll *= toll_for_each_strength;
        if (noise < least)
            least = noise, best = strength;
    }
    if (ok)
        *found = with_strength(&s, best, factors);
    arena_free(&scratch);
    return ok;
}
