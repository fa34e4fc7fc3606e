#include "ir/compare.h"

#include <math.h>

Comparison compare_tensors(const Tensor *got, const Tensor *expected)
{
    Comparison result = {0};
    DType dtype = expected->dtype;
    int64_t count = shape_elements(&expected->shape);
    for (int64_t i = 0; i < count; i++) {
        double value = fabs(scalar_to_double(scalar_load(dtype, expected->data, i)));
        result.largest_value =
            isfinite(value) ? fmax(result.largest_value, value) : result.largest_value;
    }
    double narrow = dtype == DTYPE_F16 ? 0x1p-9 : dtype == DTYPE_BF16 ? 0x1p-6 : 0;
    double relative = fmax(narrow, 1e-3),
           absolute = fmax(narrow, 1e-4) * result.largest_value + 1e-6;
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
