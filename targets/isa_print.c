/* Instructions as text: the operands of one for assembly, and a table's rows for its reference. */
#include <inttypes.h>

#include "targets/isa.h"

const char *isa_space_name(Space space)
{
    static const char *const names[SPACE_COUNT] = {
        [SPACE_IMMEDIATE] = "immediate", [SPACE_DRAM] = "dram",       [SPACE_CONSTANT] = "const",
        [SPACE_STATE] = "state",         [SPACE_SCRATCHPAD] = "spad", [SPACE_ACCUMULATOR] = "acc",
    };
    return (unsigned)space < SPACE_COUNT ? names[space] : "unknown";
}

void isa_print_spaces(Text *text, unsigned spaces)
{
    for (int space = 0; space < SPACE_COUNT; space++) {
        if (!(spaces >> space & 1))
            continue;
        int later = __builtin_popcount(spaces >> (space + 1));
        text_add(text, isa_space_name((Space)space));
        text_add(text, later > 1 ? ", " : later ? " or " : "");
    }
}

static void print_value(Text *text, IsaValue value)
{
    text_format(text, "%s%" PRId64, value.is_register ? "r" : "", value.number);
}

static void print_items(Text *text, const IsaOperand *operand)
{
    for (int d = 0; d < operand->count; d++) {
        text_add(text, d ? ", " : "");
        print_value(text, operand->items[d]);
    }
    text_add(text, "]");
}

static void print_tensor(Text *text, const IsaOperand *operand)
{
    if (operand->space != SPACE_IMMEDIATE) {
        text_format(text, "%s.%s[", isa_space_name(operand->space), dtype_name(operand->dtype));
        print_value(text, operand->value);
        text_add(text, operand->count ? ": " : "");
        print_items(text, operand);
        return;
    }
    text_format(text, "%s(", dtype_name(operand->dtype));
    if (operand->value.is_register)
        print_value(text, operand->value);
    else
        scalar_print(text, (Scalar){operand->dtype, (uint64_t)operand->value.number});
    text_add(text, ")");
}

void isa_print_operands(Text *text, const IsaTable *table, const IsaInstruction *instruction)
{
    for (int i = 0; i < instruction->operand_count; i++) {
        const IsaOperand *operand = &instruction->operands[i];
        int64_t number = operand->value.number;
        text_add(text, i ? ", " : "");
        switch (instruction->opcode->fields[i].kind) {
        case OPERAND_REGISTER: text_format(text, "r%" PRId64, number); break;
        case OPERAND_VALUE: print_value(text, operand->value); break;
        case OPERAND_LIST:
            text_add(text, "[");
            print_items(text, operand);
            break;
        case OPERAND_TENSOR: print_tensor(text, operand); break;
        case OPERAND_LABEL: text_format(text, ".L%" PRId64, number); break;
        case OPERAND_UNIT: text_add(text, table->unit_names[number]); break;
        case OPERAND_SEMAPHORE: text_format(text, "s%" PRId64, number); break;
        }
    }
}

static void print_field(Text *text, const IsaField *field)
{
    static const char *const kinds[] = {
        [OPERAND_REGISTER] = "register", [OPERAND_VALUE] = "value",
        [OPERAND_LIST] = "list",         [OPERAND_LABEL] = "label",
        [OPERAND_UNIT] = "unit",         [OPERAND_SEMAPHORE] = "semaphore",
    };
    text_format(text, "`%s` (", field->name);
    if (field->kind == OPERAND_TENSOR)
        isa_print_spaces(text, field->spaces);
    else
        text_add(text, kinds[field->kind]);
    text_add(text, ")");
}

void isa_print_reference(Text *text, const IsaTable *table, int unit)
{
    text_add(text, "| Instruction | Opcode | Operands | Meaning |\n|---|---|---|---|\n");
    for (const IsaOpcode *opcode = NULL; (opcode = isa_next(table, opcode));) {
        if (opcode->unit != unit)
            continue;
        text_format(text, "| `%s` | 0x%03x | ", opcode->name, (unsigned)opcode->number);
        for (int i = 0; i < isa_field_count(opcode); i++) {
            text_add(text, i ? ", " : "");
            print_field(text, &opcode->fields[i]);
        }
        text_format(text, " | %s |\n", opcode->meaning);
    }
}
