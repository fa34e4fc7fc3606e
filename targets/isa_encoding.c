/* Code as 32-bit words. An instruction is a head, with its opcode and operand count, and then its
 * operands, whose kinds the table gives. Each instruction has exactly one encoding: the decoder
 * refuses spare bits that are set and small numbers in the wide form. */
#include "targets/encoding.h"

/* A value is a word with a tag in its low bits. A wide one is followed by its 64 bits. */
enum { TAG_SMALL = 0, TAG_REGISTER = 1, TAG_WIDE = 2, TAG_BITS = 2 };
enum { SMALL_LIMIT = 1 << (31 - TAG_BITS) };

enum { HEAD_COUNT_SHIFT = 16 };
/* A list or a tensor opens with a word that has its count in the low byte. */
enum { FORM_SPACE_SHIFT = 8, FORM_DTYPE_SHIFT = 16 };

static bool is_small(int64_t number)
{
    return number >= -SMALL_LIMIT && number < SMALL_LIMIT;
}

static void encode_value(Text *out, IsaValue value)
{
    if (is_small(value.number)) {
        uint32_t tag = value.is_register ? TAG_REGISTER : TAG_SMALL;
        record_put_u32(out, (uint32_t)value.number << TAG_BITS | tag);
    } else {
        record_put_u32(out, TAG_WIDE);
        record_put_u64(out, (uint64_t)value.number);
    }
}

static void encode_operand(Text *out, OperandKind kind, const IsaOperand *operand)
{
    if (kind == OPERAND_TENSOR) {
        record_put_u32(out, (uint32_t)operand->count |
                                (uint32_t)operand->space << FORM_SPACE_SHIFT |
                                (uint32_t)operand->dtype << FORM_DTYPE_SHIFT);
        encode_value(out, operand->value);
    } else if (kind == OPERAND_LIST) {
        record_put_u32(out, (uint32_t)operand->count);
    } else {
        bool is_register = kind == OPERAND_REGISTER || operand->value.is_register;
        encode_value(out, (IsaValue){operand->value.number, is_register});
        return;
    }
    for (int d = 0; d < operand->count; d++)
        encode_value(out, operand->items[d]);
}

void isa_encode(Text *out, const IsaCode *code)
{
    for (int i = 0; i < code->count; i++) {
        const IsaInstruction *instruction = &code->items[i];
        record_put_u32(out, (uint32_t)instruction->opcode->number |
                                (uint32_t)instruction->operand_count << HEAD_COUNT_SHIFT);
        for (int j = 0; j < instruction->operand_count; j++)
            encode_operand(out, instruction->opcode->fields[j].kind, &instruction->operands[j]);
    }
}

static IsaValue decode_value(RecordReader *in)
{
    uint32_t word = record_u32(in), tag = word & ((1u << TAG_BITS) - 1);
    if (tag == TAG_SMALL || tag == TAG_REGISTER)
        return (IsaValue){(int32_t)(word - tag) / (1 << TAG_BITS), tag == TAG_REGISTER};
    IsaValue value = {(int64_t)record_u64(in)};
    if (word != TAG_WIDE || is_small(value.number))
        error_set(in->error, ERROR_INPUT, "a value is malformed");
    return value;
}

static void decode_items(RecordReader *in, Arena *arena, IsaOperand *operand)
{
    IsaValue *items = ARENA_NEW(arena, IsaValue, operand->count);
    if (!items)
        error_no_memory(in->error);
    for (int d = 0; items && d < operand->count; d++)
        items[d] = decode_value(in);
    operand->items = items;
}

static void decode_operand(RecordReader *in, Arena *arena, OperandKind kind, IsaOperand *operand)
{
    if (kind == OPERAND_TENSOR) {
        uint32_t form = record_u32(in);
        operand->count = (uint8_t)form;
        operand->space = (Space)(uint8_t)(form >> FORM_SPACE_SHIFT);
        operand->dtype = (DType)(form >> FORM_DTYPE_SHIFT);
        operand->value = decode_value(in);
        decode_items(in, arena, operand);
    } else if (kind == OPERAND_LIST) {
        operand->count = record_int(in, MAX_RANK, "the length of a list");
        decode_items(in, arena, operand);
    } else {
        operand->value = decode_value(in);
        if (kind == OPERAND_REGISTER && !operand->value.is_register)
            error_set(in->error, ERROR_INPUT, "a result is not a register");
    }
}

static bool decode_instruction(RecordReader *in, const IsaTable *table, Arena *arena, IsaCode *code)
{
    uint32_t head = record_u32(in);
    int number = (uint16_t)head, count = (int)(head >> HEAD_COUNT_SHIFT);
    const IsaOpcode *opcode = isa_find(table, number);
    if (!opcode)
        return error_set(in->error, ERROR_UNSUPPORTED,
                         "opcode 0x%03x is unknown, and may need a newer Kiln", (unsigned)number);
    if (count > isa_field_count(opcode))
        return error_set(in->error, ERROR_UNSUPPORTED,
                         "%s has %d operands, which may need a newer Kiln", opcode->name, count);
    IsaOperand *operands = ARENA_NEW(arena, IsaOperand, count);
    if (!operands)
        return error_no_memory(in->error);
    for (int i = 0; i < count; i++)
        decode_operand(in, arena, opcode->fields[i].kind, &operands[i]);
    if (error_failed(in->error))
        return false;
    return ARRAY_PUSH(arena, code, (IsaInstruction){opcode, count, operands}) ||
           error_no_memory(in->error);
}

bool isa_decode(RecordReader *in, const IsaTable *table, Arena *arena, IsaCode *code)
{
    while (record_more(in))
        if (!decode_instruction(in, table, arena, code))
            return error_prefix(in->error, "instruction %d", code->count);
    return !error_failed(in->error);
}
