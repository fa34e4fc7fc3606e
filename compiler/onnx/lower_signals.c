/* Spectra, and the windows and filters that go with them. A signal's last axis holds its real
 * part, and then any imaginary one. */
#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/fourier.h"
#include "compiler/onnx/operators.h"

static int64_t read_integer(IrBuilder *b, const OnnxNode *node, int index, int64_t fallback)
{
    if (onnx_input(node, index) == IR_NONE)
        return fallback;
    return scalar_to_int(onnx_constant_scalar(b, node, index));
}

static bool check_length(IrBuilder *b, const char *what, int64_t length, int64_t lowest)
{
    if (length < lowest || length > ONNX_LONGEST_TRANSFORM)
        ir_fail(b, "%s is %" PRId64 ", but must be from %" PRId64 " to %d", what, length, lowest,
                ONNX_LONGEST_TRANSFORM);
    return !onnx_failed(b);
}

static OnnxComplex split_parts(IrBuilder *b, IrValue x, int axis)
{
    int64_t count = ir_dim(b, x, axis);
    if (count != 1 && count != 2)
        ir_fail(b, "the signal's last axis has size %" PRId64 ", but must have 1 or 2", count);
    if (!dtype_is_float(ir_dtype(b, x)))
        ir_fail(b, "the signal must hold floats");
    OnnxComplex parts = {onnx_pick(b, x, axis, 0), IR_NONE};
    if (count == 2)
        parts.imaginary = onnx_pick(b, x, axis, 1);
    return parts;
}

/* Keeps the bins that a real signal does not repeat, if `is_one_sided`. */
static IrValue join_parts(IrBuilder *b, OnnxComplex y, bool is_one_sided)
{
    int rank = ir_rank(b, y.real);
    int64_t length = ir_dim(b, y.real, rank - 1);
    IrValue parts[2] = {y.real, y.imaginary};
    for (int i = 0; i < 2; i++) {
        parts[i] =
            ir_slice_axis(b, parts[i], rank - 1, 0, is_one_sided ? length / 2 + 1 : length, 1);
        parts[i] = onnx_place_at(b, parts[i], 0, rank + 1);
    }
    return ir_concat(b, parts, 2, rank);
}

/* A bin stands for its mirror image too, which has the same share in the signal's real part. The
 * first bin, and the middle one of an even length, are their own. */
static IrValue double_mirrored_bins(IrBuilder *b, IrValue x, int axis, int64_t length)
{
    x = onnx_fit_axis(b, x, axis, length / 2 + 1, 0);
    IrValue twice = onnx_scale(b, onnx_coordinate(b, x, axis), 2);
    IrValue is_own =
        ir_binary_number(b, IR_EQ, ir_binary_number(b, IR_REM, twice, (double)length), 0);
    return ir_select(b, is_own, x, onnx_scale(b, x, 2));
}

/* The axis is an attribute, 1 by default, before opset 20. Then it is an operand, or the last. */
static int read_transformed_axis(IrBuilder *b, const OnnxNode *node)
{
    int rank = ir_rank(b, node->inputs[0]);
    int64_t given = read_integer(b, node, 2, onnx_int(b, node, "axis", node->opset < 20 ? 1 : -2));
    int axis = onnx_resolve_axis(b, given, rank);
    if (axis == rank - 1)
        ir_fail(b, "the last axis holds the real and imaginary parts, and cannot be transformed");
    return axis;
}

static IrValue lower_dft(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    bool is_inverse = onnx_flag(b, node, "inverse", false);
    bool is_one_sided = onnx_flag(b, node, "onesided", false),
         gives_real = is_inverse && is_one_sided;
    int axis = read_transformed_axis(b, node), last = ir_rank(b, x) - 1;
    int64_t size = ir_dim(b, x, axis),
            length = read_integer(b, node, 1, gives_real ? 2 * (size - 1) : size);
    if (!check_length(b, "the length", length, 1))
        return IR_NONE;
    if (gives_real)
        x = double_mirrored_bins(b, x, axis, length);
    x = ir_move_axis(b, onnx_fit_axis(b, x, axis, length, 0), axis, last - 1);
    OnnxComplex parts = onnx_fourier(b, split_parts(b, x, last), is_inverse);
    parts.real = onnx_divide(b, parts.real, is_inverse ? (double)length : 1);
    parts.imaginary = onnx_divide(b, parts.imaginary, is_inverse ? (double)length : 1);
    IrValue y =
        gives_real ? onnx_place_at(b, parts.real, 0, last + 1) : join_parts(b, parts, is_one_sided);
    return ir_move_axis(b, y, last - 1, axis);
}

/* PyTorch exports a real signal without its last axis. */
static IrValue lower_stft(IrBuilder *b, const OnnxNode *node)
{
    IrValue window = onnx_input(node, 2);
    onnx_check_rank(b, node, 0, 2, 3);
    IrValue x = onnx_place_at(b, node->inputs[0], 0, 3);
    int64_t step = read_integer(b, node, 1, 1);
    int64_t length =
        read_integer(b, node, 3, window == IR_NONE ? ir_dim(b, x, 1) : ir_dim(b, window, 0));
    if (!check_length(b, "frame_step", step, 1) || !check_length(b, "frame_length", length, 1) ||
        !onnx_check_shape(b, node, 2, SHAPE(length)))
        return IR_NONE;
    if (length > ir_dim(b, x, 1))
        return ir_fail(b, "a frame of %" PRId64 " samples is longer than the signal", length);
    IrValue frames =
        ir_window(b, x, 1, &(IrWindow){1, {length}, {step}, {1}}, (Scalar){ir_dtype(b, x)});
    if (window != IR_NONE)
        frames = ir_binary(b, IR_MUL, frames, window);
    OnnxComplex parts = onnx_fourier(b, split_parts(b, frames, 2), false);
    return join_parts(b, parts, onnx_flag(b, node, "onesided", true));
}

