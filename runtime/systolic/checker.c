/* Vector clocks over the units. Every event has a time of its own, and a unit's clock holds the
 * latest time of each unit that is known to come before what it does next. A signal leaves a copy
 * of its unit's clock in the semaphore, and a wait takes in those whose counts it uses up.
 *
 * The signals of one semaphore must be ordered among themselves, and so must its waits. Then each
 * wait is matched with the same signals in every schedule, and one schedule speaks for all. */
#include "runtime/systolic/checker.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/fault.h"
#include "runtime/task_shadow.h"

typedef struct {
    int64_t times[SYSTOLIC_UNIT_COUNT];
} Clock;

typedef struct {
    int64_t count; /* not yet waited for */
    Clock clock;
} Signal;

typedef struct {
    int64_t time; /* 0 if there has been none */
    int instruction;
    SystolicUnit unit;
} Use;

typedef struct {
    Ring signals;
    Use last_signal, last_wait;
} Semaphore;

struct Checker {
    const Program *program;
    int core;
    Shadow *shared, *own; /* of what is off chip and on it; the same for a core that is alone */
    TaskShadow *task_shadow;
    const ProgramTasks *tasks; /* of the current kernel, or NULL */
    int64_t time;
    Clock clocks[SYSTOLIC_UNIT_COUNT];
    Semaphore semaphores[SYSTOLIC_SEMAPHORE_COUNT];
};

Checker *checker_create(const Sequencer *sequencer, Shadow *shadow, Error *error)
{
    const Program *program = sequencer->program;
    Checker *checker = calloc(1, sizeof *checker);
    if (checker) {
        checker->program = program;
        checker->core = sequencer->core;
        checker->shared = shadow;
        checker->own = sequencer->core_count > 1 ? shadow_create(program, error) : shadow;
        if (checker->own && (checker->task_shadow = task_shadow_create(program)))
            return checker;
    }
    checker_destroy(checker);
    error_no_memory(error);
    return NULL;
}

void checker_destroy(Checker *checker)
{
    if (!checker)
        return;
    for (int i = 0; i < SYSTOLIC_SEMAPHORE_COUNT; i++)
        ring_free(&checker->semaphores[i].signals);
    if (checker->own != checker->shared)
        shadow_destroy(checker->own);
    task_shadow_destroy(checker->task_shadow);
    free(checker);
}

static int64_t tick(Checker *checker, SystolicUnit unit)
{
    return checker->clocks[unit].times[unit] = ++checker->time;
}

static bool follow(Checker *checker, Use *last, const Command *command, const char *verb,
                   Error *error)
{
    if (last->time > checker->clocks[command->unit].times[last->unit])
        return fault_between(checker->program, last->instruction, command->instruction, error,
                             "the %s unit and the %s unit both %s s%d, with nothing to order them",
                             systolic_isa.unit_names[last->unit],
                             systolic_isa.unit_names[command->unit], verb, command->sync.semaphore);
    *last = (Use){tick(checker, command->unit), command->instruction, command->unit};
    return true;
}

bool checker_signal(Checker *checker, const Command *signal, Error *error)
{
    Semaphore *semaphore = &checker->semaphores[signal->sync.semaphore];
    if (signal->sync.count == 0)
        return true;
    if (!follow(checker, &semaphore->last_signal, signal, "signal", error))
        return false;
    Signal *slot = RING_PUSH(&semaphore->signals, Signal);
    if (!slot)
        return error_no_memory(error);
    *slot = (Signal){signal->sync.count, checker->clocks[signal->unit]};
    return true;
}

/* A wait cannot be ordered after another by what it learns from passing, since it might have
 * passed on the other's count. */
bool checker_wait(Checker *checker, const Command *wait, Error *error)
{
    Semaphore *semaphore = &checker->semaphores[wait->sync.semaphore];
    if (wait->sync.count > 0 && !follow(checker, &semaphore->last_wait, wait, "wait on", error))
        return false;
    int64_t *times = checker->clocks[wait->unit].times;
    for (int64_t wanted = wait->sync.count; wanted > 0;) {
        Signal *signal = RING_AT(&semaphore->signals, Signal, 0);
        for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
            times[unit] = max_i64(times[unit], signal->clock.times[unit]);
        int64_t taken = min_i64(wanted, signal->count);
        wanted -= taken;
        if ((signal->count -= taken) == 0)
            ring_pop(&semaphore->signals);
    }
    return true;
}

