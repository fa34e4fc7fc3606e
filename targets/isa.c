/* Looking instructions up in a family's table, and checking them against it. */
#include "targets/isa.h"

#include <inttypes.h>

#include "targets/isa_lanes.h"
#include "targets/simt_isa.h"
#include "targets/systolic_isa.h"
#include "targets/wafer_isa.h"

const IsaTable *isa_of_target(const Target *target)
{
    static const IsaTable *const tables[] = {
        [FAMILY_SYSTOLIC] = &systolic_isa, [FAMILY_SIMT] = &simt_isa, [FAMILY_WAFER] = &wafer_isa};
    return tables[target->family];
}

const IsaOpcode *isa_next(const IsaTable *table, const IsaOpcode *opcode)
{
    const IsaOpcode *end = table->opcodes + table->opcode_count;
    for (opcode = opcode ? opcode + 1 : table->opcodes; opcode < end; opcode++)
        if (opcode->name)
            return opcode;
    return NULL;
}

const IsaOpcode *isa_find(const IsaTable *table, int number)
{
    for (const IsaOpcode *opcode = NULL; (opcode = isa_next(table, opcode));)
        if (opcode->number == number)
            return opcode;
    return NULL;
}

int isa_field_count(const IsaOpcode *opcode)
{
    int count = 0;
    while (count < ISA_MAX_OPERANDS && opcode->fields[count].name &&
           !opcode->fields[count].is_extra)
        count++;
    return count;
}

bool isa_takes_extras(const IsaOpcode *opcode)
{
    return opcode->fields[isa_field_count(opcode)].is_extra;
}

const char *isa_operand_name(const IsaInstruction *instruction, int index)
{
    const IsaOpcode *opcode = instruction->opcode;
    return opcode->fields[index].is_extra
               ? factors_extra_name(instruction->extras, 2 + index - isa_field_count(opcode))
               : opcode->fields[index].name;
}

const char *isa_tensor_name(const IsaInstruction *instruction, int tensor)
{
    int index = 0;
    while (instruction->opcode->fields[index].kind != OPERAND_TENSOR || tensor-- > 0)
        index++;
    return isa_operand_name(instruction, index);
}

static bool check_index(int64_t number, int low, int count, const char *what, Error *error)
{
    return (number >= low && number < count) ||
           error_set(error, ERROR_INPUT, "there is no %s %" PRId64 "; expected %d to %d", what,
                     number, low, count - 1);
}

/* For what must be known before the program runs. */
static bool check_fixed(IsaValue value, int low, int count, const char *what, Error *error)
{
    if (value.is_register)
        return error_set(error, ERROR_INPUT, "a %s cannot come from a register", what);
    return check_index(value.number, low, count, what, error);
}

static bool check_value(const IsaField *field, IsaValue value, Error *error)
{
    if (value.is_register)
        return check_index(value.number, 0, ISA_REGISTER_COUNT, "register", error);
    return !field->is_count || value.number >= 0 ||
           error_set(error, ERROR_INPUT, "%" PRId64 " is negative", value.number);
}

static bool check_items(const IsaField *field, const IsaOperand *operand, Error *error)
{
    if (operand->count < 0 || operand->count > MAX_RANK)
        return error_set(error, ERROR_INPUT, "it has %d dimensions, expected at most %d",
                         operand->count, MAX_RANK);
    for (int d = 0; d < operand->count; d++)
        if (!check_value(field, operand->items[d], error))
            return false;
    return true;
}

static bool check_space(const IsaTable *table, const IsaField *field, Space space, Error *error)
{
    if ((unsigned)space < SPACE_COUNT && field->spaces >> space & 1)
        return true;
    Text allowed = {0};
    isa_print_spaces(&allowed, table, field->spaces);
    error_set(error, ERROR_INPUT, "its space is %s, expected %s", isa_space_name(table, space),
              text_string(&allowed));
    text_free(&allowed);
    return false;
}

static bool check_immediate(const IsaOperand *operand, Error *error)
{
    int64_t width = operand->dtype == DTYPE_BOOL ? 1 : dtype_bits(operand->dtype);
    uint64_t bits = (uint64_t)operand->value.number;
    return operand->value.is_register || width == 64 || bits >> width == 0 ||
           error_set(error, ERROR_INPUT, "the bits 0x%" PRIx64 " are not a value of type %s", bits,
                     dtype_name(operand->dtype));
}

bool isa_check_dtype(DType dtype, Error *error)
{
    return dtype_is_valid(dtype) ||
           error_set(error, ERROR_INPUT, "there is no element type %d", (int)dtype);
}

bool isa_check_floats(const Target *target, DType dtype, Error *error)
{
    return target_has_floats(target) || !dtype_is_valid(dtype) || !dtype_is_float(dtype) ||
           error_set(error, ERROR_UNSUPPORTED,
                     "its type is %s, but %s has no floats (arithmetic.floats is no)",
                     dtype_name(dtype), target->name);
}

