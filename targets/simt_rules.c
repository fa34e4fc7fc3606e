/* The rules for single SIMT instructions: launches against the machine, types, widths and ranks. */
#include "targets/simt_rules.h"

#include <inttypes.h>

#include "targets/isa_rows.h"
#include "targets/simt_occupancy.h"

static bool exceeds(const Target *target, int64_t need, const char *what, int64_t limit,
                    const char *attribute, Error *error)
{
    return error_set(error, ERROR_UNSUPPORTED,
                     "a block needs %" PRId64 " %s, but %s allows %" PRId64 " (%s)", need, what,
                     target->name, limit, attribute);
}

static bool check_block_fits(const Target *target, BlockNeeds needs, Error *error)
{
    if (needs.threads > target->cores.threads)
        return exceeds(target, needs.threads, "threads", target->cores.threads, "cores.threads",
                       error);
    Occupancy occupancy = simt_occupancy(target, needs);
    int64_t warps = ceil_div(needs.threads, target->cores.warp);
    if (occupancy.blocks > 0)
        return true;
    if (occupancy.limit == LIMIT_WARPS)
        return exceeds(target, warps, "warps", target->cores.warps, "cores.warps", error);
    if (occupancy.limit == LIMIT_REGISTERS)
        return exceeds(target, warps * target->cores.warp * needs.registers * 4,
                       "bytes of registers", target->cores.register_bytes, "cores.registers",
                       error);
    return exceeds(target, needs.shared_bytes, "bytes of shared memory",
                   target->scratchpad.size_bytes, "scratchpad.size", error);
}

bool simt_check_launch(const IsaInstruction *instruction, const Target *target, Error *error)
{
    const IsaOperand *operands = instruction->operands;
    if (operands[0].count > SIMT_GRID_RANK)
        return error_set(error, ERROR_INPUT, "grid has %d sizes, expected at most %d",
                         operands[0].count, SIMT_GRID_RANK);
    BlockNeeds needs = {operands[1].value.number, operands[2].value.number,
                        operands[3].value.number};
    return isa_check_number(instruction, 1, 1, INT32_MAX, error) &&
           isa_check_number(instruction, 2, 0, ISA_LANE_REGISTER_COUNT, error) &&
           isa_check_number(instruction, 3, 0, INT64_MAX, error) &&
           check_block_fits(target, needs, error);
}

bool simt_check_for(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    IsaValue step = instruction->operands[3].value;
    return step.is_register || step.number > 0 ||
           error_set(error, ERROR_INPUT, "step is %" PRId64 ", expected a positive number",
                     step.number);
}

bool simt_check_block_id(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return isa_check_number(instruction, 1, 0, SIMT_GRID_RANK - 1, error);
}

bool simt_check_wait(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return isa_check_number(instruction, 0, 0, INT32_MAX, error);
}

static bool check_count(const IsaInstruction *instruction, int index, int expected, Error *error)
{
    int found = isa_value_count(&instruction->operands[index]);
    return found == expected || error_set(error, ERROR_INPUT, "%s has %d values, expected %d",
                                          instruction->opcode->fields[index].name, found, expected);
}

bool simt_check_id(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return check_count(instruction, 0, 1, error);
}

bool simt_check_shuffle(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return check_count(instruction, 2, 1, error);
}

bool simt_check_map(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    ScalarOp op = isa_scalar_op(instruction->opcode);
    DType types[SCALAR_MAX_OPERANDS] = {0};
    for (int i = 1; i < instruction->operand_count; i++)
        types[i - 1] = instruction->operands[i].dtype;
    return scalar_result_type(op, types, instruction->types[0]) != DTYPE_NONE ||
           error_set(error, ERROR_INPUT, "it does not take operands of type %s",
                     dtype_name(instruction->types[0]));
}

bool simt_check_fma(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return isa_check_factors(instruction->types[0], instruction->types[1], error);
}

bool simt_check_mad(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    DType dtype = instruction->types[0];
    return (dtype_is_integer(dtype) && dtype_size(dtype) >= 4) ||
           error_set(error, ERROR_INPUT, "its type is %s, expected an integer of 32 or 64 bits",
                     dtype_name(dtype));
}

bool simt_check_index(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    DType dtype = instruction->types[0];
    return dtype == DTYPE_I32 || dtype == DTYPE_I64 ||
           error_set(error, ERROR_INPUT, "its type is %s, expected i32 or i64", dtype_name(dtype));
}

static bool check_width(const IsaOperand *values, Error *error)
{
    int count = isa_value_count(values);
    int most = SIMT_MAX_ACCESS_BYTES / (int)dtype_size(values->dtype);
    return (count <= most && !(count & (count - 1))) ||
           error_set(
               error, ERROR_INPUT,
               "a lane cannot move %d elements of %s at once; expected a power of two up to %d",
               count, dtype_name(values->dtype), most);
}

bool simt_check_load(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return check_width(&instruction->operands[0], error);
}

bool simt_check_store(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return check_width(&instruction->operands[1], error);
}

bool simt_check_atomic(const IsaInstruction *instruction, const Target *target, Error *error)
{
    return simt_check_mad(instruction, target, error) && check_count(instruction, 1, 1, error);
}

/* A matrix has a stride for each dimension of two of the lists. */
static bool check_strides(const IsaInstruction *instruction, int tensor, int rows, int columns,
                          Error *error)
{
    const IsaField *fields = instruction->opcode->fields;
    const IsaOperand *operands = instruction->operands;
    int expected = operands[rows].count + operands[columns].count;
    return operands[tensor].count == expected ||
           error_set(error, ERROR_INPUT, "%s has %d strides, but %s and %s have %d dimensions",
                     isa_operand_name(instruction, tensor), operands[tensor].count,
                     fields[rows].name, fields[columns].name, expected);
}

bool simt_check_mma(const IsaInstruction *instruction, const Target *target, Error *error)
{
    enum { ROWS = 3, COLUMNS, DEPTH };
    const IsaOperand *operands = instruction->operands;
    int rank = operands[ROWS].count + operands[COLUMNS].count + operands[DEPTH].count;
    if (rank > MAX_RANK)
        return error_set(error, ERROR_INPUT,
                         "its lists have %d dimensions in all, expected at most %d", rank,
                         MAX_RANK);
    for (int i = 0; i < factors_input_count(instruction->extras); i++) {
        bool is_of_b = factors_side(instruction->extras, i);
        if (!check_strides(instruction, isa_factor_operand(instruction, i), is_of_b ? DEPTH : ROWS,
                           is_of_b ? COLUMNS : DEPTH, error))
            return false;
    }
    return isa_check_format(instruction, target, "fma", error) &&
           isa_check_product(instruction, target, error);
}

bool simt_check_fragment_transfer(const IsaInstruction *instruction, const Target *target,
                                  Error *error)
{
    int tensor = instruction->opcode->number == SIMT_FRAGMENT_LOAD;
    return check_strides(instruction, tensor, 2, 3, error) &&
           isa_check_transfer(instruction, target, error);
}

bool simt_check_fragment_places(const IsaInstruction *instruction, const Target *target,
                                Error *error)
{
    (void)target;
    return check_count(instruction, 0, isa_value_count(&instruction->operands[1]), error);
}
