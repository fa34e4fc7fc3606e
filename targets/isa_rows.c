/* The rules for operands' types that instructions of several families follow. */
#include "targets/isa_rows.h"

#include <inttypes.h>

bool isa_expect_type(const IsaInstruction *instruction, int index, DType expected, Error *error)
{
    DType found = instruction->operands[index].dtype;
    return found == expected || error_set(error, ERROR_INPUT, "%s has type %s, expected %s",
                                          instruction->opcode->fields[index].name,
                                          dtype_name(found), dtype_name(expected));
}

bool isa_check_factors(DType a, DType b, Error *error)
{
    return dtype_product(a, b) != DTYPE_NONE ||
           error_set(error, ERROR_INPUT, "cannot multiply %s by %s", dtype_name(a), dtype_name(b));
}

bool isa_check_transfer(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return isa_expect_type(instruction, 0, instruction->operands[1].dtype, error) ||
           error_prefix(error, "a transfer keeps the type");
}

bool isa_check_padded(const IsaInstruction *instruction, const Target *target, Error *error)
{
    return isa_check_transfer(instruction, target, error) &&
           isa_expect_type(instruction, 5, instruction->operands[1].dtype, error);
}

bool isa_check_peek(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return isa_expect_type(instruction, ISA_PEEK_FLAG, DTYPE_BOOL, error) &&
           (!instruction->operands[ISA_PEEK_FLAG].count ||
            error_set(error, ERROR_INPUT, "flag is one element, and has no strides"));
}

bool isa_check_number(const IsaInstruction *instruction, int index, int64_t low, int64_t high,
                      Error *error)
{
    IsaValue value = instruction->operands[index].value;
    const char *name = instruction->opcode->fields[index].name;
    if (value.is_register)
        return error_set(error, ERROR_INPUT, "%s cannot come from a register", name);
    return (value.number >= low && value.number <= high) ||
           error_set(error, ERROR_INPUT, "%s is %" PRId64 ", expected %" PRId64 " to %" PRId64,
                     name, value.number, low, high);
}
