/* Questions about a tiling. */
#include "passes/tiling.h"

bool tiling_splits_rows(const Tiling *tiling, const Kernel *kernel)
{
    for (int a = 0; a < kernel->nest.rank; a++) {
        if (axes_have(kernel->reduced, a) && tiling_splits(tiling, kernel, a))
            return true;
    }
    return false;
}

int tiling_depth(const Tiling *tiling, const Kernel *kernel, const PlanOp *op)
{
    const KernelStep *step = &kernel->steps[op->step];
    bool may_hoist =
        !op->sweep && kernel_step_is_transfer(step) && tiling->spread.kind == SPREAD_NONE;
    int depth = tiling->order_count;
    while (depth > 0 && may_hoist &&
           !(axes_have(step->axes, tiling->order[depth - 1]) &&
             tiling_splits(tiling, kernel, tiling->order[depth - 1])))
        depth--;
    return depth;
}

Shape tiling_buffer_shape(const Tiling *tiling, const Kernel *kernel, const PlanBuffer *buffer)
{
    Shape shape = kernel_tile_shape(&kernel->steps[buffer->step].access,
                                    tiling_holds_whole(tiling, buffer->step) ? tiling->blocks
                                                                             : tiling->sizes);
    if (shape.rank)
        shape.dims[shape.rank - 1] += tiling->padding[buffer->step];
    return shape;
}

uint32_t tiling_spread_dims(const Tiling *tiling, uint32_t axes)
{
    uint32_t dims = 0;
    for (int d = 0; d < tiling->spread.shape.rank; d++)
        dims |= (uint32_t)axes_have(axes, tiling->spread_axes[d]) << d;
    return dims;
}

ContractionRole tiling_role(const Kernel *kernel, ContractionMapping mapping, int axis)
{
    ContractionRole role = kernel_axis_role(kernel, axis);
    if (mapping == MAP_MATRIX_SWAPPED && (role == ROLE_M || role == ROLE_N))
        return role == ROLE_M ? ROLE_N : ROLE_M;
    return role;
}

const TargetFormat *tiling_matrix_format(const Kernel *kernel, const Target *target)
{
    if (kernel->contraction < 0)
        return NULL;
    return target_matrix_format(target,
                                kernel->steps[kernel->steps[kernel->contraction].inputs[0]].dtype);
}
