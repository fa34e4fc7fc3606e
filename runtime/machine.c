/* The part of the functional engine that the families share: memories and threads, and getting
 * tensors in and out. */
#include "runtime/machine.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/family.h"
#include "runtime/fault.h"
#include "runtime/links/system.h"
#include "runtime/opencl/engine.h"
#include "runtime/signature.h"
#include "runtime/target_host.h"
#include "support/arithmetic.h"
#include "targets/program_chips.h"

struct Machine {
    const Program *program;
    bool check;
    RunLimits limits;
    bool traps;
    Memories memories;
    Host *host;
    void *prepared;
    Decisions decisions; /* of the last run */
    bool is_raw;
    Arena converted; /* its inputs and outputs that have scales or padding */
    State state;
    int64_t lengths[LENGTHS_MAX]; /* of the last run */
    LinkPort *port;               /* of one chip of a system, whose host is borrowed */
    System *system; /* of a program for several chips: it has the memories, and does the runs */
    Journal *journal;
    OpenClEngine *opencl; /* if that computes the values */
};

static bool open_device(Machine *machine, const char *device, Error *error)
{
    bool is_opencl = false;
    int number;
    return (!device || opencl_parse_device(device, &is_opencl, &number, error)) &&
           (!is_opencl ||
            (machine->opencl = opencl_engine_create(machine->program, number, error)));
}

static bool prepare(Machine *machine, Error *error)
{
    const RuntimeFamily *family = family_of_target(&machine->program->target);
    if (!family->prepare)
        return true;
    machine->prepared = family->prepare(machine->program, machine_thread_count(machine), error);
    return machine->prepared != NULL;
}

static Host *create_host(const Program *program, const MachineOptions *options, Error *error)
{
    fenv_t callers = arithmetic_enter();
    Host *host = target_host_create(&program->target, options->threads, options->simd_cap, error);
    arithmetic_leave(&callers);
    return host;
}

Machine *machine_create(const Program *program, const MachineOptions *options, Error *error)
{
    if (options->check && !options->port && !program_check_constants(program, error))
        return NULL;
    Machine *machine = malloc(sizeof *machine);
    if (!machine) {
        error_no_memory(error);
        return NULL;
    }
    *machine = (Machine){program,
                         options->check,
                         options->limits,
                         options->traps,
                         .is_raw = options->is_raw,
                         .port = options->port};
    if (options->port)
        machine->host = options->host;
    else if (open_device(machine, options->device, error))
        machine->host = create_host(program, options, error);
    if (machine->host && (program->chips > 1 || options->peers) && !options->port) {
        if ((machine->system = system_create(program, options, machine->host, error)))
            return machine;
    } else if (machine->host &&
               memories_create(&machine->memories, program, host_thread_count(machine->host),
                               error) &&
               state_create(&machine->state, program, &machine->memories, error) &&
               prepare(machine, error)) {
        return machine;
    }
    machine_destroy(machine);
    return NULL;
}

void machine_destroy(Machine *machine)
{
    if (!machine)
        return;
    if (machine->prepared)
        family_of_target(&machine->program->target)->release(machine->prepared);
    opencl_engine_destroy(machine->opencl);
    system_destroy(machine->system);
    if (machine->host && !machine->port)
        host_destroy(machine->host);
    memories_destroy(&machine->memories, machine->program);
    state_destroy(&machine->state);
    text_free(&machine->decisions.flags);
    arena_free(&machine->converted);
    free(machine);
}

const char *machine_simd_name(const Machine *machine)
{
    return host_simd_name(machine->host);
}

const char *machine_device_name(const Machine *machine)
{
    return machine->opencl ? opencl_engine_device_name(machine->opencl) : NULL;
}

int machine_thread_count(const Machine *machine)
{
    return host_thread_count(machine->host);
}

void machine_set_journal(Machine *machine, Journal *journal)
{
    assert(!journal || (machine->check && !machine->system));
    machine->journal = journal;
}

static const Machine *speaker(const Machine *machine)
{
    return machine->system ? system_machine(machine->system, 0) : machine;
}

const Text *machine_flags(const Machine *machine)
{
    const Text *stages = machine->system ? system_flags(machine->system) : NULL;
    return stages ? stages : &speaker(machine)->decisions.flags;
}

