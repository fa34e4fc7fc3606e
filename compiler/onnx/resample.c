/* Each output is a weighted sum of a few inputs, whose indices and weights are worked out here and
 * become constants: a gather, a multiplication and a reduction. */
#include "compiler/onnx/resample.h"

#include <math.h>

#include "compiler/onnx/compose.h"

enum { MAX_TABLE_ENTRIES = 1 << 24 };

/* Where output `index` lies in the input. Multiplying before dividing keeps whole numbers whole. */
static double source_position(OnnxMapping mapping, const OnnxResampledAxis *axis, int64_t index)
{
    double i = (double)index, from = (double)axis->from, width = axis->width;
    double centre = (i + 0.5) * from / width, crop = (axis->crop_end - axis->crop_start);
    switch (mapping) {
    case RESAMPLE_HALF_PIXEL: return centre - 0.5;
    case RESAMPLE_HALF_PIXEL_SYMMETRIC:
        return from / 2 * (1 - (double)axis->to / width) + centre - 0.5;
    case RESAMPLE_PYTORCH_HALF_PIXEL: return axis->to > 1 ? centre - 0.5 : 0;
    case RESAMPLE_ALIGN_CORNERS: return axis->to > 1 ? i * (from - 1) / (width - 1) : 0;
    case RESAMPLE_ASYMMETRIC: return i * from / width;
    case RESAMPLE_TF_HALF_PIXEL_FOR_NN: return centre;
    case RESAMPLE_TF_CROP_AND_RESIZE: break;
    }
    double along = axis->to > 1 ? i * crop * (from - 1) / (width - 1) : crop * (from - 1) / 2;
    return axis->crop_start * (from - 1) + along;
}

/* Also takes a NaN. */
static int64_t clamp_to_axis(double position, const OnnxResampledAxis *axis)
{
    return (int64_t)fmin(fmax(position, 0), (double)(axis->from - 1));
}

/* Scales are f32, so a position within f32's precision of a tie is meant as that tie. */
static double round_position(OnnxRounding rounding, double position)
{
    position = (double)(float)(position + 0.5) - 0.5;
    switch (rounding) {
    case RESAMPLE_ROUND_PREFER_FLOOR: return ceil(position - 0.5);
    case RESAMPLE_ROUND_PREFER_CEIL: return floor(position + 0.5);
    case RESAMPLE_FLOOR: return floor(position);
    case RESAMPLE_CEIL: break;
    }
    return ceil(position);
}

static void *new_table(IrBuilder *b, const OnnxNode *node, double entries, size_t size)
{
    if (entries > MAX_TABLE_ENTRIES)
        onnx_unsupported(b, "an axis needs more than %d samples", MAX_TABLE_ENTRIES);
    return onnx_failed(b) ? NULL : onnx_alloc(b, node, (int64_t)entries, size);
}

static IrValue gather_along(IrBuilder *b, IrValue x, int axis, const int64_t *indices,
                            int64_t count)
{
    IrValue list = ir_constant(b, DTYPE_I64, SHAPE(count), indices);
    return ir_gather(b, x, onnx_place_at(b, list, axis, ir_rank(b, x)), axis);
}

/* Enlarging by a whole factor usually just repeats each element, which is a view. */
static IrValue pick_nearest(IrBuilder *b, const OnnxNode *node, IrValue x,
                            const OnnxSampling *sampling, const OnnxResampledAxis *axis)
{
    int64_t *indices = new_table(b, node, (double)axis->to, sizeof *indices);
    if (!indices)
        return IR_NONE;
    int64_t factor = axis->to / axis->from;
    bool only_repeats = axis->to % axis->from == 0;
    for (int64_t i = 0; i < axis->to; i++) {
        double position = source_position(sampling->mapping, axis, i);
        indices[i] = clamp_to_axis(round_position(sampling->rounding, position), axis);
        only_repeats = only_repeats && indices[i] == i / factor;
    }
    return only_repeats ? onnx_repeat_elements(b, x, axis->axis, factor)
                        : gather_along(b, x, axis->axis, indices, axis->to);
}

/* A triangle, or the cubic convolution kernel of Keys. */
static double filter_weight(const OnnxSampling *sampling, double distance)
{
    double d = fabs(distance), a = sampling->cubic_a;
    if (sampling->filter == RESAMPLE_LINEAR)
        return fmax(1 - d, 0);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
}

