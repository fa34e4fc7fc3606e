/* Computes a run's values. A command takes effect as soon as it is issued, unless its unit is
 * blocked by a wait; then it is held in the unit's queue until a signal frees that. So everything
 * that can run has run before the next issue, and a sequencer that would have to wait is in
 * deadlock. */
#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/systolic/checker.h"
#include "runtime/systolic/engines.h"

typedef struct {
    Sequencer sequencer;
    const Memories *memories;
    Host *host;
    Checker *checker;               /* NULL unless the run is checked */
    Ring held[SYSTOLIC_UNIT_COUNT]; /* of Command; the first is a wait that cannot pass */
} Engine;

static void attach_data(const Engine *engine, Command *command)
{
    for (int i = 0; i < command->tensor_count; i++) {
        Place *place = &command->places[i];
        if (place->space == SPACE_IMMEDIATE)
            command->views[i].data = &place->bits;
        else
            command->views[i].data = engine->memories->bytes[place->space] + place->address;
    }
}

static bool gather(const Engine *engine, const Command *command, Error *error)
{
    const View *views = command->views;
    int64_t index;
    if (host_gather(engine->host, &command->shape, &views[TENSOR_RESULT], &views[TENSOR_SOURCE],
                    &views[TENSOR_INDICES], command->gather.step, command->gather.limit, &index))
        return true;
    Text message = {0};
    text_format(&message, "index %" PRId64 " is out of range for a size of %" PRId64, index,
                command->gather.limit);
    fault_name_nodes(&message, engine->sequencer.program, command->instruction);
    fault_cite(&message, engine->sequencer.program, command->instruction);
    return fault_raise(&message, error);
}

static bool compute(const Engine *engine, const Command *command, Error *error)
{
    Host *host = engine->host;
    const Shape *shape = &command->shape;
    const View *result = &command->views[TENSOR_RESULT], *operands = result + 1;
    switch (command->opcode) {
    case SYSTOLIC_GATHER: return gather(engine, command, error);
    case SYSTOLIC_LOAD:
    case SYSTOLIC_STORE: host_map(host, SCALAR_COPY, shape, result, operands); break;
    case SYSTOLIC_LOAD_PADDED:
        host_copy_padded(host, shape, result, operands, command->padding.low, command->padding.high,
                         (Scalar){result->dtype, command->places[TENSOR_FILL].bits});
        break;
    case SYSTOLIC_MATRIX_MULTIPLY:
    case SYSTOLIC_VECTOR_DOT:
        host_contract(host, shape, result, &operands[0], &operands[1], command->fold.accumulate);
        break;
    case SYSTOLIC_VECTOR_IOTA:
        host_iota(host, shape, result, command->iota.start, command->iota.steps);
        break;
    case SYSTOLIC_VECTOR_REDUCE:
        host_reduce(host, command->op, shape, result, operands, command->fold.accumulate);
        break;
    default: host_map(host, command->op, shape, result, operands);
    }
    return true;
}

static bool is_blocked(const Engine *engine, const Command *command)
{
    return command->opcode == SYSTOLIC_WAIT &&
           !sequencer_can_pass(&engine->sequencer, &command->sync);
}

static bool execute(Engine *engine, Command *command, Error *error)
{
    Checker *checker = engine->checker;
    switch (command->opcode) {
    case SYSTOLIC_SIGNAL:
        return sequencer_signal(&engine->sequencer, &command->sync, error) &&
               (!checker || checker_signal(checker, command, error));
    case SYSTOLIC_WAIT:
        sequencer_pass(&engine->sequencer, &command->sync);
        return !checker || checker_wait(checker, command, error);
    default:
        attach_data(engine, command);
        return (!checker || checker_tile(checker, command, error)) &&
               compute(engine, command, error);
    }
}

/* Runs held commands until every unit is idle or blocked again. */
static bool release_units(Engine *engine, Error *error)
{
    for (bool moved = true; moved;) {
        moved = false;
        for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++) {
            Ring *held = &engine->held[unit];
            for (; held->count && !is_blocked(engine, RING_AT(held, Command, 0)); ring_pop(held)) {
                if (!execute(engine, RING_AT(held, Command, 0), error))
                    return false;
                moved = true;
            }
        }
    }
    return true;
}

static bool deadlock(const Engine *engine, int instruction, Error *error)
{
    const Sync *waits[SYSTOLIC_UNIT_COUNT] = {0};
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        if (engine->held[unit].count)
            waits[unit] = &RING_AT(&engine->held[unit], Command, 0)->sync;
    return sequencer_deadlock(&engine->sequencer, instruction, waits, error);
}

static bool submit(Engine *engine, Command *command, Error *error)
{
    Ring *held = &engine->held[command->unit];
    if (held->count == 0 && !is_blocked(engine, command))
        return execute(engine, command, error) &&
               (command->opcode != SYSTOLIC_SIGNAL || release_units(engine, error));
    if (held->count == engine->sequencer.program->target.cores.queue)
        return deadlock(engine, command->instruction, error);
    Command *slot = RING_PUSH(held, Command);
    if (!slot)
        return error_no_memory(error);
    *slot = *command;
    return true;
}

static bool fence(Engine *engine, int instruction, Error *error)
{
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        if (engine->held[unit].count)
            return deadlock(engine, instruction, error);
    if (engine->checker)
        checker_fence(engine->checker);
    return true;
}

static bool run_to_halt(Engine *engine, Error *error)
{
    Command command;
    for (;;) {
        switch (sequencer_step(&engine->sequencer, &command, error)) {
        case STEP_FAULT: return false;
        case STEP_LOCAL: break;
        case STEP_QUEUED:
            if (!submit(engine, &command, error))
                return false;
            break;
        case STEP_FENCE:
            if (!fence(engine, command.instruction, error))
                return false;
            break;
        case STEP_HALT: return fence(engine, command.instruction, error);
        }
    }
}

bool systolic_run(const Launch *launch, const Memories *memories, Host *host, Shadow *shadow,
                  Error *error)
{
    Engine engine = {.memories = memories, .host = host};
    if (shadow && !(engine.checker = checker_create(launch->program, shadow)))
        return error_no_memory(error);
    sequencer_start(&engine.sequencer, launch);
    bool halted = run_to_halt(&engine, error);
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        ring_free(&engine.held[unit]);
    checker_destroy(engine.checker);
    return halted;
}
