/* Reads the operands of a link instruction, and keeps an untrusted one inside its memory. */
#include "runtime/link_port.h"

#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/operand.h"

static bool check_transfer(const Program *program, const LinkOrder *order, Error *error)
{
    if (!group_divides(order->group, program->chips))
        return fault_at(program, order->instruction, error,
                        "%d chips do not divide into groups of %" PRId64 " that are %" PRId64
                        " apart",
                        program->chips, order->group.size, order->group.stride);
    if (order->count < 1 || order->rows < 0 || order->step < order->count || order->pitch < 0)
        return fault_at(program, order->instruction, error,
                        "a message needs rows of a positive size that follow one another, and a "
                        "pitch that is not negative");
    Extent extent = {order->address, order->address};
    extent_widen(&extent, order->count, 1, order->dtype);
    extent_widen(&extent, max_i64(order->rows, 1), order->step, order->dtype);
    extent_widen(&extent, order->group.size, order->pitch, order->dtype);
    int64_t size_bytes = memory_size(program, order->space);
    if (extent_fits(extent, order->dtype, size_bytes))
        return order->space != SPACE_DRAM || order->address >= program->sram_bytes ||
               fault_at(program, order->instruction, error,
                        "the message lies in the sram, but links reach only DRAM");
    Text message = {0};
    const char *name = isa_operand_name(&program->code.items[order->instruction], LINK_TENSOR);
    operand_describe_extent(&message, &(OperandSite){program, name, order->space, size_bytes},
                            extent, order->dtype);
    return fault_raise_at(&message, program, order->instruction, error);
}

static void read_rows(const IsaOperand *operands, const int64_t *registers, LinkOrder *order)
{
    int64_t sizes[2], strides[2];
    operand_read_list(&operands[LINK_SHAPE], registers, sizes);
    operand_read_list(&operands[LINK_TENSOR], registers, strides);
    bool has_rows = operands[LINK_SHAPE].count > 1;
    order->rows = has_rows ? sizes[0] : 1;
    order->count = sizes[has_rows];
    order->step = order->rows > 1 ? strides[0] : order->count;
}

double link_points(const IsaInstruction *instruction, const int64_t *registers)
{
    if (instruction->opcode->number == ISA_LINK_WAIT)
        return 0;
    LinkOrder order;
    read_rows(instruction->operands, registers, &order);
    return (double)max_i64(order.rows, 0) * (double)max_i64(order.count, 0);
}

bool links_call(LinkPort *port, const Program *program, LinkCall *call, Error *error)
{
    const IsaInstruction *instruction = &program->code.items[call->instruction];
    int64_t values[LINK_SHIFT + 1] = {0};
    for (int i = 0; i < instruction->operand_count; i++)
        values[i] = operand_value(instruction->operands[i].value, call->registers);
    if (!port)
        return fault_at(program, call->instruction, error,
                        "the program runs on one chip, so it has no links; declare `.chips N`");
    LinkOrder order = {call->instruction, instruction->opcode->number, .count = values[0]};
    if (order.opcode == ISA_LINK_WAIT)
        return order.count < 0 ? fault_at(program, call->instruction, error, "pending is negative")
                               : port->carry_out(port, &order, call, error);
    order.space = instruction->operands[LINK_TENSOR].space;
    order.dtype = instruction->operands[LINK_TENSOR].dtype;
    order.address = values[LINK_TENSOR];
    read_rows(instruction->operands, call->registers, &order);
    order.group = (ChipGroup){values[LINK_STRIDE], values[LINK_SIZE]};
    order.hop = values[LINK_HOP] % max_i64(order.group.size, 1);
    order.pitch = values[LINK_PITCH];
    order.shift = values[LINK_SHIFT];
    return check_transfer(program, &order, error) && port->carry_out(port, &order, call, error);
}
