#include "ir/compare.h"

#include <math.h>

static double coarseness_of(DType dtype)
{
    return dtype == DTYPE_F16 ? 0x1p-9 : dtype == DTYPE_BF16 ? 0x1p-6 : 0;
}

/* Constants are rounded alike on both sides, so only computed values count. */
double compare_coarseness(const IrModule *module)
{
    double coarsest = 0;
    for (IrValue v = 0; v < module->graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(module->graph, v);
        if (!node->is_constant && node->op != IR_INPUT)
            coarsest = fmax(coarsest, coarseness_of(node->type.dtype));
    }
    for (int k = 0; module->tiles && k < module->tiles->kernels.count; k++) {
        const TileKernel *kernel = &module->tiles->kernels.items[k];
        for (int i = 0; i < kernel->buffers.count; i++)
            coarsest = fmax(coarsest, coarseness_of(kernel->buffers.items[i].dtype));
    }
    return coarsest;
}

Comparison compare_tensors(const Tensor *got, const Tensor *expected, double coarseness)
{
    Comparison result = {0};
    DType dtype = expected->dtype;
    int64_t count = shape_elements(&expected->shape);
    for (int64_t i = 0; i < count; i++) {
        double value = fabs(scalar_to_double(scalar_load(dtype, expected->data, i)));
        result.largest_value =
            isfinite(value) ? fmax(result.largest_value, value) : result.largest_value;
    }
    double relative = fmax(coarseness, 1e-3),
           absolute = fmax(coarseness, 1e-4) * result.largest_value + 1e-6;
    for (int64_t i = count - 1; i >= 0; i--) {
        Scalar a = scalar_load(dtype, got->data, i), b = scalar_load(dtype, expected->data, i);
        double x = scalar_to_double(a), y = scalar_to_double(b), error = fabs(x - y);
        bool agrees = a.bits == b.bits || (isnan(x) && isnan(y));
        if (isfinite(error)) {
            result.largest_error = fmax(result.largest_error, error);
            agrees |= dtype_is_float(dtype) && error <= absolute + relative * fabs(y);
        }
        result.mismatches += !agrees;
        result.first_mismatch = agrees ? result.first_mismatch : i;
    }
    return result;
}
