#include "ir/compare.h"

#include <math.h>

#include "ir/masks.h"

double compare_format_coarseness(DType dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_TF32 ? 0x1p-9 : dtype == DTYPE_BF16 ? 0x1p-6 : 0;
}

/* A conversion to a byte that rounds: to a float, of a float by `saturate`, or of a rounded number
 * plus its zero point. */
static bool quantizes(const IrGraph *graph, const IrNode *node)
{
    if ((node->op != IR_CAST && node->op != IR_SATURATE) || dtype_size(node->type.dtype) != 1 ||
        node->type.dtype == DTYPE_BOOL)
        return false;
    const IrNode *x = ir_graph_node(graph, node->inputs[0]);
    if (node->op == IR_SATURATE && dtype_is_float(x->type.dtype))
        return true;
    if (x->op == IR_ADD)
        x = ir_graph_node(graph, x->inputs[0]);
    return dtype_is_float(node->type.dtype) || x->op == IR_ROUND;
}

/* Constants are rounded alike on both sides, so only computed values count. */
double compare_coarseness(const IrModule *module)
{
    double coarsest = 0;
    for (IrValue v = 0; v < module->graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(module->graph, v);
        if (node->is_constant || node->op == IR_INPUT)
            continue;
        coarsest = fmax(coarsest, compare_format_coarseness(node->type.dtype));
        if (node->op == IR_ATTENTION) /* it rounds its weights to the values' type */
            coarsest =
                fmax(coarsest, compare_format_coarseness(
                                   ir_graph_node(module->graph, node->inputs[1])->type.dtype));
        if (quantizes(module->graph, node))
            coarsest = fmax(coarsest, 2.0 / (INT8_MAX + 1));
    }
    for (int k = 0; module->tiles && k < module->tiles->kernels.count; k++) {
        const TileKernel *kernel = &module->tiles->kernels.items[k];
        for (int i = 0; i < kernel->buffers.count; i++)
            coarsest = fmax(coarsest, compare_format_coarseness(kernel->buffers.items[i].dtype));
    }
    return coarsest;
}

Comparison compare_tensors(const Tensor *got, const Tensor *expected, double coarseness)
{
    return compare_with_slack(got, expected, coarseness, 0);
}

Comparison compare_with_slack(const Tensor *got, const Tensor *expected, double coarseness,
                              double slack)
{
    Comparison result = {0};
    DType dtype = expected->dtype;
    int64_t count = shape_elements(&expected->shape);
    for (int64_t i = 0; i < count; i++) {
        double value = fabs(scalar_load_double(dtype, expected->data, i));
        result.largest_value =
            isfinite(value) ? fmax(result.largest_value, value) : result.largest_value;
    }
    double relative = fmax(coarseness, 1e-3),
           absolute = fmax(coarseness, 1e-4) * result.largest_value + 1e-6 + slack;
    for (int64_t i = count - 1; i >= 0; i--) {
        Scalar a = scalar_load(dtype, got->data, i), b = scalar_load(dtype, expected->data, i);
        double x = scalar_to_double(a), y = scalar_to_double(b), error = fabs(x - y);
        bool agrees = a.bits == b.bits || (isnan(x) && isnan(y));
        if (isfinite(error)) {
            result.largest_error = fmax(result.largest_error, error);
            agrees |= dtype_is_float(dtype) && error <= absolute + relative * fabs(y);
        }
        result.mismatches += !agrees;
        result.nonfinite_mismatches += !agrees && !(isfinite(x) && isfinite(y));
        result.first_mismatch = agrees ? result.first_mismatch : i;
    }
    return result;
}

/* Of the elements that no mask hides; 0 if one hides them all. */
typedef struct {
    double lowest, highest;
} Unmasked;

static Unmasked find_unmasked(const Tensor *tensor)
{
    Unmasked found = {INFINITY, -INFINITY};
    int64_t count = shape_elements(&tensor->shape);
    for (int64_t i = 0; i < count; i++) {
        double x = scalar_load_double(tensor->dtype, tensor->data, i);
        found = (Unmasked){fmin(found.lowest, x), fmax(found.highest, x)};
    }
    if (!ir_is_mask_fill(found.lowest, found.highest))
        return found;
    found.lowest = INFINITY;
    for (int64_t i = 0; i < count; i++) {
        double x = scalar_load_double(tensor->dtype, tensor->data, i);
        found.lowest = ir_is_mask_fill(x, found.highest) ? found.lowest : fmin(found.lowest, x);
    }
    return found.lowest <= found.highest ? found : (Unmasked){0};
}

/* Fixed point reaches only so far down, so a fill need only lie below all the rest. */
Likeness compare_likeness(const Tensor *got, const Tensor *expected)
{
    const Unmasked rest = find_unmasked(expected);
    double signal = 0, noise = 0, own = 0, shared = 0;
    for (int64_t i = 0, count = shape_elements(&expected->shape); i < count; i++) {
        double x = scalar_load_double(got->dtype, got->data, i);
        double y = scalar_load_double(expected->dtype, expected->data, i);
        if ((isnan(x) && isnan(y)) || (isinf(x) && x == y) ||
            (x < rest.lowest && ir_is_mask_fill(y, rest.highest)))
            continue;
        if (!isfinite(x) || !isfinite(y))
            return (Likeness){INFINITY, NAN};
        signal += y * y;
        noise += (x - y) * (x - y);
        own += x * x;
        shared += x * y;
    }
    if (noise == 0)
        return (Likeness){0, 1};
    if (signal == 0)
        return (Likeness){INFINITY, 0};
    return (Likeness){noise / signal, own > 0 ? fmin(shared / sqrt(own) / sqrt(signal), 1) : 0};
}

double compare_sqnr_db(double noise)
{
    return 0 - 10 * log10(noise);
}
