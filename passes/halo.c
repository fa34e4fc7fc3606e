/* The parts start where the padding ends, so positions in their tensor are those of the windows
 * less the padding before them. */
#include "passes/halo.h"

/* Gives the padding before a window, and the length of the dimension in the parts' tensor. */
static bool add_window(Halo *halo, const Kernel *kernel, int d, int64_t *shift)
{
    KernelDim *dim = &halo->own.dims[d];
    uint32_t tap_bit = dim->axes & kernel->reduced, position_bit = dim->axes & ~kernel->reduced;
    if (__builtin_popcount(tap_bit) != 1 || __builtin_popcount(position_bit) != 1)
        return false;
    int tap = __builtin_ctz(tap_bit), position = __builtin_ctz(position_bit);
    if (kernel->ends[tap].length || kernel->ends[position].length)
        return false;
    int64_t *factors = halo->own.factors, stride = factors[position];
    halo->taps |= tap_bit;
    halo->overlapping |= factors[tap] * (kernel->nest.dims[tap] - 1) >= stride ? position_bit : 0;
    halo->own_taps[tap] = stride;
    halo->shape.dims[d] = stride * kernel->nest.dims[position];
    factors[tap] = 1;
    halo->own.offset += (*shift = dim->low) * dim->stride;
    dim->high -= dim->low;
    dim->low = 0;
    dim->is_padded = dim->high < halo->shape.dims[d];
    return dim->high <= halo->shape.dims[d];
}

bool halo_find(Halo *halo, const Kernel *kernel, int step)
{
    const KernelAccess *access = &kernel->steps[step].access;
    int64_t shifts[MAX_RANK] = {0}, strides[MAX_RANK];
    *halo = (Halo){step, .shape = kernel_tile_shape(access, kernel->nest.dims), .own = *access};
    for (int d = 0; d < access->rank; d++) {
        if (__builtin_popcount(access->dims[d].axes) > 1 &&
            !add_window(halo, kernel, d, &shifts[d]))
            return false;
    }
    if (kernel->steps[step].kind != STEP_LOAD || !halo->overlapping ||
        !shape_is_valid(&halo->shape))
        return false;
    shape_strides(&halo->shape, strides);
    halo->offered = halo->own;
    halo->window = *access;
    halo->offered.turn = halo->window.turn = (TileTurn){0};
    halo->offered.offset = 0;
    halo->window.offset = -strided_offset(strides, access->rank, shifts);
    for (int d = 0; d < access->rank; d++) {
        halo->offered.dims[d] = (KernelDim){access->dims[d].axes, strides[d]};
        halo->window.dims[d].stride = strides[d];
    }
    return true;
}

Shape halo_own_shape(const Halo *halo, const int64_t *blocks)
{
    int64_t sizes[MAX_RANK];
    for (int a = 0; a < MAX_RANK; a++)
        sizes[a] = axes_have(halo->taps, a) ? halo->own_taps[a] : blocks[a];
    return kernel_tile_shape(&halo->own, sizes);
}
