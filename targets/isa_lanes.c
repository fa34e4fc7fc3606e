/* Checks lane registers, predicates, addresses and fragments, one by one and against each other. */
#include "targets/isa_lanes.h"

#include <inttypes.h>

DType isa_lanes_type(const IsaInstruction *instruction, int index)
{
    const DType *types = instruction->types;
    switch (instruction->opcode->fields[index].type) {
    case LANES_FIRST: return types[0];
    case LANES_SECOND: return types[1];
    case LANES_PRODUCT: return dtype_is_valid(types[0]) ? dtype_accumulator(types[0]) : DTYPE_NONE;
    case LANES_I32: return DTYPE_I32;
    default: return DTYPE_BOOL;
    }
}

int isa_value_count(const IsaOperand *operand)
{
    IsaLanes lanes = operand->lanes;
    return lanes.count ? lanes.count / isa_lane_words(operand->dtype) : 1;
}

int isa_repeat_count(const IsaInstruction *instruction)
{
    int count = 1;
    for (int i = 0; i < instruction->operand_count; i++)
        if (instruction->opcode->fields[i].kind == OPERAND_LANES)
            count = (int)max_i64(count, isa_value_count(&instruction->operands[i]));
    return count;
}

static bool check_predicate(IsaLanes lanes, Error *error)
{
    if (!lanes.is_predicate || lanes.count != 1)
        return error_set(error, ERROR_INPUT, "expected one predicate, such as p0");
    return lanes.first < ISA_PREDICATE_COUNT ||
           error_set(error, ERROR_INPUT, "there is no predicate %d; expected 0 to %d", lanes.first,
                     ISA_PREDICATE_COUNT - 1);
}

static bool check_types(const IsaInstruction *instruction, Error *error)
{
    const DType *types = instruction->types;
    IsaSuffix suffix = instruction->opcode->suffix;
    if (suffix == SUFFIX_NONE)
        return (!types[0] && !types[1]) || error_set(error, ERROR_INPUT, "it takes no type");
    if (!isa_check_dtype(types[0], error) || !isa_check_dtype(types[1], error))
        return false;
    return suffix != SUFFIX_ONE || types[0] == types[1] ||
           error_set(error, ERROR_INPUT, "it takes one type, not two");
}

bool isa_check_mode(const IsaInstruction *instruction, Error *error)
{
    if (!check_types(instruction, error))
        return false;
    if (!instruction->guard.count)
        return true;
    if (!instruction->opcode->takes_guard)
        return error_set(error, ERROR_INPUT, "it cannot have a guard");
    return check_predicate(instruction->guard, error) || error_prefix(error, "the guard");
}

/* For values of `words` registers each. */
static bool check_registers(IsaLanes lanes, int words, Error *error)
{
    if (lanes.is_predicate || lanes.is_negated)
        return error_set(error, ERROR_INPUT, "expected lane registers, not a predicate");
    if (lanes.first + lanes.count > ISA_LANE_REGISTER_COUNT)
        return error_set(error, ERROR_INPUT, "there is no lane register %d; expected 0 to %d",
                         lanes.first + lanes.count - 1, ISA_LANE_REGISTER_COUNT - 1);
    return (lanes.first % words == 0 && lanes.count % words == 0) ||
           error_set(error, ERROR_INPUT,
                     "a value of 64 bits takes two registers from an even one, as in v[2:3]");
}

bool isa_check_lanes(const IsaInstruction *instruction, int index, Error *error)
{
    const IsaField *field = &instruction->opcode->fields[index];
    const IsaOperand *operand = &instruction->operands[index];
    IsaLanes lanes = operand->lanes;
    DType dtype = isa_lanes_type(instruction, index);
    if (operand->dtype != dtype)
        return error_set(error, ERROR_INPUT, "it has type %s, expected %s",
                         dtype_name(operand->dtype), dtype_name(dtype));
    if (field->type == LANES_CONDITION)
        return check_predicate(lanes, error);
    if (!lanes.count)
        return !field->is_written ||
               error_set(error, ERROR_INPUT, "expected lane registers, such as v0 or v[4:7]");
    if (lanes.is_negated)
        return error_set(error, ERROR_INPUT, "only a guard or a condition can be negated");
    if (!lanes.is_predicate)
        return check_registers(lanes, isa_lane_words(dtype), error);
    if (dtype != DTYPE_BOOL)
        return error_set(error, ERROR_INPUT, "a predicate holds a bool, and this has type %s",
                         dtype_name(dtype));
    return check_predicate(lanes, error);
}

