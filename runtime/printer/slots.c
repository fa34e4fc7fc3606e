/* Elements in registers and in memory. A thread's registers are an array `v` of the kit's Word. */
#include <inttypes.h>

#include "runtime/printer/values.h"

static bool is_wide(Slot slot)
{
    return isa_lane_words(slot.operand->dtype) == 2;
}

static bool is_in_registers(Slot slot)
{
    return slot.operand->lanes.count && !slot.operand->lanes.is_predicate;
}

static bool is_immediate(Slot slot)
{
    return !slot.operand->lanes.count && !slot.operand->value.is_register;
}

Term slot_register(Printer *p, Slot slot)
{
    const IsaOperand *operand = slot.operand;
    Term first = term_number(operand->lanes.first);
    return isa_value_count(operand) == 1
               ? first
               : term_step(&p->w, first, slot.index, isa_lane_words(operand->dtype));
}

static const char *number_of(Printer *p, Slot slot)
{
    return term_text(&p->w, slot_register(p, slot));
}

/* The member of a Word that is an element's value, if there is one. */
static const char *member_of(Slot slot)
{
    DType dtype = slot.operand->dtype;
    if (!is_in_registers(slot) || is_wide(slot) || dtype_is_storage(dtype))
        return NULL;
    return dtype_reads_as_f32(dtype) ? "f32" : dtype_is_integer(dtype) ? dtype_name(dtype) : NULL;
}

static Scalar immediate_of(Slot slot)
{
    DType dtype = slot.operand->dtype;
    uint64_t bits = operand_low_bits((uint64_t)slot.operand->value.number, dtype);
    return (Scalar){dtype, bits & low_bits(dtype_bits(dtype))};
}

const char *slot_bits(Printer *p, Slot slot)
{
    const IsaOperand *operand = slot.operand;
    int bits = 8 * (int)dtype_size(operand->dtype);
    if (operand->lanes.is_predicate)
        return lanes_predicate(p, operand->lanes);
    if (is_immediate(slot))
        return SAY(p, "%s0x%" PRIx64 "u", bits == 64 ? "(u64)" : "", immediate_of(slot).bits);
    const char *whole = !operand->lanes.count ? SAY(p, "(u%d)%s", bits,
                                                    term_text(&p->w, facts_read(p, operand->value)))
                        : is_wide(slot)       ? SAY(p, "pair(v + %s)", number_of(p, slot))
                                              : SAY(p, "v[%s].u%d", number_of(p, slot), bits);
    return operand->dtype == DTYPE_BOOL ? SAY(p, "(%s & 1)", whole) : whole;
}

const char *slot_value(Printer *p, Slot slot)
{
    if (is_immediate(slot))
        return value_literal(p, immediate_of(slot));
    return member_of(slot) ? SAY(p, "v[%s].%s", number_of(p, slot), member_of(slot))
                           : value_of_bits(p, slot.operand->dtype, slot_bits(p, slot));
}

const char *slot_unsigned(Printer *p, Slot slot)
{
    if (is_immediate(slot)) {
        int64_t number = scalar_to_int(immediate_of(slot));
        const char *type = is_wide(slot) ? "(u64)" : number < 0 ? "(u32)" : "";
        return SAY(p, "%s%s%s", type, term_text(&p->w, term_number(number)), type[0] ? "" : "u");
    }
    if (is_wide(slot))
        return slot_bits(p, slot);
    if (is_in_registers(slot))
        return SAY(p, "v[%s].u32", number_of(p, slot));
    return SAY(p, "%s%s", dtype_size(slot.operand->dtype) < 4 ? "(u32)" : "", slot_bits(p, slot));
}

const char *slot_set_bits(Printer *p, Slot slot, const char *bits)
{
    if (slot.operand->lanes.is_predicate)
        return SAY(p, "p%d = %s;", slot.operand->lanes.first, bits);
    return is_wide(slot) ? SAY(p, "set_pair(v + %s, %s);", number_of(p, slot), bits)
                         : SAY(p, "v[%s].u32 = %s;", number_of(p, slot), bits);
}

/* The value of a bool is 0 or 1. */
const char *slot_set_value(Printer *p, Slot slot, const char *value)
{
    DType dtype = slot.operand->dtype;
    if (dtype == DTYPE_F32)
        return SAY(p, "v[%s].f32 = %s;", number_of(p, slot), value);
    bool is_bits = dtype == DTYPE_BOOL || dtype == DTYPE_U32;
    if (dtype == DTYPE_I32)
        return SAY(p, "v[%s].i32 = %s;", number_of(p, slot), value);
    return slot_set_bits(p, slot, is_bits ? value : value_to_bits(p, dtype, value));
}

/* Off the chip, an address is a base of 64 bits and offsets of 32, as the hardware has it. */
Term memory_base(Printer *p, Space space, Term address)
{
    return space == SPACE_SCRATCHPAD ? address : term_widen(&p->w, address);
}

const char *memory_name(Space space)
{
    return space == SPACE_DRAM       ? "dram"
           : space == SPACE_CONSTANT ? "weights"
           : space == SPACE_STATE    ? "state"
                                     : "shared";
}

const char *memory_place(Printer *p, Space space, int64_t bytes, Term address)
{
    return SAY(p, "AT(b%d, %s, %s)", 8 * (int)bytes, memory_name(space), term_text(&p->w, address));
}

const char *memory_load(Printer *p, Space space, DType dtype, Term address)
{
    int64_t size = dtype_size(dtype);
    const char *bits = term_is_aligned(address, size)
                           ? memory_place(p, space, size, address)
                           : SAY(p, "LOAD_UNALIGNED_%d(%s, %s)", 8 * (int)size, memory_name(space),
                                 term_text(&p->w, address));
    return dtype == DTYPE_BOOL ? SAY(p, "(%s != 0)", bits) : bits;
}

const char *memory_store(Printer *p, Space space, DType dtype, Term address, const char *bits)
{
    int64_t size = dtype_size(dtype);
    if (term_is_aligned(address, size))
        return SAY(p, "%s = %s;", memory_place(p, space, size, address), bits);
    return SAY(p, "STORE_UNALIGNED(%d, %s, %s, %s);", (int)size, memory_name(space),
               term_text(&p->w, address), bits);
}

const char *memory_move(Printer *p, bool is_store, Slot first, int64_t count, Space space,
                        Term address)
{
    DType dtype = first.operand->dtype;
    if (count == 1)
        return is_store ? memory_store(p, space, dtype, address, slot_bits(p, first))
                        : slot_set_bits(p, first, memory_load(p, space, dtype, address));
    int bits = 8 * (int)(count * dtype_size(dtype));
    int field = dtype == DTYPE_BOOL ? 1 : 8 * (int)min_i64(dtype_size(dtype), 4);
    const char *place = memory_place(p, space, bits / 8, address);
    return is_store ? SAY(p, "%s = pack%d(v + %s, %d);", place, bits, number_of(p, first), field)
                    : SAY(p, "unpack%d(v + %s, %d, %s);", bits, number_of(p, first), field, place);
}