static IrValue real_range(IrBuilder *b, int64_t count)
{
    return ir_cast(b, ir_iota(b, count), DTYPE_F64);
}

static IrValue to_output_type(IrBuilder *b, const OnnxNode *node, IrValue y)
{
    return ir_cast(b, y, onnx_dtype(b, node, "output_datatype", DTYPE_F32));
}

/* a0 - a1 cos(t) + a2 cos(2t), for t from 0 to a full turn. */
static IrValue cosine_window(IrBuilder *b, const OnnxNode *node, double a0, double a1, double a2)
{
    int64_t size = read_integer(b, node, 0, 0);
    if (!check_length(b, "the size", size, 0))
        return IR_NONE;
    double period = (double)(size - !onnx_flag(b, node, "periodic", true));
    IrValue angle = onnx_divide(b, onnx_scale(b, real_range(b, size), 2 * M_PI), period);
    IrValue y = ir_binary_number(b, IR_ADD, onnx_scale(b, ir_unary(b, IR_COS, angle), -a1), a0);
    IrValue overtone = ir_unary(b, IR_COS, onnx_scale(b, angle, 2));
    return to_output_type(b, node, ir_binary(b, IR_ADD, y, onnx_scale(b, overtone, a2)));
}

static IrValue lower_blackman(IrBuilder *b, const OnnxNode *node)
{
    return cosine_window(b, node, 0.42, 0.5, 0.08);
}

static IrValue lower_hamming(IrBuilder *b, const OnnxNode *node)
{
    return cosine_window(b, node, 25.0 / 46, 21.0 / 46, 0);
}

static IrValue lower_hann(IrBuilder *b, const OnnxNode *node)
{
    return cosine_window(b, node, 0.5, 0.5, 0);
}

/* The bins at which the triangles start, peak and end. They are evenly spaced in mels, which are
 * proportional to log(1 + hertz / 700). As in ONNX's reference, the last stops a step short. */
static IrValue mel_corners(IrBuilder *b, const OnnxNode *node, int64_t count, int64_t length)
{
    double rate = (double)read_integer(b, node, 2, 0);
    double low = scalar_to_double(onnx_constant_scalar(b, node, 3));
    double high = scalar_to_double(onnx_constant_scalar(b, node, 4));
    if (!(rate > 0 && low >= 0 && low <= high && high < INFINITY))
        return ir_fail(b, "the sample rate must be positive, and the edges from 0 upwards");
    IrValue edges = ir_constant(b, DTYPE_F64, SHAPE(2), (double[]){low / 700, high / 700});
    edges = ir_unary(b, IR_LOG1P, edges);
    IrValue first = onnx_pick(b, edges, 0, 0),
            span = ir_binary(b, IR_SUB, onnx_pick(b, edges, 0, 1), first);
    IrValue mels = ir_binary(b, IR_MUL, onnx_divide(b, real_range(b, count), (double)count), span);
    IrValue hertz = onnx_scale(b, ir_unary(b, IR_EXPM1, ir_binary(b, IR_ADD, mels, first)), 700);
    return ir_unary(b, IR_FLOOR, onnx_divide(b, onnx_scale(b, hertz, (double)length + 1), rate));
}

static IrValue lower_mel_weights(IrBuilder *b, const OnnxNode *node)
{
    int64_t bands = read_integer(b, node, 0, 0), length = read_integer(b, node, 1, 0);
    if (!check_length(b, "num_mel_bins", bands, 0) || !check_length(b, "dft_length", length, 0))
        return IR_NONE;
    IrValue corners = mel_corners(b, node, bands + 2, length), slopes[2];
    IrValue bin = onnx_place_at(b, real_range(b, length / 2 + 1), 0, 2);
    IrValue peak = ir_slice_axis(b, corners, 0, 1, bands, 1);
    for (int i = 0; i < 2; i++) {
        IrValue foot = ir_slice_axis(b, corners, 0, i ? 2 : 0, bands, 1);
        IrValue width = ir_unary(b, IR_ABS, ir_binary(b, IR_SUB, peak, foot));
        slopes[i] =
            ir_binary(b, IR_DIV, ir_binary(b, IR_SUB, i ? foot : bin, i ? bin : foot), width);
    }
    IrValue y = ir_select(b, ir_binary(b, IR_LT, bin, peak), slopes[0], slopes[1]);
    IrValue is_beside = ir_binary(b, IR_NE, bin, peak);
    return to_output_type(b, node,
                          onnx_keep_where(b, is_beside, ir_binary_number(b, IR_MAX, y, 0), 1));
}

static const OnnxOperator operators[] = {
    {"BlackmanWindow", lower_blackman, 1, 1, "output_datatype periodic"},
    {"DFT", lower_dft, 1, 3, "axis inverse onesided", .is_wide = true,
     .note = "Matrix products of at most 256 points each, for any length up to 2^26."},
    {"HammingWindow", lower_hamming, 1, 1, "output_datatype periodic"},
    {"HannWindow", lower_hann, 1, 1, "output_datatype periodic"},
    {"MelWeightMatrix", lower_mel_weights, 5, 5, "output_datatype"},
    {"STFT", lower_stft, 2, 4, "onesided", .is_wide = true},
};
const OnnxOperatorGroup onnx_signals = {"Signals", operators, COUNT_OF(operators)};
