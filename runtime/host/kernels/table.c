#include "runtime/host/kernels/warp_lanes.h"

static const WarpKernels warps = {
    .loops = SIMD_NAME(warp_loops),
    .convert = SIMD_NAME(warp_convert),
    .spread_bits = SIMD_NAME(warp_spread_bits),
    .gather_bits = SIMD_NAME(warp_gather_bits),
    .find_lesser = SIMD_NAME(warp_find_lesser),
    .exchange = SIMD_NAME(warp_exchange),
    .multiply_add_wide = SIMD_NAME(warp_multiply_add_wide),
    .load = SIMD_NAME(warp_load),
    .store = SIMD_NAME(warp_store),
    .load_by_pattern = SIMD_NAME(warp_load_by_pattern),
    .copy_pieces = SIMD_NAME(warp_copy_pieces),
    .load_rows = SIMD_NAME(warp_load_rows),
    .store_rows = SIMD_NAME(warp_store_rows),
    .multiply = SIMD_NAME(warp_multiply),
    .can_flush = HAS_FLUSHING_MODE,
};

const Kernels SIMD_NAME(kernels) = {
    .lanes = VEC_LANES,
    .panel_width = PANEL_WIDTH,
    .copy = SIMD_NAME(kernel_copy),
    .map = SIMD_NAME(kernel_map),
    .fold = SIMD_NAME(kernel_fold),
    .look_up = SIMD_NAME(kernel_look_up),
    .pack = SIMD_NAME(kernel_pack),
    .pack_a_groups = SIMD_NAME(kernel_pack_a_groups),
    .pack_b_groups = SIMD_NAME(kernel_pack_b_groups),
    .multiply = SIMD_NAME(kernel_multiply),
    .multiply_row = SIMD_NAME(kernel_multiply_row),
    .decode = SIMD_NAME(kernel_decode),
    .warps = &warps,
};