const int64_t *machine_lengths(const Machine *machine)
{
    return speaker(machine)->lengths;
}

State *machine_state(Machine *machine, int index)
{
    Machine *chip = machine->system ? system_machine(machine->system, index)
                    : index         ? NULL
                                    : machine;
    return chip ? &chip->state : NULL;
}

bool machine_get_state(Machine *machine, int index, Tensor *tensor, Error *error)
{
    return machine->system ? system_get_state(machine->system, index, tensor, error)
                           : state_get(&machine->state, index, tensor, error);
}

bool machine_set_state(Machine *machine, const Tensor *tensors, Error *error)
{
    int count = program_state_count(machine->program, NULL);
    for (int i = 0; i < count; i++) {
        if (!state_check_room(program_find_state(machine->program, NULL, i).state, &tensors[i],
                              error))
            return false;
    }
    if (machine->system)
        return system_set_state(machine->system, tensors, error);
    for (int i = 0; i < count; i++)
        state_set(&machine->state, i, &tensors[i]);
    return true;
}

static uint8_t *place_of(const Machine *machine, const ProgramTensor *tensor)
{
    return machine->memories.bytes[SPACE_DRAM] + tensor->address;
}

/* An output of the last run could be overwritten by padding, or by another entry's input. */
static bool rescue_input(Machine *machine, Tensor *input)
{
    uintptr_t distance = (uintptr_t)input->data - (uintptr_t)machine->memories.bytes[SPACE_DRAM];
    return distance >= (uintptr_t)machine->program->dram_bytes ||
           (input->data =
                arena_copy(&machine->converted, input->data, (size_t)tensor_bytes(input), 1));
}

/* An input may be the last run's output, so what was converted for that is kept until the end.
 * Padding is zeros. */
static bool copy_inputs(Machine *machine, const Launch *launch, const Tensor *inputs,
                        Shadow *shadow, Error *error)
{
    const ProgramEntry *entry = launch->entry;
    Tensor *given =
        arena_copy(&machine->converted, inputs, (size_t)entry->inputs.count, sizeof *inputs);
    bool ok = given != NULL,
         may_overlap = entry->lengths.count || machine->program->entries.count > 1;
    for (int i = 0; i < entry->inputs.count && ok; i++) {
        const ProgramTensor *input = &entry->inputs.items[i];
        ok = real_scale_to_integers(input->by, input->dtype, &given[i], &machine->converted) &&
             (!may_overlap || rescue_input(machine, &given[i]));
    }
    for (int i = 0; i < entry->inputs.count && ok; i++) {
        const ProgramTensor *input = &entry->inputs.items[i];
        int64_t size = program_tensor_bytes(input);
        if (tensor_bytes(&given[i]) < size)
            memset(place_of(machine, input), 0, (size_t)size);
        lengths_spread(place_of(machine, input), &input->shape, &given[i]);
        if (shadow)
            shadow_set_written(shadow, SPACE_DRAM, input->address, size);
    }
    arena_free(&machine->converted);
    return ok || error_no_memory(error);
}

static bool check_written(const Program *program, const Shadow *shadow, const ProgramTensor *output,
                          const Shape *shape, Error *error)
{
    Shape runs = lengths_runs(shape, &output->shape);
    int64_t size = dtype_size(output->dtype), index[MAX_RANK] = {0}, strides[MAX_RANK],
            address = -1;
    shape_strides(&output->shape, strides);
    for (bool more = shape_elements(shape) > 0; more && address < 0;
         more = shape_next(&runs, runs.rank, index))
        address = shadow_find_unwritten(
            shadow, SPACE_DRAM, output->address + strided_offset(strides, runs.rank, index) * size,
            shape_elements(shape) / shape_elements(&runs) * size);
    if (address < 0)
        return true;
    Text message = {0};
    text_add(&message, "output ");
    text_quote(&message, output->name);
    text_format(&message,
                " is unwritten at halt, first in element %" PRId64 " (%s address %" PRId64 ")",
                (address - output->address) / dtype_size(output->dtype),
                program_space_name(program, SPACE_DRAM), address);
    return fault_raise(&message, error);
}