typedef struct {
    double stretch; /* of the filter, to antialias */
    int64_t count;  /* for each output */
    int64_t *indices;
    double *weights;
} Taps;

/* Fills in the taps of one output. Those beyond an edge read the edge, or are left out. */
static void place_taps(const OnnxSampling *sampling, const OnnxResampledAxis *axis,
                       const Taps *taps, int64_t output)
{
    double position = source_position(sampling->mapping, axis, output), total = 0;
    double *weights = taps->weights + output * taps->count;
    int64_t first = 1 - taps->count / 2;
    for (int64_t t = 0; t < taps->count; t++) {
        double tap = floor(position) + (double)(first + t);
        int64_t index = taps->indices[output * taps->count + t] = clamp_to_axis(tap, axis);
        bool is_excluded = sampling->excludes_outside && (double)index != tap;
        weights[t] = is_excluded ? 0 : filter_weight(sampling, (tap - position) / taps->stretch);
        total += weights[t];
    }
    for (int64_t t = 0; t < taps->count && total != 0; t++)
        weights[t] /= total;
}

static IrValue interpolate(IrBuilder *b, const OnnxNode *node, IrValue x,
                           const OnnxSampling *sampling, const OnnxResampledAxis *axis)
{
    Taps taps = {.stretch = sampling->antialiases ? fmax((double)axis->from / axis->width, 1) : 1};
    double count = 2 * ceil((sampling->filter == RESAMPLE_CUBIC ? 2 : 1) * taps.stretch);
    taps.indices = new_table(b, node, count * (double)axis->to, sizeof *taps.indices);
    taps.weights = new_table(b, node, count * (double)axis->to, sizeof *taps.weights);
    if (!taps.indices || !taps.weights)
        return IR_NONE;
    taps.count = (int64_t)count;
    for (int64_t i = 0; i < axis->to; i++)
        place_taps(sampling, axis, &taps, i);

    Shape table = SHAPE(axis->to, taps.count);
    IrValue samples = gather_along(b, x, axis->axis, taps.indices, shape_elements(&table));
    samples = onnx_replace_axes(b, samples, axis->axis, 1, table);
    IrValue weights = ir_cast(b, ir_constant(b, DTYPE_F64, table, taps.weights), ir_dtype(b, x));
    weights = onnx_place_at(b, weights, axis->axis, ir_rank(b, samples));
    uint32_t tap_axis = 2u << axis->axis;
    IrValue sum = ir_reduce(b, IR_ADD, ir_binary(b, IR_MUL, samples, weights), tap_axis);
    return onnx_drop_axes(b, sum, tap_axis);
}

IrValue onnx_resample(IrBuilder *b, const OnnxNode *node, IrValue x, const OnnxSampling *sampling,
                      const OnnxResampledAxis *axis)
{
    if (axis->to == 0)
        return ir_slice_axis(b, x, axis->axis, 0, 0, 1);
    if (axis->from == 0)
        return ir_fail(b, "axis %d is empty, so it cannot be enlarged", axis->axis);
    if (axis->width == (double)axis->from && axis->crop_start == 0 && axis->crop_end == 1)
        return x;
    return sampling->filter == RESAMPLE_NEAREST ? pick_nearest(b, node, x, sampling, axis)
                                                : interpolate(b, node, x, sampling, axis);
}

IrValue onnx_extrapolate(IrBuilder *b, const OnnxNode *node, IrValue y,
                         const OnnxSampling *sampling, const OnnxResampledAxis *axis)
{
    bool *is_inside = new_table(b, node, (double)axis->to, sizeof *is_inside), are_all = true;
    for (int64_t i = 0; is_inside && i < axis->to; i++) {
        float position = (float)source_position(sampling->mapping, axis, i);
        is_inside[i] = position >= 0 && position <= (float)(axis->from - 1);
        are_all &= is_inside[i];
    }
    if (are_all)
        return y;
    IrValue mask = ir_constant(b, DTYPE_BOOL, SHAPE(axis->to), is_inside);
    mask = onnx_place_at(b, mask, axis->axis, ir_rank(b, y));
    return onnx_keep_where(b, mask, y, sampling->extrapolation);
}
