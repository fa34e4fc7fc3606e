/* Applies targets/systolic_cost.h to a command, rounding every time up to a whole cycle. */
#include "runtime/systolic/work.h"

#include <math.h>

#include "targets/systolic_cost.h"

static int64_t whole_cycles(double cycles)
{
    return cycles < (double)TIMING_LIMIT ? (int64_t)ceil(cycles) : TIMING_LIMIT;
}

static Work occupy(double occupied, double latency)
{
    return (Work){max_i64(whole_cycles(occupied), 1), max_i64(whole_cycles(latency), 1)};
}

/* The indices are unknown, so no two rows share a burst, and each starts as late in its burst as
 * the step and the strides allow. */
static int64_t gathered_bytes(const Target *target, const Command *command)
{
    const View *source = &command->views[TENSOR_SOURCE];
    int64_t size = dtype_size(source->dtype), burst = target->dram.burst_bytes;
    Shape lookups, row;
    command_split_gather(command, &lookups, &row);
    int64_t grain = gcd_i64(burst, command->gather.step * size);
    for (int d = 0; d < lookups.rank; d++)
        if (lookups.dims[d] > 1)
            grain = gcd_i64(grain, source->strides[d] * size);
    int64_t offset = burst - grain + command->places[TENSOR_SOURCE].address % grain;
    return shape_elements(&lookups) *
           cost_dram_bytes(target, offset, source->dtype, &row, source->strides);
}

static int64_t moved_bytes(const Target *target, const Command *command)
{
    if (command->opcode == SYSTOLIC_GATHER)
        return gathered_bytes(target, command);
    int tensor = command_far_tensor(command);
    const View *view = &command->views[tensor];
    return cost_dram_bytes(target, command->places[tensor].address, view->dtype,
                           command_reach(command, tensor), view->strides);
}

static Work move_bytes(const Target *target, int64_t bytes, double on_chip)
{
    double in_dram = (double)bytes / cost_dram_bytes_per_cycle(target);
    double occupied = ceil(fmax(in_dram, on_chip));
    Work work = occupy(occupied, occupied + (bytes ? cost_dram_latency_cycles(target) : 0));
    work.dram_bytes = bytes;
    work.dram_cycles = whole_cycles(in_dram);
    return work;
}

static Work transfer_work(const Target *target, const Command *command)
{
    int64_t elements = shape_elements(&command->shape);
    if (command->places[command_far_tensor(command)].space == SPACE_SCRATCHPAD)
        return move_bytes(target, 0, systolic_copy_cycles(target, elements));
    return move_bytes(target, moved_bytes(target, command),
                      systolic_port_cycles(target, command->views[TENSOR_RESULT].dtype, elements));
}

Work work_of_peek(const Target *target)
{
    return move_bytes(target, target->dram.burst_bytes, 1);
}

static Work product_work(const Target *target, const Command *command)
{
    const int64_t *strides[MAX_TENSORS];
    for (int i = 0; i < command->tensor_count; i++)
        strides[i] = command->views[i].strides;
    int64_t sizes[ROLE_COUNT];
    factors_measure(&command->shape, command->fold.product->extras, strides,
                    command->fold.accumulate, sizes);
    Factors factors = isa_factors(command->fold.product);
    bool on_array = command->unit == SYSTOLIC_MATRIX_UNIT;
    UnitCycles cycles;
    if (on_array) {
        TargetFormat format = format_for_factors(target, &factors);
        cycles = systolic_matrix_cycles(target, &format, sizes);
    } else {
        cycles.occupied = cycles.latency = cost_dot_cycles(target, &factors, sizes);
    }
    Work work = occupy(cycles.occupied, cycles.latency);
    work.macs = shape_elements(&command->shape);
    work.mac_format = format_of_factors(target, &factors);
    work.peak_cycles =
        (double)work.macs / cost_peak_macs_per_cycle(target, work.mac_format, on_array);
    return work;
}

static Work vector_work(const Target *target, const Command *command)
{
    int64_t elements = shape_elements(&command->shape);
    int64_t results = shape_elements(command_reach(command, TENSOR_RESULT));
    if (command_folds(command) && !command->fold.accumulate)
        elements = max_i64(elements, results);
    bool slow = command->opcode == SYSTOLIC_VECTOR_MAP &&
                (scalar_op_info[command->op].traits & SCALAR_SLOW);
    double cycles = command->opcode == SYSTOLIC_VECTOR_REDUCE
                        ? cost_reduce_cycles(target, elements, results)
                        : cost_vector_cycles(target, elements, slow);
    return occupy(cycles, cycles);
}

Work work_of_command(const Target *target, const Command *command)
{
    if (command->unit == SYSTOLIC_LOAD_UNIT || command->unit == SYSTOLIC_STORE_UNIT)
        return transfer_work(target, command);
    bool multiplies =
        command->unit == SYSTOLIC_MATRIX_UNIT || command->opcode == SYSTOLIC_VECTOR_DOT;
    return (multiplies ? product_work : vector_work)(target, command);
}
