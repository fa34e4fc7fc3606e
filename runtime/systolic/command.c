/* Reads an instruction's operands. Sizes, strides and addresses can come from registers, so this
 * is where an untrusted program is kept inside its memories, for every engine. */
#include "runtime/systolic/command.h"

#include <assert.h>
#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/memory.h"

const char *command_tensor_name(const Command *command, const Program *program, int tensor)
{
    const IsaField *field = program->code.items[command->instruction].opcode->fields;
    while (field->kind != OPERAND_TENSOR || tensor-- > 0)
        field++;
    return field->name;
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
                           command_value(operands[2].value, registers)};
    return command->sync.count >= 0 ||
           fault_at(program, command->instruction, error, "the count %" PRId64 " is negative",
                    command->sync.count);
}

static void read_list(const IsaOperand *operand, const int64_t *registers, int64_t *values)
{
    for (int i = 0; i < operand->count; i++)
        values[i] = command_value(operand->items[i], registers);
}

static uint64_t low_bits(uint64_t bits, DType dtype)
{
    return dtype == DTYPE_BOOL ? bits & 1 : bits & UINT64_MAX >> (64 - 8 * dtype_size(dtype));
}

static void read_tensor(Command *command, const IsaOperand *operand, const int64_t *registers)
{
    Place *place = &command->places[command->tensor_count];
    View *view = &command->views[command->tensor_count++];
    place->space = operand->space;
    place->address = command_value(operand->value, registers);
    view->dtype = operand->dtype;
    if (operand->space == SPACE_IMMEDIATE) {
        place->bits = low_bits(place->bits, operand->dtype);
        memset(view->strides, 0, sizeof view->strides);
    } else {
        read_list(operand, registers, view->strides);
    }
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
    read_list(shape, registers, command->shape.dims);
    return shape + 1;
}

static bool refuse_shape(const Command *command, const Program *program, Error *error)
{
    Text message = {0};
    text_add(&message, "the shape ");
    shape_print(&message, &command->shape);
    text_format(&message, " has a negative size or more than %" PRId64 " points", MAX_ELEMENTS);
    fault_cite(&message, program, command->instruction);
    return fault_raise(&message, error);
}

/* Adds count * stride elements to an address; false if that overflows. */
static bool advance(int64_t *address, int64_t count, int64_t stride, DType dtype)
{
    int64_t distance;
    return !__builtin_mul_overflow(count, stride, &distance) &&
           !__builtin_mul_overflow(distance, dtype_size(dtype), &distance) &&
           !__builtin_add_overflow(*address, distance, address);
}

static bool refuse_overflow(const Command *command, const Program *program, int tensor,
                            Error *error)
{
    return fault_at(program, command->instruction, error, "the addresses of %s overflow 64 bits",
                    command_tensor_name(command, program, tensor));
}

static bool read_padding(Command *command, const Program *program, const IsaOperand *bounds,
                         const int64_t *registers, Error *error)
{
    int64_t *low = command->padding.low, *high = command->padding.high;
    const View *source = &command->views[TENSOR_SOURCE];
    read_list(&bounds[0], registers, low);
    read_list(&bounds[1], registers, high);
    command->padding.valid.rank = command->shape.rank;
    bool fits = true;
    for (int d = 0; d < command->shape.rank; d++) {
        low[d] = min_i64(max_i64(low[d], 0), command->shape.dims[d]);
        high[d] = min_i64(max_i64(high[d], low[d]), command->shape.dims[d]);
        command->padding.valid.dims[d] = high[d] - low[d];
        fits &= advance(&command->places[TENSOR_SOURCE].address, low[d], source->strides[d],
                        source->dtype);
    }
    return fits || shape_elements(&command->padding.valid) == 0 ||
           refuse_overflow(command, program, TENSOR_SOURCE, error);
}

static bool read_gather(Command *command, const Program *program, const IsaOperand *rest,
                        const int64_t *registers, Error *error)
{
    int64_t limit = command_value(rest[2].value, registers);
    bool moves = limit > 1 && shape_elements(&command->shape) > 0;
    command->gather.step = moves ? command_value(rest[1].value, registers) : 0;
    command->gather.limit = limit;
    return limit >= 0 || fault_at(program, command->instruction, error,
                                  "the limit %" PRId64 " is negative", limit);
}

static void read_fold(Command *command, const IsaOperand *accumulate, const int64_t *registers)
{
    const int64_t *strides = command->views[TENSOR_RESULT].strides;
    command->fold.accumulate = command_value(accumulate->value, registers) != 0;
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
        command->iota.start = command_value(rest[0].value, registers);
        read_list(&rest[1], registers, command->iota.steps);
    } else if (command_folds(command)) {
        read_fold(command, rest, registers);
    }
    return true;
}

/* The addresses of the lowest and highest elements of a tensor. */
typedef struct {
    int64_t lowest, highest;
} Extent;

static bool extend(Extent *extent, int64_t size, int64_t stride, DType dtype)
{
    return advance(stride < 0 ? &extent->lowest : &extent->highest, size - 1, stride, dtype);
}

/* A gather's source must be in bounds for every index that the limit allows. */
static bool bound_tensor(Command *command, const Program *program, int tensor, Error *error)
{
    Place *place = &command->places[tensor];
    View *view = &command->views[tensor];
    const Shape *reach = command_reach(command, tensor);
    bool is_gathered = command->opcode == SYSTOLIC_GATHER && tensor == TENSOR_SOURCE;
    bool is_empty = shape_elements(reach) == 0 || (is_gathered && command->gather.limit == 0);
    for (int d = 0; d < reach->rank; d++)
        if (is_empty || reach->dims[d] == 1)
            view->strides[d] = view->strides[d] != 0;
    if (is_empty) {
        place->address = 0;
        return true;
    }
    Extent extent = {place->address, place->address};
    bool fits =
        !is_gathered || extend(&extent, command->gather.limit, command->gather.step, view->dtype);
    for (int d = 0; d < reach->rank; d++)
        fits &= extend(&extent, reach->dims[d], view->strides[d], view->dtype);
    if (!fits ||
        __builtin_add_overflow(extent.highest, dtype_size(view->dtype) - 1, &extent.highest))
        return refuse_overflow(command, program, tensor, error);
    int64_t size = memory_size(program, place->space);
    return (extent.lowest >= 0 && extent.highest < size) ||
           fault_at(program, command->instruction, error,
                    "%s reaches addresses %" PRId64 " to %" PRId64 ", outside the %" PRId64
                    " bytes of %s",
                    command_tensor_name(command, program, tensor), extent.lowest, extent.highest,
                    size, isa_space_name(place->space));
}

static void split_opcode(Command *command)
{
    SystolicOpcode number = command->opcode;
    if (number >= SYSTOLIC_VECTOR_MAP)
        command->opcode = SYSTOLIC_VECTOR_MAP;
    else if (number >= SYSTOLIC_VECTOR_REDUCE)
        command->opcode = SYSTOLIC_VECTOR_REDUCE;
    command->op = (ScalarOp)(number - command->opcode);
}

bool command_resolve_tile(Command *command, const Program *program, const int64_t *registers,
                          Error *error)
{
    const IsaInstruction *instruction = &program->code.items[command->instruction];
    command->unit = (SystolicUnit)instruction->opcode->unit;
    split_opcode(command);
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
