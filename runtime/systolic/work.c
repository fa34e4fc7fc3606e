/* Applies targets/systolic_cost.h to a command, rounding every time up to a whole cycle. */
#include "runtime/systolic/work.h"

#include <math.h>

#include "runtime/events.h"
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
static int64_t gathered_bytes(int64_t burst, const Command *command)
{
    const View *source = &command->views[TENSOR_SOURCE];
    int64_t size = dtype_size(source->dtype);
    Shape lookups, row;
    command_split_gather(command, &lookups, &row);
    int64_t grain = gcd_i64(burst, command->gather.step * size);
    for (int d = 0; d < lookups.rank; d++)
        if (lookups.dims[d] > 1)
            grain = gcd_i64(grain, source->strides[d] * size);
    int64_t offset = burst - grain + command->places[TENSOR_SOURCE].address % grain;
    return shape_elements(&lookups) *
           cost_burst_bytes(burst, offset, source->dtype, &row, source->strides);
}

static int64_t moved_bytes(int64_t burst, const Command *command)
{
    if (command->opcode == SYSTOLIC_GATHER)
        return gathered_bytes(burst, command);
    int tensor = command_far_tensor(command);
    const View *view = &command->views[tensor];
    return cost_burst_bytes(burst, command->places[tensor].address, view->dtype,
                            command_reach(command, tensor), view->strides);
}

static Work move_bytes(const Target *target, Channel channel, int64_t bytes, double on_chip)
{
    bool is_dram = channel == CHANNEL_DRAM;
    double held =
        (double)bytes / (is_dram ? cost_dram_bytes_per_cycle : cost_sram_bytes_per_cycle)(target);
    double latency =
        is_dram ? cost_dram_latency_cycles(target) : (double)target->sram.latency_cycles;
    double occupied = ceil(fmax(held, on_chip));
    Work work = occupy(occupied, occupied + (bytes ? latency : 0));
    work.channel = channel;
    work.bytes = bytes;
    work.channel_cycles = whole_cycles(held);
    return work;
}

static Work transfer_work(const Program *program, const Command *command)
{
    const Target *target = &program->target;
    int64_t elements = shape_elements(&command->shape);
    int far = command_far_tensor(command);
    if (command->places[far].space == SPACE_SCRATCHPAD)
        return move_bytes(target, CHANNEL_DRAM, 0, systolic_copy_cycles(target, elements));
    double on_chip = systolic_port_cycles(target, command->views[TENSOR_RESULT].dtype, elements);
    if (program->sram_bytes && command_is_in_sram(command, program, far))
        return move_bytes(target, CHANNEL_SRAM, moved_bytes(1, command), on_chip);
    return move_bytes(target, CHANNEL_DRAM, moved_bytes(target->dram.burst_bytes, command),
                      on_chip);
}

Work work_of_peek(const Target *target)
{
    return move_bytes(target, CHANNEL_DRAM, target->dram.burst_bytes, 1);
}

static ArrayWindow window_of(const Target *target, const Command *command)
{
    if (target->matrix.dataflow != DATAFLOW_RS || shape_elements(&command->shape) == 0)
        return (ArrayWindow){0};
    const View *views = command->views;
    ContractionRole roles[MAX_RANK];
    for (int d = 0; d < command->shape.rank; d++) {
        bool moves[2] = {false, false};
        for (int i = TENSOR_A; i < command->tensor_count; i++)
            moves[factors_side(command->fold.product->extras, i - TENSOR_A)] |=
                views[i].strides[d] != 0;
        roles[d] = contraction_role(views[TENSOR_RESULT].strides[d], moves[0], moves[1]);
    }
    return systolic_find_window(&command->shape, roles, views[TENSOR_A].strides);
}

/* `strides` is room for a pointer to each tensor's. */
static EventNest nest_of(const Command *command, const IsaInstruction *instruction,
                         const int64_t **strides)
{
    for (int i = 0; i < command->tensor_count; i++)
        strides[i] = command->views[i].strides;
    return (EventNest){instruction, &command->shape, strides,
                       command_folds(command) && command->fold.accumulate};
}

static Work product_work(const Target *target, const Command *command)
{
    const int64_t *strides[MAX_TENSORS];
    EventNest nest = nest_of(command, command->fold.product, strides);
    int64_t sizes[ROLE_COUNT];
    events_measure(&nest, sizes);
    Factors factors = isa_factors(command->fold.product);
    bool on_array = command->unit == SYSTOLIC_MATRIX_UNIT;
    UnitCycles cycles;
    if (on_array) {
        TargetFormat format = format_for_factors(target, &factors);
        cycles = systolic_matrix_cycles(target, &format, sizes, window_of(target, command));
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

Work work_of_command(const Program *program, const Command *command)
{
    if (command->unit == SYSTOLIC_LOAD_UNIT || command->unit == SYSTOLIC_STORE_UNIT)
        return transfer_work(program, command);
    bool multiplies =
        command->unit == SYSTOLIC_MATRIX_UNIT || command->opcode == SYSTOLIC_VECTOR_DOT;
    return (multiplies ? product_work : vector_work)(&program->target, command);
}

/* A gather reads an index for each row. */
static void count_transfer(EventCounts *events, const Command *command)
{
    for (int i = TENSOR_RESULT; i <= TENSOR_SOURCE; i++)
        events_touch(events, command->places[i].space, command->views[i].dtype,
                     (double)shape_elements(command_reach(command, i)));
    if (command->opcode == SYSTOLIC_GATHER) {
        Shape lookups, row;
        command_split_gather(command, &lookups, &row);
        events_touch(events, command->places[TENSOR_INDICES].space,
                     command->views[TENSOR_INDICES].dtype, (double)shape_elements(&lookups));
    }
}

void work_count_events(EventCounts *events, const Program *program, const Command *command)
{
    const int64_t *strides[MAX_TENSORS];
    EventNest nest = nest_of(command, &program->code.items[command->instruction], strides);
    if (command->unit == SYSTOLIC_VECTOR_UNIT) {
        events_count_vector(events, &program->target, &nest, 1);
    } else if (command->unit == SYSTOLIC_MATRIX_UNIT) {
        int64_t sizes[ROLE_COUNT];
        events_measure(&nest, sizes);
        ArrayPasses passes =
            systolic_matrix_passes(&program->target, sizes, window_of(&program->target, command));
        events_count_matrix(events, &program->target, &nest,
                            (EventPasses){{passes.a, passes.b}, passes.sums}, 1);
    } else {
        count_transfer(events, command);
    }
}
