#include "targets/link_rows.h"

bool isa_check_link(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    const IsaOperand *tensor = &instruction->operands[LINK_TENSOR];
    const IsaValue *last = tensor->count ? &tensor->items[tensor->count - 1] : NULL;
    return (last && tensor->count <= 2 && !last->is_register && last->number == 1) ||
           error_set(error, ERROR_INPUT,
                     "a message is one or more dense rows, so %s has one stride or two, and the "
                     "last is 1",
                     isa_operand_name(instruction, LINK_TENSOR));
}
