/* Resize and Upsample: reads what each axis should become, and resamples them one by one. */
#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/resample.h"

typedef struct {
    int count;
    OnnxResampledAxis items[MAX_RANK];
} Plan;

typedef enum { ASPECT_STRETCH, ASPECT_NOT_LARGER, ASPECT_NOT_SMALLER } AspectPolicy;

static OnnxSampling read_sampling(IrBuilder *b, const OnnxNode *node)
{
    static const char *const filters[] = {"nearest", "linear", "cubic", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                            "ceil", NULL};
    static const char *const mappings[] = {
        "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    OnnxSampling sampling = {.filter = RESAMPLE_LINEAR};
    if (strcmp(onnx_string(b, node, "mode"), "bilinear") != 0) /* its name before opset 7 */
        sampling.filter = (OnnxFilter)onnx_choice(b, node, "mode", filters);
    sampling.rounding = (OnnxRounding)onnx_choice(b, node, "nearest_mode", roundings);
    sampling.mapping =
        (OnnxMapping)onnx_choice(b, node, "coordinate_transformation_mode", mappings);
    sampling.antialiases = onnx_flag(b, node, "antialias", false);
    sampling.excludes_outside = onnx_flag(b, node, "exclude_outside", false);
    sampling.cubic_a = onnx_real(b, node, "cubic_coeff_a", -0.75);
    sampling.extrapolation = onnx_real(b, node, "extrapolation_value", 0);
    return sampling;
}

static Plan start_plan(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    OnnxAxes axes = onnx_axes_or_all(b, onnx_ints(b, node, "axes"), ir_rank(b, x));
    Plan plan = {axes.count};
    for (int i = 0; i < axes.count; i++)
        plan.items[i] =
            (OnnxResampledAxis){axes.items[i], ir_dim(b, x, axes.items[i]), .crop_end = 1};
    return plan;
}

/* The product is rounded to f32, so that 10 times 0.7 is 7. */
static void plan_scales(IrBuilder *b, Plan *plan, OnnxReals scales)
{
    onnx_check_count(b, "scales", scales.count, plan->count);
    for (int i = 0; i < plan->count && !onnx_failed(b); i++) {
        OnnxResampledAxis *axis = &plan->items[i];
        double scale = scales.items[i];
        axis->width = scale == 1 ? (double)axis->from : (float)((double)axis->from * scale);
        if (scale > 0 && axis->width <= (double)MAX_ELEMENTS)
            axis->to = (int64_t)axis->width;
        else
            ir_fail(b, "the scale of axis %d is not positive, or too large", axis->axis);
    }
}

static void keep_aspect_ratio(Plan *plan, AspectPolicy policy)
{
    double scale = policy == ASPECT_NOT_LARGER ? (double)MAX_ELEMENTS : 0;
    for (int i = 0; i < plan->count; i++) {
        double wanted = plan->items[i].width / (double)max_i64(plan->items[i].from, 1);
        scale = policy == ASPECT_NOT_LARGER ? fmin(scale, wanted) : fmax(scale, wanted);
    }
    for (int i = 0; i < plan->count; i++) {
        OnnxResampledAxis *axis = &plan->items[i];
        axis->width = fmin((double)axis->from * scale, (double)MAX_ELEMENTS);
        axis->to = (int64_t)(axis->width + 0.5);
    }
}

static void plan_sizes(IrBuilder *b, const OnnxNode *node, Plan *plan, IrInts sizes)
{
    static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};
    onnx_check_count(b, "sizes", sizes.count, plan->count);
    for (int i = 0; i < plan->count && !onnx_failed(b); i++) {
        if (sizes.items[i] < 0 || sizes.items[i] > MAX_ELEMENTS)
            ir_fail(b, "the size %" PRId64 " is negative or too large", sizes.items[i]);
        plan->items[i].to = sizes.items[i];
        plan->items[i].width = (double)sizes.items[i];
    }
    AspectPolicy policy = (AspectPolicy)onnx_choice(b, node, "keep_aspect_ratio_policy", policies);
    if (policy != ASPECT_STRETCH && !onnx_failed(b))
        keep_aspect_ratio(plan, policy);
}

static void plan_crop(IrBuilder *b, Plan *plan, OnnxReals region)
{
    onnx_check_count(b, "roi", region.count, 2 * plan->count);
    for (int i = 0; i < plan->count && !onnx_failed(b); i++) {
        plan->items[i].crop_start = region.items[i];
        plan->items[i].crop_end = region.items[plan->count + i];
    }
}