bool isa_check_address(const IsaOperand *address, Error *error)
{
    if (address->value.is_register || address->count > 1 ||
        (address->count && !address->items[0].is_register) || address->lanes.count > 2)
        return error_set(error, ERROR_INPUT,
                         "an address is the sum of at most one register, one lane register or "
                         "pair, and a number");
    return !address->lanes.count || check_registers(address->lanes, address->lanes.count, error);
}

static bool check_fragment_items(const IsaOperand *fragment, const Target *target, Error *error)
{
    const IsaValue *items = fragment->items;
    bool is_plain = fragment->count == FRAGMENT_ITEMS;
    for (int i = 0; is_plain && i < FRAGMENT_ITEMS; i++)
        is_plain = !items[i].is_register;
    if (!is_plain)
        return error_set(error, ERROR_INPUT, "a fragment has two sizes and two lane registers");
    for (int side = 0; side < 2; side++) {
        int64_t size = items[FRAGMENT_ROWS + side].number, step = target->matrix.shape[side];
        int64_t at = items[FRAGMENT_ROW_AT + side].number;
        if (size <= 0 || size > INT16_MAX || size % step)
            return error_set(error, ERROR_INPUT,
                             "it has %" PRId64 " %s, expected a small multiple of %" PRId64
                             " as matrix.shape has",
                             size, side ? "columns" : "rows", step);
        if (at < 0 || at >= ISA_LANE_REGISTER_COUNT)
            return error_set(error, ERROR_INPUT, "there is no lane register %" PRId64, at);
    }
    return true;
}

bool isa_check_fragment(const IsaOperand *fragment, const Target *target, Error *error)
{
    if (!target_has_matrix_unit(target))
        return error_set(error, ERROR_UNSUPPORTED, "%s has no matrix unit, and so no fragments",
                         target->name);
    int words = isa_lane_words(fragment->dtype);
    if (!check_fragment_items(fragment, target, error) ||
        !check_registers(fragment->lanes, words, error))
        return false;
    int64_t rows = fragment->items[FRAGMENT_ROWS].number;
    int64_t columns = fragment->items[FRAGMENT_COLUMNS].number;
    int64_t needed = rows * columns / target->cores.warp * words;
    return fragment->lanes.count == needed ||
           error_set(error, ERROR_INPUT,
                     "%" PRId64 "x%" PRId64 " elements of %s take %" PRId64
                     " registers in a warp of %" PRId64 " lanes, and it has %d",
                     rows, columns, dtype_name(fragment->dtype), needed, target->cores.warp,
                     fragment->lanes.count);
}

static bool overlap(IsaLanes a, IsaLanes b)
{
    return a.count && b.count && !a.is_predicate && !b.is_predicate &&
           a.first < b.first + b.count && b.first < a.first + a.count;
}

/* Checks an OPERAND_LANES against the first operand, which is one too. */
static bool check_beside_first(const IsaInstruction *instruction, int index, Error *error)
{
    const IsaField *fields = instruction->opcode->fields;
    const IsaOperand *first = instruction->operands, *other = &instruction->operands[index];
    int expected = isa_value_count(first), found = isa_value_count(other);
    if (found != expected && found != 1)
        return error_set(error, ERROR_INPUT, "%s has %d values, but %s has %d", fields[index].name,
                         found, fields[0].name, expected);
    bool is_same = found == expected && first->lanes.first == other->lanes.first &&
                   first->lanes.count == other->lanes.count;
    return !fields[0].is_written || is_same || !overlap(first->lanes, other->lanes) ||
           error_set(error, ERROR_INPUT, "%s overlaps %s without being exactly its registers",
                     fields[0].name, fields[index].name);
}

static bool check_origin(IsaLanes result, const IsaOperand *fragment, Error *error)
{
    for (int i = FRAGMENT_ROW_AT; i <= FRAGMENT_COLUMN_AT; i++)
        if (overlap(result, (IsaLanes){(uint8_t)fragment->items[i].number, 1}))
            return error_set(error, ERROR_INPUT,
                             "result overlaps v%" PRId64 ", which says where the fragment starts",
                             fragment->items[i].number);
    return true;
}

bool isa_check_ranges(const IsaInstruction *instruction, Error *error)
{
    const IsaField *fields = instruction->opcode->fields;
    const IsaOperand *operands = instruction->operands;
    for (int i = 0; i < instruction->operand_count; i++) {
        bool is_beside =
            i > 0 && fields[i].kind == OPERAND_LANES && fields[0].kind == OPERAND_LANES;
        if (is_beside && !check_beside_first(instruction, i, error))
            return false;
        bool writes_lanes = fields[0].is_written && fields[0].kind != OPERAND_TENSOR;
        if (fields[i].kind == OPERAND_FRAGMENT && writes_lanes &&
            !check_origin(operands[0].lanes, &operands[i], error))
            return false;
    }
    return true;
}
