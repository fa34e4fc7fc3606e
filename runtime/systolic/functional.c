/* Computes a run's values. A command takes effect as soon as it is issued, unless its unit is
 * blocked by a wait; then it is held in the unit's queue until a signal frees that. So everything
 * that can run has run before the next issue, and a sequencer that would have to wait is in
 * deadlock.
 *
 * At a kernel that has tasks the engine is copied for each thread. Every copy runs the kernel's
 * control and the code between tasks, but computes only its own run of tasks. The copy with the
 * last run then carries on alone.
 *
 * Each core has an engine. They take turns, each running on to its next barrier. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/fault.h"
#include "runtime/host/decode.h"
#include "runtime/systolic/checker.h"
#include "runtime/systolic/deferred.h"
#include "runtime/systolic/engines.h"
#include "runtime/systolic/journaling.h"
#include "runtime/systolic/lookahead.h"
#include "runtime/tasks.h"

typedef struct {
    Sequencer sequencer;
    const Memories *memories;
    Step stop; /* why it last stopped for the other cores */
    Host *host;
    Checker *checker;               /* NULL unless the run is checked */
    Trap *trap;                     /* or NULL */
    Journal *journal;               /* or NULL */
    Ring held[SYSTOLIC_UNIT_COUNT]; /* of Command; the first is a wait that cannot pass */
    Deferred deferred;
    TaskCursor cursor;
    bool may_share; /* it has entered a kernel that has tasks, and done no more than a barrier */
    /* While it shares a kernel with other threads: */
    bool is_sharing;
    int64_t first_task, end_task;
    uint8_t *const *staging; /* NULL if it uses the machine's own */
} Engine;

static void attach_data(const Engine *engine, Command *command)
{
    uint8_t *const *bytes = engine->memories->cores[engine->sequencer.core];
    for (int i = 0; i < command->tensor_count; i++) {
        Place *place = &command->places[i];
        if (place->space == SPACE_IMMEDIATE)
            command->views[i].data = &place->bits;
        else if (engine->staging && engine->staging[place->space] &&
                 place->address < engine->cursor.tasks->staging_bytes[place->space])
            command->views[i].data = engine->staging[place->space] + place->address;
        else
            command->views[i].data = bytes[place->space] + place->address;
    }
}

static bool gather(const Engine *engine, const Command *command, Error *error)
{
    const View *views = command->views;
    int64_t index;
    return host_gather(engine->host, &command->shape, &views[TENSOR_RESULT], &views[TENSOR_SOURCE],
                       &views[TENSOR_INDICES], command->gather.step, command->gather.limit,
                       &index) ||
           fault_bad_index(engine->sequencer.program, command->instruction, index,
                           command->gather.limit, error);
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
        host_expect(host, lookahead_weights(&engine->sequencer, command,
                                            engine->memories->bytes[SPACE_CONSTANT]));
        return host_contract_factors(host, shape, result, operands, command->fold.product->extras,
                                     command->fold.accumulate) ||
               error_no_memory(error);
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

static bool show_trap(Trap *trap, const Command *command, Error *error)
{
    const TrapWatch *watch;
    if (!trap_pass(trap, command->instruction, &watch, error))
        return false;
    if (watch)
        trap_look(trap, command->instruction, watch, *command_reach(command, TENSOR_RESULT),
                  command->views[TENSOR_RESULT]);
    return true;
}

static bool is_blocked(const Engine *engine, const Command *command)
{
    return command->opcode == SYSTOLIC_WAIT &&
           !sequencer_can_pass(&engine->sequencer, &command->sync);
}

static bool defers(Engine *engine, Command *command)
{
    const ProgramTasks *tasks = engine->cursor.tasks;
    return deferred_meet(&engine->deferred, engine->host, command,
                         tasks ? tasks->staging_bytes[SPACE_SCRATCHPAD] : 0);
}

static bool carry_out(Engine *engine, Command *command, Error *error)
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
        if (!checker && !engine->trap && defers(engine, command))
            return true;
        return (!checker || checker_tile(checker, command, error)) &&
               compute(engine, command, error) &&
               (!engine->trap || show_trap(engine->trap, command, error));
    }
}

