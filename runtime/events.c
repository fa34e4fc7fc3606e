/* Every count is a whole number or a half, so sums of them are exact in any order. */
#include "runtime/events.h"

#include <math.h>

#include "targets/cost.h"

void events_touch(EventCounts *events, Space space, DType dtype, double elements)
{
    if (space == SPACE_SCRATCHPAD)
        events->scratchpad_bytes += elements * (double)dtype_size(dtype);
    else if (space == SPACE_ACCUMULATOR)
        events->accumulator_bytes += elements * (double)dtype_size(dtype);
}

/* An element is held along the dimensions in which its tensor does not move. */
static double points_of(const Shape *shape, const int64_t *strides)
{
    double points = 1;
    for (int d = 0; d < shape->rank; d++)
        points *= strides[d] ? (double)shape->dims[d] : 1;
    return points;
}

static double factor_elements(const int64_t *sizes, int side)
{
    return (double)sizes[ROLE_BATCH] * (double)sizes[ROLE_K] *
           (double)sizes[side ? ROLE_N : ROLE_M];
}

/* Each write of a sum follows a read, but for the first of one that starts afresh. */
static void touch_product(EventCounts *events, const EventNest *nest, EventPasses passes,
                          double cores)
{
    const IsaInstruction *product = nest->instruction;
    double sums =
        ceil(points_of(nest->shape, nest->strides[0]) * (2 * passes.sums - !nest->accumulate));
    events_touch(events, product->operands[0].space, product->operands[0].dtype, cores * sums);
    if (shape_elements(nest->shape) == 0)
        return;
    for (int i = 0; i < factors_input_count(product->extras); i++) {
        const IsaOperand *input = &product->operands[isa_factor_operand(product, i)];
        double times = passes.factors[factors_side(product->extras, i)];
        events_touch(events, input->space, input->dtype,
                     cores * ceil(times * points_of(nest->shape, nest->strides[1 + i])));
    }
}

static void decode(EventCounts *events, const EventNest *nest, const Factors *factors,
                   const int64_t *sizes, EventPasses passes, double cores)
{
    for (int side = 0; side < 2 && shape_elements(nest->shape); side++)
        events->operations[factors_decoded_type(factors, side)] +=
            cores * ceil(passes.factors[side] * factor_elements(sizes, side) *
                         cost_decoding_operations(factors, side));
}

/* A lane holds a sum, and an element of one factor for all its multiply-adds. It reads the other's
 * for each. The one that is held saves the most decoding, as in cost_dot_cycles, or else reading.
 */
static void count_dot(EventCounts *events, const EventNest *nest, double cores)
{
    Factors factors = isa_factors(nest->instruction);
    int64_t sizes[ROLE_COUNT];
    events_measure(nest, sizes);
    double uses[2], decoding[2], reading[2];
    for (int side = 0; side < 2; side++) {
        uses[side] = (double)sizes[side ? ROLE_M : ROLE_N];
        double spared = factor_elements(sizes, side) * (uses[side] - 1);
        decoding[side] = spared * cost_decoding_operations(&factors, side);
        reading[side] = spared * dtype_bits(dtype_element(factors.types[side][FACTOR_VALUES]));
    }
    int held = decoding[0] != decoding[1] ? decoding[1] > decoding[0] : reading[1] > reading[0];
    EventPasses passes = {{1, 1}, 1};
    passes.factors[!held] = uses[!held];
    touch_product(events, nest, passes, cores);
    decode(events, nest, &factors, sizes, passes, cores);
}

void events_count_vector(EventCounts *events, const Target *target, const EventNest *nest,
                         double cores)
{
    const IsaInstruction *instruction = nest->instruction;
    int opcode = isa_base_number(instruction->opcode), tensor = 0;
    if (opcode == ISA_VECTOR_DOT) {
        count_dot(events, nest, cores);
        return;
    }
    double operations = cores * (double)shape_elements(nest->shape);
    bool reduces = opcode == ISA_VECTOR_REDUCE;
    DType widest = instruction->operands[0].dtype;
    for (int i = 0; i < instruction->operand_count; i++) {
        const IsaOperand *operand = &instruction->operands[i];
        if (instruction->opcode->fields[i].kind != OPERAND_TENSOR)
            continue;
        bool is_sum = reduces && tensor == 0;
        double times = is_sum ? 1 + nest->accumulate : operations > 0;
        if (operand->space != SPACE_IMMEDIATE)
            events_touch(events, operand->space, operand->dtype,
                         cores * times * points_of(nest->shape, nest->strides[tensor]));
        widest = dtype_size(operand->dtype) > dtype_size(widest) ? operand->dtype : widest;
        tensor++;
    }
    bool slow = scalar_op_info[isa_scalar_op(instruction->opcode)].traits & SCALAR_SLOW;
    events->operations[widest] += operations * (slow ? (double)target->vector.slow_cycles : 1);
}

/* A format with blocks is multiplied as it lies, and its price covers the scales. */
void events_count_matrix(EventCounts *events, const Target *target, const EventNest *nest,
                         EventPasses passes, double cores)
{
    touch_product(events, nest, passes, cores);
    const IsaInstruction *product = nest->instruction;
    if (!product->extras && product->operands[1].dtype == product->operands[2].dtype)
        return;
    Factors factors = isa_factors(product);
    int format = format_of_factors(target, &factors);
    if (factors_are_sparse(&factors) && target->matrix.sparse > 1)
        events->macs[format] -= cores * (double)shape_elements(nest->shape) / 2;
    if (factors_read_type(&factors) && format < FORMAT_MXFP8) {
        int64_t sizes[ROLE_COUNT];
        events_measure(nest, sizes);
        decode(events, nest, &factors, sizes, passes, cores);
    }
}
