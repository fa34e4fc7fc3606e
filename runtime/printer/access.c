/* Loads, stores and atomics of single lanes. */
#include "runtime/printer/values.h"

/* The instruction set promises that it is aligned. */
static Term address_of(Printer *p, const IsaOperand *operand)
{
    Writer *w = &p->w;
    Term address = operand->count ? facts_read(p, operand->items[0]) : term_number(0);
    Term own = term_number(0);
    if (operand->lanes.count == 2)
        own = term_variable(SAY(p, "(i64)pair(v + %d)", operand->lanes.first), BOUNDS_NONE);
    else if (operand->lanes.count)
        own = facts_read_lane(p, operand->lanes.first);
    if (operand->space == SPACE_SCRATCHPAD && !own.is_wide) /* or else it is out of bounds */
        own = term_assume(own, -(1 << 30), 1 << 30);
    address = term_add(w, memory_base(p, operand->space, address), own);
    address = term_add(w, address, term_number(operand->value.number));
    address.bounds.zeros = 63;
    return address;
}

static const char *atomic_statement(Printer *p, const SimtOp *op, Slot source, Space space,
                                    Term address)
{
    DType dtype = source.operand->dtype;
    bool is_ordered = op->opcode == SIMT_ATOMIC_MIN || op->opcode == SIMT_ATOMIC_MAX;
    const char *type = is_ordered ? dtype_name(dtype) : SAY(p, "u%d", dtype_bits(dtype));
    if (dtype_size(dtype) == 8)
        p->listing->features |= DEVICE_WIDE_ATOMICS;
    return SAY(p, "ATOMIC(%s, %s, %s, %s, %s);", strchr(op->instruction->opcode->name, '.') + 1,
               type, memory_name(space), term_text(&p->w, address), slot_bits(p, source));
}

void access_print(Printer *p, const SimtOp *op)
{
    bool is_load = op->opcode == SIMT_LOAD;
    const IsaOperand *place = &op->instruction->operands[is_load];
    Slot data = {&op->instruction->operands[!is_load], term_number(0)};
    Term address = address_of(p, place);
    const char *statement =
        is_load || op->opcode == SIMT_STORE
            ? memory_move(p, !is_load, data, isa_value_count(data.operand), place->space, address)
            : atomic_statement(p, op, data, place->space, address);
    const char *guard =
        writer_both(&p->w, lanes_guard(p, op->instruction), p->has_checks ? "!failed" : NULL);
    LINE(p, "%s%s", guard ? SAY(p, "if (%s) ", guard) : "", statement);
}