static bool check_tensor(const IsaTable *table, const IsaField *field, const IsaOperand *operand,
                         Error *error)
{
    if (!isa_check_dtype(operand->dtype, error) ||
        !check_space(table, field, operand->space, error) ||
        !check_value(field, operand->value, error))
        return false;
    if (operand->space != SPACE_IMMEDIATE)
        return check_items(field, operand, error);
    return operand->count ? error_set(error, ERROR_INPUT, "an immediate has no strides")
                          : check_immediate(operand, error);
}

static bool check_operand(const Target *target, const IsaCode *code,
                          const IsaInstruction *instruction, int index, Error *error)
{
    const IsaTable *table = isa_of_target(target);
    const IsaField *field = &instruction->opcode->fields[index];
    const IsaOperand *operand = &instruction->operands[index];
    IsaValue value = operand->value;
    switch (field->kind) {
    case OPERAND_REGISTER:
        return check_index(value.number, 0, ISA_REGISTER_COUNT, "register", error);
    case OPERAND_VALUE: return check_value(field, value, error);
    case OPERAND_LIST: return check_items(field, operand, error);
    case OPERAND_TENSOR: return check_tensor(table, field, operand, error);
    case OPERAND_LABEL: return check_fixed(value, 0, code->count, "instruction", error);
    case OPERAND_UNIT: return check_fixed(value, 1, table->unit_count, "queue", error);
    case OPERAND_SEMAPHORE:
        return check_fixed(value, 0, table->semaphore_count, "semaphore", error);
    case OPERAND_LANES:
        return isa_check_lanes(instruction, index, error) &&
               (operand->lanes.count ||
                (check_value(field, value, error) && check_immediate(operand, error)));
    case OPERAND_ADDRESS:
        return check_space(table, field, operand->space, error) &&
               check_items(field, operand, error) && isa_check_address(operand, error);
    case OPERAND_FRAGMENT:
        return isa_check_dtype(operand->dtype, error) && isa_check_fragment(operand, target, error);
    }
    return false;
}

/* The first list of an instruction is its shape. */
static bool check_ranks(const IsaInstruction *instruction, Error *error)
{
    const IsaField *fields = instruction->opcode->fields;
    const IsaOperand *operands = instruction->operands;
    int shape = 0;
    while (shape < instruction->operand_count && fields[shape].kind != OPERAND_LIST)
        shape++;
    for (int i = 0; i < instruction->operand_count && shape < instruction->operand_count; i++) {
        bool is_strided = fields[i].kind == OPERAND_TENSOR && operands[i].space != SPACE_IMMEDIATE;
        if ((is_strided || fields[i].kind == OPERAND_LIST) &&
            operands[i].count != operands[shape].count)
            return error_set(error, ERROR_INPUT, "%s has rank %d, but %s has rank %d",
                             isa_operand_name(instruction, i), operands[i].count,
                             fields[shape].name, operands[shape].count);
    }
    return true;
}

static bool check_instruction(const Target *target, const IsaCode *code, int index, Error *error)
{
    const IsaInstruction *instruction = &code->items[index];
    const IsaOpcode *opcode = instruction->opcode;
    if (instruction->extras >> (isa_takes_extras(opcode) ? FACTORS_MAX_EXTRAS : 0))
        return error_set(error, ERROR_UNSUPPORTED, "its extra operands may need a newer Kiln");
    int expected = isa_field_count(opcode) + __builtin_popcount(instruction->extras);
    if (instruction->operand_count != expected)
        return error_set(error, ERROR_INPUT, "it has %d operands, expected %d",
                         instruction->operand_count, expected);
    if (!isa_check_mode(instruction, error))
        return false;
    for (int i = 0; i < instruction->operand_count; i++)
        if (!check_operand(target, code, instruction, i, error) ||
            !isa_check_floats(target, instruction->operands[i].dtype, error))
            return error_prefix(error, "%s", isa_operand_name(instruction, i));
    for (int i = 0; i < COUNT_OF(instruction->types); i++)
        if (!isa_check_floats(target, instruction->types[i], error))
            return false;
    if ((!opcode->has_several_nests && !check_ranks(instruction, error)) ||
        !isa_check_ranges(instruction, error) ||
        (opcode->check && !opcode->check(instruction, target, error)))
        return false;
    return index + 1 < code->count || opcode->ends_flow ||
           error_set(error, ERROR_INPUT, "control would run off the end of the code; add a halt");
}

bool isa_validate(const Target *target, const IsaCode *code, int index, Error *error)
{
    const IsaOpcode *opcode = code->items[index].opcode;
    if (!opcode)
        return error_set(error, ERROR_INPUT, "it has no opcode");
    return check_instruction(target, code, index, error) || error_prefix(error, "%s", opcode->name);
}
