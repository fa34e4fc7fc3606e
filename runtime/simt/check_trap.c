/* Shows a trap the results of a block. Lanes past a ragged edge compute with whatever their
 * registers held, so only the lanes that the checker knows to be written count. */
#include "runtime/simt/check.h"

/* The floats that an instruction writes or stores; or NULL. */
static const IsaOperand *find_result(const SimtOp *op)
{
    const IsaInstruction *instruction = op->instruction;
    int index = op->opcode == SIMT_STORE;
    if (index >= instruction->operand_count)
        return NULL;
    const IsaField *field = &instruction->opcode->fields[index];
    const IsaOperand *operand = &instruction->operands[index];
    bool is_result = field->kind == OPERAND_FRAGMENT ||
                     (field->kind == OPERAND_LANES && (field->is_written || index));
    return is_result && operand->lanes.count && dtype_is_float(operand->dtype) ? operand : NULL;
}

bool check_show_trap(SimtChecker *checker, int instruction, Error *error)
{
    const SimtBlock *block = checker->block;
    const SimtOp *op = &block->code->ops[instruction];
    const TrapWatch *watch;
    if (!trap_pass(checker->trap, instruction, &watch, error))
        return false;
    const IsaOperand *result = watch ? find_result(op) : NULL;
    for (int warp = 0; result && warp < block->warps; warp++) {
        LaneMask taking_part = simt_block_mask(block, warp, op->instruction->guard);
        for (int index = 0; taking_part && index < isa_value_count(result); index++) {
            int first = isa_value_lanes(result, index).first;
            LaneMask left = taking_part & ~checker->unwritten[warp].registers[first];
            if (left == low_bits(block->width) && dtype_reads_as_f32(result->dtype)) {
                trap_look(checker->trap, instruction, watch, SHAPE(block->width),
                          (View){simt_block_row(block, warp, first), result->dtype, {1}});
                continue;
            }
            for (; left; left &= left - 1) {
                uint64_t bits = simt_block_value(block, result, warp, __builtin_ctzll(left), index);
                trap_look_at(checker->trap, instruction, watch, (Scalar){result->dtype, bits});
            }
        }
    }
    return true;
}
