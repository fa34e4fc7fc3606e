/* Carries out `peek` for every family and engine. */
#include "runtime/decisions.h"

#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/ledger.h"
#include "runtime/operand.h"

static const IsaOperand *operand_of(const Peek *peek, int index)
{
    return &peek->program->code.items[peek->instruction].operands[index];
}

static void set_result(const Peek *peek, bool flag)
{
    peek->registers[operand_of(peek, ISA_PEEK_RESULT)->value.number] = flag;
}

bool decisions_record(Decisions *decisions, const Peek *peek, bool flag, Error *error)
{
    set_result(peek, flag);
    text_append(&decisions->flags, &flag, 1);
    return !decisions->flags.failed || error_no_memory(error);
}

bool decisions_assume(Decisions *decisions, const Peek *peek, Error *error)
{
    if (decisions->replayed) {
        if (decisions->position == decisions->replayed->length)
            return fault_at(peek->program, peek->instruction, error,
                            "the run that is replayed did not come here");
        set_result(peek, decisions->replayed->data[decisions->position++]);
        return true;
    }
    int64_t turn = operand_value(operand_of(peek, ISA_PEEK_TURN)->value, peek->registers);
    uint8_t *side = &decisions->sides[peek->instruction];
    if (turn < 0 && *side == SIDE_UNMET) {
        *side = SIDE_FIRST;
        decisions->branches[decisions->branch_count++] = peek->instruction;
    }
    decisions->assumes[turn < 0 ? ASSUMES_LONGER_BRANCH : ASSUMES_LOOP_TURNS] = true;
    set_result(peek, turn < 0 ? *side == SIDE_FIRST : turn < ASSUMED_LOOP_TURNS);
    return true;
}

bool decisions_read_dram(Decisions *decisions, const Peek *peek, const Memories *memories,
                         const Shadow *shadow, Error *error)
{
    const IsaOperand *flag = operand_of(peek, ISA_PEEK_FLAG);
    int64_t address = operand_value(flag->value, peek->registers);
    bool is_outside = address < 0 || address >= memory_size(peek->program, flag->space);
    if (is_outside || (shadow && flag->space == SPACE_DRAM &&
                       shadow_find_unwritten(shadow, flag->space, address, 1) >= 0))
        return fault_at(peek->program, peek->instruction, error,
                        "the flag at %s address %" PRId64 " is %s",
                        program_space_name(peek->program, flag->space), address,
                        is_outside ? "out of bounds" : "unwritten");
    if (decisions->fetch && !decisions->fetch(decisions->fetcher, flag->space, address, error))
        return false;
    return memories
               ? decisions_record(decisions, peek, memories->bytes[flag->space][address], error)
               : decisions_assume(decisions, peek, error);
}