static bool read_found_lengths(const Machine *machine, Launch *launch, Error *error)
{
    const Lengths *lengths = &launch->entry->lengths;
    for (int i = 0; i < lengths->count; i++) {
        const Length *length = &lengths->items[i];
        if (length->kind != LENGTH_FOUND)
            continue;
        int64_t *value = &launch->lengths[i];
        memcpy(value, machine->memories.bytes[SPACE_DRAM] + length->address, sizeof *value);
        if (*value >= length->least && *value <= length->most)
            continue;
        Text message = {0};
        text_add(&message, "length ");
        text_quote(&message, length->name);
        text_format(&message, " was found to be %" PRId64 ", expected %" PRId64 "..%" PRId64,
                    *value, length->least, length->most);
        return fault_raise(&message, error);
    }
    return true;
}

static bool find_outputs(Machine *machine, const Launch *launch, const Shadow *shadow,
                         Tensor *outputs, Error *error)
{
    for (int i = 0; i < launch->entry->outputs.count; i++) {
        const ProgramTensor *output = &launch->entry->outputs.items[i];
        outputs[i] = (Tensor){output->dtype, signature_shape(output, launch->lengths),
                              place_of(machine, output)};
        if (shadow && !check_written(machine->program, shadow, output, &outputs[i].shape, error))
            return false;
        if (!lengths_make_dense(&outputs[i], &output->shape, &machine->converted))
            return error_no_memory(error);
        if (!machine->is_raw && !real_scale_to_reals(output->by, &outputs[i], &machine->converted))
            return error_no_memory(error);
    }
    return true;
}

/* A device checks, traps and counts nothing, so for those the host does the same run first. */
static bool compute(Machine *machine, const Launch *launch, Shadow *shadow, Error *error)
{
    const RuntimeFamily *family = family_of_target(&machine->program->target);
    const Memories *memories = &machine->memories;
    if (!machine->opencl)
        return family->run(launch, memories, machine->host, shadow, error);
    return opencl_engine_load(machine->opencl, launch, memories, error) &&
           (!(shadow || launch->trap || launch->limits.max_steps) ||
            family->run(launch, memories, machine->host, shadow, error)) &&
           opencl_engine_run(machine->opencl, launch, memories, error);
}

static bool run_chip(Machine *machine, const ProgramEntry *entry, const Tensor *inputs,
                     Tensor *outputs, Error *error)
{
    Trap trap = {machine->program};
    Launch launch = {machine->program,
                     entry,
                     machine->limits,
                     .prepared = machine->prepared,
                     .decisions = &machine->decisions,
                     .trap = machine->traps ? &trap : NULL,
                     .port = machine->port,
                     .journal = machine->journal};
    machine->decisions.flags.length = 0;
    State *state = &machine->state;
    if (!signature_bind(entry, inputs, state->is_new ? NULL : state->shapes, launch.lengths,
                        error) ||
        (launch.trap && !trap_check_inputs(entry, inputs, error)))
        return false;
    Shadow *shadow = NULL;
    if (machine->check && !(shadow = shadow_create(machine->program, error)))
        return false;
    if (launch.port) {
        launch.port->memories = &machine->memories;
        launch.port->shadow = shadow;
    }
    bool has_inputs = copy_inputs(machine, &launch, inputs, shadow, error);
    state_start_run(state, entry, launch.lengths, shadow);
    JournalView view = {entry, launch.lengths, &machine->memories};
    bool has_run = has_inputs && journal_begin(launch.journal, &view, error) &&
                   compute(machine, &launch, shadow, error);
    bool succeeded = trap_finish(&trap, error) && has_run &&
                     read_found_lengths(machine, &launch, error) &&
                     find_outputs(machine, &launch, shadow, outputs, error) &&
                     (!launch.trap || trap_check_outputs(&trap, entry, outputs, error)) &&
                     journal_end(launch.journal, &view, error);
    shadow_destroy(shadow);
    if (succeeded)
        state_finish_run(state, entry, launch.lengths);
    memcpy(machine->lengths, launch.lengths, sizeof launch.lengths);
    return succeeded;
}

bool machine_run(Machine *machine, const ProgramEntry *entry, const Tensor *inputs, Tensor *outputs,
                 Error *error)
{
    fenv_t callers = arithmetic_enter();
    bool ok = machine->system ? system_run(machine->system, entry, inputs, outputs, error)
                              : run_chip(machine, entry, inputs, outputs, error);
    arithmetic_leave(&callers);
    return ok;
}
