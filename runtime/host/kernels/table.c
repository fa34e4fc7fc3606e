#include "runtime/host/kernels/lanes.h"

const Kernels SIMD_NAME(kernels) = {
    .lanes = VEC_LANES,
    .panel_width = PANEL_WIDTH,
    .copy = SIMD_NAME(kernel_copy),
    .map = SIMD_NAME(kernel_map),
    .fold = SIMD_NAME(kernel_fold),
    .pack = SIMD_NAME(kernel_pack),
    .multiply = SIMD_NAME(kernel_multiply),
};
