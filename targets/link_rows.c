#include "targets/link_rows.h"

bool isa_check_link(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    return !instruction->operands[LINK_TENSOR].count ||
           error_set(error, ERROR_INPUT, "a message is dense, so %s has no strides",
                     isa_operand_name(instruction, LINK_TENSOR));
}