void checker_fence(Checker *checker)
{
    for (int unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        for (int other = FIRST_UNIT; other < SYSTOLIC_UNIT_COUNT; other++)
            checker->clocks[unit].times[other] = checker->time;
    shadow_fence(checker->own);
}

void checker_enter_kernel(Checker *checker, const ProgramTasks *tasks)
{
    for (Space space = SPACE_DRAM; checker->tasks && space < SPACE_COUNT; space++)
        shadow_set_unwritten(checker->own, space, checker->tasks->staging_bytes[space]);
    checker->tasks = tasks;
    task_shadow_enter(checker->task_shadow, tasks);
}

void checker_switch_task(Checker *checker, bool is_task)
{
    task_shadow_switch(checker->task_shadow, is_task);
}

static const char *verb_of(bool writes)
{
    return writes ? "writes" : "reads";
}

static bool explain(const Checker *checker, const Command *command, int tensor, bool writes,
                    const Conflict *conflict, Error *error)
{
    const Program *program = checker->program;
    const ShadowAccess *earlier = &conflict->earlier;
    const char *space = isa_space_name(&systolic_isa, command->places[tensor].space);
    const char *unit = systolic_isa.unit_names[command->unit];
    switch (conflict->kind) {
    case CONFLICT_UNWRITTEN:
        return fault_at(program, command->instruction, error,
                        "the %s unit reads unwritten memory at %s address %" PRId64 " (operand %s)",
                        unit, space, conflict->address,
                        command_tensor_name(command, program, tensor));
    case CONFLICT_RACE:
        if (earlier->group != checker->core)
            return fault_between(program, earlier->instruction, command->instruction, error,
                                 "a race at %s address %" PRId64 ": core %" PRId64
                                 " %s it and core %d %s it, with no barrier between them",
                                 space, conflict->address, earlier->group, verb_of(earlier->writes),
                                 checker->core, verb_of(writes));
        return fault_between(
            program, earlier->instruction, command->instruction, error,
            "a race at %s address %" PRId64
            ": the %s unit %s it and the %s unit %s it, with nothing to order them",
            space, conflict->address, systolic_isa.unit_names[earlier->agent],
            verb_of(earlier->writes), unit, verb_of(writes));
    case CONFLICT_OVERLAP:
        return fault_at(program, command->instruction, error, "%s at %s address %" PRId64,
                        earlier->writes ? "two points of the nest write one element"
                                        : "the result overlaps an operand",
                        space, conflict->address);
    default: return error_no_memory(error);
    }
}

/* A byte keeps its last write, and each unit's last read since. An earlier core's read stands in
 * for those of later cores, as it races with every write until the barrier. */
static Verdict judge(const void *context, Space space, const ShadowAccess *earlier,
                     const ShadowAccess *later)
{
    (void)space;
    const Clock *clock = context;
    if (earlier->group != later->group)
        return earlier->writes || later->writes ? VERDICT_RACE : VERDICT_KEEP_EARLIER;
    if (!earlier->writes && !later->writes)
        return earlier->agent == later->agent ? VERDICT_KEEP_LATER : VERDICT_KEEP_BOTH;
    if (earlier->time == later->time)
        return VERDICT_OVERLAP;
    if (earlier->time > clock->times[earlier->agent])
        return VERDICT_RACE;
    return later->writes ? VERDICT_KEEP_LATER : VERDICT_KEEP_BOTH;
}

static bool touch_footprint(Checker *checker, const Command *command, int tensor, bool writes,
                            const Footprint *footprint, Error *error)
{
    ShadowProbe probe = {{checker->time, command->instruction, (uint16_t)command->unit, writes,
                          .group = checker->core},
                         judge,
                         &checker->clocks[command->unit]};
    Conflict conflict;
    const Place *place = &command->places[tensor];
    Shadow *shadow = memory_is_on_chip(place->space) ? checker->own : checker->shared;
    if (!shadow_access(shadow, place->space, footprint, &probe, &conflict))
        return explain(checker, command, tensor, writes, &conflict, error);
    int64_t address;
    const char *rule = task_shadow_access(checker->task_shadow, place->space, place->address,
                                          footprint, writes, &address);
    return !rule || fault_at(checker->program, command->instruction, error,
                             "the tasks are not independent at %s address %" PRId64 ": %s",
                             isa_space_name(&systolic_isa, place->space), address, rule);
}

static bool touch(Checker *checker, const Command *command, int tensor, bool writes, Error *error)
{
    const Place *place = &command->places[tensor];
    const Shape *reach = command_reach(command, tensor);
    if (place->space == SPACE_IMMEDIATE || shape_elements(reach) == 0)
        return true;
    Footprint footprint;
    footprint_find(&footprint, place->address, &command->views[tensor], reach);
    if (writes && footprint.has_repeats)
        return fault_at(
            checker->program, command->instruction, error,
            "two points of the nest write one element of the result at %s address %" PRId64,
            isa_space_name(&systolic_isa, place->space), place->address);
    return touch_footprint(checker, command, tensor, writes, &footprint, error);
}

/* Reads the rows that the indices name. The engine reports an index that is out of range. */
static bool read_gathered(Checker *checker, const Command *command, Error *error)
{
    const View *source = &command->views[TENSOR_SOURCE], *indices = &command->views[TENSOR_INDICES];
    const Place *place = &command->places[TENSOR_SOURCE];
    if (place->space == SPACE_CONSTANT || shape_elements(&command->shape) == 0)
        return true;
    Shape lookups, row;
    command_split_gather(command, &lookups, &row);
    Footprint footprint;
    footprint_find(&footprint, place->address, source, &row);
    int64_t start = footprint.address, limit = command->gather.limit, at[MAX_RANK] = {0};
    do {
        int64_t index = scalar_to_int(scalar_load(
            indices->dtype, view_at(indices, strided_offset(indices->strides, row.rank, at)), 0));
        if (index < -limit || index >= limit)
            return true;
        int64_t offset = strided_offset(source->strides, row.rank, at) +
                         (index < 0 ? index + limit : index) * command->gather.step;
        footprint.address = start + offset * dtype_size(source->dtype);
        if (!touch_footprint(checker, command, TENSOR_SOURCE, false, &footprint, error))
            return false;
    } while (shape_next(&lookups, lookups.rank, at));
    return true;
}

static bool is_in_place(const Command *command, int tensor)
{
    const View *result = &command->views[TENSOR_RESULT], *operand = &command->views[tensor];
    const Place *written = &command->places[TENSOR_RESULT], *read = &command->places[tensor];
    bool matches = command->opcode == SYSTOLIC_VECTOR_MAP && read->space == written->space &&
                   read->address == written->address &&
                   dtype_size(operand->dtype) == dtype_size(result->dtype);
    for (int d = 0; d < command->shape.rank && matches; d++)
        matches = command->shape.dims[d] == 1 || operand->strides[d] == result->strides[d];
    return matches;
}

/* The reads that may coincide with the result get an earlier time than the other accesses, so that
 * the shadow does not take them for an overlap. */
bool checker_tile(Checker *checker, const Command *command, Error *error)
{
    bool gathers = command->opcode == SYSTOLIC_GATHER;
    bool reads_result = command_folds(command) && command->fold.accumulate;
    for (int i = TENSOR_SOURCE; i < command->tensor_count; i++)
        reads_result |= is_in_place(command, i);
    tick(checker, command->unit);
    if (reads_result && !touch(checker, command, TENSOR_RESULT, false, error))
        return false;
    tick(checker, command->unit);
    for (int i = gathers ? TENSOR_INDICES : TENSOR_SOURCE; i < command->tensor_count; i++)
        if (!is_in_place(command, i) && !touch(checker, command, i, false, error))
            return false;
    return (!gathers || read_gathered(checker, command, error)) &&
           touch(checker, command, TENSOR_RESULT, true, error);
}
