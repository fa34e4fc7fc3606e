/* Words the faults of a block. */
#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/simt/interpreter.h"

bool simt_block_fault(const SimtBlock *block, int instruction, int thread, Text *cause,
                      Error *error)
{
    const Program *program = block->code->program;
    fault_name_nodes(cause, program, instruction);
    fault_cite(cause, program, instruction);
    if (block->warps)
        text_format(cause, "\n  block (%" PRId64 ", %" PRId64 ", %" PRId64 ")", block->id[0],
                    block->id[1], block->id[2]);
    if (thread >= 0)
        text_format(cause, ", thread %d", thread);
    return fault_raise(cause, error);
}

bool block_fault(const SimtBlock *block, int thread, Error *error, const char *format, ...)
{
    Text cause = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&cause, format, arguments);
    va_end(arguments);
    return simt_block_fault(block, block->next, thread, &cause, error);
}

bool block_refuse_shape(const SimtBlock *block, const Shape *shape, Error *error)
{
    Text cause = {0};
    operand_describe_shape(&cause, shape);
    return simt_block_fault(block, block->next, -1, &cause, error);
}

bool block_refuse_extent(const SimtBlock *block, int thread, int operand, Extent extent,
                         DType dtype, Error *error)
{
    const IsaInstruction *instruction = simt_block_op(block)->instruction;
    Space space = instruction->operands[operand].space;
    const IsaField *field = &instruction->opcode->fields[operand];
    OperandSite site = {block->code->program,
                        field->kind == OPERAND_ADDRESS ? "the access"
                                                       : isa_operand_name(instruction, operand),
                        space, block->memory_bytes[space]};
    Text cause = {0};
    operand_describe_extent(&cause, &site, extent, dtype);
    return simt_block_fault(block, block->next, thread, &cause, error);
}

bool block_require_whole_warps(const SimtBlock *block, Error *error)
{
    LaneMask whole = low_bits(block->width);
    for (int warp = 0; warp < block->warps; warp++)
        if (block->active[warp] && block->active[warp] != whole)
            return block_fault(block, warp * block->width + __builtin_ctzll(block->active[warp]),
                               error, "only a part of warp %d takes part in a fragment", warp);
    return true;
}
