/* The SIMT family's part of passes/estimate.h. */
#include <math.h>

#include "passes/estimate.h"
#include "passes/simt/simt.h"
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

/* Each block that reads a tile of the operand computes it again. A block is taken to have a core's
 * share of the results, and to be twice as long as a square along the side that saves such repeats.
 * Every input and the result pass through shared memory, and inputs that are wider than the result
 * take more of the port. */
static double prologue_cycles(const Target *target, const Prologue *prologue)
{
    enum { THREAD_SIDE = 4 }; /* on the lanes it is each thread that computes its operands */
    const int64_t *sizes = prologue->reader.product.sizes;
    double cores = (double)target->cores.count, batch = (double)sizes[ROLE_BATCH];
    double own = (double)sizes[prologue->operand ? ROLE_N : ROLE_M];
    double other = (double)sizes[prologue->operand ? ROLE_M : ROLE_N];
    double share = batch * own * other / cores;
    double side = fmax(fmax(2 * sqrt(share), share / own), (double)target->matrix.shape[SIDE_ROWS]);
    bool is_on_lanes = !target_matrix_format(target, prologue->reader.product.dtype);
    double repeats = ceil(other / (is_on_lanes ? THREAD_SIDE : fmin(side, SIMT_LONGEST_SIDE)));
    double elements = batch * own * (double)sizes[ROLE_K] * repeats / cores;
    double wider = fmax(prologue->loaded_bytes - prologue->result.chip_bytes, 0);
    double each = (prologue->own.lane_operations / (double)target->vector.lanes +
                   wider / simt_port_bytes_per_cycle(target, cores)) /
                      prologue->elements +
                  (prologue->loads + 1) / (double)target->cores.warp;
    double dram = prologue->own.dram_bytes / cost_dram_bytes_per_cycle(target);
    return fmax(elements * each,
                dram + start_cycles(target) - estimate_cycles(target, &prologue->reader));
}

const Estimator simt_estimator = {matrix_cycles, start_cycles, chip_bytes, chip_cycles,
                                  .prologue_cycles = prologue_cycles};
