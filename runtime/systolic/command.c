/* Reads a command's operands, and keeps them inside their memories. */
#include "runtime/systolic/command.h"

#include <assert.h>
#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/memory.h"

const char *command_tensor_name(const Command *command, const Program *program, int tensor)
{
    return isa_tensor_name(&program->code.items[command->instruction], tensor);
}

void command_split_gather(const Command *command, Shape *lookups, Shape *row)
{
    *lookups = *row = command->shape;
    for (int d = 0; d < command->shape.rank; d++)
        (command->views[TENSOR_INDICES].strides[d] ? row : lookups)->dims[d] = 1;
}

bool command_resolve_sync(Command *command, const Program *program, const int64_t *registers,
                          Error *error)
{
    const IsaOperand *operands = program->code.items[command->instruction].operands;
    command->unit = (SystolicUnit)operands[0].value.number;
    command->sync = (Sync){command->instruction, (int)operands[1].value.number,
                           operand_value(operands[2].value, registers)};
    return command->sync.count >= 0 ||
           fault_at(program, command->instruction, error, "the count %" PRId64 " is negative",
                    command->sync.count);
}

static void read_tensor(Command *command, const IsaOperand *operand, const int64_t *registers)
{
    int tensor = command->tensor_count++;
    operand_read_tensor(operand, registers, &command->places[tensor], &command->views[tensor]);
}

/* Reads the tensors and the shape, and returns the operands that follow the shape. */
static const IsaOperand *read_nest(Command *command, const IsaInstruction *instruction,
                                   const int64_t *registers)
{
    const IsaOperand *shape = NULL;
    command->tensor_count = 0;
    for (int i = 0; i < instruction->operand_count; i++) {
        OperandKind kind = instruction->opcode->fields[i].kind;
        if (kind == OPERAND_TENSOR)
            read_tensor(command, &instruction->operands[i], registers);
        else if (kind == OPERAND_LIST && !shape)
            shape = &instruction->operands[i];
    }
    assert(shape);
    command->shape.rank = shape->count;
    operand_read_list(shape, registers, command->shape.dims);
    return shape + 1;
}

static bool refuse_shape(const Command *command, const Program *program, Error *error)
{
    Text message = {0};
    operand_describe_shape(&message, &command->shape);
    return fault_raise_at(&message, program, command->instruction, error);
}

static bool refuse_extent(const Command *command, const Program *program, int tensor, Extent extent,
                          Error *error)
{
    Space space = command->places[tensor].space;
    OperandSite site = {program, command_tensor_name(command, program, tensor), space,
                        memory_size(program, space)};
    Text message = {0};
    operand_describe_extent(&message, &site, extent, command->views[tensor].dtype);
    return fault_raise_at(&message, program, command->instruction, error);
}

static bool read_padding(Command *command, const Program *program, const IsaOperand *bounds,
                         const int64_t *registers, Error *error)
{
    return operand_read_padding(bounds, registers, &command->shape, &command->views[TENSOR_SOURCE],
                                &command->places[TENSOR_SOURCE].address, &command->padding) ||
           refuse_extent(command, program, TENSOR_SOURCE, (Extent){.overflows = true}, error);
}

static bool read_gather(Command *command, const Program *program, const IsaOperand *rest,
                        const int64_t *registers, Error *error)
{
    int64_t limit = operand_value(rest[2].value, registers);
    bool moves = limit > 1 && shape_elements(&command->shape) > 0;
    command->gather.step = moves ? operand_value(rest[1].value, registers) : 0;
    command->gather.limit = limit;
    return limit >= 0 || fault_at(program, command->instruction, error,
                                  "the limit %" PRId64 " is negative", limit);
}

static void read_fold(Command *command, const IsaOperand *accumulate, const int64_t *registers)
{
    const int64_t *strides = command->views[TENSOR_RESULT].strides;
    command->fold.accumulate = operand_value(accumulate->value, registers) != 0;
    command->fold.kept.rank = command->shape.rank;
    for (int d = 0; d < command->shape.rank; d++)
        command->fold.kept.dims[d] = strides[d] ? command->shape.dims[d] : 1;
}

static bool read_rest(Command *command, const Program *program, const IsaOperand *rest,
                      const int64_t *registers, Error *error)
{
    if (command->opcode == SYSTOLIC_LOAD_PADDED)
        return read_padding(command, program, rest, registers, error);
    if (command->opcode == SYSTOLIC_GATHER)
        return read_gather(command, program, rest, registers, error);
    if (command->opcode == SYSTOLIC_VECTOR_IOTA) {
        command->iota.start = operand_value(rest[0].value, registers);
        operand_read_list(&rest[1], registers, command->iota.steps);
    } else if (command_folds(command)) {
        read_fold(command, rest, registers);
        command->fold.product = &program->code.items[command->instruction];
    }
    return true;
}

/* A gather's source must be in bounds for every index that the limit allows. */
static bool bound_tensor(Command *command, const Program *program, int tensor, Error *error)
{
    Place *place = &command->places[tensor];
    View *view = &command->views[tensor];
    const Shape *reach = command_reach(command, tensor);
    bool is_gathered = command->opcode == SYSTOLIC_GATHER && tensor == TENSOR_SOURCE;
    bool is_empty = shape_elements(reach) == 0 || (is_gathered && command->gather.limit == 0);
    operand_tame_strides(reach, is_empty, view->strides);
    if (is_empty) {
        place->address = 0;
        command->extents[tensor] = (Extent){0, -1};
        return true;
    }
    Extent extent = {place->address, place->address};
    if (is_gathered)
        extent_widen(&extent, command->gather.limit, command->gather.step, view->dtype);
    extent_widen_by_nest(&extent, reach, view->strides, view->dtype);
    command->extents[tensor] = extent;
    return extent_fits(extent, view->dtype, memory_size(program, place->space)) ||
           refuse_extent(command, program, tensor, extent, error);
}

bool command_resolve_tile(Command *command, const Program *program, const int64_t *registers,
                          Error *error)
{
    const IsaInstruction *instruction = &program->code.items[command->instruction];
    command->unit = (SystolicUnit)instruction->opcode->unit;
    command->opcode = (SystolicOpcode)isa_base_number(instruction->opcode);
    command->op = isa_scalar_op(instruction->opcode);
    const IsaOperand *rest = read_nest(command, instruction, registers);
    if (!shape_is_valid(&command->shape))
        return refuse_shape(command, program, error);
    if (!read_rest(command, program, rest, registers, error))
        return false;
    for (int i = 0; i < command->tensor_count; i++)
        if (command->places[i].space != SPACE_IMMEDIATE &&
            !bound_tensor(command, program, i, error))
            return false;
    return true;
}
