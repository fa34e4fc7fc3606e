/* The rules for the types of a vector unit's operands. */
#include "targets/vector_rows.h"

bool isa_check_indices(DType dtype, Error *error)
{
    return dtype == DTYPE_I32 || dtype == DTYPE_I64 ||
           error_set(error, ERROR_INPUT, "indices has type %s, expected i32 or i64",
                     dtype_name(dtype));
}

static bool check_scalar_op(const IsaInstruction *instruction, ScalarOp op, const DType *types,
                            Error *error)
{
    DType result = scalar_result_type(op, types, instruction->operands[0].dtype);
    if (result != DTYPE_NONE)
        return isa_expect_type(instruction, 0, result, error);
    Text names = {0};
    for (int i = 0; i < scalar_op_info[op].operand_count; i++)
        text_format(&names, "%s%s", i ? ", " : "", dtype_name(types[i]));
    error_set(error, ERROR_INPUT, "it does not take operands of type %s", text_string(&names));
    text_free(&names);
    return false;
}

bool isa_check_reduce(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    ScalarOp op = isa_scalar_op(instruction->opcode);
    bool has_source = instruction->opcode->fields[1].kind == OPERAND_TENSOR;
    DType source = instruction->operands[has_source].dtype;
    return check_scalar_op(instruction, op, (DType[SCALAR_MAX_OPERANDS]){source, source}, error);
}

bool isa_check_map(const IsaInstruction *instruction, const Target *target, Error *error)
{
    (void)target;
    ScalarOp op = isa_scalar_op(instruction->opcode);
    DType types[SCALAR_MAX_OPERANDS] = {0};
    for (int i = 0; i < scalar_op_info[op].operand_count; i++)
        types[i] = instruction->operands[1 + i].dtype;
    return check_scalar_op(instruction, op, types, error);
}
