/* Instructions as assembly. */
#include <inttypes.h>

#include "targets/isa.h"

const char *isa_space_name(const IsaTable *table, Space space)
{
    const char *name = (unsigned)space < SPACE_COUNT ? table->space_names[space] : NULL;
    return name ? name : "unknown";
}

void isa_print_spaces(Text *text, const IsaTable *table, unsigned spaces)
{
    for (int space = 0; space < SPACE_COUNT; space++) {
        if (!(spaces >> space & 1))
            continue;
        int later = __builtin_popcount(spaces >> (space + 1));
        text_add(text, isa_space_name(table, (Space)space));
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

static void print_immediate(Text *text, const IsaOperand *operand)
{
    if (operand->value.is_register)
        print_value(text, operand->value);
    else
        scalar_print(text, (Scalar){operand->dtype, (uint64_t)operand->value.number});
}

static void print_tensor(Text *text, const IsaTable *table, const IsaOperand *operand)
{
    if (operand->space != SPACE_IMMEDIATE) {
        text_format(text, "%s.%s[", isa_space_name(table, operand->space),
                    dtype_name(operand->dtype));
        print_value(text, operand->value);
        text_add(text, operand->count ? ": " : "");
        print_items(text, operand);
        return;
    }
    text_format(text, "%s(", dtype_name(operand->dtype));
    print_immediate(text, operand);
    text_add(text, ")");
}

static void print_lanes(Text *text, IsaLanes lanes)
{
    if (lanes.count > 1)
        text_format(text, "v[%d:%d]", lanes.first, lanes.first + lanes.count - 1);
    else
        text_format(text, "%s%c%d", lanes.is_negated ? "!" : "", lanes.is_predicate ? 'p' : 'v',
                    lanes.first);
}

static void print_address(Text *text, const IsaTable *table, const IsaOperand *address)
{
    int64_t number = address->value.number;
    text_format(text, "%s[", isa_space_name(table, address->space));
    if (address->count)
        print_value(text, address->items[0]);
    if (address->lanes.count) {
        text_add(text, address->count ? " + " : "");
        print_lanes(text, address->lanes);
    }
    if (!address->count && !address->lanes.count)
        print_value(text, address->value);
    else if (number)
        text_format(text, " %c %" PRIu64, number < 0 ? '-' : '+',
                    number < 0 ? 0 - (uint64_t)number : (uint64_t)number);
    text_add(text, "]");
}

static void print_fragment(Text *text, const IsaOperand *fragment)
{
    const IsaValue *items = fragment->items;
    text_format(text, "frag.%s(", dtype_name(fragment->dtype));
    print_lanes(text, fragment->lanes);
    text_format(text, ", %" PRId64 "x%" PRId64 ", v%" PRId64 ", v%" PRId64 ")",
                items[FRAGMENT_ROWS].number, items[FRAGMENT_COLUMNS].number,
                items[FRAGMENT_ROW_AT].number, items[FRAGMENT_COLUMN_AT].number);
}

static void print_operand(Text *text, const IsaTable *table, OperandKind kind,
                          const IsaOperand *operand)
{
    int64_t number = operand->value.number;
    switch (kind) {
    case OPERAND_REGISTER: text_format(text, "r%" PRId64, number); break;
    case OPERAND_VALUE: print_value(text, operand->value); break;
    case OPERAND_LIST:
        text_add(text, "[");
        print_items(text, operand);
        break;
    case OPERAND_TENSOR: print_tensor(text, table, operand); break;
    case OPERAND_LABEL: text_format(text, ".L%" PRId64, number); break;
    case OPERAND_UNIT: text_add(text, table->unit_names[number]); break;
    case OPERAND_SEMAPHORE: text_format(text, "s%" PRId64, number); break;
    case OPERAND_LANES:
        if (operand->lanes.count)
            print_lanes(text, operand->lanes);
        else
            print_immediate(text, operand);
        break;
    case OPERAND_ADDRESS: print_address(text, table, operand); break;
    case OPERAND_FRAGMENT: print_fragment(text, operand); break;
    }
}

static void print_mnemonic(Text *text, const IsaInstruction *instruction)
{
    const DType *types = instruction->types;
    IsaSuffix suffix = instruction->opcode->suffix;
    if (instruction->guard.count) {
        text_add(text, "@");
        print_lanes(text, instruction->guard);
        text_add(text, " ");
    }
    text_add(text, instruction->opcode->name);
    if (suffix != SUFFIX_NONE)
        text_format(text, ".%s", dtype_name(types[0]));
    if (suffix == SUFFIX_TWO || types[1] != types[0])
        text_format(text, ".%s", dtype_name(types[1]));
}

void isa_print(Text *text, const IsaTable *table, const IsaInstruction *instruction, int columns)
{
    size_t start = text->length;
    print_mnemonic(text, instruction);
    if (instruction->operand_count)
        text_format(text, "%*s ", (int)max_i64(0, columns - (int64_t)(text->length - start)), "");
    for (int i = 0; i < instruction->operand_count; i++) {
        text_add(text, i ? ", " : "");
        if (instruction->opcode->fields[i].is_extra)
            text_format(text, "%s=", isa_operand_name(instruction, i));
        print_operand(text, table, instruction->opcode->fields[i].kind, &instruction->operands[i]);
    }
}
