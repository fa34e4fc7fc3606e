/* Questions about a finished kernel. */
#include "passes/kernel.h"

ContractionRole kernel_axis_role(const Kernel *kernel, int axis)
{
    const int *operands = kernel->steps[kernel->contraction].inputs;
    return contraction_role(!axes_have(kernel->reduced, axis),
                            axes_have(kernel->steps[operands[0]].axes, axis),
                            axes_have(kernel->steps[operands[1]].axes, axis));
}

int kernel_streaming_axis(const Kernel *kernel)
{
    const KernelAccess *largest = NULL;
    int64_t most = 0;
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        Shape whole = kernel_tile_shape(&step->access, kernel->nest.dims);
        if (kernel_step_is_transfer(step) && shape_elements(&whole) > most) {
            most = shape_elements(&whole);
            largest = &step->access;
        }
    }
    int best = -1;
    int64_t shortest = INT64_MAX;
    for (int d = 0; largest && d < largest->rank; d++) {
        for (int a = 0; a < kernel->nest.rank; a++) {
            int64_t stride = abs_i64(largest->dims[d].stride * largest->factors[a]);
            if (axes_have(largest->dims[d].axes, a) && stride && stride < shortest) {
                shortest = stride;
                best = a;
            }
        }
    }
    return best;
}

Shape kernel_tile_shape(const KernelAccess *access, const int64_t *sizes)
{
    Shape shape;
    shape.rank = access->rank;
    for (int d = 0; d < access->rank; d++) {
        shape.dims[d] = 1;
        for (uint32_t axes = access->dims[d].axes; axes; axes &= axes - 1) {
            int a = __builtin_ctz(axes);
            shape.dims[d] += access->factors[a] * (sizes[a] - 1);
        }
    }
    return shape;
}
