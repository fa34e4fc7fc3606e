/* What it costs the host to time a SIMT launch. */
#include "passes/simt/simt.h"

/* The timing engine runs one block of each kind, of which a ragged edge makes another, and takes
 * every block's accesses through the L2. */
double simt_trial_effort(const Kernel *kernel, const Tiling *tiling)
{
    const double setting_up = 450, each_block = 0.8, each_turn = 3, each_element = 5e-4;
    const double each_lane_step = 5e-3;
    double blocks = 1, turns = 1, results = 1, points = 1, kinds = 1;
    for (int a = 0; a < kernel->nest.rank; a++) {
        int64_t extent = kernel->nest.dims[a], size = tiling->sizes[a];
        bool is_reduced = axes_have(kernel->reduced, a);
        *(is_reduced ? &turns : &blocks) *= (double)ceil_div(extent, size);
        results *= is_reduced ? 1 : (double)extent;
        points *= (double)size;
        kinds += !is_reduced && extent % size;
        kinds *= kernel->attention.query_steps[a] ? (double)ceil_div(extent, size) : 1;
    }
    for (int a = 0; a < kernel->nest.rank; a++) /* the softmax is over the scores alone */
        points /= axes_have(kernel_whole_axes(kernel), a) ? (double)tiling->sizes[a] : 1;
    double on_lanes = tiling->spread.kind == SPREAD_LANES ? points * kernel->step_count : 0;
    return setting_up + each_block * blocks * (1 + turns / 16) + each_element * results +
           kinds * turns * (each_turn + each_lane_step * on_lanes);
}
