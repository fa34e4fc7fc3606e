#include "compiler/simt/lowering.h"

bool simt_refuse(Lowering *l, const char *reason)
{
    return error_set(l->e.error, ERROR_UNSUPPORTED, "on a SIMT machine, %s", reason);
}

TileOp simt_effect_of(const Lowering *l, const TileStatement *statement)
{
    const TileRef *refs = statement->refs;
    if (statement->op != TILE_MAP || statement->scalar_op != SCALAR_COPY)
        return statement->op;
    if (simt_lies_in(l, &refs[1], TILE_SCRATCHPAD))
        return TILE_LOAD;
    bool stores =
        simt_lies_in(l, refs, TILE_SCRATCHPAD) && simt_lies_in(l, &refs[1], TILE_REGISTERS);
    return stores ? TILE_STORE : TILE_MAP;
}

IsaOperand simt_allocate(Lowering *l, DType dtype, int64_t values)
{
    int words = isa_lane_words(dtype);
    int64_t first = round_up(l->next_lane_register, words), end = first + values * words;
    if (end > ISA_LANE_REGISTER_COUNT) {
        error_set(l->e.error, ERROR_UNSUPPORTED, "a thread needs more than %d registers",
                  ISA_LANE_REGISTER_COUNT);
        first = 0, end = words;
    }
    l->next_lane_register = (int)end;
    l->lane_register_count = (int)max_i64(l->lane_register_count, end);
    return (IsaOperand){.dtype = dtype, .lanes = {(uint8_t)first, (uint8_t)(end - first)}};
}

/* An immediate or a uniform value serves for every slice. */
IsaOperand simt_slice(IsaOperand registers, int64_t first, int64_t values)
{
    int words = isa_lane_words(registers.dtype);
    if (registers.lanes.count)
        registers.lanes =
            (IsaLanes){(uint8_t)(registers.lanes.first + first * words), (uint8_t)(values * words)};
    return registers;
}

IsaOperand simt_integer(DType dtype, int64_t value)
{
    return (IsaOperand){emitter_number((int64_t)scalar_from_int(dtype, value).bits),
                        .dtype = dtype};
}

IsaOperand simt_predicate(int number)
{
    return (IsaOperand){.dtype = DTYPE_BOOL, .lanes = {(uint8_t)number, 1, .is_predicate = true}};
}

void simt_emit(Lowering *l, IsaLanes guard, int opcode, const IsaOperand *operands, int count)
{
    IsaInstruction instruction = {NULL, count, operands, .guard = guard};
    DType *types = instruction.types;
    if (opcode == SIMT_FMA)
        types[0] = operands[1].dtype, types[1] = operands[2].dtype;
    else if (opcode >= SIMT_MAP && scalar_op_info[opcode - SIMT_MAP].traits & SCALAR_CONVERTS)
        types[0] = operands[0].dtype, types[1] = operands[1].dtype;
    else if (opcode >= SIMT_MAP || opcode == SIMT_STORE)
        types[0] = types[1] = operands[count - 1].dtype;
    else if (count > 1)
        types[0] = types[1] = operands[0].dtype;
    emitter_append(&l->e, opcode, instruction);
}
