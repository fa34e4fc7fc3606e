/* The SIMT family's costs in closed form. docs/timing-simt.md states them for users. */
#include "targets/simt_cost.h"

#include <math.h>

#include "targets/simt_isa.h"

MmaCost simt_mma_cost(const Target *target, DType dtype, int64_t rows, int64_t columns,
                      int64_t depth)
{
    double size = (double)dtype_size(dtype);
    TargetFormat format = format_as_reached(target, *target_matrix_format(target, dtype), false);
    MmaFactors factors = {format.rate, {size, size}};
    return simt_mma_cost_of(target, factors, rows, columns, depth);
}

MmaCost simt_mma_cost_of(const Target *target, MmaFactors factors, int64_t rows, int64_t columns,
                         int64_t depth)
{
    const int64_t *shape = target->matrix.shape;
    double steps = (double)ceil_div(rows, shape[0]) * (double)ceil_div(columns, shape[1]) *
                   (double)ceil_div(depth, shape[2]);
    double macs = steps * (double)(shape[0] * shape[1] * shape[2]);
    double bytes =
        ((double)rows * factors.element_bytes[0] + (double)columns * factors.element_bytes[1]) *
        (double)depth;
    double piece_bytes = SIMT_PIECE_LINES * SIMT_PIECE_LINE_BYTES;
    return (MmaCost){macs / ((double)target->matrix.macs * factors.rate),
                     bytes / simt_shared_bytes_per_cycle(target),
                     steps + ceil(bytes / (SIMT_PIECES_PER_SLOT * piece_bytes)),
                     (double)(ceil_div(depth, shape[2]) * target->matrix.latency_cycles) /
                         factors.rate};
}

double simt_lane_cycles(const Target *target, DType dtype, bool slow)
{
    int64_t passes = isa_lane_words(dtype) * (slow ? target->vector.slow_cycles : 1);
    return (double)(target->cores.warp * passes) / (double)target->vector.lanes;
}

double simt_shared_bytes_per_cycle(const Target *target)
{
    return (double)(target->scratchpad.banks * SIMT_BANK_BYTES);
}

double simt_port_bytes_per_cycle(const Target *target, double blocks)
{
    double share = cost_dram_bytes_per_cycle(target);
    if (target->cache.size_bytes)
        share = target->cache.bytes_per_second / target->clock.frequency_hz /
                min_f64(blocks, (double)target->cores.count);
    return min_f64(share, (double)target->cores.port_bytes);
}

double simt_global_latency_cycles(const Target *target, bool hits)
{
    if (!target->cache.size_bytes)
        return cost_dram_latency_cycles(target);
    return max_f64((double)target->cache.latency_cycles,
                   hits ? 0 : cost_dram_latency_cycles(target));
}

double simt_least_cycles(const Target *target, double dram_cycles, double matrix_cycles)
{
    double ramp = cost_cycles_in(target, target->dram.ramp_seconds);
    if (ramp > 0)
        dram_cycles += ramp * dram_cycles / (ramp + dram_cycles);
    if (target->cores.overlap == 1)
        return dram_cycles;
    return dram_cycles + matrix_cycles -
           target->cores.overlap * min_f64(dram_cycles, matrix_cycles);
}

double simt_launch_cycles(const Target *target)
{
    return max_f64(1, cost_cycles_in(target, target->cores.launch_seconds));
}