static IrValue resample_axes(IrBuilder *b, const OnnxNode *node, IrValue y, OnnxSampling sampling,
                             const Plan *plan)
{
    DType dtype = ir_dtype(b, y);
    if (sampling.filter != RESAMPLE_NEAREST)
        y = ir_widen(b, onnx_to_real(b, y));
    for (int i = 0; i < plan->count && !onnx_failed(b); i++) {
        const OnnxResampledAxis *axis = &plan->items[i];
        if (node->opset < 11) { /* which has no attributes for these; this is ONNX Runtime's rule */
            sampling.mapping = RESAMPLE_ASYMMETRIC;
            sampling.rounding = axis->to < axis->from ? RESAMPLE_CEIL : RESAMPLE_FLOOR;
        }
        y = onnx_resample(b, node, y, &sampling, axis);
    }
    for (int i = 0; i < plan->count && sampling.mapping == RESAMPLE_TF_CROP_AND_RESIZE; i++)
        y = onnx_extrapolate(b, node, y, &sampling, &plan->items[i]);
    if (sampling.filter != RESAMPLE_NEAREST && dtype_is_integer(dtype))
        y = ir_unary(b, IR_ROUND, y);
    return ir_cast(b, y, dtype);
}

/* Where axis 1 keeps its size it is taken for channels and put last, so that each lookup fetches a
 * whole row of them instead of one element. */
static IrValue resize(IrBuilder *b, const OnnxNode *node, OnnxSampling sampling, const Plan *plan)
{
    IrValue x = node->inputs[0];
    int last = ir_rank(b, x) - 1;
    bool has_channels = last >= 2;
    Plan moved = *plan;
    for (OnnxResampledAxis *item = moved.items; item < moved.items + moved.count; item++) {
        has_channels &= item->axis != 1 || item->to == item->from;
        item->axis = item->axis == 1 ? last : item->axis - (item->axis > 1);
    }
    if (!has_channels)
        return resample_axes(b, node, x, sampling, plan);
    return onnx_channels_first(b,
                               resample_axes(b, node, onnx_channels_last(b, x), sampling, &moved));
}

/* The scales are two attributes before opset 7, one before opset 9, and then an operand. */
static IrValue lower_upsample(IrBuilder *b, const OnnxNode *node)
{
    Plan plan = start_plan(b, node);
    bool is_pair = onnx_has(node, "height_scale"), is_list = onnx_has(node, "scales");
    if (is_pair + is_list + (node->input_count > 1) > 1)
        return ir_fail(b, "the scales are given in more than one way");
    double image[] = {1, 1, onnx_real(b, node, "height_scale", 0),
                      onnx_real(b, node, "width_scale", 0)};
    OnnxReals listed = is_list ? onnx_reals(b, node, "scales") : onnx_constant_reals(b, node, 1);
    plan_scales(b, &plan, is_pair ? (OnnxReals){COUNT_OF(image), image} : listed);
    return resize(b, node, read_sampling(b, node), &plan);
}

static IrValue lower_resize(IrBuilder *b, const OnnxNode *node)
{
    if (node->opset < 11)
        return lower_upsample(b, node);
    OnnxSampling sampling = read_sampling(b, node);
    Plan plan = start_plan(b, node);
    OnnxReals scales = onnx_constant_reals(b, node, 2);
    IrInts sizes = onnx_constant_ints(b, node, 3);
    if (!scales.count == !sizes.count)
        return ir_fail(b, "it needs either scales or sizes");
    if (scales.count)
        plan_scales(b, &plan, scales);
    else
        plan_sizes(b, node, &plan, sizes);
    if (sampling.mapping == RESAMPLE_TF_CROP_AND_RESIZE)
        plan_crop(b, &plan, onnx_constant_reals(b, node, 1));
    return resize(b, node, sampling, &plan);
}

static const OnnxOperator operators[] = {
    {"Resize", lower_resize, 1, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     .note = "`roi` must be constant, like `scales` and `sizes`. Interpolated integers round to "
             "nearest. With `scales`, `align_corners` uses the "
             "output length before it is rounded down, as ONNX's test cases do and ONNX Runtime "
             "does not."},
    {"Upsample", lower_upsample, 1, 2, "height_scale mode scales width_scale"},
};
const OnnxOperatorGroup onnx_resizes = {"Resizing", operators, COUNT_OF(operators)};
