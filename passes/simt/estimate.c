/* The SIMT family's part of passes/estimate.h. */
#include <math.h>

#include "passes/estimate.h"
#include "targets/simt_cost.h"

/* Each core takes a square of the results, and must bring in the rows and columns for it. So a
 * product with few results moves more bytes for each of them, and may leave cores idle. */
static double matrix_cycles(const Target *target, const TargetFormat *format,
                            const Product *product)
{
    const int64_t *sizes = product->sizes, *step = target->matrix.shape;
    double rows = (double)round_up(sizes[ROLE_M], step[0]);
    double columns = (double)round_up(sizes[ROLE_N], step[1]);
    double depth = (double)round_up(sizes[ROLE_K], step[2]);
    double results = (double)sizes[ROLE_BATCH] * rows * columns;
    double least = (double)(step[0] * step[1] * target->matrix.count);
    double share = fmax(results / (double)target->cores.count, least);
    double side = fmin(sqrt(share), fmin(rows, columns));
    double bytes = (side + share / side) * depth * (double)dtype_size(product->dtype);
    double peak = target_peak_macs_per_cycle(target, format) / (double)target->cores.count;
    return fmax(share * depth / peak, bytes / simt_port_bytes_per_cycle(target, results / share));
}

static double start_cycles(const Target *target)
{
    return simt_launch_cycles(target) + 2 * simt_global_latency_cycles(target, false);
}

/* A quarter of the L2 is left for the weights that pass through it. */
static int64_t chip_bytes(const Target *target)
{
    return target->cache.size_bytes / 4 * 3;
}

/* A tensor in the L2 comes through the cores' ports. */
static double chip_cycles(const Target *target, double bytes)
{
    double cores = (double)target->cores.count;
    return bytes / (cores * simt_port_bytes_per_cycle(target, cores));
}

const Estimator simt_estimator = {matrix_cycles, start_cycles, chip_bytes, chip_cycles};
