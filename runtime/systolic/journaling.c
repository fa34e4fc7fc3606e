#include "runtime/systolic/journaling.h"

bool systolic_journal_local(Journal *journal, const Sequencer *sequencer, int instruction,
                            Error *error)
{
    if (!journal_wants(journal, instruction))
        return true;
    uint32_t core = (uint32_t)sequencer->core;
    int result = operand_result_register(&sequencer->program->code.items[instruction]);
    if (result >= 0)
        journal_integer(journal, core, result, sequencer->registers[result]);
    return journal_step(journal, (JournalStep){instruction, SYSTOLIC_SEQUENCER, core}, error);
}

bool systolic_journal_command(Journal *journal, const Sequencer *sequencer, const Command *command,
                              Error *error)
{
    if (!journal_wants(journal, command->instruction))
        return true;
    uint32_t core = (uint32_t)sequencer->core;
    if (command->opcode != SYSTOLIC_SIGNAL && command->opcode != SYSTOLIC_WAIT) {
        const Place *place = &command->places[TENSOR_RESULT];
        const View *result = &command->views[TENSOR_RESULT];
        journal_tile(journal, (JournalTile){place->space, core, place->address, result->strides},
                     command_reach(command, TENSOR_RESULT), result);
    }
    return journal_step(journal, (JournalStep){command->instruction, command->unit, core}, error);
}
