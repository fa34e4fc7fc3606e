/* Runs the integer and control instructions, and resolves the others into commands. */
#include "runtime/systolic/sequencer.h"

#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/integers.h"

void sequencer_start(Sequencer *sequencer, const Launch *launch, int core)
{
    *sequencer = (Sequencer){.program = launch->program,
                             .core = core,
                             .core_count = program_entry_cores(launch->entry),
                             .next = launch->entry->start,
                             .limits = launch->limits};
    launch_set_registers(launch, sequencer->registers);
    sequencer->registers[ISA_REGISTER_CORE] = core;
}

Step sequencer_step(Sequencer *sequencer, Command *command, Error *error)
{
    const Program *program = sequencer->program;
    const int64_t *registers = sequencer->registers;
    command->instruction = sequencer->next++;
    if (sequencer->steps++ == steps_allowed(sequencer->limits) ||
        monitor_is_cancelled(sequencer->limits.monitor)) {
        fault_at_limit(program, command->instruction, sequencer->limits, error);
        return STEP_FAULT;
    }
    const IsaInstruction *instruction = &program->code.items[command->instruction];
    command->opcode = (SystolicOpcode)instruction->opcode->number;
    if (instruction->opcode->unit != SYSTOLIC_SEQUENCER && sequencer->skips_tiles)
        return STEP_LOCAL;
    if (instruction->opcode->unit != SYSTOLIC_SEQUENCER)
        return command_resolve_tile(command, program, registers, error) ? STEP_QUEUED : STEP_FAULT;
    switch (command->opcode) {
    case SYSTOLIC_HALT: return STEP_HALT;
    case SYSTOLIC_FENCE: return STEP_FENCE;
    case SYSTOLIC_BARRIER: return STEP_BARRIER;
    case SYSTOLIC_PEEK: return STEP_PEEK;
    case SYSTOLIC_LINK_SEND:
    case SYSTOLIC_LINK_RECEIVE:
    case SYSTOLIC_LINK_WAIT: return STEP_LINK;
    case SYSTOLIC_SIGNAL:
    case SYSTOLIC_WAIT:
        return command_resolve_sync(command, program, registers, error) ? STEP_QUEUED : STEP_FAULT;
    default:
        sequencer->next = integers_step(instruction, sequencer->registers, sequencer->next);
        return STEP_LOCAL;
    }
}

bool sequencer_charge(Sequencer *sequencer, double points, Error *error)
{
    int64_t steps = steps_for_points(points);
    if (steps > steps_allowed(sequencer->limits) - sequencer->steps)
        return fault_at_limit(sequencer->program, sequencer->next - 1, sequencer->limits, error);
    sequencer->steps += steps;
    return true;
}

bool sequencer_signal(Sequencer *sequencer, const Sync *signal, Error *error)
{
    int64_t *value = &sequencer->semaphores[signal->semaphore];
    return !__builtin_add_overflow(*value, signal->count, value) ||
           fault_at(sequencer->program, signal->instruction, error, "s%d overflows 64 bits",
                    signal->semaphore);
}

bool sequencer_deadlock(const Sequencer *sequencer, int instruction,
                        const Sync *const waits[SYSTOLIC_UNIT_COUNT], Error *error)
{
    const Program *program = sequencer->program;
    int opcode = program->code.items[instruction].opcode->number;
    Text message = {0};
    text_add(&message, "deadlock: ");
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        if (waits[unit])
            text_format(&message,
                        "the %s unit waits for %" PRId64 " of s%d, which holds %" PRId64 "; ",
                        systolic_isa.unit_names[unit], waits[unit]->count, waits[unit]->semaphore,
                        sequencer->semaphores[waits[unit]->semaphore]);
    if (opcode == SYSTOLIC_FENCE || opcode == SYSTOLIC_BARRIER || opcode == SYSTOLIC_PEEK ||
        opcode == SYSTOLIC_HALT || isa_is_link(opcode))
        text_add(&message, "the sequencer waits for the units to finish");
    else
        text_format(&message,
                    "the sequencer waits for room in a full queue (cores.queue is %" PRId64 ")",
                    program->target.cores.queue);
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        if (waits[unit])
            fault_cite(&message, program, waits[unit]->instruction);
    return fault_raise_at(&message, program, instruction, error);
}

static const IsaInstruction *stopped_at(const Sequencer *sequencer)
{
    return &sequencer->program->code.items[sequencer->next - 1];
}

bool sequencer_meet(const Sequencer *first, const Sequencer *other, Error *error)
{
    const IsaOpcode *opcode = stopped_at(first)->opcode;
    if (opcode->number == SYSTOLIC_PEEK || isa_is_link(opcode->number)
            ? other->next == first->next
            : stopped_at(other)->opcode == opcode)
        return true;
    return fault_between(first->program, first->next - 1, other->next - 1, error,
                         "deadlock: cores 0 and %d have stopped at instructions that do not meet",
                         other->core);
}

void sequencer_copy_flag(const Sequencer *first, Sequencer *other)
{
    int64_t result = stopped_at(first)->operands[ISA_PEEK_RESULT].value.number;
    other->registers[result] = first->registers[result];
}

bool sequencer_blame(const Sequencer *sequencer, Error *error)
{
    return sequencer->core_count > 1 && error_prefix(error, "core %d", sequencer->core);
}