static bool execute(Engine *engine, Command *command, Error *error)
{
    return carry_out(engine, command, error) &&
           (!engine->journal ||
            systolic_journal_command(engine->journal, &engine->sequencer, command, error));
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

static bool charge(Sequencer *sequencer, const Command *command, Error *error)
{
    if (!sequencer->limits.max_steps || command->opcode == SYSTOLIC_SIGNAL ||
        command->opcode == SYSTOLIC_WAIT)
        return true;
    /* A sum of nothing still writes its results. */
    int64_t results = shape_elements(command_reach(command, TENSOR_RESULT));
    return sequencer_charge(sequencer, (double)max_i64(shape_elements(&command->shape), results),
                            error);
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

static bool holds_commands(const Engine *engine)
{
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        if (engine->held[unit].count)
            return true;
    return false;
}

static void free_queues(Engine *engine)
{
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        ring_free(&engine->held[unit]);
}

static bool fence(Engine *engine, int instruction, Error *error)
{
    if (holds_commands(engine))
        return deadlock(engine, instruction, error);
    if (engine->checker)
        checker_fence(engine->checker);
    return true;
}

/* Threads that share a kernel would each see a flag at another time, and none could leave its task
 * unfinished. */
static bool stop(Engine *engine, Step step, int instruction, Error *error)
{
    const Program *program = engine->sequencer.program;
    if (step == STEP_PEEK && engine->cursor.tasks)
        return fault_at(program, instruction, error, "a kernel that has tasks cannot peek");
    if (step == STEP_LINK && engine->cursor.tasks)
        return fault_at(program, instruction, error, "a kernel that has tasks cannot use links");
    if (step == STEP_BARRIER && engine->cursor.is_in_task)
        return fault_at(program, instruction, error, "a task cannot hold a barrier");
    engine->stop = step;
    return fence(engine, instruction, error);
}

/* A held command would take effect in some other task's turn. */
static bool require_idle_units(const Engine *engine, Error *error)
{
    return !holds_commands(engine) ||
           fault_at(engine->sequencer.program, engine->sequencer.next, error,
                    "a unit is blocked where a task, or a kernel that has tasks, begins or ends");
}

static bool run(Engine *engine, Error *error);

typedef struct {
    Engine engine;
    Error error;
} Worker;

static void run_worker(void *context, int part, Host *alone)
{
    Worker *worker = (Worker *)context + part;
    worker->engine.host = alone;
    run(&worker->engine, &worker->error);
    if (worker->engine.staging)
        deferred_settle(&worker->engine.deferred, alone, true);
}

static bool share_tasks(Engine *engine, TaskShares shares, Error *error)
{
    Worker *workers = malloc((size_t)shares.parts * sizeof *workers);
    if (!workers)
        return error_no_memory(error);
    free_queues(engine);
    deferred_settle(&engine->deferred, engine->host, false);
    for (int part = 0; part < shares.parts; part++) {
        Engine *copy = &workers[part].engine;
        workers[part] = (Worker){*engine};
        copy->is_sharing = true;
        copy->first_task = tasks_part_start(shares, part);
        copy->end_task = tasks_part_start(shares, part + 1);
        copy->staging = part + 1 < shares.parts ? engine->memories->spares[part] : NULL;
    }
    Host *host = engine->host;
    host_run_each(host, shares.parts, run_worker, workers);
    *engine = workers[shares.parts - 1].engine;
    engine->host = host;
    engine->is_sharing = engine->sequencer.skips_tiles = false;
    engine->first_task = 0;
    /* The first error is the one that a lone thread meets. */
    for (int part = 0; part < shares.parts; part++) {
        if (error_failed(&workers[part].error))
            error_copy(error, &workers[part].error);
        error_clear(&workers[part].error);
        if (part + 1 < shares.parts)
            free_queues(&workers[part].engine);
    }
    free(workers);
    return !error_failed(error);
}

static bool enter_kernel(Engine *engine, Error *error)
{
    bool had_tasks = engine->cursor.tasks != NULL;
    cursor_enter_kernel(&engine->cursor, engine->sequencer.program, engine->sequencer.next);
    const ProgramTasks *tasks = engine->cursor.tasks;
    if ((had_tasks || tasks) && !require_idle_units(engine, error))
        return false;
    if (had_tasks && host_thread_count(engine->host) > 1) /* one thread ignores the marks */
        deferred_settle(&engine->deferred, engine->host, true);
    if (engine->checker)
        checker_enter_kernel(engine->checker, tasks);
    /* A limit on steps is counted on one thread, so that it is met at the same instruction. */
    engine->may_share =
        tasks && !engine->checker && !engine->trap && !engine->sequencer.limits.max_steps;
    return true;
}

static bool try_sharing(Engine *engine, Error *error)
{
    engine->may_share = false;
    TaskShares shares = tasks_share(engine->cursor.tasks, host_thread_count(engine->host));
    return shares.parts < 2 || share_tasks(engine, shares, error);
}

static bool switch_task(Engine *engine, Error *error)
{
    const TaskCursor *cursor = &engine->cursor;
    engine->sequencer.skips_tiles = cursor->is_in_task && cursor->begun <= engine->first_task;
    if (engine->checker)
        checker_switch_task(engine->checker, cursor->is_in_task);
    return require_idle_units(engine, error);
}

static bool is_about_to_stop(const Engine *engine)
{
    int opcode = engine->sequencer.program->code.items[engine->sequencer.next].opcode->number;
    return opcode == SYSTOLIC_HALT || opcode == SYSTOLIC_BARRIER;
}

static bool has_done_its_share(const Engine *engine)
{
    int next = engine->sequencer.next;
    return cursor_has_left_kernel(&engine->cursor, next) ||
           (cursor_meets_task(&engine->cursor, next) && engine->cursor.begun == engine->end_task) ||
           is_about_to_stop(engine);
}

/* Runs until the core stops, or to the end of a thread's share. */
static bool run(Engine *engine, Error *error)
{
    Command command;
    while (!engine->is_sharing || !has_done_its_share(engine)) {
        if (cursor_has_left_kernel(&engine->cursor, engine->sequencer.next)) {
            if (!enter_kernel(engine, error))
                return false;
            continue;
        }
        if (engine->may_share && !is_about_to_stop(engine)) {
            if (!try_sharing(engine, error))
                return false;
            continue;
        }
        if (cursor_move(&engine->cursor, engine->sequencer.next) && !switch_task(engine, error))
            return false;
        Step step = sequencer_step(&engine->sequencer, &command, error);
        if (step >= STEP_BARRIER)
            return stop(engine, step, command.instruction, error);
        if (step == STEP_FAULT ||
            (step == STEP_QUEUED &&
             !(charge(&engine->sequencer, &command, error) && submit(engine, &command, error))) ||
            (step == STEP_FENCE && !fence(engine, command.instruction, error)))
            return false;
        if (engine->journal && step != STEP_QUEUED &&
            !systolic_journal_local(engine->journal, &engine->sequencer, command.instruction,
                                    error))
            return false;
    }
    return true;
}

static bool use_link(const Launch *launch, Sequencer *first, Error *error)
{
    LinkCall call = {first->next - 1, first->registers};
    double points = link_points(&first->program->code.items[call.instruction], call.registers);
    return sequencer_charge(first, points, error) &&
           links_call(launch->port, first->program, &call, error);
}

/* Takes every core through its next barrier, peek or halt. */
static bool run_cores(const Launch *launch, Engine *engines, Shadow *shadow, Error *error)
{
    Sequencer *first = &engines[0].sequencer;
    for (int core = 0; core < first->core_count; core++) {
        if (!run(&engines[core], error))
            return sequencer_blame(&engines[core].sequencer, error);
        if (!sequencer_meet(first, &engines[core].sequencer, error))
            return false;
    }
    if (shadow)
        shadow_fence(shadow);
    if (engines[0].stop == STEP_LINK)
        return use_link(launch, first, error);
    if (engines[0].stop != STEP_PEEK)
        return true;
    Peek site = {first->program, first->next - 1, first->registers};
    if (!decisions_read_dram(launch->decisions, &site, engines[0].memories, shadow, error))
        return false;
    for (int core = 1; core < first->core_count; core++)
        sequencer_copy_flag(first, &engines[core].sequencer);
    return true;
}

/* The cores pass the instructions at which they have stopped together. */
static bool journal_stops(const Engine *engines, Error *error)
{
    for (int core = 0; core < engines->sequencer.core_count; core++) {
        const Sequencer *sequencer = &engines[core].sequencer;
        if (!systolic_journal_local(engines->journal, sequencer, sequencer->next - 1, error))
            return false;
    }
    return true;
}

bool systolic_run(const Launch *launch, const Memories *memories, Host *host, Shadow *shadow,
                  Error *error)
{
    int count = program_entry_cores(launch->entry);
    Engine *engines = calloc((size_t)count, sizeof *engines);
    if (!engines)
        return error_no_memory(error);
    bool ok = true;
    for (int core = 0; core < count && ok; core++) {
        Engine *engine = &engines[core];
        *engine = (Engine){
            .memories = memories, .host = host, .trap = launch->trap, .journal = launch->journal};
        sequencer_start(&engine->sequencer, launch, core);
        ok = !shadow || (engine->checker = checker_create(&engine->sequencer, shadow, error));
    }
    while (ok && engines[0].stop != STEP_HALT)
        ok = run_cores(launch, engines, shadow, error) && journal_stops(engines, error);
    for (int core = 0; core < count; core++) {
        free_queues(&engines[core]);
        checker_destroy(engines[core].checker);
    }
    free(engines);
    return ok;
}
