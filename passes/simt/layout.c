/* Where a SIMT kernel keeps its values. Everything is computed in registers. A load goes through
 * shared memory if threads reuse it, if it is padded, or if that is how it can be coalesced. So
 * do a prologue's inputs and a mask of attention, to arrive in the pipeline. */
#include "passes/simt/simt.h"
#include "targets/simt_cost.h"
#include "targets/simt_isa.h"

int simt_lane_axis(const Kernel *kernel)
{
    int axis = kernel->nest.rank - 1;
    while (axis >= 0 && axes_have(simt_summed_axes(kernel), axis))
        axis--;
    return axis;
}

void simt_copy_operand(Kernel *kernel, int operand)
{
    KernelStep *steps = kernel->steps;
    int at = kernel->contraction++, source = steps[at].inputs[operand];
    memmove(&steps[at + 1], &steps[at], (size_t)(kernel->step_count++ - at) * sizeof *steps);
    steps[at] = (KernelStep){STEP_MAP, SCALAR_COPY,        steps[source].dtype,           1,
                             {source}, steps[source].axes, .access = steps[source].access};
    for (KernelStep *later = &steps[at + 1]; later < steps + kernel->step_count; later++) {
        for (int i = 0; i < later->input_count; i++)
            later->inputs[i] += later->inputs[i] >= at;
    }
    steps[at + 1].inputs[operand] = at;
}

/* Where K is cut into blocks and bytes, those that are contiguous make one row of a tile again, so
 * that rows can be padded. */
static void join_rows(const Kernel *kernel, KernelAccess *access)
{
    while (access->rank > 1) {
        KernelDim *row = &access->dims[access->rank - 1], *outer = row - 1;
        int64_t length = kernel_tile_shape(access, kernel->nest.dims).dims[access->rank - 1];
        if ((row->axes | outer->axes) & ~kernel->reduced || row->is_padded || outer->is_padded ||
            outer->stride != row->stride * length)
            return;
        for (uint32_t axes = outer->axes; axes; axes &= axes - 1)
            access->factors[__builtin_ctz(axes)] *= length;
        outer->axes |= row->axes;
        outer->stride = row->stride;
        access->rank--;
    }
}

/* A tile copy cannot transpose, so a tile keeps its tensor's order. */
void simt_lay_out(Kernel *kernel)
{
    if (kernel_is_attention(kernel))
        simt_lay_out_attention(kernel);
    for (int i = 0; i < 2; i++) {
        if (simt_has_prologue(kernel, i))
            simt_copy_operand(kernel, i);
    }
    for (KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count; step++) {
        KernelDim *dims = step->access.dims;
        for (int d = 1; d < step->access.rank && step->kind == STEP_LOAD; d++) {
            KernelDim dim = dims[d];
            int at = d;
            for (; at > 0 && dim.axes && abs_i64(dims[at - 1].stride) < abs_i64(dim.stride); at--)
                dims[at] = dims[at - 1];
            dims[at] = dim;
        }
        if (!kernel_is_plain(kernel) && (step->kind == STEP_LOAD || step->kind == STEP_MAP))
            join_rows(kernel, &step->access);
    }
}

static bool is_staged(const KernelAccess *access, int lane_axis)
{
    bool is_strided = false, is_dense_elsewhere = false;
    for (const KernelDim *dim = access->dims; dim < access->dims + access->rank; dim++) {
        if (dim->is_padded || __builtin_popcount(dim->axes) > 1)
            return true;
        if (lane_axis >= 0 && axes_have(dim->axes, lane_axis))
            is_strided = abs_i64(dim->stride) > 1;
        else
            is_dense_elsewhere |= abs_i64(dim->stride) == 1;
    }
    return is_strided && is_dense_elsewhere;
}

/* Gives each step the axes of the operand that it helps to compute, or else those of the results.
 */
static void find_frames(const Kernel *kernel, uint32_t *frames)
{
    for (int s = 0; s < kernel->step_count; s++)
        frames[s] = kernel_all_axes(kernel) & ~kernel->reduced;
    for (int s = kernel->contraction; s >= 0; s--) {
        const KernelStep *step = &kernel->steps[s];
        for (int i = 0; i < step->input_count; i++)
            frames[step->inputs[i]] =
                step->kind == STEP_CONTRACT ? kernel->steps[step->inputs[i]].axes : frames[s];
    }
}

/* A fragment has every element of a value that is repeated, such as a bias, and would take each
 * through the core's port. */
void simt_place(Placement *placement, const Kernel *kernel, ContractionMapping mapping)
{
    *placement = (Placement){.uses_registers = true};
    uint32_t piped = kernel->contraction >= 0 ? kernel->reduced : 0;
    if (mapping != MAP_VECTOR && !kernel_is_attention(kernel))
        find_frames(kernel, placement->register_axes);
    for (int s = 0; s < kernel->step_count; s++) {
        const KernelStep *step = &kernel->steps[s];
        bool is_repeated = placement->register_axes[s] & ~step->axes;
        bool stages = step->kind == STEP_LOAD && (step->axes & piped || is_repeated ||
                                                  is_staged(&step->access, simt_lane_axis(kernel)));
        placement->memories[s] = stages ? TILE_SCRATCHPAD : TILE_REGISTERS;
        for (int i = 0; i < factors_input_count(step->extras) && step->kind == STEP_CONTRACT; i++)
            placement->memories[step->inputs[i]] = TILE_SCRATCHPAD;
    }
}

/* Rows that are read side by side start in different banks if they lie an odd number of `unit`
 * bytes apart, where each gives that many. 0 if the lanes lie along the rows. */
static int64_t row_unit(const Tiling *tiling, const Kernel *kernel, const KernelStep *step)
{
    int lane_axis = simt_lane_axis(kernel);
    if (tiling->mapping != MAP_VECTOR || lane_axis < 0 || !axes_have(step->axes, lane_axis))
        return SIMT_PIECE_LINE_BYTES;
    if (axes_have(step->access.dims[step->access.rank - 1].axes, lane_axis))
        return 0;
    return max_i64(SIMT_BANK_BYTES, dtype_size(step->dtype));
}

void simt_pad_rows(Tiling *tiling, const Kernel *kernel, const TilePlan *plan)
{
    for (const PlanBuffer *buffer = plan->buffers; buffer < plan->buffers + plan->buffer_count;
         buffer++) {
        const KernelStep *step = &kernel->steps[buffer->step];
        if (buffer->memory != TILE_SCRATCHPAD || step->access.rank < 2)
            continue;
        Shape tile = kernel_tile_shape(&step->access, tiling->sizes);
        int64_t size = dtype_size(step->dtype), row = tile.dims[tile.rank - 1];
        int64_t unit = row_unit(tiling, kernel, step), pitch = row * size;
        if (unit && pitch >= 2 * unit && shape_elements(&tile) > row)
            pitch = (ceil_div(pitch, unit) | 1) * unit;
        tiling->padding[buffer->step] = (uint8_t)(pitch / size - row);
    }
}
