/* Code as 32-bit words. An instruction is a head, with its opcode, operand count and extras, a word
 * with its types and guard if its row takes either, and then its operands, whose kinds the table
 * gives. Each instruction has exactly one encoding: the decoder refuses spare bits that are set and
 * small numbers in the wide form. */
#include "targets/encoding.h"

/* A value is a word with a tag in its low bits. A wide one is followed by its 64 bits. */
enum { TAG_SMALL = 0, TAG_REGISTER = 1, TAG_WIDE = 2, TAG_BITS = 2 };
enum { SMALL_LIMIT = 1 << (31 - TAG_BITS) };

enum { HEAD_COUNT_SHIFT = 16, HEAD_EXTRAS_SHIFT = 24 };
/* A list, a tensor, an address or a fragment opens with a word that has its count in the low byte.
 */
enum { FORM_SPACE_SHIFT = 8, FORM_DTYPE_SHIFT = 16 };
/* Lanes are their first and their count, a byte each, and two flags; or zero for none. */
enum { LANES_COUNT_SHIFT = 8, LANES_PREDICATE = 1 << 16, LANES_NEGATED = 1 << 17 };
/* The word after the head has a byte for each type, one for the guard's number, and two flags. */
enum {
    MODE_SECOND_SHIFT = 8,
    MODE_GUARD_SHIFT = 16,
    MODE_GUARDED = 1 << 24,
    MODE_NEGATED = 1 << 25
};

static bool has_mode(const IsaOpcode *opcode)
{
    return opcode->suffix != SUFFIX_NONE || opcode->takes_guard;
}

static uint32_t mode_word(const IsaInstruction *instruction)
{
    IsaLanes guard = instruction->guard;
    uint32_t word = (uint32_t)instruction->types[0] | (uint32_t)instruction->types[1]
                                                          << MODE_SECOND_SHIFT;
    if (guard.count)
        word |= (uint32_t)guard.first << MODE_GUARD_SHIFT | MODE_GUARDED |
                (guard.is_negated ? MODE_NEGATED : 0);
    return word;
}

static uint32_t lanes_word(IsaLanes lanes)
{
    uint32_t flags =
        (lanes.is_predicate ? LANES_PREDICATE : 0) | (lanes.is_negated ? LANES_NEGATED : 0);
    return lanes.count ? lanes.first | (uint32_t)lanes.count << LANES_COUNT_SHIFT | flags : 0;
}

/* The parts that an operand of a kind has, in the order of their words. */
enum { HAS_ITEMS = 1, HAS_SPACE = 2, HAS_DTYPE = 4, HAS_LANES = 8, HAS_VALUE = 16 };

static unsigned parts_of(OperandKind kind)
{
    switch (kind) {
    case OPERAND_LIST: return HAS_ITEMS;
    case OPERAND_TENSOR: return HAS_ITEMS | HAS_SPACE | HAS_DTYPE | HAS_VALUE;
    case OPERAND_LANES: return HAS_LANES | HAS_VALUE;
    case OPERAND_ADDRESS: return HAS_ITEMS | HAS_SPACE | HAS_LANES | HAS_VALUE;
    case OPERAND_FRAGMENT: return HAS_ITEMS | HAS_DTYPE | HAS_LANES;
    default: return HAS_VALUE;
    }
}

/* In an OPERAND_LANES, registers take the place of the value. */
static bool has_value(OperandKind kind, const IsaOperand *operand)
{
    return parts_of(kind) & HAS_VALUE && !(kind == OPERAND_LANES && operand->lanes.count);
}

static uint32_t form_word(unsigned parts, const IsaOperand *operand)
{
    return (uint32_t)operand->count |
           (parts & HAS_SPACE ? (uint32_t)operand->space << FORM_SPACE_SHIFT : 0) |
           (parts & HAS_DTYPE ? (uint32_t)operand->dtype << FORM_DTYPE_SHIFT : 0);
}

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
    unsigned parts = parts_of(kind);
    IsaValue value = operand->value;
    if (parts & HAS_ITEMS)
        record_put_u32(out, form_word(parts, operand));
    if (parts & HAS_LANES)
        record_put_u32(out, lanes_word(operand->lanes));
    if (has_value(kind, operand))
        encode_value(out, (IsaValue){value.number, value.is_register || kind == OPERAND_REGISTER});
    for (int d = 0; parts & HAS_ITEMS && d < operand->count; d++)
        encode_value(out, operand->items[d]);
}

void isa_encode(Text *out, const IsaCode *code)
{
    for (int i = 0; i < code->count; i++) {
        const IsaInstruction *instruction = &code->items[i];
        record_put_u32(out, (uint32_t)instruction->opcode->number |
                                (uint32_t)instruction->operand_count << HEAD_COUNT_SHIFT |
                                (uint32_t)instruction->extras << HEAD_EXTRAS_SHIFT);
        if (has_mode(instruction->opcode))
            record_put_u32(out, mode_word(instruction));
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

/* What was decoded from a word must encode as that word again. */
static void expect_word(RecordReader *in, uint32_t found, uint32_t encoded, const char *what)
{
    if (found != encoded)
        error_set(in->error, ERROR_INPUT, "spare bits are set in %s", what);
}

static void decode_mode(RecordReader *in, IsaInstruction *instruction)
{
    uint32_t word = record_u32(in);
    instruction->types[0] = (DType)(uint8_t)word;
    instruction->types[1] = (DType)(uint8_t)(word >> MODE_SECOND_SHIFT);
    if (word & MODE_GUARDED)
        instruction->guard =
            (IsaLanes){(uint8_t)(word >> MODE_GUARD_SHIFT), 1, true, word & MODE_NEGATED};
    expect_word(in, word, mode_word(instruction), "its types and guard");
}

static void decode_form(RecordReader *in, unsigned parts, IsaOperand *operand)
{
    uint32_t word = record_u32(in);
    operand->count = (uint8_t)word;
    operand->space = (Space)(uint8_t)(word >> FORM_SPACE_SHIFT);
    operand->dtype = (DType)(word >> FORM_DTYPE_SHIFT);
    expect_word(in, word, form_word(parts, operand), "an operand");
}

static void decode_operand(RecordReader *in, Arena *arena, OperandKind kind, IsaOperand *operand)
{
    unsigned parts = parts_of(kind);
    if (kind == OPERAND_LIST)
        operand->count = record_int(in, MAX_RANK, "the length of a list");
    else if (parts & HAS_ITEMS)
        decode_form(in, parts, operand);
    if (parts & HAS_LANES) {
        uint32_t word = record_u32(in);
        operand->lanes = (IsaLanes){(uint8_t)word, (uint8_t)(word >> LANES_COUNT_SHIFT),
                                    word & LANES_PREDICATE, word & LANES_NEGATED};
        expect_word(in, word, lanes_word(operand->lanes), "lane registers");
    }
    if (has_value(kind, operand))
        operand->value = decode_value(in);
    if (kind == OPERAND_REGISTER && !operand->value.is_register)
        error_set(in->error, ERROR_INPUT, "a result is not a register");
    if (parts & HAS_ITEMS)
        decode_items(in, arena, operand);
}

static bool decode_instruction(RecordReader *in, const IsaTable *table, Arena *arena, IsaCode *code)
{
    uint32_t head = record_u32(in);
    int number = (uint16_t)head, count = (uint8_t)(head >> HEAD_COUNT_SHIFT);
    const IsaOpcode *opcode = isa_find(table, number);
    if (!opcode)
        return error_set(in->error, ERROR_UNSUPPORTED,
                         "opcode 0x%03x is unknown, and may need a newer Kiln", (unsigned)number);
    if (count > isa_field_count(opcode) + isa_takes_extras(opcode) * FACTORS_MAX_EXTRAS)
        return error_set(in->error, ERROR_UNSUPPORTED,
                         "%s has %d operands, which may need a newer Kiln", opcode->name, count);
    IsaOperand *operands = ARENA_NEW(arena, IsaOperand, count);
    if (!operands)
        return error_no_memory(in->error);
    IsaInstruction instruction = {opcode, count, operands,
                                  .extras = (uint8_t)(head >> HEAD_EXTRAS_SHIFT)};
    if (has_mode(opcode))
        decode_mode(in, &instruction);
    for (int i = 0; i < count; i++) {
        decode_operand(in, arena, opcode->fields[i].kind, &operands[i]);
        if (opcode->fields[i].kind == OPERAND_LANES)
            operands[i].dtype = isa_lanes_type(&instruction, i);
    }
    if (error_failed(in->error))
        return false;
    return ARRAY_PUSH(arena, code, instruction) || error_no_memory(in->error);
}

bool isa_decode(RecordReader *in, const IsaTable *table, Arena *arena, IsaCode *code)
{
    while (record_more(in))
        if (!decode_instruction(in, table, arena, code))
            return error_prefix(in->error, "instruction %d", code->count);
    return !error_failed(in->error);
}
